package stomp

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

const (
	// flushSize is how much is gathered for one write while more waits.
	flushSize = 64 << 10
	// spareItems is the capacity of the batch that a sleeping writer keeps.
	spareItems = 1024
)

// writeBuffers are held only by writers that are awake.
var writeBuffers = sync.Pool{New: func() any { return new([2 * flushSize]byte) }}

// A writer builds frames from what the outbox holds, and writes when that runs dry.
type writer struct {
	c     *conn
	work  *broker.Deferred
	woken chan struct{}
	beats *time.Ticker // nil unless the client expects heart-beats
	quiet bool         // nothing has been written since the last tick

	batch  []broker.Outgoing
	buffer *[2 * flushSize]byte
	frames frame.Builder
	ends   []int    // of the frames that wait in the builder
	body   []byte   // if set, the builder has only the head of the one frame that this belongs to
	names  []string // scratch space

	finished bool // it wrote the connection's last frame
	broken   bool // a write failed, perhaps within a frame
}

func newWriter(c *conn) *writer {
	return &writer{c: c, work: c.server.Broker.NewDeferred(), woken: make(chan struct{}, 1)}
}

func (w *writer) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *writer) run() {
	for {
		var tick <-chan time.Time
		if w.beats != nil {
			tick = w.beats.C
		}
		var err error
		select {
		case <-w.c.outbox.Done():
			return
		case <-w.woken:
			err = w.drain()
		case <-tick:
			if w.quiet {
				err = w.c.link.heartBeat()
				w.broken = err != nil
			}
			w.quiet = !w.quiet
		}
		if err != nil {
			w.c.outbox.Abort(err)
		}
	}
}

// drain writes until the outbox is empty, or there is cause to end.
func (w *writer) drain() error {
	w.buffer = writeBuffers.Get().(*[2 * flushSize]byte)
	w.frames.Bytes = w.buffer[:0]
	defer func() {
		w.work.Flush()
		writeBuffers.Put(w.buffer)
		w.buffer = nil
		w.frames.Bytes = nil
		if cap(w.batch) > spareItems {
			w.batch = nil
		}
	}()
	for {
		w.batch = w.c.outbox.Take(w.work, w.batch)
		if len(w.batch) == 0 {
			return w.flush()
		}
		for rest := w.batch; len(rest) > 0; {
			n := 1
			var err error
			switch {
			case rest[0].Kind == broker.Frame:
				err = w.answer(rest[0].Frame)
			case rest[0].Kind == broker.ConsumerClosed:
				w.evict(rest[0].Consumer)
			case rest[0].Kind != broker.Delivery && rest[0].Kind != broker.NoMessage:
			case isLarge(&rest[0]):
				err = w.deliverLarge(rest[:1])
			default:
				n = w.deliver(rest)
			}
			rest = rest[n:]
			if err == nil && len(w.frames.Bytes) >= flushSize {
				err = w.flush()
			}
			if err != nil {
				return err
			}
		}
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

func isLarge(item *broker.Outgoing) bool {
	return item.Message != nil && frameSize(item.Message) > 2*flushSize
}

// deliverLarge writes a body without copying it. If it must be converted, memory for the copy is reserved first.
func (w *writer) deliverLarge(item []broker.Outgoing) error {
	if err := w.flush(); err != nil {
		return err
	}
	m := item[0].Message
	w.body = storedBody(m)
	defer func() { w.body = nil }()
	if copied := frameSize(m) - len(w.body); copied > 2*flushSize {
		release, err := item[0].Consumer.Connection().ReserveCopy(copied)
		if err != nil {
			return err
		}
		defer release()
	}
	w.deliver(item)
	return w.flush()
}

// deliver builds the frame of the first item.
func (w *writer) deliver(items []broker.Outgoing) (n int) {
	item := &items[0]
	s := w.c.subscriptions.of(item.Consumer)
	switch {
	case s == nil || w.c.outbox.Err() != nil:
		return 1 // the broker takes it back
	case item.Kind == broker.NoMessage:
	case s.mode == ackAuto:
		if err := item.Consumer.Settle(w.work, broker.Settlement{Tag: item.Tag}); err != nil {
			return 1
		}
	default:
		if open := item.Consumer.MarkWritten(item); !open {
			return 1
		}
	}
	w.buildMessage(s, item)
	w.endFrame()
	return 1
}

func (w *writer) answer(command any) error {
	switch command := command.(type) {
	case *connectedFrame:
		command.build(&w.frames, w.c.server.Version)
		w.endFrame()
		w.frames.Version = command.version
		if interval := command.beats.clientExpects; interval > 0 {
			// A beat follows a whole tick of quiet, and so at most two after the last write.
			w.beats = time.NewTicker(interval * 2 / 5)
		}
	case *reply:
		return w.reply(command)
	}
	return nil
}

func (w *writer) reply(r *reply) error {
	if r.ready != nil {
		w.work.Flush()
		<-r.ready // which at most waits for a commit
	}
	if errors.Is(r.err, broker.ErrUnknownOutcome) {
		return r.err // which must not pass for a refusal
	}
	if r.asked || r.err != nil {
		r.build(&w.frames)
		w.endFrame()
	}
	if r.closeCause != nil {
		w.finished = w.flush() == nil
	}
	return r.closeCause
}

// evict tells the client that the broker is closing one of its consumers.
func (w *writer) evict(consumer *broker.Consumer) {
	if s := w.c.subscriptions.of(consumer); s != nil {
		w.c.subscriptions.remove(s)
		r := reply{err: fmt.Errorf("subscription %.100q to %s was closed as a slow consumer", s.id, s.info.Destination)}
		r.build(&w.frames)
		w.endFrame()
	}
}

func (w *writer) endFrame() {
	w.ends = append(w.ends, len(w.frames.Bytes))
	w.frames.Bytes = append(w.frames.Bytes, '\n') // as Classic does, and clients that read by line need
}

func (w *writer) flush() error {
	w.work.Flush()
	if len(w.ends) == 0 {
		return nil
	}
	var err error
	if w.body == nil {
		err = w.c.link.send(w.frames.Bytes, w.ends, w.c.outbox)
	} else {
		err = w.c.link.sendParts(w.frames.Bytes[:w.ends[0]], w.body, w.c.outbox)
	}
	w.frames.Bytes = w.buffer[:0]
	w.ends = w.ends[:0]
	w.quiet = false
	w.broken = w.broken || err != nil
	return err
}

// sendError tells the client why the broker has cut its connection short. It comes after run.
func (w *writer) sendError(cause error) {
	if w.finished || w.broken || !isFault(cause) {
		return
	}
	w.ends = nil
	(&reply{err: cause}).build(&w.frames)
	w.endFrame()
	w.finished = w.c.link.send(w.frames.Bytes, w.ends, w.c.outbox) == nil
}
