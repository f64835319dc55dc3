package broker

import (
	"container/list"
	"fmt"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A lot is stored as a prepared transaction that acknowledges its messages,
// which is what keeps them from other consumers after a restart. Its id has the
// format that XA reserves for no transaction at all, and names the courier.
const (
	forwardBatchFormat = -1
	forwardBatchPrefix = "amqd bridge "
)

// A forwardBatch is the parcels of one leg that share a record in the store. Their courier's mu guards it.
type forwardBatch struct {
	window   *forwardWindow
	id       openwire.XATransactionID
	stored   bool
	place    *list.Element
	forwards []Forward
	open     int
	retrying bool
}

func newForwardBatch(of *forwardWindow, forwards []Forward, id openwire.XATransactionID) *forwardBatch {
	fb := &forwardBatch{window: of, id: id, forwards: forwards, open: len(forwards)}
	for i := range forwards {
		forwards[i].forwardBatch = fb
	}
	return fb
}

func (fb *forwardBatch) record() store.Branch {
	record := store.Branch{XID: fb.id}
	for i := range fb.forwards {
		if fw := &fb.forwards[i]; fw.isOpen() && fw.entry.tier == inStore {
			record.Acks = append(record.Acks, fw.entry.ref())
		}
	}
	return record
}

func (fb *forwardBatch) ship(work *Deferred, err error) {
	if err != nil {
		return // the broker has failed, and its successor reads the store
	}
	work.later(fb.window.flush)
	fwd := fb.window.forwarder
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	if fb.place = fwd.batches.PushBack(fb); fwd.link != nil {
		fwd.offerLocked(fb.forwards)
		return
	}
	for i := range fb.forwards {
		fb.forwards[i].closeLocked(forwardReturning)
	}
	fb.trimLocked(work)
}

// trimLocked has the record list only the open parcels, and then returns the
// refused ones to their queue. In that order, no message is in two records.
func (fb *forwardBatch) trimLocked(work *Deferred) {
	var back []*Forward
	for i := range fb.forwards {
		if fw := &fb.forwards[i]; fw.state == forwardReturning {
			fw.state, back = forwardDone, append(back, fw)
		}
	}
	batch := store.Batch{Lazy: true}
	if fb.open == 0 {
		fb.window.forwarder.batches.Remove(fb.place)
	}
	switch {
	case fb.stored && fb.open == 0:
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

// recoverForwardBatch holds again, as in doubt, those of a lot's messages that are still here.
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
	fb.place = fwd.batches.PushBack(fb)
	for before := fb.place.Prev(); before != nil && before.Value.(*forwardBatch).forwards[0].entry.seq > forwards[0].entry.seq; before = fb.place.Prev() {
		fwd.batches.MoveBefore(fb.place, before)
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
		forwards = append(forwards, Forward{entry: e, window: w, arrives: true, doubted: time.Now()})
	}
	return forwards, nil
}
