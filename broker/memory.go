package broker

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// entryBytes is the memory of an entry and its slot. A message's Size includes one.
	entryBytes = 160
	// messageBytes is the memory of an openwire.Message, without what it points to.
	messageBytes = 512
	// storedOverhead is roughly what a message's headers and keys take on disk.
	storedOverhead = 256

	// A body of up to smallBody costs about as much to keep as to leave out.
	smallBody = 1 << 10
	// From largeBody on, a body is stored separately from its ref, so that a move need not write it again.
	largeBody = 16 << 10
)

func bodyBytes(m *openwire.Message) int { return len(m.Content) + len(m.MarshalledProperties) }

// headerBytes is the text in m's headers, each of which may take 64 KiB.
func headerBytes(m *openwire.Message) int {
	n := len(m.Destination.Name) + len(m.OriginalDestination.Name) + len(m.ReplyTo.Name) +
		len(m.CorrelationID.String) + len(m.Type.String) + len(m.GroupID.String) + len(m.UserID.String) +
		len(m.MessageID.TextView) + len(m.MessageID.ProducerID.ConnectionID) + len(m.ProducerID.ConnectionID)
	for _, path := range [...][]openwire.BrokerID{m.BrokerPath, m.Cluster} {
		for _, id := range path {
			n += 16 + len(id)
		}
	}
	if m.Blob != nil {
		n += len(m.Blob.RemoteBlobURL) + len(m.Blob.MimeType)
	}
	return n
}

// memorySize is what m takes in memory, with the message that an advisory carries.
func memorySize(m *openwire.Message) int64 {
	size := int64(m.Size() + headerBytes(m))
	if carried, ok := m.DataStructure.(*openwire.Message); ok {
		size += memorySize(carried)
	}
	return size
}

func diskSize(m *openwire.Message) int32 {
	return int32(bodyBytes(m) + headerBytes(m) + storedOverhead)
}

// A sharedBody is a message that several entries refer to. It counts against
// memory once, and is written to the spill once.
type sharedBody struct {
	b       *Broker
	msg     *openwire.Message // as it was sent
	holders atomic.Int32

	// mu guards spilled, and orders the batches that use it. It is taken after the broker's other locks.
	mu      sync.Mutex
	spilled store.BodyID // zero until an entry is spilled
}

// share counts a message against memory until all its holders have released it.
func (b *Broker) share(m *openwire.Message, holders int) *sharedBody {
	s := &sharedBody{b: b, msg: m}
	s.holders.Store(int32(holders))
	b.budget.Memory.Hold(memorySize(m))
	return s
}

// charge counts one message's new entries against memory. m is nil if only the store has it.
func (b *Broker) charge(entries []*entry, m *openwire.Message) {
	if len(entries) == 1 && m != nil {
		entries[0].charge()
		return
	}
	var total int64
	var shared *sharedBody
	if len(entries) > 1 && m != nil {
		shared = b.share(m, len(entries))
	}
	for _, e := range entries {
		e.shared = shared
		e.cost = entryBytes + int32(len(trailOf(e.trail)))
		if e.msg != m {
			e.cost += messageBytes // it was readdressed
		}
		total += int64(e.cost)
	}
	b.budget.Memory.Hold(total)
}

// charge counts an entry whose message is its alone.
func (e *entry) charge() {
	e.cost = int32(memorySize(e.msg)) + int32(len(trailOf(e.trail)))
	e.q.b.budget.Memory.Hold(int64(e.cost))
}

// chargeShared makes an entry one more holder of a body that the caller holds.
func (e *entry) chargeShared(s *sharedBody) {
	s.holders.Add(1)
	e.shared = s
	e.cost = entryBytes
	s.b.budget.Memory.Hold(entryBytes)
}

// uncharge undoes charge or chargeShared.
func (e *entry) uncharge() {
	e.q.b.budget.Memory.Release(int64(e.cost))
	e.shared.release()
	e.cost = 0
	e.shared = nil
}

// release lets go of a body, which may be nil.
func (s *sharedBody) release() {
	if s == nil {
		return
	}
	left := s.holders.Add(-1)
	if left > 0 {
		return
	}
	s.b.budget.Memory.Release(memorySize(s.msg))
	if s.spilled != 0 {
		batch := store.Batch{Lazy: true}
		batch.Remove(s.pin())
		s.b.spill(&batch, nil)
	}
}

