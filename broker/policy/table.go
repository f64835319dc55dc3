package policy

import (
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// A Table finds each destination's policy. It never changes.
type Table struct {
	tries             [openwire.KindTempTopic + 1]wildcard.Trie[entry] // by kind of destination
	fallback          *Policy
	alwaysRetroactive bool
	headers           bool
	history           bool
}

// An entry is one member of a Rule's pattern.
type entry struct {
	pattern string
	order   int
	policy  *Policy
}

// NewTable indexes copies of the rules.
func NewTable(rules []Rule) *Table {
	t := &Table{fallback: new(Default())}
	for i, rule := range rules {
		t.alwaysRetroactive = t.alwaysRetroactive || rule.Policy.AlwaysRetroactive
		t.headers = t.headers || rule.Policy.Headers != nil
		t.history = t.history || rule.Policy.History != nil
		for _, pattern := range rule.Pattern.Members() {
			t.tries[pattern.Kind].Add(pattern.Name, entry{pattern.Name, i, &rule.Policy})
		}
	}
	return t
}

// Lookup returns the policy of the most specific matching rule, or else the default. The last rule wins a tie.
func (t *Table) Lookup(name openwire.Destination) *Policy {
	best := entry{pattern: ">", order: -1, policy: t.fallback}
	t.tries[name.Kind].Match(name.Name, func(other entry) {
		if c := wildcard.Compare(other.pattern, best.pattern); c > 0 || c == 0 && other.order > best.order {
			best = other
		}
	})
	return best.policy
}

// MayPrioritize reports whether a pattern may match a destination whose policy is prioritized.
func (t *Table) MayPrioritize(pattern openwire.Destination) bool {
	return t.mayHave(pattern, func(p *Policy) bool { return p.Prioritized })
}

// MayKeepHistory reports whether a pattern may match a destination whose policy has History.
func (t *Table) MayKeepHistory(pattern openwire.Destination) bool {
	return t.history && t.mayHave(pattern, func(p *Policy) bool { return p.History != nil })
}

// AnyHistory reports whether some policy has History.
func (t *Table) AnyHistory() bool { return t.history }

func (t *Table) mayHave(pattern openwire.Destination, has func(*Policy) bool) (found bool) {
	if !pattern.IsWildcard() {
		return has(t.Lookup(pattern))
	}
	t.tries[pattern.Kind].Overlapping(pattern.Name, func(other entry) { found = found || has(other.policy) })
	return found
}

// AnyAlwaysRetroactive reports whether some policy has AlwaysRetroactive.
func (t *Table) AnyAlwaysRetroactive() bool { return t.alwaysRetroactive }

// AnyHeaders reports whether some policy has Headers, so that a send can skip the lookup if none has.
func (t *Table) AnyHeaders() bool { return t.headers }
