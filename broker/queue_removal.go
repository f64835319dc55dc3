package broker

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// floorEvery is how many removals pass between updates of a queue's stored floor,
// the sequence after which a restart begins to read. It bounds the tombstones read then.
const floorEvery = 4096

// byQueue yields each run of entries that share a queue.
func byQueue(entries []*entry) iter.Seq2[*queue, []*entry] {
	return func(yield func(*queue, []*entry) bool) {
		for len(entries) > 0 {
			n := 1
			for n < len(entries) && entries[n].q == entries[0].q {
				n++
			}
			if !yield(entries[0].q, entries[:n]) {
				return
			}
			entries = entries[n:]
		}
	}
}

// A removalBatch gathers, for each tier, what its store must delete.
type removalBatch struct {
	batches [tiers]store.Batch
	toHide  [tiers][]uint64 // the sequences beyond loadedThrough, for hideUntilDeletedLocked
}

// consume removes in-flight entries that a consumer is done with. alreadyDeleted says
// that the store no longer has them.
func (q *queue) consume(work *Deferred, entries []*entry, alreadyDeleted bool) {
	q.remove(entries, alreadyDeleted)
	for _, e := range entries {
		e.dest.counters.dequeue(work.now() - e.msg.BrokerInTime)
		if e.reportsConsumed() {
			work.report(e.dest.event(Consumed, e.msg))
		}
	}
}

func (e *entry) reportsConsumed() bool {
	return e.dest.reports(Consumed.Mask()) && (e.q.sub == nil || e.q.sub.durable != nil)
}

// reportsConsumed says whether any of q's entries may, so that their messages must be read.
func (q *queue) reportsConsumed() bool {
	return q.b.interestIn(q.name, q.policy())&Consumed.Mask() != 0
}

// remove deletes in-flight entries from this queue. Unless a change has deleted them, they were acknowledged.
func (q *queue) remove(entries []*entry, alreadyDeleted bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return
	}
	var removals *removalBatch
	past := recorder{b: q.b}
	defer past.finish()
	for _, e := range entries {
		l := q.listOf(e)
		q.removeFromListLocked(l, e)
		e.state = gone
		q.inFlight--
		if e.tier == inMemory {
			if !alreadyDeleted {
				past.keepAcknowledged(nil, e)
			}
			continue
		}
		for s := range q.pager.scans {
			s.noteGoneLocked(e.seq)
		}
		if removals == nil {
			removals = new(removalBatch)
		}
		q.bytes[e.tier].Add(-int64(e.diskBytes))
		if e.tier == inSpill || !alreadyDeleted {
			removals.batches[e.tier].Remove(e.ref())
		}
		if !alreadyDeleted {
			past.keepAcknowledged(&removals.batches[inStore], e)
		}
		if e.tier == inStore {
			q.removedSinceFloor++
		}
		if e.seq > l.loadedThrough {
			removals.toHide[e.tier] = append(removals.toHide[e.tier], e.seq)
		}
	}
	q.dequeued += int64(len(entries))
	if removals != nil {
		q.writeRemovalsLocked(removals)
	}
	q.resetBytesIfEmptyLocked()
}

func (q *queue) writeRemovalsLocked(removals *removalBatch) {
	if q.removedSinceFloor >= floorEvery {
		q.removedSinceFloor = 0
		removals.batches[inStore].SetFloor(q.id, q.floorLocked())
	}
	for _, in := range []tier{inSpill, inStore} {
		batch, toHide := &removals.batches[in], removals.toHide[in]
		if batch.Empty() && toHide == nil {
			continue
		}
		batch.Lazy = true
		q.b.writeTo(in, batch, q.hideUntilDeletedLocked(toHide))
	}
}

// floorLocked returns a sequence at or below which the queue has no message.
func (q *queue) floorLocked() uint64 {
	floor := q.damaged.below(q.tail)
	for i := range q.lists {
		if l := &q.lists[i]; l.depth() > 0 {
			floor = min(floor, l.floor())
		}
	}
	return floor
}

// A returned entry comes back from a consumer, perhaps having been seen.
type returned struct {
	*entry
	redelivered bool
}

// requeue makes in-flight entries ready again, each in its queue and its old place.
func requeue(work *Deferred, list []returned) {
	slices.SortStableFunc(list, func(a, b returned) int { return cmp.Compare(a.q.id, b.q.id) })
	for len(list) > 0 {
		q := list[0].q
		n := slices.IndexFunc(list, func(r returned) bool { return r.q != q })
		if n < 0 {
			n = len(list)
		}
		q.mu.Lock()
		q.requeueLocked(list[:n])
		q.dispatchLocked(work)
		q.mu.Unlock()
		list = list[n:]
	}
}

