package openwire

import (
	"math/rand/v2"
	"testing"
)

func TestCommandIDsCountWhatIsMissing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var set commandIDs
	model := map[int64]bool{}
	for range 1000 {
		id := random.Int64N(300)
		set.add(id)
		model[id] = true
		first := random.Int64N(300)
		last, want := first+random.Int64N(50), int64(0)
		for id := first; id <= last; id++ {
			if !model[id] {
				want++
			}
		}
		if got := set.missing(first, last); got != want {
			t.Fatalf("%v lacks %d from %d to %d, want %d", set, got, first, last, want)
		}
	}
}

func TestCommandIDsForgetTheOldest(t *testing.T) {
	var set commandIDs
	for id := range int64(10 * maxIDRanges) {
		set.add(2 * id)
	}
	if len(set) != maxIDRanges || set.missing(0, 0) != 1 {
		t.Errorf("%d ranges are kept, from %v", len(set), set[0])
	}
}
