package broker

import (
	"errors"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
)

// readRetry is how long a queue waits after its store failed to read.
const readRetry = 5 * time.Second

// memoryRetry is how long a read or a dispatch waits for memory before it tries again.
const memoryRetry = 100 * time.Millisecond

// A pager reads for a queue's consumers, on a goroutine that lives only while
// there is something to read. It refills the window, and searches beyond a full
// window for consumers that want nothing in it.
type pager struct {
	running   bool
	failing   bool       // the last read failed
	searchers []searcher // take turns, a batch each
	scans     map[*scan]struct{}
	dying     map[uint64]struct{} // removed beyond the horizon, but still on disk

	// unloads counts the times that entries went back to disk behind the horizon. The disk
	// may not yet show what was removed there, unless settled has caught up with it.
	unloads, settled int
	memoryTimer      *time.Timer // not nil while dispatch waits for memory
	dispatched       int64       // as of the last Broker.reclaim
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
		return !q.readyConsumers.empty() || !q.pressed()
	}
	return !q.pressed() && l.readyBytes < q.b.budget.Memory.ReadBytes()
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
		if !q.keepPaging(refilled || searched, err) {
			return
		}
	}
}

func (q *queue) readFailed(err error) {
	q.b.log.WithFields(logrus.Fields{"destination": q.name, "error": err}).Error("cannot read messages from disk")
}

func (q *queue) keepPaging(worked bool, err error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if errors.Is(err, errNoMemory) {
		q.b.after(memoryRetry, q.page)
		return false
	}
	q.pager.failing = err != nil
	if err != nil {
		q.readFailed(err)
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

// refill moves one lane's horizon on by a batch.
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
	if worked, err = q.refillLocked(l); worked {
		q.dispatchLocked(work)
		q.reclaimIfUnusedLocked()
	}
	return worked, err
}

// refillLocked lets go of the lock while it reads.
func (q *queue) refillLocked(l *priorityList) (worked bool, err error) {
	s, after, upTo, unloads := q.beginScanLocked(l), l.loadedThrough, l.newest, q.pager.unloads
	defer s.endLocked()
	s.onlyOnDisk = true
	q.mu.Unlock()
	items, through, err := s.Read(after, upTo)
	q.mu.Lock()
	if err != nil || q.dropped {
		return false, err
	}
	if q.pager.unloads != unloads {
		return true, nil // the read passed over messages that are cold by now
	}
	for _, it := range items {
		if e := s.currentLocked(it); e != nil && e.state == onDisk {
			q.adoptLocked(l, e)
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

// search moves one consumer's cursor on by a batch, and sets aside its matches.
func (q *queue) search(work *Deferred) (worked bool, err error) {
	q.mu.Lock()
	if len(q.pager.searchers) == 0 {
		q.mu.Unlock()
		return false, nil
	}
	a := q.pager.searchers[0]
	l, position := &q.lists[a.listIndex], &a.cursors[a.listIndex]
	s, start, rewinds := q.beginScanLocked(l), position.scannedThrough, a.rewinds
	cursor := s.cursorLocked(a.filter.selector, start, l.newest)
	q.mu.Unlock()

	items, err := cursor.Next()

	q.mu.Lock()
	defer q.mu.Unlock()
	defer s.endLocked()
	if err != nil {
		return false, err
	}
	q.pager.searchers = slices.Delete(q.pager.searchers, 0, 1)
	a.searching = false
	if a.detached {
		return true, nil
	}
	if a.rewinds == rewinds {
		for _, it := range items {
			e := s.currentLocked(it)
			if e == nil || e.state == inFlight || e.seq <= position.scannedThrough || !a.filter.admits(e.msg) {
				continue
			}
			if e.state == onDisk {
				q.adoptLocked(l, e)
			}
			position.addMatch(e)
		}
		position.scannedThrough = max(position.scannedThrough, cursor.After)
	}
	q.dispatchLocked(work)
	return true, nil
}
