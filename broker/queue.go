package broker

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A queue is a backlog and the consumers that share it.
type queue struct {
	// These are fixed at creation.
	b                     *Broker
	id                    store.QueueID
	name                  openwire.Destination // for a subscription, what it subscribed to
	dest                  *destination         // nil for a subscription
	sub                   *subscription        // nil unless it is fed by topics
	stored                bool                 // it has a record in the store, so its messages can be stored too
	internal              bool                 // it belongs to the scheduler or a transaction; its messages are addressed elsewhere
	maybeDeliveredThrough uint64               // stored messages up to here may have been delivered before a crash

	currentPolicy atomic.Pointer[policy.Policy] // changed under mu
	consumerCount atomic.Int32
	pins          atomic.Int32        // sends in transactions that count on the queue's being there
	bytes         [tiers]atomic.Int64 // of its messages in each tier; changed under mu

	// mu guards the fields below. Its holder may push to an outbox and hand a
	// batch to a store, which never block, but may not lock another queue.
	mu                sync.Mutex
	dropped           bool
	pausedByOperator  bool // which is stored, unlike a policy's pause
	paused            bool
	lists             []priorityList // the highest priority is first
	arriving          []*entry       // reserved or confirmed, in sequence order
	waiting           int64          // messages that are ready or on disk only
	inFlight          int64          // messages that a consumer, a transaction or a move has
	bodyless          int64          // in-flight messages whose bodies have left memory
	enqueued          int64
	dequeued          int64
	tail              uint64 // the newest sequence in any list
	removedSinceFloor int    // removals from the store since floorLocked's value was last written
	spilled           bool   // it has a record in the spill store

	consumers      []*queueConsumer // in no order
	readyConsumers readyConsumers
	exclusive      exclusive
	groups         groups
	pager          pager
	damaged        damaged
	moving         pendingMoves
	mark           deliveryMark
	deadlines      deadlines
	slowTimers     slowTimers
	workers        *workers // nil until a rate is checked
	selectors      cachedSelectors
	index          *browser.Index // nil until a selector searches a long list
	storedIndexes  storedIndexes

	dispatchStart *time.Timer // set while dispatch waits for further consumers

	redistribution *redistribution // nil for a queue that has nothing to do with bridges
}

func (b *Broker) newQueue(id store.QueueID, name openwire.Destination, p *policy.Policy, durable bool) *queue {
	lists := 1
	if p.Prioritized {
		lists = maxPriority + 1
	}
	q := &queue{
		b: b, id: id, name: name,
		stored: durable && b.storage.Store != nil,
		paused: p.Paused && name.IsQueue() || alwaysPaused(name),
		lists:  make([]priorityList, lists),
	}
	q.currentPolicy.Store(p)
	return q
}

// newInternalQueue returns a stored queue that no client can name.
func (b *Broker) newInternalQueue(id store.QueueID, name openwire.Destination) *queue {
	d := unroutedDestination(name, new(policy.Default()))
	d.queue = b.newQueue(id, name, d.policy(), true)
	d.queue.dest = d
	d.queue.internal = true
	return d.queue
}

func (q *queue) listIndexOf(priority uint8) int {
	if len(q.lists) == 1 {
		return 0
	}
	return maxPriority - int(priority)
}

func (q *queue) listOf(e *entry) *priorityList { return &q.lists[q.listIndexOf(e.priority)] }

// save writes the queue's record, if it has one.
func (q *queue) save() {
	if !q.stored {
		return
	}
	record := store.Queue{ID: q.id, Kind: store.KindQueue, Destination: q.name}
	if q.sub != nil {
		q.sub.describe(&record)
	}
	var batch store.Batch
	batch.PutQueue(record)
	q.b.write(&batch, nil)
}

// saveChangesLocked writes the record of a JMS queue again, with what may change in it.
func (q *queue) saveChangesLocked() {
	record := store.Queue{ID: q.id, Kind: store.KindQueue, Destination: q.name, Paused: q.pausedByOperator}
	if len(q.selectors) > 0 {
		record.Selector = q.selectors.encode()
	}
	var batch store.Batch
	batch.PutQueue(record)
	q.b.write(&batch, nil)
}

// enqueue puts e, which the memory budget already counts, at the end of the queue. Consumers see
// neither a reserved entry nor those behind it until confirm. It reports false if the queue is gone.
func (q *queue) enqueue(work *Deferred, e *entry, initial state) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return false
	}
	e.seq = q.b.next()
	e.state = initial
	if e.tier == inStore {
		q.bytes[inStore].Add(int64(e.diskBytes))
		q.advanceMarkOnEnqueueLocked(e)
	}
	if initial == reserved || len(q.arriving) > 0 {
		q.arriving = append(q.arriving, e)
		return true
	}
	q.appendLocked(e)
	q.dispatchLocked(work)
	q.limitBacklogLocked(work)
	return true
}

