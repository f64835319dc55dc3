package broker

import (
	"slices"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// minFlagged is how many messages a crash may flag however small the prefetch.
	minFlagged = 16
	// maxAhead bounds the work of flagging ahead of consumers with a large prefetch.
	maxAhead = 4096
	// markLinger keeps the mark for consumers that come and go.
	markLinger = time.Second
)

// A deliveryMark tells the store, ahead of dispatch, which messages to flag as
// redelivered after a crash: all up to one sequence, so that dispatch in order writes
// nothing for each message. Those that are taken out of order are flagged individually
// (see flagAheadLocked). Mark and flags together run at most one prefetch ahead of the
// consumers, since a client may dead-letter a flagged message unseen.
type deliveryMark struct {
	durable uint64 // the mark that the store has synced
	asked   uint64 // the mark last handed to the store
	renewAt uint64 // dispatch beyond it moves the mark on
	clears  int    // counts the times the mark was taken back, which outdates the writes under way
	timer   *time.Timer

	prefetch int // of the consumers that have no other queue
	shared   int // the prefetch of the others (see flagAllowance)
	widest   int // the most that flagAllowanceLocked has allowed since the mark was taken back

	flagsAsked, flagsSynced uint64 // the numbers of the last write of individual flags, and of the last synced
}

// flagAllowanceLocked returns how many messages may be flagged beyond those that fit in the consumers' prefetch.
// It keeps the highest result in mark.widest.
func (q *queue) flagAllowanceLocked() int {
	m := &q.mark
	if m.prefetch == 0 {
		return 0
	}
	ahead := min(max(m.prefetch, minFlagged-m.prefetch-2*m.shared), maxAhead)
	m.widest = max(m.widest, ahead)
	return ahead
}

// countPrefetchLocked brings qc's part of the queue's prefetch up to date.
func (q *queue) countPrefetchLocked(qc *queueConsumer) {
	prefetch := 0
	if !qc.detached && qc.window == nil {
		qc.c.mu.Lock()
		prefetch = min(max(int(qc.c.prefetch), 1), maxAhead)
		qc.c.mu.Unlock()
	}
	if qc.flags != nil {
		q.mark.shared += prefetch - qc.prefetch
	} else {
		q.mark.prefetch += prefetch - qc.prefetch
	}
	qc.prefetch = prefetch
}

// ensureFlaggedLocked starts the writes that keep the mark and flags ahead of qc. It reports
// whether e may be dispatched now: a crash would flag it as redelivered, or it needs no flag.
func (q *queue) ensureFlaggedLocked(work *Deferred, qc *queueConsumer, e *entry) bool {
	m := &q.mark
	if !q.needsFlag(e) {
		return true
	}
	if e.flagWrite != 0 {
		return e.flagWrite <= m.flagsSynced || e.seq <= m.durable
	}
	if qc.flags != nil {
		if e.seq > m.asked {
			q.flagSharedLocked(work, qc, e)
		}
		return e.seq <= m.durable
	}
	if e.seq > m.renewAt {
		q.advanceMarkLocked(qc, e)
	}
	if e.seq > m.asked {
		q.flagAheadLocked(qc, e)
	}
	return e.seq <= m.durable
}

func (q *queue) needsFlag(e *entry) bool {
	return e.tier == inStore && q.policy().FlagRedeliveredAfterCrash && e.msg.RedeliveryCounter == 0
}

// markRoomLocked returns how many waiting messages the mark may cover. It leaves a part for individual flags.
func (q *queue) markRoomLocked() int {
	ahead := q.flagAllowanceLocked()
	return max(min(ahead*3/4, ahead-q.flaggedLocked()), 0)
}

// advanceMarkLocked moves the mark on, if it can reach e.
func (q *queue) advanceMarkLocked(qc *queueConsumer, e *entry) {
	m := &q.mark
	q.countPrefetchLocked(qc)
	room := q.markRoomLocked()
	if !qc.filter.selective() && q.groups.empty() && len(q.lists) == 1 {
		room += qc.creditLocked() // it takes these at once
	}
	if to := q.markLimitLocked(room); to >= e.seq && to > m.asked {
		q.moveMarkLocked(to)
	}
	if e.seq <= m.asked {
		m.renewAt = e.seq + (m.asked-e.seq)/2
	}
}

