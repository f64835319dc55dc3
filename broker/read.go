package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// errNoMemory says that a read must be tried again later, as its next message is large.
var errNoMemory = errors.New("there is no memory to read the next message")

// A diskRead is the store.Filter of one read. It passes over what is in memory,
// and ends the read at a batch, or where the memory budget says.
type diskRead struct {
	q           *queue
	known       []browser.Item // in memory; those without a Message are to be read all the same
	onDiskCount bool           // the read is also for messages that are not known

	decoding  *budget.Lease // if the batch is one large message
	borrowed  int64
	count     int
	bytes     int64
	limit     int64
	stoppedAt uint64 // the first sequence that was not admitted; zero if there was none
}

// begin starts a batch from one store.
func (r *diskRead) begin() {
	r.count, r.bytes, r.limit, r.stoppedAt = 0, 0, r.q.b.budget.Memory.ReadBytes(), 0
}

// finish follows a batch, once the store has let go of what it read.
func (r *diskRead) finish() {
	r.decoding.Release()
	r.decoding = nil
}

// end gives back the memory of what was read.
func (r *diskRead) end() {
	if r.borrowed > 0 {
		r.q.b.budget.Memory.Return(r.borrowed)
		r.borrowed = 0
	}
}

func (r *diskRead) find(seq uint64) *browser.Item {
	i, found := slices.BinarySearchFunc(r.known, seq, func(it browser.Item, seq uint64) int { return cmp.Compare(it.Sequence, seq) })
	if !found {
		return nil
	}
	return &r.known[i]
}

// Skips implements store.Filter.
func (r *diskRead) Skips(_ uint8, seq uint64) bool {
	if known := r.find(seq); known != nil {
		return known.Message != nil
	}
	return !r.onDiskCount
}

// Admit implements store.Filter.
func (r *diskRead) Admit(seq uint64, size int) bool {
	cost := int64(size + new(openwire.Message).Size())
	admitted := r.count == 0 || r.count < scanCount && r.bytes+cost <= r.limit
	switch memory := &r.q.b.budget.Memory; {
	case !admitted:
	case r.count == 0 && r.borrowed > 0: // or the other store's batch could keep this one out for ever
		memory.Borrow(cost)
	default:
		admitted = memory.TryBorrow(cost)
	}
	if r.count == 0 {
		r.q.b.noteRead(admitted)
	}
	if !admitted {
		r.stoppedAt = seq
		return false
	}
	if cost > budget.MaxReadBytes {
		r.decoding, _ = r.q.b.budget.Memory.Decoding.Acquire(r.q.b.ctx, cost, nil) // fails only as the broker stops
	}
	r.count++
	r.bytes += cost
	r.borrowed += cost
	return true
}
