package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	sweepInterval = 5 * time.Second
	// sweepPause is how long a failed compaction holds back the next attempts.
	sweepPause = 30 * time.Second
	// A sweep is due when garbage may be one part in so many of the files.
	busyGarbageParts  = 4
	quietGarbageParts = 32
)

// The sweeper makes disk use follow the live messages.
//
// Pebble compacts when levels grow, and a tombstone hardly makes one grow, so
// consumed messages could stay on disk indefinitely. The sweeper counts what was
// deleted and, when that is a fair share of the files, pushes the tombstones
// down. That is cheap, since bodies lie apart in blob files; Pebble then deletes
// or rewrites those that have become mostly dead. Its timer runs only while
// there are deletions to look into.
type sweeper struct {
	db          *DB
	ctx         context.Context
	cancel      context.CancelFunc
	pausedUntil atomic.Int64 // epoch nanoseconds

	mu      sync.Mutex
	garbage int64       // bytes deleted since the last sweep; many never reached a table
	busy    bool        // some were deleted since the last check
	timer   *time.Timer // not nil while a check is scheduled or under way
}

func (w *sweeper) init(db *DB) {
	w.db = db
	w.ctx, w.cancel = context.WithCancel(context.Background())
}

// NoteDeleted counts deleted bytes, whose disk space is then given back in time. It returns how many
// await that. A caller that stores the number and notes it after a restart loses none.
func (db *DB) NoteDeleted(freed int64) int64 {
	w := &db.sweeper
	w.mu.Lock()
	defer w.mu.Unlock()
	if freed > 0 {
		w.garbage += freed
		w.busy = true
		w.scheduleLocked()
	}
	return w.garbage
}

func (w *sweeper) scheduleLocked() {
	if w.timer == nil && w.ctx.Err() == nil {
		w.timer = time.AfterFunc(sweepInterval, w.check)
	}
}

func (w *sweeper) check() {
	if err := w.db.Acquire(); err != nil {
		return
	}
	defer w.db.Release()
	w.mu.Lock()
	garbage, busy := w.garbage, w.busy
	w.busy = false
	w.mu.Unlock()

	var swept bool
	paused := w.paused()
	if db := w.db.Pebble(); !paused && w.worthSweeping(db.Metrics(), garbage, busy) {
		swept = db.Compact(w.ctx, []byte{0}, []byte{0xff}, true) == nil
		paused = !swept
		if paused {
			w.pause()
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if swept {
		w.garbage -= garbage
	}
	w.timer = nil
	if w.garbage > 0 && (busy || w.busy || paused) {
		w.scheduleLocked()
	}
}

func (w *sweeper) worthSweeping(m *pebble.Metrics, garbage int64, busy bool) bool {
	files := int64(m.Table.Local.LiveSize + m.BlobFiles.LiveSize)
	switch {
	case w.db.opts.DiskFull():
		return garbage > 0
	case files < int64(m.MemTable.Size): // too little to be worth cutting a memtable short
		return false
	case busy:
		return garbage >= files/busyGarbageParts
	default:
		return garbage >= files/quietGarbageParts
	}
}

func (w *sweeper) pause()       { w.pausedUntil.Store(time.Now().Add(sweepPause).UnixNano()) }
func (w *sweeper) paused() bool { return time.Now().UnixNano() < w.pausedUntil.Load() }

func (w *sweeper) stop() {
	w.cancel()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
}
