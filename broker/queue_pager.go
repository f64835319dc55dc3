package broker

import (
	"errors"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// readRetry is how long a queue waits after its store failed to read.
const readRetry = 5 * time.Second

// memoryRetry is how long a read or a dispatch waits for memory before it tries again.
const memoryRetry = 100 * time.Millisecond

// A pager reads for a queue's consumers, on a goroutine that lives only while
// there is something to read. It refills each list's window (the messages kept in
// memory), and searches beyond a full window for consumers that want nothing in it.
type pager struct {
	running   bool
	failing   bool       // the last read failed
	searchers []searcher // served round-robin, a batch each
	scans     map[*scan]struct{}
	deleting  map[uint64]struct{} // sequences beyond loadedThrough that are removed, but still on disk

	// unloads counts the times that loadedThrough was lowered, as entries went back to disk.
	// Until syncedUnloads equals it, the disk may still show messages that were removed there.
	unloads, syncedUnloads int
	memoryTimer            *time.Timer // not nil while dispatch waits for memory
	dispatched             int64       // as of the last Broker.reclaim
}

type searcher struct {
	*queueConsumer
	listIndex int
}

// needsRefillLocked looks ahead, so that consumers seldom wait for the disk.
func (q *queue) needsRefillLocked(l *priorityList) bool {
	if l.onDiskTotal() == 0 || len(q.consumers) == 0 {
		return false
	}
	i := l.firstReady(0)
	if i == len(l.slots) || l.slots[i].seq > l.loadedThrough {
		return !q.readyConsumers.empty() || !q.memoryIsShort()
	}
	return !q.memoryIsShort() && l.readyBytes < q.b.budget.Memory.ReadBytes()
}

func (q *queue) startPagerLocked() {
	if !q.pager.running {
		q.pager.running = true
		q.b.spawn(q.page)
	}
}

// retryForMemoryLocked dispatches again soon, since memory that other queues free is not announced to this one.
func (q *queue) retryForMemoryLocked() {
	if q.pager.memoryTimer != nil {
		return
	}
	q.b.reclaimSoon()
	q.pager.memoryTimer = q.b.after(spaceRetry, func(work *Deferred) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.pager.memoryTimer = nil
		q.dispatchLocked(work)
	})
}

func (q *queue) searchLocked(qc *queueConsumer, listIndex int) {
	if !qc.searching {
		qc.searching = true
		q.pager.searchers = append(q.pager.searchers, searcher{qc, listIndex})
	}
	q.startPagerLocked()
}

func (q *queue) page(work *Deferred) {
	for !q.b.stopping() {
		refilled, err := q.refill(work)
		searched := false
		if err == nil {
			searched, err = q.search(work)
		}
		work.Flush()
		if again := q.endPagerRound(refilled || searched, err); !again {
			return
		}
	}
}

func (b *Broker) readFailed(name openwire.Destination, err error) {
	b.log.WithFields(logrus.Fields{"destination": name, "error": err}).Error("cannot read messages from disk")
}

// endPagerRound reports whether page should read again at once. After an error it schedules a retry instead.
func (q *queue) endPagerRound(worked bool, err error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if errors.Is(err, errNoMemory) {
		q.b.after(memoryRetry, q.page)
		return false
	}
	q.pager.failing = err != nil
	if err != nil {
		q.b.readFailed(q.name, err)
		q.b.after(readRetry, q.page)
		return false
	}
	q.pager.running = worked || len(q.pager.searchers) > 0 || q.listToRefillLocked() != nil
	return q.pager.running
}

func (q *queue) listToRefillLocked() *priorityList {
	for i := range q.lists {
		if q.needsRefillLocked(&q.lists[i]) {
			return &q.lists[i]
		}
	}
	return nil
}

// refill moves one list's loadedThrough on by a batch.
func (q *queue) refill(work *Deferred) (worked bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.listToRefillLocked()
	if l == nil {
		if len(q.pager.searchers) == 0 {
			q.dispatchLocked(work) // another reader may have removed what consumers waited behind
		}
		return false, nil
	}
	worked, err = q.refillLocked(l)
	if worked {
		q.dispatchLocked(work)
		q.reclaimIfUnusedLocked()
	}
	return worked, err
}

