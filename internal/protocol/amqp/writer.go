package amqp

import (
	"slices"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp/mapping"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
)

// largestFrame bounds the broker's frames, however large the client allows them.
const largestFrame = 1 << 20

// writer is the part of a conn that belongs to its writer.
type writer struct {
	conn        *frontend.Conn
	out         *frontend.Writer
	containerID string
	frames      wire.Builder
	phase       phase

	// These are set by the open frame.
	principal *auth.Principal
	frameSize int

	consumers map[*broker.Consumer]*consumer
	spare     *mapping.Encoding
}

func newWriter(front *frontend.Conn, containerID string) writer {
	return writer{
		conn: front, out: front.Writer(), containerID: containerID, frameSize: wire.MinMaxFrameSize,
		consumers: map[*broker.Consumer]*consumer{},
	}
}

// An event is what the reader, or whoever finishes a send, puts in the outbox.
type event interface {
	// write appends its frames, if it has any. An error ends the connection.
	write(*writer) error
}

// Append implements frontend.Handler.
func (w *writer) Append(dst []byte, item *broker.Outgoing) (_ []byte, err error) {
	w.frames.Bytes = dst
	switch frame := item.Frame.(type) {
	case event:
		err = frame.write(w)
	case frontend.KeepAlive:
		w.frames.Bytes = append(dst, wire.EmptyFrame...)
	default:
		if l := w.consumers[item.Consumer]; l != nil {
			err = w.serve(l, item)
		}
	}
	return w.takeBytes(), err
}

// serve acts on what the broker has for a consumer.
func (w *writer) serve(l *consumer, item *broker.Outgoing) error {
	switch item.Kind {
	case broker.Delivery:
		return w.deliver(l, item)
	case broker.NoMessage:
		l.count += uint32(item.Amount)
		return (&consumerFlow{consumer: l, drained: true}).write(w)
	case broker.ConsumerClosed:
		err := failure(detachForced, "the link to %s was closed as a slow consumer", l.Info().Destination)
		return (&detachFrame{link: l.link, err: err}).write(w)
	}
	return nil
}

// takeBytes leaves the builder without the buffer, which is only lent.
func (w *writer) takeBytes() []byte {
	built := w.frames.Bytes
	w.frames.Bytes = nil
	return built
}

// flush writes the frames that have been built.
func (w *writer) flush() error {
	err := w.out.Flush(w.frames.Bytes)
	w.frames.Bytes = w.frames.Bytes[:0]
	return err
}

// forget has nothing more written for a link.
func (w *writer) forget(l *link) {
	l.detached.Store(true)
	if l.consumer == nil {
		return
	}
	l.consumer.Halt()
	delete(w.consumers, l.consumer.Consumer)
	if l.consumer.held > 0 {
		l.session.held = slices.DeleteFunc(l.session.held, func(d delivery) bool { return d.consumer == l.consumer })
	}
}
