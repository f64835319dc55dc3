package broker

import "time"

// dupsOKBatchLocked returns after how many messages c would acknowledge in DUPS_OK_ACKNOWLEDGE mode, or 0 if that
// mode cannot be holding back its acks. The Java client goes by the prefetch that it asked for, whatever it was given.
func (c *Consumer) dupsOKBatchLocked() int32 {
	const connectionConsumer = -1 // the session of activemq-ra's, which acknowledge each message
	if c.conn.opts.Protocol != "openwire" || !c.info.Destination.IsTopic() ||
		c.info.OptimizedAcknowledge || c.info.ConsumerID.SessionID == connectionConsumer || c.followsEarlyAcks {
		return 0
	}
	return c.askedPrefetch - c.askedPrefetch/2
}

// recallAckModeLocked has a durable subscriber judged by what the last one has shown. A listener
// that hangs on a message is apt to hang on it again after a restart, before it has acknowledged any.
func (qc *queueConsumer) recallAckModeLocked() {
	if s := qc.q.sub; s != nil && s.durable != nil {
		qc.c.mu.Lock()
		defer qc.c.mu.Unlock()
		qc.c.followsEarlyAcks = s.durable.acksEarly
	}
}

// rememberAckModeLocked keeps what a closing durable subscriber has shown.
func (qc *queueConsumer) rememberAckModeLocked() {
	if s := qc.q.sub; s != nil && s.durable != nil {
		qc.c.mu.Lock()
		defer qc.c.mu.Unlock()
		if early, known := qc.c.pace.AcksEarly(); known {
			s.durable.acksEarly = early
		}
	}
}

// noteTransactionsLocked must follow any change to c.transactions while c is open.
func (c *Connection) noteTransactionsLocked() {
	switch {
	case len(c.transactions) == 0:
		c.transactingSince.Store(0)
	case c.transactingSince.Load() == 0:
		c.transactingSince.Store(int64(max(time.Since(c.opened), 1)))
	}
}

// transactingFor returns for how long c has had a transaction open without a break.
func (c *Connection) transactingFor(now time.Time) time.Duration {
	since := time.Duration(c.transactingSince.Load())
	if since == 0 {
		return 0
	}
	return now.Sub(c.opened) - since
}
