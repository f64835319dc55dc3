package store

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"
)

// ErrDiskFull is wrapped by the error that [Store.Full] returns.
var ErrDiskFull = errors.New("the disk is full")

const (
	defaultReserveBytes = 256 << 20
	maxBallastBytes     = 32 << 20

	// Free space is measured before a write, once this much has passed or been
	// written. Only while the disk is full is it also measured on a timer.
	spaceCheckInterval = time.Second
	spaceCheckBytes    = 1 << 20
)

// Full returns an error while free disk space is below the reserve, and nil once
// it is back. The caller should refuse new messages meanwhile. Commits are not
// refused: the reserve is there for the acks and compactions that free space.
func (s *Store) Full() error { return cmp.Or(s.FullHere(), loadError(&s.space.elsewhere)) }

// FullHere is Full without what [Store.SetFullElsewhere] has added.
func (s *Store) FullHere() error { return loadError(&s.space.full) }

// SetFullElsewhere tells Full of another copy's disk. Nil means that all have room.
func (s *Store) SetFullElsewhere(err error) { s.space.elsewhere.Store(&err) }

func loadError(p *atomic.Pointer[error]) error {
	if err := p.Load(); err != nil {
		return *err
	}
	return nil
}

// FreeSpace returns the bytes available on the store's disk, and the disk's size.
func (s *Store) FreeSpace() (free, total int64, err error) { return s.space.measure() }

// A spaceWatch keeps the reserve. In case something else fills the disk, it also
// keeps a ballast file, whose deletion makes room to drain the queues.
type spaceWatch struct {
	opts        Options
	keepBallast bool
	full        atomic.Pointer[error]
	elsewhere   atomic.Pointer[error]

	mu         sync.Mutex
	checked    time.Time
	written    int64 // since checked
	hasBallast bool
	timer      *time.Timer
	stopped    bool
}

func (w *spaceWatch) init(opts Options, keepBallast bool) { w.opts, w.keepBallast = opts, keepBallast }

func (w *spaceWatch) measure() (free, total int64, err error) {
	usage, err := w.opts.FS.GetDiskUsage(w.opts.Dir)
	return int64(usage.AvailBytes), int64(usage.TotalBytes), err
}

func (w *spaceWatch) beforeWrite(size int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.written += size; w.written >= spaceCheckBytes || time.Since(w.checked) >= spaceCheckInterval {
		w.checkLocked()
	}
}

func (w *spaceWatch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.checkLocked()
	}
}

func (w *spaceWatch) checkLocked() {
	w.checked, w.written = time.Now(), 0
	if free, total, err := w.measure(); err == nil && total > 0 { // some disks cannot say
		reserve := cmp.Or(w.opts.ReserveBytes, min(defaultReserveBytes, total/8))
		w.judgeLocked(free, reserve)
		if w.keepBallast {
			w.trimBallastLocked(free, reserve)
		}
	}
	switch {
	case w.full.Load() == nil:
	case w.timer == nil:
		w.timer = time.AfterFunc(spaceCheckInterval, w.check)
	default:
		w.timer.Reset(spaceCheckInterval)
	}
}

func (w *spaceWatch) judgeLocked(free, reserve int64) {
	if free >= reserve {
		if w.full.Swap(nil) != nil {
			w.opts.Logger.Infof("the disk of %s has room again", w.opts.Dir)
		}
		return
	}
	err := fmt.Errorf("%w: %s has %s free, below the reserve of %s; consume messages or free disk space",
		ErrDiskFull, w.opts.Dir, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(reserve)))
	if w.full.Swap(&err) == nil {
		w.opts.Logger.Warn(err)
	}
}

// trimBallastLocked drops or restores the ballast, at levels where neither
// changes whether the disk counts as full.
func (w *spaceWatch) trimBallastLocked(free, reserve int64) {
	disk := w.opts.FS
	path, size := disk.PathJoin(w.opts.Dir, ballastFile), min(maxBallastBytes, reserve/2)
	switch {
	case free < reserve/2:
		_ = disk.Remove(path) // it may be gone already, or be from an earlier run
		w.hasBallast = false
	case free >= reserve+size && !w.hasBallast:
		w.hasBallast = true // where it cannot be had, asking again will not help
		f, err := disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
		if err == nil {
			err = errors.Join(f.Preallocate(0, size), f.Close())
		}
		if err != nil {
			w.opts.Logger.WithError(err).Info("the store runs without a ballast file")
		}
	}
}

func (w *spaceWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	if w.timer != nil {
		w.timer.Stop()
	}
}
