package broker

import (
	"slices"

	"github.com/amqd/amqd/internal/store"
)

// A selector, a priority or a message group can take a message from far behind
// others, which the delivery mark would all flag. Such a message gets a stored
// redelivery count of 1 before its dispatch, while its entry keeps the true count.

// flagAheadLocked flags e, and the messages that a is likely to take after it.
func (q *queue) flagAheadLocked(qc *queueConsumer, e *entry) {
	m := &q.mark
	var batch store.Batch
	ahead := q.aheadLocked()
	share := max(qc.prefetch, ahead/len(q.consumers))
	unmarked := ahead - q.markedWaitingLocked(ahead)
	for i := len(q.lists) - 1; i > q.listIndexOf(e.priority) && unmarked-q.flaggedLocked() < share; i-- {
		// The latest synced are spared, since their consumers may not have had their turn.
		q.lists[i].unflag(&batch, max(m.flagsSynced, 1)-1)
	}
	count := max(qc.creditLocked()+min(share, unmarked-q.flaggedLocked()), 1)

	m.flagsAsked++
	write := m.flagsAsked
	for _, next := range q.upcomingLocked(qc, e, count) {
		next.flagWrite, next.recounted = write, true
		q.listOf(next).flagged++
		ref := next.ref()
		ref.Redeliveries = 1
		batch.SetRedeliveries(ref)
	}
	q.b.write(&batch, func(work *Deferred, err error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		if err == nil {
			m.flagsSynced = max(m.flagsSynced, write)
			q.dispatchLocked(work)
		}
	})
}

// markedWaitingLocked returns how many messages may wait within the mark, counting little further than most.
func (q *queue) markedWaitingLocked(most int) int {
	if q.mark.asked <= q.suspect {
		return 0
	}
	oldest, known := q.oldestWaitingLocked(most)
	marked, _ := slices.BinarySearch(oldest, q.mark.asked+1)
	unknown := q.mark.asked - min(known, q.mark.asked)
	return marked + int(min(unknown, uint64(most)))
}

// upcomingLocked returns e and the unflagged entries of its lane that a would take next, count at most.
func (q *queue) upcomingLocked(qc *queueConsumer, e *entry, count int) []*entry {
	l, c := q.listOf(e), &qc.cursors[q.listIndexOf(e.priority)]
	found := []*entry{e}
	lacksFlag := func(next *entry) bool {
		return next != nil && next.state == ready && next.seq > e.seq && next.flagWrite == 0 && q.needsFlag(next) && !q.isLeftToOwnerLocked(qc, next)
	}
	after := e.seq
	for i := 0; i < len(c.matches) && len(found) < count; i++ {
		if lacksFlag(c.matches[i]) {
			found = append(found, c.matches[i])
		}
		after = max(after, c.matches[i].seq)
	}
	slots := l.slots[l.search(max(after, c.scannedThrough)+1):]
	for i := 0; i < min(len(slots), count+maxAhead) && len(found) < count; i++ {
		if next := slots[i].entry; lacksFlag(next) && qc.filter.wants(q.b, next.msg) {
			found = append(found, next)
		}
	}
	return found
}

// flaggedLocked returns how many ready entries are flagged singly.
func (q *queue) flaggedLocked() (n int) {
	for i := range q.lists {
		n += q.lists[i].flagged
	}
	return n
}

// unflag adds to batch the true counts of the ready entries that were flagged by writes up to the one given.
func (l *priorityList) unflag(batch *store.Batch, upTo uint64) {
	left := l.flagged
	for i := l.firstReady(0); left > 0; i++ {
		e := l.slots[i].entry
		if e == nil || e.state != ready || e.flagWrite == 0 {
			continue
		}
		left--
		if e.flagWrite <= upTo {
			e.flagWrite = 0
			l.flagged--
			batch.SetRedeliveries(e.ref())
		}
	}
}

// unflagHeldLocked stores the true count of an entry that is about to leave memory.
func (q *queue) unflagHeldLocked(e *entry) {
	if e.flagWrite == 0 {
		return
	}
	e.flagWrite = 0
	batch := store.Batch{Lazy: true}
	batch.SetRedeliveries(e.ref())
	q.b.write(&batch, nil)
}
