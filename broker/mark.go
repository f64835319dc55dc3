package broker

import (
	"time"

	"github.com/amqd/amqd/internal/store"
)

const (
	// The mark is moved markStride sequences, or markSlots messages, at a time.
	markStride = 4096
	markSlots  = 1024
	// markLinger keeps the mark for consumers that come and go.
	markLinger = time.Second
)

// A deliveryMark is a stored promise that no message beyond it was dispatched.
// After a crash the messages up to it are flagged as redelivered, so dispatch
// itself writes nothing. It is moved ahead of need, and cleared when the last
// consumer has left and each message's own count is exact.
type deliveryMark struct {
	durable uint64
	asked   uint64
	clears  int // outdates the answers to earlier requests
	timer   *time.Timer
}

// mayDispatchLocked reports whether e is within the mark, and keeps the mark ahead of it.
func (q *queue) mayDispatchLocked(e *entry) bool {
	if e.home != inStore || !q.policy.FlagRedeliveredAfterCrash {
		return true
	}
	if e.seq+markStride/2 > q.mark.asked {
		l := q.laneOf(e)
		ahead := l.slots[min(l.search(e.seq)+markSlots, len(l.slots)-1)].seq
		q.moveMarkLocked(max(e.seq+markStride, ahead))
	}
	return e.seq <= q.mark.durable
}

// anticipateLocked lets the mark share the sync of a message that is about to
// be stored, so that its dispatch need not wait for another.
func (q *queue) anticipateLocked(e *entry) {
	switch {
	case len(q.attachments) == 0 && q.inFlight == 0:
		q.clearMarkLocked()
	case q.policy.FlagRedeliveredAfterCrash && !q.hungry.empty() && q.waiting < markSlots && e.seq+markStride/2 > q.mark.asked:
		q.moveMarkLocked(e.seq + markStride)
	}
}

func (q *queue) moveMarkLocked(to uint64) {
	q.mark.asked = to
	clears := q.mark.clears
	var batch store.Batch
	batch.SetDeliveryMark(q.id, to)
	q.b.write(&batch, func(t *Turn, err error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		if err == nil && clears == q.mark.clears {
			q.mark.durable = to
			q.dispatchLocked(t)
		}
	})
}

// clearMarkSoonLocked is called when the last consumer has left.
func (q *queue) clearMarkSoonLocked() {
	if q.mark.asked <= q.suspect || q.mark.timer != nil {
		return
	}
	q.mark.timer = q.b.after(markLinger, func(*Turn) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.mark.timer = nil
		q.clearMarkLocked()
	})
}

// clearMarkLocked takes the mark of a queue without consumers back as far as it
// can go: to what a transaction still holds, and what an earlier crash left in doubt.
func (q *queue) clearMarkLocked() {
	if q.mark.asked <= q.suspect || len(q.attachments) > 0 || q.dropped {
		return
	}
	to := max(q.suspect, min(q.newestHeldLocked(), q.mark.durable))
	q.mark.asked, q.mark.durable = to, to
	q.mark.clears++
	var batch store.Batch
	batch.SetDeliveryMark(q.id, to)
	q.b.write(&batch, nil)
}

func (q *queue) newestHeldLocked() (newest uint64) {
	for i := 0; i < len(q.lanes) && q.inFlight > 0; i++ {
		for _, s := range q.lanes[i].slots {
			if s.entry != nil && s.entry.state == held {
				newest = max(newest, s.seq)
			}
		}
	}
	return newest
}
