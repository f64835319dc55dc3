package store

import (
	"fmt"
	"sync"
	"sync/atomic"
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
}

const (
	// lazyDelay leaves half of a lazy batch's 10 ms for the sync.
	lazyDelay = 5 * time.Millisecond
	// writeBytes is where a group is cut into several writes that share its
	// sync. A write of half a memtable would force a flush.
	writeBytes = 512 << 10
)

type commit struct {
	log  *batchLog // nil for a barrier
	done func(error)
	late bool // it came after Close
}

// An inbox holds the commits that wait for the committer.
type inbox struct {
	backlog atomic.Int64
	wake    chan struct{}
	stopped sync.WaitGroup

	mu      sync.Mutex
	waiting []commit
	urgent  bool // something in waiting must not be delayed
	closed  bool
	running bool // a goroutine will see what is added to waiting
}

// Commit implements [Committer].
func (s *Store) Commit(b *Batch, done func(error)) {
	in := &s.inbox
	c, urgent := commit{log: b.log, done: done}, !b.Lazy
	b.log = nil
	if c.log != nil && in.backlog.Add(int64(len(c.log.bytes))) >= writeBytes {
		urgent = true
	}

	in.mu.Lock()
	defer in.mu.Unlock()
	c.late = in.closed
	in.waiting = append(in.waiting, c)
	if len(in.waiting) == 1 || urgent && !in.urgent {
		in.signal()
	}
	in.urgent = in.urgent || urgent
	if !in.running {
		// Even a closed store answers in order and never inline.
		in.running = true
		go s.run()
	}
}

// Backlog returns the bytes accepted by Commit and not yet applied.
func (s *Store) Backlog() int64 { return s.inbox.backlog.Load() }

func (in *inbox) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *inbox) close() {
	in.mu.Lock()
	in.closed = true
	in.mu.Unlock()
	in.signal()
	in.stopped.Wait()
}

// take waits for the next group, and swaps it for the empty slice spare. With
// chores to do it waits for nothing. It returns false when the committer is to stop.
func (in *inbox) take(spare []commit, chores bool) ([]commit, bool) {
	var patience <-chan time.Time
	for due := chores; ; {
		in.mu.Lock()
		group := in.waiting
		if in.closed && len(group) == 0 {
			in.running = false
			in.mu.Unlock()
			return nil, false
		}
		if due || in.urgent || in.closed {
			in.waiting, in.urgent = spare, false
			in.mu.Unlock()
			return group, true
		}
		in.mu.Unlock()

		if len(group) > 0 && patience == nil {
			patience = time.After(lazyDelay)
		}
		select {
		case <-in.wake:
		case <-patience:
			due = true
		}
	}
}

// run is the committer. A group is whatever arrived while it handled the last.
func (s *Store) run() {
	var group []commit
	for {
		var ok bool
		if group, ok = s.inbox.take(group[:0], s.hasChores()); !ok {
			return
		}
		err := s.commitGroup(group)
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
		s.doChores()
	}
}

func (s *Store) commitGroup(group []commit) error {
	var size int64
	last := -1
	for i, c := range group {
		if c.log != nil {
			size += int64(len(c.log.bytes))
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
		if s.ledger.out.Len() >= writeBytes {
			if err := s.write(pebble.NoSync); err != nil {
				return err
			}
		}
		if err := s.ledger.apply(c.log.bytes); err != nil {
			return err
		}
	}
	if s.unlogged() {
		return s.write(pebble.NoSync)
	}
	return s.write(pebble.Sync)
}

// write hands Pebble what the ledger has gathered, as one atomic batch.
func (s *Store) write(durability *pebble.WriteOptions) error {
	l := s.ledger
	l.seal(s.sweeper.note(l.takeFreed()))
	err := l.out.Commit(durability)
	_ = l.out.Close() // fails only if closed twice
	l.out = l.db.NewBatch()
	l.publish()
	if err != nil {
		return err
	}
	return s.disk.failure()
}

// failOn fails the store for good: after an error the ledger is ahead of the disk.
func (s *Store) failOn(err error) {
	if err != nil {
		s.disk.trip(fmt.Errorf("commit: %w", s.explain(err)))
	}
}
