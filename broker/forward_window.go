package broker

import (
	"container/list"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// forwardWindowBytes bounds what one queue has on its way to one peer, so that a queue
	// that is full over there cannot fill the link.
	forwardWindowBytes = 2 << 20
	// A queue backs off from a peer that refuses its messages, for longer each time.
	minForwardBackoff = time.Second
	maxForwardBackoff = 30 * time.Second
)

// A forwardWindow limits what one queue has in flight to one Forwarder. The queue's mu guards it.
type forwardWindow struct {
	q         *queue
	forwarder *Forwarder

	consumers    int
	count, bytes int // in flight
	pending      []Forward
	flushing     bool // a batch is being stored; new messages wait in pending meanwhile
	backingOff   bool
	backoff      time.Duration
	inPeriod     int // messages taken in the current period of the policy's BridgeRate
	periodEnd    *time.Timer
}

func (q *queue) forwardWindowLocked(fwd *Forwarder) *forwardWindow {
	r := q.redistributionLocked()
	if r.windows[fwd] == nil {
		r.windows[fwd] = &forwardWindow{q: q, forwarder: fwd}
	}
	return r.windows[fwd]
}

func (w *forwardWindow) deleteIfIdleLocked() {
	if w.consumers == 0 && w.count == 0 && !w.backingOff && w.inPeriod == 0 {
		delete(w.q.redistribution.windows, w.forwarder)
	}
}

func (w *forwardWindow) hasRoomLocked(c *Consumer) bool {
	memory := &w.q.b.budget.Memory
	holdsItsShare := memory.Exhausted() && int64(w.bytes) >= memory.Share()
	usedItsRate := w.inPeriod > 0 && w.inPeriod >= w.q.policy().BridgeRate.Limit
	if w.backingOff || holdsItsShare || usedItsRate {
		return false
	}
	return w.bytes < forwardWindowBytes && w.count < int(c.credit.Load())
}

// addLocked adds to the next batch an entry that is about to be in flight.
func (w *forwardWindow) addLocked(work *Deferred, c *Consumer, e *entry) {
	c.countForwards(1, 0)
	w.countRateLocked()
	w.count++
	w.bytes += e.msg.Size()
	w.pending = append(w.pending, Forward{entry: e, window: w, consumer: c, arrives: c.filter.demand.arrives(e.msg)})
	if !w.flushing {
		w.flushing = true
		work.later(w.flush)
	}
}

// countRateLocked counts a message against the BridgeRate. A period starts with its first message.
func (w *forwardWindow) countRateLocked() {
	q := w.q
	if q.policy().BridgeRate.Limit <= 0 {
		return
	}
	w.inPeriod++
	if w.inPeriod > 1 {
		return
	}
	w.periodEnd = q.b.after(q.policy().BridgeRate.Period, func(work *Deferred) {
		q.mu.Lock()
		defer q.mu.Unlock()
		w.inPeriod = 0
		w.deleteIfIdleLocked()
		q.dispatchLocked(work)
	})
}

// endRatePeriodsLocked ends the periods that began under another BridgeRate.
func (q *queue) endRatePeriodsLocked() {
	if q.redistribution == nil {
		return
	}
	for _, w := range q.redistribution.windows {
		if w.inPeriod == 0 {
			continue
		}
		if running := w.periodEnd.Stop(); running {
			w.periodEnd.Reset(0)
		}
	}
}

func (c *Consumer) countForwards(dispatched, settled int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outstanding.added += dispatched
	c.outstanding.removed += settled
}

// flush records the pending messages as one batch, and forwards it once that record is synced.
func (w *forwardWindow) flush(work *Deferred) {
	w.q.mu.Lock()
	forwards := w.pending
	w.pending = nil
	w.flushing = len(forwards) > 0
	w.q.mu.Unlock()
	if len(forwards) == 0 {
		return
	}
	b := w.q.b
	fb := newForwardBatch(w, forwards, openwire.XATransactionID{
		FormatID:        forwardBatchFormat,
		GlobalID:        forwardBatchPrefix + w.forwarder.name,
		BranchQualifier: strconv.FormatUint(b.next(), 10),
	})
	record := fb.record()
	fb.stored = len(record.Acks) > 0
	if !fb.stored {
		fb.onStored(work, nil)
		return
	}
	var batch store.Batch
	batch.PutBranch(record)
	b.write(&batch, fb.onStored)
}

// release frees the room that forwards took in the window. If back is set, they return to the queue.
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
			w.backoff = 0
		}
	}
	w.deleteIfIdleLocked()
	q.requeueLocked(entries)
	q.dispatchLocked(work)
}

// backOff stops dispatch for a while, and returns for how long.
func (w *forwardWindow) backOff() time.Duration {
	q := w.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if !w.backingOff {
		w.backingOff = true
		w.backoff = min(max(2*w.backoff, minForwardBackoff), maxForwardBackoff)
		q.b.after(w.backoff, func(work *Deferred) {
			q.mu.Lock()
			defer q.mu.Unlock()
			w.backingOff = false
			w.deleteIfIdleLocked()
			q.dispatchLocked(work)
		})
	}
	return max(w.backoff, minForwardBackoff)
}

