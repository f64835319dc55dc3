package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/openwire"
)

// The applier turns batches into Pebble writes. It keeps the counters in memory,
// and writes each once however many batches changed it.
//
// Refs, deadlines, bodies and staging marks are set exactly once before they are
// deleted, which is what SingleDelete asks. It cancels against the set and leaves
// no tombstone, so a message consumed before the next flush never reaches a table.
type applier struct {
	db      *pebble.DB
	out     *pebble.Batch
	catalog *catalog

	head         head
	dirty        []*queue
	bodies       bodies
	dropped      []droppedQueue
	histories    map[openwire.Destination]*queue
	fingerprints []Remembered // not yet written
	freed        int64        // roughly, the bytes deleted since takeFreed

	key, value []byte // scratch space
	refs       []Ref
}

// The head holds the store-wide counters.
type head struct {
	lastSequence     uint64
	lastBody         BodyID
	lastKeyPrefix    keyPrefix
	firstFingerprint uint64 // the records before this one are trimmed
	nextFingerprint  uint64
	progress         progress
	bytes            int64  // Store.Bytes and pastBytes together
	pastBytes        int64  // see Store.HistoryBytes
	format           Format // the lowest that can hold what has been written
}

// maxWriteBytes keeps clear of the size at which Pebble's batch panics.
const maxWriteBytes = math.MaxInt32 - 512<<20

var errBatchTooLarge = errors.New("a batch is larger than 1.5 GiB; stage its messages first")

func newApplier(c *catalog) *applier {
	return &applier{
		catalog: c, head: head{format: FormatFirst}, bodies: newBodies(),
		histories: map[openwire.Destination]*queue{}, key: make([]byte, 0, deadlineKeyLen),
	}
}

// Pebble's batch methods fail only for an indexed batch, which out is not.

func (a *applier) set(key, value []byte)       { _ = a.out.Set(key, value, nil) }
func (a *applier) delete(key []byte)           { _ = a.out.Delete(key, nil) }
func (a *applier) deleteSetOnce(key []byte)    { _ = a.out.SingleDelete(key, nil) }
func (a *applier) deleteRange(from, to []byte) { _ = a.out.DeleteRange(from, to, nil) }

// apply carries out one batch.
func (a *applier) apply(log []byte) error {
	d := decoder{rest: log}
	if version := d.uint(); version != batchVersion {
		return fmt.Errorf("batch has version %d, not %d", version, batchVersion)
	}
	a.bodies.reader.begin()
	defer a.bodies.reader.end()
	for len(d.rest) > 0 {
		if err := a.applyOperation(&d); err != nil {
			return err
		}
		if a.out.Len() > maxWriteBytes {
			return errBatchTooLarge
		}
	}
	a.freeUnreferencedBodies()
	return d.err
}

// applyOperation may act on the zeros of a failed decoder. That is harmless,
// since nothing is written after an error.
func (a *applier) applyOperation(d *decoder) error {
	switch op := d.uint(); op {
	case opPutQueue:
		a.putQueue(d.queue())
	case opDropQueue:
		a.dropQueue(QueueID(d.uint()))
	case opSetDeliveryMark:
		q := a.markDirty(QueueID(d.uint()))
		mark := a.noteSequence(d.uint())
		if q != nil {
			q.deliveryMark = mark
		}
	case opSetFloor:
		q := a.markDirty(QueueID(d.uint()))
		floor := d.uint()
		if q != nil {
			q.floor = floor
		}
	case opAdd:
		return a.add(a.decodeRefs(d), a.decodeMessage(d))
	case opStage:
		return a.stage(BodyID(d.uint()), a.decodeMessage(d))
	case opLink:
		return a.link(BodyID(d.uint()), a.decodeRefs(d), nil)
	case opMove:
		a.head.format = max(a.head.format, FormatMoves)
		return a.link(BodyID(d.uint()), a.decodeRefs(d), a.decodeMessage(d))
	case opUnstage:
		a.unstage(BodyID(d.uint()))
	case opRemove:
		return a.remove(d.ref())
	case opSetRedeliveries:
		a.setRedeliveries(d.ref())
	case opPutBranch:
		operands := d.rest
		branch := d.branch()
		a.noteTrails(branch)
		a.set(appendXID([]byte{prefixBranch}, branch.XID), operands[:len(operands)-len(d.rest)])
	case opDeleteBranch:
		a.delete(appendXID([]byte{prefixBranch}, d.xid()))
	case opRemember:
		a.fingerprints = append(a.fingerprints, Remembered{d.fingerprint(), d.int()})
	case opPutTrouble:
		a.putTrouble(d.uint(), d.take(d.uint()))
	case opKeep:
		return a.keep(d)
	case opDropIfEmpty:
		a.dropIfEmpty(QueueID(d.uint()))
	case opRename:
		a.rename(QueueID(d.uint()), d.queue())
	case opSetApplied:
		a.value = appendUints(a.value[:0], d.uint())
		a.set([]byte{prefixApplied}, a.value)
	default:
		return fmt.Errorf("batch holds the unknown operation %d", op)
	}
	return nil
}

