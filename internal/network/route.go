package network

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/openwire"
)

// routing is what a bridge knows of the consumers behind its peer. Consumers that
// one subscription can serve are the members of a route. That subscription, in this
// broker, is the route's demand. A route has none while a shorter one suppresses it.
type routing struct {
	since         time.Time
	members       map[member][]membership // several for a composite destination
	routes        map[routeKey]*route
	demands       map[*demand]struct{}
	durables      map[openwire.Destination]*demand
	remoteTemps   map[openwire.Destination]*remoteTemp
	draining      []*demand
	drainingCount atomic.Int32 // the length of draining, for those without the lock
	lastID        int64
	// lastAdvisory is the peer's sequence number of the latest advisory.
	lastAdvisory int64
}

func newRouting() routing {
	return routing{
		since:       time.Now(),
		members:     map[member][]membership{},
		routes:      map[routeKey]*route{},
		demands:     map[*demand]struct{}{},
		durables:    map[openwire.Destination]*demand{},
		remoteTemps: map[openwire.Destination]*remoteTemp{},
	}
}

// A member is one reason to forward: a consumer, a durable subscription, or
// a destination that is forwarded without a known consumer (see memberKind).
type member struct {
	consumer               openwire.ConsumerID
	clientID, subscription string
	kind                   memberKind
	destination            openwire.Destination
}

// A memberKind says why a destination is a member. It is zero for consumers and durable subscriptions.
type memberKind uint8

const (
	configured      memberKind = iota + 1 // a setting names the destination
	inherited                             // a durable subscription is here from an earlier connection
	unannouncedTemp                       // the peer has the temporary destination, and does not announce its consumers
)

type membership struct {
	route      *route
	selector   string
	connection openwire.ConnectionID // of the member, on the peer
}

// A route groups the consumers of one destination that are reached by the same path
// of brokers, and that one subscription can serve. Each path has its own route, so
// that the subscription advertises a true path to further brokers. Otherwise, in a
// loop of brokers, subscriptions could keep each other alive after the consumers left.
type route struct {
	routeKey
	bridge    *bridge
	first     *openwire.ConsumerInfo // as its subscription is to be announced
	members   int
	selectors selectors // of a topic's members, if the bridge is no conduit
	demand    *demand   // nil while suppressed, or if the broker refused it
}

type routeKey struct {
	routeTarget
	path      string
	static    bool
	exclusive bool
	priority  int8
	alone     openwire.ConsumerID // set if it may have no other member
}

// A routeTarget identifies a set of consumers. Routes with the same target are alternative paths to them.
type routeTarget struct {
	consumerBroker openwire.BrokerID
	destination    openwire.Destination
	selector       string // for a queue
	durable        bool
}

// begin adds the static and durable routes, which need no advisory, once the peer has accepted the bridge.
func (b *bridge) begin() {
	alreadyBegun := b.begun.Swap(true)
	if alreadyBegun {
		return
	}
	b.conn.ClearTimeLimit()
	defer b.wake() // so that the writer resends the messages in doubt
	b.n.mu.Lock()
	defer b.n.mu.Unlock()
	b.resumeDurables()
	for _, d := range slices.Concat(b.settings.durable, b.settings.static) {
		if !d.IsTemporary() {
			durable := b.settings.durable.cover(d) || b.settings.forcedDurable.cover(d)
			b.addMember(member{kind: configured, destination: d}, &openwire.ConsumerInfo{Destination: d}, durable)
		}
	}
}

// addConsumer follows a consumer that the peer has announced.
func (b *bridge) addConsumer(info *openwire.ConsumerInfo) {
	if !b.settings.reaches(info.BrokerPath, b.broker.ID()) {
		return
	}
	if info.SubscriptionName != "" && info.Destination.IsTopic() {
		b.addMember(member{clientID: info.ClientID, subscription: info.SubscriptionName}, info, true)
	} else {
		b.addMember(member{consumer: info.ConsumerID}, info, b.settings.forcedDurable.cover(info.Destination))
	}
}

// addMember puts a member on its routes, and only then takes it off any that it was on.
func (b *bridge) addMember(m member, info *openwire.ConsumerInfo, durable bool) {
	var joined []membership
	for _, d := range info.Destination.Members() {
		if b.settings.permits(d) {
			joined = append(joined, b.join(info, d, durable && d.Kind == openwire.KindTopic))
		}
	}
	b.removeMember(m)
	if len(joined) > 0 {
		b.members[m] = joined
	}
	for _, each := range joined {
		if r := each.route; r.durable && m.kind != inherited {
			b.removeMember(member{kind: inherited, destination: r.destination})
		}
	}
}

