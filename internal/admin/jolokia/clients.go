package jolokia

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// A subscriber is a consumer, or a durable subscription that has none.
type subscriber struct {
	broker.ConsumerView
	active bool
}

func (s *session) subscribers() (all []subscriber) {
	for _, c := range s.Consumers(s.ctx) {
		all = append(all, subscriber{c, true})
	}
	for _, d := range s.Subscriptions(s.ctx) {
		if !d.Active {
			all = append(all, subscriber{ConsumerView: broker.ConsumerView{
				ConnectionID: "NOTSET", ClientID: d.ClientID, Subscription: d.Name, Selector: d.Selector,
				Pending: d.Pending, Dispatched: d.Dequeued, Acknowledged: d.Dequeued,
				Info: &openwire.ConsumerInfo{Destination: openwire.Topic(d.Topic)},
			}})
		}
	}
	return all
}

func (s *session) consumerName(c subscriber) name {
	id := c.ID
	if c.Subscription != "" {
		id = "Durable(" + c.ClientID + ":" + c.Subscription + ")"
	}
	return s.destinationName(c.Info.Destination).with("endpoint",
		"Consumer", "clientId", encode(c.ClientID), "consumerId", encode(id))
}

func (s *session) consumerBeans() (beans []bean) {
	for _, c := range s.subscribers() {
		beans = append(beans, bean{name: s.consumerName(c), attributes: c.attributes, operations: func() operations {
			if c.Subscription == "" {
				return nil
			}
			return operations{"destroy()": func(arguments) (any, error) {
				return nil, s.Unsubscribe(s.ctx, c.ClientID, c.Subscription)
			}}
		}})
	}
	return beans
}

func (c subscriber) attributes() map[string]any {
	info := c.Info
	return map[string]any{
		"ClientId": c.ClientID, "ConnectionId": c.ConnectionID,
		"SessionId": info.ConsumerID.SessionID, "SubscriptionId": info.ConsumerID.Value,
		"DestinationName": info.Destination.Name, "DestinationQueue": info.Destination.IsQueue(),
		"DestinationTopic":     info.Destination.IsTopic(),
		"DestinationTemporary": info.Destination.IsTemporary(), "Selector": orNull(c.Selector),
		"SubscriptionName": orNull(c.Subscription),
		"PrefetchSize":     c.Prefetch, "PendingQueueSize": c.Pending, "DispatchedQueueSize": c.InFlight,
		"MessageCountAwaitingAcknowledge": c.InFlight,
		"DispatchedCounter":               c.Dispatched, "EnqueueCounter": c.Dispatched + c.Pending,
		"DequeueCounter": c.Acknowledged, "DiscardedCount": c.Discarded,
		"SlowConsumer": len(c.Slow) > 0, "Active": c.active, "Durable": c.Subscription != "", "Network": c.Bridge,
		"Exclusive": c.Exclusive, "Retroactive": info.Retroactive, "NoLocal": info.NoLocal, "Priority": int(info.Priority),
	}
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (s *session) producerBeans() (beans []bean) {
	for _, p := range s.Producers() {
		to := p.Info.Destination
		n := s.brokerName().with("endpoint", "dynamicProducer")
		if !to.IsZero() {
			n = s.destinationName(to).with("endpoint", "Producer")
		}
		beans = append(beans, bean{name: n.with("clientId", encode(p.ClientID), "producerId", encode(p.ID)),
			attributes: func() map[string]any {
				return map[string]any{
					"ClientId":           p.ClientID,
					"ConnectionId":       p.ConnectionID,
					"ProducerId":         p.ID,
					"ProducerBlocked":    p.Blocked,
					"DestinationName":    to.Name,
					"DestinationQueue":   to.IsQueue(),
					"DestinationTopic":   to.IsTopic(),
					"ProducerWindowSize": p.Info.WindowSize,
				}
			}})
	}
	return beans
}
