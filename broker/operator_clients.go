package broker

import (
	"context"
	"slices"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// Limits returns those in force.
func (o Operator) Limits() policy.Limits { return o.b.settings().Limits }

// ConnectionsEver counts the connections since the start, or since all counters were reset.
func (o Operator) ConnectionsEver() int64 {
	o.b.mu.Lock()
	defer o.b.mu.Unlock()
	return o.b.connectionsEver
}

func (o Operator) client(id openwire.ConnectionID) (*Connection, error) {
	o.b.mu.Lock()
	defer o.b.mu.Unlock()
	if c := o.b.connections[id]; c != nil {
		return c, nil
	}
	return nil, Refusef(ErrNotFound, "no connection has the id %q", id)
}

// ResetProducer zeroes the counters of one of a connection's producers.
func (o Operator) ResetProducer(connection openwire.ConnectionID, id openwire.ProducerID) error {
	c, err := o.client(connection)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.producer(id)
	if p == nil {
		return Refusef(ErrNotFound, "no producer has the id %q", id)
	}
	p.counters = producerCounters{}
	return nil
}

// ResetConsumer zeroes the counters of one of a connection's consumers. What it holds still counts as dispatched.
func (o Operator) ResetConsumer(connection openwire.ConnectionID, id openwire.ConsumerID) error {
	conn, err := o.client(connection)
	if err != nil {
		return err
	}
	all := conn.Consumers()
	i := slices.IndexFunc(all, func(c *Consumer) bool { return c.info.ConsumerID == id })
	if i < 0 {
		return Refusef(ErrNotFound, "no consumer has the id %q", id)
	}
	c := all[i]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countedFrom = c.outstanding.removed
	return nil
}

func (o *Outbox) length() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.items)
}

// pendingLimit returns the bound on a topic subscriber's backlog, or -1.
func (c *Consumer) pendingLimit() int64 {
	if !c.info.Destination.IsTopic() {
		return -1
	}
	count := int64(-1)
	for _, qc := range c.queueConsumers() {
		qc.q.mu.Lock()
		if sub := qc.q.sub; sub != nil && sub.limit != nil {
			count = sub.limit.count
		}
		qc.q.mu.Unlock()
	}
	return count
}

func (o Operator) subscription(clientID, name string) (*queue, error) {
	o.b.mu.Lock()
	defer o.b.mu.Unlock()
	if q := o.b.durables[durableKey{clientID, name}]; q != nil {
		return q, nil
	}
	return nil, Refusef(ErrNotFound, "client %q has no durable subscription named %q", clientID, name)
}

// BrowseSubscription is Browse for the backlog of a durable subscription.
func (o Operator) BrowseSubscription(
	ctx context.Context, clientID, name string, which browser.Selection, after browser.Position, visit func(Found) bool,
) error {
	q, err := o.subscription(clientID, name)
	if err != nil {
		return err
	}
	return o.browse(ctx, q, which, after, visit)
}

// PurgeSubscription deletes the chosen messages of a durable subscription. Other subscriptions keep theirs.
func (o Operator) PurgeSubscription(ctx context.Context, clientID, name string, which browser.Selection, progress *Progress) error {
	q, err := o.subscription(clientID, name)
	if err != nil {
		return err
	}
	return o.apply(ctx, q, BulkOp{Action: Purge, Selection: which}, progress)
}
