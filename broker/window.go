package broker

import "github.com/amqd/amqd/internal/store"

// How many bytes of ready messages a lane keeps in memory. A stored message
// costs nothing to let go, and one that must be spilled costs a write.
const (
	idleWindow      = 256 << 10 // stored, with no consumer
	storedWindow    = 4 << 20
	transientWindow = 32 << 20
	refillBelow     = 1 << 20
)

// hasRoomLocked reports whether e, about to arrive, may stay in memory.
func (q *queue) hasRoomLocked(l *lane, e *entry) bool {
	if l.ready == 0 && !q.hungry.empty() || e.home == inMemory && !q.maySpill() {
		return true
	}
	window := int64(transientWindow)
	if e.home == inStore {
		if window = storedWindow; len(q.attachments) == 0 {
			window = idleWindow
		}
	}
	return l.readyBytes < window && !q.pressed()
}

// pressed reports whether memory is short enough to keep only what consumers ask for.
func (q *queue) pressed() bool {
	const percent = 70
	return over(q.bytes[inMemory].Load(), q.policy.MemoryLimit*percent/100) ||
		over(q.b.usage.bytes[inMemory].Load(), q.b.opts.Limits.Memory*percent/100)
}

// maySpill reports whether a message that is not stored can leave memory now.
func (q *queue) maySpill() bool {
	return (q.sub == nil || !q.sub.bounded) && q.b.maySpill(q.policy)
}

func (b *Broker) maySpill(p *Policy) bool {
	return p.Spill && b.storage.Spill != nil && b.storage.Spill.Full() == nil && b.storage.Store.Full() == nil &&
		!over(b.usage.bytes[inSpill].Load(), b.opts.Limits.Spill)
}

// evictLocked lets a ready entry beyond the horizon go cold, if no cursor has
// set it aside.
func (q *queue) evictLocked(e *entry) {
	l := q.laneOf(e)
	if e.state != ready || e.wanted > 0 || e.recounted || e.seq <= l.horizon {
		return
	}
	if e.home == inMemory && !q.maySpill() {
		return
	}
	if e.home == inMemory {
		q.spillLocked(e)
	}
	l.addCold(e)
	l.markHeld(e)
	q.expelLocked(l, e)
	e.state, e.sharers = cold, nil
}

func (q *queue) spillLocked(e *entry) {
	var batch store.Batch
	if !q.spilled {
		q.spilled = true
		batch.PutQueue(store.Queue{ID: q.id, Kind: store.KindQueue, Destination: q.name})
	}
	e.home, e.weight = inSpill, diskWeight(e.msg, 1)
	batch.Add(e.msg, e.ref())
	batch.Lazy = true
	q.account(inSpill, int64(e.weight))
	q.b.spill(&batch, nil)
}

// adoptLocked brings a cold entry into its lane.
func (q *queue) adoptLocked(l *lane, e *entry) {
	q.admitLocked(l, e)
	l.removeCold(e)
}

// spill is write, for the spill store. Its messages are lost if it fails, and
// the counts with them, so that too rebuilds the broker.
func (b *Broker) spill(batch *store.Batch, done Reply) {
	b.storage.Spill.Commit(batch, b.outcome(done))
}
