package stomp

import (
	"slices"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

type ackMode uint8

const (
	ackAuto       ackMode = iota // a message is consumed as it is written
	ackCumulative                // an ACK covers all earlier messages too
	ackIndividual
)

// A subscription is a consumer as its client knows it. It does not change once it is added.
type subscription struct {
	id             string // empty if a 1.0 client gave none
	mode           ackMode
	transformation string
	info           openwire.ConsumerInfo // as asked for
}

// subscriptions holds one connection's subscriptions, for its reader and its writer.
type subscriptions struct {
	mu         sync.Mutex
	byConsumer map[int64]*subscription
	byID       map[string][]*subscription // Classic lets several share an id
}

func (ss *subscriptions) add(s *subscription) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byConsumer == nil {
		ss.byConsumer, ss.byID = map[int64]*subscription{}, map[string][]*subscription{}
	}
	ss.byConsumer[s.info.ConsumerID.Value] = s
	ss.byID[s.id] = append(ss.byID[s.id], s)
}

func (ss *subscriptions) remove(s *subscription) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	delete(ss.byConsumer, s.info.ConsumerID.Value)
	ss.byID[s.id] = slices.DeleteFunc(ss.byID[s.id], func(other *subscription) bool { return other == s })
	if len(ss.byID[s.id]) == 0 {
		delete(ss.byID, s.id)
	}
}

// of returns a consumer's subscription, or nil once that has ended.
func (ss *subscriptions) of(c *broker.Consumer) *subscription {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.byConsumer[c.Info().ConsumerID.Value]
}

func (ss *subscriptions) named(id string) []*subscription {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Clone(ss.byID[id])
}

// to returns the oldest subscription to d, or nil.
func (ss *subscriptions) to(d openwire.Destination) (oldest *subscription) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for n, s := range ss.byConsumer {
		if s.info.Destination == d && (oldest == nil || n < oldest.info.ConsumerID.Value) {
			oldest = s
		}
	}
	return oldest
}
