package store

import (
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// A Committer makes batches durable.
type Committer interface {
	// Commit takes the batch's contents, leaving it empty, and never blocks.
	// Batches apply in call order. done, which may be nil, runs in that order on
	// the committer's goroutine once the batch is durable, never inline, and may
	// call Commit. An empty batch is thus a barrier.
	//
	// An error means that the batch may or may not have taken effect, and that
	// all later commits will fail too.
	Commit(b *Batch, done func(error))
	// Writable returns the latest format that batches may need.
	Writable() Format
}

// writeBytes is where a group is cut into several writes that share its
// sync. A write of half a memtable would force a flush.
const writeBytes = 512 << 10

// A batch of hugeBytes is flushed before it is confirmed. Pebble copies it four
// times to flush it, which must not coincide with the copies of the next one.
const hugeBytes = 16 << 20

// Commit implements [Committer].
func (s *Store) Commit(b *Batch, done func(error)) {
	c := commit{log: b.log, done: done}
	b.log = nil
	start := s.inbox.add(c, b.Lazy)
	if start {
		go s.run() // even a closed store answers in order and never inline
	}
}

// Backlog returns the bytes accepted by Commit and not yet applied.
func (s *Store) Backlog() int64 { return s.inbox.backlog.Load() }

// run is the committer goroutine. It syncs commits in groups: a group is what arrived while it
// handled the previous one, and just after.
func (s *Store) run() {
	var group []commit
	for {
		var ok bool
		group, ok = s.inbox.take(group[:0], s.needsCleanup())
		if !ok {
			return
		}
		began := time.Now()
		err := s.commitGroup(group)
		if !s.unlogged() {
			s.inbox.planGather(time.Since(began))
		}
		for _, c := range group {
			switch {
			case c.done == nil:
			case c.late && err == nil:
				c.done(ErrClosed)
			default:
				c.done(err)
			}
		}
		clear(group)
		s.cleanUp()
	}
}

func (s *Store) commitGroup(group []commit) error {
	var size, largest int64
	last := -1
	for i, c := range group {
		if c.log != nil {
			size += int64(len(c.log.bytes))
			largest = max(largest, int64(len(c.log.bytes)))
			if !c.late {
				last = i
			}
		}
	}
	if last >= 0 && s.disk.failure() == nil {
		s.space.beforeWrite(size)
		s.failOn(s.applyGroup(group[:last+1]))
	}
	for _, c := range group {
		if c.log != nil {
			c.log.recycle()
		}
	}
	if largest >= hugeBytes && last >= 0 && s.disk.failure() == nil {
		s.failOn(s.db.Load().Flush())
	}
	s.inbox.backlog.Add(-size)
	return s.disk.failure()
}

func (s *Store) applyGroup(group []commit) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.db.Load() == nil {
		if err := s.openSpill(); err != nil {
			return err
		}
	}
	for _, c := range group {
		if c.log == nil {
			continue
		}
		if c.log.err != nil {
			return c.log.err
		}
		if s.applier.out.Len() >= writeBytes {
			if err := s.write(pebble.NoSync); err != nil {
				return err
			}
		}
		if err := s.applier.apply(c.log.bytes); err != nil {
			return err
		}
		if len(c.log.bytes) >= hugeBytes {
			c.log.bytes = nil // Pebble is about to make its own copies
		}
	}
	if s.unlogged() {
		return s.write(pebble.NoSync)
	}
	if err := s.write(pebble.Sync); err != nil {
		return err
	}
	s.confirmer.record(s.applier.head.progress)
	return nil
}

// write hands Pebble what the applier has gathered, as one atomic batch.
func (s *Store) write(durability *pebble.WriteOptions) error {
	a := s.applier
	a.writeCounters(s.sweeper.note(a.takeFreed()))
	if err := s.raiseFormat(); err != nil {
		return err
	}
	err := a.out.Commit(durability)
	_ = a.out.Close() // fails only if closed twice
	a.out = a.db.NewBatch()
	a.publish()
	s.bytes.Store(a.head.bytes)
	if err != nil {
		return err
	}
	return s.disk.failure()
}

// failOn fails the store for good: after an error the applier is ahead of the disk.
func (s *Store) failOn(err error) {
	if err != nil {
		s.disk.fail(fmt.Errorf("commit: %w", s.explain(err)))
	}
}
