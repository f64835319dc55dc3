package stomp

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

// The prefetch of a subscription that names none is the Java client's, which policies then adjust.
const (
	queuePrefetch   = 1000
	browserPrefetch = 500
	durablePrefetch = 100
	topicPrefetch   = math.MaxInt16
)

const (
	headerSubscriptionName = "activemq.subscriptionName"
	// convertPrefix makes a selector read strings as numbers and booleans, as every header is a string.
	convertPrefix = "convert_string_expressions:"
)

var ackModes = map[string]ackMode{"": ackAuto, "auto": ackAuto, "client": ackCumulative, "client-individual": ackIndividual}

func (c *conn) subscribe(f *frame.Frame) error {
	s, err := c.newSubscription(f)
	if err != nil {
		return err
	}
	// The reply takes its place first, for the messages must not come before it.
	r := c.replies.claim()
	ready := c.front.ReplyFirst(r)
	done := func(work *broker.Deferred, err error) {
		r.err = err
		ready(work, err)
	}
	c.subscriptions.add(s)

	consumer, err := c.client.AddConsumer(&s.info, nil)
	if err == nil && consumer.Info().PrefetchSize == 0 {
		err = c.client.SetPrefetch(s.info.ConsumerID, 1) // STOMP has no way to pull
	}
	switch {
	case err != nil:
		c.subscriptions.remove(s)
		done(c.work, err)
	case r.asked && (s.info.SubscriptionName != "" || c.replies.inProgress.Load() > 0):
		c.client.Sync(done)
	default:
		done(c.work, nil)
	}
	return nil
}

func (c *conn) newSubscription(f *frame.Frame) (s *subscription, err error) {
	id, named := f.Lookup("id")
	if !named && c.reader.Version > frame.V10 {
		return nil, errors.New("SUBSCRIBE needs an id header")
	}
	mode, known := ackModes[strings.ToLower(strings.TrimSpace(f.Get("ack")))]
	if !known {
		return nil, fmt.Errorf("ack is %.40q, but must be auto, client or client-individual", f.Get("ack"))
	}
	c.serial++
	s = &subscription{id: strings.Clone(id), mode: mode, info: openwire.ConsumerInfo{
		ConsumerID:    openwire.ConsumerID{ConnectionID: c.producer.ConnectionID, SessionID: c.producer.SessionID, Value: c.serial},
		PrefetchSize:  -1,
		DispatchAsync: true,
	}}
	info := &s.info
	if info.Destination, err = c.destination(f.Get("destination")); err != nil {
		return nil, err
	}
	f.DropRepeats()
	for _, h := range f.Headers {
		if err := s.apply(h); err != nil {
			return nil, err
		}
	}
	if info.SubscriptionName != "" && info.Destination.IsQueue() {
		return nil, fmt.Errorf("%s is for topics, and %s is a queue", headerSubscriptionName, info.Destination)
	}
	if info.PrefetchSize < 0 {
		info.PrefetchSize = defaultPrefetch(info)
	}
	return s, nil
}

// apply takes one of SUBSCRIBE's options. Like Classic, it ignores those that it does not know.
func (s *subscription) apply(h frame.Header) (err error) {
	switch info := &s.info; h.Name {
	case headerTransformation:
		s.transformation = strings.Clone(h.Value)
	case "selector":
		if strings.TrimSpace(h.Value) != "" {
			info.Selector = convertPrefix + h.Value
		}
	case "activemq.selector":
		info.Selector = strings.Clone(h.Value)
	case "browser", "activemq.browser":
		info.Browser = isTrue(h.Value)
	case headerSubscriptionName, "activemq.subcriptionName": // Classic's first spelling
		info.SubscriptionName = strings.Clone(h.Value)
	case "activemq.exclusive":
		info.Exclusive = isTrue(h.Value)
	case "activemq.noLocal":
		info.NoLocal = isTrue(h.Value)
	case "activemq.retroactive":
		info.Retroactive = isTrue(h.Value)
	case "activemq.prefetchSize":
		info.PrefetchSize, err = integer[int32](h)
	case "activemq.maximumPendingMessageLimit":
		info.MaximumPendingMessageLimit, err = integer[int32](h)
	case "activemq.priority":
		info.Priority, err = integer[int8](h)
	}
	return err
}

func defaultPrefetch(info *openwire.ConsumerInfo) int32 {
	switch {
	case info.Browser:
		return browserPrefetch
	case info.Destination.IsQueue():
		return queuePrefetch
	case info.SubscriptionName != "":
		return durablePrefetch
	}
	return topicPrefetch
}

func (c *conn) unsubscribe(f *frame.Frame) error {
	if name := f.Get(headerSubscriptionName); name != "" {
		if err := c.client.Unsubscribe(name); err != nil {
			return err
		}
		c.client.Sync(c.replies.later())
		return nil
	}
	named, err := c.namedSubscriptions(f)
	if err != nil {
		return err
	}
	for _, s := range named {
		c.subscriptions.remove(s)
		if err := c.client.RemoveConsumer(s.info.ConsumerID, broker.NoneDelivered); err != nil {
			return err
		}
	}
	if c.replies.asked {
		c.client.SyncAcks(c.replies.later())
	}
	return nil
}

// namedSubscriptions finds those that UNSUBSCRIBE means.
func (c *conn) namedSubscriptions(f *frame.Frame) ([]*subscription, error) {
	if id, byID := f.Lookup("id"); byID {
		named := c.subscriptions.named(id)
		if len(named) == 0 {
			return nil, fmt.Errorf("there is no subscription with the id %.100q", id)
		}
		return named, nil
	}
	if c.reader.Version > frame.V10 {
		return nil, errors.New("UNSUBSCRIBE needs an id header")
	}
	d, err := c.destination(f.Get("destination"))
	if err != nil {
		return nil, err
	}
	s := c.subscriptions.to(d)
	if s == nil {
		return nil, fmt.Errorf("there is no subscription to %s", d)
	}
	return []*subscription{s}, nil
}
