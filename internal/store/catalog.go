package store

import (
	"encoding/binary"
	"sync"
)

// The catalog is what readers know of the queues without reading the disk.
type catalog struct {
	// mu guards queues, each queue's record and list of key ranges, and each key range's low-water
	// mark. It is never held over I/O. The committer is the only writer of all but the marks, so it
	// reads those without locking.
	mu     sync.Mutex
	queues map[QueueID]*queue
}

type queue struct {
	keyPrefix keyPrefix // fixed at creation
	record    Queue
	keyRanges []*keyRange // only those ever used: most queues see one priority

	// The rest belongs to the applier.
	bytes           int64
	shared          uint64 // refs that have a Body
	deliveryMark    uint64
	floor           uint64
	redeliveredUpTo uint64 // no later ref has a redelivery key
	dirty, dropped  bool
}

// A keyRange holds a queue's refs of one priority, or its deadline index.
//
// Removing an entry leaves a tombstone that every seek must step over until a compaction clears
// it. So a key range has a low-water mark, before which it holds nothing. Writes lower the mark. A
// reader that starts from the mark raises it to the first entry it finds (a probe), and so no
// reader crosses those tombstones again.
type keyRange struct {
	id uint8

	low     position
	probing bool     // one reader is looking for the first entry
	added   position // the earliest entry published since it began, which it may not see

	// The rest belongs to the applier.
	count   int64
	pending position // the earliest entry added and not yet published
}

func (q *queue) keyRange(id uint8) *keyRange {
	for _, kr := range q.keyRanges {
		if kr.id == id {
			return kr
		}
	}
	return nil
}

func (q *queue) count() (refs int64) {
	for _, kr := range q.keyRanges {
		if kr.id != deadlineKeyRange {
			refs += kr.count
		}
	}
	return refs
}

func (q *queue) isEmpty() bool { return q.count() == 0 }

// countAdded counts a new entry of a key range.
func (c *catalog) countAdded(q *queue, id uint8, at position) {
	kr := q.keyRange(id)
	if kr == nil {
		kr = &keyRange{id: id, low: maxPosition, pending: maxPosition}
		c.mu.Lock()
		q.keyRanges = append(q.keyRanges, kr)
		c.mu.Unlock()
	}
	kr.count++
	kr.pending = earlier(kr.pending, at)
}

// hasEntries reports whether a key range holds anything.
func (q *queue) hasEntries(id uint8) bool {
	kr := q.keyRange(id)
	return kr != nil && kr.count > 0
}

// publishLocked moves the mark for changes that Pebble now shows.
func (kr *keyRange) publishLocked() {
	kr.low = earlier(kr.low, kr.pending)
	kr.added = earlier(kr.added, kr.pending)
	kr.pending = maxPosition
	if kr.count == 0 {
		kr.low = maxPosition
	}
}

// beginProbeLocked makes the caller, who is about to open an iterator at the mark, the one to
// raise it. No other probe may be under way, and the caller must call endProbe.
func (kr *keyRange) beginProbeLocked() {
	kr.probing = true
	kr.added = maxPosition
}

// endProbe records that the prober saw nothing before first.
func (c *catalog) endProbe(kr *keyRange, first position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kr.probing = false
	first = earlier(first, kr.added)
	if kr.low.before(first) {
		kr.low = first
	}
}

func (q *queue) appendCountersLocked(dst []byte) []byte {
	dst = binary.AppendVarint(dst, q.bytes)
	dst = appendUints(dst, q.shared, q.deliveryMark, q.floor, q.redeliveredUpTo)
	for _, kr := range q.keyRanges {
		if kr.count > 0 {
			low := earlier(kr.low, kr.pending)
			dst = appendUints(dst, uint64(kr.id), uint64(kr.count), low.sequence)
			dst = binary.AppendVarint(dst, low.deadline)
		}
	}
	return dst
}

func (d *decoder) counters(q *queue) {
	q.bytes = d.int()
	q.shared, q.deliveryMark, q.floor, q.redeliveredUpTo = d.uint(), d.uint(), d.uint(), d.uint()
	for len(d.rest) > 0 {
		kr := &keyRange{id: uint8(d.uint()), count: int64(d.uint()), pending: maxPosition}
		kr.low = position{sequence: d.uint(), deadline: d.int()}
		if kr.id > deadlineKeyRange {
			d.fail()
		}
		q.keyRanges = append(q.keyRanges, kr)
	}
}

func (q *queue) stateLocked() QueueState {
	state := QueueState{Queue: q.record, Bytes: q.bytes, DeliveryMark: q.deliveryMark, Floor: q.floor}
	for _, kr := range q.keyRanges {
		switch {
		case kr.id != deadlineKeyRange:
			state.Counts[kr.id] = kr.count
		case kr.count > 0:
			state.NextDeadline = kr.low.deadline
		}
	}
	return state
}