// enqueueTransient is enqueue for an entry that does not wait for a write to the store.
func (q *queue) enqueueTransient(work *Deferred, e *entry) {
	if ok := q.enqueue(work, e, confirmed); !ok {
		e.uncharge()
	}
}

// confirm makes reserved entries visible to consumers, now that they are safely stored.
func (q *queue) confirm(work *Deferred, entries []*entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return
	}
	for _, e := range entries {
		e.state = confirmed
	}
	arriving, n := q.arriving, 0
	for ; n < len(arriving) && arriving[n].state == confirmed; n++ {
		q.arriving = arriving[n+1:]
		q.appendLocked(arriving[n])
		if q.sub != nil && len(q.lists) > 1 {
			q.dispatchLocked(work) // a subscriber with room gets them as they were sent
		}
	}
	clear(arriving[:n])
	if n == len(arriving) && cap(arriving) <= spareSlots {
		q.arriving = arriving[:0]
	}
	q.dispatchLocked(work)
	q.limitBacklogLocked(work)
}

// appendLocked makes e the last message of its list, in memory or on disk only.
func (q *queue) appendLocked(e *entry) {
	l := q.listOf(e)
	if q.readyConsumers.idle.Len() > 0 {
		q.wakeForLocked(e)
	}
	previous := l.newest
	inWindow := e.msg != nil && l.onDiskTotal() == 0 && q.hasRoomLocked(l, e)
	l.newest = e.seq
	q.tail = e.seq
	q.waiting++
	q.enqueued++
	if q.sub != nil && q.sub.waitingTopics != nil {
		q.sub.waitingTopics.note(e, q.waiting)
	}
	if e.msg == nil {
		l.addOnDisk(e)
		e.uncharge()
	} else {
		q.insertReadyLocked(l, e)
	}
	if e.arrivesHeld {
		q.markInFlightLocked(e)
	} else if e.msg != nil && !inWindow {
		if q.maySkipDisk(e) {
			q.offerLocked(e, previous)
		}
		q.evictLocked(e)
		q.b.reclaimSoon()
	}
	if l.onDiskTotal() == 0 {
		l.loadedThrough = e.seq
	}
	q.watchDeadlineLocked(e.deadline)
	if q.enqueued%browser.SegmentSize == 0 {
		q.renewStoredIndexesLocked()
	}
}

// insertReadyLocked puts e, which the memory budget already counts, into its list as ready.
func (q *queue) insertReadyLocked(l *priorityList, e *entry) {
	l.insert(e)
	q.bytes[inMemory].Add(int64(e.msg.Size()))
	if e.tier == inMemory {
		q.deadlines.add(e)
	}
}

// removeFromListLocked takes an in-flight entry out of its list, and frees its memory.
func (q *queue) removeFromListLocked(l *priorityList, e *entry) {
	l.freeSlot(e)
	if q.index != nil && q.depthLocked() == 0 {
		q.dropIndexLocked()
	}
	q.bytes[inMemory].Add(-int64(e.msg.Size()))
	if e.bodyless {
		q.bodyless--
	}
	e.uncharge()
	q.deadlines.remove(e)
}

// markInFlightLocked makes an entry that is ready or on disk unavailable to consumers.
func (q *queue) markInFlightLocked(e *entry) {
	l := q.listOf(e)
	if e.state == onDisk {
		q.pageInLocked(l, e)
	}
	l.markInFlight(e)
	q.deadlines.remove(e)
	q.waiting--
	q.inFlight++
}

// drop deletes the queue and its messages.
func (q *queue) drop(work *Deferred) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropLocked(work)
}

func (q *queue) dropLocked(work *Deferred) {
	if q.dropped {
		return
	}
	q.dropped = true
	for len(q.consumers) > 0 {
		q.detachLocked(work, q.consumers[0])
	}
	q.forgetWorkersLocked(work, SlowClosed)
	q.dropFromDiskLocked(work)
	for _, e := range q.arriving {
		e.uncharge()
	}
	for i := range q.lists {
		for _, s := range q.lists[i].slots {
			if s.entry != nil {
				s.entry.uncharge()
			}
		}
		q.lists[i] = priorityList{}
	}
	q.dropIndexLocked()
	q.arriving = nil
	q.waiting, q.inFlight = 0, 0
	q.deadlines.heap = nil
	q.damaged.refs = nil
	q.moving.list = nil
	for in := range q.bytes {
		q.bytes[in].Store(0)
	}
	q.stopTimersLocked()
}

func (q *queue) dropFromDiskLocked(work *Deferred) {
	if q.mayKeepHistory() {
		q.dropIntoHistoryLocked(work)
		return
	}
	if q.stored {
		var batch store.Batch
		batch.DropQueue(q.id)
		q.b.write(&batch, nil)
	}
	if q.spilled {
		var batch store.Batch
		batch.DropQueue(q.id)
		q.b.spill(&batch, nil)
	}
}

