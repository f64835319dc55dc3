package broker

import (
	"slices"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A Deferred collects what one goroutine's calls leave to be done: functions that
// must wait until no lock is held, and writers to wake. A reader that handles many
// commands before it calls Flush wakes each writer once. Flush before waiting for anything.
type Deferred struct {
	b        *Broker
	calls    []func(*Deferred)
	woken    []*Outbox
	nowMilli int64
	retain   retainRequest

	// Scratch space that spares the hot path an allocation.
	destinations []*destination
	subscribers  []*queue
	arrivals     []*entry
	acked        []*entry
	refs         []store.Ref
}

// A Reply receives the result of a command. It may run on another goroutine, with
// that goroutine's Deferred, and must not block or call the Connection.
type Reply func(*Deferred, error)

// NewDeferred returns a Deferred for one goroutine, which may go on using it after each Flush.
func (b *Broker) NewDeferred() *Deferred { return &Deferred{b: b} }

// Flush finishes deferred work and wakes the writers that have something new.
func (work *Deferred) Flush() {
	work.runCalls()
	for i, o := range work.woken {
		work.woken[i] = nil
		o.wake()
	}
	work.woken = work.woken[:0]
	work.nowMilli = 0
	work.forgetSubscribers()
}

// Finish is Flush for a goroutine that has nothing else to do. If only a few outboxes
// wait, the goroutine writes them itself, which saves waking a writer for a reply and another for a delivery.
func (work *Deferred) Finish() {
	const few = 2
	work.runCalls()
	if len(work.woken) <= few {
		work.woken = slices.DeleteFunc(work.woken, func(o *Outbox) bool {
			if o.WriteNow != nil {
				o.WriteNow()
			}
			return o.WriteNow != nil
		})
	}
	work.Flush()
}

// forgetSubscribers keeps an idle Deferred from holding on to subscriptions that have ended.
func (work *Deferred) forgetSubscribers() {
	clear(work.subscribers)
	work.subscribers = work.subscribers[:0]
}

// later runs f once the caller has released its locks.
func (work *Deferred) later(f func(*Deferred)) { work.calls = append(work.calls, f) }

func (work *Deferred) runCalls() {
	for len(work.calls) > 0 {
		calls := work.calls
		work.calls = nil
		for _, f := range calls {
			f(work)
		}
	}
}

// now returns the time in epoch milliseconds, read once between calls of Flush.
func (work *Deferred) now() int64 {
	if work.nowMilli == 0 {
		work.nowMilli = time.Now().UnixMilli()
	}
	return work.nowMilli
}

func (work *Deferred) expired(m *openwire.Message) bool {
	return m.Expiration > 0 && m.Expiration < work.now()
}

// wait starts an operation and waits for its end. The caller holds only
// locks that docs/architecture.md allows across a wait, such as its Connection's.
func (work *Deferred) wait(start func(done Reply)) error {
	result := make(chan error, 1)
	start(func(_ *Deferred, err error) { result <- err })
	work.Flush()
	return <-result
}
