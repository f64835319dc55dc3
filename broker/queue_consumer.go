package broker

import (
	"cmp"
	"container/list"
	"math"
	"slices"

	"github.com/amqd/amqd/selector"
)

// A queueConsumer is the state of one consumer at one queue. The queue's mu guards it.
type queueConsumer struct {
	c      *Consumer
	q      *queue
	filter *filter // empty at a subscription, which filters as it is fed

	index      int // in queue.consumers
	priority   int8
	prev, next *queueConsumer // in its ring of readyConsumers; nil while it waits for room
	rank       int            // the value of groups that readyConsumers sorts it by
	joinedAt   uint64         // by readyConsumers.clock
	servedAt   uint64         // likewise
	detached   bool
	idle       bool // it is in readyConsumers.idle, and in no ring
	misses     int  // the times that it has taken nothing since it was last served or woken
	searching  bool // it is in pager.searchers
	blocked    bool // it has room, and waits for the disk
	awaitsFlag bool // the write that flags its next message for a crash is under way
	rewinds    int  // counts the times its cursors moved back, which outdates a running search
	groups     int  // message groups that it owns
	prefetch   int  // its part of deliveryMark.prefetch
	cursors    []cursor
	slow       *slowState // nil unless a rule watches it
	flags      *flagShare // nil unless its consumer may have other queues

	// These are for a bridge.
	window    *forwardWindow
	firstKept uint64 // the first message that it skipped but may take later

	waitsForRoom bool // it is in c.waitingForRoom; Consumer.mu guards it
}

// A cursor is a consumer's position in one priorityList. It saves looking twice at a message that was skipped.
type cursor struct {
	scannedThrough uint64   // it has looked at every message of the list up to here
	matches        []*entry // those among them that it wants, in order
}

func (c *cursor) addMatch(e *entry) {
	if len(c.matches) == cap(c.matches) {
		c.matches = slices.DeleteFunc(c.matches, func(e *entry) bool { return e.state == gone })
	}
	i, found := slices.BinarySearchFunc(c.matches, e.seq, func(e *entry, seq uint64) int { return cmp.Compare(e.seq, seq) })
	if !found {
		c.matches = slices.Insert(c.matches, i, e)
		e.matchCount++
	}
}

// dropFirst removes the first of the matches, which may then leave memory.
func (c *cursor) dropFirst() {
	e := c.matches[0]
	c.matches[0] = nil
	c.matches = c.matches[1:]
	e.matchCount--
	if !e.q.dropped {
		e.q.evictLocked(e)
	}
}

var unfiltered filter

// attach makes c one of the queue's consumers. It reports false if the queue is gone.
func (q *queue) attach(work *Deferred, c *Consumer) bool {
	qc := &queueConsumer{c: c, q: q, filter: &c.filter, cursors: make([]cursor, len(q.lists)), flags: newFlagShare(c, q)}
	if q.sub != nil {
		qc.filter = &unfiltered
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return false
	}
	if linked := c.link(qc); !linked {
		return true
	}
	qc.priority = qc.priorityLocked()
	q.joinLocked(qc)
	qc.index = len(q.consumers)
	q.consumers = append(q.consumers, qc)
	q.consumerCount.Add(1)
	q.b.budget.Memory.AddConsumers(1)
	q.countPrefetchLocked(qc)
	q.rerankAllLocked()
	q.readyConsumers.join(qc)
	if qc.window == nil {
		q.watchSlowLocked(qc)
	}
	if x := qc.exclusiveSetLocked(); x != nil {
		x.add(qc)
	}
	q.awaitConsumersLocked(work)
	q.serveLocked(work, qc)
	return true
}

// priorityLocked returns the priority by which the policy has qc served.
func (qc *queueConsumer) priorityLocked() int8 {
	if qc.q.policy().ConsumerPriority {
		return qc.c.info.Priority
	}
	return 0
}

// exclusiveSetLocked returns the consumers of which qc is to be the owner or a standby, or nil if it is not exclusive.
func (qc *queueConsumer) exclusiveSetLocked() *exclusive {
	q := qc.q
	byPolicy := q.policy().AllConsumersExclusive && q.sub == nil && !q.name.IsTemporary()
	switch {
	case !qc.c.info.Exclusive && !byPolicy:
		return nil
	case qc.window != nil && q.policy().RedistributionDelay != nil:
		return &q.redistribution.exclusive
	}
	return &q.exclusive
}

