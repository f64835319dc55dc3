package network

import (
	"errors"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// remoteTempRetry is how often a route asks for a temporary destination that is still a client's here.
const remoteTempRetry = time.Second

// A remoteTemp is a temporary destination of the peer's, which exists here too so
// that clients can reply to it. It belongs to the first bridge that heard of it.
type remoteTemp struct {
	info   *openwire.DestinationInfo
	routes []*route // all that have had demand on it
}

// changeRemoteTemp follows the creation or deletion of a temporary destination.
func (b *bridge) changeRemoteTemp(theirs *openwire.DestinationInfo) {
	d := theirs.Destination
	switch {
	case !d.IsTemporary() || d.IsComposite() || !b.settings.permits(d):
	case theirs.OperationType == openwire.DestinationRemove:
		b.removeRemoteTemp(d)
	case b.settings.reaches(theirs.BrokerPath, b.broker.ID()) && b.remoteTemps[d] == nil:
		b.addRemoteTemp(d, append(slices.Clip(theirs.BrokerPath), b.peer.BrokerID))
		if !b.settings.watchesConsumersOf(d) {
			info := &openwire.ConsumerInfo{Destination: d, BrokerPath: theirs.BrokerPath}
			b.addMember(member{kind: unannouncedTemp, destination: d}, info, false)
		}
	}
}

func (b *bridge) addRemoteTemp(d openwire.Destination, path []openwire.BrokerID) {
	info := &openwire.DestinationInfo{ConnectionID: b.local.Info().ConnectionID, Destination: d, BrokerPath: path}
	b.remoteTemps[d] = &remoteTemp{info: info}
	b.createRemoteTemp(d)
}

// createRemoteTemp changes nothing if the destination exists, as when a peer echoes this broker's own.
func (b *bridge) createRemoteTemp(d openwire.Destination) {
	b.withLocal(func() {
		if err := b.local.AddDestination(b.remoteTemps[d].info); err != nil {
			b.warn("cannot create the peer's temporary destination", d, err)
		}
	})
}

// trackRemoteTemp ties a route to its remoteTemp, whose own advisory may be yet to come.
func (b *bridge) trackRemoteTemp(r *route) {
	if b.remoteTemps[r.destination] == nil {
		b.addRemoteTemp(r.destination, r.first.BrokerPath)
	}
	t := b.remoteTemps[r.destination]
	t.routes = append(slices.DeleteFunc(t.routes, func(other *route) bool { return other == r || other.members == 0 }), r)
}

// retryRemoteTemp schedules another try, and returns true, if a route was refused only
// because a local client still owns its temporary destination. A failover client may
// reach the peer before this broker knows that it has gone.
func (b *bridge) retryRemoteTemp(r *route, refusal error) bool {
	d := r.destination
	if !d.IsTemporary() || !errors.Is(refusal, broker.ErrInvalidDestination) || d.Validate() != nil {
		return false
	}
	time.AfterFunc(remoteTempRetry, func() {
		b.n.mu.Lock()
		defer b.n.mu.Unlock()
		if b.routes[r.routeKey] == r && r.demand == nil && b.remoteTemps[d] != nil {
			b.createRemoteTemp(d)
			b.activate(r)
		}
	})
	return true
}

func (b *bridge) removeRemoteTemp(d openwire.Destination) {
	t := b.remoteTemps[d]
	if t == nil {
		return
	}
	b.removeMember(member{kind: unannouncedTemp, destination: d})
	// Classic says nothing of consumers that outlive their destination.
	for _, r := range t.routes {
		if b.routes[r.routeKey] == r {
			b.endRoute(r)
		}
	}
	delete(b.remoteTemps, d)
	removal := *t.info
	removal.OperationType = openwire.DestinationRemove
	var err error
	b.withLocal(func() { err = b.local.RemoveDestination(&removal) })
	if err == nil { // an error means that another connection owns it
		b.n.restoreRemoteTemp(d)
	}
}

// restoreRemoteTemp recreates a temporary destination that its owning bridge has removed,
// for the other bridges that still know of it.
func (n *Network) restoreRemoteTemp(d openwire.Destination) {
	if len(n.opts.Broker.Destinations(d)) > 0 {
		return
	}
	for _, b := range n.bridges {
		t := b.remoteTemps[d]
		if t == nil {
			continue
		}
		b.createRemoteTemp(d)
		for _, r := range slices.Clone(t.routes) {
			if r.demand != nil {
				b.deactivate(r, false)
				b.activate(r)
			}
		}
	}
}
