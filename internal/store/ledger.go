package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"
)

// The ledger turns batches into Pebble writes. It keeps the counters in memory,
// and writes each once however many batches changed it.
//
// Refs, deadlines, bodies and staging marks are set exactly once before they are
// deleted, which is what SingleDelete asks. It cancels against the set and leaves
// no tombstone, so a message consumed before the next flush never reaches a table.
type ledger struct {
	db      *pebble.DB
	out     *pebble.Batch
	catalog *catalog

	head         head
	dirty        []*queue
	bodies       bodies
	dropped      []droppedShelf
	fingerprints []Remembered // not yet written
	freed        int64        // roughly, the bytes deleted since takeFreed

	key, value []byte // scratch space
	refs       []Ref
}

// The head holds the store-wide counters.
type head struct {
	lastSequence     uint64
	lastBody         BodyID
	lastShelf        shelf
	firstFingerprint uint64 // the records before this one are trimmed
	nextFingerprint  uint64
	progress         progress
	bytes            int64  // see Store.Bytes
	format           Format // the lowest that can hold what has been written
}

// maxWriteBytes keeps clear of the size at which Pebble's batch panics.
const maxWriteBytes = math.MaxInt32 - 512<<20

var errBatchTooLarge = errors.New("a batch is larger than 1.5 GiB; stage its messages first")

func newLedger(c *catalog) *ledger {
	return &ledger{catalog: c, head: head{format: FormatFirst}, bodies: newBodies(), key: make([]byte, 0, deadlineKeyLen)}
}

// Pebble's batch methods fail only for an indexed batch, which out is not.

func (l *ledger) set(key, value []byte)       { _ = l.out.Set(key, value, nil) }
func (l *ledger) delete(key []byte)           { _ = l.out.Delete(key, nil) }
func (l *ledger) deleteSetOnce(key []byte)    { _ = l.out.SingleDelete(key, nil) }
func (l *ledger) deleteRange(from, to []byte) { _ = l.out.DeleteRange(from, to, nil) }

// apply carries out one batch.
func (l *ledger) apply(log []byte) error {
	d := decoder{rest: log}
	if version := d.uint(); version != batchVersion {
		return fmt.Errorf("batch has version %d, not %d", version, batchVersion)
	}
	for len(d.rest) > 0 {
		if err := l.applyOperation(&d); err != nil {
			return err
		}
		if l.out.Len() > maxWriteBytes {
			return errBatchTooLarge
		}
	}
	l.freeUnheldBodies()
	return d.err
}

// applyOperation may act on the zeros of a failed decoder. That is harmless,
// since nothing is written after an error.
func (l *ledger) applyOperation(d *decoder) error {
	switch op := d.uint(); op {
	case opPutQueue:
		l.putQueue(d.queue())
	case opDropQueue:
		l.dropQueue(QueueID(d.uint()))
	case opSetDeliveryMark:
		if q, mark := l.change(QueueID(d.uint())), l.see(d.uint()); q != nil {
			q.deliveryMark = mark
		}
	case opSetFloor:
		if q, floor := l.change(QueueID(d.uint())), d.uint(); q != nil {
			q.floor = floor
		}
	case opAdd:
		return l.add(l.decodeRefs(d), l.decodeMessage(d))
	case opStage:
		return l.stage(BodyID(d.uint()), l.decodeMessage(d))
	case opLink:
		return l.link(BodyID(d.uint()), l.decodeRefs(d), nil)
	case opMove:
		l.head.format = max(l.head.format, FormatMoves)
		return l.link(BodyID(d.uint()), l.decodeRefs(d), l.decodeMessage(d))
	case opUnstage:
		l.unstage(BodyID(d.uint()))
	case opRemove:
		return l.remove(d.ref())
	case opSetRedeliveries:
		l.setRedeliveries(d.ref())
	case opPutBranch:
		operands := d.rest
		xid := d.branch().XID
		l.set(appendXID([]byte{prefixBranch}, xid), operands[:len(operands)-len(d.rest)])
	case opDeleteBranch:
		l.delete(appendXID([]byte{prefixBranch}, d.xid()))
	case opRemember:
		l.fingerprints = append(l.fingerprints, Remembered{d.fingerprint(), d.int()})
	case opSetApplied:
		l.value = appendUints(l.value[:0], d.uint())
		l.set([]byte{prefixApplied}, l.value)
	default:
		return fmt.Errorf("batch holds the unknown operation %d", op)
	}
	return nil
}

// decodeRefs returns a slice that is valid until the next call.
func (l *ledger) decodeRefs(d *decoder) []Ref {
	l.refs = l.refs[:0]
	for n := d.uint(); n > 0 && d.err == nil; n-- {
		l.refs = append(l.refs, d.ref())
	}
	return l.refs
}

func (l *ledger) decodeMessage(d *decoder) []byte {
	l.see(d.uint())
	return d.message()
}

// see records that a number of the broker's sequence is in use, and returns it.
func (l *ledger) see(n uint64) uint64 {
	l.head.lastSequence = max(l.head.lastSequence, n)
	return n
}

// change returns a queue whose counters are about to change, or nil if there is none.
func (l *ledger) change(id QueueID) *queue {
	q := l.catalog.queues[id]
	if q != nil && !q.dirty {
		q.dirty = true
		l.dirty = append(l.dirty, q)
	}
	return q
}

func (l *ledger) putQueue(record Queue) {
	l.see(uint64(record.ID))
	if record.Kind == KindTransaction {
		l.head.format = max(l.head.format, FormatMoves)
	}
	l.catalog.mu.Lock()
	q := l.catalog.queues[record.ID]
	if q == nil {
		l.head.lastShelf++
		q = &queue{shelf: l.head.lastShelf}
		l.catalog.queues[record.ID] = q
	}
	q.record = record
	l.catalog.mu.Unlock()
	l.value = appendQueue(appendUints(l.value[:0], uint64(q.shelf)), record)
	l.set(numberKey(l.key, prefixQueue, record.ID), l.value)
}

