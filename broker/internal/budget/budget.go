// Package budget counts the memory and the disk space that a broker's messages take.
//
// Whatever keeps a message, or is about to write one, says so here, and asks here
// whether it may. The package knows bytes and limits, and nothing of queues.
package budget

import (
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/internal/store"
)

// A Budget is one broker's memory, store and spill.
type Budget struct {
	Memory       Memory
	Store, Spill Disk

	freed signal
}

// New returns a budget with limits in bytes. Zero is no limit.
func New(memory, store, spill int64) *Budget {
	b := new(Budget)
	b.Memory.freed = &b.freed
	b.Memory.SetLimit(memory)
	b.Store.freed = &b.freed
	b.Spill.freed = &b.freed
	b.SetDiskLimits(store, spill)
	return b
}

// SetDiskLimits replaces the limits of the store and the spill, and wakes those who wait for space.
func (b *Budget) SetDiskLimits(store, spill int64) {
	b.Store.limit.Store(store)
	b.Spill.limit.Store(spill)
	b.freed.raise()
}

// Attach gives the budget the stores that it counts, which share one disk. Either may be nil.
func (b *Budget) Attach(durable, spill *store.Store) {
	b.Store.contents, b.Store.disk = durable, durable
	b.Spill.contents, b.Spill.disk = spill, durable
	if durable != nil {
		durable.ShareDisk(spill)
	}
}

// Freed returns a channel that is closed when space may next have been freed.
func (b *Budget) Freed() <-chan struct{} { return b.freed.watch() }

// Written tells those who wait that a store has applied a batch, which may have freed space.
func (b *Budget) Written() { b.freed.raise() }

// Over reports whether a limit is reached. Zero is no limit.
func Over(used, limit int64) bool { return limit > 0 && used >= limit }

// A signal wakes all who watch it. Raising it costs one atomic load while nobody does.
type signal struct {
	watched atomic.Bool

	mu     sync.Mutex
	raised chan struct{}
}

func (s *signal) raise() {
	if !s.watched.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watched.Load() {
		s.watched.Store(false)
		close(s.raised)
	}
}

func (s *signal) watch() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.watched.Load() {
		s.watched.Store(true)
		s.raised = make(chan struct{})
	}
	return s.raised
}