// pin is a ref that keeps the spilled body for the holders that have yet to spill.
func (s *sharedBody) pin() store.Ref {
	return store.Ref{Queue: s.b.spillPins(), Sequence: uint64(s.spilled), Body: s.spilled}
}

// A loan keeps a body counted against memory while an outbox still needs it, though its entry no longer does.
type loan struct {
	b      *Broker
	bytes  int64
	shared *sharedBody
}

func (b *Broker) borrow(m *openwire.Message) loan {
	size := memorySize(m)
	b.budget.Memory.Borrow(size)
	return loan{b: b, bytes: size}
}

// lend counts an in-flight entry's message until the loan ends, whatever becomes of the entry.
func (e *entry) lend() loan {
	e.q.mu.Lock()
	defer e.q.mu.Unlock()
	if e.shared == nil {
		return e.q.b.borrow(e.msg)
	}
	e.shared.holders.Add(1)
	return loan{b: e.q.b, shared: e.shared}
}

// size includes a shared body in full.
func (l loan) size() int64 {
	if l.shared != nil {
		return memorySize(l.shared.msg)
	}
	return l.bytes
}

func (l loan) end() {
	l.b.budget.Memory.Return(l.bytes)
	l.shared.release()
}

// dropBodyLocked leaves an in-flight entry with only its message's headers. The body
// counts against memory until the returned loan ends.
func (q *queue) dropBodyLocked(e *entry) loan {
	l := loan{b: q.b, shared: e.shared}
	if e.shared == nil {
		l = q.b.borrow(e.msg)
	}
	e.shared = nil
	headers := *e.msg
	headers.Content, headers.MarshalledProperties, headers.DataStructure = nil, nil, nil
	if e.history() != nil { // which may have to store them
		headers.MarshalledProperties = bytes.Clone(e.msg.MarshalledProperties)
	}
	q.replaceMessageLocked(e, &headers)
	e.bodyless = true
	q.bodyless++
	return l
}

// restoreBodyLocked undoes dropBodyLocked, given a copy of the message.
func (q *queue) restoreBodyLocked(e *entry, withBody *openwire.Message) {
	q.replaceMessageLocked(e, e.messageWithBody(withBody))
	e.bodyless = false
	q.bodyless--
}

func (q *queue) replaceMessageLocked(e *entry, m *openwire.Message) {
	q.bytes[inMemory].Add(int64(m.Size() - e.msg.Size()))
	e.uncharge()
	e.msg = m
	e.charge()
}

// messageWithBody returns a bodyless entry's message again, given a copy that has the body.
func (e *entry) messageWithBody(withBody *openwire.Message) *openwire.Message {
	m := *withBody
	m.RedeliveryCounter = e.msg.RedeliveryCounter
	m.Destination, m.OriginalDestination = e.msg.Destination, e.msg.OriginalDestination
	return &m
}

// reclaimInterval spaces the walks over all queues while memory is short.
const reclaimInterval = time.Second

// reclaimSoon schedules reclaim if memory is under pressure. Whatever may lack memory calls it.
func (b *Broker) reclaimSoon() {
	if !b.budget.Memory.Pressed() || b.reclaiming.Load() {
		return
	}
	busy := b.reclaiming.Swap(true)
	if !busy {
		b.after(reclaimInterval, b.reclaim)
	}
}

// noteRead records whether a read from disk had the memory for its first message.
func (b *Broker) noteRead(admitted bool) {
	if !admitted {
		b.readRefused.Store(true)
	}
	b.reclaimSoon()
}

// reclaim takes memory back from those who make no use of it: queues that have
// read ahead and dispatch nothing, and clients that have stopped reading.
func (b *Broker) reclaim(work *Deferred) {
	defer b.reclaiming.Store(false)
	for _, q := range b.allQueues() {
		if !b.budget.Memory.Pressed() {
			break
		}
		q.reclaimIfIdle()
	}
	b.favourOne(work)
	refused := b.readRefused.Swap(false)
	if !refused || !b.budget.Memory.Exhausted() {
		return
	}
	for _, c := range b.Connections() {
		if c.outbox.isOverdue(b.budget.Memory.Share()) {
			err := fmt.Errorf("%w: the client read its messages too slowly, while others waited for their memory", ErrLimit)
			c.outbox.Abort(err)
		}
	}
}

