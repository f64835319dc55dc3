package broker

import (
	"slices"

	"github.com/amqd/amqd/openwire"
)

// maxTracedList bounds the bytes of a client's list of destinations that is traced
// for each copy, which takes quadratic time. Beyond it a copy names the list.
const maxTracedList = 1024

// copyFor is readdressed for a destination that routing has led m to. As in Classic, the
// copy names the last destination that forwarded it. The store does not keep that, so it is worked out again.
func (b *Broker) copyFor(m *openwire.Message, name openwire.Destination) *openwire.Message {
	c := readdressed(m, name)
	if c == m || len(m.Destination.Name) > maxTracedList || !b.routes.chained && !m.Destination.IsComposite() {
		return c
	}
	tr := trace{b: b, m: m, to: name}
	for _, member := range m.Destination.Members() {
		if member == name {
			break
		}
		if forwarder, ok := tr.from(member); ok {
			c.OriginalDestination = forwarder
			break
		}
	}
	return c
}

// A trace follows a message's routes in the router's order, and changes nothing.
type trace struct {
	b    *Broker
	m    *openwire.Message
	to   openwire.Destination
	seen []openwire.Destination
}

// from returns the destination that hands the message to tr.to, once it has reached name.
func (tr *trace) from(name openwire.Destination) (forwarder openwire.Destination, ok bool) {
	f, mirror := tr.b.routeTargetsOf(name), tr.b.routes.mirror
	if f == &noRouteTargets && mirror == nil || slices.Contains(tr.seen, name) {
		return forwarder, false
	}
	tr.seen = append(tr.seen, name)
	var next []openwire.Destination
	for _, c := range f.composites {
		for i, target := range c.Targets {
			if tr.b.selects(c.selectors[i], tr.m) {
				next = append(next, target.Destination.Members()...)
			}
		}
	}
	for _, v := range f.virtualTopics {
		if v.copies(name.Name, tr.to) {
			next = append(next, tr.to)
		} else if v.feedsComposite {
			for _, d := range v.queuesOf(name.Name) {
				next = append(next, d.name)
			}
		}
	}
	if mirror != nil && name.Kind == openwire.KindQueue {
		next = append(next, openwire.Topic(mirror.Prefix+name.Name+mirror.Postfix))
	}
	for _, each := range next {
		if each == tr.to {
			return name, true
		}
		if forwarder, ok = tr.from(each); ok {
			return forwarder, true
		}
	}
	return forwarder, false
}

// routeTargetsOf also knows a topic that has not been used since the start.
func (b *Broker) routeTargetsOf(name openwire.Destination) *routeTargets {
	if d, ok := b.destinations.Load(name); ok {
		return d.targets
	}
	return b.routes.from(name)
}

// noteChains finds out whether a message can be forwarded twice, so that other brokers trace nothing.
func (r *routes) noteChains(composites []Composite) {
	r.chained = r.mirror != nil
	for _, c := range composites {
		for _, v := range r.virtualTopics {
			v.feedsComposite = v.feedsComposite || v.feeds(c.Source)
			r.chained = r.chained || v.feedsComposite
		}
		for _, target := range c.Targets {
			for _, member := range target.Destination.Members() {
				r.chained = r.chained || r.from(member) != &noRouteTargets
			}
		}
	}
}
