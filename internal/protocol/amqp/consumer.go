package amqp

import (
	"errors"
	"math"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// nominalPrefetch is what advisories show, and what a pending limit multiplies. It is Qpid JMS's credit.
const nominalPrefetch = 1000

// The capabilities of a source that ask for a shared subscription, and for one that belongs to no client id.
const (
	capabilityShared = "shared"
	capabilityGlobal = "global"
)

// A consumer is a link on which the client receives.
type consumer struct {
	*link
	*broker.Consumer
	durableName    string
	global         bool
	presettled     bool
	defaultOutcome broker.Outcome
	maxMessageSize uint64 // 0 for any

	limit uint32 // the delivery count up to which it has credit; the reader's

	// The writer owns these.
	count   uint32        // its delivery count
	held    int           // of its session's held deliveries
	dueFlow *consumerFlow // that waits behind those
}

func (c *conn) openConsumer(l *link, r *attachRequest) (source wire.Value, err error) {
	info := openwire.ConsumerInfo{
		ConsumerID:   openwire.ConsumerID{ConnectionID: c.client.Info().ConnectionID, SessionID: l.session.id, Value: c.nextSerial()},
		PrefetchSize: nominalPrefetch, DispatchAsync: true, NoRangeAcks: true,
	}
	opts := broker.ConsumerOptions{ByCredit: true}
	if r.source == nil {
		if r.source, err = c.durableSource(r); err != nil {
			return nil, err
		}
	}
	t, err := readTerminus(r.source, wire.Source)
	if err == nil {
		info.Destination, err = c.resolve(l, &t)
	}
	if err == nil {
		err = applyOptions(&info, t.address)
	}
	if err != nil {
		return nil, err
	}
	filters, err := applyFilters(&info, t.filters)
	if err != nil {
		return nil, err
	}
	info.Browser = info.Destination.IsQueue() && t.distribution.Text() == "copy"
	if info.Destination.IsTopic() {
		if err := nameSubscription(&info, &opts, &t, r.name.Text()); err != nil {
			return nil, err
		}
	}
	opened, err := c.client.AddConsumerWith(&info, opts)
	if err != nil {
		return nil, err
	}
	l.consumer = &consumer{
		link: l, Consumer: opened, durableName: info.SubscriptionName, global: opts.Global,
		presettled: r.sendMode.Uint() == sendsSettled, defaultOutcome: broker.Failed, maxMessageSize: r.maxMessageSize,
	}
	if v, ok := verdictOf(t.defaultOutcome); ok {
		l.consumer.defaultOutcome = v.outcome
	}
	var b wire.Builder
	fields := t.begin(&b, wire.Source)
	b.Value(t.distribution)
	b.Value(filters)
	b.Value(t.defaultOutcome)
	b.Symbols("amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list")
	b.Value(t.capabilities)
	b.End(fields)
	return b.Bytes, nil
}

// nameSubscription names a durable or shared subscription after its link. A
// connection's links need different names, so those that share one add "|" and more.
func nameSubscription(info *openwire.ConsumerInfo, opts *broker.ConsumerOptions, t *terminus, linkName string) error {
	name := strings.Clone(linkName)
	isShared, isDurable := t.capabilities.Has(capabilityShared), t.durable.Uint() != 0
	if isShared {
		name, _, _ = strings.Cut(name, "|")
		opts.SharedName, opts.Global = name, t.capabilities.Has(capabilityGlobal)
	}
	if isDurable {
		info.SubscriptionName = name
	}
	if name == "" && (isShared || isDurable) {
		return failure(invalidField, "the link of a durable or shared subscription needs a name")
	}
	return nil
}

// applyFilters takes the filters that the broker knows, and returns them. That tells the client which are in force.
func applyFilters(info *openwire.ConsumerInfo, filters wire.Value) (wire.Value, error) {
	if filters == nil {
		return nil, nil
	}
	var b wire.Builder
	known := b.Map()
	for name, filter := range filters.Entries() {
		switch kind, value := filter.Open(); {
		case kind == wire.NoLocalFilter:
			info.NoLocal = true
		case kind != wire.SelectorFilter:
			continue
		case value.Kind() != wire.String || info.Selector != "":
			return nil, failure(invalidField, "a link may have one selector, which is a string")
		default:
			info.Selector = strings.Clone(value.Text())
		}
		b.Value(name)
		b.Value(filter)
	}
	b.End(known)
	return b.Bytes, nil
}

// durableSource returns the source of the durable subscription that a link without
// one is named after. That is how a client resumes a subscription, or deletes it.
func (c *conn) durableSource(r *attachRequest) (wire.Value, error) {
	const unsettledState = 2
	name := r.name.Text()
	var capabilities []string
	global := r.desired.Has(capabilityGlobal)
	if global {
		name, _, _ = strings.Cut(name, "|")
		capabilities = []string{capabilityShared, capabilityGlobal}
	}
	info, err := c.client.DurableSubscription(name, global)
	if errors.Is(err, broker.ErrInvalidDestination) {
		return nil, &conditionError{notFound, err}
	} else if err != nil {
		return nil, err
	}
	var b wire.Builder
	fields := b.Fields(wire.Source)
	b.String(info.Destination.String())
	b.Uint(unsettledState)
	b.Symbol("never")
	b.Null(3)
	b.Symbol("copy")
	filters := b.Map()
	if info.Selector != "" {
		b.Symbol("jms-selector")
		b.Describe(wire.SelectorFilter)
		b.String(info.Selector)
	}
	if info.NoLocal {
		b.Symbol("no-local")
		b.Empty(wire.NoLocalFilter)
	}
	b.End(filters)
	b.Null(2)
	b.Symbols(append(capabilities, kindCapabilities[openwire.KindTopic])...)
	b.End(fields)
	return b.Bytes, nil
}

func (c *conn) unsubscribe(l *consumer) error {
	if l.global {
		return c.client.UnsubscribeGlobal(l.durableName)
	}
	return c.client.Unsubscribe(l.durableName)
}

// grant gives a consumer credit beyond the client's delivery count. Null leaves it what it has.
func (c *conn) grant(l *consumer, count uint32, credit wire.Value, drain, echo bool) error {
	if credit != nil {
		l.limit = count + uint32(min(credit.Uint(), math.MaxInt32))
	}
	if err := l.GrantUpTo(l.limit, drain); err != nil {
		return err
	}
	if echo && !drain { // a drain has its own answer
		c.front.Send(&consumerFlow{consumer: l, limit: l.limit})
	}
	return nil
}

// A consumerFlow, in the outbox, tells the client a link's delivery count, after all the deliveries that it counts.
type consumerFlow struct {
	consumer *consumer
	limit    uint32
	drained  bool
}

func (f *consumerFlow) write(w *writer) error {
	l := f.consumer
	switch {
	case l.held > 0:
		if f.drained || l.dueFlow == nil || !l.dueFlow.drained {
			l.dueFlow = f
		}
	case f.drained:
		w.buildLinkFlow(l.link, l.count, 0, true)
	default:
		w.buildLinkFlow(l.link, l.count, uint32(max(int32(f.limit-l.count), 0)), false)
	}
	return nil
}
