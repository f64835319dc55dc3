package store

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/amqd/amqd/openwire"
)

// batchVersion is a batch's first byte. Operations follow, each an opcode and
// its operands.
const batchVersion = 1

const (
	opPutQueue = iota + 1
	opDropQueue
	opSetDeliveryMark
	opSetFloor
	opAdd
	opStage
	opLink
	opUnstage
	opRemove
	opSetRedeliveries
	opPutBranch
	opDeleteBranch
	opRemember
	opSetApplied
	opMove
	opPutTrouble
	opKeep
	opDropIfEmpty
	opRename
)

// A Batch is a list of changes that take effect together or not at all. The
// zero value is empty and ready. Its methods copy their arguments into a log of
// bytes, whose effect depends only on the batches before it.
//
// Operations on a queue that does not exist, because it was dropped meanwhile,
// are ignored and leak nothing.
type Batch struct {
	// Lazy lets the batch wait up to 10 ms to share a sync with others.
	Lazy bool

	log *batchLog
}

type batchLog struct {
	bytes []byte
	err   error // a message could not be encoded
}

const maxPooledLogBytes = 64 << 10

var logPool = sync.Pool{New: func() any { return new(batchLog) }}

func (l *batchLog) recycle() {
	if cap(l.bytes) <= maxPooledLogBytes {
		*l = batchLog{bytes: l.bytes[:0]}
		logPool.Put(l)
	}
}

// begin starts an operation whose first operands are numbers.
func (b *Batch) begin(op byte, numbers ...uint64) *batchLog {
	if b.log == nil {
		b.log = logPool.Get().(*batchLog)
		b.log.bytes = append(b.log.bytes, batchVersion)
	}
	b.log.bytes = appendUints(append(b.log.bytes, op), numbers...)
	return b.log
}

func (l *batchLog) appendMessage(m *openwire.Message) {
	head := appendUints(slices.Grow(l.bytes, m.Size()), uint64(max(m.MessageID.BrokerSequenceID, 0)))
	head = append(head, 0, 0, 0, 0)
	whole, err := openwire.AppendMessage(head, m)
	if err != nil {
		l.err = fmt.Errorf("encode message %s: %w", m.MessageID, err)
		return
	}
	binary.BigEndian.PutUint32(whole[len(head)-4:], uint32(len(whole)-len(head)))
	l.bytes = whole
}

// Empty reports whether the batch holds no operation.
func (b *Batch) Empty() bool { return b.log == nil }

// Len returns the size of the batch's operations in bytes.
func (b *Batch) Len() int {
	if b.log == nil {
		return 0
	}
	return len(b.log.bytes)
}

// MoveTo appends the batch to an entry of the replicated log, which may be empty, and leaves the
// batch empty. An entry has the effect of its batches in order, and is atomic.
func (b *Batch) MoveTo(entry []byte) ([]byte, error) {
	l := b.log
	if l == nil {
		return entry, nil
	}
	b.log = nil
	defer l.recycle()
	switch {
	case l.err != nil:
		return entry, l.err
	case len(entry) == 0 && cap(l.bytes) > maxPooledLogBytes:
		return l.bytes, nil // too large to be recycled, or copied for nothing
	case len(entry) == 0:
		return append(entry, l.bytes...), nil
	default:
		return append(entry, l.bytes[1:]...), nil // the entry has its version already
	}
}

// PutQueue creates a queue, or updates its record and keeps its messages.
func (b *Batch) PutQueue(q Queue) {
	l := b.begin(opPutQueue)
	l.bytes = appendQueue(l.bytes, q)
}

// DropQueue deletes a queue with all its refs.
func (b *Batch) DropQueue(id QueueID) { b.begin(opDropQueue, uint64(id)) }

// SetDeliveryMark records the sequence up to which a queue's messages may have
// been delivered.
func (b *Batch) SetDeliveryMark(id QueueID, mark uint64) {
	b.begin(opSetDeliveryMark, uint64(id), mark)
}

// SetFloor records that no ref of a queue is at or below a sequence. A ref added
// there later lowers the floor again.
func (b *Batch) SetFloor(id QueueID, floor uint64) { b.begin(opSetFloor, uint64(id), floor) }

// Add stores a message under each ref, none of which may be in its queue
// already. If refs[0].Body is not 0, all must carry that same Body: the message
// is then stored once, and freed with the last of them.
func (b *Batch) Add(m *openwire.Message, refs ...Ref) {
	if len(refs) == 0 {
		return
	}
	l := b.begin(opAdd)
	l.bytes = appendList(l.bytes, refs, appendRef)
	l.appendMessage(m)
}

// Stage stores a message that is in no queue yet, so that a transaction's commit
// need not carry it. Open drops the staged messages that no [Branch] names.
func (b *Batch) Stage(id BodyID, m *openwire.Message) {
	b.begin(opStage, uint64(id)).appendMessage(m)
}

// Link adds refs, each with id as its Body, to a message that is staged or
// already shared. It ends the staging: from this batch on, the message lives as
// long as its refs.
func (b *Batch) Link(id BodyID, refs ...Ref) {
	l := b.begin(opLink, uint64(id))
	l.bytes = appendList(l.bytes, refs, appendRef)
}

// Move is Link for a message that has changed in all but its Content. Each ref
// keeps the rest of m, and the body that they name is not written again. It
// needs [FormatMoves].
func (b *Batch) Move(id BodyID, m *openwire.Message, refs ...Ref) {
	header := *m
	header.Content = nil
	l := b.begin(opMove, uint64(id))
	l.bytes = appendList(l.bytes, refs, appendRef)
	l.appendMessage(&header)
}

// Unstage frees a staged message. It leaves a linked one alone.
func (b *Batch) Unstage(id BodyID) { b.begin(opUnstage, uint64(id)) }

// Remove takes a ref out of its queue. To spare a read, the store trusts that
// the ref is there and is as it was added, Topic, Redeliveries and Trail aside.
func (b *Batch) Remove(r Ref) {
	r.Topic, r.Trail = "", ""
	l := b.begin(opRemove)
	l.bytes = appendRef(l.bytes, r)
}

// SetRedeliveries stores the Redeliveries and the Trail of a ref that is in its queue.
func (b *Batch) SetRedeliveries(r Ref) {
	r.Topic = ""
	l := b.begin(opSetRedeliveries)
	l.bytes = appendRef(l.bytes, r)
}

// PutBranch stores a prepared transaction.
func (b *Batch) PutBranch(branch Branch) {
	l := b.begin(opPutBranch)
	l.bytes = appendBranch(l.bytes, branch)
}

// DeleteBranch deletes a prepared transaction's record. The same batch should
// link or unstage what it sent.
func (b *Batch) DeleteBranch(xid openwire.XATransactionID) {
	l := b.begin(opDeleteBranch)
	l.bytes = appendXID(l.bytes, xid)
}

// Remember keeps a fingerprint, within [RememberCount] and [RememberFor].
func (b *Batch) Remember(f Fingerprint) {
	l := b.begin(opRemember)
	l.bytes = binary.AppendVarint(append(l.bytes, f[:]...), time.Now().UnixMilli())
}
