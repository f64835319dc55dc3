package stomp

import (
	"errors"
	"strings"
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
)

// maxErrorText keeps an error that quotes its input within a header.
const maxErrorText = 2048

// A reply, in the outbox, is an ERROR frame, or else a RECEIPT if one was asked for.
type reply struct {
	receipt string
	asked   bool
	err     error
}

// Size is what the front end counts beside the error.
func (r *reply) Size() int { return len(r.receipt) }

// A lastFrameError ends a connection, and says how to answer the frame that caused that.
type lastFrameError struct {
	cause error
	reply *reply // nil if it has been answered
}

func (e *lastFrameError) Error() string { return e.cause.Error() }
func (e *lastFrameError) Unwrap() error { return e.cause }

func (r *reply) build(b *frame.Builder) {
	if r.err == nil {
		b.Begin("RECEIPT")
		b.Header("receipt-id", r.receipt)
		b.EndText("")
		return
	}
	text := r.err.Error()
	text = strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "")
	b.Begin("ERROR")
	b.Header("message", text)
	if r.asked {
		b.Header("receipt-id", r.receipt)
	}
	if errors.Is(r.err, errVersion) {
		b.Header("version", supportedVersions)
	}
	b.Header("content-type", "text/plain")
	b.EndText(text)
}

// replies answers a client's frames. A receipt is sent only once all earlier
// frames are on disk, so that one receipt can confirm many sends.
type replies struct {
	front *frontend.Conn
	work  *broker.Deferred // the reader's
	// noReceipt gets the outcome of the commands that want no receipt.
	noReceipt broker.Reply

	inProgress atomic.Int64 // commands that have not ended

	// The reader owns these.
	receipt     string // of the current frame
	asked       bool   // it wants a receipt, and claim has not taken that over
	dueReceipts []*reply
}

func (rs *replies) init(front *frontend.Conn) {
	rs.front, rs.work = front, front.Work()
	rs.noReceipt = func(work *broker.Deferred, err error) {
		if err != nil {
			rs.send(work, &reply{err: err})
		}
		rs.inProgress.Add(-1)
	}
}

func (rs *replies) begin(f *frame.Frame) { rs.receipt, rs.asked = f.Lookup("receipt") }

// claim returns the reply to the current frame, which is now the caller's to send.
func (rs *replies) claim() *reply {
	r := &reply{receipt: strings.Clone(rs.receipt), asked: rs.asked}
	rs.receipt, rs.asked = "", false
	return r
}

// later returns what answers the current frame once the broker is done with it.
func (rs *replies) later() broker.Reply {
	rs.inProgress.Add(1)
	if !rs.asked {
		return rs.noReceipt
	}
	r := rs.claim()
	return func(work *broker.Deferred, err error) {
		r.err = err
		if err == nil && work == rs.work {
			rs.dueReceipts = append(rs.dueReceipts, r) // it needed no disk write, but earlier frames may
		} else {
			rs.send(work, r)
		}
		rs.inProgress.Add(-1)
	}
}

// finish answers the current frame, unless that has been left for later.
func (rs *replies) finish(client *broker.Connection, err error) {
	if err != nil {
		r := rs.claim()
		r.err = err
		rs.send(rs.work, r)
	} else if rs.asked {
		rs.dueReceipts = append(rs.dueReceipts, rs.claim())
	}
	for _, r := range rs.dueReceipts {
		if rs.inProgress.Load() == 0 {
			rs.send(rs.work, r)
			continue
		}
		rs.inProgress.Add(1)
		client.Sync(func(work *broker.Deferred, err error) {
			r.err = err
			rs.send(work, r)
			rs.inProgress.Add(-1)
		})
	}
	clear(rs.dueReceipts)
	rs.dueReceipts = rs.dueReceipts[:0]
}

// send puts r in the outbox. Any goroutine may call it.
func (rs *replies) send(work *broker.Deferred, r *reply) {
	rs.front.Reply(work, r, r.err)
}