func (b *bridge) join(theirs *openwire.ConsumerInfo, d openwire.Destination, durable bool) membership {
	info := b.localConsumerInfo(theirs, d)
	key := routeKey{
		routeTarget: routeTarget{consumerBroker: info.BrokerPath[0], destination: d, selector: info.Selector, durable: durable},
		path:        fmt.Sprintf("%q", info.BrokerPath), static: len(info.NetworkConsumerPath) < len(info.BrokerPath),
	}
	if s := b.settings; d.IsQueue() {
		key.exclusive = info.Exclusive
		key.priority = info.Priority
		if !s.conduit || theirs.NetworkSubscription && !s.conduitRelayed {
			key.alone = theirs.ConsumerID
		}
	}
	r, known := b.routes[key]
	if !known {
		r = &route{routeKey: key, bridge: b, first: info}
	}
	joined := membership{route: r, connection: theirs.ConsumerID.ConnectionID}
	r.members++
	if d.IsTopic() && !b.settings.conduit {
		joined.selector = strings.TrimSpace(theirs.Selector)
		r.selectors.add(joined.selector)
	}
	if !known {
		b.routes[key] = r
		b.n.addRoute(r)
	}
	return joined
}

// localConsumerInfo returns the ConsumerInfo of a subscription here on behalf of one of the peer's.
func (b *bridge) localConsumerInfo(theirs *openwire.ConsumerInfo, d openwire.Destination) *openwire.ConsumerInfo {
	s := b.settings
	info := &openwire.ConsumerInfo{
		Destination: d, PrefetchSize: int32(s.prefetch), DispatchAsync: s.dispatchAsync,
		Retroactive: theirs.Retroactive, Priority: theirs.Priority, NetworkSubscription: true,
		BrokerPath: append(slices.Clip(theirs.BrokerPath), b.peer.BrokerID),
		AdditionalPredicate: &openwire.NetworkBridgeFilter{
			NetworkBrokerID: b.peer.BrokerID, NetworkTTL: int32(s.messageTTL),
			MessageTTL: int32(s.messageTTL), ConsumerTTL: int32(s.consumerTTL),
		},
	}
	if theirs.ConsumerID != (openwire.ConsumerID{}) {
		info.NetworkConsumerPath = append(slices.Clip(theirs.NetworkConsumerPath), theirs.ConsumerID)
	}
	if d.IsQueue() {
		info.Selector = strings.TrimSpace(theirs.Selector)
		info.Exclusive = theirs.Exclusive
	}
	if s.decreasePriority {
		priority := s.priorityBase
		if hops := len(info.BrokerPath); hops > 1 {
			priority -= hops + 1
		}
		info.Priority = int8(min(max(priority, math.MinInt8), math.MaxInt8))
	}
	return info
}

// removeMember takes a member off its routes. An unknown one, such as a browser, is no error.
func (b *bridge) removeMember(m member) {
	left := b.members[m]
	delete(b.members, m)
	for _, each := range left {
		r := each.route
		if r.destination.IsTopic() && !b.settings.conduit {
			r.selectors.remove(each.selector)
		}
		r.members--
		if r.members == 0 && b.routes[r.routeKey] == r {
			b.endRoute(r)
		}
	}
}

func (b *bridge) endRoute(r *route) {
	delete(b.routes, r.routeKey)
	b.n.removeRoute(r)
	b.deactivate(r, false)
}

// abandonRoutes lets other bridges' routes take over from those of one that is closing.
func (b *bridge) abandonRoutes() {
	routes := b.routes
	b.routes = nil
	for _, r := range routes {
		b.n.removeRoute(r)
	}
}

// suppressible reports whether the route gives way to a shorter one to the same consumers.
func (r *route) suppressible() bool {
	if r.destination.IsQueue() {
		return r.bridge.settings.suppressQueues
	}
	return r.bridge.settings.suppressTopics
}

func (n *Network) addRoute(r *route) {
	n.shortcuts.count(r, 1)
	if !r.suppressible() {
		r.bridge.activate(r)
		return
	}
	n.candidates[r.routeTarget] = append(n.candidates[r.routeTarget], r)
	n.choose(r.routeTarget)
}

func (n *Network) removeRoute(r *route) {
	n.shortcuts.count(r, -1)
	if !r.suppressible() {
		return
	}
	n.candidates[r.routeTarget] = slices.DeleteFunc(n.candidates[r.routeTarget], func(other *route) bool { return other == r })
	if len(n.candidates[r.routeTarget]) == 0 {
		delete(n.candidates, r.routeTarget)
		return
	}
	n.choose(r.routeTarget)
}

// choose activates the shortest route to a target, or the oldest of several, and then
// deactivates the others. They remain candidates, to take over when it ends.
func (n *Network) choose(g routeTarget) {
	candidates := n.candidates[g]
	best := slices.MinFunc(candidates, func(a, b *route) int { return len(a.first.BrokerPath) - len(b.first.BrokerPath) })
	chosen := func(r *route) bool { return r.bridge == best.bridge && r.path == best.path }
	for _, r := range candidates {
		if chosen(r) && r.demand == nil {
			r.bridge.activate(r)
		}
	}
	for _, r := range candidates {
		if !chosen(r) {
			r.bridge.deactivate(r, true)
		}
	}
}
