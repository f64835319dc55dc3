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

// raiseHeapFloor applies heapFloor until release is called, unless the operator has set
// GOGC. The ballast is never touched, and so takes no memory itself.
func raiseHeapFloor() (release func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	ballast := make([]byte, heapFloor)
	return func() { runtime.KeepAlive(ballast) }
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

// limitHeap sets the limit after each collection until stop is called, unless the operator has set one.
func limitHeap(budget func() int64, container int64) (stop func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	var (
		mu      sync.Mutex
		stopped bool
		current int64
		update  func(struct{})
	)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	update = func(struct{}) {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return
		}
		metrics.Read(live)
		if limit := heapLimit(budget(), container, int64(live[0].Value.Uint64()+live[1].Value.Uint64())); limit != current {
			current = limit
			debug.SetMemoryLimit(limit) // which stops the world
		}
		runtime.AddCleanup(new(*byte), update, struct{}{}) // runs after the next collection
	}
	update(struct{}{})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		debug.SetMemoryLimit(math.MaxInt64)
	}
}
