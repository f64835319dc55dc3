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

	// mu makes a change to what is open, its count and its advisory one atomic step,
	// and likewise a subscription and its replay. Advisories about single
	// messages need no order, and do not take it.
	mu               sync.Mutex
	consumers        familyRegistry[openwire.ConsumerID, *broker.Consumer]
	producers        familyRegistry[producerKey, *openwire.ProducerInfo]
	connections      registry[openwire.ConnectionID, *openwire.ConnectionInfo]
	destinations     map[openwire.DestinationKind]*registry[string, *openwire.DestinationInfo]
	slowConsumers    registry[int64, int64] // the ids of open episodes
	bridges          registry[*Bridge, *Bridge]
	virtual          registry[virtualDemand, *virtualSources]
	lastVirtual      int64
	consumerWatchers map[*broker.Consumer]struct{}
	started          *openwire.Message // the MasterBroker advisory
}

// New attaches an AdvisoryBroker to b, which must not have been started.
func New(b *broker.Broker, opts Options) *AdvisoryBroker {
	a := &AdvisoryBroker{
		broker:           b,
		opts:             opts,
		raised:           xsync.NewMapOf[alarm, *atomic.Int64](),
		consumers:        newFamilyRegistry[openwire.ConsumerID](consumerFamily, consumerTopic),
		producers:        newFamilyRegistry[producerKey](producerFamily, producerTopic),
		connections:      newRegistry[openwire.ConnectionID, *openwire.ConnectionInfo](),
		destinations:     map[openwire.DestinationKind]*registry[string, *openwire.DestinationInfo]{},
		slowConsumers:    newRegistry[int64, int64](),
		bridges:          newRegistry[*Bridge, *Bridge](),
		virtual:          newRegistry[virtualDemand, *virtualSources](),
		consumerWatchers: map[*broker.Consumer]struct{}{},
	}
	for _, kind := range kinds {
		a.destinations[kind] = new(newRegistry[string, *openwire.DestinationInfo]())
	}
	b.Listen(a)
	return a
}

// Observe implements broker.Listener.
func (a *AdvisoryBroker) Observe(work *broker.Deferred, event broker.Event) {
	if e, ok := event.(broker.SlowConsumerEvent); ok {
		a.notifyArtemis(work, e)
	}
	if a.opts.Off {
		return
	}
	switch e := event.(type) {
	case broker.MessageEvent:
		a.onMessage(work, e)
	case broker.FullEvent:
		a.onFull(work, e)
	default:
		a.mu.Lock()
		defer a.mu.Unlock()
		a.observeLocked(work, event)
	}
}

func (a *AdvisoryBroker) observeLocked(work *broker.Deferred, event broker.Event) {
	switch e := event.(type) {
	case broker.ConsumerEvent:
		if a.isUnwatchedBrowserLocked(e.Consumer) {
			a.registerConsumerLocked(e)
		} else {
			a.trackWatcherLocked(e.Consumer, e.Removed)
			a.onConsumerLocked(work, e)
			a.onVirtualConsumerLocked(work, e)
		}
	case broker.ProducerEvent:
		a.onProducerLocked(work, e)
	case broker.ConnectionEvent:
		a.onConnectionLocked(work, e)
	case broker.DestinationEvent:
		a.onDestinationLocked(work, e)
		a.onVirtualDestinationLocked(work, e)
	case broker.RoutesEvent:
		a.onRoutesLocked(work)
	case broker.UnsubscribedEvent:
		a.onUnsubscribedLocked(work, e)
	case broker.SlowConsumerEvent:
		a.onSlowConsumerLocked(work, e)
	case broker.SubscribingEvent:
		a.trackWatcherLocked(e.Consumer, false)
		e.Begin()
		a.replayLocked(work, e.Consumer)
	}
}
