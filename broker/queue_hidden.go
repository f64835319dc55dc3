package broker

import (
	"fmt"
	"math"
	"sync"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// The names of the hidden queues. They are stored.
const (
	hiddenRecords  = "records"
	hiddenRetained = "retained"
)

// A hiddenQueue is a queue in the store that no client can name. What the broker keeps
// there as messages is synced, replicated, budgeted and backed up as any message is.
type hiddenQueue struct {
	create sync.Once
	id     store.QueueID
}

// add stores m, and returns what removes it. The queue is created on first use, as it needs store.FormatMoves.
func (h *hiddenQueue) add(b *Broker, name string, batch *store.Batch, m *openwire.Message) store.Ref {
	h.create.Do(func() {
		if h.id == 0 {
			h.id = store.QueueID(b.next())
			var first store.Batch
			first.PutQueue(store.Queue{ID: h.id, Kind: store.KindQueue, SubscriptionName: name})
			b.write(&first, nil)
		}
	})
	ref := store.Ref{Queue: h.id, Sequence: b.next(), Size: diskSize(m)}
	batch.Add(m, ref)
	return ref
}

// recoverHidden reads a hidden queue into memory, oldest first. A damaged one does not keep the broker from starting.
func (b *Broker) recoverHidden(work *Deferred, r store.Queue) {
	h, restore := &b.records.queue, b.restoreRecord
	if r.SubscriptionName == hiddenRetained {
		h = &b.retainedQueue
		restore = func(it store.Item) { b.restoreRetained(work, it) }
	}
	h.id = r.ID
	err := b.storage.Store.Scan(store.Range{Queue: r.ID, Priorities: store.AllPriorities, UpTo: math.MaxUint64}, func(it store.Item) bool {
		restore(it)
		return true
	})
	if err != nil {
		b.log.WithError(err).Error("some MQTT sessions or retained messages could not be read; stop the broker and run amqd verify")
	}
}

// checkHiddenSpace returns why no more may be put in a hidden queue now, if there is a reason.
func (b *Broker) checkHiddenSpace(size int64) error {
	switch {
	case b.storage.Store == nil:
		return nil
	case b.storage.Committer.Writable() < store.FormatMoves:
		return fmt.Errorf("%w: a node of the group has yet to say that it can store this; start or upgrade every node", ErrNoSpace)
	case !b.budget.Store.Fits(size):
		return fmt.Errorf("%w: the store is full; consume messages, or raise limits.store", ErrNoSpace)
	}
	return nil
}

// removeHidden deletes a message of a hidden queue, unless ref is zero.
func (b *Broker) removeHidden(ref store.Ref) {
	if ref.Queue != 0 {
		batch := store.Batch{Lazy: true}
		batch.Remove(ref)
		b.write(&batch, nil)
	}
}
