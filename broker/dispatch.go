package broker

import (
	"cmp"

	"github.com/amqd/amqd/openwire"
)

// lookAhead is how many further consumers are asked for an earlier message. Asking
// all would make each delivery cost as much as there are consumers.
const lookAhead = 8

// refusalBudget is how many messages a consumer may refuse under the queue's
// lock before the pager takes the search over.
const refusalBudget = 512

// dispatchLocked hands out messages, by consumer priority and in turn, until no
// consumer with room wants one.
func (q *queue) dispatchLocked(t *Turn) {
	if q.suspendedLocked() {
		return
	}
	q.groups.rewound = false
	if owner := q.exclusive.owner; owner != nil { // its standbys need not be asked
		for q.waiting > 0 && q.hungry.has(owner) && q.feedLocked(t, owner) {
			continue
		}
		return
	}
	for progress := true; progress && q.waiting > 0; {
		owner := q.ownerOfNextLocked()
		progress = owner != nil && q.feedLocked(t, owner)
		if progress {
			continue
		}
		for a := range q.hungry.all {
			if progress = q.feedInTurnLocked(t, a); progress {
				break
			}
		}
	}
}

// feedInTurnLocked is feedLocked, but first serves a consumer behind a that wants
// an earlier message. Messages that arrive together then go where they would have gone one by one.
func (q *queue) feedInTurnLocked(t *Turn, a *attachment) bool {
	if q.waiting > 1 && (a.filter.selective() || !q.groups.empty()) {
		if earlier := q.wantsEarlierLocked(t, a); earlier != nil && q.feedLocked(t, earlier) {
			return true
		}
	}
	return q.feedLocked(t, a)
}

// wantsEarlierLocked returns the consumer whose next message comes first, if that is before a's.
func (q *queue) wantsEarlierLocked(t *Turn, a *attachment) (chosen *attachment) {
	first := q.peekLocked(t, a)
	if first == nil {
		return nil
	}
	other := a
	for range lookAhead {
		if other = q.hungry.after(other); other == nil {
			break
		}
		if e := q.peekLocked(t, other); e != nil && q.comesBefore(e, first) {
			chosen, first = other, e
		}
	}
	return chosen
}

// peekLocked returns the message that a local consumer would get now, if any.
func (q *queue) peekLocked(t *Turn, a *attachment) *entry {
	if a.leg != nil || !a.c.hasRoom() || q.behindWithMovesLocked() {
		return nil
	}
	e, _ := q.nextLocked(t, a)
	return e
}

func (q *queue) comesBefore(e, other *entry) bool {
	return cmp.Or(cmp.Compare(q.laneIndex(e.priority), q.laneIndex(other.priority)), cmp.Compare(e.seq, other.seq)) < 0
}

// serveLocked dispatches to one consumer that has gained room. The others had
// their chance at everything that waits.
func (q *queue) serveLocked(t *Turn, a *attachment) {
	for q.waiting > 0 && !q.groups.rewound && q.feedLocked(t, a) {
		continue
	}
	if q.groups.rewound {
		q.dispatchLocked(t)
	}
	if a.slow != nil && q.waiting == 0 {
		a.caughtUpLocked(t)
	}
}

// serve puts a resting consumer back in line.
func (q *queue) serve(t *Turn, a *attachment) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !a.detached {
		q.hungry.add(a)
		q.serveLocked(t, a)
	}
}