// favourOne lets one consumer exceed its share of memory: of those that want more, the one that holds
// the most. Consumers that acknowledge in batches could otherwise all wait for ever, each with part of a batch.
func (b *Broker) favourOne(work *Deferred) {
	var favoured *Consumer
	var waitsAt *queueConsumer
	var most int64
	if b.budget.Memory.Exhausted() {
		for _, conn := range b.Connections() {
			for _, c := range conn.Consumers() {
				c.mu.Lock()
				if c.wantedMore && c.credit.Load() > 0 && c.outstanding.bytes > most {
					favoured = c
					waitsAt = c.waitingForMemory
					most = c.outstanding.bytes
				}
				c.wantedMore = false
				c.mu.Unlock()
			}
		}
	}
	b.favoured.Store(favoured)
	if waitsAt != nil {
		waitsAt.q.serve(work, waitsAt)
	}
}

func (q *queue) reclaimIfIdle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	dispatched := q.dequeued + q.inFlight
	if dispatched == q.pager.dispatched || len(q.consumers) == 0 {
		q.unloadReadyLocked()
	}
	q.pager.dispatched = dispatched
}

// reclaimIfUnusedLocked frees the memory of a queue without consumers at once. It does not wait
// for reclaim, as one client can visit many queues in a second.
func (q *queue) reclaimIfUnusedLocked() {
	if len(q.consumers) == 0 && q.b.budget.Memory.Pressed() {
		q.unloadReadyLocked()
	}
}

// unloadReadyLocked drops from memory the ready entries that the store or the spill also has.
func (q *queue) unloadReadyLocked() {
	if q.internal {
		return
	}
	var entries []*entry
	for i := range q.lists {
		l := &q.lists[i]
		for _, s := range l.slots[l.firstReady(0):] {
			if e := s.entry; e != nil && e.state == ready && e.tier != inMemory && e.matchCount == 0 {
				entries = append(entries, e)
			}
		}
	}
	for _, e := range entries {
		q.listOf(e).markInFlight(e)
		q.unloadLocked(e)
	}
	if len(entries) > 0 {
		q.pager.unloads++
	}
}

// MediumFrameBytes is what to reserve first for a large frame whose size is not known.
const MediumFrameBytes = budget.MediumBytes

// ReserveFrame waits until the memory budget lets the connection read a frame
// of a size. Small frames need not ask. The reservation lasts until ReleaseFrame,
// and a second call for the same frame raises it.
func (c *Connection) ReserveFrame(size int) error {
	if size <= c.frameSize {
		return nil
	}
	c.deferred.Flush()
	if size <= MediumFrameBytes || c.frameSize > MediumFrameBytes {
		c.releaseFrame() // waiting while it holds a lease from the same pool could deadlock
	}
	c.frame.Transferred()
	lease, err := c.acquire(&c.b.budget.Memory.Incoming, size, "sent")
	c.releaseFrame()
	if err == nil {
		c.frame, c.frameSize = lease, size
	}
	return err
}

// ReleaseFrame ends the reservation, if there is one, once its frame has been handled.
func (c *Connection) ReleaseFrame() {
	if !c.keepsFrame {
		c.releaseFrame()
	}
}

// KeepFrame says whether the reservation is for a message that is still arriving in
// parts. While it is, it outlasts ReleaseFrame and the sends that come between the parts.
func (c *Connection) KeepFrame(keep bool) { c.keepsFrame = keep }

func (c *Connection) releaseFrame() {
	if c.frameSize > 0 {
		c.frame.Release()
		c.frame, c.frameSize = nil, 0
	}
}

// ReserveCopy is ReserveFrame for a writer that must copy a large message. Any goroutine may call it.
func (c *Connection) ReserveCopy(size int) (release func(), err error) {
	lease, err := c.acquire(&c.b.budget.Memory.Outgoing, size, "read")
	return lease.Release, err
}

// Reserve waits until the memory budget lets a large request take that many bytes.
func (o Operator) Reserve(ctx context.Context, bytes int64) (release func(), err error) {
	lease, err := o.b.budget.Memory.Incoming.Acquire(ctx, bytes, nil) // HTTP has time-outs of its own
	return lease.Release, err
}

func (c *Connection) acquire(from *budget.Buffers, size int, verb string) (*budget.Lease, error) {
	lease, err := from.Acquire(c.outbox.ctx, int64(size), func() {
		c.outbox.Abort(fmt.Errorf("%w: the client %s a frame of %s too slowly, while others waited for its memory",
			ErrLimit, verb, humanize.IBytes(uint64(size))))
	})
	if err != nil {
		return nil, context.Cause(c.outbox.ctx)
	}
	return lease, nil
}