// decodeRefs returns a slice that is valid until the next call.
func (a *applier) decodeRefs(d *decoder) []Ref {
	a.refs = a.refs[:0]
	for n := d.uint(); n > 0 && d.err == nil; n-- {
		a.refs = append(a.refs, d.ref())
	}
	return a.refs
}

func (a *applier) decodeMessage(d *decoder) []byte {
	a.noteSequence(d.uint())
	return d.message()
}

// noteSequence records that a number of the broker's sequence is in use, and returns it.
func (a *applier) noteSequence(n uint64) uint64 {
	a.head.lastSequence = max(a.head.lastSequence, n)
	return n
}

// markDirty returns a queue whose counters are about to change, or nil if there is none.
func (a *applier) markDirty(id QueueID) *queue {
	q := a.catalog.queues[id]
	if q != nil && !q.dirty {
		q.dirty = true
		a.dirty = append(a.dirty, q)
	}
	return q
}

func (a *applier) putQueue(record Queue) {
	if record.Kind != KindHistory {
		a.noteSequence(uint64(record.ID))
	}
	if record.Kind >= KindTransaction || record.OfflineSince != 0 || record.IsHidden() {
		a.head.format = max(a.head.format, FormatMoves)
	}
	a.catalog.mu.Lock()
	q := a.catalog.queues[record.ID]
	if q == nil {
		a.head.lastKeyPrefix++
		q = &queue{keyPrefix: a.head.lastKeyPrefix}
		a.catalog.queues[record.ID] = q
	}
	q.record = record
	a.catalog.mu.Unlock()
	if q.isHistory() {
		a.histories[record.Destination] = q
	}
	a.value = appendQueue(appendUints(a.value[:0], uint64(q.keyPrefix)), record)
	a.set(numberKey(a.key, prefixQueue, record.ID), a.value)
}

func (a *applier) add(refs []Ref, message []byte) error {
	if len(refs) > 0 && refs[0].Body != 0 {
		return a.addShared(refs, message)
	}
	for _, r := range refs {
		r.Body = 0
		a.addRef(r, message)
	}
	return nil
}

// addRef writes a ref, and returns its queue, or nil if that does not exist.
func (a *applier) addRef(r Ref, message []byte) *queue {
	a.noteSequence(r.Sequence)
	q := a.markDirty(r.Queue)
	if q == nil {
		return nil
	}
	a.noteTrail(r)
	key := refKey(a.key, q.keyPrefix, r.Priority, r.Sequence, suffixRef)
	a.value = appendRefDetails(a.value[:0], r)
	op := a.out.SetDeferred(len(key), len(a.value)+len(message))
	copy(op.Key, key)
	copy(op.Value[copy(op.Value, a.value):], message)
	_ = op.Finish()

	a.catalog.countAdded(q, r.Priority, position{sequence: r.Sequence})
	if r.Deadline != 0 {
		at := position{r.Deadline, r.Sequence}
		a.set(deadlineKey(a.key, q.keyPrefix, at), []byte{r.Priority})
		a.catalog.countAdded(q, deadlineKeyRange, at)
	}
	if r.Body != 0 {
		q.shared++
	}
	q.bytes += int64(r.Size)
	a.head.progress.added++
	a.head.bytes += r.cost()
	q.floor = min(q.floor, r.Sequence-1)
	if q.isHistory() {
		q.deliveryMark = max(q.deliveryMark, r.Sequence)
		a.head.pastBytes += r.cost()
	}
	return q
}

