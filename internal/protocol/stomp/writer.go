package stomp

import (
	"errors"
	"fmt"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

// largeFrame is the size from which a body is not copied without asking the memory budget.
const largeFrame = 2 * frontend.FlushSize

// writer is the part of a conn that belongs to its writer.
type writer struct {
	c      *conn
	out    *frontend.Writer
	frames frame.Builder
	names  []string // scratch space

	// The next messagesAccepted items are deliveries to acceptedFor, which are consumed already.
	messagesAccepted int
	acceptedFor      *subscription
}

// Append implements frontend.Handler.
func (w *writer) Append(dst []byte, item *broker.Outgoing) (_ []byte, err error) {
	w.frames.Bytes = dst
	switch item.Kind {
	case broker.Delivery:
		err = w.deliver(item)
	case broker.NoMessage:
		if s := w.c.subscriptions.of(item.Consumer); s != nil {
			w.buildMessage(s, item, nil)
			w.endFrame()
		}
	case broker.ConsumerClosed:
		w.evict(item.Consumer)
	case broker.Frame:
		w.buildControl(item.Frame)
	}
	return w.takeBytes(), err
}

// AppendLast implements frontend.Handler.
func (w *writer) AppendLast(dst []byte, cause error) []byte {
	r := new(reply)
	if last, ok := errors.AsType[*lastFrameError](cause); ok {
		r = last.reply
	}
	if r == nil {
		return dst
	}
	if !errors.Is(cause, frontend.ErrGoodbye) {
		r.err = cause
	}
	w.frames.Bytes = dst
	w.buildReply(r)
	return w.takeBytes()
}

// takeBytes leaves the builder without the buffer, which is only lent.
func (w *writer) takeBytes() []byte {
	built := w.frames.Bytes
	w.frames.Bytes = nil
	return built
}

// buildControl builds a heart-beat, CONNECTED, RECEIPT or ERROR.
func (w *writer) buildControl(control any) {
	switch control := control.(type) {
	case frontend.KeepAlive:
		w.frames.Bytes = append(w.frames.Bytes, '\n')
	case *connectedFrame:
		control.build(&w.frames, w.c.release)
		w.endFrame()
		w.frames.Version = control.version
	case *reply:
		w.buildReply(control)
	}
}

func (w *writer) buildReply(r *reply) {
	if r.asked || r.err != nil {
		r.build(&w.frames)
		w.endFrame()
	}
}

// evict tells the client that the broker is closing one of its consumers.
func (w *writer) evict(consumer *broker.Consumer) {
	if s := w.c.subscriptions.of(consumer); s != nil {
		w.c.subscriptions.remove(s)
		w.buildReply(&reply{err: fmt.Errorf("subscription %.100q to %s was closed as a slow consumer", s.id, s.info.Destination)})
	}
}

// endFrame adds a line feed, as Classic does, and clients that read by line need.
func (w *writer) endFrame() {
	if !w.c.front.Stream().IsWebSocket() {
		w.frames.Bytes = append(w.frames.Bytes, '\n')
	}
}

// frameSize estimates the frame that delivers m.
func frameSize(m *openwire.Message) int {
	const inflation = 16 // more than is usual for text
	if m.Compressed {
		return inflation * m.Size()
	}
	return m.Size()
}

func (w *writer) deliver(item *broker.Outgoing) error {
	if frameSize(item.Message) > largeFrame {
		return w.deliverLarge(item)
	}
	s := w.beginDelivery(item)
	if s != nil {
		w.buildMessage(s, item, nil)
		w.endFrame()
	}
	return nil
}

// deliverLarge writes a body without copying it. If it must be converted, memory for the copy is reserved first.
func (w *writer) deliverLarge(item *broker.Outgoing) error {
	empty := w.frames.Bytes[:0]
	err := w.out.Flush(w.takeBytes())
	if err != nil {
		return err
	}
	stored := storedBody(item.Message)
	if copied := frameSize(item.Message) - len(stored); copied > largeFrame {
		release, err := item.Consumer.Connection().ReserveCopy(copied)
		if err != nil {
			return err
		}
		defer release()
	}
	w.frames.Bytes = empty
	s := w.beginDelivery(item)
	if s == nil {
		return nil
	}
	w.buildMessage(s, item, stored)
	if stored != nil {
		err = w.out.WriteParts(w.frames.Bytes, stored)
		w.frames.Bytes = append(empty, 0) // the NUL that ends the frame
	}
	w.endFrame()
	if err == nil {
		err = w.out.Flush(w.frames.Bytes)
	}
	w.frames.Bytes = empty
	return err
}

// beginDelivery tells the broker that a message is being written, which consumes it under ack:auto.
// It returns the subscription, or nil if the broker has taken the message back or is about to.
func (w *writer) beginDelivery(item *broker.Outgoing) *subscription {
	if w.messagesAccepted > 0 {
		w.messagesAccepted--
		return w.acceptedFor
	}
	s := w.c.subscriptions.of(item.Consumer)
	if s == nil || w.c.front.Err() != nil {
		return nil
	}
	if s.mode != ackAuto {
		open := item.Consumer.MarkWritten(item)
		if !open {
			return nil
		}
		return s
	}
	run := w.runInThisWrite()
	err := item.Consumer.Settle(w.out.Work(), broker.Settlement{Tag: run[len(run)-1].Tag, Cumulative: true})
	if err != nil {
		return nil
	}
	w.messagesAccepted, w.acceptedFor = len(run)-1, s
	return s
}

// runInThisWrite returns the delivery that is being appended, and those to the same consumer
// that follow it and go out with it. Accepting them together is cheaper, and a failed write would lose them all anyway.
func (w *writer) runInThisWrite() []broker.Outgoing {
	waiting := w.out.Waiting()
	size := len(w.frames.Bytes)
	for n := range waiting {
		if waiting[n].Kind != broker.Delivery || waiting[n].Consumer != waiting[0].Consumer {
			return waiting[:n]
		}
		size += frameSize(waiting[n].Message)
		if size >= frontend.FlushSize {
			return waiting[:max(n, 1)]
		}
	}
	return waiting
}