func (qc *queueConsumer) creditLocked() int { return min(max(int(qc.c.credit.Load()), 0), qc.prefetch) }

// markLimitLocked returns a sequence up to which at most room messages wait, or ever will.
func (q *queue) markLimitLocked(room int) uint64 {
	if all := int(q.waiting) + len(q.arriving); all <= room {
		return q.b.sequence.Load() + uint64(room-all)
	}
	oldest, known := q.oldestWaitingLocked(room)
	if len(oldest) > room {
		return oldest[room] - 1
	}
	return known + uint64(room-len(oldest))
}

// oldestWaitingLocked returns, in order, the sequences of all the messages that
// wait up to known. It looks for no more than n in each list.
func (q *queue) oldestWaitingLocked(n int) (oldest []uint64, known uint64) {
	known = q.tail
	for i := range q.lists {
		l := &q.lists[i]
		if l.onDiskTotal() > 0 {
			known = min(known, l.loadedThrough)
		}
		enough := len(oldest) + n
		for looked, s := range l.slots[l.firstReady(0):] {
			if s.seq > known || len(oldest) == enough || looked == n+maxAhead {
				known = min(known, s.seq-1)
				break
			}
			if s.entry != nil && s.entry.state == ready {
				oldest = append(oldest, s.seq)
			}
		}
	}
	slices.Sort(oldest)
	end, _ := slices.BinarySearch(oldest, known+1)
	return oldest[:end], known
}

// advanceMarkOnEnqueueLocked lets the mark share the sync of a message that is about to
// be stored, so that its dispatch need not wait for another.
func (q *queue) advanceMarkOnEnqueueLocked(e *entry) {
	beyondMark := e.seq > q.mark.asked && q.policy().FlagRedeliveredAfterCrash
	consumerWaits := q.mark.prefetch > 0 && !q.readyConsumers.empty()
	switch {
	case len(q.consumers) == 0 && q.inFlight == 0:
		q.clearMarkLocked()
	case beyondMark && consumerWaits:
		if left := q.markRoomLocked() - int(q.waiting) - len(q.arriving) - 1; left >= 0 {
			q.moveMarkLocked(q.b.sequence.Load() + uint64(left))
			q.mark.renewAt = q.mark.asked
		}
	}
}

func (q *queue) moveMarkLocked(to uint64) {
	q.mark.asked = to
	clears := q.mark.clears
	var batch store.Batch
	batch.SetDeliveryMark(q.id, to)
	q.b.write(&batch, func(work *Deferred, err error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		if err == nil && clears == q.mark.clears {
			q.mark.durable = to
			q.dispatchLocked(work)
		}
	})
}

func (q *queue) isMarkedLocked() bool {
	return q.mark.asked > q.maybeDeliveredThrough || q.flaggedLocked() > 0
}

// clearMarkSoonLocked is called when a consumer has left.
func (q *queue) clearMarkSoonLocked() {
	if q.mark.timer != nil || !q.isMarkedLocked() {
		return
	}
	q.mark.timer = q.b.after(markLinger, func(work *Deferred) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.mark.timer = nil
		if widest := q.mark.widest; len(q.consumers) == 0 || q.flagAllowanceLocked() < widest {
			q.takeMarkBackLocked()
			q.dispatchLocked(work)
		}
	})
}

// clearMarkLocked takes the mark back if the queue has no consumer.
func (q *queue) clearMarkLocked() {
	if len(q.consumers) == 0 {
		q.takeMarkBackLocked()
	}
}

// takeMarkBackLocked lowers the mark to cover only what is in flight, and what an earlier crash left in doubt.
func (q *queue) takeMarkBackLocked() {
	if q.dropped || !q.isMarkedLocked() {
		return
	}
	m := &q.mark
	to := max(q.maybeDeliveredThrough, q.newestInFlightLocked(m.durable))
	m.asked, m.durable = to, to
	m.renewAt = 0
	m.widest = 0
	m.clears++
	var batch store.Batch
	batch.SetDeliveryMark(q.id, to)
	for i := range q.lists {
		q.lists[i].unflag(&batch, m.flagsAsked)
	}
	q.b.write(&batch, nil)
}

func (q *queue) newestInFlightLocked(upTo uint64) (newest uint64) {
	for i := 0; i < len(q.lists) && q.inFlight > 0; i++ {
		for _, s := range q.lists[i].slots {
			if s.entry != nil && s.entry.state == inFlight && s.seq <= upTo {
				newest = max(newest, s.seq)
			}
		}
	}
	return newest
}

