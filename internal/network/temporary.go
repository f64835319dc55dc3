package network

import (
	"errors"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// twinRetry is how often a route asks for a temporary destination that is still a client's here.
const twinRetry = time.Second

// A twin is a temporary destination of the peer's, which exists here too so
// that clients can reply to it. It belongs to the first bridge that heard of it.
type twin struct {
	info   *openwire.DestinationInfo
	routes []*route // all that have had demand on it
}

// changeTwin follows the creation or deletion of a temporary destination.
func (b *bridge) changeTwin(theirs *openwire.DestinationInfo) {
	d := theirs.Destination
	switch {
	case !d.IsTemporary() || d.IsComposite() || !b.settings.permits(d):
	case theirs.OperationType == openwire.DestinationRemove:
		b.removeTwin(d)
	case b.settings.reaches(theirs.BrokerPath, b.broker.ID()) && b.twins[d] == nil:
		b.addTwin(d, append(slices.Clip(theirs.BrokerPath), b.peer.BrokerID))
		if !b.settings.hearsOf(d) {
			b.admit(member{standing: twinned, destination: d}, &openwire.ConsumerInfo{Destination: d, BrokerPath: theirs.BrokerPath}, false)
		}
	}
}

func (b *bridge) addTwin(d openwire.Destination, path []openwire.BrokerID) {
	b.twins[d] = &twin{info: &openwire.DestinationInfo{ConnectionID: b.local.Info().ConnectionID, Destination: d, BrokerPath: path}}
	b.createTwin(d)
}

// createTwin changes nothing if the destination exists, as when a peer echoes this broker's own.
func (b *bridge) createTwin(d openwire.Destination) {
	b.use(func() {
		if err := b.local.AddDestination(b.twins[d].info); err != nil {
			b.warn("cannot create the peer's temporary destination", d, err)
		}
	})
}

// followTwin ties a route to its twin, whose own advisory may be yet to come.
func (b *bridge) followTwin(r *route) {
	if b.twins[r.destination] == nil {
		b.addTwin(r.destination, r.first.BrokerPath)
	}
	t := b.twins[r.destination]
	t.routes = append(slices.DeleteFunc(t.routes, func(other *route) bool { return other == r || other.members == 0 }), r)
}

// awaitTwin reports whether a route was refused only because its destination is
// a client's here, and if so tries again later. A failover client may reach the
// peer before this broker knows that it has gone.
func (b *bridge) awaitTwin(r *route, refusal error) bool {
	d := r.destination
	if !d.IsTemporary() || !errors.Is(refusal, broker.ErrInvalidDestination) || d.Validate() != nil {
		return false
	}
	time.AfterFunc(twinRetry, func() {
		b.n.mu.Lock()
		defer b.n.mu.Unlock()
		if b.routes[r.routeKey] == r && r.demand == nil && b.twins[d] != nil {
			b.createTwin(d)
			b.activate(r)
		}
	})
	return true
}

func (b *bridge) removeTwin(d openwire.Destination) {
	t := b.twins[d]
	if t == nil {
		return
	}
	b.dismiss(member{standing: twinned, destination: d})
	// Classic says nothing of consumers that outlive their destination.
	for _, r := range t.routes {
		if b.routes[r.routeKey] == r {
			b.endRoute(r)
		}
	}
	delete(b.twins, d)
	removal := *t.info
	removal.OperationType = openwire.DestinationRemove
	var err error
	if b.use(func() { err = b.local.RemoveDestination(&removal) }); err == nil { // or it is another's
		b.n.restoreTwin(d)
	}
}

// restoreTwin lets the bridges that still know of a twin take it over from one that has let it go.
func (n *Network) restoreTwin(d openwire.Destination) {
	if len(n.opts.Broker.Destinations(d)) > 0 {
		return
	}
	for _, b := range n.bridges {
		t := b.twins[d]
		if t == nil {
			continue
		}
		b.createTwin(d)
		for _, r := range slices.Clone(t.routes) {
			if r.demand != nil {
				b.deactivate(r, false)
				b.activate(r)
			}
		}
	}
}
