package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

var errDurableRejected = errors.New("Durable Consumers are not allowed") //nolint:staticcheck // Classic's text

type durableKey struct{ clientID, name string }

// durable is what lets a subscription outlive its consumer.
type durable struct {
	durableKey
	selector string
	noLocal  bool

	// Broker.mu guards these.
	active bool
	opened bool // it has been active since the broker started
	// offlineSince is in epoch milliseconds. It is not stored: time in which the
	// broker was down must not count against a subscriber.
	offlineSince int64
}

func (s *subscription) describe(record *store.Queue) {
	d := s.durable
	record.Kind = store.KindSubscription
	record.ClientID, record.SubscriptionName = d.clientID, d.name
	record.Selector, record.NoLocal = d.selector, d.noLocal
}

// subscribesAs reports whether q, a durable subscription, is the one that is asked for.
// A composite has several spellings, as "a,b" and "a,topic://b", so its members decide.
func (q *queue) subscribesAs(topic openwire.Destination, asked *durable) bool {
	d := q.sub.durable
	return slices.Equal(q.name.Members(), topic.Members()) && d.selector == asked.selector && d.noLocal == asked.noLocal
}

// subscribeDurably attaches c to its subscription. One with another topic,
// selector or noLocal is replaced, and its messages are lost, as JMS requires.
func (b *Broker) subscribeDurably(work *Deferred, c *Consumer) error {
	q, isNew, err := b.activate(work, c)
	if err != nil {
		return err
	}
	c.own = q
	// A bridge's subscription stands for many, some of which have had those messages.
	catchesUp := c.info.Retroactive && !c.conn.IsBroker()
	switch {
	case isNew && catchesUp:
		if err := b.beginWithBacklog(work, q); err != nil {
			c.own = nil
			b.mu.Lock()
			defer b.mu.Unlock()
			b.unsubscribeLocked(work, q)
			return fmt.Errorf("create durable subscription %q: %w", c.info.SubscriptionName, err)
		}
	case isNew:
		q.save()
		b.listen(work, q, c.info.Retroactive, nil)
	case catchesUp:
		b.replayMissing(work, b.retroactiveTopics(q.name, true), q, q.sub.filter.Load())
	}
	q.attach(work, c)
	return nil
}

// activate returns c's subscription, which nobody else can then open or delete.
func (b *Broker) activate(work *Deferred, c *Consumer) (q *queue, isNew bool, err error) {
	info := c.info
	key := durableKey{c.conn.info.ClientID, info.SubscriptionName}
	asked := &durable{durableKey: key, selector: strings.TrimSpace(info.Selector), noLocal: info.NoLocal}
	if isAdvisory(info.Destination) || info.Destination.IsTemporary() {
		return nil, false, fmt.Errorf("%w: %s cannot have a durable subscription", ErrInvalidDestination, info.Destination)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	q = b.durables[key]
	if q != nil {
		if q.sub.durable.active {
			return nil, false, fmt.Errorf("Durable consumer is in use for client: %s and subscriptionName: %s", key.clientID, key.name) //nolint:staticcheck // Classic's text, which applications look for
		}
		if !q.subscribesAs(info.Destination, asked) {
			if err := c.conn.mayUnsubscribe(q); err != nil {
				return nil, false, err
			}
			b.auditUnsubscribe(c.conn, q)
			b.unsubscribeLocked(work, q)
			q = nil
		}
	}

	f := new(c.filter) // a copy, which does not keep the consumer alive
	isNew = q == nil
	if isNew {
		if err := b.admitRecordLocked(len(info.Destination.Name) + len(key.clientID) + len(key.name) + len(asked.selector)); err != nil {
			return nil, false, fmt.Errorf("create durable subscription %q: %w", key.name, err)
		}
		q = b.newSubscription(store.QueueID(b.next()), info.Destination, f, asked)
		b.durables[key] = q
	}
	q.sub.filter.Store(f)
	q.sub.durable.active, q.sub.durable.opened, q.sub.durable.offlineSince = true, true, 0
	if isNew {
		b.audit(c.conn, AuditRecord{Action: "subscribe", Object: key.auditName()})
	}
	return q, isNew, nil
}

func (b *Broker) deactivate(q *queue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	q.sub.durable.active, q.sub.durable.offlineSince = false, time.Now().UnixMilli()
	q.sub.filter.Store(b.offlineFilter(q.sub.filter.Load()))
}

// offlineFilter returns what a durable subscription with the filter f collects while it is offline.
func (b *Broker) offlineFilter(f *filter) *filter {
	if !b.opts.OfflinePersistentOnly {
		return f
	}
	offline := *f
	offline.accept = func(m *openwire.Message) bool { return m.Persistent && f.admits(m) }
	return &offline
}

// Unsubscribe deletes one of the client's durable subscriptions, with its messages.
func (c *Connection) Unsubscribe(name string) error {
	return c.do(func(work *Deferred) error {
		c.b.mu.Lock()
		defer c.b.mu.Unlock()
		q := c.b.durables[durableKey{c.info.ClientID, name}]
		if q == nil {
			return fmt.Errorf("%w: client %q has no durable subscription named %q", ErrInvalidDestination, c.info.ClientID, name)
		}
		if q.sub.durable.active {
			return fmt.Errorf("durable subscription %q is in use: close its consumer first", name)
		}
		if err := c.mayUnsubscribe(q); err != nil {
			return err
		}
		c.b.auditUnsubscribe(c, q)
		c.b.unsubscribeLocked(work, q)
		return nil
	})
}

// mayUnsubscribe keeps a user who takes another's client id from destroying what it may not read.
func (c *Connection) mayUnsubscribe(q *queue) error {
	for _, topic := range q.sub.topics {
		if err := c.check(Read, topic); err != nil {
			return c.deny("unsubscribe", q.sub.durable.auditName(), err)
		}
	}
	return nil
}

func (b *Broker) unsubscribeLocked(work *Deferred, q *queue) {
	d := q.sub.durable
	delete(b.durables, d.durableKey)
	b.subscriptions.remove(q)
	q.drop(work)
	info := &openwire.RemoveSubscriptionInfo{ClientID: d.clientID, SubscriptionName: d.name}
	if c := b.clientIDs[d.clientID]; c != nil {
		info.ConnectionID = c.info.ConnectionID
	}
	b.emit(work, UnsubscribedEvent{Info: info, Destination: q.name})
}
