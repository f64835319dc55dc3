package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// compactionRetryDelay is how long no compaction starts after one has failed.
const compactionRetryDelay = time.Second

// compactions decides when Pebble may compact: one at a time, not before the
// files have been checked, not at once after a failure, which Pebble would retry
// in a busy loop, and never after the store has failed or begun to close.
type compactions struct {
	// This is Pebble's default, less a ticker that wakes ten times a second to see
	// if the limit rose. Only resume raises it.
	*pebble.ConcurrencyLimitScheduler
	disk    *guard
	lastErr atomic.Pointer[error] // of the one that ended last

	mu      sync.Mutex
	allowed bool
	timer   *time.Timer
}

func (c *compactions) init(disk *guard) {
	c.ConcurrencyLimitScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	c.disk = disk
}

// Register implements [pebble.CompactionScheduler].
func (c *compactions) Register(goroutines int, db pebble.DBForCompaction) {
	c.ConcurrencyLimitScheduler.Register(goroutines, limitedDB{db, c})
}

// Unregister implements [pebble.CompactionScheduler].
func (c *compactions) Unregister() {
	c.ConcurrencyLimitScheduler.Unregister()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *compactions) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.allowed {
		c.allowed = false
		c.timer = time.AfterFunc(compactionRetryDelay, c.resume)
	}
}

func (c *compactions) resume() {
	c.mu.Lock()
	c.allowed = true
	c.mu.Unlock()
	if granted, handle := c.TrySchedule(); granted {
		handle.Done() // gives the permit to a compaction that waits
	}
}

type limitedDB struct {
	pebble.DBForCompaction
	compactions *compactions
}

func (db limitedDB) GetAllowedWithoutPermission() int {
	c := db.compactions
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.allowed || c.disk.compactionsStopped() {
		return 0
	}
	return 1
}

func loadError(p *atomic.Pointer[error]) error {
	if err := p.Load(); err != nil {
		return *err
	}
	return nil
}
