package broker

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/amqd/amqd/openwire"
)

// Settle returns these, and changes nothing.
var (
	ErrNotOutstanding  = errors.New("the delivery has been settled, or its consumer has closed")
	ErrAlreadyAccepted = errors.New("the transaction has accepted the delivery already")
)

// An Outcome is what a client has done with a delivery.
type Outcome uint8

// The outcomes.
const (
	Accepted Outcome = iota // the message is consumed
	Released                // it returns to its queue as if it had not been delivered
	Failed                  // it returns to its queue, and its redelivery count rises
	Rejected                // the redelivery and dead-letter policies decide
)

// A Settlement ends one delivery, or several.
type Settlement struct {
	Tag     uint64 // from the Outgoing
	Outcome Outcome
	// Cumulative covers the consumer's earlier deliveries too, back to the last that a transaction has.
	Cumulative bool
	// Transaction, if set, makes an acceptance wait for its commit. After a rollback
	// the consumer still has the messages, and may settle them again.
	Transaction openwire.TransactionID
	// Cause is recorded in the dead letter of a rejected message.
	Cause *openwire.Throwable
}

// Settle applies s. Any goroutine may call it with its own Deferred, so that
// a writer can accept what it writes while the reader waits for space.
func (c *Consumer) Settle(work *Deferred, s Settlement) error {
	if s.Transaction != nil && s.Outcome != Accepted {
		return errors.New("only an acceptance can be part of a transaction")
	}
	if s.Outcome == Rejected {
		defer c.conn.b.waitForDisk(work) // for its dead letters
	}
	return c.conn.doIn(work, func(work *Deferred) (err error) {
		switch {
		case c.browse != nil:
			err = c.settleBrowsed(s)
		case s.Transaction != nil:
			err = c.acceptInTransaction(s)
		default:
			err = c.settleNow(work, s)
		}
		if err == nil {
			c.resume(work)
		}
		return err
	})
}

func (c *Consumer) settleNow(work *Deferred, s Settlement) error {
	c.mu.Lock()
	entries := c.outstanding.settledBy(work.acked[:0], s)
	c.releaseLocked(entries)
	c.mu.Unlock()
	if len(entries) == 0 {
		return ErrNotOutstanding
	}
	if s.Outcome != Released && s.Outcome != Failed {
		c.conn.outbox.keepCounting(entries)
	}
	c.conn.applyOutcome(work, entries, s.Outcome, s.Cause)
	return nil
}

// applyOutcome disposes of entries that their consumer has let go of, and keeps the slice for reuse.
func (c *Connection) applyOutcome(work *Deferred, entries []*entry, o Outcome, cause *openwire.Throwable) {
	c.noteAcked(entries)
	switch o {
	case Accepted:
		for q, run := range byQueue(entries) {
			q.consume(work, run, false)
		}
		if c.b.mayKeepHistory() && c.b.storage.Store.Backlog() > maxDiskBacklog {
			work.later(c.b.waitForDisk) // for the bodies that history has copied
		}
	case Released, Failed:
		back := make([]returned, len(entries))
		for i, e := range entries {
			back[i] = returned{e, o == Failed}
		}
		requeue(work, back)
	case Rejected:
		moveLater(work, entries, func(e *entry) move { return c.b.poison(c, e, cause) })
	}
	clear(entries)
	if cap(entries) <= spareSlots {
		work.acked = entries
	}
}

func (c *Connection) noteAcked(entries []*entry) {
	c.ackedStored = c.ackedStored || slices.ContainsFunc(entries, func(e *entry) bool { return e.tier == inStore })
}

// moveLater makes a move of each entry, once no lock is held.
func moveLater(work *Deferred, entries []*entry, moveOf func(*entry) move) {
	for q, run := range byQueue(entries) {
		moves := make([]move, len(run))
		for i, e := range run {
			moves[i] = moveOf(e)
		}
		work.later(func(work *Deferred) { q.moveNow(work, moves) })
	}
}

