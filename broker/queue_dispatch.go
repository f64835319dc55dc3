package broker

import (
	"cmp"
	"time"

	"github.com/amqd/amqd/broker/policy"
)

// lookAhead is how many further consumers are asked for an earlier message. Asking
// all would make each delivery cost as much as there are consumers.
const lookAhead = 8

// maxSkipsUnderLock is how many messages a consumer may skip under the queue's
// lock before the pager takes the search over.
const maxSkipsUnderLock = 512

// dispatchLocked hands out messages, by consumer priority and then round-robin, until no
// consumer with room wants one.
func (q *queue) dispatchLocked(work *Deferred) {
	if q.suspendedLocked() {
		return
	}
	q.groups.rewound = false
	if owner := q.exclusive.owner; owner != nil { // its standbys need not be asked
		for again := true; again && q.waiting > 0 && q.readyConsumers.has(owner); {
			again = q.dispatchOneLocked(work, owner)
		}
		return
	}
	for progress := true; progress && q.waiting > 0; {
		progress = false
		if owner := q.ownerOfNextLocked(work); owner != nil {
			progress = q.dispatchOneLocked(work, owner)
		}
		if progress {
			continue
		}
		progress = q.dispatchToNextLocked(work)
	}
}

// dispatchToNextLocked gives a message to the first consumer that takes one, and reports whether to try again.
//
// A bridge needs no redelivery flag, and would take every message while a local
// consumer ahead of it waits for one. So it waits too: the flag's write dispatches again.
func (q *queue) dispatchToNextLocked(work *Deferred) bool {
	bridgesWait := false
	for qc := range q.readyConsumers.all {
		if bridgesWait && qc.window != nil {
			continue
		}
		qc.awaitsFlag = false
		if again := q.dispatchOneInOrderLocked(work, qc); again {
			return true
		}
		bridgesWait = bridgesWait || qc.awaitsFlag
		q.noteMissLocked(qc)
	}
	return false
}

// dispatchOneInOrderLocked is dispatchOneLocked, but first serves a consumer behind qc that wants
// an earlier message. Messages that arrive together then go where they would have gone one by one.
func (q *queue) dispatchOneInOrderLocked(work *Deferred, qc *queueConsumer) bool {
	if q.waiting > 1 && (qc.filter.selective() || !q.groups.empty()) {
		if earlier := q.findEarlierConsumerLocked(work, qc); earlier != nil {
			if again := q.dispatchOneLocked(work, earlier); again {
				return true
			}
		}
	}
	return q.dispatchOneLocked(work, qc)
}

// findEarlierConsumerLocked returns the consumer whose next message comes first, if that is before qc's.
func (q *queue) findEarlierConsumerLocked(work *Deferred, qc *queueConsumer) (chosen *queueConsumer) {
	first := q.peekLocked(work, qc)
	if first == nil {
		return nil
	}
	other := qc
	for range lookAhead {
		other = q.readyConsumers.after(other)
		if other == nil {
			break
		}
		if e := q.peekLocked(work, other); e != nil && q.comesBefore(e, first) {
			chosen, first = other, e
		}
	}
	return chosen
}

// peekLocked returns the message that a local consumer would get now, if any.
func (q *queue) peekLocked(work *Deferred, qc *queueConsumer) *entry {
	if qc.window != nil || !qc.c.hasRoom() || q.behindWithMovesLocked() {
		return nil
	}
	e, _ := q.nextLocked(work, qc)
	return e
}

func (q *queue) comesBefore(e, other *entry) bool {
	return cmp.Or(cmp.Compare(q.listIndexOf(e.priority), q.listIndexOf(other.priority)), cmp.Compare(e.seq, other.seq)) < 0
}

