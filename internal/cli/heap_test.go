package cli

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestHeapLimit(t *testing.T) {
	const mib, none = 1 << 20, math.MaxInt64
	for name, c := range map[string]struct{ budget, container, live, want int64 }{
		"follows the budget":           {1024 * mib, none, 100 * mib, 1536 * mib},
		"gives way to what is live":    {64 * mib, none, 800 * mib, 916 * mib},
		"stays within the container":   {1024 * mib, 1000 * mib, 990 * mib, 900 * mib},
		"is the container's otherwise": {0, 1000 * mib, 0, 900 * mib},
	} {
		if got := heapLimit(c.budget, c.container, c.live); got != c.want {
			t.Errorf("%s: got %d MiB, want %d", name, got/mib, c.want/mib)
		}
	}
}

func TestRuntimeIsToldTheContainersLimit(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	defer tuneCollector(func() int64 { return 0 }, 10<<30)()
	if got := debug.SetMemoryLimit(-1); got != 9<<30 {
		t.Errorf("the runtime's limit is %d", got)
	}
}

func TestGarbageHasAFloor(t *testing.T) {
	const mib = 1 << 20
	for live, want := range map[int64]int{0: 500, 4 * mib: 500, 16 * mib: 200, 4096 * mib: 100} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d MiB live, GOGC is %d, want %d", live/mib, got, want)
		}
	}
}

func TestOperatorsRuntimeSettingsStay(t *testing.T) {
	t.Setenv("GOGC", "77")
	defer debug.SetGCPercent(debug.SetGCPercent(77))
	tuneCollector(func() int64 { return 0 }, 10<<30)()
	if got := debug.SetGCPercent(77); got != 77 {
		t.Errorf("GOGC has become %d", got)
	}
}
