package jolokia

import (
	"fmt"
	"maps"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// A subscriber is a consumer, or a durable subscription that has none.
type subscriber struct {
	broker.ConsumerView
	active  bool
	durable *broker.SubscriptionView
}

func (s *session) subscribers() (all []subscriber) {
	type key struct{ clientID, name string }
	consumers := map[key]broker.ConsumerView{}
	for _, c := range s.Consumers(s.ctx) {
		if c.Subscription == "" || !c.Info.Destination.IsTopic() {
			all = append(all, subscriber{ConsumerView: c, active: true})
		} else {
			consumers[key{c.ClientID, c.Subscription}] = c
		}
	}
	for _, d := range s.Subscriptions(s.ctx) {
		c, active := consumers[key{d.ClientID, d.Name}]
		if !active {
			c = broker.ConsumerView{
				ConnectionID: "NOTSET", ClientID: d.ClientID, Subscription: d.Name, Selector: d.Selector,
				Pending: d.Pending, Dispatched: d.Dequeued, Acknowledged: d.Dequeued,
				Info: &openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{Value: -1}, Destination: openwire.Topic(d.Topic), NoLocal: d.NoLocal},
			}
		}
		all = append(all, subscriber{c, active, &d})
	}
	return all
}

func (s *session) consumerName(c subscriber) name {
	id := c.ID
	if c.Subscription != "" {
		id = "Durable(" + c.ClientID + ":" + c.Subscription + ")"
	}
	return s.destinationName(c.Info.Destination).with("endpoint", "Consumer", "clientId", encode(c.ClientID), "consumerId", encode(id))
}

func (c subscriber) class() string {
	switch {
	case !c.active:
		return "InactiveDurableSubscriptionView"
	case c.durable != nil:
		return "DurableSubscriptionView"
	case c.Info.Destination.IsTopic():
		return "TopicSubscriptionView"
	}
	return "SubscriptionView"
}

func (c subscriber) cursor() cursor {
	d := c.durable
	return cursor{d.Pending, d.Cached - d.InFlight, service.Usage{Bytes: d.MemoryBytes, Limit: d.MemoryLimit}}
}

func (s *session) consumerBeans() (beans []bean) {
	for _, c := range s.state.subscribers() {
		beans = append(beans, bean{
			name: s.consumerName(c), class: c.class(),
			attributes: func() attributes { return s.consumerAttributes(c) },
			operations: func() operations { return s.consumerOperations(c) },
		})
	}
	return beans
}

func (s *session) consumerAttributes(c subscriber) attributes {
	info, from := c.Info, c.Info.Destination
	enqueued := c.Dispatched
	if from.IsTopic() { // what waits in a queue is not yet any consumer's
		enqueued += c.Pending
	}
	a := attributes{
		"ClientId":         c.ClientID,
		"ConnectionId":     c.ConnectionID,
		"Connection":       lazily(func() reference { return s.connectionReference(c.ConnectionID) }),
		"UserName":         s.userName(c.ConnectionID),
		"SessionId":        info.ConsumerID.SessionID,
		"SubscriptionId":   info.ConsumerID.Value,
		"SubscriptionName": orNull(c.Subscription),
		"Selector":         orNull(c.Selector),

		"DestinationName":      from.Name,
		"DestinationQueue":     from.IsQueue(),
		"DestinationTopic":     from.IsTopic(),
		"DestinationTemporary": from.IsTemporary(),

		"PrefetchSize":                    c.Prefetch,
		"PendingQueueSize":                int(c.Pending),
		"DispatchedQueueSize":             int(c.InFlight),
		"MessageCountAwaitingAcknowledge": int(c.InFlight),
		"DispatchedCounter":               c.Dispatched,
		"EnqueueCounter":                  enqueued,
		"DequeueCounter":                  c.Acknowledged,
		"ConsumedCount":                   c.Acknowledged,
		"DiscardedCount":                  int(c.Discarded),
		"SlowConsumer":                    len(c.Slow) > 0,

		"Active":                     c.active,
		"Durable":                    c.durable != nil,
		"Network":                    c.Bridge,
		"Exclusive":                  c.Exclusive,
		"Retroactive":                info.Retroactive,
		"NoLocal":                    info.NoLocal,
		"DispatchAsync":              info.DispatchAsync,
		"Priority":                   info.Priority,
		"MaximumPendingMessageLimit": info.MaximumPendingMessageLimit,
	}
	if c.durable != nil {
		c.cursor().addAttributes(a)
	} else if from.IsTopic() {
		a["MaximumPendingQueueSize"] = int(c.PendingLimit)
	}
	return a
}

func (s *session) consumerOperations(c subscriber) operations {
	ops := operations{
		"boolean isMatchingQueue(String name)": func(a arguments) (any, error) {
			return service.ConsumesFrom(c.Info, openwire.Queue(a.text(0))), nil
		},
		"boolean isMatchingTopic(String name)": func(a arguments) (any, error) {
			return service.ConsumesFrom(c.Info, openwire.Topic(a.text(0))), nil
		},
	}
	if c.active {
		ops["void resetStatistics()"] = func(arguments) (any, error) { return nil, s.ResetConsumer(s.ctx, c.ConsumerView) }
	}
	if c.durable == nil {
		return ops
	}
	backlog := s.subscriptionSource(c.ClientID, c.Subscription)
	ops["CompositeData[] browse()"] = backlog.browse
	ops["TabularData browseAsTable()"] = backlog.browseAsTable
	ops["void destroy()"] = func(arguments) (any, error) { return nil, s.Unsubscribe(s.ctx, c.ClientID, c.Subscription) }
	ops["void removeMessage(String id)"] = func(a arguments) (any, error) {
		var progress broker.Progress
		err := s.RemoveFromSubscription(s.ctx, c.ClientID, c.Subscription, a.text(0), &progress)
		if err == nil && progress.InFlight.Load() > 0 {
			err = fmt.Errorf("message %.200s is %w: the subscriber holds it", a.text(0), broker.ErrInUse)
		}
		return nil, err
	}
	maps.Copy(ops, c.cursor().operations())
	return ops
}
