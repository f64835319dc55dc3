package ledger

import (
	"math/rand/v2"
	"testing"
)

func TestNumberSetAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(4853, 0))
	var set numberSet
	seen := map[int64]bool{}
	for step := range int64(100_000) {
		n := max(0, step/20+random.Int64N(200)-100)
		if set.has(n) != seen[n] {
			t.Fatalf("step %d: has(%d) is not %v", step, n, seen[n])
		}
		if got := set.add(n); got == seen[n] {
			t.Fatalf("step %d: add(%d) = %v, though seen is %v", step, n, got, seen[n])
		}
		seen[n] = true
	}
	if len(set.words) > 10 {
		t.Errorf("the set keeps %d words, though its gaps span under 300 numbers", len(set.words))
	}
}
