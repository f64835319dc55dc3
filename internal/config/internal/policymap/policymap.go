// Package policymap rewrites lists of destinations' policies into the one form
// that the broker knows: each entry has one pattern, and the most specific applies.
//
// Classic chooses among entries by another rule, and a later file adds to
// whichever entry applied. Both are expressed by giving an entry of their own to
// the names that several patterns share, where those would otherwise get the wrong one.
package policymap

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// Kinds are the keys under which an entry names its pattern.
var Kinds = []string{"queue", "topic", "temp_queue", "temp_topic"}

// maxIntersections bounds the work, since n patterns can intersect in 2^n ways.
const maxIntersections = 50_000

var errTooMany = fmt.Errorf("the patterns of the destinations' policies overlap in more than %d ways; use fewer with \"*\"",
	maxIntersections)

// Pattern is what an entry applies to.
type Pattern struct{ Kind, Name string }

// Patterns returns those of an entry, or none if they are missing or invalid.
func Patterns(entry *tree.Node) (all []Pattern) {
	var named []string
	for _, kind := range Kinds {
		switch text := strings.ToLower(strings.TrimSpace(entry.Value(kind))); {
		case text == "":
		case !isTemporary(kind), slices.Contains([]string{"true", "yes", "on"}, text):
			named = append(named, kind)
		}
	}
	if len(named) != 1 {
		return nil
	}
	if isTemporary(named[0]) {
		return []Pattern{{named[0], ">"}}
	}
	kinds := map[string]openwire.DestinationKind{"queue": openwire.KindQueue, "topic": openwire.KindTopic}
	d, err := openwire.ParseDestination(entry.Value(named[0]), kinds[named[0]])
	if err != nil {
		return nil
	}
	for _, member := range d.Members() {
		switch member.Kind {
		case openwire.KindQueue:
			all = append(all, Pattern{"queue", member.Name})
		case openwire.KindTopic:
			all = append(all, Pattern{"topic", member.Name})
		}
	}
	return all
}

func isTemporary(kind string) bool { return strings.HasPrefix(kind, "temp_") }

// canonical drops what follows ">", which the broker does not look at.
func (p Pattern) canonical() Pattern {
	segments := strings.Split(p.Name, ".")
	if i := slices.Index(segments, ">"); i >= 0 {
		p.Name = strings.Join(segments[:i+1], ".")
	}
	return p
}

// Entry returns a copy of settings that applies to p alone.
func (p Pattern) Entry(settings *tree.Node) *tree.Node {
	entry, at := settings.Clone(), settings.Source
	if written := settings.Get(p.Kind); written != nil {
		at = written.Source
	}
	if limit := entry.Get("max_destinations"); limit != nil && limit.Kind == tree.Map && limit.Get("among") == nil && !isTemporary(p.Kind) {
		limit.Set("among", cmp.Or(entry.Value("queue"), entry.Value("topic"), ">"), at) // it goes on counting what it did
	}
	for _, kind := range Kinds {
		entry.Delete(kind)
	}
	if isTemporary(p.Kind) {
		entry.Set(p.Kind, "true", at)
	} else {
		entry.Set(p.Kind, p.Name, at)
	}
	return entry
}

// Overlay returns entries that give each destination what add makes of its entry
// in under and its entry in over. add may change both. Entries that apply to
// nothing come last, unchanged, so that they are reported.
func Overlay(under, over []*tree.Node, add func(under, over *tree.Node)) ([]*tree.Node, error) {
	lower, unusedLower := indexEntries(under)
	upper, unusedUpper := indexEntries(over)
	chosen, err := resolve(slices.Concat(lower.patterns, upper.patterns), func(p Pattern) [2]*tree.Node {
		return [2]*tree.Node{lower.mostSpecific(p), upper.mostSpecific(p)}
	})
	if err != nil {
		return nil, err
	}
	var entries []*tree.Node
	for _, p := range chosen.patterns {
		pair := chosen.values[p]
		entry := &tree.Node{Kind: tree.Map}
		if pair[0] != nil {
			entry = p.Entry(pair[0])
		} else {
			entry.Source = pair[1].Source
		}
		if pair[1] != nil {
			add(entry, p.Entry(pair[1]))
		}
		entries = append(entries, p.Entry(entry))
	}
	return slices.Concat(entries, unusedLower, unusedUpper), nil
}

func indexEntries(entries []*tree.Node) (x *index[*tree.Node], unused []*tree.Node) {
	x = newIndex[*tree.Node]()
	for _, entry := range entries {
		patterns := Patterns(entry)
		if len(patterns) == 0 {
			unused = append(unused, entry)
		}
		for _, p := range patterns {
			p = p.canonical()
			if x.has(p) {
				unused = append(unused, p.Entry(entry))
			} else {
				x.put(p, entry)
			}
		}
	}
	return x, unused
}

// resolve returns patterns of which the most specific has the value that choose
// gives to a name. choose may depend only on which of the given patterns cover its argument.
func resolve[V comparable](given []Pattern, choose func(Pattern) V) (*index[V], error) {
	all, chosen := newIndex[bool](), newIndex[V]()
	for _, p := range given {
		if chosen.has(p) {
			continue
		}
		chosen.put(p, choose(p))
		for _, other := range all.overlapping(p) {
			all.put(Pattern{p.Kind, intersect(p.Name, other.Name)}, true)
		}
		all.put(p, true)
		if len(all.patterns) > len(given)+maxIntersections {
			return nil, errTooMany
		}
	}
	// Broader ones come first, so that no pattern changes what an earlier one was judged by.
	slices.SortStableFunc(all.patterns, func(a, b Pattern) int { return wildcard.Compare(a.Name, b.Name) })
	for _, p := range all.patterns {
		if value := choose(p); value != chosen.mostSpecific(p) {
			chosen.put(p, value)
		}
	}
	return chosen, nil
}

// intersect returns the pattern of the names that two overlapping patterns both match.
func intersect(a, b string) string {
	x, y := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(x), len(y)) {
		switch {
		case x[i] == ">":
			return strings.Join(slices.Concat(x[:i], y[i:]), ".")
		case y[i] == ">":
			return strings.Join(x, ".")
		case x[i] == "*":
			x[i] = y[i]
		}
	}
	return strings.Join(x[:min(len(x), len(y))], ".")
}
