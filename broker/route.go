package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// routes are the virtual destinations. They never change.
type routes struct {
	virtualTopics []VirtualTopic
	composites    []composite
	mirror        *Mirror
}

type composite struct {
	Composite
	selectors []*selector.Selector // one for each target
}

func newRoutes(opts Options) (routes, error) {
	r := routes{virtualTopics: opts.VirtualTopics, mirror: opts.Mirror}
	for _, each := range opts.Composites {
		c := composite{Composite: each}
		for _, target := range each.Targets {
			sel, err := parseSelector(target.Selector)
			if err != nil {
				return routes{}, fmt.Errorf("composite %s: %w", each.Source, err)
			}
			c.selectors = append(c.selectors, sel)
		}
		r.composites = append(r.composites, c)
	}
	return r, nil
}

// collects reports whether a wildcard queue name is one subscriber's to virtual
// topics, as Consumer.A.VirtualTopic.> is.
func (r *routes) collects(name openwire.Destination) bool {
	return name.Kind == openwire.KindQueue && slices.ContainsFunc(r.virtualTopics, func(v VirtualTopic) bool {
		segments := strings.SplitN(name.Name, ".", strings.Count(v.Prefix, ".")+1)
		subscriber := strings.Join(segments[:len(segments)-1], ".")
		return v.Postfix == "" && subscriber != "" && !openwire.Queue(subscriber).IsWildcard() && wildcard.Covers(v.Prefix+v.Pattern, name.Name)
	})
}

// A plan is a message and the destinations that it reaches, each once.
type plan struct {
	msg          *openwire.Message
	destinations []*destination
	due          int64 // if the one destination is the scheduler
}

// A router works out one plan.
type router struct {
	plan
	t *Turn
	b *Broker
	// seen has the composites that were followed, and the first indexed destinations.
	seen    map[openwire.Destination]bool
	indexed int
}

// reached reports whether the message has been at name. A short plan is
// searched, which spares most sends a map; a long one would take quadratic time.
func (r *router) reached(name openwire.Destination) bool {
	const short = 16
	if len(r.destinations)-r.indexed > short {
		for _, d := range r.destinations[r.indexed:] {
			r.see(d.name)
		}
		r.indexed = len(r.destinations)
	}
	return r.seen[name] || slices.ContainsFunc(r.destinations[r.indexed:], func(d *destination) bool { return d.name == name })
}

func (r *router) see(name openwire.Destination) {
	if r.seen == nil {
		r.seen = map[openwire.Destination]bool{}
	}
	r.seen[name] = true
}

// route returns where m goes. The plan is valid until t's next call of route.
// by is nil when the broker itself sends.
func (b *Broker) route(t *Turn, m *openwire.Message, by *Connection) (plan, error) {
	r := router{plan: plan{msg: m, destinations: t.destinations[:0]}, t: t, b: b}
	var err error
	if m.Destination.IsComposite() {
		err = r.visitMembers(by)
	} else {
		err = r.visit(m.Destination, by, false)
	}
	t.destinations = r.destinations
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
	if r.reached(name) {
		return nil
	}
	d, ok := r.b.destinations.Load(name)
	if !ok {
		if name.IsTemporary() && (!r.b.opts.CreateTempOnSend || by == nil) {
			return &MissingTemporaryError{name}
		}
		var err error
		if d, err = r.b.obtain(r.t, name, by); err != nil {
			return err
		}
	}
	if name.IsTemporary() || isAdvisory(name) {
		r.destinations = append(r.destinations, d)
		return nil
	}
	keep, err := r.forward(name, mirrored)
	if err != nil || !keep {
		return err
	}
	r.destinations = append(r.destinations, d)
	if name.IsTopic() {
		return r.fanOut(name, mirrored)
	}
	if m := r.b.routes.mirror; m != nil && !mirrored {
		return r.visit(openwire.Topic(m.Prefix+name.Name+m.Postfix), nil, true)
	}
	return nil
}

// forward follows the composites of name, and reports whether name itself keeps the message.
func (r *router) forward(name openwire.Destination, mirrored bool) (keep bool, err error) {
	keep = true
	for i := range r.b.routes.composites {
		c := &r.b.routes.composites[i]
		if c.Source.Kind != name.Kind || !wildcard.Match(c.Source.Name, name.Name) {
			continue
		}
		r.see(name)
		kept, matched := c.KeepOriginal, false
		for i, target := range c.Targets {
			if !r.b.selects(c.selectors[i], r.msg) {
				continue
			}
			matched = true
			for _, member := range target.Destination.Members() {
				kept = kept || member == name
				if err := r.visit(member, nil, mirrored); err != nil {
					return false, err
				}
			}
		}
		keep = keep && (kept || c.KeepUnmatched && !matched)
	}
	return keep, nil
}

// fanOut adds the queues that subscribe to a virtual topic.
func (r *router) fanOut(topic openwire.Destination, mirrored bool) error {
	for _, v := range r.b.routes.virtualTopics {
		if !wildcard.Match(v.Pattern, topic.Name) {
			continue
		}
		queues := r.b.patterns.overlapping(openwire.Queue(v.Prefix + topic.Name + v.Postfix))
		plain := len(r.b.routes.composites) == 0 && r.b.routes.mirror == nil && len(r.destinations) == 1
		for _, d := range queues {
			switch {
			case v.SelectorAware && !d.queue.isWanted(readdressed(r.msg, d.name)):
			case plain: // none can be there already, or lead elsewhere
				r.destinations = append(r.destinations, d)
			default:
				if err := r.visit(d.name, nil, mirrored); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// isWanted reports whether one of the queue's consumers would take m.
func (q *queue) isWanted(m *openwire.Message) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.attachments, func(a *attachment) bool { return a.filter.wants(q.b, m) })
}
