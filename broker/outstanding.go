package broker

import (
	"slices"
	"time"

	"github.com/amqd/amqd/openwire"
)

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
	if o.tail = e; o.unseen == nil {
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

// find looks from each place where a client's next ack is likely to be, in
// step, so that a long transaction does not make every ack walk the whole list.
func (o *outstanding) find(id *openwire.MessageID) *entry {
	forward := [...]*entry{o.head, o.hint, o.unseen}
	for backward := o.tail; backward != nil; backward = backward.prev {
		for i, e := range forward {
			if e == nil {
				continue
			}
			if e.is(id) {
				return e
			}
			forward[i] = e.next
		}
		if backward.is(id) {
			return backward
		}
	}
	return nil
}

func (o *outstanding) withBrokerSequence(id int64) *entry {
	for e := o.head; e != nil && id > 0; e = e.next {
		if e.msg.MessageID.BrokerSequenceID == id {
			return e
		}
	}
	return nil
}

// covered appends the entries that ack names, but for those that a transaction has.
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
	if first != nil && (!namesRange(ack) || addsUp(first, last, ack.MessageCount)) {
		return appendRange(list, first, last), true
	}
	if first != nil && reconnected && ack.TransactionID != nil && countsRepeats(first, last, ack.MessageCount) {
		return appendRange(list, first, last), true
	}
	if !reconnected && namesRange(ack) && o.added-o.removed == int64(ack.MessageCount) {
		return appendRange(list, o.head, o.tail), true // it has them all, in whatever order
	}
	if first == nil {
		if first = last; !reconnected {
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
	single := ack.AckType == openwire.AckIndividual || ack.AckType == openwire.AckExpired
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
	for e, n := first, int32(1); e != nil && (last == nil || n <= ack.MessageCount && !single); e, n = e.next, n+1 {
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
	return (ack.AckType == openwire.AckStandard || ack.AckType == openwire.AckPoison) && ack.FirstMessageID != (openwire.MessageID{})
}

// addsUp reports whether a range has count messages. Clients before 5.10 drop
// an expired one without a word, and do not count it.
func addsUp(first, last *entry, count int32) bool {
	var all, expired int32
	for e := first; e != last.next; e = e.next {
		if all++; e.msg.Expiration > 0 && e.msg.Expiration < time.Now().UnixMilli() {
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
		if all++; e.msg.Priority < last.msg.Priority {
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
