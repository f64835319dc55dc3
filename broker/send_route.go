package broker

import (
	"errors"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A plan is a message and the destinations that it reaches, each once.
type plan struct {
	msg          *openwire.Message
	destinations []*destination
	due          int64          // if the one destination is the scheduler
	from         *entry         // the entry that the same change moves, if msg has its Content
	trail        *history.Trail // how msg has come, if history may need that
}

// movedFrom lets the plan's message use the body that the store has for e.
func (p plan) movedFrom(e *entry) plan {
	p.from = e
	return p
}

// A router works out one plan.
type router struct {
	plan
	work   *Deferred
	b      *Broker
	routes *routes
	// mayWait says that the message is a client's send, which a full queue can block.
	mayWait bool
	// seen has the composites that were followed, and destinations[:indexed].
	seen    map[openwire.Destination]bool
	indexed int
}

// indexIfLong adds a long plan's destinations to seen, as searching them would take
// quadratic time. A short plan is searched, which spares most sends a map.
func (r *router) indexIfLong() {
	const short = 16
	if len(r.destinations)-r.indexed > short {
		for _, d := range r.destinations[r.indexed:] {
			r.markSeen(d.name)
		}
		r.indexed = len(r.destinations)
	}
}

// reached reports whether the message has been routed to name already.
func (r *router) reached(name openwire.Destination) bool {
	return r.seen[name] || slices.ContainsFunc(r.destinations[r.indexed:], func(d *destination) bool { return d.name == name })
}

func (r *router) markSeen(name openwire.Destination) {
	if r.seen == nil {
		r.seen = map[openwire.Destination]bool{}
	}
	r.seen[name] = true
}

// route returns where m goes. The plan is valid until the next call of route with the same Deferred.
// by is nil when the broker itself sends.
func (b *Broker) route(work *Deferred, m *openwire.Message, by *Connection) (plan, error) {
	return b.routeBy(b.routes(), work, m, by)
}

func (b *Broker) routeBy(routes *routes, work *Deferred, m *openwire.Message, by *Connection) (plan, error) {
	r := router{plan: plan{msg: m, destinations: work.destinations[:0]}, work: work, b: b, routes: routes, mayWait: by != nil}
	var err error
	if m.Destination.IsComposite() {
		err = r.visitMembers(by)
	} else {
		err = r.visit(m.Destination, by, false)
	}
	work.destinations = r.destinations
	return r.plan, err
}

// visitMembers refuses a client's whole send for one bad member. What the broker
// has accepted earlier goes on to the others when a temporary one is gone.
func (r *router) visitMembers(by *Connection) error {
	var gone error
	for _, name := range r.msg.Destination.Members() {
		err := r.visit(name, by, false)
		if _, missing := errors.AsType[*MissingTemporaryError](err); missing && by == nil {
			gone = err
		} else if err != nil {
			return err
		}
	}
	if len(r.destinations) == 0 {
		return gone
	}
	return nil
}

func (r *router) visit(name openwire.Destination, by *Connection, mirrored bool) error {
	r.indexIfLong()
	if r.reached(name) {
		return nil
	}
	d, ok := r.b.destinations.Load(name)
	if !ok {
		if name.IsTemporary() && (!r.b.settings().CreateTempOnSend || by == nil) {
			return &MissingTemporaryError{name}
		}
		var err error
		if d, err = r.b.getOrCreate(r.work, name, by); err != nil {
			return err
		}
	}
	if name.IsTemporary() || openwire.IsAdvisory(name) {
		r.destinations = append(r.destinations, d)
		if m := r.routes.mirror; m != nil && m.Temporary && name.IsQueue() && !mirrored {
			return r.visit(m.TopicOf(name), nil, true)
		}
		return nil
	}
	keep, err := r.forward(d, mirrored)
	if err != nil || !keep {
		return err
	}
	r.destinations = append(r.destinations, d)
	if name.IsTopic() {
		return r.fanOut(d, mirrored)
	}
	if m := r.routes.mirror; m != nil && !mirrored {
		return r.visit(m.TopicOf(name), nil, true)
	}
	return nil
}

// forward follows the composites of d, and reports whether d itself keeps the
// message. It does if any of its virtual destinations lets it, as a virtual topic always does.
func (r *router) forward(d *destination, mirrored bool) (keep bool, err error) {
	targets := r.routes.of(d)
	keep = len(targets.composites) == 0 || len(targets.virtualTopics) > 0
	for _, c := range targets.composites {
		r.markSeen(d.name)
		matched := false
		for i, target := range c.Targets {
			if !r.b.selects(c.selectors[i], r.msg) {
				continue
			}
			matched = true
			for _, member := range target.Destination.Members() {
				keep = keep || member == d.name
				if err := r.visit(member, nil, mirrored); err != nil {
					return false, err
				}
			}
		}
		keep = keep || c.keeps(matched)
	}
	return keep, nil
}

func (c *composite) keeps(matched bool) bool {
	if c.KeepUnmatched {
		return !matched
	}
	return c.KeepOriginal
}

// fanOut adds the queues that subscribe to a virtual topic.
func (r *router) fanOut(topic *destination, mirrored bool) error {
	for _, v := range r.routes.of(topic).virtualTopics {
		if v.Local && len(r.msg.BrokerPath) > 0 {
			continue
		}
		first := len(r.destinations) == 1 && r.routes.mirror == nil
		for _, d := range v.queuesOf(topic.name.Name) {
			switch {
			case v.SelectorAware && !d.queue.isWanted(readdressed(r.msg, d.name)):
			case v.SkipFull && r.refuses(d):
				r.b.spaceLog.Warn(r.b.log, "a virtual topic skips a queue that is full", logrus.Fields{"destination": d.name})
			case first && len(r.routes.of(d).composites) == 0: // it cannot be there already, or lead elsewhere
				r.destinations = append(r.destinations, d)
			default:
				first = false
				if err := r.visit(d.name, nil, mirrored); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// refuses reports whether a queue's own limit would fail the send now.
func (r *router) refuses(d *destination) bool {
	noSpace := r.b.firstLimitError(plan{msg: r.msg, destinations: []*destination{d}})
	if noSpace == nil || noSpace.owner != destinationLimit {
		return false
	}
	wait, limited := noSpace.timeout(&r.b.settings().Limits)
	if !limited {
		return false
	}
	return !r.mayWait || wait == 0 || time.Since(time.UnixMilli(r.msg.BrokerInTime)) >= wait
}

// isWanted reports whether one of the queue's consumers or cached selectors would take m.
func (q *queue) isWanted(m *openwire.Message) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.consumers, func(qc *queueConsumer) bool { return qc.filter.wants(q.b, m) }) ||
		slices.ContainsFunc(q.selectors, func(sel *selector.Selector) bool { return q.b.selects(sel, q.b.routes().consumerView(m)) })
}

// maxTracedList bounds the bytes of a client's list of destinations that is traced
// for each copy, which takes quadratic time. Beyond it a copy names the list.
const maxTracedList = 1024

// copyFor is readdressed for a destination that routing has led m to. As in Classic, the
// copy names the last destination that forwarded it. The store does not keep that, so it is worked out again.
func (b *Broker) copyFor(m *openwire.Message, name openwire.Destination) *openwire.Message {
	c := readdressed(m, name)
	if c == m || len(m.Destination.Name) > maxTracedList {
		return c
	}
	if !b.routes().chained && !m.Destination.IsComposite() {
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
	targets, mirror := tr.b.routeTargetsOf(name), tr.b.routes().mirror
	if targets.isEmpty() && mirror == nil || slices.Contains(tr.seen, name) {
		return forwarder, false
	}
	tr.seen = append(tr.seen, name)
	var next []openwire.Destination
	for _, c := range targets.composites {
		for i, target := range c.Targets {
			if tr.b.selects(c.selectors[i], tr.m) {
				next = append(next, target.Destination.Members()...)
			}
		}
	}
	for _, v := range targets.virtualTopics {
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
		return b.routes().of(d)
	}
	return b.routes().from(name)
}

// noteChains finds out whether a message can be forwarded twice, so that copyFor can skip its trace if none can.
func (r *routes) noteChains(composites []policy.Composite) {
	r.chained = r.mirror != nil
	for _, c := range composites {
		for _, v := range r.virtualTopics {
			v.feedsComposite = v.feedsComposite || v.feeds(c.Source)
			r.chained = r.chained || v.feedsComposite
		}
		for _, target := range c.Targets {
			for _, member := range target.Destination.Members() {
				r.chained = r.chained || !r.from(member).isEmpty()
			}
		}
	}
}
