package broker

import (
	"cmp"
	"slices"
)

// An queueConsumer is one consumer's standing at one queue, whose mu guards it.
type queueConsumer struct {
	c      *Consumer
	q      *queue
	filter *filter // empty at a subscription, which filters as it is fed

	index      int // in queue.attachments
	priority   int8
	prev, next *queueConsumer // in its hungry ring; nil while it rests
	rank       int            // its groups, as its ring counts them
	servedAt   uint64         // by hungry.clock
	detached   bool
	searching  bool // the pager has it in line
	blocked    bool // it has room, and waits for the disk
	rewinds    int  // outdates a search that is under way
	groups     int  // message groups that it owns
	prefetch   int  // its part of deliveryMark.prefetch
	cursors    []cursor
	slow       *slowState // nil unless a rule watches it

	// These are for a bridge.
	window    *forwardWindow
	firstKept uint64 // the first message that it passed over only for the time being

	resting bool // in c.resting; Consumer.mu guards it
}

// A cursor spares a consumer from looking twice at what it has refused.
type cursor struct {
	scannedThrough uint64   // it has looked at every message of the lane up to here
	matches        []*entry // those among them that it wants, in order
}

func (c *cursor) addMatch(e *entry) {
	if len(c.matches) == cap(c.matches) {
		c.matches = slices.DeleteFunc(c.matches, func(e *entry) bool { return e.state == gone })
	}
	i, found := slices.BinarySearchFunc(c.matches, e.seq, func(e *entry, seq uint64) int { return cmp.Compare(e.seq, seq) })
	if !found {
		c.matches = slices.Insert(c.matches, i, e)
		e.wanted++
	}
}

// dropFirst takes the first entry off the aside list.
func (c *cursor) dropFirst() {
	e := c.matches[0]
	c.matches[0], c.matches = nil, c.matches[1:]
	e.wanted--
	if !e.q.dropped {
		e.q.evictLocked(e)
	}
}

var unfiltered filter

// attach makes c one of the queue's consumers. It reports false if the queue is gone.
func (q *queue) attach(work *Deferred, c *Consumer) bool {
	qc := &queueConsumer{c: c, q: q, filter: &c.filter, cursors: make([]cursor, len(q.lists))}
	if q.sub != nil {
		qc.filter = &unfiltered
	}
	if q.policy.ConsumerPriority {
		qc.priority = c.info.Priority
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return false
	}
	if !c.link(qc) {
		return true
	}
	q.joinLocked(qc)
	qc.index = len(q.consumers)
	q.consumers = append(q.consumers, qc)
	q.consumerCount.Add(1)
	q.b.budget.Memory.AddConsumers(1)
	q.countPrefetchLocked(qc)
	q.rerankAllLocked()
	q.readyConsumers.join(qc)
	if qc.window == nil {
		q.watchLocked(qc)
	}
	if c.info.Exclusive || q.policy.AllConsumersExclusive && q.sub == nil && !q.name.IsTemporary() {
		if qc.window != nil && q.policy.RedistributionDelay != nil {
			q.redistribution.exclusive.add(qc)
		} else {
			q.exclusive.add(qc)
		}
	}
	q.awaitConsumersLocked(work)
	q.serveLocked(work, qc)
	return true
}

// detach removes a consumer and takes back its messages in one step, so that no
// later message overtakes them.
func (q *queue) detach(work *Deferred, qc *queueConsumer, unacked []returned) {
	q.mu.Lock()
	defer q.mu.Unlock()
	othersGain := len(unacked) > 0 || qc.groups > 0 || q.exclusive.owner == qc
	q.detachLocked(work, qc)
	q.requeueLocked(unacked)
	if othersGain {
		q.dispatchLocked(work)
	}
	q.clearMarkSoonLocked()
	q.reclaimIfUnusedLocked()
}

func (q *queue) detachLocked(work *Deferred, qc *queueConsumer) {
	if qc.detached {
		return
	}
	qc.detached = true
	last := len(q.consumers) - 1
	q.consumers[qc.index], q.consumers[last].index = q.consumers[last], qc.index
	q.consumers[last], q.consumers = nil, q.consumers[:last]
	q.consumerCount.Add(-1)
	q.b.budget.Memory.AddConsumers(-1)
	q.countPrefetchLocked(qc)
	q.readyConsumers.remove(qc)
	q.exclusive.remove(qc)
	q.releaseGroupsLocked(qc)
	q.unwatchLocked(work, qc)
	if q.redistribution != nil {
		q.leaveLocked(work, qc)
	}
	for i := range qc.cursors {
		for len(qc.cursors[i].matches) > 0 {
			qc.cursors[i].dropFirst()
		}
	}
	qc.c.unlink(qc)
}

// mayTakeLocked reports whether a may have, at this moment, an entry that its filter wants.
func (qc *queueConsumer) mayTakeLocked(e *entry) bool {
	return qc.window == nil || qc.q.redistribution.lets(qc, e)
}

// reconsiderLocked shows a consumer an entry that has come back.
func (qc *queueConsumer) reconsiderLocked(e *entry) {
	c := &qc.cursors[qc.q.listIndexOf(e.priority)]
	switch {
	case e.seq > c.scannedThrough:
	case !qc.filter.selective() && e.seq <= qc.q.listOf(e).loadedThrough && qc.q.groups.empty():
		c.scannedThrough = e.seq - 1
		qc.rewinds++
	case qc.filter.wants(qc.q.b, e.msg):
		c.addMatch(e)
	}
}

// rewindLocked has every consumer look again at the messages beyond seq.
func (q *queue) rewindLocked(seq uint64) {
	for _, qc := range q.consumers {
		qc.rewindLocked(seq)
	}
}

func (qc *queueConsumer) rewindLocked(seq uint64) {
	qc.rewinds++
	for i := range qc.cursors {
		c := &qc.cursors[i]
		if len(c.matches) > 0 {
			c.scannedThrough = min(c.scannedThrough, c.matches[0].seq-1)
		}
		for len(c.matches) > 0 {
			c.dropFirst()
		}
		c.scannedThrough = min(c.scannedThrough, seq)
	}
}

// offerLocked shows an entry that arrives beyond the horizon to the consumers
// that have looked at all before it, which saves them a search.
func (q *queue) offerLocked(e *entry, previous uint64) {
	listIndex := q.listIndexOf(e.priority)
	for qc := range q.readyConsumers.all {
		if c := &qc.cursors[listIndex]; c.scannedThrough >= previous && len(c.matches) == 0 {
			if c.scannedThrough = e.seq; qc.filter.wants(q.b, e.msg) {
				c.addMatch(e)
			}
		}
	}
}
