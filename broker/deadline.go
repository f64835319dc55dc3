package broker

import (
	"cmp"
	"container/heap"
	"math"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/store"
)

// expiryGrain spaces a queue's sweeps, so that messages expire in batches.
const expiryGrain = 500 * time.Millisecond

// deadlines finds the messages of a queue that have expired or, at the
// scheduler, are due. The stores index those that they hold, and the heap has
// the ready ones that are only in memory. Nothing is scanned.
type deadlines struct {
	heap     deadlineHeap
	timer    *time.Timer
	next     int64 // the earliest deadline known; zero is none
	sweeping bool
}

func (d *deadlines) add(e *entry) {
	if e.deadline != 0 {
		heap.Push(&d.heap, e)
	}
}

func (d *deadlines) remove(e *entry) {
	if e.heapIndex != 0 {
		heap.Remove(&d.heap, int(e.heapIndex-1))
	}
}

func byDeadline(a, b *entry) int {
	return cmp.Or(cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.seq, b.seq))
}

type deadlineHeap []*entry

func (h deadlineHeap) Len() int           { return len(h) }
func (h deadlineHeap) Less(i, j int) bool { return byDeadline(h[i], h[j]) < 0 }

func (h deadlineHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = int32(i+1), int32(j+1)
}

func (h *deadlineHeap) Push(x any) {
	*h = append(*h, x.(*entry))
	x.(*entry).heapIndex = int32(len(*h))
}

func (h *deadlineHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h, e.heapIndex = nil, (*h)[:last], 0
	return e
}

// watchDeadlineLocked has the queue swept once deadline has passed.
func (q *queue) watchDeadlineLocked(deadline int64) {
	d := &q.deadlines
	if deadline == 0 || d.next != 0 && d.next <= deadline || !q.policy.ExpirySweep || q.dropped {
		return
	}
	if d.next = deadline; d.sweeping {
		return
	}
	// A long wait is cut short, to follow a clock that is set meanwhile.
	wait := time.Duration(min(max(deadline+1-time.Now().UnixMilli(), 0), time.Minute.Milliseconds())) * time.Millisecond
	if !q.isScheduler() {
		wait += expiryGrain
	}
	stopTimer(d.timer)
	d.timer = q.b.after(wait, q.sweep)
}

// sweep disposes of what is past its deadline, and sets the next sweep.
func (q *queue) sweep(t *Turn) {
	q.mu.Lock()
	busy := q.deadlines.sweeping
	if !busy {
		q.deadlines.sweeping, q.deadlines.next = true, 0
	}
	q.mu.Unlock()
	if busy {
		return
	}
	var next int64
	for more := true; more && !q.b.stopping(); {
		next, more = q.sweepBatch(t)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	next = earliest(next, q.deadlines.next)
	q.deadlines.sweeping, q.deadlines.next = false, 0
	q.watchDeadlineLocked(next)
}

func (q *queue) sweepBatch(t *Turn) (next int64, more bool) {
	dispose := q.b.expire
	if q.isScheduler() {
		dispose = q.b.fire
		q.b.firing <- struct{}{}
		defer func() { <-q.b.firing }()
	}
	due, next := q.claimDue(t.now() - 1)
	if len(due) == 0 {
		return next, false
	}
	slices.SortFunc(due, byDeadline)
	return next, t.wait(func(done Reply) { dispose(t, due, done) }) == nil
}

func earliest(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// claimDue holds a batch of the waiting messages with a deadline up to now, and
// returns the earliest deadline that remains.
func (q *queue) claimDue(now int64) (due []*entry, next int64) {
	q.mu.Lock()
	for h := &q.deadlines.heap; len(*h) > 0; {
		e := (*h)[0]
		if e.deadline > now || len(due) == scanCount {
			next = e.deadline
			break
		}
		q.holdLocked(e)
		due = append(due, e)
	}
	s := q.beginScanLocked(nil)
	s.upTo = math.MaxUint64
	q.mu.Unlock()
	defer s.end()

	for _, in := range []home{inSpill, inStore} {
		if q.bytes[in].Load() == 0 {
			continue
		}
		later, err := s.claimStored(in, now, &due)
		if err := q.pastDamage(err); err != nil {
			q.readFailed(err)
			later = now + readRetry.Milliseconds()
		}
		next = earliest(next, later)
	}
	return due, next
}

func (s *scan) claimStored(in home, now int64, due *[]*entry) (next int64, err error) {
	q := s.q
	from, err := q.b.readable(in)
	if err != nil {
		return 0, err
	}
	count, bytes := 0, 0
	return from.Due(q.id, now, func(it store.Item) bool {
		read := q.load(it, in)
		q.mu.Lock()
		defer q.mu.Unlock()
		if e := s.currentLocked(read); e != nil && e.state != held {
			q.holdLocked(e)
			*due = append(*due, e)
			count, bytes = count+1, bytes+e.msg.Size()
		}
		return count < scanCount && bytes < scanBytes
	})
}

// expireLocked reports whether a ready or cold entry has expired, and if so sees to it.
func (q *queue) expireLocked(t *Turn, e *entry) bool {
	if !t.expired(e.msg) {
		return false
	}
	q.holdLocked(e)
	t.later(func(t *Turn) { q.b.expire(t, []*entry{e}, nil) })
	return true
}
