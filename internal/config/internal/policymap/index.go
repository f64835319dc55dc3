package policymap

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/wildcard"
)

// index holds one value for each pattern.
type index[V any] struct {
	patterns []Pattern // in the order of their arrival
	values   map[Pattern]V
	trie     wildcard.Trie[Pattern]
}

func newIndex[V any]() *index[V] { return &index[V]{values: map[Pattern]V{}} }

func (p Pattern) key() string { return p.Kind + "." + p.Name }

func (x *index[V]) has(p Pattern) bool {
	_, ok := x.values[p]
	return ok
}

func (x *index[V]) put(p Pattern, value V) {
	if !x.has(p) {
		x.patterns = append(x.patterns, p)
		x.trie.Add(p.key(), p)
	}
	x.values[p] = value
}

// covering returns the patterns that match every name that p does, the most specific first.
func (x *index[V]) covering(p Pattern) (found []Pattern) {
	x.trie.Match(p.key(), func(other Pattern) {
		if wildcard.Covers(other.Name, p.Name) {
			found = append(found, other)
		}
	})
	slices.SortFunc(found, func(a, b Pattern) int { return wildcard.Compare(b.Name, a.Name) })
	return found
}

func (x *index[V]) mostSpecific(p Pattern) (value V) {
	if found := x.covering(p); len(found) > 0 {
		value = x.values[found[0]]
	}
	return value
}

func (x *index[V]) overlapping(p Pattern) (found []Pattern) {
	x.trie.Overlapping(p.key(), func(other Pattern) { found = append(found, other) })
	slices.SortFunc(found, func(a, b Pattern) int { return strings.Compare(a.Name, b.Name) })
	return found
}
