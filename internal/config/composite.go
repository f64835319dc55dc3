package config

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

func (c Config) composites(check *checker) []policy.Composite {
	graph := forwarding{virtualTopics: c.VirtualTopics, check: check}
	for i, composite := range c.Composites {
		path := index("composites", i)
		targets := composite.targets(check, path+".forward_to")
		for _, source := range check.queueOrTopic(path, composite.Queue, composite.Topic) {
			graph.paths = append(graph.paths, path)
			graph.composites = append(graph.composites, policy.Composite{
				Source: source, Targets: targets, KeepOriginal: composite.KeepOriginal, KeepUnmatched: composite.KeepUnmatched,
			})
		}
	}
	graph.refuseCycles()
	return graph.composites
}

func (c Composite) targets(check *checker, path string) []policy.CompositeTarget {
	if len(c.ForwardTo) == 0 && !c.KeepOriginal && !c.KeepUnmatched {
		check.errorf(path, "forwards nowhere, so every message would be lost; name a queue or topic")
	}
	var targets []policy.CompositeTarget
	for i, t := range c.ForwardTo {
		if _, err := selector.Parse(t.Selector); err != nil {
			check.errorf(index(path, i)+".selector", "%v", err)
		}
		for _, d := range check.queueOrTopic(index(path, i), t.Queue, t.Topic) {
			targets = append(targets, policy.CompositeTarget{Destination: d, Selector: t.Selector})
		}
	}
	return targets
}

// forwarding is the graph of which composite feeds which.
type forwarding struct {
	composites    []policy.Composite
	paths         []string // of each composite's settings
	virtualTopics []VirtualTopic
	check         *checker
}

func (f forwarding) refuseCycles() {
	done := make([]bool, len(f.composites))
	var trail []int
	var visit func(int)
	visit = func(from int) {
		if start := slices.Index(trail, from); start >= 0 {
			f.refuse(append(slices.Clone(trail[start:]), from))
			return
		}
		if done[from] {
			return
		}
		trail = append(trail, from)
		for to, next := range f.composites {
			reachesNext := func(t policy.CompositeTarget) bool { return f.reaches(t.Destination, next.Source) }
			if slices.ContainsFunc(f.composites[from].Targets, reachesNext) {
				visit(to)
			}
		}
		trail = trail[:len(trail)-1]
		done[from] = true
	}
	for i := range f.composites {
		visit(i)
	}
}

// reaches reports whether what is sent to target arrives at source, by itself or through a virtual topic.
func (f forwarding) reaches(target, source openwire.Destination) bool {
	if target.Kind == source.Kind {
		return wildcard.Overlaps(target.Name, source.Name)
	}
	return target.IsTopic() && slices.ContainsFunc(f.virtualTopics, func(v VirtualTopic) bool {
		return wildcard.Overlaps(v.Topic, target.Name) && wildcard.Overlaps(*v.Prefix+target.Name+v.Postfix, source.Name)
	})
}

func (f forwarding) refuse(cycle []int) {
	names := make([]string, len(cycle))
	for i, composite := range cycle {
		names[i] = f.composites[composite].Source.String()
	}
	remedy := "remove one of these forwards"
	if len(cycle) == 2 {
		remedy = `to keep a copy there, use keep_original (forwardOnly="false") instead`
	}
	f.check.errorf(f.paths[cycle[0]], "forwards in a cycle, %s; %s", strings.Join(names, " -> "), remedy)
}