// A selector, a priority or a message group can take a message from far behind
// others, which the delivery mark would all flag. Such a message gets a stored
// redelivery count of 1 before its dispatch, while its entry keeps the true count.

// flagAheadLocked flags e, and the messages that qc is likely to take after it.
func (q *queue) flagAheadLocked(qc *queueConsumer, e *entry) {
	m := &q.mark
	var batch store.Batch
	ahead := q.flagAllowanceLocked()
	share := max(qc.prefetch, ahead/len(q.consumers))
	unmarked := ahead - q.markedWaitingLocked(ahead)
	for i := len(q.lists) - 1; i > q.listIndexOf(e.priority) && unmarked-q.flaggedLocked() < share; i-- {
		// Flags of the latest synced write stay, since their consumers may not have been served yet.
		q.lists[i].unflag(&batch, max(m.flagsSynced, 1)-1)
	}
	count := max(qc.creditLocked()+min(share, unmarked-q.flaggedLocked()), 1)
	q.writeFlagsLocked(&batch, qc, q.upcomingLocked(qc, e, count))
}

// writeFlagsLocked adds to batch the flags of entries that are meant for qc, and dispatches once it is synced.
func (q *queue) writeFlagsLocked(batch *store.Batch, qc *queueConsumer, entries []*entry) {
	m := &q.mark
	m.flagsAsked++
	write := m.flagsAsked
	for _, next := range entries {
		next.flagWrite = write
		next.countChanged = true
		q.listOf(next).flagged++
		ref := next.ref()
		ref.Redeliveries = 1
		batch.SetRedeliveries(ref)
	}
	q.b.write(batch, func(work *Deferred, err error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		if err == nil {
			m.flagsSynced = max(m.flagsSynced, write)
			q.dispatchLocked(work)
			q.settleFlagsLocked(work, qc)
		}
	})
}

// markedWaitingLocked returns how many messages may be waiting at or below the mark.
// It stops counting soon after most.
func (q *queue) markedWaitingLocked(most int) int {
	if q.mark.asked <= q.maybeDeliveredThrough {
		return 0
	}
	oldest, known := q.oldestWaitingLocked(most)
	marked, _ := slices.BinarySearch(oldest, q.mark.asked+1)
	unknown := q.mark.asked - min(known, q.mark.asked)
	return marked + int(min(unknown, uint64(most)))
}

