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

func (s *sweeper) init(db *DB) {
	s.db = db
	s.ctx, s.cancel = context.WithCancel(context.Background())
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

func (s *sweeper) scheduleLocked() {
	if s.timer == nil && s.ctx.Err() == nil {
		s.timer = time.AfterFunc(sweepInterval, s.check)
	}
}

func (s *sweeper) check() {
	if err := s.db.Acquire(); err != nil {
		return
	}
	defer s.db.Release()
	s.mu.Lock()
	garbage, busy := s.garbage, s.busy
	s.busy = false
	s.mu.Unlock()

	var swept bool
	paused := s.paused()
	if db := s.db.Pebble(); !paused && s.worthSweeping(db.Metrics(), garbage, busy) {
		swept = db.Compact(s.ctx, []byte{0}, []byte{0xff}, true) == nil
		paused = !swept
		if paused {
			s.pause()
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if swept {
		s.garbage -= garbage
	}
	s.timer = nil
	if s.garbage > 0 && (busy || s.busy || paused) {
		s.scheduleLocked()
	}
}

func (s *sweeper) worthSweeping(m *pebble.Metrics, garbage int64, busy bool) bool {
	files := int64(m.Table.Local.LiveSize + m.BlobFiles.LiveSize)
	switch {
	case s.db.opts.DiskFull():
		return garbage > 0
	case files < int64(m.MemTable.Size): // too little to be worth cutting a memtable short
		return false
	case busy:
		return garbage >= files/busyGarbageParts
	default:
		return garbage >= files/quietGarbageParts
	}
}

func (s *sweeper) pause()       { s.pausedUntil.Store(time.Now().Add(sweepPause).UnixNano()) }
func (s *sweeper) paused() bool { return time.Now().UnixNano() < s.pausedUntil.Load() }

func (s *sweeper) stop() {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
}
