package loadtest

import (
	"math"
	"sync"
	"sync/atomic"
)

// A window keeps producers at most size messages ahead of the slowest recipient, so that a run
// measures a flow and not a growing backlog.
type window struct {
	size    int64
	ledgers []*ledger
	sent    atomic.Int64 // written under mu

	mu     sync.Mutex
	opened sync.Cond
	limit  int64 // sent may rise to it without another look at the ledgers
	closed bool
}

func newWindow(size int64, ledgers []*ledger) *window {
	w := &window{size: size, ledgers: ledgers}
	w.opened.L = &w.mu
	return w
}

// admit waits for room for one more message. It reports false once the window is closed.
func (w *window) admit() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.closed && w.sent.Load() >= w.limit {
		w.limit = w.slowest() + w.size
		if w.sent.Load() >= w.limit {
			w.opened.Wait()
		}
	}
	if !w.closed {
		w.sent.Add(1)
	}
	return !w.closed
}

func (w *window) slowest() int64 {
	least := int64(math.MaxInt64)
	for _, l := range w.ledgers {
		least = min(least, l.arrived.Load())
	}
	return least
}

// advance is told each new count of a ledger. It wakes producers four times a window, since
// waking them for every message would cost more than sending it.
func (w *window) advance(arrived int64) {
	if arrived%max(1, w.size/4) == 0 {
		w.mu.Lock()
		w.opened.Broadcast()
		w.mu.Unlock()
	}
}

func (w *window) close() {
	w.mu.Lock()
	w.closed = true
	w.opened.Broadcast()
	w.mu.Unlock()
}

// outstanding counts the deliveries that are still owed.
func (w *window) outstanding() (owed int64) {
	for _, l := range w.ledgers {
		owed += w.sent.Load() - l.arrived.Load()
	}
	return owed
}
