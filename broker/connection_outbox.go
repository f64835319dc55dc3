package broker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/openwire"
)

const (
	// Dispatch pauses at outboxBytes, since prefetch bounds only a count.
	outboxBytes = 1 << 20
	// A client that leaves this many replies unread, or this many bytes of them, is dropped.
	maxUnreadReplies    = 1 << 17
	maxUnreadReplyBytes = 16 << 20
	// Up to these, writing costs less than waking a writer to do it.
	fewBytes = 32 << 10
	fewItems = 64
)

// An OutgoingKind says what an Outgoing is, and so which of its fields are set.
type OutgoingKind uint8

// The kinds. A protocol that has no way to say one ignores it.
const (
	Delivery        OutgoingKind = iota // Message goes to Consumer
	NoMessage                           // Consumer's browse, pull or drain has ended, with Amount of its credit unused
	ConsumerClosed                      // the broker is closing Consumer as too slow
	PrefetchChanged                     // a policy has set Consumer's prefetch to Amount
	ProducerCredit                      // Producer's window has Amount more bytes
	Frame                               // Frame is what the protocol gave to Outbox.Send
)

// Outgoing is one thing to write to a client.
type Outgoing struct {
	Kind         OutgoingKind
	FirstInGroup bool
	Amount       int32 // see the kinds; for a Frame, the size given to Outbox.Send

	Consumer *Consumer
	// Message is shared: copy it before changing it.
	Message *openwire.Message
	// Tag names a delivery to Settle. It is unique on its connection, and rises for each consumer.
	Tag      uint64
	Producer *openwire.ProducerInfo
	Frame    any

	from *openwire.Destination // the source, if it is not the destination that Message names
}

// Source returns the destination that holds Message, which may name its virtual topic instead.
func (o Outgoing) Source() openwire.Destination {
	if o.from != nil {
		return *o.from
	}
	return o.Message.Destination
}

// An Outbox holds what waits to be written to one client. Adding never blocks,
// so a client that stops reading delays only itself.
type Outbox struct {
	// WriteNow, if set before use, may be called in place of wake by a goroutine
	// that is about to wait. It writes what TakeFew gives without blocking, or
	// else wakes the writer.
	WriteNow func()

	wake   func()
	abort  func(error)
	ctx    context.Context // ends with Abort
	cancel context.CancelCauseFunc
	full   atomic.Bool
	// transferNanos totals the time that large messages spent on their way out.
	transferNanos atomic.Int64

	mu                  sync.Mutex
	items               []Outgoing
	bytes               int                    // of the deliveries
	replies, replyBytes int                    // of all the rest
	awake               bool                   // the writer is, or is about to be, draining
	paused              bool                   // see SetPaused
	stalled             map[*Consumer]struct{} // to be resumed once there is room
	cause               error
	// These keep the bodies in items, and those that the writer has taken, counted against memory.
	loans, takenLoans []loan
	lentAt            time.Time // when the first loan began, or the writer last took more
}

// NewOutbox returns an empty outbox. It calls wake when the writer should call
// Take until that returns nothing, and abort, once, when the connection must
// end. Neither may block, and abort may not call the broker.
func NewOutbox(wake func(), abort func(cause error)) *Outbox {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Outbox{wake: wake, abort: abort, ctx: ctx, cancel: cancel}
}

// Send queues a frame behind the deliveries made so far. size is the memory that it
// holds beyond a few fields. If work is nil, the writer is woken at once.
func (o *Outbox) Send(work *Deferred, frame any, size int) {
	o.push(work, Outgoing{Kind: Frame, Frame: frame, Amount: int32(size)})
}

func (o *Outbox) push(work *Deferred, item Outgoing) { o.pushWithLoan(work, item, loan{}) }

// pushWithLoan is push that also ends l, unless it is zero, once the item is written or dropped.
func (o *Outbox) pushWithLoan(work *Deferred, item Outgoing, l loan) {
	o.mu.Lock()
	if l.b != nil {
		o.lendLocked(&o.loans, l)
	}
	if o.cause != nil {
		o.loans = endLoans(o.loans)
		o.mu.Unlock()
		return
	}
	o.items = append(o.items, item)
	o.countLocked(&item)
	asleep := !o.awake
	o.awake = true
	replies, replyBytes := o.replies, o.replyBytes
	o.mu.Unlock()
	switch {
	case replies > maxUnreadReplies || replyBytes > maxUnreadReplyBytes:
		o.Abort(fmt.Errorf("%w: the client has left %d replies unread, of %d KiB", ErrLimit, replies, replyBytes>>10))
	case asleep && work == nil:
		o.wake()
	case asleep:
		work.woken = append(work.woken, o)
	}
}

