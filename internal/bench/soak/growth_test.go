package soak

import (
	"io"
	"testing"
)

// judgeShape judges a soak in which one resource is multiplied by shape, a function of the step.
func judgeShape(resource int, shape func(step int) float64) error {
	var h history
	for i := range steps * samplesPerStep {
		s := sample{100 << 20, 50 << 20, 90, 70, 60 << 20}
		s[resource] *= shape(i / samplesPerStep)
		h = append(h, s)
	}
	return checkGrowth(io.Discard, h.within(middle), h.within(late), h.within(after))
}

func TestGrowthOfAnyResourceFails(t *testing.T) {
	leakUntilRestart := func(step int) float64 { return float64(1 + step%late.to) }
	leakAtRestart := func(step int) float64 { return 1 + 0.3*float64(step/after.from) }
	for i, r := range resources {
		wantError(t, judgeShape(i, leakUntilRestart), r.name+" grew")
		wantError(t, judgeShape(i, leakAtRestart), r.name+" grew")
	}
}

func TestWarmUpAndSawtoothAreLevel(t *testing.T) {
	for i := range resources {
		wantError(t, judgeShape(i, func(step int) float64 { return float64(min(step, middle.from)) }), "")
		wantError(t, judgeShape(i, func(step int) float64 { return float64(1 + step%3) }), "")
	}
}

func TestWindowsLieWithinTheLongestLife(t *testing.T) {
	for step := range restarts {
		if step > middle.from-(middle.to-middle.from) && step < late.to {
			t.Errorf("the restart after step %d would hide a leak", step)
		}
	}
}