// reorderConsumersLocked gives the consumers their places under a new policy.
func (q *queue) reorderConsumersLocked() {
	if !q.policy().StrictOrder {
		q.rerankAllLocked()
	}
	sets := []*exclusive{&q.exclusive}
	if q.redistribution != nil {
		sets = append(sets, &q.redistribution.exclusive)
	}
	byArrival := func(a, b *queueConsumer) int { return cmp.Compare(a.joinedAt, b.joinedAt) }
	for _, qc := range slices.SortedFunc(slices.Values(q.consumers), byArrival) {
		qc.wakeLocked()
		q.readyConsumers.setPriority(qc, qc.priorityLocked())
		wanted := qc.exclusiveSetLocked()
		for _, x := range sets {
			if x != wanted {
				x.remove(qc)
			} else if x.places[qc] == nil {
				x.add(qc)
			}
		}
	}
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
	q.consumers[qc.index] = q.consumers[last]
	q.consumers[last].index = qc.index
	q.consumers[last] = nil
	q.consumers = q.consumers[:last]
	q.consumerCount.Add(-1)
	q.b.budget.Memory.AddConsumers(-1)
	q.countPrefetchLocked(qc)
	qc.wakeLocked()
	q.readyConsumers.remove(qc)
	q.exclusive.remove(qc)
	q.releaseGroupsLocked(qc)
	q.unwatchSlowLocked(work, qc, SlowClosed)
	if q.redistribution != nil {
		q.leaveLocked(work, qc)
	}
	for i := range qc.cursors {
		for len(qc.cursors[i].matches) > 0 {
			qc.cursors[i].dropFirst()
		}
	}
	q.settleFlagsLocked(work, qc)
	qc.c.unlink(qc)
}

// mayTakeLocked reports whether qc may have, at this moment, an entry that its filter wants.
// If it refuses a bridge, redistribution notes the entry for a later try.
func (qc *queueConsumer) mayTakeLocked(e *entry) bool {
	if qc.c.smallFrames && qc.window == nil {
		return !qc.passOverIfTooLargeLocked(e)
	}
	return qc.window == nil || qc.q.redistribution.admit(qc, e)
}

