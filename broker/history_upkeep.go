package broker

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
)

const (
	historyPeriod = time.Second
	// A batch trims trimCount messages, so that it delays no commit for long. After
	// batchesPerTurn of them, the other destinations have their turn.
	trimCount      = 1024
	batchesPerTurn = 32
	// History takes at most historyShare of the space that live messages leave free.
	historyShare = 0.8
)

// historyUpkeep trims and indexes the histories, and empties deleted queues into them. It alone
// removes their refs, which the store trusts to be there, so it waits for its writes to a history before it reads that again.
type historyUpkeep struct {
	b       *Broker
	work    *Deferred
	states  map[store.QueueID]*historyState
	writing bool // it has written since it last waited
}

// A historyState spares a read of each history in each round.
type historyState struct {
	first     uint64 // no earlier message is left
	firstLeft int64  // when that one left its queue; zero if not known
	indexed   uint64 // the last message that a segment covers
	indexedAt time.Time
}

// startHistory starts the upkeep, unless it runs or has nothing to do. Only Start and Reconfigure call it.
func (b *Broker) startHistory() {
	if b.upkeepStarted || b.storage.Store == nil {
		return
	}
	if !b.settings().table.AnyHistory() && len(b.storage.Store.Histories()) == 0 {
		return
	}
	b.upkeepStarted = true
	b.spawn(func(work *Deferred) {
		u := historyUpkeep{b: b, work: work}
		for !b.stopping() {
			if more := u.round(); !more {
				b.pause(historyPeriod)
			}
		}
	})
}

// forgetHistory deletes all history. It runs before the upkeep starts.
func (b *Broker) forgetHistory(work *Deferred) error {
	if b.storage.Store == nil {
		return nil
	}
	u := historyUpkeep{b: b, work: work}
	err := u.commit(new(store.Batch)) // for the queues that were just deleted
	for _, h := range b.storage.Store.Histories() {
		if h.Kind == store.KindDeleted {
			var batch store.Batch
			batch.DropQueue(h.ID)
			err = errors.Join(err, u.commit(&batch))
			continue
		}
		for state, more := new(historyState), true; more && err == nil; {
			more, err = u.trim(h, state, math.MaxInt64, 0)
		}
	}
	return errors.Join(err, u.awaitWrites())
}

// round gives each history a turn at being trimmed and one at being indexed, and reports whether any has more to do at once.
func (u *historyUpkeep) round() (more bool) {
	all := u.b.storage.Store.Histories()
	share := u.b.historyThatFits()
	known := u.states
	u.states = make(map[store.QueueID]*historyState, len(all))
	moreToTrim := u.giveTurns(all, func(h store.QueueState) (bool, error) {
		if h.Kind == store.KindDeleted {
			return u.emptyDeleted(h)
		}
		return u.trimToLimits(h, known[h.ID], share)
	})
	moreToIndex := u.giveTurns(all, func(h store.QueueState) (bool, error) {
		if state := u.states[h.ID]; state != nil {
			return u.index(h, state)
		}
		return false, nil
	})
	return moreToTrim || moreToIndex
}

// giveTurns waits for the disk once, after the last turn. With a wait for each, a round of thousands of histories would take a minute.
func (u *historyUpkeep) giveTurns(all []store.QueueState, turn func(store.QueueState) (more bool, err error)) (more bool) {
	for _, h := range all {
		if u.b.stopping() {
			return false
		}
		unfinished, err := turn(h)
		if err != nil && !u.b.stopping() {
			u.b.historyLog.Warn(u.b.log, "cannot trim or index a history", logrus.Fields{"destination": h.Destination, "error": err})
		}
		more = more || unfinished && err == nil
	}
	return u.awaitWrites() == nil && more // a failure ends the broker
}

// historyThatFits returns the part of all history, from 0 to 1, that there is space for under
// the store's limit and on the disk. Each destination gives up the same part, oldest first.
func (b *Broker) historyThatFits() float64 {
	s := b.storage.Store
	held := s.HistoryBytes()
	free := int64(math.MaxInt64)
	if room, known := s.Room(); known {
		free = room + held
	}
	if limit := b.settings().Limits.Store; limit > 0 {
		free = min(free, max(limit-b.budget.Store.Used(), 0))
	}
	allowed := historyShare * float64(free)
	if float64(held) <= allowed {
		return 1
	}
	b.historyLog.Warn(b.log, "the oldest history is deleted early, to leave space for live messages; "+
		"free disk space, raise the store limit, or lower history's keep or max_size", logrus.Fields{"history_bytes": held})
	return allowed / float64(held)
}

