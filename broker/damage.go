package broker

import (
	"errors"

	"github.com/amqd/amqd/internal/store"
)

// pastDamage reports the damaged messages that a read left out, and removes them
// so that the queue goes on. It returns any other error. A scan that made the
// read must not have ended yet.
func (q *queue) pastDamage(err error) error {
	damage, ok := errors.AsType[*store.DamageError](err)
	if !ok || len(damage.Skipped) == 0 {
		return err
	}
	q.readFailed(err)
	in := inStore
	if damage.Scratch {
		in = inSpill
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	var forget erasure
	for _, r := range damage.Skipped {
		e := &entry{seq: r.Sequence, priority: r.Priority, home: in}
		if !q.isColdLocked(e) {
			continue // it has gone meanwhile, or has a sound copy in memory
		}
		q.laneOf(e).removeCold(e)
		q.waiting--
		q.account(in, -int64(r.Size))
		forget.batches[in].Remove(r)
		forget.outliers[in] = append(forget.outliers[in], e.seq)
	}
	q.eraseLocked(&forget)
	q.settleLocked()
	return nil
}

// isColdLocked reports whether a message that a read came upon is still in the
// queue, and on disk only.
func (q *queue) isColdLocked(read *entry) bool {
	for s := range q.pager.scans {
		if s.currentLocked(read) != read {
			return false
		}
	}
	// Recovery reads without a scan.
	return (&scan{q: q}).currentLocked(read) == read && q.laneOf(read).cold[read.home] > 0
}

// settleLocked frees what an empty queue still counts on disk. Damage can take a
// message's size with it, and only now is that known.
func (q *queue) settleLocked() {
	if q.waiting+q.inFlight > 0 || len(q.arriving) > 0 {
		return
	}
	for _, in := range []home{inSpill, inStore} {
		if left := q.bytes[in].Load(); left != 0 {
			q.account(in, -left)
		}
	}
}