// stop prepares for a clean end of the broker.
func (q *queue) stop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.clearMarkLocked()
	q.stopTimersLocked()
}

func (q *queue) stopTimersLocked() {
	stopTimer(q.mark.timer)
	stopTimer(q.deadlines.timer)
	stopTimer(q.damaged.timer)
	stopTimer(q.pager.memoryTimer)
	q.slowTimers.stop()
}

// state is where an entry is in its life.
type state uint8

const (
	onDisk    state = iota // on disk only, with no slot in its list
	reserved               // has its place, and waits for the store
	confirmed              // stored, and waits for earlier entries
	ready
	inFlight // a consumer, a transaction or a move has it
	gone
)

// tier is where a message is kept: only in memory, in the spill store (Classic's
// temp store), or in the persistent store.
type tier uint8

const (
	inMemory tier = iota
	inSpill
	inStore
	tiers
)

// An entry is one message's place in one queue.
type entry struct {
	// These are fixed once the entry is ready.
	q         *queue
	dest      *destination // the queue, or the topic that the message came by
	seq       uint64
	body      store.BodyID // zero unless the body is stored apart
	deadline  int64        // epoch milliseconds; zero is none
	diskBytes int32        // its size on disk, a shared body included
	priority  uint8
	noEvict   bool // an advisory that may not be evicted
	// arrivesHeld puts it in flight as it arrives, for the prepared branch that was imported with it.
	arrivesHeld bool

	// queue.mu guards these. While the entry is in flight, only whoever has it changes them.
	msg          *openwire.Message // shared and immutable; nil for a staged body
	shared       *sharedBody       // nil unless other entries in memory have the same message
	trail        *history.Trail    // shared and immutable; nil unless history may need it
	cost         int32             // what it counts against memory, without a shared body
	bodyless     bool              // msg has only the headers, as the entry is in flight
	state        state
	tier         tier
	countChanged bool   // its redelivery count may differ from what a read from disk shows
	matchCount   int32  // how many cursors have it in their matches
	heapIndex    int32  // in queue.deadlines, plus one
	flagWrite    uint64 // the write that flagged it individually (see deliveryMark), or zero

	// The mu of the Consumer that has it guards these.
	prev, next *entry
	tag        uint64 // of its delivery
	seen       bool   // the client has handed it to the application
	enlisted   bool   // acknowledged in a transaction that is still open
	seenInTx   bool   // only that acknowledgement has made it seen
	retried    bool   // acknowledged in a transaction that rolled back
}

const maxPriority = 9

func (e *entry) ref() store.Ref {
	r := store.Ref{Queue: e.q.id, Priority: e.priority, Sequence: e.seq, Deadline: e.deadline, Size: e.diskBytes, Body: e.body}
	r.Trail = string(trailOf(e.trail))
	if e.msg != nil {
		r.Redeliveries = e.msg.RedeliveryCounter
	}
	return r
}

// newEntry returns an entry that is yet to be enqueued.
func newEntry(q *queue, d *destination, m *openwire.Message) *entry {
	return &entry{q: q, dest: d, msg: m, deadline: max(m.Expiration, 0), priority: q.priorityOf(d, m)}
}

// readdressed returns m as the consumers of name see it.
func readdressed(m *openwire.Message, name openwire.Destination) *openwire.Message {
	if m.Destination == name {
		return m
	}
	c := *m
	c.OriginalDestination, c.Destination = m.Destination, name
	return &c
}

// load makes an entry, in state onDisk, of what a store returned.
func (q *queue) load(it store.Item, from tier) *entry {
	r, m := it.Ref, it.Message
	e := &entry{
		q: q, dest: q.dest, seq: r.Sequence, body: r.Body,
		deadline: r.Deadline, diskBytes: r.Size, priority: r.Priority, tier: from, trail: storedTrail(r),
	}
	switch {
	case q.sub != nil:
		if r.Topic != "" {
			m = q.b.copyFor(m, openwire.Topic(r.Topic))
		}
		e.dest = q.b.topicOfStored(m.Destination)
	case !q.internal:
		m = q.b.copyFor(m, q.name)
	}
	m.RedeliveryCounter = max(m.RedeliveryCounter, r.Redeliveries)
	if from == inStore && e.seq <= q.maybeDeliveredThrough {
		m.RedeliveryCounter = max(m.RedeliveryCounter, 1)
		e.noteInterruption()
	}
	e.msg = m
	return e
}

