package broker

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/amqd/amqd/internal/store"
)

// floorEvery is how many removals pass between updates of a queue's stored floor,
// the sequence after which a restart begins to read. It bounds the tombstones read then.
const floorEvery = 4096

// byQueue yields each run of entries that share a queue.
func byQueue(entries []*entry) iter.Seq2[*queue, []*entry] {
	return func(yield func(*queue, []*entry) bool) {
		for len(entries) > 0 {
			n := 1
			for n < len(entries) && entries[n].q == entries[0].q {
				n++
			}
			if !yield(entries[0].q, entries[:n]) {
				return
			}
			entries = entries[n:]
		}
	}
}

// A removalBatch gathers, for each tier, what its store must delete.
type removalBatch struct {
	batches [tiers]store.Batch
	toHide  [tiers][]uint64 // the sequences beyond loadedThrough, for hideUntilDeletedLocked
}

// consume removes in-flight entries that a consumer is done with. alreadyDeleted says
// that the store no longer has them.
func (q *queue) consume(work *Deferred, entries []*entry, alreadyDeleted bool) {
	q.remove(entries, alreadyDeleted)
	for _, e := range entries {
		e.dest.counters.dequeue(work.now() - e.msg.BrokerInTime)
		if e.reportsConsumed() {
			work.report(e.dest.event(Consumed, e.msg))
		}
	}
}

func (e *entry) reportsConsumed() bool {
	return e.dest.reports(Consumed.Mask()) && (e.q.sub == nil || e.q.sub.durable != nil)
}

// reportsConsumed says whether any of q's entries may, so that their messages must be read.
func (q *queue) reportsConsumed() bool {
	return q.b.interestIn(q.name, q.policy())&Consumed.Mask() != 0
}

// remove deletes in-flight entries from this queue.
func (q *queue) remove(entries []*entry, alreadyDeleted bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return
	}
	var removals *removalBatch
	for _, e := range entries {
		l := q.listOf(e)
		q.removeFromListLocked(l, e)
		e.state = gone
		q.inFlight--
		if e.tier == inMemory {
			continue
		}
		for s := range q.pager.scans {
			s.noteGoneLocked(e.seq)
		}
		if removals == nil {
			removals = new(removalBatch)
		}
		q.bytes[e.tier].Add(-int64(e.diskBytes))
		if e.tier == inSpill || !alreadyDeleted {
			removals.batches[e.tier].Remove(e.ref())
		}
		if e.tier == inStore {
			q.removedSinceFloor++
		}
		if e.seq > l.loadedThrough {
			removals.toHide[e.tier] = append(removals.toHide[e.tier], e.seq)
		}
	}
	q.dequeued += int64(len(entries))
	if removals != nil {
		q.writeRemovalsLocked(removals)
	}
	q.resetBytesIfEmptyLocked()
}

func (q *queue) writeRemovalsLocked(removals *removalBatch) {
	if q.removedSinceFloor >= floorEvery {
		q.removedSinceFloor = 0
		removals.batches[inStore].SetFloor(q.id, q.floorLocked())
	}
	for _, in := range []tier{inSpill, inStore} {
		batch, toHide := &removals.batches[in], removals.toHide[in]
		if batch.Empty() && toHide == nil {
			continue
		}
		batch.Lazy = true
		q.b.writeTo(in, batch, q.hideUntilDeletedLocked(toHide))
	}
}

// floorLocked returns a sequence at or below which the queue has no message.
func (q *queue) floorLocked() uint64 {
	floor := q.damaged.below(q.tail)
	for i := range q.lists {
		if l := &q.lists[i]; l.depth() > 0 {
			floor = min(floor, l.floor())
		}
	}
	return floor
}

// A returned entry comes back from a consumer, perhaps having been seen.
type returned struct {
	*entry
	redelivered bool
}

// requeue makes in-flight entries ready again, each in its queue and its old place.
func requeue(work *Deferred, list []returned) {
	slices.SortStableFunc(list, func(a, b returned) int { return cmp.Compare(a.q.id, b.q.id) })
	for len(list) > 0 {
		q := list[0].q
		n := slices.IndexFunc(list, func(r returned) bool { return r.q != q })
		if n < 0 {
			n = len(list)
		}
		q.mu.Lock()
		q.requeueLocked(list[:n])
		q.dispatchLocked(work)
		q.mu.Unlock()
		list = list[n:]
	}
}

func (q *queue) requeueLocked(list []returned) {
	if q.dropped {
		return
	}
	var counts [tiers]store.Batch
	firstUnloaded := uint64(math.MaxUint64)
	for _, r := range list {
		e := r.entry
		if r.redelivered && q.countsRedelivery(e) {
			m := *e.msg
			m.RedeliveryCounter++
			e.msg = &m
			e.countChanged = e.tier != inMemory
			e.flagWrite = 0
			if e.tier != inMemory {
				counts[e.tier].SetRedeliveries(e.ref())
			}
		}
		q.inFlight--
		q.waiting++
		q.watchDeadlineLocked(e.deadline)
		if e.bodyless {
			firstUnloaded = min(firstUnloaded, e.seq)
			q.unloadLocked(e)
		}
	}
	for _, in := range []tier{inSpill, inStore} {
		if batch := &counts[in]; !batch.Empty() {
			batch.Lazy = true
			q.b.writeTo(in, batch, nil)
		}
	}
	if firstUnloaded != math.MaxUint64 {
		q.pager.unloads++
		q.rewindLocked(firstUnloaded - 1)
	}
	for _, r := range list {
		if !r.bodyless {
			q.readyAgainLocked(r.entry)
		}
	}
}

// countsRedelivery reports whether a message that comes back has its count raised.
// A stop is no failed delivery: like a crash, it only sets JMSRedelivered.
func (q *queue) countsRedelivery(e *entry) bool {
	return !q.b.dispatchStopped.Load() || q.policy().FlagRedeliveredAfterCrash && e.msg.RedeliveryCounter == 0
}

func (q *queue) readyAgainLocked(e *entry) {
	l := q.listOf(e)
	l.markReady(e, l.search(e.seq))
	if e.tier == inMemory {
		q.deadlines.add(e)
	}
	for _, qc := range q.consumers {
		qc.reconsiderLocked(e)
	}
	q.evictLocked(e)
}

func (b *Broker) writeTo(in tier, batch *store.Batch, done Reply) {
	if in == inStore {
		b.write(batch, done)
	} else {
		b.spill(batch, done)
	}
}