func (q *queue) requeueLocked(list []returned) {
	if q.dropped {
		return
	}
	var counts [tiers]store.Batch
	firstUnloaded := uint64(math.MaxUint64)
	for _, r := range list {
		e := r.entry
		changed := r.noteReturnLocked()
		if r.redelivered && q.countsRedelivery(e) {
			m := *e.msg
			m.RedeliveryCounter++
			e.msg = &m
			e.flagWrite = 0
			changed = true
		}
		if changed && e.tier != inMemory {
			e.countChanged = true
			ref := e.ref()
			if e.flagWrite != 0 {
				ref.Redeliveries = max(ref.Redeliveries, 1)
			}
			counts[e.tier].SetRedeliveries(ref)
		}
		q.inFlight--
		q.waiting++
		q.watchDeadlineLocked(e.deadline)
		if e.bodyless {
			firstUnloaded = min(firstUnloaded, e.seq)
			q.unloadLocked(e)
		}
	}
	for _, in := range []tier{inSpill, inStore} {
		if batch := &counts[in]; !batch.Empty() {
			batch.Lazy = true
			q.b.writeTo(in, batch, nil)
		}
	}
	if firstUnloaded != math.MaxUint64 {
		q.pager.unloads++
		q.rewindLocked(firstUnloaded - 1)
	}
	for _, r := range list {
		if !r.bodyless {
			q.readyAgainLocked(r.entry)
		}
	}
}

// countsRedelivery reports whether a message that comes back has its count raised.
// A stop is no failed delivery: like a crash, it only sets JMSRedelivered.
func (q *queue) countsRedelivery(e *entry) bool {
	return !q.b.dispatchStopped.Load() || q.policy().FlagRedeliveredAfterCrash && e.msg.RedeliveryCounter == 0
}

func (q *queue) readyAgainLocked(e *entry) {
	l := q.listOf(e)
	l.markReady(e, l.search(e.seq))
	if e.tier == inMemory {
		q.deadlines.add(e)
	}
	for _, qc := range q.consumers {
		qc.reconsiderLocked(e)
	}
	q.evictLocked(e)
}

func (b *Broker) writeTo(in tier, batch *store.Batch, done Reply) {
	if in == inStore {
		b.write(batch, done)
	} else {
		b.spill(batch, done)
	}
}

// firstMovePause is the first wait of moves that find no space. It doubles up to spaceRetry.
const firstMovePause = 5 * time.Millisecond

// A move takes an in-flight entry out of its queue, and usually puts its message
// somewhere else: an expiry, a rejection, a job that is due, or a send of a
// large transaction. Moves are made in bounded changes, one at a time.
type move struct {
	*entry
	// ready reports whether there is space for the move now.
	ready func(*Deferred, *entry) bool
	// add puts the move into a change. The entry has its body, unless that was never kept.
	add func(*Deferred, *change, *entry)
}

// pendingMoves are the moves of callers that cannot wait for the disk, such as
// dispatch. The queue's mu guards them.
type pendingMoves struct {
	list    []move
	running bool // a goroutine is making them
	stalled bool // it waits for space
}

// moveSoonLocked has an in-flight entry moved in the background.
func (q *queue) moveSoonLocked(m move) {
	if q.dropped {
		return
	}
	if q.moving.stalled {
		q.shedBodyLocked(m.entry)
	}
	q.moving.list = append(q.moving.list, m)
	if !q.moving.running {
		q.moving.running = true
		q.b.spawn(q.makePendingMoves)
	}
}

func (q *queue) moveSoon(m move) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.moveSoonLocked(m)
}

// moveNow hands the store a client's moves before it returns, so that the
// client's next sync covers them. Those that find no space go on in the background.
func (q *queue) moveNow(work *Deferred, moves []move) {
	if len(moves) == 1 && !moves[0].bodyless && moves[0].ready(work, moves[0].entry) {
		ch := &change{b: q.b, atomic: true, source: q} // the usual case, which need not wait
		moves[0].add(work, ch, moves[0].entry)
		ch.commit(work, nil)
		return
	}
	left, _ := q.makeMoves(work, moves) // an error ends the broker
	for _, m := range left {
		q.moveSoon(m)
	}
}

func (q *queue) shedBodyLocked(e *entry) {
	if e.tier != inMemory && !e.bodyless && bodyBytes(e.msg) > smallBody {
		q.dropBodyLocked(e).end()
	}
}

// behindWithMovesLocked reports whether dispatch must wait before it finds more
// that has expired. On a full disk it goes past them for as long as memory lasts.
func (q *queue) behindWithMovesLocked() bool {
	if q.moving.stalled {
		return len(q.moving.list) >= scanCount && q.b.budget.Memory.Pressed()
	}
	return len(q.moving.list) >= scanCount || len(q.moving.list) > 0 && q.bytes[inMemory].Load() > 2*storedWindow
}

func (q *queue) makePendingMoves(work *Deferred) {
	for pause := firstMovePause; !q.b.stopping(); {
		batch := q.nextPendingMoves()
		if len(batch) == 0 {
			return
		}
		left, err := q.makeMoves(work, batch)
		if err != nil {
			return
		}
		stalled := len(left) == len(batch)
		q.finishPendingMoves(work, len(batch), left, stalled)
		work.Flush()
		if stalled {
			pause = q.b.pause(pause)
		} else {
			pause = firstMovePause
		}
	}
}