// serveLocked dispatches to one consumer that has gained room. The others had
// their chance at everything that waits.
func (q *queue) serveLocked(work *Deferred, qc *queueConsumer) {
	for again := true; again && q.waiting > 0 && !q.groups.rewound; {
		again = q.dispatchOneLocked(work, qc)
	}
	if q.groups.rewound {
		q.dispatchLocked(work)
	}
	if qc.slow != nil && q.waiting == 0 {
		qc.caughtUpLocked(work)
	}
}

// serve puts a consumer that waited for room back in readyConsumers, and dispatches to it.
func (q *queue) serve(work *Deferred, qc *queueConsumer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !qc.detached {
		qc.wakeLocked()
		q.readyConsumers.add(qc)
		q.serveLocked(work, qc)
	}
	q.settleFlagsLocked(work, qc)
}

// dispatchOneLocked tries to give qc one message. It reports whether to try again.
func (q *queue) dispatchOneLocked(work *Deferred, qc *queueConsumer) bool {
	if q.suspendedLocked() || q.exclusive.excludes(qc) {
		return false
	}
	if q.b.dispatchStopped.Load() && !q.endsWithConsumer() {
		return false
	}
	if qc.window != nil {
		if q.redistribution.isBlocked(qc) {
			return false
		}
	} else if !qc.c.hasRoom() {
		if qc.slow != nil {
			qc.windowFullLocked(work)
		}
		if waits := qc.c.serveWhenRoom(qc); !waits {
			return true
		}
		if !q.policy().StrictOrder { // or it would lose its place
			q.readyConsumers.remove(qc)
		}
		return false
	}
	if q.behindWithMovesLocked() {
		qc.blocked = !q.moving.stalled
		return false
	}
	e, owner := q.nextLocked(work, qc)
	if e == nil {
		if qc.slow != nil && !qc.blocked {
			qc.caughtUpLocked(work)
		}
		return false
	}
	m := e.msg
	switch {
	case qc.window != nil:
		qc.window.addLocked(work, qc.c, e)
		q.markInFlightLocked(e)
	case qc.c.hasUsedMemoryShare() && (e.tier != inMemory || q.maySpill(e)):
		qc.c.serveAfterAck(qc)
		q.retryForMemoryLocked()
		return false
	default:
		if delivered := qc.c.deliver(work, e, owner == newOwner); !delivered {
			return true // another of its queues took the room
		}
	}
	if !q.policy().StrictOrder && q.exclusive.owner != qc {
		q.readyConsumers.served(qc)
	}
	q.ownGroupLocked(qc, e, owner)
	e.dest.counters.dispatched.Add(1)
	if e.dest.reports(Dispatched.Mask()) {
		event := e.dest.event(Dispatched, m)
		event.ConsumerID = qc.c.info.ConsumerID
		work.report(event)
	}
	if q.needsRefillLocked(q.listOf(e)) {
		q.startPagerLocked()
	}
	if qc.slow != nil && q.waiting == 0 {
		qc.caughtUpLocked(work)
	}
	return true
}

// nextLocked returns the message that qc should get next. If that takes a read
// or a write of the disk first, it returns nil and marks qc as blocked.
func (q *queue) nextLocked(work *Deferred, qc *queueConsumer) (*entry, ownership) {
	qc.blocked = false
	for i := range q.lists {
		if l := &q.lists[i]; l.ready == 0 && l.onDiskTotal() == 0 {
			continue
		}
		e, owner := q.nextInListLocked(work, qc, i)
		// A bridge needs no redelivery flag: what it takes has its own record, and reaches no application here.
		if e != nil && qc.window == nil {
			if flagged := q.ensureFlaggedLocked(work, qc, e); !flagged {
				qc.awaitsFlag = e.flagWrite > q.mark.flagsSynced || e.seq <= q.mark.asked
				qc.blocked = true
				e = nil
			}
		}
		if e != nil || qc.blocked {
			return e, owner
		}
	}
	return nil, ungrouped
}