func (o *Outbox) countLocked(item *Outgoing) {
	switch item.Kind {
	case Delivery:
		o.bytes += item.Message.Size()
		if o.bytes >= outboxBytes {
			o.full.Store(true)
		}
	case Frame:
		o.replies++
		o.replyBytes += int(item.Amount)
	default:
		o.replies++
	}
}

// Take returns all that waits, and keeps spent, a slice that it returned
// before, for reuse. After an empty result the writer sleeps until woken.
func (o *Outbox) Take(work *Deferred, spent []Outgoing) []Outgoing {
	clear(spent)
	o.mu.Lock()
	items, stalled := o.items, o.stalled
	o.items = spent[:0]
	o.bytes, o.replies, o.replyBytes = 0, 0, 0
	o.awake = len(items) > 0
	if o.paused {
		o.mu.Unlock()
		return items
	}
	o.stalled = nil
	emptied := endLoans(o.takenLoans) // the writer is done with what it took before
	o.takenLoans = o.loans
	o.loans = emptied
	if len(o.takenLoans) > 0 {
		o.lentAt = time.Now()
	}
	o.full.Store(o.cause != nil)
	o.mu.Unlock()
	for c := range stalled {
		c.resume(work)
		c.answerDuePull(work)
	}
	return items
}

// SetPaused is for a writer that holds deliveries which its client is not ready for. Meanwhile the outbox
// counts as full, and their bodies against memory. Dispatch goes on at the first Take after the pause.
func (o *Outbox) SetPaused(paused bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.paused = paused
	if paused {
		o.full.Store(true)
	}
}

// TakeFew is Take for WriteNow, after which the writer counts as asleep. If much
// waits, it takes nothing and reports false.
func (o *Outbox) TakeFew(spent []Outgoing) ([]Outgoing, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bytes+o.replyBytes > fewBytes || len(o.items) > fewItems || o.cause != nil {
		return spent, false
	}
	items := o.items
	clear(spent)
	o.items = spent[:0]
	o.bytes, o.replies, o.replyBytes = 0, 0, 0
	o.awake = false
	o.loans = endLoans(o.loans)
	return items, true
}

func (o *Outbox) lendLocked(to *[]loan, l loan) {
	if len(o.loans)+len(o.takenLoans) == 0 {
		o.lentAt = time.Now()
	}
	*to = append(*to, l)
}

// keepCounting keeps large bodies counted against memory when their entries are
// acknowledged while the writer still has them.
func (o *Outbox) keepCounting(entries []*entry) {
	for _, e := range entries {
		if bodyBytes(e.msg) < largeBody {
			continue
		}
		l := e.lend()
		o.mu.Lock()
		o.lendLocked(&o.takenLoans, l)
		if o.cause != nil {
			o.takenLoans = endLoans(o.takenLoans)
		}
		o.mu.Unlock()
	}
}

// isOverdue reports whether the client has kept more than the allowed bytes in memory for too long.
func (o *Outbox) isOverdue(allowed int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	var bytes int64
	for _, l := range slices.Concat(o.loans, o.takenLoans) {
		bytes += l.size()
	}
	return bytes > allowed && time.Since(o.lentAt) > budget.TransferTime(bytes)
}

func endLoans(loans []loan) []loan {
	for _, l := range loans {
		l.end()
	}
	clear(loans)
	return loans[:0]
}

// stall has c resumed when the outbox empties. It reports false if it already has.
func (o *Outbox) stall(c *Consumer) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.full.Load() {
		return false
	}
	if o.stalled == nil {
		o.stalled = map[*Consumer]struct{}{}
	}
	o.stalled[c] = struct{}{}
	return true
}

// Abort ends the connection, for the first cause given, and drops what waits.
func (o *Outbox) Abort(cause error) {
	o.mu.Lock()
	first := o.cause == nil
	if first {
		o.cause = cause
		o.items, o.stalled = nil, nil
		o.full.Store(true)
		o.loans, o.takenLoans = endLoans(o.loans), endLoans(o.takenLoans)
		o.cancel(cause)
	}
	o.mu.Unlock()
	if first {
		o.abort(cause)
	}
}

// Done is closed once the outbox has been aborted.
func (o *Outbox) Done() <-chan struct{} { return o.ctx.Done() }

// Err returns the cause given to Abort, or nil.
func (o *Outbox) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.cause
}

// Transferred notes time in which a large message was steadily on its way to
// the client, which does not count towards finding its consumers slow.
func (o *Outbox) Transferred(d time.Duration) { o.transferNanos.Add(int64(d)) }
