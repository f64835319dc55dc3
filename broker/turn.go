package broker

import (
	"slices"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A Turn gathers what one goroutine's calls leave to be done: work that must
// wait until no lock is held, and writers to wake. A reader that handles many
// commands in one turn wakes each writer once. Flush before waiting for anything.
type Turn struct {
	b        *Broker
	deferred []func(*Turn)
	woken    []*Outbox
	nowMilli int64

	// Scratch space that spares the hot path an allocation.
	destinations []*destination
	subscribers  []*queue
	arrivals     []*entry
	acked        []*entry
	refs         []store.Ref
}

// A Reply hears how a command ended. It may run on another goroutine, with that
// goroutine's turn, and must not block or call the Connection.
type Reply func(*Turn, error)

// NewTurn returns a turn for one goroutine, which may go on using it after each Flush.
func (b *Broker) NewTurn() *Turn { return &Turn{b: b} }

// Flush finishes deferred work and wakes the writers that have something new.
func (t *Turn) Flush() {
	t.settle()
	for i, o := range t.woken {
		t.woken[i] = nil
		o.wake()
	}
	t.woken, t.nowMilli = t.woken[:0], 0
	t.forgetSubscribers()
}

// Finish is Flush for a goroutine that has nothing else to do. A reply and a
// delivery are then written by that goroutine, which spares two hand-overs.
func (t *Turn) Finish() {
	const few = 2
	if t.settle(); len(t.woken) <= few {
		t.woken = slices.DeleteFunc(t.woken, func(o *Outbox) bool {
			if o.WriteNow != nil {
				o.WriteNow()
			}
			return o.WriteNow != nil
		})
	}
	t.Flush()
}

// forgetSubscribers keeps an idle turn from holding on to subscriptions that have ended.
func (t *Turn) forgetSubscribers() {
	clear(t.subscribers)
	t.subscribers = t.subscribers[:0]
}

// later runs f once the caller has let go of its locks.
func (t *Turn) later(f func(*Turn)) { t.deferred = append(t.deferred, f) }

func (t *Turn) settle() {
	for len(t.deferred) > 0 {
		work := t.deferred
		t.deferred = nil
		for _, f := range work {
			f(t)
		}
	}
}

// now returns the time in epoch milliseconds, read once a turn.
func (t *Turn) now() int64 {
	if t.nowMilli == 0 {
		t.nowMilli = time.Now().UnixMilli()
	}
	return t.nowMilli
}

func (t *Turn) expired(m *openwire.Message) bool { return m.Expiration > 0 && m.Expiration < t.now() }

// wait starts an operation and waits for its end. The caller holds no lock but,
// at most, its Connection's.
func (t *Turn) wait(start func(done Reply)) error {
	result := make(chan error, 1)
	start(func(_ *Turn, err error) { result <- err })
	t.Flush()
	return <-result
}