func (q *queue) nextPendingMoves() []move {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.moving.running = len(q.moving.list) > 0
	return slices.Clone(q.moving.list[:min(len(q.moving.list), scanCount)])
}

// finishPendingMoves replaces the first tried moves by those that are left of them.
func (q *queue) finishPendingMoves(work *Deferred, tried int, left []move, stalled bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return
	}
	made := tried - len(left)
	copy(q.moving.list[made:], left)
	clear(q.moving.list[:made])
	q.moving.list = q.moving.list[made:]
	if stalled && !q.moving.stalled {
		for _, m := range q.moving.list {
			q.shedBodyLocked(m.entry)
		}
	}
	q.moving.stalled = stalled
	q.dispatchLocked(work)
}

// pause waits for d, or until the broker stops, and returns the next pause.
func (b *Broker) pause(d time.Duration) time.Duration {
	select {
	case <-time.After(d):
	case <-b.done:
	}
	return min(2*d, spaceRetry)
}

// makeMoves makes those of the moves that are ready, and returns the others. The
// caller holds none of the broker's locks but the one on firing jobs.
func (q *queue) makeMoves(work *Deferred, moves []move) (left []move, err error) {
	work.nowMilli = 0
	var todo []move
	for _, m := range moves {
		if m.ready(work, m.entry) {
			todo = append(todo, m)
		} else {
			left = append(left, m)
		}
	}
	for len(todo) > 0 && err == nil {
		todo, err = q.commitMoves(work, todo)
	}
	return left, err
}

// commitMoves makes as many of the moves as one change holds, and returns the rest.
func (q *queue) commitMoves(work *Deferred, moves []move) (rest []move, err error) {
	n, missing := 0, int64(0)
	for ; n < len(moves) && missing < budget.MaxReadBytes; n++ {
		if moves[n].bodyless {
			missing += int64(moves[n].diskBytes)
		}
	}
	if missing > 0 {
		lease, err := q.b.budget.Memory.Reloads.Acquire(q.b.ctx, missing, nil)
		if err != nil {
			return nil, err
		}
		defer lease.Release()
	}
	var readable []move
	for _, m := range moves[:n] {
		if err := q.reloadBody(m.entry); err != nil {
			requeue(work, []returned{{entry: m.entry}}) // the queue's next read reports why
		} else {
			readable = append(readable, m)
		}
	}
	ch := &change{b: q.b, atomic: true, source: q}
	for ; len(readable) > 0 && !ch.isFull(); readable = readable[1:] {
		readable[0].add(work, ch, readable[0].entry)
	}
	err = work.wait(func(done Reply) { ch.commit(work, done) })
	q.b.waitForDisk(work) // for what has spilled
	return append(readable, moves[n:]...), err
}

var errGone = errors.New("the message is gone")

// reloadBody reads the body of an in-flight entry back from disk.
func (q *queue) reloadBody(e *entry) error {
	if !e.bodyless || e.tier == inMemory {
		return nil
	}
	var read *entry
	from, err := q.b.readable(e.tier)
	if err == nil {
		only := store.Range{Queue: q.id, Priorities: 1 << e.priority, After: e.seq - 1, UpTo: e.seq}
		err = from.Scan(only, func(it store.Item) bool {
			read = q.load(it, e.tier)
			return false
		})
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if read == nil || q.dropped {
		return cmp.Or(err, errGone)
	}
	q.restoreBodyLocked(e, read.msg)
	return nil
}

func requeueMoves(work *Deferred, moves []move) {
	back := make([]returned, len(moves))
	for i, m := range moves {
		back[i].entry = m.entry
	}
	requeue(work, back)
}

// hasDiskFor reports whether a move to a destination may be written now, and logs a warning if not.
// On a disk too full for moves, it may only if a consumer waits there to free the space again.
func (b *Broker) hasDiskFor(to openwire.Destination) bool {
	if b.storage.Store == nil || !b.storage.Store.TooFullToMove() {
		return true
	}
	d, ok := b.destinations.Load(to)
	if ok && b.hasWaitingConsumer(d) {
		return true
	}
	b.spaceLog.Warn(b.log, "messages wait to be moved, as the disk is full; free disk space or consume from their destination",
		logrus.Fields{"destination": to})
	return false
}

func (b *Broker) hasDiskForPlan(p plan) bool {
	return len(p.destinations) == 0 ||
		slices.ContainsFunc(p.destinations, func(d *destination) bool { return b.hasDiskFor(d.name) })
}

// hasWaitingConsumer reports whether d has a consumer with room, and no message for it.
func (b *Broker) hasWaitingConsumer(d *destination) bool {
	queues := []*queue{d.queue}
	if d.queue == nil {
		queues = b.subscriptions.all(d.name)
	}
	return slices.ContainsFunc(queues, func(q *queue) bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return q.waiting == 0 && !q.readyConsumers.empty()
	})
}
