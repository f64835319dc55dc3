package cli

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// heapFloor is how much garbage may gather however little is live. A broker whose
// consumers keep up holds a few MiB, and would otherwise collect a hundred times a second.
const heapFloor = 16 << 20

// gcPercent returns the GOGC that lets heapFloor more garbage gather than the default does.
func gcPercent(live int64) int {
	const leastHeap = 4 << 20 // the runtime collects no smaller heap, and scales that by GOGC too
	return int(100 + 100*heapFloor/max(live, leastHeap))
}

// heapLimit returns the soft limit for the Go runtime, which keeps garbage from
// taking the process past one and a half times the budget and 256 MiB. The rest
// of that is for the program's text and the store's caches.
//
// Connections and destinations are outside the budget. If they take more, the
// limit gives way rather than have the collector run without pause.
func heapLimit(budget, container, live int64) int64 {
	limit := container / 10 * 9
	if budget > 0 && budget < math.MaxInt64/2 {
		limit = min(limit, max(budget+budget/8*3+128<<20, live+live/8+heapFloor))
	}
	return limit
}

// tuneCollector sets GOGC and GOMEMLIMIT after each collection until stop is called. It leaves alone what the operator has set.
func tuneCollector(budget func() int64, container int64) (stop func()) {
	var (
		mu      sync.Mutex
		stopped bool
		update  func(struct{})
	)
	setPercent, setLimit := runtimeSetting("GOGC", debug.SetGCPercent), runtimeSetting("GOMEMLIMIT", debug.SetMemoryLimit)
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	update = func(struct{}) {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return
		}
		metrics.Read(samples)
		live := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
		setPercent(gcPercent(live))
		setLimit(heapLimit(budget(), container, live))
		runtime.AddCleanup(new(*byte), update, struct{}{}) // runs after the next collection
	}
	update(struct{}{})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		setPercent(100)
		setLimit(math.MaxInt64)
	}
}

// runtimeSetting returns a function that passes each new value to set, unless the environment has the variable.
func runtimeSetting[T int | int64](variable string, set func(T) T) func(T) {
	if os.Getenv(variable) != "" {
		return func(T) {}
	}
	var current T
	return func(value T) {
		if value != current {
			current = value
			set(value) // which stops the world
		}
	}
}
