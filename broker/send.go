package broker

import (
	"fmt"

	"github.com/amqd/amqd/openwire"
)

// Send takes m, which the caller must not touch again. done hears of its fate:
// for a persistent message outside a transaction, only once that is on disk.
//
// A send that finds no space is held back, in order, while the connection's
// other commands go on. Send blocks only when too much is held back, or the
// disk is too far behind.
func (c *Connection) Send(m *openwire.Message, done Reply) {
	m.Destination = c.b.dotted(m.Destination)
	c.frame.Transferred()
	c.waitForOverflow(m.ProducerID)
	c.b.waitForPlaces(c.deferred)
	parked, spilled, fits := false, false, true
	err := c.do(func(work *Deferred) error {
		fits = c.send(work, m, c.withProducerAck(m, done))
		parked, spilled = c.blocked.bytes > 0, c.blocked.spilled > 0
		return nil
	})
	if err != nil {
		done(c.deferred, err)
	}
	c.b.waitForDisk(c.deferred)
	if fits {
		c.ReleaseFrame() // the message counts elsewhere now
	}
	if parked {
		c.waitForBlockedSends(c.blockedLimit(spilled || !fits))
	}
}

// Refuse is Send for a message that the protocol has found wrong: its
// transaction can no longer commit, and its producer's window reopens.
func (c *Connection) Refuse(m *openwire.Message, cause error, done Reply) {
	err := c.do(func(work *Deferred) error {
		s := send{msg: m, done: c.withProducerAck(m, done)}
		s.tx, _ = c.transaction(m.TransactionID) // cause matters more than that it is unknown
		s.refuse(work, cause)
		return nil
	})
	if err != nil {
		done(c.deferred, err)
	}
}

// A send is a client's message on its way in.
type send struct {
	msg  *openwire.Message
	tx   *transaction
	done Reply
}

func (s send) refuse(work *Deferred, err error) {
	s.tx.setRollbackOnly(err)
	s.done(work, err)
}

// send reports what park does, if it comes to that.
func (c *Connection) send(work *Deferred, m *openwire.Message, done Reply) (fits bool) {
	s := send{msg: m, done: done}
	var err error
	if m.TransactionID != nil {
		s.tx, err = c.transaction(m.TransactionID)
	}
	if err == nil {
		err = c.accept(work, m)
	}
	if err != nil {
		s.refuse(work, err)
		return true
	}
	if serve := c.b.service(m.Destination); serve != nil {
		done(work, c.request(work, serve, m))
		return true
	}
	if c.blocked.holds(s.line()) {
		return c.block(work, s, nil)
	}
	if limitErr := c.try(work, s); limitErr != nil {
		return c.block(work, s, limitErr)
	}
	return true
}

// accept checks m, and sets what the broker and not the client decides.
func (c *Connection) accept(work *Deferred, m *openwire.Message) error {
	if err := c.mayWrite(m.Destination); err != nil {
		return err
	}
	if m.MessageID.ProducerID == (openwire.ProducerID{}) && m.MessageID.TextView == "" {
		return fmt.Errorf("%w: it has no message id", ErrInvalidMessage)
	}
	// Old clients construct whatever class a nested exception names.
	m.DataStructure, m.TargetConsumerID = nil, openwire.ConsumerID{}
	m.GroupFirstForConsumer = false
	if err := m.Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	c.disarmRetry(m)
	if err := c.b.checkSize(m, c.opts.MaxFrameSize); err != nil {
		return err
	}
	opts := &c.b.opts
	if opts.ForcePersistent != nil {
		m.Persistent = *opts.ForcePersistent
	}
	if opts.TimeStamping != nil {
		opts.TimeStamping.apply(m, work.now())
	}
	c.b.setHeaders(m, work.now())
	m.BrokerInTime = work.now()
	m.MessageID.BrokerSequenceID = int64(c.b.next())
	return nil
}

// mayWrite is writable, quicker for the plain name that was sent to last.
func (c *Connection) mayWrite(name openwire.Destination) error {
	if name == c.lastSentTo && !name.IsZero() {
		return c.allow(Write, name)
	}
	_, err := c.writable(name)
	if err == nil && !name.IsComposite() {
		c.lastSentTo = name
	}
	return err
}

func (ts *TimeStamping) apply(m *openwire.Message, now int64) {
	if m.Timestamp <= 0 || len(m.BrokerPath) > 0 && !ts.IncludeBridged {
		return
	}
	ttl := ts.DefaultTTL.Milliseconds()
	if m.Expiration > 0 {
		ttl = m.Expiration - m.Timestamp
	}
	if ts.MaxTTL > 0 {
		ttl = min(ttl, ts.MaxTTL.Milliseconds())
	}
	if ts.FutureOnly && now+ttl <= m.Expiration {
		return
	}
	if m.Timestamp = now; ttl > 0 {
		m.Expiration = now + ttl
	}
}

// try completes a send, one way or the other, unless it must wait for space.
func (c *Connection) try(work *Deferred, s send) *limitError {
	p, err := c.b.plan(work, s.msg, c)
	if err == nil && s.tx != nil {
		err = s.tx.checkSendLimit()
	}
	if err != nil {
		s.refuse(work, err)
		return nil
	}
	if c.b.mustPersist(p) {
		s.msg.Persistent = true
	}
	if o := c.b.checkLimits(p, s.tx); o != nil {
		return o
	}
	settle, o := c.b.reserveFor(p)
	if o != nil {
		return o
	}
	defer settle()
	if len(s.msg.BrokerPath) > 0 && s.tx == nil && c.IsBroker() {
		c.takeForwarded(work, s, p)
		return nil
	}
	id := c.fingerprint(s.msg, p)
	if s.tx != nil {
		s.done(work, s.tx.add(work, s.msg, p, id))
		return nil
	}
	if !c.b.duplicates.admit(id, s.msg.Persistent, work.now()) {
		c.b.sync(work, s.done) // the first copy may still be on its way to the disk
		return nil
	}
	ch := change{b: c.b}
	ch.add(work, p)
	if !ch.batch.Empty() && id != noFingerprint {
		ch.batch.Remember(id)
	}
	ch.commit(work, s.done)
	return nil
}

func (tx *transaction) checkSendLimit() error {
	limit := tx.b.opts.Limits.TransactionSends
	if limit == 0 {
		return nil
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.state == txOpen && tx.sendCountLocked() >= limit {
		return fmt.Errorf("%w: transaction '%v' has %d sends; commit sooner or raise the limit", ErrLimit, tx.id, limit)
	}
	return nil
}

// plan is route for a message that may ask to be scheduled.
func (b *Broker) plan(work *Deferred, m *openwire.Message, by *Connection) (plan, error) {
	if asksForSchedule(m) {
		return b.schedule(work, m, by)
	}
	return b.route(work, m, by)
}
