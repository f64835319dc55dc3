package broker

import (
	"slices"

	"github.com/amqd/amqd/openwire"
)

// outstanding lists a consumer's unacknowledged messages in the order that
// they were dispatched, which is the order that ranges in acks refer to.
type outstanding struct {
	head, tail *entry
	unseen     *entry // all before it have been seen
	hint       *entry // follows the last one acknowledged

	added, removed int64
}

func (o *outstanding) add(e *entry) {
	o.added++
	e.prev, e.next = o.tail, nil
	e.seen, e.enlisted, e.retried = false, false, false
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
	if o.removed++; o.unseen == e {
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

// covered appends the entries that ack names. After a failover an ack may be
// for the old socket's order of dispatch, so that only its ends can be trusted.
func (o *outstanding) covered(list []*entry, ack *openwire.MessageAck, reconnected bool) []*entry {
	single := ack.AckType == openwire.AckIndividual || ack.AckType == openwire.AckExpired
	first := o.head
	if single {
		first = o.find(&ack.LastMessageID)
	} else if ack.FirstMessageID != (openwire.MessageID{}) {
		first = o.find(&ack.FirstMessageID)
	}
	if single || ack.AckType == openwire.AckPoison && ack.MessageCount == 1 {
		first = o.copyFrom(ack.Destination, first)
	}
	// A composite consumer can hold one message twice: the count says which is meant.
	var last *entry
	for e, n := first, int32(1); e != nil && (last == nil || n <= ack.MessageCount && !single); e, n = e.next, n+1 {
		if e.is(&ack.LastMessageID) {
			last = e
		}
	}
	if last == nil {
		if last = o.find(&ack.LastMessageID); last == nil {
			return list
		}
		first = last
		for n := ack.MessageCount; n > 1 && first.prev != nil && !reconnected; n-- {
			first = first.prev
		}
	}
	o.hint = last.next
	for e := first; e != last.next; e = e.next {
		if !e.enlisted {
			list = append(list, e)
		}
	}
	return list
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

// certain cuts a range down to its ends if it is not what the client counted.
// One that sorts by priority, or has failed over, hands messages over in another
// order than ours, and its range spans some that the application has not seen.
func (o *outstanding) certain(covered []*entry, ack *openwire.MessageAck) (_ []*entry, exact bool) {
	n := len(covered)
	if n == 0 || ack.AckType != openwire.AckStandard || ack.FirstMessageID == (openwire.MessageID{}) ||
		n == int(ack.MessageCount) && covered[0].is(&ack.FirstMessageID) {
		return covered, true
	}
	first, last := o.find(&ack.FirstMessageID), covered[n-1]
	if first == nil || !slices.ContainsFunc(covered, (*entry).outlivesConsumer) {
		return covered, true
	}
	clear(covered)
	ends := covered[:0]
	if !first.enlisted {
		ends = append(ends, first)
	}
	if last != first && last.is(&ack.LastMessageID) {
		ends = append(ends, last)
	}
	return ends, len(ends) >= int(ack.MessageCount)
}

func (e *entry) outlivesConsumer() bool { return !e.q.endsWithConsumer() }
