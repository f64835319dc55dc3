package store

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
)

// refsPerChore bounds how long clearing a dropped queue delays the next commit.
const refsPerChore = 256

// A droppedShelf is what remains of a dropped queue whose refs share bodies.
// Each must be read to release its body, which for a deep queue takes too long
// for one commit, so the committer does it between groups.
type droppedShelf struct {
	shelf  shelf
	resume []byte // the first key not yet released
}

func (l *ledger) dropQueue(id QueueID) {
	q := l.catalog.queues[id]
	if q == nil {
		return
	}
	l.catalog.mu.Lock()
	delete(l.catalog.queues, id)
	l.catalog.mu.Unlock()
	q.dropped = true
	l.delete(numberKey(l.key, prefixQueue, id))
	l.delete(numberKey(l.key, prefixCounters, id))

	var entries int64
	for _, ln := range q.lanes {
		entries += ln.count
		if ln.id != deadlineLane {
			l.head.progress.removed += uint64(ln.count)
		}
	}
	l.freed += entries * RefBytes
	if q.shared == 0 {
		l.freed += q.bytes
		l.head.bytes -= q.bytes
	}
	switch {
	case q.shared > 0:
		d := droppedShelf{q.shelf, laneKey(nil, q.shelf, 0)}
		l.dropped = append(l.dropped, d)
		l.set(numberKey(l.key, prefixDropped, d.shelf), d.resume)
	case entries > 0 || q.redeliveredUpTo > 0:
		// Range tombstones slow every read until they are flushed, so an empty
		// queue gets none.
		l.clearShelf(q.shelf)
	}
}

func (l *ledger) clearShelf(s shelf) {
	l.deleteRange(numberKey(nil, prefixShelf, s), numberKey(nil, prefixShelf, s+1))
}

func (s *Store) hasChores() bool {
	s.writeMu.Lock()
	some := len(s.ledger.dropped) > 0
	s.writeMu.Unlock()
	if !some {
		return false
	}
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	return !s.inbox.closed && s.disk.failure() == nil
}

// doChores needs no sync: a step lost in a crash is simply taken again.
func (s *Store) doChores() {
	if !s.hasChores() {
		return
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	err := s.ledger.releaseDropped()
	if err == nil {
		err = s.write(pebble.NoSync)
	}
	s.failOn(err)
}

// releaseDropped takes one step in clearing the oldest dropped shelf.
func (l *ledger) releaseDropped() error {
	d := &l.dropped[0]
	next, err := l.releaseRefs(d.resume, laneKey(nil, d.shelf, deadlineLane))
	if err != nil && !isDamage(err) { // damage costs only the space of the bodies
		return err
	}
	l.freeUnheldBodies()
	key := numberKey(l.key, prefixDropped, d.shelf)
	if next != nil {
		d.resume = next
		l.set(key, next)
		return nil
	}
	l.delete(key)
	l.clearShelf(d.shelf)
	l.dropped = l.dropped[1:]
	return nil
}

// releaseRefs returns the key to go on from, or nil at the end.
func (l *ledger) releaseRefs(from, to []byte) ([]byte, error) {
	it, err := l.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return nil, err
	}
	defer it.Close()
	for n, ok := 0, it.First(); ok; n, ok = n+1, it.Next() {
		if n == refsPerChore {
			return bytes.Clone(it.Key()), nil
		}
		if !isRefKey(it.Key()) {
			continue
		}
		value, err := it.ValueAndErr()
		if err != nil {
			return nil, err
		}
		var r Ref
		d := decoder{rest: value}
		d.refDetails(&r)
		l.head.bytes -= r.cost()
		if r.Body == 0 {
			l.freed += int64(r.Size)
		} else if err := l.releaseBody(r.Body); err != nil {
			return nil, err
		}
	}
	return nil, it.Error()
}
