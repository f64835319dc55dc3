package policymap

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/wildcard"
)

// FromClassic returns entries that give each destination the one that Classic
// would choose, or else fallback, which may be nil. It warns of each that Classic passes over.
func FromClassic(entries []*tree.Node, fallback *tree.Node, report *tree.Report) ([]*tree.Node, error) {
	named, invalid := indexClassic(entries, report)
	given := slices.Clone(named.patterns)
	if fallback != nil {
		for _, kind := range Kinds {
			given = append(given, Pattern{kind, ">"})
		}
	}
	chosen, err := resolve(given, func(p Pattern) *tree.Node {
		var candidates []*tree.Node
		for _, covering := range named.covering(p) {
			candidates = append(candidates, named.values[covering]...)
		}
		if len(candidates) == 0 {
			return fallback
		}
		return classicChoice(p, candidates)
	})
	if err != nil {
		return nil, err
	}
	for _, p := range named.patterns {
		for _, entry := range named.values[p] {
			if winner := chosen.values[p]; winner != entry {
				report.Add(tree.Warning, entry.Source, "does not apply to %s %q, where the entry at %s comes first",
					p.Kind, p.Name, winner.Source)
			}
		}
	}
	var resolved []*tree.Node
	for _, p := range chosen.patterns {
		resolved = append(resolved, p.Entry(chosen.values[p]))
	}
	return append(resolved, invalid...), nil
}

func indexClassic(entries []*tree.Node, report *tree.Report) (named *index[[]*tree.Node], invalid []*tree.Node) {
	named = newIndex[[]*tree.Node]()
	for _, entry := range entries {
		patterns := Patterns(entry)
		if len(patterns) == 0 {
			invalid = append(invalid, entry)
		}
		for _, written := range patterns {
			p := written.canonical()
			repeats := func(other *tree.Node) bool { return nameOf(other) == nameOf(entry) }
			switch i := slices.IndexFunc(named.values[p], repeats); {
			case strings.Trim(written.Name[len(p.Name):], ".>") != "":
				report.Add(tree.Warning, entry.Source, `%q matches nothing, here as in Classic, since its ">" is not at the end`,
					written.Name)
			case i < 0:
				named.put(p, append(named.values[p], entry))
			case named.values[p][i] != entry:
				report.Add(tree.Warning, entry.Source, "does not apply to %s %q, which %s has already named",
					p.Kind, p.Name, named.values[p][i].Source)
			}
		}
	}
	return named, invalid
}

// nameOf returns an entry's patterns as they are written, which is how Classic compares them.
func nameOf(entry *tree.Node) string {
	return strings.TrimSpace(entry.Value("queue") + entry.Value("topic"))
}

// classicChoice picks among the entries that match p, which come most specific
// first. Classic's order is not a total one: where no entry precedes all others,
// its choice depends on the JVM's hash codes, and ours on specificity.
func classicChoice(p Pattern, candidates []*tree.Node) *tree.Node {
	var best *tree.Node
	fewest := len(candidates)
	for _, entry := range candidates {
		name, ahead := nameOf(entry), 0
		if name == p.Name && !hasWildcard(name) {
			return entry
		}
		for _, other := range candidates {
			if precedes(nameOf(other), name) {
				ahead++
			}
		}
		if ahead < fewest {
			best, fewest = entry, ahead
		}
	}
	return best
}

// precedes reports whether Classic always prefers the entry named a to that named b.
// A pattern yields to one whose text it matches. If neither matches the other, the alphabet decides.
func precedes(a, b string) bool {
	aYields, bYields := matchesText(a, b), matchesText(b, a)
	if aYields || bYields {
		return !aYields
	}
	return a < b
}

// matchesText takes text for a plain name, though it may be a pattern or a list.
// A list matches nothing. A pattern that ends in ">" also lets a "*" in text stand for any of its segments.
func matchesText(pattern, text string) bool {
	if strings.Contains(pattern, ",") || !hasWildcard(pattern) {
		return false
	}
	want, got := strings.Split(pattern, "."), strings.Split(text, ".")
	if last := slices.Index(want, ">"); last >= 0 {
		for i := range min(last, len(got)) {
			if got[i] == "*" {
				got[i] = want[i]
			}
		}
	}
	return wildcard.Match(pattern, strings.Join(got, "."))
}

func hasWildcard(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "."), func(segment string) bool { return segment == "*" || segment == ">" })
}