// reconsiderLocked makes sure that qc's cursor does not miss an entry that is ready again.
func (qc *queueConsumer) reconsiderLocked(e *entry) {
	c := &qc.cursors[qc.q.listIndexOf(e.priority)]
	switch {
	case e.seq > c.scannedThrough:
	case !qc.filter.selective() && e.seq <= qc.q.listOf(e).loadedThrough && qc.q.groups.empty():
		c.scannedThrough = e.seq - 1
		qc.rewinds++
	case qc.filter.wants(qc.q.b, e.msg):
		qc.wakeLocked()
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
	qc.wakeLocked()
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

// offerLocked tests an entry that arrives beyond loadedThrough against the consumers
// that have scanned all before it, which saves them a search of the disk.
func (q *queue) offerLocked(e *entry, previous uint64) {
	listIndex := q.listIndexOf(e.priority)
	for qc := range q.readyConsumers.all {
		if c := &qc.cursors[listIndex]; c.scannedThrough >= previous && len(c.matches) == 0 {
			c.scannedThrough = e.seq
			if qc.filter.wants(q.b, e.msg) {
				c.addMatch(e)
			}
		}
	}
}

// maxReinsertSteps bounds how many consumers a returning one may overtake to get its old place back.
const maxReinsertSteps = 32

// readyConsumers holds the consumers of a queue that may have room, in Classic's order:
// the highest priority, then the fewest message groups, then the longest unserved.
// Consumers of equal priority and group count form a ring (a circular list), so the
// cost of joining and leaving does not grow with their number.
type readyConsumers struct {
	rings []*queueConsumer // the next to be served of each ring, in order
	clock uint64           // counts joins and deliveries
	// idle have room, but want nothing that is in the queue; see noteMissLocked.
	idle selector.Index[*queueConsumer]
}

func (r *readyConsumers) empty() bool { return len(r.rings) == 0 && r.idle.Len() == 0 }

func (r *readyConsumers) has(qc *queueConsumer) bool { return qc.next != nil }

func (r *readyConsumers) ring(qc *queueConsumer) (int, bool) {
	return slices.BinarySearchFunc(r.rings, qc, func(head, qc *queueConsumer) int {
		return cmp.Or(cmp.Compare(qc.priority, head.priority), cmp.Compare(head.rank, qc.rank))
	})
}

// join puts a new consumer behind its equals.
func (r *readyConsumers) join(qc *queueConsumer) {
	r.clock++
	qc.joinedAt, qc.servedAt = r.clock, r.clock
	r.add(qc)
}

// add puts qc in its ring, unless it is there.
func (r *readyConsumers) add(qc *queueConsumer) {
	if qc.next != nil {
		return
	}
	i, found := r.ring(qc)
	if !found {
		qc.prev, qc.next = qc, qc
		r.rings = slices.Insert(r.rings, i, qc)
		return
	}
	next := r.rings[i]
	if qc.servedAt < next.servedAt {
		r.rings[i] = qc
	} else {
		for steps := 0; steps < maxReinsertSteps && next.prev.servedAt > qc.servedAt; steps++ {
			next = next.prev
		}
	}
	qc.prev, qc.next = next.prev, next
	qc.prev.next, qc.next.prev = qc, qc
}

func (r *readyConsumers) remove(qc *queueConsumer) {
	if qc.next == nil {
		return
	}
	if i, _ := r.ring(qc); qc.next == qc {
		r.rings = slices.Delete(r.rings, i, i+1)
	} else if r.rings[i] == qc {
		r.rings[i] = qc.next
	}
	qc.prev.next, qc.next.prev = qc.next, qc.prev
	qc.prev, qc.next = nil, nil
}

// served sends qc to the back of its ring.
func (r *readyConsumers) served(qc *queueConsumer) {
	r.clock++
	qc.servedAt, qc.misses = r.clock, 0
	if r.has(qc) && qc.next != qc {
		r.remove(qc)
		r.add(qc)
	}
}

// rerank moves qc to the ring of those that own as many groups.
func (r *readyConsumers) rerank(qc *queueConsumer) {
	waits := r.has(qc)
	r.remove(qc)
	qc.rank = 0
	if qc.q.policy().ConsumerPriority { // without which Classic does not sort its consumers at all
		qc.rank = qc.groups
	}
	if waits {
		r.add(qc)
	}
}

// setPriority moves qc to the ring of those that have that priority.
func (r *readyConsumers) setPriority(qc *queueConsumer, priority int8) {
	if priority == qc.priority {
		return
	}
	waits := r.has(qc)
	r.remove(qc)
	qc.priority = priority
	if waits {
		r.add(qc)
	}
}

// after returns the consumer that follows qc in serving order, or nil.
func (r *readyConsumers) after(qc *queueConsumer) *queueConsumer {
	i, _ := r.ring(qc)
	switch {
	case qc.next != r.rings[i]:
		return qc.next
	case i+1 < len(r.rings):
		return r.rings[i+1]
	}
	return nil
}

// all yields the consumers in serving order. The one yielded may be removed.
func (r *readyConsumers) all(yield func(*queueConsumer) bool) {
	for i := 0; i < len(r.rings); {
		rings, last := len(r.rings), r.rings[i].prev
		for qc, done := r.rings[i], false; !done; {
			next := qc.next
			done = qc == last
			if !yield(qc) {
				return
			}
			qc = next
		}
		if len(r.rings) == rings {
			i++
		}
	}
}

// exclusive chooses the one consumer that gets all of a queue's messages: of
// those that ask, the first to come among the highest in priority.
type exclusive struct {
	owner    *queueConsumer
	standbys list.List
	places   map[*queueConsumer]*list.Element
}

func (x *exclusive) add(qc *queueConsumer) {
	if x.places == nil {
		x.places = map[*queueConsumer]*list.Element{}
	}
	behind := x.standbys.Back()
	for behind != nil && qc.outranks(behind.Value.(*queueConsumer)) {
		behind = behind.Prev()
	}
	if behind == nil {
		x.places[qc] = x.standbys.PushFront(qc)
	} else {
		x.places[qc] = x.standbys.InsertAfter(qc, behind)
	}
	if x.owner == nil || qc.outranks(x.owner) {
		x.owner = qc
	}
}

// outranks heeds priorities even where the policy's dispatch does not, as Classic
// does. A newcomer of the highest priority takes over from its equals.
func (qc *queueConsumer) outranks(other *queueConsumer) bool {
	return qc.c.info.Priority > other.c.info.Priority || qc.c.info.Priority == math.MaxInt8
}

func (x *exclusive) remove(qc *queueConsumer) {
	place, ok := x.places[qc]
	if !ok {
		return
	}
	delete(x.places, qc)
	x.standbys.Remove(place)
	if x.owner == qc {
		x.owner = x.successorOf(qc)
	}
}

// successorOf returns the first standby, if there is one. As in Classic, a consumer that asked
// to be exclusive is followed by another that asked, before any that a policy has made so.
func (x *exclusive) successorOf(owner *queueConsumer) *queueConsumer {
	for place := x.standbys.Front(); place != nil; place = place.Next() {
		if qc := place.Value.(*queueConsumer); qc.c.info.Exclusive || !owner.c.info.Exclusive {
			return qc
		}
	}
	if x.standbys.Len() == 0 {
		return nil
	}
	return x.standbys.Front().Value.(*queueConsumer)
}

func (x *exclusive) excludes(qc *queueConsumer) bool { return x.owner != nil && x.owner != qc }