// refillLocked lets go of the lock while it reads.
func (q *queue) refillLocked(l *priorityList) (worked bool, err error) {
	s := q.beginScanLocked(l)
	after, upTo := l.loadedThrough, l.newest
	unloads := q.pager.unloads
	defer s.endLocked()
	s.onlyOnDisk = true
	q.mu.Unlock()
	items, through, err := s.Read(after, upTo, nil)
	q.mu.Lock()
	if err != nil || q.dropped {
		return false, err
	}
	if q.pager.unloads != unloads {
		return true, nil // the read skipped messages that have left memory since
	}
	for _, it := range items {
		if e := s.currentLocked(it); e != nil && e.state == onDisk {
			q.pageInLocked(l, e)
		}
	}
	l.loadedThrough = max(l.loadedThrough, through)
	if missing := l.onDiskTotal(); l.loadedThrough == l.newest && missing > 0 {
		q.b.log.WithFields(logrus.Fields{"destination": q.name, "messages": missing}).Error("messages are missing from disk")
		q.waiting -= missing
		l.onDiskCount, l.onDiskMask = [tiers]int64{}, [tiers]uint16{}
	}
	return true, nil
}

// search moves one consumer's cursor on by a batch, and adds what the consumer wants to its matches.
func (q *queue) search(work *Deferred) (worked bool, err error) {
	q.mu.Lock()
	if len(q.pager.searchers) == 0 {
		q.mu.Unlock()
		return false, nil
	}
	qc := q.pager.searchers[0]
	l, position := &q.lists[qc.listIndex], &qc.cursors[qc.listIndex]
	s := q.beginScanLocked(l)
	start := position.scannedThrough
	rewinds := qc.rewinds
	cursor := s.cursorLocked(qc.filter.selector, start, l.newest)
	q.mu.Unlock()

	items, err := cursor.Next()

	q.mu.Lock()
	defer q.mu.Unlock()
	defer s.endLocked()
	if err != nil {
		return false, err
	}
	q.pager.searchers = slices.Delete(q.pager.searchers, 0, 1)
	qc.searching = false
	if qc.detached {
		return true, nil
	}
	if qc.rewinds == rewinds {
		for _, it := range items {
			e := s.currentLocked(it)
			if e == nil || e.state == inFlight || e.seq <= position.scannedThrough {
				continue
			}
			if !qc.filter.admits(e.msg) {
				continue
			}
			if e.state == onDisk {
				q.pageInLocked(l, e)
			}
			position.addMatch(e)
		}
		position.scannedThrough = max(position.scannedThrough, cursor.After)
	}
	q.dispatchLocked(work)
	return true, nil
}

// How many bytes of ready messages a list keeps in memory. A stored message
// costs nothing to let go, and one that must be spilled costs a write.
const (
	idleWindow      = 256 << 10 // stored, with no consumer
	storedWindow    = 4 << 20
	transientWindow = 32 << 20
)

// burstParts says which part of the memory limit a list with consumers may fill before it spills.
const burstParts = 8

// smallBodiesWindow is how many bytes a queue has in memory before it lets go of
// the bodies of small dispatched messages. That costs a copy of their headers.
const smallBodiesWindow = 8 << 20

// hasRoomLocked reports whether e, about to arrive, may stay in memory.
func (q *queue) hasRoomLocked(l *priorityList, e *entry) bool {
	if l.ready == 0 && !q.readyConsumers.empty() && q.maySkipDisk(e) {
		return true
	}
	if l.readyBytes < q.windowLocked(e.tier) && !q.memoryIsShort() {
		return true
	}
	return e.tier == inMemory && !q.maySpill(e) // it has nowhere else to go
}

// windowLocked returns how many bytes of ready messages a list keeps in memory. Consumers
// that lag for a moment get more room, as the spill's work would put them further behind.
func (q *queue) windowLocked(in tier) int64 {
	hasConsumers := len(q.consumers) > 0
	switch {
	case in == inStore && hasConsumers:
		return storedWindow
	case in == inStore:
		return idleWindow
	case hasConsumers:
		return max(transientWindow, q.b.settings().Limits.Memory/burstParts)
	}
	return transientWindow
}

// maySkipDisk reports whether e may go straight to a consumer, and not by way of the disk.
func (q *queue) maySkipDisk(e *entry) bool {
	memory := &q.b.budget.Memory
	return !memory.Exhausted() || int64(e.msg.Size()) <= memory.Share()
}

// memoryIsShort reports whether memory is short enough to keep only what consumers ask for.
func (q *queue) memoryIsShort() bool {
	return budget.Pressing(q.bytes[inMemory].Load(), q.policy().MemoryLimit) || q.b.budget.Memory.Pressed()
}

// maySpill reports whether a message that is not stored can leave memory now.
func (q *queue) maySpill(e *entry) bool {
	return q.spills() && q.b.budget.Spill.Fits(int64(e.msg.Size()))
}

func (q *queue) spills() bool { return q.policy().Spill && (q.sub == nil || !q.sub.bounded.Load()) }