// topicOfStored returns the topic of a message that is read from disk. The topic may have been deleted,
// or not used since a restart. Its policy still applies then, or the message could leave no dead letter.
func (b *Broker) topicOfStored(name openwire.Destination) *destination {
	if d, ok := b.destinations.Load(name); ok {
		return d
	}
	if openwire.IsAdvisory(name) {
		return b.noDestination
	}
	return b.newDestination(name, 0)
}

// A priorityList is a run of messages in sequence order: a whole queue, or one priority
// of a prioritized queue. Its queue's mu guards it.
//
// Every live message up to loadedThrough is in slots. Later messages are on
// disk only, except those that were read for a consumer with a selector and
// those that cannot leave memory. An entry keeps its slot while it is in flight,
// so one that comes back is in order again at no cost.
type priorityList struct {
	slots  []slot
	vacant int // slots whose entry has gone
	first  int // no slot before it is ready

	ready         int
	readyBytes    int64
	flagged       int // ready entries that have a flagWrite
	onDiskCount   [tiers]int64
	onDiskMask    [tiers]uint16 // a bit for each priority that the messages on disk only may have
	loadedThrough uint64        // equals newest while no message is on disk only
	newest        uint64
	head          diskHead
}

type slot struct {
	seq   uint64
	entry *entry
}

func (l *priorityList) onDiskTotal() int64 { return l.onDiskCount[inSpill] + l.onDiskCount[inStore] }

func (l *priorityList) depth() int { return len(l.slots) - l.vacant + int(l.onDiskTotal()) }

// floor returns a sequence at or below which the list holds nothing.
func (l *priorityList) floor() uint64 {
	if len(l.slots) == 0 {
		return l.loadedThrough
	}
	return min(l.loadedThrough, l.slots[0].seq-1)
}

// search returns the index of the first slot at or beyond seq.
func (l *priorityList) search(seq uint64) int {
	n := len(l.slots)
	if n == 0 || l.slots[n-1].seq < seq {
		return n
	}
	// Consumers take from the front, where the vacant slots gather.
	if l.vacant < n && l.slots[l.vacant].seq == seq {
		return l.vacant
	}
	i, _ := slices.BinarySearchFunc(l.slots, seq, func(s slot, seq uint64) int { return cmp.Compare(s.seq, seq) })
	return i
}

func (l *priorityList) find(seq uint64) *entry {
	if i := l.search(seq); i < len(l.slots) && l.slots[i].seq == seq {
		return l.slots[i].entry
	}
	return nil
}

// firstReady returns the index from which to look for a ready entry beyond after.
func (l *priorityList) firstReady(after uint64) int {
	for l.first < len(l.slots) && (l.slots[l.first].entry == nil || l.slots[l.first].entry.state != ready) {
		l.first++
	}
	if l.first == len(l.slots) || l.slots[l.first].seq > after {
		return l.first
	}
	return l.search(after + 1)
}

// insert adds e as ready.
func (l *priorityList) insert(e *entry) {
	i := l.search(e.seq)
	if i < len(l.slots) && l.slots[i].seq == e.seq {
		l.slots[i].entry = e
		l.vacant--
	} else {
		l.slots = slices.Insert(l.slots, i, slot{e.seq, e})
	}
	l.markReady(e, i)
}

func (l *priorityList) markReady(e *entry, i int) {
	e.state = ready
	l.first = min(l.first, i)
	l.ready++
	if e.flagWrite != 0 {
		l.flagged++
	}
	l.readyBytes += int64(e.msg.Size())
}

func (l *priorityList) markInFlight(e *entry) {
	e.state = inFlight
	l.ready--
	if e.flagWrite != 0 {
		l.flagged--
	}
	l.readyBytes -= int64(e.msg.Size())
}

// spareSlots is the capacity that an emptied list may keep.
const spareSlots = 4096

// freeSlot empties the slot of an in-flight entry, and compacts the list once most slots are empty.
func (l *priorityList) freeSlot(e *entry) {
	l.slots[l.search(e.seq)].entry = nil
	l.vacant++
	if 2*l.vacant <= len(l.slots) {
		return
	}
	l.slots = slices.DeleteFunc(l.slots, func(s slot) bool { return s.entry == nil })
	l.vacant, l.first = 0, 0
	if cap(l.slots) > max(spareSlots, 8*len(l.slots)) {
		l.slots = slices.Clone(l.slots)
	}
}

func (l *priorityList) addOnDisk(e *entry) {
	e.state = onDisk
	l.head.forgetFrom(e.seq)
	l.onDiskCount[e.tier]++
	l.onDiskMask[e.tier] |= 1 << e.priority
}

func (l *priorityList) removeOnDisk(e *entry) {
	l.head.forgetFrom(e.seq)
	l.onDiskCount[e.tier]--
	if l.onDiskCount[e.tier] == 0 {
		l.onDiskMask[e.tier] = 0
	}
	if l.onDiskTotal() == 0 {
		l.loadedThrough = l.newest
	}
}
