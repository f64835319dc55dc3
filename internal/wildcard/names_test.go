package wildcard

import (
	"fmt"
	"slices"
	"testing"
)

func TestNamesAgreeWithMatch(t *testing.T) {
	var names Names[string]
	var held []string
	check := func() {
		t.Helper()
		for _, pattern := range keys("a", "b", "*", ">") {
			var got []string
			names.Select(pattern, func(name string) { got = append(got, name) })
			want := slices.DeleteFunc(slices.Clone(held), func(name string) bool { return !Match(pattern, name) })
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) {
				t.Fatalf("%q selected %q, want %q", pattern, got, want)
			}
		}
	}
	for part := range slices.Chunk(append(keys("a", "b", "", "*"), "a.>", "a.b.>"), 30) { // before there is an index, and after
		for _, name := range part {
			names.Add(name, name)
		}
		held = append(held, part...)
		check()
	}
	for len(held) > 0 {
		gone := min(30, len(held))
		for _, name := range held[:gone] {
			names.Remove(name, name)
		}
		held = held[gone:]
		check()
	}
	if len(names.bySegment) != 0 {
		t.Errorf("emptied, it keeps %d segments", len(names.bySegment))
	}
}

func TestAPatternMeetsOnlyTheNamesWithItsRarestSegment(t *testing.T) {
	var names Names[int]
	for i := range 1000 {
		names.Add(fmt.Sprintf("Consumer.%d.topic%d", i, i/2), i)
	}
	if met := len(names.candidatesLocked([]segmentAt{{0, "Consumer"}, {2, "topic7"}})); met != 2 {
		t.Errorf("it met %d names, want 2", met)
	}
}
