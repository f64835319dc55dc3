// Package advisory publishes what happens in a broker on the ActiveMQ.Advisory
// topics, in Classic's shapes.
//
// A subscriber that joins at any moment is told of each open consumer once, in
// order of arrival, and never of a removal without its add. An advisory that
// nobody listens to is not built, and creates no destination. One that carries a
// message or a selector shows it only to those who may read its destination.
//
// This package is a part of the broker, and is free to change in any release.
package advisory

import (
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// Options configure an AdvisoryBroker. The zero value is Classic's default.
type Options struct {
	// Off silences the advisory topics. Artemis's slow-consumer notification goes on.
	Off bool
	// AnonymousProducers also announces producers that name no destination.
	AnonymousProducers bool
	// VirtualConsumers announces the consumers of what a virtual destination feeds as
	// its own, and VirtualConsumersOnCreation also the queues that it feeds.
	VirtualConsumers, VirtualConsumersOnCreation bool
	// URL, if set, gives the originBrokerURL of advisories that no client caused.
	URL func() string
}

// An AdvisoryBroker listens to a broker, remembers what is open, and publishes advisories.
type AdvisoryBroker struct { //nolint:revive // the name that ActiveMQ's users know
	broker *broker.Broker
	opts   Options
	raised *xsync.MapOf[alarm, *atomic.Int64]

	// mu makes one step of a change to what is open, its count and its
	// publication, and of a subscription and its replay. Advisories about single
	// messages need no order, and do not take it.
	mu           sync.Mutex
	consumers    familyRegistry[openwire.ConsumerID, *broker.Consumer]
	producers    familyRegistry[producerKey, *openwire.ProducerInfo]
	connections  registry[openwire.ConnectionID, *openwire.ConnectionInfo]
	destinations map[openwire.DestinationKind]*registry[string, *openwire.DestinationInfo]
	episodes     registry[episode, broker.SlowConsumerEvent]
	bridges      registry[*Bridge, *Bridge]
	virtual      registry[feeder, []*openwire.ConsumerInfo]
	lastVirtual  int64
	onlookers    map[*broker.Consumer]struct{}
	started      *openwire.Message // the MasterBroker advisory
}

// New attaches an AdvisoryBroker to b, which must not have been started.
func New(b *broker.Broker, opts Options) *AdvisoryBroker {
	a := &AdvisoryBroker{
		broker:       b,
		opts:         opts,
		raised:       xsync.NewMapOf[alarm, *atomic.Int64](),
		consumers:    newFamilyRegistry[openwire.ConsumerID](consumerFamily, consumerTopic),
		producers:    newFamilyRegistry[producerKey](producerFamily, producerTopic),
		connections:  newRegistry[openwire.ConnectionID, *openwire.ConnectionInfo](),
		destinations: map[openwire.DestinationKind]*registry[string, *openwire.DestinationInfo]{},
		episodes:     newRegistry[episode, broker.SlowConsumerEvent](),
		bridges:      newRegistry[*Bridge, *Bridge](),
		virtual:      newRegistry[feeder, []*openwire.ConsumerInfo](),
		onlookers:    map[*broker.Consumer]struct{}{},
	}
	for _, kind := range kinds {
		a.destinations[kind] = new(newRegistry[string, *openwire.DestinationInfo]())
	}
	b.Listen(a)
	return a
}

// Observe implements broker.Listener.
func (a *AdvisoryBroker) Observe(t *broker.Turn, event broker.Event) {
	if e, ok := event.(broker.SlowConsumerEvent); ok {
		a.notifyArtemis(t, e)
	}
	if a.opts.Off {
		return
	}
	switch e := event.(type) {
	case broker.MessageEvent:
		a.onMessage(t, e)
	case broker.FullEvent:
		a.onFull(t, e)
	default:
		a.mu.Lock()
		defer a.mu.Unlock()
		a.observeLocked(t, event)
	}
}

func (a *AdvisoryBroker) observeLocked(t *broker.Turn, event broker.Event) {
	switch e := event.(type) {
	case broker.ConsumerEvent:
		if !a.skipBrowserLocked(e) {
			a.noteOnlookerLocked(e.Consumer, e.Removed)
			a.onConsumerLocked(t, e)
			a.onVirtualConsumerLocked(t, e)
		}
	case broker.ProducerEvent:
		a.onProducerLocked(t, e)
	case broker.ConnectionEvent:
		a.onConnectionLocked(t, e)
	case broker.DestinationEvent:
		a.onDestinationLocked(t, e)
		a.onVirtualDestinationLocked(t, e)
	case broker.UnsubscribedEvent:
		a.onUnsubscribedLocked(t, e)
	case broker.SlowConsumerEvent:
		a.onSlowConsumerLocked(t, e)
	case broker.SubscribingEvent:
		a.noteOnlookerLocked(e.Consumer, false)
		e.Begin()
		a.replayLocked(t, e.Consumer)
	}
}