// A forwardBatch is stored as a prepared transaction that acknowledges its messages,
// which is what keeps them from other consumers after a restart. Its id has the
// format that XA reserves for no transaction at all, and names the Forwarder.
const (
	forwardBatchFormat = -1
	forwardBatchPrefix = "amqd bridge "
)

// A forwardBatch is the messages of one forwardWindow that share a record in the store. Forwarder.mu guards it.
type forwardBatch struct {
	window     *forwardWindow
	id         openwire.XATransactionID
	stored     bool
	element    *list.Element // in Forwarder.batches
	forwards   []Forward
	unresolved int
	retrying   bool
}

func newForwardBatch(w *forwardWindow, forwards []Forward, id openwire.XATransactionID) *forwardBatch {
	fb := &forwardBatch{window: w, id: id, forwards: forwards, unresolved: len(forwards)}
	for i := range forwards {
		forwards[i].batch = fb
	}
	return fb
}

func (fb *forwardBatch) record() store.Branch {
	record := store.Branch{XID: fb.id}
	for i := range fb.forwards {
		if fw := &fb.forwards[i]; fw.isUnresolved() && fw.entry.tier == inStore {
			record.Acks = append(record.Acks, fw.entry.ref())
		}
	}
	return record
}

// onStored offers the batch to the link or, if there is none, returns its messages to their queue.
func (fb *forwardBatch) onStored(work *Deferred, err error) {
	if err != nil {
		return // the broker has failed, and its successor reads the store
	}
	work.later(fb.window.flush)
	fwd := fb.window.forwarder
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	fb.element = fwd.batches.PushBack(fb)
	if fwd.link != nil {
		fwd.offerLocked(fb.forwards)
		return
	}
	for i := range fb.forwards {
		fb.forwards[i].resolveLocked(forwardReturning)
	}
	fb.trimLocked(work)
}

// trimLocked rewrites the record to list only the unresolved messages, and then
// requeues the returning ones. In that order, no message is in two records.
func (fb *forwardBatch) trimLocked(work *Deferred) {
	var back []*Forward
	for i := range fb.forwards {
		if fw := &fb.forwards[i]; fw.state == forwardReturning {
			fw.state = forwardDone
			back = append(back, fw)
		}
	}
	batch := store.Batch{Lazy: true}
	if fb.unresolved == 0 {
		fb.window.forwarder.batches.Remove(fb.element)
	}
	switch {
	case fb.stored && fb.unresolved == 0:
		batch.DeleteBranch(fb.id)
	case fb.stored && len(back) > 0:
		batch.PutBranch(fb.record())
	}
	if !batch.Empty() {
		fb.window.q.b.write(&batch, nil)
	}
	if len(back) > 0 {
		work.later(func(work *Deferred) { fb.window.release(work, back, true) })
	}
}

func isForwardBatch(id openwire.XATransactionID) bool {
	return id.FormatID == forwardBatchFormat && strings.HasPrefix(id.GlobalID, forwardBatchPrefix)
}

// recoverForwardBatch restores, as in doubt, those of a stored batch's messages that are still here.
func (b *Broker) recoverForwardBatch(record store.Branch, queues map[store.QueueID]*queue) error {
	fwd := b.forwarder(strings.TrimPrefix(record.XID.GlobalID, forwardBatchPrefix))
	var forwards []Forward
	if len(record.Acks) > 0 && queues[record.Acks[0].Queue] != nil {
		var err error
		if forwards, err = queues[record.Acks[0].Queue].recoverForwards(fwd, record.Acks); err != nil {
			return fmt.Errorf("messages on their way over bridge %s: %w", fwd.name, err)
		}
	}
	if len(forwards) == 0 {
		batch := store.Batch{Lazy: true}
		batch.DeleteBranch(record.XID)
		b.write(&batch, nil)
		return nil
	}
	fb := newForwardBatch(forwards[0].window, forwards, record.XID)
	fb.stored = true
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	// The store lists its records in no useful order.
	fb.element = fwd.batches.PushBack(fb)
	for before := fb.element.Prev(); before != nil; before = fb.element.Prev() {
		if before.Value.(*forwardBatch).forwards[0].entry.seq <= forwards[0].entry.seq {
			break
		}
		fwd.batches.MoveBefore(fb.element, before)
	}
	fwd.awaitPeerLocked()
	return nil
}

func (q *queue) recoverForwards(fwd *Forwarder, refs []store.Ref) (forwards []Forward, err error) {
	for _, r := range refs {
		e, err := q.holdStored(r, true)
		if err != nil {
			return nil, err
		}
		if e == nil {
			continue
		}
		e.msg.RedeliveryCounter = r.Redeliveries // as the peer may have it
		q.mu.Lock()
		w := q.forwardWindowLocked(fwd)
		w.count++
		w.bytes += e.msg.Size()
		q.mu.Unlock()
		forwards = append(forwards, Forward{entry: e, window: w, arrives: true, inDoubtSince: time.Now()})
	}
	return forwards, nil
}
