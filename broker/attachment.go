package broker

import (
	"cmp"
	"slices"
)

// An attachment is one consumer's standing at one queue, whose mu guards it.
type attachment struct {
	c      *Consumer
	q      *queue
	filter *filter // empty at a subscription, which filters as it is fed

	index      int // in queue.attachments
	priority   int8
	prev, next *attachment // in its hungry ring; nil while it rests
	rank       int         // its groups, as its ring counts them
	servedAt   uint64      // by hungry.clock
	detached   bool
	searching  bool // the pager has it in line
	blocked    bool // it has room, and waits for the disk
	rewinds    int  // outdates a search that is under way
	groups     int  // message groups that it owns
	prefetch   int  // its part of deliveryMark.prefetch
	cursors    []cursor
	slow       *slowState // nil unless a rule watches it

	// These are for a bridge.
	leg       *leg
	firstKept uint64 // the first message that it passed over only for the time being

	resting bool // in c.resting; Consumer.mu guards it
}

// A cursor spares a consumer from looking twice at what it has refused.
type cursor struct {
	passed uint64   // it has looked at every message of the lane up to here
	aside  []*entry // those among them that it wants, in order
}

func (c *cursor) setAside(e *entry) {
	if len(c.aside) == cap(c.aside) {
		c.aside = slices.DeleteFunc(c.aside, func(e *entry) bool { return e.state == gone })
	}
	i, found := slices.BinarySearchFunc(c.aside, e.seq, func(e *entry, seq uint64) int { return cmp.Compare(e.seq, seq) })
	if !found {
		c.aside = slices.Insert(c.aside, i, e)
		e.wanted++
	}
}

// dropFirst takes the first entry off the aside list.
func (c *cursor) dropFirst() {
	e := c.aside[0]
	c.aside[0], c.aside = nil, c.aside[1:]
	e.wanted--
	if !e.q.dropped {
		e.q.evictLocked(e)
	}
}

var unfiltered filter

// attach makes c one of the queue's consumers. It reports false if the queue is gone.
func (q *queue) attach(t *Turn, c *Consumer) bool {
	a := &attachment{c: c, q: q, filter: &c.filter, cursors: make([]cursor, len(q.lanes))}
	if q.sub != nil {
		a.filter = &unfiltered
	}
	if q.policy.ConsumerPriority {
		a.priority = c.info.Priority
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return false
	}
	if !c.link(a) {
		return true
	}
	q.joinLocked(a)
	a.index = len(q.attachments)
	q.attachments = append(q.attachments, a)
	q.consumers.Add(1)
	q.b.budget.Memory.AddConsumers(1)
	q.countPrefetchLocked(a)
	q.rerankAllLocked()
	q.hungry.join(a)
	if a.leg == nil {
		q.watchLocked(a)
	}
	if c.info.Exclusive || q.policy.AllConsumersExclusive && q.sub == nil && !q.name.IsTemporary() {
		if a.leg != nil && q.policy.RedistributionDelay != nil {
			q.redistribution.exclusive.add(a)
		} else {
			q.exclusive.add(a)
		}
	}
	q.awaitConsumersLocked(t)
	q.serveLocked(t, a)
	return true
}

// detach removes a consumer and takes back its messages in one step, so that no
// later message overtakes them.
func (q *queue) detach(t *Turn, a *attachment, unacked []returned) {
	q.mu.Lock()
	defer q.mu.Unlock()
	othersGain := len(unacked) > 0 || a.groups > 0 || q.exclusive.owner == a
	q.detachLocked(t, a)
	q.requeueLocked(unacked)
	if othersGain {
		q.dispatchLocked(t)
	}
	q.clearMarkSoonLocked()
	q.reclaimIfUnusedLocked()
}

func (q *queue) detachLocked(t *Turn, a *attachment) {
	if a.detached {
		return
	}
	a.detached = true
	last := len(q.attachments) - 1
	q.attachments[a.index], q.attachments[last].index = q.attachments[last], a.index
	q.attachments[last], q.attachments = nil, q.attachments[:last]
	q.consumers.Add(-1)
	q.b.budget.Memory.AddConsumers(-1)
	q.countPrefetchLocked(a)
	q.hungry.remove(a)
	q.exclusive.remove(a)
	q.releaseGroupsLocked(a)
	q.unwatchLocked(t, a)
	if q.redistribution != nil {
		q.leaveLocked(t, a)
	}
	for i := range a.cursors {
		for len(a.cursors[i].aside) > 0 {
			a.cursors[i].dropFirst()
		}
	}
	a.c.unlink(a)
}

// mayTakeLocked reports whether a may have, at this moment, an entry that its filter wants.
func (a *attachment) mayTakeLocked(e *entry) bool {
	return a.leg == nil || a.q.redistribution.lets(a, e)
}

// reconsiderLocked shows a consumer an entry that has come back.
func (a *attachment) reconsiderLocked(e *entry) {
	c := &a.cursors[a.q.laneIndex(e.priority)]
	switch {
	case e.seq > c.passed:
	case !a.filter.selective() && e.seq <= a.q.laneOf(e).horizon && a.q.groups.empty():
		c.passed = e.seq - 1
		a.rewinds++
	case a.filter.wants(a.q.b, e.msg):
		c.setAside(e)
	}
}

// rewindLocked has every consumer look again at the messages beyond seq.
func (q *queue) rewindLocked(seq uint64) {
	for _, a := range q.attachments {
		a.rewindLocked(seq)
	}
}

func (a *attachment) rewindLocked(seq uint64) {
	a.rewinds++
	for i := range a.cursors {
		c := &a.cursors[i]
		if len(c.aside) > 0 {
			c.passed = min(c.passed, c.aside[0].seq-1)
		}
		for len(c.aside) > 0 {
			c.dropFirst()
		}
		c.passed = min(c.passed, seq)
	}
}

// offerLocked shows an entry that arrives beyond the horizon to the consumers
// that have looked at all before it, which saves them a search.
func (q *queue) offerLocked(e *entry, previous uint64) {
	lane := q.laneIndex(e.priority)
	for a := range q.hungry.all {
		if c := &a.cursors[lane]; c.passed >= previous && len(c.aside) == 0 {
			if c.passed = e.seq; a.filter.wants(q.b, e.msg) {
				c.setAside(e)
			}
		}
	}
}
