package mqtt

import (
	"math"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// The prefetch of a subscription is the Java client's, as in Classic, which policies then adjust.
const (
	queuePrefetch   = 1000
	durablePrefetch = 100
	topicPrefetch   = math.MaxInt16
)

func (c *conn) subscribe(p *packet.Packet) error {
	sources := make([]source, len(p.Filters))
	errs := make([]error, len(p.Filters))
	for i, f := range p.Filters {
		sources[i], errs[i] = c.sourceOf(f)
		if reason := reasonOf(errs[i]); reason == packet.ProtocolError || reason.Failed() && c.peer.version < packet.V5 {
			return errs[i]
		}
	}
	// The SUBACK takes its place first, so that retained messages follow it.
	suback := &packet.Packet{Type: packet.Suback, ID: p.ID, Reasons: make([]packet.Reason, len(p.Filters))}
	ready := c.front.ReplyFirst(control{suback})
	for i, f := range p.Filters {
		options, err := sources[i].granted(f.Options), errs[i]
		if err == nil {
			err = c.subscribeTo(sources[i], options, p.Properties.SubscriptionID)
		}
		suback.Reasons[i] = packet.Reason(options.QoS())
		if err != nil {
			c.warnRefused("subscription", err)
			suback.Reasons[i], suback.Properties.ReasonString = refusalIn(packet.Suback, err), reasonString(err)
		}
	}
	if c.session.stored {
		c.client.Sync(ready)
	} else {
		ready(c.work, nil)
	}
	return nil
}

// subscribeTo adds a subscription, or changes the options of the one with the same filter, which keeps its messages.
func (c *conn) subscribeTo(from source, options packet.Options, id uint32) error {
	old := c.session.subscriptions[from.Filter]
	s, isNew := old, old == nil || old.Kind == fromTopic && from.Kind != fromTopic
	var err error
	if isNew {
		s, err = c.add(from, options, id)
	} else {
		err = c.change(s, options, id)
	}
	if err != nil {
		return err
	}
	if isNew && old != nil {
		c.remove(old)
	}
	c.session.subscriptions[s.Filter] = s
	wantsRetained := !options.Has(packet.RetainedNever) && (old == nil || !options.Has(packet.RetainedIfNew))
	if !wantsRetained || s.Kind == fromShared || s.Kind == fromQueue {
		return nil
	}
	err = s.consumer.ReplayRetained(openwire.Topic(s.Pattern), isNew)
	if err != nil && old == nil {
		c.remove(s)
	}
	return err
}

// add stores a subscription before it opens it, so that no crash leaves a durable subscription that no session names.
func (c *conn) add(from source, options packet.Options, id uint32) (*subscription, error) {
	// Joining a shared subscription may be what empties a full store.
	if c.session.stored || from.Kind == fromShared && !c.sessions.hasShare(from.Name) {
		if err := c.broker.AdmitRecords(); err != nil {
			return nil, err
		}
	}
	s := c.session.newSubscription(from)
	s.set(options, id)
	if s.Kind == fromShared {
		c.sessions.share(c.work, s.Name)
	}
	c.sessions.saveSubscription(c.work, c.session, s)
	if err := c.open(s); err != nil {
		c.sessions.forgetSubscription(c.work, c.session, s)
		return nil, err
	}
	return s, nil
}

func (c *conn) change(s *subscription, options packet.Options, id uint32) error {
	if s.consumer == nil {
		if err := c.open(s); err != nil {
			return err
		}
	}
	if oldOptions, oldID := s.get(); oldOptions != options || oldID != id {
		s.set(options, id)
		c.sessions.saveSubscription(c.work, c.session, s)
	}
	return nil
}

// open gives a subscription its consumer. Deliveries may start before it returns.
func (c *conn) open(s *subscription) error {
	c.consumers++
	info := &openwire.ConsumerInfo{
		ConsumerID:  openwire.ConsumerID{ConnectionID: c.producer.ConnectionID, SessionID: c.producer.SessionID, Value: c.consumers},
		Destination: s.destination(), PrefetchSize: c.prefetchOf(s), DispatchAsync: true,
	}
	s.own, s.pattern = c.producer.ConnectionID, s.Pattern
	if s.Prefixed {
		s.prefix = virtualPrefix
	}
	var opts broker.ConsumerOptions
	if info.Destination.IsTopic() { // what a queue's consumer passed over would stay there
		opts.Accept = s.accept
		info.SubscriptionName = s.Name
	}
	if s.Kind == fromShared {
		opts.SharedName, opts.Global = s.Name, true
	}
	c.outbound.addSubscription(c.consumers, s)
	consumer, err := c.client.AddConsumerWith(info, opts)
	if err != nil {
		c.outbound.removeSubscription(c.consumers)
		return err
	}
	s.consumer = consumer
	if consumer.Info().PrefetchSize == 0 {
		return c.client.SetPrefetch(info.ConsumerID, 1) // MQTT has no way to pull
	}
	return nil
}

func (c *conn) prefetchOf(s *subscription) int32 {
	switch {
	case c.settings.Prefetch > 0:
		return int32(min(c.settings.Prefetch, math.MaxInt32))
	case s.Kind == fromTopic:
		return topicPrefetch
	case s.Kind == fromDurable:
		return durablePrefetch
	case s.Kind == fromShared: // it must not keep from the others what it cannot take
		return int32(min(c.outbound.window, durablePrefetch))
	}
	return int32(min(c.outbound.window, queuePrefetch))
}

func (c *conn) closeConsumer(s *subscription) {
	if s.consumer != nil {
		id := s.consumer.Info().ConsumerID
		c.outbound.removeSubscription(id.Value)
		_ = c.client.RemoveConsumer(id, broker.UnknownDelivered) // it fails only once the connection is closed
		s.consumer = nil
	}
}

// remove ends a subscription, with the messages that wait for it.
func (c *conn) remove(s *subscription) {
	c.closeConsumer(s)
	delete(c.session.subscriptions, s.Filter)
	c.sessions.deleteBacklog(c.work, c.session, s)
	c.sessions.forgetSubscription(c.work, c.session, s)
}

func (c *conn) unsubscribe(p *packet.Packet) {
	unsuback := &packet.Packet{Type: packet.Unsuback, ID: p.ID, Reasons: make([]packet.Reason, len(p.Filters))}
	for i, f := range p.Filters {
		if s := c.session.subscriptions[f.Text]; s != nil {
			c.remove(s)
		} else {
			unsuback.Reasons[i] = packet.NoSubscriptionExisted
		}
	}
	reply := func(work *broker.Deferred, err error) { c.front.Reply(work, control{unsuback}, err) }
	if c.session.stored {
		c.client.Sync(reply)
	} else {
		reply(c.work, nil)
	}
}
