package broker

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// A reload replaces the routes as a whole, and a send reads them once, so it follows either the old
// ones or the new. Messages that have reached a queue stay there, whatever becomes of their route.

// maxRetiredRoutes bounds how many reloads that removed a route are told apart. Older ones are merged.
const maxRetiredRoutes = 16

// retiredRoutes are routes that a reload has replaced. They follow the queues that come and go.
type retiredRoutes struct {
	routeSettings
	Until int64 `json:"until"` // they were in force for messages with a lower broker sequence id

	routes *routes
}

// RoutesEvent reports that a reload has changed the virtual destinations.
type RoutesEvent struct{}

func (RoutesEvent) event() {}

func (b *Broker) routes() *routes { return b.currentRoutes.Load() }

func (b *Broker) retired() []retiredRoutes {
	if all := b.retiredRoutes.Load(); all != nil {
		return *all
	}
	return nil
}

func sameRoutes(a, b *policy.Set) bool {
	return slices.Equal(a.VirtualTopics, b.VirtualTopics) && reflect.DeepEqual(a.Composites, b.Composites) && reflect.DeepEqual(a.Mirror, b.Mirror)
}

// removesRoute reports whether next lacks a virtual topic or a composite of old, or has it changed.
func removesRoute(old, next routeSettings) bool {
	return lacksAny(next.VirtualTopics, old.VirtualTopics) || lacksAny(next.Composites, old.Composites)
}

func lacksAny[T any](list, wanted []T) bool {
	return slices.ContainsFunc(wanted, func(w T) bool {
		return !slices.ContainsFunc(list, func(have T) bool { return reflect.DeepEqual(have, w) })
	})
}

// replaceRoutes puts next in force, and keeps the old ones for routeAccepted if it lacks any of them.
func (b *Broker) replaceRoutes(work *Deferred, next *routes, old routeSettings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range b.destinations.Range {
		next.addQueue(d)
	}
	if removesRoute(old, routeSettingsOf(&b.settings().Set)) {
		_ = b.setRetired(append(slices.Clone(b.retired()), retiredRoutes{old, int64(b.next()), b.routes()})) // each was in force
	}
	b.currentRoutes.Store(next)
	for name, d := range b.destinations.Range {
		d.targets.Store(next.from(name))
	}
	b.emit(work, RoutesEvent{})
}

// setRetired replaces the retired routes, and builds those that are only settings so far.
func (b *Broker) setRetired(all []retiredRoutes) (err error) {
	if len(all) > maxRetiredRoutes {
		all[1] = retiredRoutes{routeSettings: all[1].including(all[0].routeSettings), Until: all[1].Until}
		all = all[1:]
	}
	for i := range all {
		old := &all[i]
		if old.routes != nil {
			continue
		}
		if old.routes, err = old.build(); err != nil {
			return fmt.Errorf("earlier routes: %w", err)
		}
		for _, d := range b.destinations.Range {
			old.routes.addQueue(d)
		}
	}
	b.retiredRoutes.Store(&all)
	return nil
}

// forEachRoutes visits the routes in force and the retired ones. The caller holds b.mu.
func (b *Broker) forEachRoutes(visit func(*routes)) {
	visit(b.routes())
	for _, old := range b.retired() {
		visit(old.routes)
	}
}

// routeAccepted is route for a message that the broker has held since it had a sequence id, in a transaction
// or as a job. If a change of the settings has since taken its only route, it goes where it would have then.
func (b *Broker) routeAccepted(work *Deferred, m *openwire.Message, accepted int64) (plan, error) {
	retired := b.retired()
	first := slices.IndexFunc(retired, func(old retiredRoutes) bool { return accepted < old.Until })
	p, err := b.route(work, m, nil)
	if err != nil || first < 0 {
		return p, err
	}
	p.destinations = slices.Clone(p.destinations) // routeBy reuses them
	places := b.countPlaces(work, p)
	for _, old := range retired[first:] {
		// A virtual topic's own subscribers do not stand in for its queues, and get the message either way.
		lostQueues := len(old.routes.from(m.Destination).virtualTopics) > 0 && b.routeTargetsOf(m.Destination).isEmpty()
		if places > 0 && !lostQueues {
			continue
		}
		if earlier, err := b.routeBy(old.routes, work, m, nil); err == nil && b.countPlaces(work, earlier) > places {
			b.retiredRouteLog.Warn(b.log, "a job or a transaction follows a route that was removed after it was sent",
				logrus.Fields{"destination": m.Destination.String()})
			return earlier, nil
		}
	}
	return p, nil
}

// refreshConsumers gives the open consumers what they would have got by subscribing under
// the present settings: a virtual topic's queue, and a place in the selector cache.
func (b *Broker) refreshConsumers(work *Deferred) {
	for _, conn := range b.Connections() {
		_ = conn.doIn(work, func(work *Deferred) error { // a closed connection has no consumers
			for _, c := range conn.Consumers() {
				conn.refreshConsumer(work, c)
			}
			return nil
		})
		work.Flush()
	}
}

func (c *Connection) refreshConsumer(work *Deferred, consumer *Consumer) {
	for _, name := range consumer.info.Destination.Members() {
		if name.Kind != openwire.KindQueue || consumer.info.Browser {
			continue
		}
		if err := c.createForConsumer(work, consumer.info, name); err != nil {
			c.b.log.WithError(err).WithField("destination", name.String()).Warn("a consumer's queue for a virtual topic cannot be created")
		}
		c.b.cacheSelector(consumer, name)
	}
}
