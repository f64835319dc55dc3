package store

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/internal/store/engine"
)

// refsPerCleanup bounds how long clearing a dropped queue delays the next commit.
const refsPerCleanup = 256

// A droppedQueue is what remains of a dropped queue whose refs share bodies.
// Each must be read to release its body, which for a deep queue takes too long
// for one commit, so the committer does it between groups.
type droppedQueue struct {
	keyPrefix keyPrefix
	resume    []byte // the first key not yet released
}

// dropQueue deletes a queue with its messages. If it has shared bodies, releaseDropped
// clears it in steps, since each body's count must be lowered.
func (a *applier) dropQueue(id QueueID) {
	q := a.catalog.queues[id]
	if q == nil {
		return
	}
	a.catalog.mu.Lock()
	delete(a.catalog.queues, id)
	a.catalog.mu.Unlock()
	q.dropped = true
	if q.isHistory() { // which is dropped only when it is empty
		delete(a.histories, q.record.Destination)
	}
	a.delete(numberKey(a.key, prefixQueue, id))
	a.delete(numberKey(a.key, prefixCounters, id))

	var entries int64
	for _, kr := range q.keyRanges {
		entries += kr.count
		if kr.id != deadlineKeyRange {
			a.head.progress.removed += uint64(kr.count)
		}
	}
	a.freed += entries * RefBytes
	if q.shared == 0 {
		a.freed += q.bytes
		a.head.bytes -= q.bytes
	}
	switch {
	case q.shared > 0:
		d := droppedQueue{q.keyPrefix, keyRangeStart(nil, q.keyPrefix, 0)}
		a.dropped = append(a.dropped, d)
		a.set(numberKey(a.key, prefixDropped, d.keyPrefix), d.resume)
	case entries > 0 || q.redeliveredUpTo > 0:
		// Range tombstones slow every read until they are flushed, so an empty
		// queue gets none.
		a.clearKeyPrefix(q.keyPrefix)
	}
}

func (a *applier) clearKeyPrefix(prefix keyPrefix) {
	a.deleteRange(numberKey(nil, prefixMessages, prefix), numberKey(nil, prefixMessages, prefix+1))
}

// cleanUp clears a part of a dropped queue, and reports whether more is left. It needs no sync: a
// step lost in a crash is taken again.
func (s *Store) cleanUp() (more bool) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if len(s.applier.dropped) == 0 || s.db.Err() != nil {
		return false
	}
	err := s.applier.releaseDropped()
	if err == nil {
		err = s.write(pebble.NoSync)
	}
	s.db.FailCommit(err)
	return len(s.applier.dropped) > 0
}

// releaseDropped takes one step in clearing the oldest dropped queue.
func (a *applier) releaseDropped() error {
	d := &a.dropped[0]
	next, err := a.releaseRefs(d.resume, keyRangeStart(nil, d.keyPrefix, deadlineKeyRange))
	if err != nil && !engine.IsDamage(err) { // damage costs only the space of the bodies
		return err
	}
	a.freeUnreferencedBodies()
	key := numberKey(a.key, prefixDropped, d.keyPrefix)
	if next != nil {
		d.resume = next
		a.set(key, next)
		return nil
	}
	a.delete(key)
	a.clearKeyPrefix(d.keyPrefix)
	a.dropped = a.dropped[1:]
	return nil
}

// releaseRefs returns the key to go on from, or nil at the end.
func (a *applier) releaseRefs(from, to []byte) ([]byte, error) {
	it, err := a.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return nil, err
	}
	defer it.Close()
	a.bodies.reader.begin()
	defer a.bodies.reader.end()
	for n, ok := 0, it.First(); ok; n, ok = n+1, it.Next() {
		if n == refsPerCleanup {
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
		a.head.bytes -= r.cost()
		if r.Body == 0 {
			a.freed += int64(r.Size)
		} else if err := a.releaseBody(r.Body, false); err != nil {
			return nil, err
		}
	}
	return nil, it.Error()
}
