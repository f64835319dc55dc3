package store

import (
	"cmp"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/group"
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
	// AfterGroup may be called only by a done. It has f run, on the same goroutine,
	// after the done of each batch that became durable at the same time.
	AfterGroup(f func())
	// Writable returns the latest format that batches may need.
	Writable() Format
}

// writeBytes is where a group is cut into several writes that share its
// sync. A write of half a memtable would force a flush.
const writeBytes = 512 << 10

// A batch of hugeBytes is flushed before it is confirmed. Pebble copies it four
// times to flush it, which must not coincide with the copies of the next one.
const hugeBytes = 16 << 20

// gatherSyncs is how many syncs' time a group may wait for the clients of the previous one.
const gatherSyncs = 3

// A commit is a batch that waits for its group. Its Batch is nil if it is only a barrier.
type commit = group.Commit[*batchLog]

func (s *Store) startCommitter() {
	opts := group.Options[*batchLog]{Write: s.commitGroup, Refuse: s.refuseGroup, Background: s.cleanUp}
	if !s.unlogged() {
		opts.GatherFactor = gatherSyncs
	}
	s.committer = group.Start(opts)
}

// Commit implements [Committer].
func (s *Store) Commit(b *Batch, done func(error)) {
	c := commit{Batch: b.log, Bytes: b.Len(), Lazy: b.Lazy, Done: done}
	b.log = nil
	if c.Bytes > 0 {
		backlog := s.backlog.Add(int64(c.Bytes))
		c.Urgent = backlog >= writeBytes
	}
	s.committer.Add(c)
}

// AfterGroup implements [Committer].
func (s *Store) AfterGroup(f func()) { s.committer.AfterGroup(f) }

// Backlog returns the bytes accepted by Commit and not yet applied.
func (s *Store) Backlog() int64 { return s.backlog.Load() }

func (s *Store) commitGroup(commits []commit) error {
	size, largest := measure(commits)
	if size > 0 && s.db.Err() == nil {
		s.space.beforeWrite(size)
		s.db.FailCommit(s.applyGroup(commits)) // after an error the applier is ahead of the disk
	}
	recycle(commits)
	if largest >= hugeBytes && s.db.Err() == nil {
		s.db.FailCommit(s.db.Pebble().Flush())
	}
	s.backlog.Add(-size)
	return s.db.Err()
}

func (s *Store) refuseGroup(commits []commit) error {
	size, _ := measure(commits)
	recycle(commits)
	s.backlog.Add(-size)
	return cmp.Or(s.db.Err(), engine.ErrClosed)
}

func measure(commits []commit) (total, largest int64) {
	for _, c := range commits {
		total += int64(c.Bytes)
		largest = max(largest, int64(c.Bytes))
	}
	return total, largest
}

func recycle(commits []commit) {
	for _, c := range commits {
		if c.Batch != nil {
			c.Batch.recycle()
		}
	}
}

func (s *Store) applyGroup(commits []commit) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.db.Pebble() == nil {
		if err := s.openSpill(); err != nil {
			return err
		}
	}
	for _, c := range commits {
		if c.Batch == nil {
			continue
		}
		if c.Batch.err != nil {
			return c.Batch.err
		}
		if s.applier.out.Len() >= writeBytes {
			if err := s.write(pebble.NoSync); err != nil {
				return err
			}
		}
		if err := s.applier.apply(c.Batch.bytes); err != nil {
			return err
		}
		if len(c.Batch.bytes) >= hugeBytes {
			c.Batch.bytes = nil // Pebble is about to make its own copies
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
	a.writeCounters(s.db.NoteDeleted(a.takeFreed()))
	if err := s.raiseFormat(); err != nil {
		return err
	}
	err := a.out.Commit(durability)
	_ = a.out.Close() // fails only if closed twice
	a.out = a.db.NewBatch()
	a.publish()
	s.publishBytes()
	if err != nil {
		return err
	}
	return s.db.Err()
}
