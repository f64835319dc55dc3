package broker

import (
	"slices"

	"github.com/amqd/amqd/openwire"
)

// A message that a virtual destination has copied may itself cross a bridge, and the peer then
// copies it again. Message.Cluster lists the brokers that have copied it, so that none gets a
// second copy. The field is stored and relayed, copies inherit it, and Classic has ceased to use it.

// NoteCopies adds this broker to m.Cluster if its virtual destinations copy m. A bridge
// calls it on its own copy of m, before it extends the BrokerPath.
func (b *Broker) NoteCopies(m *openwire.Message) {
	if len(m.BrokerPath) == 0 {
		m.Cluster = nil // a client may have sent on what it received
	}
	// On the peer, a queue's copy could not be told from the further copies that are made of it.
	if m.Destination.IsQueue() && isCopy(m) || slices.Contains(m.Cluster, b.ID()) {
		return
	}
	targets := b.routeTargetsOf(m.Destination)
	hasQueues := func(v *virtualTopic) bool { return len(v.queuesOf(m.Destination.Name)) > 0 }
	if len(targets.composites) > 0 || slices.ContainsFunc(targets.virtualTopics, hasQueues) {
		m.Cluster = append(slices.Clip(m.Cluster), b.ID())
	}
}

// isCopy reports whether m is at a destination that its sender did not name.
func isCopy(m *openwire.Message) bool {
	return !m.OriginalDestination.IsZero() && !m.OriginalDestination.IsComposite()
}

// isSecondCopyFor reports whether m was copied from a message that another broker had copied already.
func isSecondCopyFor(other openwire.BrokerID, m *openwire.Message) bool {
	return slices.Contains(m.Cluster, other) && isCopy(m) && !IsDeadLetter(m)
}

// withoutSecondCopies leaves only its own queue in the plan of a message that has come back after it was copied here.
func (b *Broker) withoutSecondCopies(p plan) plan {
	if !slices.Contains(p.msg.Cluster, b.ID()) || isCopy(p.msg) {
		return p
	}
	own := slices.IndexFunc(p.destinations, func(d *destination) bool { return d.name == p.msg.Destination })
	if own >= 0 {
		p.destinations = p.destinations[own : own+1]
	}
	return p
}
