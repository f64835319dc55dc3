package loadtest

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/internal/ledger"
)

// A window keeps producers at most size messages ahead of the slowest recipient, so that a run
// measures a flow and not a growing backlog.
type window struct {
	size       int64
	recipients []*recipient
	sent       atomic.Int64 // written under mu

	mu     sync.Mutex
	opened sync.Cond
	limit  int64 // sent may rise to it without another look at the recipients
	closed bool
}

// A recipient must get each message once: all the consumers of a queue together, or one subscriber of a topic.
type recipient struct {
	ledgers []ledger.Ledger // by producer
	arrived atomic.Int64    // distinct messages
}

func newWindow(size int64, recipients []*recipient) *window {
	w := &window{size: size, recipients: recipients}
	w.opened.L = &w.mu
	return w
}

// acquire waits for room for one more message. It reports false once the window is closed.
func (w *window) acquire() bool {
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
	for _, r := range w.recipients {
		least = min(least, r.arrived.Load())
	}
	return least
}

// advance is told each new count of a recipient. It wakes producers four times a window, since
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
	for _, r := range w.recipients {
		owed += w.sent.Load() - r.arrived.Load()
	}
	return owed
}
