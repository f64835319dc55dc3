package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// GlobalClientID stands for the client id of a shared subscription that belongs to no client.
const GlobalClientID = "amqd.shared"

// ErrSubscriptionInUse is why a subscription that has consumers cannot be opened in another way, or deleted.
var ErrSubscriptionInUse = errors.New("the subscription is in use")

// shared is what lets several consumers divide a non-durable subscription, which ends with the last of them.
// A durable one only counts its sharers.
type shared struct {
	durableKey
	selector string
	sharers  int // Broker.mu guards it
}

// subscriptionOwner returns the client id under which a subscription's name is looked up.
func (c *Connection) subscriptionOwner(global bool) string {
	if global {
		return GlobalClientID
	}
	return c.info.ClientID
}

// checkSharing refuses a shared subscription that could not treat all its consumers alike.
func checkSharing(info *openwire.ConsumerInfo) error {
	for _, name := range info.Destination.Members() {
		if name.Kind != openwire.KindTopic || openwire.IsAdvisory(name) {
			return fmt.Errorf("%w: %s cannot have a shared subscription", ErrInvalidDestination, name)
		}
	}
	if info.NoLocal || info.Retroactive {
		return fmt.Errorf("%w: a shared subscription to %s can be neither no-local nor retroactive", ErrInvalidDestination, info.Destination)
	}
	return nil
}

// subscribeShared attaches c to the non-durable subscription of its name, which the first consumer creates.
func (b *Broker) subscribeShared(work *Deferred, c *Consumer) error {
	q, isNew, err := b.joinShared(c)
	if err != nil {
		return err
	}
	c.subscriptionQueue = q
	q.attach(work, c)
	if isNew {
		b.addSubscription(work, q, false, nil)
		q.reconfigure(work) // Reconfigure may have run before it could find q
	}
	return nil
}

func (b *Broker) joinShared(c *Consumer) (q *queue, isNew bool, err error) {
	key := durableKey{c.info.ClientID, c.opts.SharedName}
	selector := strings.TrimSpace(c.info.Selector)
	b.mu.Lock()
	defer b.mu.Unlock()
	q = b.shared[key]
	isNew = q == nil
	switch {
	case isNew:
		q = b.newSubscription(store.QueueID(b.next()), c.info.Destination, new(c.filter), nil)
		q.sub.shared = &shared{durableKey: key, selector: selector}
		q.sub.redelivers = true
		q.setBacklogLimitLocked(c.info) // nobody else has q yet
		b.shared[key] = q
	case q.sub.shared.selector != selector || !slices.Equal(q.name.Members(), c.info.Destination.Members()):
		return nil, false, errSharedDiffers(key.name)
	}
	q.sub.shared.sharers++
	return q, isNew, nil
}

func errSharedDiffers(name string) error {
	return fmt.Errorf("%w: the consumers that share %.100q have another topic or selector", ErrSubscriptionInUse, name)
}

// leaveSubscription reports whether a non-durable subscription ends with the consumer that leaves it.
func (b *Broker) leaveSubscription(q *queue) (wasLast bool) {
	s := q.sub.shared
	if s == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s.sharers--
	if s.sharers > 0 {
		return false
	}
	delete(b.shared, s.durableKey)
	return true
}

// DurableSubscription returns the topic, selector and noLocal of one of the client's
// durable subscriptions, or of a global one, if the user may read it.
func (c *Connection) DurableSubscription(name string, global bool) (*openwire.ConsumerInfo, error) {
	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	q, err := c.durableLocked(name, global)
	if err == nil {
		err = c.mayUnsubscribe(q)
	}
	if err != nil {
		return nil, err
	}
	d := q.sub.durable
	return &openwire.ConsumerInfo{Destination: q.name, SubscriptionName: name, Selector: d.selector, NoLocal: d.noLocal}, nil
}

func (c *Connection) durableLocked(name string, global bool) (*queue, error) {
	owner := c.subscriptionOwner(global)
	q := c.b.durables[durableKey{owner, name}]
	if q == nil {
		return nil, fmt.Errorf("%w: client %q has no durable subscription named %q", ErrInvalidDestination, owner, name)
	}
	return q, nil
}
