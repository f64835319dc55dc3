package broker

import (
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// byKind holds one value for each kind of destination.
type byKind[T any] [4]T

func (k *byKind[T]) of(name openwire.Destination) *T {
	i := 0
	if name.IsTopic() {
		i++
	}
	if name.IsTemporary() {
		i += 2
	}
	return &k[i]
}

type rule struct {
	pattern string
	order   int
	policy  *Policy
}

// rules finds each destination's policy. It never changes.
type rules struct {
	tries             byKind[wildcard.Trie[rule]]
	fallback          *Policy
	alwaysRetroactive bool // some topics are
	headers           bool // some policies have Headers
}

func newRules(list []Rule) rules {
	r := rules{fallback: new(DefaultPolicy())}
	for i, each := range list {
		r.alwaysRetroactive = r.alwaysRetroactive || each.Policy.AlwaysRetroactive
		r.headers = r.headers || each.Policy.Headers != nil
		for _, pattern := range each.Pattern.Members() {
			r.tries.of(pattern).Add(pattern.Name, rule{pattern.Name, i, &each.Policy})
		}
	}
	return r
}

// mayPrioritize reports whether a pattern may match a destination whose policy is prioritized.
func (r *rules) mayPrioritize(pattern openwire.Destination) (found bool) {
	if !pattern.IsWildcard() {
		return r.policy(pattern).Prioritized
	}
	r.tries.of(pattern).Overlapping(pattern.Name, func(other rule) { found = found || other.policy.Prioritized })
	return found
}

// policy returns that of the most specific rule; of equals, the last.
func (r *rules) policy(name openwire.Destination) *Policy {
	best := rule{pattern: ">", order: -1, policy: r.fallback}
	r.tries.of(name).Match(name.Name, func(other rule) {
		if c := wildcard.Compare(other.pattern, best.pattern); c > 0 || c == 0 && other.order > best.order {
			best = other
		}
	})
	return best.policy
}