// feedLocked tries to give a one message. It reports whether to try again.
func (q *queue) feedLocked(t *Turn, a *attachment) bool {
	if q.suspendedLocked() || q.exclusive.excludes(a) || q.b.dispatchStopped.Load() && !q.endsWithConsumer() {
		return false
	}
	if a.leg != nil {
		if q.redistribution.shut(a) {
			return false
		}
	} else if !a.c.hasRoom() {
		if a.slow != nil {
			a.windowFullLocked(t)
		}
		if !a.c.rest(a) {
			return true
		}
		if !q.policy.StrictOrder { // or it would lose its place
			q.hungry.remove(a)
		}
		return false
	}
	if q.behindWithMovesLocked() {
		a.blocked = !q.moving.stalled
		return false
	}
	e, owner := q.nextLocked(t, a)
	if e == nil {
		if a.slow != nil && !a.blocked {
			a.caughtUpLocked(t)
		}
		return false
	}
	m := e.msg
	switch {
	case a.leg != nil:
		a.leg.addLocked(t, a.c, e)
		q.holdLocked(e)
	case a.c.holdsItsShare() && (e.home != inMemory || q.maySpill(e)):
		a.c.serveAfterAck(a)
		q.retryForMemoryLocked()
		return false
	default:
		if delivered := a.c.deliver(t, e, owner == newOwner); !delivered {
			return true // another of its queues took the room
		}
	}
	if !q.policy.StrictOrder && q.exclusive.owner != a {
		q.hungry.served(a)
	}
	q.ownGroupLocked(a, e, owner)
	e.dest.counters.dispatched.Add(1)
	if e.dest.policy.Advisories.Dispatched {
		event := e.dest.event(Dispatched, m)
		event.ConsumerID = a.c.info.ConsumerID
		t.report(event)
	}
	if q.needsRefillLocked(q.laneOf(e)) {
		q.startPagerLocked()
	}
	if a.slow != nil && q.waiting == 0 {
		a.caughtUpLocked(t)
	}
	return true
}

// nextLocked returns the message that a should get next. If the disk must be
// heard from first, it returns nil and marks a as blocked.
func (q *queue) nextLocked(t *Turn, a *attachment) (*entry, ownership) {
	a.blocked = false
	for i := range q.lanes {
		if l := &q.lanes[i]; l.ready == 0 && l.colds() == 0 {
			continue
		}
		e, owner := q.nextInLaneLocked(t, a, i)
		// What a bridge takes has its own record, and reaches no application here.
		if e != nil && a.leg == nil && !q.mayDispatchLocked(a, e) {
			e, a.blocked = nil, true
		}
		if e != nil || a.blocked {
			return e, owner
		}
	}
	return nil, ungrouped
}

func (q *queue) nextInLaneLocked(t *Turn, a *attachment, lane int) (*entry, ownership) {
	l, c := &q.lanes[lane], &a.cursors[lane]
	for len(c.aside) > 0 && c.aside[0].seq <= c.passed {
		if e := c.aside[0]; e.state == ready && !q.expireLocked(t, e) && a.mayTakeLocked(e) {
			if owner := q.ownershipLocked(a, e); owner != otherOwner {
				return e, owner
			}
		}
		c.dropFirst()
	}
	budget := refusalBudget
	for i := l.firstReady(c.passed); i < len(l.slots) && l.slots[i].seq <= l.horizon; i++ {
		if e := l.slots[i].entry; e != nil && e.state == ready && !q.expireLocked(t, e) {
			if budget--; budget < 0 || a.searching && a.filter.selective() {
				a.blocked = true
				q.searchLocked(a, lane)
				return nil, ungrouped
			}
			if a.filter.wants(q.b, e.msg) && a.mayTakeLocked(e) {
				if owner := q.ownershipLocked(a, e); owner != otherOwner {
					return e, owner
				}
			}
		}
		c.passed = l.slots[i].seq
	}
	c.passed = max(c.passed, l.horizon)
	if a.blocked = c.passed < l.newest; a.blocked {
		if c.passed == l.horizon && q.needsRefillLocked(l) {
			q.startPagerLocked()
		} else {
			q.searchLocked(a, lane)
		}
	}
	return nil, ungrouped
}

// SetPaused stops or resumes dispatch from the queues that name matches, and
// returns how many there are. Sends and browses go on.
func (b *Broker) SetPaused(name openwire.Destination, paused bool) (queues int) {
	t := b.NewTurn()
	defer t.Flush()
	b.existing(name, func(d *destination) {
		if q := d.queue; q != nil {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.paused = paused || alwaysPaused(q.name)
			q.dispatchLocked(t)
			queues++
		}
	})
	return queues
}

// StopDispatch ends, for good, the dispatch of messages that outlive their
// consumers. Call it before closing the connections of a broker that stops, or
// each would be handed the messages that the one before is still working on.
func (b *Broker) StopDispatch() { b.dispatchStopped.Store(true) }
