package network

import (
	"slices"
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// A demand is a subscription in this broker on behalf of the peer's consumers. It serves
// one route, unless it is durable: a bridge's routes to one topic share a durable subscription.
type demand struct {
	info     *openwire.ConsumerInfo
	consumer *broker.Consumer // nil for a queue
	path     string
	routes   []*route
	// retired is set while it forwards the last of its backlog, and collects no more.
	retired atomic.Bool
}

func (d *demand) durable() bool { return d.info.SubscriptionName != "" }

// activate gives a route its demand.
func (b *bridge) activate(r *route) {
	if b.routes == nil {
		return // the bridge is closing
	}
	d := b.durables[r.destination]
	// Beside a durable subscription with a backlog, a plain one would let new messages overtake it.
	if d == nil || !r.durable && (d.path != r.path || d.retired.Load()) {
		var err error
		if d, err = b.subscribe(r); err != nil {
			retrying := b.retryRemoteTemp(r, err)
			if !retrying {
				b.warn("cannot subscribe on behalf of the peer's consumers", r.destination, err)
			}
			return
		}
	}
	wasRetired := d.retired.Swap(false)
	if wasRetired {
		b.draining = slices.DeleteFunc(b.draining, func(other *demand) bool { return other == d })
		b.drainingCount.Add(-1)
	}
	r.demand = d
	d.routes = append(d.routes, r)
}

func (b *bridge) subscribe(r *route) (d *demand, err error) {
	if r.destination.IsTemporary() {
		b.trackRemoteTemp(r)
	}
	d = &demand{info: new(*r.first), path: r.path}
	b.lastID++
	d.info.ConsumerID = openwire.ConsumerID{ConnectionID: b.local.Info().ConnectionID, SessionID: 1, Value: b.lastID}
	if r.durable {
		d.info.SubscriptionName = b.durableName(r.destination)
	}
	b.withLocal(func() {
		if r.destination.IsQueue() {
			err = b.local.AddDemand(d.info, b.forwarder, b.fits)
			return
		}
		d.consumer, err = b.local.AddConsumer(d.info, func(m *openwire.Message) bool {
			return !d.retired.Load() && b.shouldForward(r.destination, m) && (r.durable || r.selectors.match(m))
		})
		if err == nil {
			b.topics.Add(r.destination.Name, d)
		}
	})
	if err != nil {
		return nil, err
	}
	b.demands[d] = struct{}{}
	if r.durable {
		b.durables[r.destination] = d
	}
	return d, nil
}

// fits reports whether the settings and the connection allow m, which a wildcard may have matched.
func (b *bridge) fits(m *openwire.Message) bool {
	limit := b.wire.Format.MaxFrameSize
	if limit > 0 && int64(m.Size()) > limit {
		b.warn("a message is too large for the bridge, and stays here", m.Destination, openwire.ErrFrameTooLarge)
		return false
	}
	return b.settings.permits(m.Destination)
}

// shouldForward reports whether a topic's message is to be sent to the peer for a subscription to pattern.
func (b *bridge) shouldForward(pattern openwire.Destination, m *openwire.Message) bool {
	peer := b.peer.BrokerID
	return within(m.BrokerPath, b.settings.messageTTL) && !slices.Contains(m.BrokerPath, peer) &&
		b.fits(m) && !b.n.shortcuts.bypass(m, b, pattern)
}

// deactivate takes a route's demand from it. If its consumers are still there,
// and only a better route has come, a topic's backlog is forwarded first.
func (b *bridge) deactivate(r *route, superseded bool) {
	d := r.demand
	if d == nil || b.routes == nil {
		return
	}
	r.demand = nil
	d.routes = slices.DeleteFunc(d.routes, func(other *route) bool { return other == r })
	if d.durable() && slices.ContainsFunc(d.routes, func(other *route) bool { return other.durable }) {
		return
	}
	// Plain subscribers that shared a durable subscription get one of their own.
	plain := d.routes
	d.routes = nil
	if d.durable() {
		delete(b.durables, r.destination)
	}
	for _, other := range plain {
		other.demand = nil
		b.activate(other)
	}
	if d.consumer == nil || !superseded && len(plain) == 0 {
		b.unsubscribe(d)
		return
	}
	if d.durable() {
		b.durables[r.destination] = d
	}
	d.retired.Store(true)
	b.draining = append(b.draining, d)
	b.drainingCount.Add(1)
	b.closeDrained()
}

// closeDrained unsubscribes the retired demands that have forwarded their whole backlog.
func (b *bridge) closeDrained() {
	var remaining []*demand
	for _, d := range b.draining {
		stats := d.consumer.Stats()
		if stats.Pending+stats.InFlight > 0 {
			remaining = append(remaining, d)
			continue
		}
		b.drainingCount.Add(-1)
		b.unsubscribe(d)
	}
	b.draining = remaining
}

func (b *bridge) unsubscribe(d *demand) {
	name := d.info.Destination
	delete(b.demands, d)
	if b.durables[name] == d {
		delete(b.durables, name)
	}
	b.withLocal(func() {
		err := b.local.RemoveConsumer(d.info.ConsumerID, broker.NoneDelivered)
		if err == nil && d.durable() {
			err = b.local.Unsubscribe(d.info.SubscriptionName)
		}
		if d.consumer != nil {
			b.topics.Remove(name.Name, d)
		}
		if err != nil {
			b.warn("cannot remove a subscription that the peer no longer needs", name, err)
		}
	})
}

// stopDemands closes the subscriptions of a bridge that is closing. The durable ones go on collecting.
func (b *bridge) stopDemands() {
	session := openwire.SessionID{ConnectionID: b.local.Info().ConnectionID, Value: 1}
	_ = b.local.RemoveSession(session, broker.NoneDelivered) // only a closed connection refuses
	for _, d := range b.draining {
		d.retired.Store(false)
	}
}
