package broker

import (
	"cmp"
	"math"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// A client of the failover transport that reconnects replays the beginning and the
// sends of its open transactions, but no acknowledgement. It checks for itself that
// its messages were redelivered. If the socket breaks after that check, the commit
// would leave the messages that it consumed in their queues.
//
// Replayed commands keep their numbers, so a lost one leaves a gap. What the last
// socket carried explains most gaps. One that stays unexplained, as after a
// restart, makes the transaction rollback-only if it could hide an acknowledgement.

// These bound what is kept of closed sockets. Forgetting one costs only needless rollbacks.
const (
	maxFailoverHistories = 1024
	maxEarlierAcked      = 64
)

// A commandHistory is what a failover client has sent, on this socket and its
// earlier ones. The goroutine that runs the connection's commands owns it.
type commandHistory struct {
	user     string
	received commandIDs
	// earlierAcks counts the messages that open transactions had acknowledged on earlier sockets.
	earlierAcks map[openwire.TransactionID]int64

	restored   bool // from an earlier socket
	replayOver bool
	replayed   map[openwire.TransactionID]*replayedTx
}

// replayedTx is a transaction that may have begun on an earlier socket.
type replayedTx struct {
	// checkedAfter is the id of a command that came before the client's own check: the
	// transaction's begin, or a send after the replay.
	checkedAfter int64
	lastSend     int64
	session      int64
	knowsSession bool
	acksSingly   bool // it acknowledges each message as it receives it
	acksAtEnd    bool // it acknowledges in ranges, after its last send
}

// NoteCommand must see each command of an OpenWire client before it is carried
// out, for the broker to roll back a transaction that lost acknowledgements in a failover.
func (c *Connection) NoteCommand(command openwire.Command) {
	h := c.history
	if h == nil {
		return
	}
	id := int64(command.Head().CommandID)
	h.received.add(id)
	if h.replayOver && len(h.replayed) == 0 {
		return
	}
	switch command := command.(type) {
	case *openwire.TransactionInfo:
		c.noteTransactionInfo(command, id)
	case *openwire.Message:
		h.noteSend(command, id)
	case *openwire.MessageAck:
		h.replayOver = true
		if replayed := h.replayed[command.TransactionID]; replayed != nil {
			replayed.acksSingly = replayed.acksSingly || command.AckType == openwire.AckIndividual
			replayed.acksAtEnd = replayed.acksAtEnd || command.AckType == openwire.AckStandard
		}
	case *openwire.MessagePull, *openwire.ConsumerControl:
		h.replayOver = true
	case *openwire.SessionInfo, *openwire.ConsumerInfo: // which are replayed before transactions
		h.replayOver = h.replayOver || len(h.replayed) > 0
	}
}

func (h *commandHistory) noteSend(m *openwire.Message, id int64) {
	h.replayOver = h.replayOver || m.TransactionID == nil
	replayed := h.replayed[m.TransactionID]
	if replayed == nil {
		return
	}
	replayed.lastSend = id
	replayed.session, replayed.knowsSession = m.ProducerID.SessionID, true
	if h.replayOver {
		replayed.checkedAfter = id
	}
}

func (c *Connection) noteTransactionInfo(info *openwire.TransactionInfo, id int64) {
	h, tx := c.history, info.TransactionID
	replayed := h.replayed[tx]
	if info.Type == openwire.TxBegin {
		if replayed == nil && !h.replayOver && len(h.replayed) < maxTransactions {
			h.replayed[tx] = &replayedTx{checkedAfter: id, lastSend: id}
		}
		return
	}
	if replayed != nil && (info.Type == openwire.TxEnd || info.Type == openwire.TxCommitOnePhase) {
		c.setRollbackOnlyIfAcksLost(tx, replayed, id)
	}
	h.replayOver = h.replayOver || info.Type == openwire.TxCommitOnePhase
	delete(h.replayed, tx)
	delete(h.earlierAcks, tx)
}

// setRollbackOnlyIfAcksLost checks a transaction whose work ends with the command numbered end.
func (c *Connection) setRollbackOnlyIfAcksLost(id openwire.TransactionID, replayed *replayedTx, end int64) {
	_ = c.do(func(*Deferred) error { // the command itself reports what is wrong
		tx, err := c.transaction(id)
		if err != nil {
			return err
		}
		tx.mu.Lock()
		defer tx.mu.Unlock()
		if c.mayLackAcksLocked(tx, replayed, end) && !tx.repeatsCommitLocked() {
			tx.setRollbackOnlyLocked(errAcksLost)
		}
		return nil
	})
}

func (c *Connection) mayLackAcksLocked(tx *transaction, replayed *replayedTx, end int64) bool {
	h := c.history
	ackedAgain := tx.redeliverableAcksLocked() - h.earlierAcks[tx.id]
	if ackedAgain < 0 {
		return true
	}
	inputs := c.inputConsumers(tx, replayed)
	if replayed.acksSingly {
		return len(inputs) > 0 && ackedAgain < h.received.missing(replayed.checkedAfter, end)
	}
	since := replayed.checkedAfter
	if replayed.acksAtEnd {
		since = replayed.lastSend
	}
	for _, a := range tx.acks {
		delete(inputs, a.consumer)
	}
	return len(inputs) > 0 && h.received.missing(since, end) > 0
}

// inputConsumers returns the consumers that may work in tx, and whose unacknowledged messages are redelivered.
func (c *Connection) inputConsumers(tx *transaction, replayed *replayedTx) map[*Consumer]struct{} {
	const connectionConsumers = -1 // their messages are handed to any session
	own, known := replayed.session, replayed.knowsSession
	if !known && len(tx.acks) > 0 && tx.acks[0].consumer != nil {
		own, known = tx.acks[0].consumer.info.ConsumerID.SessionID, true
	}
	sessions := c.sessions
	if known {
		sessions = map[int64]*session{own: c.sessions[own], connectionConsumers: c.sessions[connectionConsumers]}
	}
	found := map[*Consumer]struct{}{}
	for _, s := range sessions {
		if s == nil {
			continue
		}
		for _, consumer := range s.consumers {
			info := consumer.info
			if info.Browser {
				continue
			}
			if info.SubscriptionName != "" || slices.ContainsFunc(info.Destination.Members(), isNonTemporaryQueue) {
				found[consumer] = struct{}{}
			}
		}
	}
	return found
}

func isNonTemporaryQueue(d openwire.Destination) bool { return d.IsQueue() && !d.IsTemporary() }

// redeliverableAcksLocked counts the acknowledged messages that the loss of the connection would bring back.
func (tx *transaction) redeliverableAcksLocked() (n int64) {
	for _, a := range tx.acks {
		for _, e := range a.entries {
			if e.outlivesConsumer() && !e.q.name.IsTemporary() {
				n++
			}
		}
	}
	return n
}

// repeatsCommitLocked reports whether tx replays an XA branch that has committed, whose answer was lost.
func (tx *transaction) repeatsCommitLocked() bool {
	_, isBranch := tx.id.(openwire.XATransactionID)
	return isBranch && slices.ContainsFunc(tx.sends, func(s txSend) bool { return tx.b.duplicates.has(s.fingerprint) })
}

// restoreHistory gives a failover client's connection the history that its last one saved.
func (c *Connection) restoreHistory() {
	if !c.info.FaultTolerant && !c.info.FailoverReconnect {
		return
	}
	c.history = &commandHistory{
		user: c.info.UserName, replayOver: !c.info.FailoverReconnect,
		earlierAcks: map[openwire.TransactionID]int64{}, replayed: map[openwire.TransactionID]*replayedTx{},
	}
	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	if saved := c.b.failoverHistories[c.info.ConnectionID]; saved != nil && saved.user == c.info.UserName {
		c.history.received, c.history.earlierAcks = saved.received, saved.earlierAcks
		c.history.restored = true
		delete(c.b.failoverHistories, c.info.ConnectionID)
	}
}

// saveHistory keeps, for a client's next connection, the history of one that
// closes with open transactions, or before it could replay them.
func (c *Connection) saveHistory() {
	h, b := c.history, c.b
	id := c.info.ConnectionID
	if h == nil {
		return
	}
	mayReplay := len(c.transactions) > 0 || h.restored && !h.replayOver
	if !mayReplay {
		return
	}
	c.history = nil
	for txID, tx := range c.transactions {
		tx.mu.Lock()
		acks := tx.redeliverableAcksLocked()
		if tx.rollbackCause != nil {
			h.earlierAcks[txID] = math.MaxInt64 // no replay may undo that
		} else if acks > h.earlierAcks[txID] && tx.state == txOpen {
			h.earlierAcks[txID] = acks
		}
		tx.mu.Unlock()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.failoverHistories) >= maxFailoverHistories || len(h.earlierAcks) > maxEarlierAcked {
		return
	}
	h.replayed = nil
	b.failoverHistories[id] = h
	b.after(keepIDFor, func(*Deferred) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.failoverHistories[id] == h {
			delete(b.failoverHistories, id)
		}
	})
}

