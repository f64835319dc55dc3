package store

import (
	"encoding/binary"
	"sync"
)

// The catalog is what readers know of the queues without reading the disk.
type catalog struct {
	// mu guards queues, each queue's record and list of lanes, and each lane's
	// low-water mark. It is never held over I/O. The committer is the only writer
	// of all but the marks, so it reads those without locking.
	mu     sync.Mutex
	queues map[QueueID]*queue
}

type queue struct {
	shelf  shelf // fixed at creation
	record Queue
	lanes  []*lane // only those ever used: most queues see one priority

	// The rest belongs to the ledger.
	bytes           int64
	shared          uint64 // refs that have a Body
	deliveryMark    uint64
	floor           uint64
	redeliveredUpTo uint64 // no later ref has a redelivery key
	dirty, dropped  bool
}

// A lane is one priority's refs, or the deadline index.
//
// Removing an entry leaves a tombstone that every seek must step over until a
// compaction clears it. So a lane has a low-water mark, before which it holds
// nothing. Writes lower the mark; a reader that starts from it raises it to the
// first entry it finds, and so no reader crosses those tombstones again.
type lane struct {
	id uint8

	low     position
	probing bool     // one reader is looking for the first entry
	added   position // the earliest entry published since it began, which it may not see

	// The rest belongs to the ledger.
	count   int64
	pending position // the earliest entry added and not yet published
}

func (q *queue) lane(id uint8) *lane {
	for _, ln := range q.lanes {
		if ln.id == id {
			return ln
		}
	}
	return nil
}

func (q *queue) count() (refs int64) {
	for _, ln := range q.lanes {
		if ln.id != deadlineLane {
			refs += ln.count
		}
	}
	return refs
}

func (q *queue) isEmpty() bool { return q.count() == 0 }

// enter counts a new entry of a lane.
func (c *catalog) enter(q *queue, id uint8, at position) {
	ln := q.lane(id)
	if ln == nil {
		ln = &lane{id: id, low: nowhere, pending: nowhere}
		c.mu.Lock()
		q.lanes = append(q.lanes, ln)
		c.mu.Unlock()
	}
	ln.count++
	ln.pending = earlier(ln.pending, at)
}

// leave counts an entry out of a lane, unless the lane is empty.
func (q *queue) leave(id uint8) bool {
	ln := q.lane(id)
	if ln == nil || ln.count == 0 {
		return false
	}
	ln.count--
	return true
}

// publishLocked moves the mark for changes that Pebble now shows.
func (ln *lane) publishLocked() {
	ln.low = earlier(ln.low, ln.pending)
	ln.added = earlier(ln.added, ln.pending)
	ln.pending = nowhere
	if ln.count == 0 {
		ln.low = nowhere
	}
}

// beginProbeLocked reports whether the caller, who is about to open an iterator
// at the mark, is the one to raise it. If so, it must call endProbe.
func (ln *lane) beginProbeLocked() bool {
	if ln.probing {
		return false
	}
	ln.probing, ln.added = true, nowhere
	return true
}

// endProbe records that the prober saw nothing before first.
func (c *catalog) endProbe(ln *lane, first position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ln.probing = false
	if first = earlier(first, ln.added); ln.low.before(first) {
		ln.low = first
	}
}

func (q *queue) appendCountersLocked(dst []byte) []byte {
	dst = binary.AppendVarint(dst, q.bytes)
	dst = appendUints(dst, q.shared, q.deliveryMark, q.floor, q.redeliveredUpTo)
	for _, ln := range q.lanes {
		if ln.count > 0 {
			low := earlier(ln.low, ln.pending)
			dst = appendUints(dst, uint64(ln.id), uint64(ln.count), low.sequence)
			dst = binary.AppendVarint(dst, low.deadline)
		}
	}
	return dst
}

func (d *decoder) counters(q *queue) {
	q.bytes = d.int()
	q.shared, q.deliveryMark, q.floor, q.redeliveredUpTo = d.uint(), d.uint(), d.uint(), d.uint()
	for len(d.rest) > 0 {
		ln := &lane{id: uint8(d.uint()), count: int64(d.uint()), pending: nowhere}
		ln.low = position{sequence: d.uint(), deadline: d.int()}
		if ln.id > deadlineLane {
			d.fail()
		}
		q.lanes = append(q.lanes, ln)
	}
}

func (q *queue) stateLocked() QueueState {
	state := QueueState{Queue: q.record, Bytes: q.bytes, DeliveryMark: q.deliveryMark, Floor: q.floor}
	for _, ln := range q.lanes {
		switch {
		case ln.id != deadlineLane:
			state.Counts[ln.id] = ln.count
		case ln.count > 0:
			state.NextDeadline = ln.low.deadline
		}
	}
	return state
}
