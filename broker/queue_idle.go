package broker

import (
	"cmp"
	"slices"
)

const (
	// crowdedQueue is from how many consumers an index is cheaper than asking each.
	crowdedQueue = 16
	// missesUntilIdle spares the cost of the index to a consumer that wants every other message or so.
	missesUntilIdle = 8
)

// noteMissLocked is called when a consumer was asked, and took nothing. In a crowded queue, one whose selector
// keeps refusing messages becomes idle: it leaves its ring, and is not asked until one arrives that it may want.
// So a message costs the same however many wait for others.
func (q *queue) noteMissLocked(qc *queueConsumer) {
	if len(q.consumers) < crowdedQueue || len(qc.filter.selector.Conditions()) == 0 {
		return
	}
	qc.misses++
	if qc.misses < missesUntilIdle || !qc.mayIdleLocked() {
		return
	}
	qc.skipAllLocked()
	q.readyConsumers.remove(qc)
	q.readyConsumers.idle.Add(qc, qc.filter.selector)
	qc.idle = true
}

// mayIdleLocked reports whether qc has refused all that waits, and nothing else depends on its being asked.
func (qc *queueConsumer) mayIdleLocked() bool {
	q := qc.q
	if !q.readyConsumers.has(qc) || qc.searching || qc.window != nil || qc.slow != nil || q.policy().StrictOrder {
		return false
	}
	for i := range q.lists {
		l, c := &q.lists[i], &qc.cursors[i]
		isEmpty := l.ready == 0 && l.onDiskTotal() == 0
		if len(c.matches) > 0 || c.scannedThrough < l.newest && !isEmpty {
			return false
		}
	}
	return true
}

func (qc *queueConsumer) skipAllLocked() {
	for i := range qc.cursors {
		qc.cursors[i].scannedThrough = qc.q.lists[i].newest
	}
}

// wakeLocked puts an idle consumer back in its ring, beyond the messages that it was spared.
func (qc *queueConsumer) wakeLocked() {
	if !qc.idle {
		return
	}
	qc.idle, qc.misses = false, 0
	qc.skipAllLocked()
	qc.q.readyConsumers.idle.Remove(qc)
	qc.q.readyConsumers.add(qc)
}

// wakeForLocked wakes the idle consumers that may want e, which is about to enter its list.
func (q *queue) wakeForLocked(e *entry) {
	var few [8]*queueConsumer
	var woken []*queueConsumer
	if idle := &q.readyConsumers.idle; e.msg == nil { // its properties are on disk
		woken = idle.AppendAll(few[:0])
	} else {
		woken = idle.AppendCandidates(few[:0], e.msg)
	}
	// In this order each is likely to belong at the front of its ring.
	slices.SortFunc(woken, func(a, b *queueConsumer) int { return cmp.Compare(b.servedAt, a.servedAt) })
	for _, qc := range woken {
		qc.wakeLocked()
	}
}
