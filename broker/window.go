package broker

import (
	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/internal/store"
)

// How many bytes of ready messages a lane keeps in memory. A stored message
// costs nothing to let go, and one that must be spilled costs a write.
const (
	idleWindow      = 256 << 10 // stored, with no consumer
	storedWindow    = 4 << 20
	transientWindow = 32 << 20
)

// smallBodiesWindow is how many bytes a queue has in memory before it lets go of
// the bodies of small dispatched messages. That costs a copy of their headers.
const smallBodiesWindow = 8 << 20

// hasRoomLocked reports whether e, about to arrive, may stay in memory.
func (q *queue) hasRoomLocked(l *priorityList, e *entry) bool {
	if l.ready == 0 && !q.readyConsumers.empty() && q.mayPass(e) {
		return true
	}
	window := int64(transientWindow)
	if e.tier == inStore {
		if window = storedWindow; len(q.consumers) == 0 {
			window = idleWindow
		}
	}
	return l.readyBytes < window && !q.pressed() || e.tier == inMemory && !q.maySpill(e)
}

// mayPass reports whether e may go straight to a consumer, and not by way of the disk.
func (q *queue) mayPass(e *entry) bool {
	memory := &q.b.budget.Memory
	return !memory.Exhausted() || int64(e.msg.Size()) <= memory.Share()
}

// pressed reports whether memory is short enough to keep only what consumers ask for.
func (q *queue) pressed() bool {
	return budget.Pressing(q.bytes[inMemory].Load(), q.policy.MemoryLimit) || q.b.budget.Memory.Pressed()
}

// maySpill reports whether a message that is not stored can leave memory now.
func (q *queue) maySpill(e *entry) bool {
	return q.spills() && q.b.budget.Spill.Fits(int64(e.msg.Size()))
}

func (q *queue) spills() bool { return q.policy.Spill && (q.sub == nil || !q.sub.bounded) }

// keepsBodyLocked reports whether e stays whole while its consumer has it.
func (q *queue) keepsBodyLocked(e *entry) bool {
	size := bodyBytes(e.msg)
	if size <= smallBody || e.reportsConsumed() {
		return true
	}
	if e.tier == inMemory && !e.isFinalDelivery() {
		return !q.b.budget.Memory.Pressed() || !q.maySpill(e)
	}
	window := int64(smallBodiesWindow)
	if size >= largeBody {
		window = q.b.budget.Memory.ReadBytes()
	}
	return q.bytes[inMemory].Load() < window && !q.pressed()
}

// isFinalDelivery reports whether nothing can need e's body once it is written:
// it can be neither redelivered nor dead-lettered.
func (e *entry) isFinalDelivery() bool { return e.q.endsWithConsumer() && e.msg.Expiration <= 0 }

// handOverLocked holds a ready entry for a consumer. If the entry gives up its
// body, the returned loan counts that until it is written.
func (q *queue) handOverLocked(e *entry) (l loan) {
	q.holdLocked(e)
	if q.keepsBodyLocked(e) {
		return l
	}
	if e.tier == inMemory && !e.isFinalDelivery() {
		q.spillLocked(e)
	}
	return q.dropBodyLocked(e)
}

// evictLocked lets a ready entry beyond the horizon go cold, if no cursor has
// set it aside.
func (q *queue) evictLocked(e *entry) {
	l := q.listOf(e)
	if e.state != ready || e.wanted > 0 || e.recounted || e.seq <= l.loadedThrough {
		return
	}
	if e.tier == inMemory && !q.maySpill(e) {
		return
	}
	if e.tier == inMemory {
		q.spillLocked(e)
	}
	l.addOnDisk(e)
	l.markInFlight(e)
	q.expelLocked(l, e)
	e.state = onDisk
	q.watchDeadlineLocked(e.deadline) // which may now be in another index
}

// unloadLocked makes cold a held entry that a disk has, and lowers the horizon so
// that the pager reads it again. The caller counts that in pager.unloads.
func (q *queue) unloadLocked(e *entry) {
	l := q.listOf(e)
	q.unflagHeldLocked(e)
	l.loadedThrough = min(l.loadedThrough, e.seq-1)
	l.addOnDisk(e)
	q.expelLocked(l, e)
	for s := range q.pager.scans {
		s.noteRecountLocked(e)
	}
}

func (q *queue) spillLocked(e *entry) {
	batch := store.Batch{Lazy: true}
	if !q.spilled {
		q.spilled = true
		batch.PutQueue(store.Queue{ID: q.id, Kind: store.KindQueue, Destination: q.name})
	}
	e.tier, e.weight = inSpill, diskSize(e.msg)
	q.bytes[inSpill].Add(int64(e.weight))
	s := e.shared
	if s == nil {
		batch.Add(e.msg, e.ref())
		q.b.spillNew(&batch)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spilled == 0 {
		s.spilled = store.BodyID(q.b.next())
		batch.Add(s.msg, s.pin())
	}
	e.body = s.spilled
	batch.Link(e.body, e.refFor(s.msg.Destination))
	q.b.spillNew(&batch)
}

// createSpillPins creates the queue that holds the pins of shared bodies.
func (b *Broker) createSpillPins() store.QueueID {
	id := store.QueueID(b.next())
	batch := store.Batch{Lazy: true}
	batch.PutQueue(store.Queue{ID: id, Kind: store.KindQueue})
	b.spill(&batch, nil)
	return id
}

// adoptLocked brings a cold entry into its lane.
func (q *queue) adoptLocked(l *priorityList, e *entry) {
	e.charge()
	q.admitLocked(l, e)
	l.removeOnDisk(e)
}

// spill is write, for the spill store. Its messages are lost if it fails, and
// the counts with them, so that too rebuilds the broker.
func (b *Broker) spill(batch *store.Batch, done Reply) {
	b.storage.Spill.Commit(batch, b.outcome(done))
}

// spillNew is spill for a batch that takes space.
func (b *Broker) spillNew(batch *store.Batch) {
	size := int64(batch.Len() + store.RefBytes)
	b.budget.Spill.Claim(size)
	b.storage.Spill.Commit(batch, func(err error) {
		b.budget.Spill.Settle(size)
		if err != nil {
			b.fail(err)
		}
	})
}
