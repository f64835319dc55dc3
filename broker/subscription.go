package broker

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// A subscription is what makes a queue one that topics feed.
type subscription struct {
	topics      []openwire.Destination // names or patterns
	overlapping bool                   // one topic may match several of them
	filter      atomic.Pointer[filter]
	durable     *durable      // nil if it ends with its consumer
	reader      *Connection   // nil if it is durable
	limit       *backlogLimit // nil if its backlog is bounded only by space
	bounded     bool          // its backlog has a bound of its own, and stays in memory

	// queue.mu guards these.
	lastTopic *destination
	discarded int64
	replayed  int64    // advisories, which raise its bound
	evictor   *evictor // nil until its backlog first passes its bound
}

func (b *Broker) newSubscription(id store.QueueID, name openwire.Destination, f *filter, d *durable) *queue {
	topics := slices.DeleteFunc(name.Members(), openwire.Destination.IsQueue)
	q := b.newQueue(id, name, b.rules.policy(topics[0]), d != nil && !name.IsTemporary())
	if d != nil && slices.ContainsFunc(topics, b.rules.mayPrioritize) {
		q.lists = make([]priorityList, maxPriority+1)
	}
	q.sub = &subscription{topics: topics, durable: d}
	q.sub.overlapping = len(topics) > 1 && slices.ContainsFunc(topics, openwire.Destination.IsWildcard)
	q.sub.filter.Store(f)
	return q
}

// priorityOf returns the priority by which m waits in q. A subscription to
// several topics keeps the messages of each that is not prioritized in one lane.
func (q *queue) priorityOf(from *destination, m *openwire.Message) uint8 {
	const normal = 4
	if q.sub != nil && len(q.lists) > 1 && !from.policy.Prioritized {
		return normal
	}
	return min(m.Priority, maxPriority)
}

// subscribe gives c a subscription that ends with it.
func (b *Broker) subscribe(work *Deferred, c *Consumer) {
	q := b.newSubscription(store.QueueID(b.next()), c.info.Destination, &c.filter, nil)
	q.sub.reader = c.conn
	q.sub.limit = newBacklogLimit(q.policy.PendingLimit, c.info)
	q.sub.bounded = q.sub.limit != nil || isAdvisory(q.sub.topics[0])
	c.own = q
	q.attach(work, c)
	begin := sync.OnceFunc(func() { b.listen(work, q, c.info.Retroactive, nil) })
	b.emit(work, SubscribingEvent{Consumer: c, Begin: begin})
	begin()
}

// takes reports whether a subscription is to have a message of a topic with that policy.
func (q *queue) takes(policy *Policy, m *openwire.Message) bool {
	return q.isAddressee(policy.ClientIDFilter, m) && q.sub.filter.Load().wants(q.b, m)
}

func (q *queue) isAddressee(f *ClientIDFilter, m *openwire.Message) bool {
	if f == nil {
		return true
	}
	switch addressee, _ := m.Property(f.Property); {
	case addressee == nil:
		return true
	case !strings.HasSuffix(m.Destination.Name, f.Suffix):
		return false
	case q.sub.durable != nil:
		return addressee == q.sub.durable.clientID
	default:
		return addressee == q.sub.reader.info.ClientID
	}
}

// Hears reports whether the consumer subscribes to a topic.
func (c *Consumer) Hears(topic openwire.Destination) bool {
	return c.own != nil && slices.ContainsFunc(c.own.sub.topics, func(pattern openwire.Destination) bool {
		return pattern.Kind == topic.Kind && wildcard.Match(pattern.Name, topic.Name)
	})
}
