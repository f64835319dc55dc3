package broker

import (
	"time"

	"github.com/amqd/amqd/openwire"
)

// A Forward is one message in a Courier's care.
type Forward struct {
	entry    *entry
	window   *forwardWindow
	consumer *Consumer // nil after a restart
	arrives  bool      // see hasArrived

	// Courier.mu guards these.
	forwardBatch *forwardBatch
	state        forwardState
	doubted      time.Time // when a link first broke under it
}

type forwardState uint8

const (
	forwardWaiting forwardState = iota // for a link
	forwardOffered
	forwardSent
	forwardReturning // to its queue, once the store no longer has it down as leaving
	forwardDone
)

func (fw *Forward) isOpen() bool { return fw.state < forwardReturning }

func (fw *Forward) closeLocked(as forwardState) {
	fw.state = as
	fw.forwardBatch.open--
}

// Message returns a shallow copy of the message, for the bridge to address.
func (fw *Forward) Message() openwire.Message {
	m := *fw.entry.msg
	m.ReceivedByDFBridge = fw.arrives
	return m
}

// Delivered removes the message, which the peer has taken over.
func (fw *Forward) Delivered(work *Deferred) {
	fw.entry.q.consume(work, []*entry{fw.entry}, false)
	fw.finish(work)
}

// Undeliverable dead-letters the message, which no later attempt could deliver.
func (fw *Forward) Undeliverable(work *Deferred, cause *openwire.Throwable) {
	fw.finish(work)
	fw.entry.q.moveSoon(fw.entry.q.b.poison(fw.entry, cause))
}

func (fw *Forward) finish(work *Deferred) {
	fwd := fw.window.forwarder
	fwd.mu.Lock()
	if fw.closeLocked(forwardDone); fw.forwardBatch.open == 0 {
		fw.forwardBatch.trimLocked(work)
	}
	fwd.mu.Unlock()
	fw.window.release(work, []*Forward{fw}, false)
}

// Refused returns the message to its queue, which then rests from sending to
// this peer. One in doubt is tried again instead, as the peer may have an
// earlier copy.
func (fw *Forward) Refused(work *Deferred) {
	wait := fw.window.rest()
	fwd := fw.window.forwarder
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	if fw.doubted.IsZero() || time.Since(fw.doubted) >= maxDoubt {
		if fw.closeLocked(forwardReturning); fw.forwardBatch.open == 0 {
			fw.forwardBatch.trimLocked(work)
		}
		return
	}
	fw.state = forwardWaiting
	if fb := fw.forwardBatch; !fb.retrying {
		fb.retrying = true
		fwd.b.after(wait, func(*Deferred) {
			fwd.mu.Lock()
			defer fwd.mu.Unlock()
			if fb.retrying = false; fwd.link != nil {
				fwd.offerLocked(fb.forwards)
			}
		})
	}
}
