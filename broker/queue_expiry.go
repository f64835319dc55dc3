package broker

import (
	"cmp"
	"container/heap"
	"math"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/store"
)

// sweepDelay spaces a queue's sweeps, so that messages expire in batches.
const sweepDelay = 500 * time.Millisecond

// deadlines finds the messages of a queue that have expired or, at the
// scheduler, are due. The stores index those that they hold, and the heap has
// the ready ones that are only in memory. Nothing is scanned.
type deadlines struct {
	heap     deadlineHeap
	timer    *time.Timer
	next     int64 // the earliest deadline known; zero is none
	sweeping bool
	// No message that waits on disk has a deadline before from. A sweep starts there, and so skips those in flight.
	from int64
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
	(*h)[last] = nil
	*h = (*h)[:last]
	e.heapIndex = 0
	return e
}

// watchDeadlineLocked has the queue swept once deadline has passed.
func (q *queue) watchDeadlineLocked(deadline int64) {
	d := &q.deadlines
	if deadline == 0 {
		return
	}
	d.from = min(d.from, deadline)
	alreadyWatched := d.next != 0 && d.next <= deadline
	if alreadyWatched || !q.policy().ExpirySweep || q.dropped {
		return
	}
	d.next = deadline
	if d.sweeping {
		return
	}
	// A long wait is cut short, to follow a clock that is set meanwhile.
	leftMillis := max(deadline+1-time.Now().UnixMilli(), 0)
	wait := time.Duration(min(leftMillis, time.Minute.Milliseconds())) * time.Millisecond
	if !q.isScheduler() {
		wait += sweepDelay
	}
	stopTimer(d.timer)
	d.timer = q.b.after(wait, q.sweep)
}

// restartSweepsLocked follows a change of the policy's ExpirySweep. No deadline was
// watched while that was off, so a first sweep has to find the earliest.
func (q *queue) restartSweepsLocked() {
	const longAgo = 1
	stopTimer(q.deadlines.timer)
	q.deadlines.next = 0
	q.watchDeadlineLocked(longAgo)
}

// sweep disposes of what is past its deadline, and sets the next sweep.
func (q *queue) sweep(work *Deferred) {
	q.mu.Lock()
	busy := q.deadlines.sweeping
	if !busy {
		q.deadlines.sweeping = true
	}
	q.mu.Unlock()
	if busy {
		return
	}
	began := time.Now().UnixMilli()
	var next int64
	for more := true; more && !q.b.stopping(); {
		q.mu.Lock()
		q.deadlines.next = 0 // the batch will find whatever has been watched so far
		q.mu.Unlock()
		next, more = q.sweepBatch(work)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	next = earliest(next, q.deadlines.next)
	q.deadlines.sweeping = false
	q.deadlines.next = 0
	if next != 0 && next < began { // it waits for space
		next = time.Now().Add(memoryRetry).UnixMilli()
	}
	q.watchDeadlineLocked(next)
}

func (q *queue) sweepBatch(work *Deferred) (next int64, more bool) {
	isReady, add, running := q.b.mayExpire, q.b.expire, q.b.sweeps
	if q.isScheduler() {
		isReady, add, running = q.b.mayFire, q.b.fire, q.b.schedulerLock
	}
	running <- struct{}{}
	defer func() { <-running }()
	if q.b.stopping() {
		return 0, false
	}
	work.nowMilli = 0
	due, next := q.claimDue(work.now() - 1)
	if len(due) == 0 {
		return next, false
	}
	slices.SortFunc(due, byDeadline)
	moves := make([]move, len(due))
	for i, e := range due {
		moves[i] = move{e, isReady, add}
	}
	left, err := q.makeMoves(work, moves)
	requeueMoves(work, left)
	work.Flush()
	return next, err == nil && len(left) < len(moves)
}

func earliest(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// claimDue marks as in flight a batch of the waiting messages with a deadline up to
// now. It returns them, and the earliest deadline that remains.
func (q *queue) claimDue(now int64) (due []*entry, next int64) {
	q.mu.Lock()
	for h := &q.deadlines.heap; len(*h) > 0; {
		e := (*h)[0]
		if e.deadline > now || len(due) == scanCount {
			next = e.deadline
			break
		}
		q.markInFlightLocked(e)
		due = append(due, e)
	}
	s := q.beginScanLocked(nil)
	s.upTo = math.MaxUint64
	r := &dueRead{scan: s, period: store.Period{Queue: q.id, From: q.deadlines.from, To: now}, unloads: q.pager.unloads}
	mustSync := r.unloads != q.pager.syncedUnloads
	q.deadlines.from = now + 1
	q.mu.Unlock()
	defer s.Close()

	for _, in := range []tier{inSpill, inStore} {
		if q.bytes[in].Load() == 0 {
			continue
		}
		later, err := r.claim(in, mustSync)
		err = q.setAsideDamaged(err)
		q.mu.Lock()
		if err != nil || r.outdated {
			later = r.period.From
		}
		if later != 0 || err != nil || r.outdated {
			q.deadlines.from = min(q.deadlines.from, later)
		}
		q.mu.Unlock()
		switch {
		case err != nil:
			q.b.readFailed(q.name, err)
			later = now + readRetry.Milliseconds()
		case r.outdated:
			later = now
		}
		next = earliest(next, later)
	}
	return append(due, r.claimed...), next
}

// A dueRead is the store.Filter that reads what is due, and not in flight already.
type dueRead struct {
	*scan
	period   store.Period
	unloads  int
	outdated bool // loadedThrough was lowered meanwhile, so what it reads may be gone
	claimed  []*entry
}

// claim marks as in flight a batch from one store, and returns the first deadline that it did not reach.
func (r *dueRead) claim(in tier, mustSync bool) (next int64, err error) {
	q := r.q
	if mustSync {
		if err := q.awaitRemovals(r.unloads); err != nil {
			return 0, err
		}
	}
	from, err := q.b.readable(in)
	if err != nil {
		return 0, err
	}
	r.read.q = q
	r.period.Filter = r
	r.read.begin()
	defer r.read.finish()
	return from.Due(r.period, func(it store.Item) bool {
		read := q.load(it, in)
		q.mu.Lock()
		defer q.mu.Unlock()
		r.outdated = q.pager.unloads != r.unloads
		if e := r.findLocked(read); e != nil && e.state != inFlight && !r.outdated {
			q.markInFlightLocked(e)
			r.claimed = append(r.claimed, e)
		}
		return !r.outdated
	})
}

// Skips implements store.Filter.
func (r *dueRead) Skips(priority uint8, seq uint64) bool {
	r.q.mu.Lock()
	defer r.q.mu.Unlock()
	e := r.findLocked(&entry{seq: seq, priority: priority})
	return e == nil || e.state == inFlight
}

// Admit implements store.Filter.
func (r *dueRead) Admit(seq uint64, size int) bool { return r.read.Admit(seq, size) }

// expireIfDueLocked starts to remove a ready or on-disk entry if it has expired, and
// reports whether it did. The entry is in flight from then on.
func (q *queue) expireIfDueLocked(work *Deferred, e *entry) bool {
	if !work.expired(e.msg) {
		return false
	}
	q.markInFlightLocked(e)
	if e.tier != inMemory || e.leavesDeadLetter(&e.dest.policy().DeadLetter) {
		q.moveSoonLocked(move{e, q.b.mayExpire, q.b.expire})
		return true
	}
	work.later(func(work *Deferred) {
		ch := &change{b: q.b, atomic: true}
		q.b.expire(work, ch, e)
		ch.commit(work, nil)
	})
	return true
}
