package broker

import (
	"strconv"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// forwardWindowBytes bounds what one queue has on its way to one peer, so that a queue
	// that is full over there cannot fill the link.
	forwardWindowBytes = 2 << 20
	// A queue rests from a peer that refuses its messages, longer each time.
	firstRest = time.Second
	lastRest  = 30 * time.Second
)

// A forwardWindow is one queue's traffic with one courier. The queue's mu guards it.
type forwardWindow struct {
	q         *queue
	forwarder *Forwarder

	consumers    int
	count, bytes int // on their way
	gathering    []Forward
	flushing     bool // a lot is on its way to the store, and the next gathers meanwhile
	resting      bool
	lastRest     time.Duration
	inPeriod     int // messages taken in the present period of the policy's BridgeRate
}

func (q *queue) forwardWindowLocked(fwd *Forwarder) *forwardWindow {
	r := q.redistributionLocked()
	if r.windows[fwd] == nil {
		r.windows[fwd] = &forwardWindow{q: q, forwarder: fwd}
	}
	return r.windows[fwd]
}

func (w *forwardWindow) tidyLocked() {
	if w.consumers == 0 && w.count == 0 && !w.resting && w.inPeriod == 0 {
		delete(w.q.redistribution.windows, w.forwarder)
	}
}

func (w *forwardWindow) hasRoomLocked(c *Consumer) bool {
	memory := &w.q.b.budget.Memory
	holdsItsShare := memory.Exhausted() && int64(w.bytes) >= memory.Share()
	usedItsRate := w.inPeriod > 0 && w.inPeriod >= w.q.policy.BridgeRate.Limit
	return !w.resting && !holdsItsShare && !usedItsRate && w.bytes < forwardWindowBytes && w.count < int(c.credit.Load())
}

// addLocked takes an entry that is about to be held.
func (w *forwardWindow) addLocked(work *Deferred, c *Consumer, e *entry) {
	c.countForwards(1, 0)
	w.countRateLocked()
	w.count++
	w.bytes += e.msg.Size()
	w.gathering = append(w.gathering, Forward{entry: e, window: w, consumer: c, arrives: c.filter.demand.arrives(e.msg)})
	if !w.flushing {
		w.flushing = true
		work.later(w.flush)
	}
}

// countRateLocked counts a message against the BridgeRate. A period starts with its first message.
func (w *forwardWindow) countRateLocked() {
	q := w.q
	if q.policy.BridgeRate.Limit <= 0 {
		return
	}
	w.inPeriod++
	if w.inPeriod > 1 {
		return
	}
	q.b.after(q.policy.BridgeRate.Period, func(work *Deferred) {
		q.mu.Lock()
		defer q.mu.Unlock()
		w.inPeriod = 0
		w.tidyLocked()
		q.dispatchLocked(work)
	})
}

func (c *Consumer) countForwards(dispatched, settled int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outstanding.added += dispatched
	c.outstanding.removed += settled
}

// flush makes a lot of what has gathered, and hands it to the courier once the store knows of it.
func (w *forwardWindow) flush(work *Deferred) {
	w.q.mu.Lock()
	forwards := w.gathering
	w.gathering, w.flushing = nil, len(forwards) > 0
	w.q.mu.Unlock()
	if len(forwards) == 0 {
		return
	}
	b := w.q.b
	sealed := newForwardBatch(w, forwards, openwire.XATransactionID{
		FormatID: forwardBatchFormat, GlobalID: forwardBatchPrefix + w.forwarder.name, BranchQualifier: strconv.FormatUint(b.next(), 10),
	})
	record := sealed.record()
	if sealed.stored = len(record.Acks) > 0; !sealed.stored {
		sealed.ship(work, nil)
		return
	}
	var batch store.Batch
	batch.PutBranch(record)
	b.write(&batch, sealed.ship)
}

// release makes room for more, now that parcels are gone or, if back is set, are to be ready again.
func (w *forwardWindow) release(work *Deferred, forwards []*Forward, back bool) {
	q := w.q
	q.mu.Lock()
	defer q.mu.Unlock()
	var entries []returned
	for _, fw := range forwards {
		w.count--
		w.bytes -= fw.entry.msg.Size()
		if fw.consumer != nil {
			fw.consumer.countForwards(0, 1)
		}
		if back {
			entries = append(entries, returned{entry: fw.entry})
		} else {
			w.lastRest = 0
		}
	}
	w.tidyLocked()
	q.requeueLocked(entries)
	q.dispatchLocked(work)
}

// rest stops dispatch for a while, and returns for how long.
func (w *forwardWindow) rest() time.Duration {
	q := w.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if !w.resting {
		w.resting, w.lastRest = true, min(max(2*w.lastRest, firstRest), lastRest)
		q.b.after(w.lastRest, func(work *Deferred) {
			q.mu.Lock()
			defer q.mu.Unlock()
			w.resting = false
			w.tidyLocked()
			q.dispatchLocked(work)
		})
	}
	return max(w.lastRest, firstRest)
}