// trimToLimits takes a nil state in a history's first turn.
func (u *historyUpkeep) trimToLimits(h store.QueueState, state *historyState, share float64) (more bool, err error) {
	if state == nil {
		state = &historyState{indexedAt: time.Now()}
		if state.indexed, err = u.b.lastIndexed(h.ID); err != nil {
			return false, err
		}
	}
	u.states[h.ID] = state
	keep, maxBytes := u.limitsOf(h)
	excess := h.Bytes - min(maxBytes, int64(share*float64(h.Bytes)))
	cutoff := time.Now().Add(-keep).UnixMilli()
	if excess <= 0 && state.firstLeft >= cutoff {
		return false, nil
	}
	return u.trim(h, state, cutoff, excess)
}

// limitsOf returns a history's limits. Its record remembers the time, so that
// a setting which is taken away by mistake does not take the history with it.
func (u *historyUpkeep) limitsOf(h store.QueueState) (keep time.Duration, maxBytes int64) {
	p := u.b.settings().table.Lookup(h.Destination).History
	if p == nil {
		keep, _ = time.ParseDuration(h.Selector) // or zero, if there has been no round under the setting
		return keep, math.MaxInt64
	}
	if text := p.Keep.String(); h.Selector != text {
		h.Selector = text
		var batch store.Batch
		batch.PutQueue(h.Queue)
		u.write(&batch)
	}
	return p.Keep, cmp.Or(p.MaxBytes, math.MaxInt64)
}

// trim removes the oldest messages: those that left before cutoff, and at least excess bytes.
func (u *historyUpkeep) trim(h store.QueueState, state *historyState, cutoff, excess int64) (more bool, err error) {
	for range batchesPerTurn {
		var batch store.Batch
		count, first := 0, h.DeliveryMark+1
		err := u.b.storage.Store.Scan(pastRefs(h, 0), func(it store.Item) bool {
			left := history.Trail(it.Ref.Trail).Last().At
			if count == trimCount || excess <= 0 && left >= cutoff {
				first, state.firstLeft = it.Ref.Sequence, left
				return false
			}
			batch.Remove(it.Ref)
			excess -= int64(it.Ref.Size)
			count++
			return true
		})
		if err := removeSkipped(&batch, err); err != nil {
			return false, err
		}
		state.first = first
		if err := u.trimIndex(&batch, h, state); err != nil {
			return false, err
		}
		if first > h.DeliveryMark {
			state.firstLeft = 0
			batch.DropIfEmpty(h.ID)
		}
		if count < trimCount {
			u.write(&batch)
			return false, nil
		}
		if err := u.commit(&batch); err != nil {
			return false, err
		}
	}
	return true, nil
}

// removeSkipped adds to batch the removal of the damaged messages that a scan has passed, and returns any other error.
func removeSkipped(batch *store.Batch, scanErr error) error {
	damage, ok := errors.AsType[*store.SkippedError](scanErr)
	if !ok {
		return scanErr
	}
	for _, r := range damage.Skipped {
		batch.Remove(r)
	}
	return nil
}

// emptyDeleted moves some of a deleted queue's messages into history, and drops the queue after the last.
func (u *historyUpkeep) emptyDeleted(q store.QueueState) (more bool, err error) {
	var batch store.Batch
	r, count := recorder{b: u.b}, 0
	var failure error
	err = u.b.eachStored(u.b.ctx, u.b.storage.Store, wholeQueue(q.ID), func(it store.Item) bool {
		batch.Remove(it.Ref)
		if d := u.b.storedDeparture(q.Destination, it, deletionOf(q.Queue)); d.policy != nil {
			d.stored = true
			r.keep(&batch, &d)
		}
		count++
		if count%trimCount == 0 || batch.Len() >= historyBatchBytes {
			failure = u.commit(&batch)
		}
		more = count == trimCount*batchesPerTurn
		return failure == nil && !more
	})
	if !more && failure == nil && !u.b.stopping() { // with whatever cannot be read
		batch.DropQueue(q.ID)
	}
	u.write(&batch)
	return more, errors.Join(err, failure)
}

// write is commit for the last batch of a turn.
func (u *historyUpkeep) write(batch *store.Batch) {
	if batch.Empty() {
		return
	}
	batch.Lazy, u.writing = true, true
	u.b.write(batch, nil)
	u.b.waitForDisk(u.work)
}

func (u *historyUpkeep) awaitWrites() error {
	if !u.writing {
		return nil
	}
	return u.commit(new(store.Batch))
}

// commit waits for batch, and so for all earlier writes.
func (u *historyUpkeep) commit(batch *store.Batch) error {
	batch.Lazy, u.writing = true, false
	return u.work.wait(func(done Reply) { u.b.write(batch, done) })
}