func (l *ledger) add(refs []Ref, message []byte) error {
	if len(refs) > 0 && refs[0].Body != 0 {
		return l.addShared(refs, message)
	}
	for _, r := range refs {
		r.Body = 0
		l.addRef(r, message)
	}
	return nil
}

// addRef reports whether the ref's queue exists.
func (l *ledger) addRef(r Ref, message []byte) bool {
	l.see(r.Sequence)
	q := l.change(r.Queue)
	if q == nil {
		return false
	}
	key := refKey(l.key, q.shelf, r.Priority, r.Sequence, suffixRef)
	l.value = appendRefDetails(l.value[:0], r)
	op := l.out.SetDeferred(len(key), len(l.value)+len(message))
	copy(op.Key, key)
	copy(op.Value[copy(op.Value, l.value):], message)
	_ = op.Finish()

	l.catalog.enter(q, r.Priority, position{sequence: r.Sequence})
	if r.Deadline != 0 {
		at := position{r.Deadline, r.Sequence}
		l.set(deadlineKey(l.key, q.shelf, at), []byte{r.Priority})
		l.catalog.enter(q, deadlineLane, at)
	}
	if r.Body != 0 {
		q.shared++
	}
	q.bytes += int64(r.Size)
	l.head.progress.added++
	l.head.bytes += r.cost()
	q.floor = min(q.floor, r.Sequence-1)
	return true
}

func (l *ledger) remove(r Ref) error {
	q := l.change(r.Queue)
	if q == nil || !q.leave(r.Priority) {
		return nil
	}
	l.deleteSetOnce(refKey(l.key, q.shelf, r.Priority, r.Sequence, suffixRef))
	if r.Sequence <= q.redeliveredUpTo {
		l.delete(refKey(l.key, q.shelf, r.Priority, r.Sequence, suffixRedeliveries))
	}
	if r.Deadline != 0 && q.leave(deadlineLane) {
		l.deleteSetOnce(deadlineKey(l.key, q.shelf, position{r.Deadline, r.Sequence}))
	}
	q.bytes -= int64(r.Size)
	l.head.progress.removed++
	l.head.bytes -= r.cost()
	l.freed += RefBytes
	if q.isEmpty() {
		l.settle(q)
	}
	if r.Body == 0 {
		l.freed += int64(r.Size)
		return nil
	}
	q.shared--
	return l.releaseBody(r.Body)
}

// settle clears what is left in an emptied queue of damaged refs, which are
// removed without their size and deadline.
func (l *ledger) settle(q *queue) {
	l.freed += max(q.bytes, 0)
	l.head.bytes -= max(q.bytes, 0)
	q.bytes = 0
	if ln := q.lane(deadlineLane); ln != nil && ln.count > 0 {
		ln.count = 0
		l.deleteRange(laneKey(nil, q.shelf, deadlineLane), laneKey(nil, q.shelf, deadlineLane+1))
	}
}

func (l *ledger) setRedeliveries(r Ref) {
	q := l.change(r.Queue)
	if q == nil {
		return
	}
	q.redeliveredUpTo = max(q.redeliveredUpTo, r.Sequence)
	l.value = binary.AppendVarint(l.value[:0], int64(r.Redeliveries))
	l.set(refKey(l.key, q.shelf, r.Priority, r.Sequence, suffixRedeliveries), l.value)
}

func (l *ledger) takeFreed() int64 {
	freed := l.freed
	l.freed = 0
	return freed
}

// seal completes out with the counters that its operations changed. The
// sweeper's count of garbage rides along, so that a restart does not forget it.
func (l *ledger) seal(garbage int64) {
	for _, q := range l.dirty {
		if !q.dropped {
			l.catalog.mu.Lock()
			l.value = q.appendCountersLocked(l.value[:0])
			l.catalog.mu.Unlock()
			l.set(numberKey(l.key, prefixCounters, q.record.ID), l.value)
		}
	}
	l.writeRefCounts()
	l.writeFingerprints()
	h := &l.head
	h.progress.writes++
	h.bytes = max(h.bytes, 0) // damage can take a size with it
	l.value = appendUints(l.value[:0], h.lastSequence, uint64(h.lastBody), uint64(h.lastShelf),
		h.firstFingerprint, h.nextFingerprint, uint64(max(garbage, 0)),
		h.progress.writes, h.progress.added, h.progress.removed, uint64(h.bytes), uint64(h.format))
	l.set([]byte{prefixHead}, l.value)
}

// uncounted stands for the bytes of a head that the first release wrote.
const uncounted = -1

func (d *decoder) head() (h head, garbage int64) {
	h = head{d.uint(), BodyID(d.uint()), shelf(d.uint()), d.uint(), d.uint(), progress{}, uncounted, FormatFirst}
	garbage = int64(d.uint())
	if len(d.rest) > 0 { // the first release's ends here
		h.progress = progress{d.uint(), d.uint(), d.uint()}
		h.bytes, h.format = int64(d.uint()), Format(d.uint())
	}
	return h, garbage
}

// publish tells readers of what was just written.
func (l *ledger) publish() {
	l.catalog.mu.Lock()
	defer l.catalog.mu.Unlock()
	for _, q := range l.dirty {
		q.dirty = false
		for _, ln := range q.lanes {
			ln.publishLocked()
		}
	}
	clear(l.dirty)
	l.dirty = l.dirty[:0]
}