// nextInListLocked is nextLocked for one list. It tries the cursor's matches, then the
// entries in memory beyond the cursor, and leaves what is on disk to the pager.
func (q *queue) nextInListLocked(work *Deferred, qc *queueConsumer, listIndex int) (*entry, ownership) {
	l, c := &q.lists[listIndex], &qc.cursors[listIndex]
	for len(c.matches) > 0 && c.matches[0].seq <= c.scannedThrough {
		e := c.matches[0]
		if e.state == ready {
			q.expireIfDueLocked(work, e) // after which an expired entry is not ready
		}
		if e.state == ready && qc.mayTakeLocked(e) {
			if owner := q.checkOwnershipLocked(qc, e); owner != otherOwner {
				return e, owner
			}
		}
		c.dropFirst()
	}
	skipsLeft := maxSkipsUnderLock
	for i := l.firstReady(c.scannedThrough); i < len(l.slots) && l.slots[i].seq <= l.loadedThrough; i++ {
		e := l.slots[i].entry
		if e != nil && e.state == ready {
			q.expireIfDueLocked(work, e)
		}
		if e != nil && e.state == ready {
			skipsLeft--
			if skipsLeft < 0 || qc.searching && qc.filter.selective() {
				qc.blocked = true
				q.searchLocked(qc, listIndex)
				return nil, ungrouped
			}
			if qc.filter.wants(q.b, e.msg) && qc.mayTakeLocked(e) {
				if owner := q.checkOwnershipLocked(qc, e); owner != otherOwner {
					return e, owner
				}
			}
		}
		c.scannedThrough = l.slots[i].seq
	}
	c.scannedThrough = max(c.scannedThrough, l.loadedThrough)
	qc.blocked = c.scannedThrough < l.newest
	if qc.blocked {
		if c.scannedThrough == l.loadedThrough && q.needsRefillLocked(l) {
			q.startPagerLocked()
		} else {
			q.searchLocked(qc, listIndex)
		}
	}
	return nil, ungrouped
}

// StopDispatch ends, for good, the dispatch of messages that outlive their
// consumers. Call it before closing the connections of a broker that stops, or
// each would be handed the messages that the one before is still working on.
func (b *Broker) StopDispatch() { b.dispatchStopped.Store(true) }

// awaitConsumersLocked applies the policy's DispatchStart when a consumer has been attached.
func (q *queue) awaitConsumersLocked(work *Deferred) {
	start := q.policy().DispatchStart
	switch {
	case q.sub != nil || start == policy.DispatchStart{}:
	case start.Consumers > 0 && len(q.consumers) >= start.Consumers:
		q.startDispatchLocked(work)
	case len(q.consumers) == 1:
		q.delayDispatchLocked()
	}
}

// restartAwaitingConsumersLocked applies a new DispatchStart to a queue that is waiting by the old one.
func (q *queue) restartAwaitingConsumersLocked(work *Deferred) {
	start := q.policy().DispatchStart
	switch {
	case q.dispatchStart == nil:
	case start == policy.DispatchStart{}, start.Consumers > 0 && len(q.consumers) >= start.Consumers:
		q.startDispatchLocked(work)
	default:
		q.delayDispatchLocked()
	}
}

func (q *queue) delayDispatchLocked() {
	stopTimer(q.dispatchStart)
	var timer *time.Timer
	timer = q.b.after(cmp.Or(q.policy().DispatchStart.Wait, time.Second), func(work *Deferred) {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.dispatchStart == timer && !q.dropped {
			q.startDispatchLocked(work)
		}
	})
	q.dispatchStart = timer
}

func (q *queue) startDispatchLocked(work *Deferred) {
	if q.dispatchStart != nil {
		q.dispatchStart.Stop()
		q.dispatchStart = nil
		q.dispatchLocked(work)
	}
}

// suspendedLocked reports whether the queue dispatches nothing for the time being.
func (q *queue) suspendedLocked() bool { return q.paused || q.dispatchStart != nil }
