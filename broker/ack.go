package broker

import (
	"fmt"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// Ack applies an acknowledgement, and keeps no reference to it. One for a
// consumer or message that the broker no longer has is ignored, but dooms its
// transaction: the message may have gone to another consumer.
func (c *Connection) Ack(ack *openwire.MessageAck) error {
	if ack.AckType == openwire.AckPoison || ack.AckType == openwire.AckExpired {
		defer c.b.waitForDisk(c.deferred) // for its dead letters
	}
	return c.do(func(work *Deferred) error {
		var tx *transaction
		var err error
		consuming := ack.AckType == openwire.AckStandard || ack.AckType == openwire.AckIndividual
		if ack.TransactionID != nil && consuming {
			if tx, err = c.transaction(ack.TransactionID); err != nil {
				return err
			}
		}
		consumer := c.consumer(ack.ConsumerID)
		switch {
		case consumer == nil:
			tx.setRollbackOnly(fmt.Errorf("consumer %s was closed, and its messages returned", ack.ConsumerID))
			return nil
		case consumer.browse != nil:
			consumer.browse.ack(ack)
		case ack.AckType == openwire.AckDelivered, ack.AckType == openwire.AckRedelivered:
			consumer.markSeen(ack)
		case tx != nil:
			tx.enlist(consumer, ack)
		default:
			entries, exact := consumer.release(work.acked[:0], ack)
			c.settle(work, ack, entries)
			if !exact && !c.info.FailoverReconnect {
				err = fmt.Errorf("%w. All but the first and last will be redelivered when it closes", outOfOrder(ack))
			}
		}
		consumer.resume(work)
		return err
	})
}

func outOfOrder(ack *openwire.MessageAck) error {
	return fmt.Errorf("consumer %s acknowledged %d messages out of their order of dispatch; "+
		"acknowledge individually (transactedIndividualAck), or turn messagePrioritySupported off", ack.ConsumerID, ack.MessageCount)
}

// settle disposes of the entries that an ack outside a transaction covers.
func (c *Connection) settle(work *Deferred, ack *openwire.MessageAck, entries []*entry) {
	c.ackedStored = c.ackedStored || slices.ContainsFunc(entries, func(e *entry) bool { return e.tier == inStore })
	switch ack.AckType {
	case openwire.AckPoison, openwire.AckExpired:
		for q, run := range byQueue(entries) {
			moves := c.b.failures(run, ack)
			work.later(func(work *Deferred) { q.moveNow(work, moves) })
		}
	default:
		for q, run := range byQueue(entries) {
			q.consume(work, run, false)
		}
	}
	if clear(entries); cap(entries) <= spareSlots {
		work.acked = entries
	}
}

// failures returns the moves of entries that a client has rejected or found expired.
func (b *Broker) failures(entries []*entry, ack *openwire.MessageAck) []move {
	moves := make([]move, len(entries))
	for i, e := range entries {
		switch {
		case ack.AckType == openwire.AckPoison:
			moves[i] = b.poison(e, ack.PoisonCause)
		case e.q.endsWithConsumer():
			moves[i] = move{e, func(*Deferred, *entry) bool { return true }, dropExpired}
		default:
			moves[i] = move{e, b.mayExpire, b.expire}
		}
	}
	return moves
}

// dropExpired ends a message that expired at a non-durable subscriber. As in
// Classic, it is counted, but leaves no dead letter and no advisory.
func dropExpired(_ *Deferred, ch *change, e *entry) {
	ch.remove(e)
	e.dest.counters.expired.Add(1)
}

// markSeen notes that the application has the messages up to the ack's last.
// They stay outstanding, but no longer count against the prefetch.
func (c *Consumer) markSeen(ack *openwire.MessageAck) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.outstanding
	before := c.unseen
	if last := o.find(&ack.LastMessageID); last != nil && !last.seen && ack.AckType == openwire.AckDelivered {
		for ; o.unseen != last.next; o.unseen = o.unseen.next {
			o.unseen.seenInTx = false
			c.seeLocked(o.unseen)
		}
	}
	c.noteProgressLocked(before - c.unseen)
}

func (c *Consumer) seeLocked(e *entry) {
	if !e.seen {
		e.seen = true
		c.unseen--
	}
}

// noteProgressLocked follows every ack; n messages left the window by it.
func (c *Consumer) noteProgressLocked(n int32) {
	if c.pace != nil {
		c.pace.heard(int64(n))
	}
	c.updateCreditLocked()
}

// release takes the entries that ack covers off the consumer, and appends them to list.
// It is not exact if it had to leave some that the client may have meant.
func (c *Consumer) release(list []*entry, ack *openwire.MessageAck) (_ []*entry, exact bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.unseen
	list, exact = c.outstanding.covered(list, ack, c.conn.info.FailoverReconnect)
	for _, e := range list {
		c.seeLocked(e)
		c.outstanding.remove(e)
	}
	c.noteProgressLocked(before - c.unseen)
	return list, exact
}

// enlist marks the entries that ack covers as a transaction's, and returns them.
// They stay outstanding, since after a rollback the client redelivers them itself.
func (c *Consumer) enlist(ack *openwire.MessageAck) (_ []*entry, exact bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.unseen
	list, exact := c.outstanding.covered(nil, ack, c.conn.info.FailoverReconnect)
	for _, e := range list {
		if e.enlisted = true; ack.AckType == openwire.AckIndividual && !e.seen {
			e.seenInTx = true
			c.seeLocked(e)
		}
	}
	c.noteProgressLocked(before - c.unseen)
	return list, exact
}

// committed takes enlisted entries off the consumer, if it still has them.
func (c *Consumer) committed(entries []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	before := c.unseen
	for _, e := range entries {
		c.seeLocked(e)
		c.outstanding.remove(e)
	}
	c.noteProgressLocked(before - c.unseen)
}

// rolledBack makes enlisted entries merely outstanding again. It reports false
// if the consumer has closed, which leaves them to the caller.
func (c *Consumer) rolledBack(entries []*entry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	for _, e := range entries {
		e.enlisted, e.retried = false, true
		if e.seenInTx { // so it counts against the prefetch again
			e.seen, e.seenInTx = false, false
			c.unseen++
		}
	}
	c.updateCreditLocked()
	return true
}

func (c *Consumer) holds(id *openwire.MessageID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outstanding.find(id) != nil
}
