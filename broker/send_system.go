package broker

import "github.com/amqd/amqd/openwire"

// A SystemMessage is a message of the broker's own, such as an advisory. It skips
// flow control and creates no destination.
type SystemMessage struct {
	// Message gets its ids and arrival time from the broker, unless it has an id.
	Message *openwire.Message
	// NoEvict keeps the message from being evicted: a subscriber too far behind is disconnected.
	NoEvict bool
	// View, if set, decides what each subscriber gets.
	View View
}

// A View narrows a SystemMessage to what a subscriber may see.
type View interface {
	// Show returns m, a changed copy, or nil for nothing. to is nil for a durable
	// subscription, whose backlog may come to another user. It runs under the broker's locks.
	Show(to *Connection, m *openwire.Message) *openwire.Message
}

// Watched reports whether anybody subscribes to topic, and so whether a SystemMessage is worth building.
func (b *Broker) Watched(topic openwire.Destination) bool {
	return b.subscriptions.count(topic) > 0
}

// Publish delivers a SystemMessage to the subscribers of its topic.
func (b *Broker) Publish(work *Deferred, n SystemMessage) {
	b.stamp(work, n.Message)
	for _, q := range b.subscriptions.candidates(n.Message) {
		// An absent subscriber would collect them without bound.
		if q.sub.durable == nil || q.consumerCount.Load() > 0 {
			q.notify(work, n)
		}
	}
}

// Replay delivers a SystemMessage to this consumer alone. The caller checks that it SubscribesTo the topic.
func (c *Consumer) Replay(work *Deferred, n SystemMessage) {
	q := c.subscriptionQueue
	q.b.stamp(work, n.Message)
	q.mu.Lock()
	q.sub.replayed++
	q.mu.Unlock()
	q.notify(work, n)
}

func (q *queue) notify(work *Deferred, n SystemMessage) {
	if n.View != nil {
		n.Message = n.View.Show(q.sub.conn, n.Message)
	}
	if n.Message != nil && q.sub.filter.Load().wants(q.b, n.Message) {
		e := newEntry(q, q.b.noDestination, n.Message)
		e.noEvict = n.NoEvict
		e.charge()
		q.enqueueTransient(work, e)
	}
}

// stamp gives m the broker's ids and an arrival time, unless it has an id.
func (b *Broker) stamp(work *Deferred, m *openwire.Message) {
	if m.MessageID == (openwire.MessageID{}) {
		m.ProducerID, m.MessageID = b.producer, b.newMessageID()
		m.BrokerInTime = work.now()
	}
}

func (b *Broker) newMessageID() openwire.MessageID {
	return openwire.MessageID{ProducerID: b.producer, ProducerSequenceID: b.published.Add(1), BrokerSequenceID: int64(b.next())}
}