// keepsBodyLocked reports whether e stays whole while its consumer has it.
func (q *queue) keepsBodyLocked(e *entry) bool {
	size := bodyBytes(e.msg)
	if size <= smallBody || e.reportsConsumed() || e.historyNeedsBody() {
		return true
	}
	if e.tier == inMemory && !e.isFinalDelivery() {
		return !q.b.budget.Memory.Pressed() || !q.maySpill(e)
	}
	window := int64(smallBodiesWindow)
	if size >= largeBody {
		window = q.b.budget.Memory.ReadBytes()
	}
	return q.bytes[inMemory].Load() < window && !q.memoryIsShort()
}

// isFinalDelivery reports whether nothing can need e's body once it is written:
// it can be neither redelivered nor dead-lettered.
func (e *entry) isFinalDelivery() bool {
	return e.q.endsWithConsumer() && !e.q.sub.redelivers && e.msg.Expiration <= 0
}

// markDispatchedLocked puts a ready entry in flight to a consumer. If the entry drops its
// body, the returned loan counts the body against memory until it is written to the client.
func (q *queue) markDispatchedLocked(e *entry) (l loan) {
	q.markInFlightLocked(e)
	if q.keepsBodyLocked(e) {
		return l
	}
	if e.tier == inMemory && !e.isFinalDelivery() {
		q.spillLocked(e)
	}
	return q.dropBodyLocked(e)
}

// evictLocked leaves a ready entry beyond loadedThrough on disk only, unless a
// cursor has it among its matches.
func (q *queue) evictLocked(e *entry) {
	l := q.listOf(e)
	if e.state != ready || e.matchCount > 0 || e.countChanged || e.seq <= l.loadedThrough {
		return
	}
	if e.tier == inMemory && !q.maySpill(e) {
		return
	}
	if e.tier == inMemory {
		q.spillLocked(e)
	}
	l.addOnDisk(e)
	l.markInFlight(e)
	q.removeFromListLocked(l, e)
	e.state = onDisk
	q.watchDeadlineLocked(e.deadline) // which may now be in another index
}

// unloadLocked drops from memory an in-flight entry that is stored or spilled, and lowers
// loadedThrough so that the pager reads it again. The caller counts that in pager.unloads.
func (q *queue) unloadLocked(e *entry) {
	l := q.listOf(e)
	q.unflagInFlightLocked(e)
	l.loadedThrough = min(l.loadedThrough, e.seq-1)
	l.addOnDisk(e)
	q.removeFromListLocked(l, e)
	for s := range q.pager.scans {
		s.noteRecountLocked(e)
	}
}

func (q *queue) spillLocked(e *entry) {
	batch := store.Batch{Lazy: true}
	if !q.spilled {
		q.spilled = true
		batch.PutQueue(store.Queue{ID: q.id, Kind: store.KindQueue, Destination: q.name})
	}
	e.tier = inSpill
	e.diskBytes = diskSize(e.msg)
	q.bytes[inSpill].Add(int64(e.diskBytes))
	s := e.shared
	if s == nil {
		batch.Add(e.msg, e.ref())
		q.b.spillNew(&batch)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spilled == 0 {
		s.spilled = store.BodyID(q.b.next())
		batch.Add(s.msg, s.pin())
	}
	e.body = s.spilled
	batch.Link(e.body, e.refFor(s.msg.Destination))
	q.b.spillNew(&batch)
}

// createSpillPins creates the queue of the spill store whose references keep shared bodies from being deleted.
func (b *Broker) createSpillPins() store.QueueID {
	id := store.QueueID(b.next())
	batch := store.Batch{Lazy: true}
	batch.PutQueue(store.Queue{ID: id, Kind: store.KindQueue})
	b.spill(&batch, nil)
	return id
}

// pageInLocked puts an entry that was on disk only into its list, as ready.
func (q *queue) pageInLocked(l *priorityList, e *entry) {
	e.charge()
	q.insertReadyLocked(l, e)
	l.removeOnDisk(e)
}

// spill is write, for the spill store. A failure loses messages that the queues
// still count, so it rebuilds the broker as a failure of the store does.
func (b *Broker) spill(batch *store.Batch, done Reply) {
	b.storage.Spill.Commit(batch, func(err error) {
		err = b.noteWritten(err)
		if done != nil {
			work := b.NewDeferred()
			done(work, err)
			work.Flush()
		}
	})
}

// spillNew is spill for a batch that takes space.
func (b *Broker) spillNew(batch *store.Batch) {
	size := int64(batch.Len() + store.RefBytes)
	b.budget.Spill.Claim(size)
	b.storage.Spill.Commit(batch, func(err error) {
		b.budget.Spill.Settle(size)
		if err != nil {
			b.fail(err)
		}
	})
}