func (a *applier) remove(r Ref) error {
	q := a.markDirty(r.Queue)
	if q == nil || !q.hasEntries(r.Priority) {
		return nil
	}
	q.keyRange(r.Priority).count--
	a.deleteSetOnce(refKey(a.key, q.keyPrefix, r.Priority, r.Sequence, suffixRef))
	if r.Sequence <= q.redeliveredUpTo {
		a.delete(refKey(a.key, q.keyPrefix, r.Priority, r.Sequence, suffixRedeliveries))
	}
	if r.Deadline != 0 && q.hasEntries(deadlineKeyRange) {
		q.keyRange(deadlineKeyRange).count--
		a.deleteSetOnce(deadlineKey(a.key, q.keyPrefix, position{r.Deadline, r.Sequence}))
	}
	q.bytes -= int64(r.Size)
	a.head.progress.removed++
	a.head.bytes -= r.cost()
	if q.isHistory() {
		a.head.pastBytes -= r.cost()
	}
	a.freed += RefBytes
	if q.isEmpty() {
		a.clearLeftovers(q)
	}
	if r.Body == 0 {
		a.freed += int64(r.Size)
		return nil
	}
	q.shared--
	return a.releaseBody(r.Body, q.isHistory())
}

// clearLeftovers clears what is left in an emptied queue of damaged refs, which are
// removed without their size and deadline.
func (a *applier) clearLeftovers(q *queue) {
	a.freed += max(q.bytes, 0)
	a.head.bytes -= max(q.bytes, 0)
	if q.isHistory() {
		a.head.pastBytes -= max(q.bytes, 0)
	}
	q.bytes = 0
	if kr := q.keyRange(deadlineKeyRange); kr != nil && kr.count > 0 {
		kr.count = 0
		a.deleteRange(keyRangeStart(nil, q.keyPrefix, deadlineKeyRange), keyRangeStart(nil, q.keyPrefix, deadlineKeyRange+1))
	}
}

func (a *applier) setRedeliveries(r Ref) {
	q := a.markDirty(r.Queue)
	if q == nil {
		return
	}
	q.redeliveredUpTo = max(q.redeliveredUpTo, r.Sequence)
	a.noteTrail(r)
	a.value = append(binary.AppendVarint(a.value[:0], int64(r.Redeliveries)), r.Trail...)
	a.set(refKey(a.key, q.keyPrefix, r.Priority, r.Sequence, suffixRedeliveries), a.value)
}

func (a *applier) takeFreed() int64 {
	freed := a.freed
	a.freed = 0
	return freed
}

// writeCounters adds to the Pebble batch the counters that its operations changed. It stores the
// sweeper's count of garbage too, so that a restart does not forget it.
func (a *applier) writeCounters(garbage int64) {
	for _, q := range a.dirty {
		if !q.dropped {
			a.catalog.mu.Lock()
			a.value = q.appendCountersLocked(a.value[:0])
			a.catalog.mu.Unlock()
			a.set(numberKey(a.key, prefixCounters, q.record.ID), a.value)
		}
	}
	a.writeRefCounts()
	a.writeFingerprints()
	h := &a.head
	h.progress.writes++
	h.bytes = max(h.bytes, 0) // damage can take a size with it
	h.pastBytes = min(max(h.pastBytes, 0), h.bytes)
	a.value = appendUints(a.value[:0], h.lastSequence, uint64(h.lastBody), uint64(h.lastKeyPrefix),
		h.firstFingerprint, h.nextFingerprint, uint64(max(garbage, 0)),
		h.progress.writes, h.progress.added, h.progress.removed, uint64(h.bytes), uint64(h.format))
	if h.pastBytes > 0 {
		a.value = appendUints(a.value, uint64(h.pastBytes))
	}
	a.set([]byte{prefixHead}, a.value)
}

// uncounted stands for the bytes of a head that the first release wrote.
const uncounted = -1

func (d *decoder) head() (h head, garbage int64) {
	h = head{
		lastSequence:     d.uint(),
		lastBody:         BodyID(d.uint()),
		lastKeyPrefix:    keyPrefix(d.uint()),
		firstFingerprint: d.uint(),
		nextFingerprint:  d.uint(),
		bytes:            uncounted,
		format:           FormatFirst,
	}
	garbage = int64(d.uint())
	if len(d.rest) > 0 { // the first release's ends here
		h.progress = progress{d.uint(), d.uint(), d.uint()}
		h.bytes = int64(d.uint())
		h.format = Format(d.uint())
	}
	if len(d.rest) > 0 {
		h.pastBytes = int64(d.uint())
	}
	return h, garbage
}

// publish tells readers of what was just written.
func (a *applier) publish() {
	a.catalog.mu.Lock()
	defer a.catalog.mu.Unlock()
	for _, q := range a.dirty {
		q.dirty = false
		for _, kr := range q.keyRanges {
			kr.publishLocked()
		}
	}
	clear(a.dirty)
	a.dirty = a.dirty[:0]
}