// upcomingLocked returns e and the unflagged entries of its list that qc would take next, count at most.
func (q *queue) upcomingLocked(qc *queueConsumer, e *entry, count int) []*entry {
	l, c := q.listOf(e), &qc.cursors[q.listIndexOf(e.priority)]
	found := []*entry{e}
	lacksFlag := func(next *entry) bool {
		if next == nil || next.state != ready || next.seq <= e.seq {
			return false
		}
		return next.flagWrite == 0 && q.needsFlag(next) && !q.isLeftToOwnerLocked(qc, next)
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

// flaggedLocked returns how many ready entries are flagged individually.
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

// unflagInFlightLocked stores the true count of an entry that is about to leave memory.
func (q *queue) unflagInFlightLocked(e *entry) {
	if e.flagWrite == 0 {
		return
	}
	e.flagWrite = 0
	batch := store.Batch{Lazy: true}
	batch.SetRedeliveries(e.ref())
	q.b.write(&batch, nil)
}

// A wildcard or composite consumer has one prefetch for many queues, and a delivery mark
// ahead of it in each would flag that prefetch many times over. So it moves no mark. Its
// messages are flagged individually, and its queues share an allowance of one prefetch.

// A flagAllowance bounds the messages that are flagged for one consumer and not yet
// dispatched. Consumer.mu guards it.
type flagAllowance struct {
	used    int
	waiting []*queueConsumer // the queues that found none left, oldest first
}

// A flagShare is one queue's part of a flagAllowance. A queue keeps it only while its write is under
// way or the consumer has no room. Both end in settleFlagsLocked, so no queue starves the others.
type flagShare struct {
	// queue.mu guards these.
	flagged   []entryKey // in the order of dispatch
	lastWrite uint64

	// Consumer.mu guards these.
	held    int // for those in flagged, and any that it may flag yet
	waiting bool
}

// newFlagShare returns nil if q is the only queue that c can have.
func newFlagShare(c *Consumer, q *queue) *flagShare {
	name := c.info.Destination
	if !name.IsWildcard() && !name.IsComposite() {
		return nil
	}
	if q.sub != nil && !slices.ContainsFunc(name.Members(), openwire.Destination.IsQueue) {
		return nil
	}
	return new(flagShare)
}

// flagSharedLocked flags e and those that qc is likely to take after it, as far as the
// allowance goes. If none is left, qc is served again when there is.
func (q *queue) flagSharedLocked(work *Deferred, qc *queueConsumer, e *entry) {
	share := qc.flags
	if taken := q.forgetTakenLocked(share); taken > 0 {
		qc.c.releaseFlags(work, share, taken)
	}
	count := qc.c.reserveFlags(qc, len(share.flagged))
	if count == 0 {
		return
	}
	entries := q.upcomingLocked(qc, e, count)
	for _, next := range entries {
		share.flagged = append(share.flagged, entryKey{q.listIndexOf(next.priority), next.seq})
	}
	q.writeFlagsLocked(new(store.Batch), qc, entries)
	share.lastWrite = q.mark.flagsAsked
	qc.c.releaseFlags(work, share, count-len(entries))
}

// flaggedEntryLocked returns the entry of key, if it still waits with a flag.
func (q *queue) flaggedEntryLocked(key entryKey) *entry {
	if e := q.lists[key.listIndex].find(key.seq); e != nil && e.state == ready && e.flagWrite != 0 {
		return e
	}
	return nil
}

// forgetTakenLocked drops the leading entries that no longer wait with a flag, and returns their number.
func (q *queue) forgetTakenLocked(share *flagShare) (n int) {
	for n < len(share.flagged) && q.flaggedEntryLocked(share.flagged[n]) == nil {
		n++
	}
	share.flagged = share.flagged[n:]
	return n
}

// settleFlagsLocked returns to the allowance what qc has used, or cannot use. It follows qc's chance of a dispatch.
func (q *queue) settleFlagsLocked(work *Deferred, qc *queueConsumer) {
	share, c := qc.flags, qc.c
	if share == nil || share.lastWrite > q.mark.flagsSynced && !qc.detached {
		return
	}
	c.mu.Lock()
	held, waitsForRoom := share.held, qc.waitsForRoom
	c.mu.Unlock()
	if waitsForRoom && !qc.detached {
		c.releaseFlags(work, share, q.forgetTakenLocked(share))
		return
	}
	var batch store.Batch
	for _, key := range share.flagged {
		if e := q.flaggedEntryLocked(key); e != nil && !q.dropped {
			e.flagWrite = 0
			q.listOf(e).flagged--
			batch.SetRedeliveries(e.ref())
		}
	}
	if !batch.Empty() {
		q.b.write(&batch, nil)
	}
	share.flagged = nil
	c.releaseFlags(work, share, held)
}

func (c *Consumer) freeFlagsLocked() int {
	return max(min(max(int(c.prefetch), 1), maxAhead)-c.flags.used, 0)
}

// reserveFlags returns how many messages qc may flag beyond those that it has. If none, qc waits for its turn.
func (c *Consumer) reserveFlags(qc *queueConsumer, flagged int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	share := qc.flags
	if len(c.flags.waiting) == 0 {
		c.grantFlagsLocked(share)
	}
	if share.held == flagged && !share.waiting {
		share.waiting = true
		c.flags.waiting = append(c.flags.waiting, qc)
	}
	return share.held - flagged
}

func (c *Consumer) grantFlagsLocked(share *flagShare) {
	free := c.freeFlagsLocked()
	share.held += free
	c.flags.used += free
}

// releaseFlags passes n of a queue's share on to the queue that has waited longest.
func (c *Consumer) releaseFlags(work *Deferred, share *flagShare, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	share.held -= n
	c.flags.used -= n
	if len(c.flags.waiting) == 0 || c.freeFlagsLocked() == 0 {
		return
	}
	next := c.flags.waiting[0]
	c.flags.waiting[0] = nil
	c.flags.waiting = c.flags.waiting[1:]
	next.flags.waiting = false
	c.grantFlagsLocked(next.flags)
	work.later(func(work *Deferred) { next.q.serve(work, next) })
}
