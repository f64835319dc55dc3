package broker

import (
	"fmt"
	"time"
)

// reclaimInterval spaces the walks over all queues while memory is short.
const reclaimInterval = time.Second

// reclaimSoon is called by whoever may suffer from a lack of memory.
func (b *Broker) reclaimSoon() {
	if !b.budget.Memory.Pressed() || b.reclaiming.Load() {
		return
	}
	if busy := b.reclaiming.Swap(true); !busy {
		b.after(reclaimInterval, b.reclaim)
	}
}

// noteRead hears whether a read from disk had the memory for its first message.
func (b *Broker) noteRead(admitted bool) {
	if !admitted {
		b.readRefused.Store(true)
	}
	b.reclaimSoon()
}

// reclaim takes memory back from those who make no use of it: queues that have
// read ahead and dispatch nothing, and clients that have stopped reading.
func (b *Broker) reclaim(work *Deferred) {
	defer b.reclaiming.Store(false)
	for _, q := range b.allQueues() {
		if !b.budget.Memory.Pressed() {
			break
		}
		q.reclaimIfIdle()
	}
	b.favourOne(work)
	refused := b.readRefused.Swap(false)
	if !refused || !b.budget.Memory.Exhausted() {
		return
	}
	for _, c := range b.Connections() {
		if c.outbox.isOverdue(b.budget.Memory.Share()) {
			c.outbox.Abort(fmt.Errorf("%w: the client read its messages too slowly, while others waited for their memory", ErrLimit))
		}
	}
}

// favourOne lets the rationed consumer that holds the most pass its share. Consumers that
// acknowledge in batches could otherwise all wait for ever, each with a part of one.
func (b *Broker) favourOne(work *Deferred) {
	var favoured *Consumer
	var waitsAt *queueConsumer
	var most int64
	if b.budget.Memory.Exhausted() {
		for _, conn := range b.Connections() {
			for _, c := range conn.Consumers() {
				c.mu.Lock()
				if c.wantedMore && c.credit.Load() > 0 && c.outstanding.bytes > most {
					favoured, waitsAt, most = c, c.rationed, c.outstanding.bytes
				}
				c.wantedMore = false
				c.mu.Unlock()
			}
		}
	}
	b.favoured.Store(favoured)
	if waitsAt != nil {
		waitsAt.q.serve(work, waitsAt)
	}
}

func (q *queue) reclaimIfIdle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	dispatched := q.dequeued + q.inFlight
	if dispatched == q.pager.dispatched || len(q.consumers) == 0 {
		q.unloadReadyLocked()
	}
	q.pager.dispatched = dispatched
}

// reclaimIfUnusedLocked does not wait for the next walk, as one client can visit many queues in a second.
func (q *queue) reclaimIfUnusedLocked() {
	if len(q.consumers) == 0 && q.b.budget.Memory.Pressed() {
		q.unloadReadyLocked()
	}
}

// unloadReadyLocked makes cold the ready entries that a disk has too.
func (q *queue) unloadReadyLocked() {
	if q.internal {
		return
	}
	var entries []*entry
	for i := range q.lists {
		l := &q.lists[i]
		for _, s := range l.slots[l.firstReady(0):] {
			if e := s.entry; e != nil && e.state == ready && e.tier != inMemory && e.wanted == 0 {
				entries = append(entries, e)
			}
		}
	}
	for _, e := range entries {
		q.listOf(e).markInFlight(e)
		q.unloadLocked(e)
	}
	if len(entries) > 0 {
		q.pager.unloads++
	}
}
