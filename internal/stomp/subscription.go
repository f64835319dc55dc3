package stomp

import (
	"slices"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

type ackMode uint8

const (
	ackAuto       ackMode = iota // a message is consumed as it is written
	ackCumulative                // an ACK covers all earlier messages too
	ackIndividual
)

// A subscription is a consumer as its client knows it.
type subscription struct {
	id             string // empty if a 1.0 client gave none
	mode           ackMode
	transformation string
	info           openwire.ConsumerInfo // as asked for

	oldest, newest *delivery // written, and not yet acknowledged
}

// A delivery is a message that its client may acknowledge.
type delivery struct {
	to         *subscription
	name       string // its message-id header
	number     int64  // tells apart the copies of a message, and its redeliveries
	id         openwire.MessageID
	from       openwire.Destination
	ackedIn    *transaction // nil unless that is still open
	settled    bool
	prev, next *delivery
}

// subscriptions holds one connection's subscriptions and their deliveries.
type subscriptions struct {
	byConsumer map[int64]*subscription
	byID       map[string][]*subscription
	// deliveries has several for a message that reached several subscriptions.
	deliveries map[string][]*delivery
	tracked    int64
}

func (ss *subscriptions) add(s *subscription) {
	if ss.byConsumer == nil {
		*ss = subscriptions{map[int64]*subscription{}, map[string][]*subscription{}, map[string][]*delivery{}, 0}
	}
	ss.byConsumer[s.info.ConsumerID.Value] = s
	ss.byID[s.id] = append(ss.byID[s.id], s)
}

func (ss *subscriptions) named(id string) []*subscription { return slices.Clone(ss.byID[id]) }

// to returns the oldest subscription to d, or nil.
func (ss *subscriptions) to(d openwire.Destination) (oldest *subscription) {
	for n, s := range ss.byConsumer {
		if s.info.Destination == d && (oldest == nil || n < oldest.info.ConsumerID.Value) {
			oldest = s
		}
	}
	return oldest
}

// remove forgets s, and returns what the broker is to take as last delivered: if
// the client holds no message, none that the broker has back is a redelivery.
func (ss *subscriptions) remove(s *subscription) (lastDelivered int64) {
	delete(ss.byConsumer, s.info.ConsumerID.Value)
	removeFrom(ss.byID, s.id, s)
	if s.oldest == nil {
		return broker.NoneDelivered
	}
	for s.oldest != nil {
		ss.settle(s.oldest)
	}
	return broker.UnknownDelivered
}

// removeAll is remove for all.
func (ss *subscriptions) removeAll() (lastDelivered int64) {
	unacked := len(ss.deliveries)
	*ss = (subscriptions{})
	if unacked == 0 {
		return broker.NoneDelivered
	}
	return broker.UnknownDelivered
}

// track notes a message that is being written to s, and returns that delivery's number.
func (ss *subscriptions) track(s *subscription, name string, m *openwire.Message) int64 {
	ss.tracked++
	d := &delivery{to: s, name: name, number: ss.tracked, id: m.MessageID, from: m.Destination, prev: s.newest}
	if s.newest == nil {
		s.oldest = d
	} else {
		s.newest.next = d
	}
	s.newest = d
	ss.deliveries[name] = append(ss.deliveries[name], d)
	return d.number
}

// settle forgets d, unless that has been done.
func (ss *subscriptions) settle(d *delivery) {
	if d.settled {
		return
	}
	if d.prev == nil {
		d.to.oldest = d.next
	} else {
		d.prev.next = d.next
	}
	if d.next == nil {
		d.to.newest = d.prev
	} else {
		d.next.prev = d.prev
	}
	d.prev, d.next = nil, nil
	d.settled = true
	removeFrom(ss.deliveries, d.name, d)
}

func removeFrom[T comparable](lists map[string][]T, key string, item T) {
	lists[key] = slices.DeleteFunc(lists[key], func(other T) bool { return other == item })
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}
