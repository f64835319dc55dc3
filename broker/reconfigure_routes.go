package broker

import (
	"reflect"
	"slices"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// A reload replaces the routes as a whole, and a send reads them once, so it follows either the old
// ones or the new. Messages that have reached a queue stay there, whatever becomes of their route.

// maxRetiredRoutes bounds how many reloads that removed a route are remembered.
const maxRetiredRoutes = 16

// retiredRoutes are routes that a reload has replaced. They follow the queues that come and go.
type retiredRoutes struct {
	*routes
	until int64 // they were in force for messages with a lower broker sequence id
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
func removesRoute(old, next *policy.Set) bool {
	return lacksAny(next.VirtualTopics, old.VirtualTopics) || lacksAny(next.Composites, old.Composites)
}

func lacksAny[T any](list, wanted []T) bool {
	return slices.ContainsFunc(wanted, func(w T) bool {
		return !slices.ContainsFunc(list, func(have T) bool { return reflect.DeepEqual(have, w) })
	})
}

// replaceRoutes puts next in force, and if retire is set keeps the old ones for routeAccepted.
func (b *Broker) replaceRoutes(work *Deferred, next *routes, retire bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range b.destinations.Range {
		next.addQueue(d)
	}
	if retire {
		all := append(slices.Clone(b.retired()), retiredRoutes{b.routes(), int64(b.next())})
		b.retiredRoutes.Store(new(slices.Delete(all, 0, max(len(all)-maxRetiredRoutes, 0))))
	}
	b.currentRoutes.Store(next)
	for name, d := range b.destinations.Range {
		d.targets.Store(next.from(name))
	}
	b.emit(work, RoutesEvent{})
}

// forEachRoutes visits the routes in force and the retired ones. The caller holds b.mu.
func (b *Broker) forEachRoutes(visit func(*routes)) {
	visit(b.routes())
	for _, old := range b.retired() {
		visit(old.routes)
	}
}

// routeAccepted is route for a message that the broker has held since it had a sequence id, in a
// transaction or as a job. If a reload has since left it with nowhere to go, it goes where it would have then.
func (b *Broker) routeAccepted(work *Deferred, m *openwire.Message, accepted int64) (plan, error) {
	p, err := b.route(work, m, nil)
	retired := b.retired()
	i := slices.IndexFunc(retired, func(old retiredRoutes) bool { return accepted < old.until })
	if err != nil || i < 0 || b.countPlaces(work, p) > 0 {
		return p, err
	}
	return b.routeBy(retired[i].routes, work, m, nil)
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
