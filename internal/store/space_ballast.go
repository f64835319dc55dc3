package store

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	recoveryBallastFile = "BALLAST.start"
	maxBallastBytes     = 32 << 20
)

// The ballast is two preallocated files, which keep space from other programs.
// One is deleted when the disk is nearly full, so that the queues can be
// drained. Whatever filled the disk may take that space too, so the other is
// deleted only to recover the store.
type ballast struct {
	opts   Options
	opened bool // recovery is over

	// The sizes that were last asked for. Asking again for what could not be had would not help.
	running, recovery int64
}

// adjust deletes or restores the files, and returns about how much space that took.
func (b *ballast) adjust(free, reserve int64) (taken int64) {
	size := min(maxBallastBytes, reserve/2)
	if free < reserve/2 {
		b.remove(ballastFile) // it may be from an earlier run
		b.running = 0
	}
	if !b.opened {
		return 0
	}
	// Half of what is free stays for the acknowledgements that will free more.
	if want := min(size, (free+b.recovery)/2); want > b.recovery {
		b.allocate(recoveryBallastFile, want)
		taken = want - b.recovery
		b.recovery = want
	}
	if b.running == 0 && free-taken >= reserve+headroom(reserve)+size {
		b.allocate(ballastFile, size)
		taken += size
		b.running = size
	}
	return taken
}

func (b *ballast) releaseForRecovery() { b.remove(recoveryBallastFile) }

func (b *ballast) remove(name string) {
	_ = b.opts.FS.Remove(b.opts.FS.PathJoin(b.opts.Dir, name)) // it may be gone already
}

func (b *ballast) allocate(name string, size int64) {
	f, err := b.opts.FS.OpenReadWrite(b.opts.FS.PathJoin(b.opts.Dir, name), vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(f.Preallocate(0, size), f.Close())
	}
	if err != nil {
		b.opts.Logger.WithError(err).Infof("the store runs without its %s file", name)
	}
}