// maxIDRanges bounds a commandIDs, which forgets the lowest beyond it.
const maxIDRanges = 256

// commandIDs is a set of the numbers that a client gives its commands. They come
// nearly in order, so it is a few ranges.
type commandIDs []idRange

type idRange struct{ first, last int64 }

func (s *commandIDs) add(id int64) {
	ranges := *s
	if n := len(ranges); n > 0 && ranges[n-1].last == id-1 {
		ranges[n-1].last = id
		return
	}
	i, _ := slices.BinarySearchFunc(ranges, id-1, func(r idRange, id int64) int { return cmp.Compare(r.last, id) })
	if i == len(ranges) || ranges[i].first > id+1 {
		ranges = slices.Insert(ranges, i, idRange{id, id})
	}
	ranges[i] = idRange{min(ranges[i].first, id), max(ranges[i].last, id)}
	if i+1 < len(ranges) && ranges[i+1].first == id+1 {
		ranges[i].last = ranges[i+1].last
		ranges = slices.Delete(ranges, i+1, i+2)
	}
	*s = slices.Delete(ranges, 0, max(len(ranges)-maxIDRanges, 0))
}

// missing counts the numbers from first to last that the set lacks.
func (s commandIDs) missing(first, last int64) int64 {
	if last < first {
		return 1 // the client's counter has wrapped, so any may be missing
	}
	n := last - first + 1
	for _, r := range s {
		n -= max(min(r.last, last)-max(r.first, first)+1, 0)
	}
	return n
}