func (c *Consumer) acceptInTransaction(s Settlement) error {
	tx, err := c.conn.transaction(s.Transaction)
	if err != nil {
		return err
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.state != txOpen {
		return errTransactionOver
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	entries := c.outstanding.settledBy(nil, s)
	if len(entries) == 0 {
		if tx.hasAckLocked(c, s.Tag) {
			return ErrAlreadyAccepted
		}
		return ErrNotOutstanding
	}
	before := c.unseen
	for _, e := range entries {
		e.enlisted = true
		e.seenInTx = !s.Cumulative && !e.seen
		c.seeLocked(e) // or the prefetch window would stay shut until the commit
	}
	c.noteProgressLocked(before - c.unseen)
	tx.acks = append(tx.acks, txAck{c, entries})
	return nil
}

func (tx *transaction) hasAckLocked(c *Consumer, tag uint64) bool {
	for _, a := range slices.Backward(tx.acks) {
		if a.consumer == c && a.entries[0].tag <= tag && tag <= a.entries[len(a.entries)-1].tag {
			return true
		}
	}
	return false
}

// settledBy appends the entries that s covers, which is none if a transaction has its tag.
func (o *outstanding) settledBy(list []*entry, s Settlement) []*entry {
	last := o.search(func(e *entry) bool { return e.tag == s.Tag })
	if last == nil || last.enlisted {
		return list
	}
	o.hint = last.next
	first := last
	for s.Cumulative && first.prev != nil && !first.prev.enlisted {
		first = first.prev
	}
	return appendRange(list, first, last)
}

// A browsed is a message that a browser has been sent, and that counts against its prefetch.
type browsed struct {
	id  openwire.MessageID
	tag uint64
}

// settleBrowsed only reopens the prefetch window.
func (c *Consumer) settleBrowsed(s Settlement) error {
	if s.Outcome != Accepted {
		return fmt.Errorf("a browser of %s can only acknowledge, as it consumes nothing", c.info.Destination)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	last := slices.IndexFunc(c.browsed, func(b browsed) bool { return b.tag == s.Tag })
	if last < 0 {
		return ErrNotOutstanding
	}
	if s.Cumulative {
		c.forgetBrowsedLocked(0, last+1)
	} else {
		c.forgetBrowsedLocked(last, last+1)
	}
	return nil
}

func (c *Consumer) forgetBrowsedLocked(from, to int) {
	for _, b := range c.browsed[from:to] {
		c.forgetWrittenLocked(&b.id, b.tag)
	}
	if from == 0 {
		c.browsed = c.browsed[to:]
	} else {
		c.browsed = slices.Delete(c.browsed, from, to)
	}
	c.unseen -= int32(to - from)
	c.updateCreditLocked()
}

// A Written is a delivery that has been written to the client, and is not yet settled.
type Written struct {
	Consumer *Consumer
	Tag      uint64
}

// writtenIndex files a connection's Written by JMSMessageID. A message has several if it reached several consumers.
type writtenIndex struct {
	mu   sync.Mutex // taken after a Consumer's
	byID map[string][]Written
}

// MarkWritten is for protocols whose clients do not say what they have seen. The
// writer calls it for each delivery in turn, which then counts as redelivered if its
// consumer closes, and which FindWritten finds. It reports false if the
// consumer has closed already: the message has returned, and must not be written.
func (c *Consumer) MarkWritten(delivery *Outgoing) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	c.writtenThrough = delivery.Tag
	if c.opts.ByCredit { // its client names deliveries by number
		return true
	}
	id, index := delivery.Message.MessageID.String(), &c.conn.written
	index.mu.Lock()
	defer index.mu.Unlock()
	if index.byID == nil {
		index.byID = map[string][]Written{}
	}
	index.byID[id] = append(index.byID[id], Written{c, delivery.Tag})
	return true
}

// FindWritten returns the deliveries of the message with a JMSMessageID that MarkWritten has noted, oldest first.
func (c *Connection) FindWritten(messageID string) []Written {
	c.written.mu.Lock()
	defer c.written.mu.Unlock()
	return slices.Clone(c.written.byID[messageID])
}

func (c *Consumer) forgetWrittenLocked(messageID *openwire.MessageID, tag uint64) {
	if tag > c.writtenThrough || c.opts.ByCredit {
		return
	}
	id, index := messageID.String(), &c.conn.written
	index.mu.Lock()
	defer index.mu.Unlock()
	left := slices.DeleteFunc(index.byID[id], func(w Written) bool { return w.Tag == tag })
	if len(left) == 0 {
		delete(index.byID, id)
	} else {
		index.byID[id] = left
	}
}
