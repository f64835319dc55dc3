package wildcard

import (
	"slices"
	"testing"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		a, b                      string
		matches, covers, overlaps bool
	}{
		{"a", "a", true, true, true},
		{"a", "a.b", false, false, false},
		{"a", "a.", false, false, false},
		{"a.*", "a", false, false, false},
		{"a.*", "a.b", true, true, true},
		{"a.*", "a.b.c", false, false, false},
		{"a.>", "a", true, true, true},
		{"a.>", "a.*.c", true, true, true},
		{"a.*", "a.>", true, false, true},
		{"a.b", "a.*", false, false, true},
		{"*.b", "a.c", false, false, false},
		{"a*", "ab", false, false, false},
	} {
		got := [3]bool{Match(c.a, c.b), Covers(c.a, c.b), Overlaps(c.a, c.b)}
		if want := [3]bool{c.matches, c.covers, c.overlaps}; got != want {
			t.Errorf("%q on %q: match, covers, overlaps = %v, want %v", c.a, c.b, got, want)
		}
	}
}

func TestCompareRanksBySpecificity(t *testing.T) {
	want := []string{">", "*.b", "a.>", "a.*", "a.b.>", "a.b"}
	got := []string{"a.b", "a.>", ">", "a.b.>", "a.*", "*.b"}
	if slices.SortFunc(got, Compare); !slices.Equal(got, want) {
		t.Errorf("sorted to %q, want %q", got, want)
	}
}

// keys returns every key of one to three segments.
func keys(segments ...string) []string {
	all := slices.Clone(segments)
	for _, a := range segments {
		for _, b := range segments {
			all = append(all, a+"."+b)
			for _, c := range segments {
				all = append(all, a+"."+b+"."+c)
			}
		}
	}
	return all
}

func TestTrieAgreesWithMatch(t *testing.T) {
	patterns, names := keys("a", "b", "*", ">"), keys("a", "b", "")
	var byPattern, byName Trie[string]
	for _, p := range patterns {
		byPattern.Add(p, p)
	}
	for _, n := range names {
		byName.Add(n, n)
	}
	for _, p := range patterns {
		var selected []string
		byName.Select(p, func(n string) { selected = append(selected, n) })
		for _, n := range names {
			var matched []string
			byPattern.Match(n, func(p string) { matched = append(matched, p) })
			want := Match(p, n)
			if slices.Contains(matched, p) != want || slices.Contains(selected, n) != want || byPattern.Count(n) != len(matched) {
				t.Fatalf("%q on %q should be %v; matched %q, selected %q", p, n, want, matched, selected)
			}
		}
	}
	for _, p := range patterns {
		byPattern.Remove(p, p)
	}
	if len(byPattern.children) != 0 {
		t.Errorf("an emptied trie keeps %d nodes", len(byPattern.children))
	}
}

func TestOverlappingAgreesWithOverlaps(t *testing.T) {
	patterns := keys("a", "", "*", ">")
	var trie Trie[string]
	for _, p := range patterns {
		trie.Add(p, p)
	}
	for _, p := range patterns {
		var got []string
		trie.Overlapping(p, func(other string) { got = append(got, other) })
		want := slices.DeleteFunc(slices.Clone(patterns), func(other string) bool { return !Overlaps(p, other) })
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Fatalf("%q overlaps %q, want %q", p, got, want)
		}
	}
}

func TestBelowLeavesTheRestToCompare(t *testing.T) {
	for _, head := range []string{"", "a.", "*.", "a.*.", "*.b.", ">.", ".a.", "a.."} {
		for _, name := range keys("a", "b", "", "*", ">") {
			rest, ok := Below(head, name)
			for _, tail := range []string{"a", "b", "*", "a.b", "a.>", "*.*"} {
				if got, want := ok && Overlaps(tail, rest), Overlaps(head+tail, name); got != want {
					t.Fatalf("Below(%q, %q) = %q, %v, which makes the overlap with %q %v", head, name, rest, ok, tail, got)
				}
			}
		}
	}
}
