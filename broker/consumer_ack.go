package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
)

// Ack is Settle for OpenWire, whose acknowledgements name ranges of message ids
// and not tags. It keeps no reference to ack. One for a
// consumer or message that the broker no longer has is ignored, but makes its
// transaction rollback-only: the message may have gone to another consumer.
func (c *Connection) Ack(ack *openwire.MessageAck) error {
	if ack.AckType == openwire.AckPoison || ack.AckType == openwire.AckExpired {
		defer c.b.waitForDisk(c.deferred) // for its dead letters
	}
	return c.do(func(work *Deferred) error {
		var tx *transaction
		var err error
		consuming := ack.AckType == openwire.AckStandard || ack.AckType == openwire.AckIndividual
		if ack.TransactionID != nil && consuming {
			tx, err = c.transaction(ack.TransactionID)
			if err != nil {
				return err
			}
		}
		consumer := c.consumer(ack.ConsumerID)
		switch {
		case consumer == nil:
			tx.setRollbackOnly(fmt.Errorf("consumer %s was closed, and its messages returned", ack.ConsumerID))
			return nil
		case consumer.browse != nil:
			consumer.ackBrowsed(ack)
		case ack.AckType == openwire.AckDelivered, ack.AckType == openwire.AckRedelivered:
			consumer.markSeen(ack)
		case tx != nil:
			tx.enlist(consumer, ack)
		default:
			entries, exact := consumer.release(work.acked[:0], ack)
			c.applyAck(work, ack, entries)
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

// applyAck disposes of the entries that an ack outside a transaction covers.
func (c *Connection) applyAck(work *Deferred, ack *openwire.MessageAck, entries []*entry) {
	switch ack.AckType {
	case openwire.AckPoison:
		c.applyOutcome(work, entries, Rejected, ack.PoisonCause)
	case openwire.AckReleased:
		c.applyOutcome(work, entries, Failed, nil)
	case openwire.AckExpired:
		c.noteAcked(entries)
		moveLater(work, entries, c.expiredAtClient)
		clear(entries)
	default:
		c.applyOutcome(work, entries, Accepted, nil)
	}
}

// ackBrowsed reopens a browser's prefetch window, whatever the kind of ack.
func (c *Consumer) ackBrowsed(ack *openwire.MessageAck) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := slices.IndexFunc(c.browsed, func(b browsed) bool { return b.id.Equal(ack.LastMessageID) })
	c.forgetBrowsedLocked(0, last+1)
}

func (c *Connection) expiredAtClient(e *entry) move {
	if e.q.endsWithConsumer() {
		return move{e, func(*Deferred, *entry) bool { return true }, dropExpired}
	}
	return move{e, c.b.mayExpire, func(work *Deferred, ch *change, e *entry) { c.b.expireAt(c, work, ch, e) }}
}

// dropExpired ends a message that expired at a non-durable subscriber. As in
// Classic, it is counted, but leaves no dead letter and no advisory.
func dropExpired(_ *Deferred, ch *change, e *entry) {
	ch.remove(e)
	ch.ended(e, history.Step{Kind: history.Expired})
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

// noteProgressLocked follows every ack; n messages left the prefetch window by it.
func (c *Consumer) noteProgressLocked(n int32) {
	if c.pace != nil {
		c.pace.NoteAck(int64(n))
	}
	c.updateCreditLocked()
}

// release takes the entries that ack covers off the consumer, and appends them to list.
// exact is false if it had to leave some that the client may have meant.
func (c *Consumer) release(list []*entry, ack *openwire.MessageAck) (_ []*entry, exact bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	list, exact = c.outstanding.covered(list, ack, c.conn.info.FailoverReconnect)
	if c.pace != nil && (ack.AckType == openwire.AckExpired || ack.AckType == openwire.AckPoison) {
		c.pace.NoteDropped(int64(c.removeAllLocked(list)))
		c.updateCreditLocked()
		return list, exact
	}
	c.releaseLocked(list)
	return list, exact
}

// releaseLocked takes acknowledged entries off the consumer.
func (c *Consumer) releaseLocked(entries []*entry) { c.noteProgressLocked(c.removeAllLocked(entries)) }

// removeAllLocked returns how many of the entries were in the prefetch window.
func (c *Consumer) removeAllLocked(entries []*entry) int32 {
	before := c.unseen
	for _, e := range entries {
		c.seeLocked(e)
		c.removeLocked(e)
	}
	return before - c.unseen
}

func (c *Consumer) removeLocked(e *entry) {
	c.outstanding.remove(e)
	c.forgetWrittenLocked(&e.msg.MessageID, e.tag)
}

// enlist marks the entries that ack covers as a transaction's, and returns them.
// They stay outstanding, since after a rollback the client redelivers them itself.
func (c *Consumer) enlist(ack *openwire.MessageAck) (_ []*entry, exact bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.unseen
	list, exact := c.outstanding.covered(nil, ack, c.conn.info.FailoverReconnect)
	for _, e := range list {
		e.enlisted = true
		if ack.AckType == openwire.AckIndividual && !e.seen {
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
	if !c.closed {
		c.releaseLocked(entries)
	}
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

// outstanding lists a consumer's unacknowledged messages in the order that
// they were dispatched, which is the order that ranges in acks refer to.
type outstanding struct {
	head, tail *entry
	unseen     *entry // all before it have been seen
	hint       *entry // follows the last one acknowledged

	added, removed int64
	bytes          int64
}

func (o *outstanding) add(e *entry) {
	o.added++
	o.bytes += int64(e.msg.Size())
	e.prev, e.next = o.tail, nil
	e.seen, e.enlisted, e.seenInTx, e.retried = false, false, false, false
	if o.tail == nil {
		o.head = e
	} else {
		o.tail.next = e
	}
	o.tail = e
	if o.unseen == nil {
		o.unseen = e
	}
}

func (o *outstanding) remove(e *entry) {
	o.removed++
	o.bytes -= int64(e.msg.Size())
	if o.unseen == e {
		o.unseen = e.next
	}
	if o.hint == e {
		o.hint = e.next
	}
	if e.prev == nil {
		o.head = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		o.tail = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
}

func (e *entry) is(id *openwire.MessageID) bool {
	own := &e.msg.MessageID
	return own.ProducerSequenceID == id.ProducerSequenceID && own.Equal(*id) || id.TextView != "" && own.Equal(*id)
}

func (o *outstanding) find(id *openwire.MessageID) *entry {
	return o.search(func(e *entry) bool { return e.is(id) })
}

// search begins from each place where a client's next ack is likely to be, one step
// from each at a time, so that a long transaction does not make every ack walk the whole list.
func (o *outstanding) search(wanted func(*entry) bool) *entry {
	forward := [...]*entry{o.head, o.hint, o.unseen}
	for backward := o.tail; backward != nil; backward = backward.prev {
		for i, e := range forward {
			if e == nil {
				continue
			}
			if wanted(e) {
				return e
			}
			forward[i] = e.next
		}
		if wanted(backward) {
			return backward
		}
	}
	return nil
}

func (c *Consumer) withBrokerSequenceLocked(id int64) *entry {
	for e := c.outstanding.head; e != nil && id > 0; e = e.next {
		if c.brokerSequenceOf(e) == id {
			return e
		}
	}
	return nil
}

// covered appends the entries that ack names, except those that a transaction has.
//
// A client that sorts by priority, or has failed over, hands messages over in
// another order than ours, and its range may span some that the application has
// not seen. Only the ends of such a range are covered, which is not exact if the
// client counted more.
func (o *outstanding) covered(list []*entry, ack *openwire.MessageAck, reconnected bool) (_ []*entry, exact bool) {
	first, last := o.span(ack)
	if last == nil {
		return list, true
	}
	o.hint = last.next
	if first != nil && (!namesRange(ack) || countMatches(first, last, ack.MessageCount)) {
		return appendRange(list, first, last), true
	}
	if first != nil && reconnected && ack.TransactionID != nil && countsRepeats(first, last, ack.MessageCount) {
		return appendRange(list, first, last), true
	}
	if !reconnected && namesRange(ack) && o.added-o.removed == int64(ack.MessageCount) {
		return appendRange(list, o.head, o.tail), true // it has them all, in whatever order
	}
	if first == nil {
		first = last
		if !reconnected {
			first = last.back(ack.MessageCount - 1)
		}
	}
	guess := appendRange(list, first, last)
	named := o.find(&ack.FirstMessageID)
	switch {
	case !namesRange(ack) || !slices.ContainsFunc(guess, (*entry).outlivesConsumer):
		return guess, true // nobody else would get what is left
	case named == nil:
		return guess, ack.TransactionID == nil // a transaction must have all that it counted
	}
	clear(guess[len(list):])
	if named == last {
		return appendRange(list, last, last), ack.MessageCount <= 1
	}
	return appendRange(appendRange(list, named, named), last, last), ack.MessageCount <= 2
}

// span finds the ends of what ack names. First is nil unless it comes no later than last.
func (o *outstanding) span(ack *openwire.MessageAck) (first, last *entry) {
	single := ack.AckType == openwire.AckIndividual || ack.AckType == openwire.AckExpired || ack.AckType == openwire.AckReleased
	first = o.head
	if single {
		first = o.find(&ack.LastMessageID)
	} else if ack.FirstMessageID != (openwire.MessageID{}) {
		first = o.find(&ack.FirstMessageID)
	}
	if single || ack.AckType == openwire.AckPoison && ack.MessageCount == 1 {
		first = o.copyFrom(ack.Destination, first)
	}
	// A composite consumer can hold one message twice: the count says which is meant.
	for e, n := first, int32(1); e != nil; e, n = e.next, n+1 {
		if last != nil && (single || n > ack.MessageCount) {
			break
		}
		if e.is(&ack.LastMessageID) {
			last = e
		}
	}
	if last == nil {
		return nil, o.find(&ack.LastMessageID)
	}
	return first, last
}

// namesRange reports whether ack has two ends, and a count of what lies between.
func namesRange(ack *openwire.MessageAck) bool {
	rangeType := ack.AckType == openwire.AckStandard || ack.AckType == openwire.AckPoison
	return rangeType && ack.FirstMessageID != (openwire.MessageID{})
}

// countMatches reports whether a range has count messages. Clients before 5.10 drop
// an expired one without telling the broker, and do not count it.
func countMatches(first, last *entry, count int32) bool {
	var all, expired int32
	for e := first; e != last.next; e = e.next {
		all++
		if e.msg.Expiration > 0 && e.msg.Expiration < time.Now().UnixMilli() {
			expired++
		}
	}
	return all-expired <= count && count <= all
}

// countsRepeats reports whether count is a whole range with some of it twice. A
// client that has failed over may keep a copy from its old socket, and counts it
// again after every rollback. Had it sorted by priority, last would still come last.
func countsRepeats(first, last *entry, count int32) bool {
	var all int32
	for e := first; e != last.next; e = e.next {
		all++
		if e.msg.Priority < last.msg.Priority {
			return false
		}
	}
	return all < count && count <= 2*all
}

func appendRange(list []*entry, first, last *entry) []*entry {
	for e := first; e != last.next; e = e.next {
		if !e.enlisted {
			list = append(list, e)
		}
	}
	return list
}

// back returns the entry n places before e, or else the oldest.
func (e *entry) back(n int32) *entry {
	for ; n > 0 && e.prev != nil; n-- {
		e = e.prev
	}
	return e
}

// copyFrom returns the copy of e's message that came from a destination, or else e.
func (o *outstanding) copyFrom(from openwire.Destination, e *entry) *entry {
	if e == nil || from.IsZero() || e.msg.Destination == from {
		return e
	}
	for other := o.head; other != nil; other = other.next {
		if other.msg.Destination == from && other.is(&e.msg.MessageID) {
			return other
		}
	}
	return e
}

func (e *entry) outlivesConsumer() bool { return !e.q.endsWithConsumer() }
