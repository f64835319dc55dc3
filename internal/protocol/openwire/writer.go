package openwire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/openwire"
)

const (
	// flushSize is how much is gathered for one write while more waits.
	flushSize = 64 << 10
	// pieceSize is how much of a large frame is written at a time, to see that it moves.
	pieceSize = 256 << 10
	// spareItems is the capacity of the batch that a sleeping writer keeps.
	spareItems = 1024
)

// A scratch is the memory that a writer needs only while it is awake.
type scratch struct {
	buffer   [2 * flushSize]byte
	dispatch openwire.MessageDispatch
	message  openwire.Message
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) release() {
	s.message = openwire.Message{}
	scratchPool.Put(s)
}

// A closeMarker, in the outbox, ends the connection once all before it is written.
type closeMarker struct {
	cause error
}

// A writer encodes what its outbox holds, and writes when that runs dry.
type writer struct {
	c       *conn
	encoder *openwire.Encoder
	work    *broker.Deferred
	woken   chan struct{}
	ended   chan bool // whether its last frames tell the client why the connection ends

	// mu is held by whichever goroutine writes, and guards the encoder and these.
	mu     sync.Mutex
	batch  []broker.Outgoing
	unsent []byte // what writeNow has encoded, and the socket would not take
	cause  error  // a reason to end the connection, found by writeNow
	broken bool   // a write has failed within a frame
}

func newWriter(c *conn) *writer {
	return &writer{
		c: c, encoder: openwire.NewEncoder(c.format), work: c.server.Broker.NewDeferred(),
		woken: make(chan struct{}, 1), ended: make(chan bool, 1),
	}
}

func (w *writer) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// writeNow writes a few frames on the caller's goroutine, and leaves the rest to run.
func (w *writer) writeNow() {
	if !w.mu.TryLock() {
		w.wake()
		return
	}
	defer w.mu.Unlock()
	few := len(w.unsent) == 0 && w.cause == nil
	if few {
		w.batch, few = w.c.outbox.TakeFew(w.batch)
	}
	if !few {
		w.wake()
		return
	}
	space := scratchPool.Get().(*scratch)
	defer space.release()
	pending := space.buffer[:0]
	now := time.Now().UnixMilli()
	for i := 0; i < len(w.batch) && w.cause == nil; i++ {
		pending, w.cause = w.encode(pending, space, &w.batch[i], now)
	}
	clear(w.batch)
	w.c.keepAlive.writes.Add(1)
	if n := w.c.socket.tryWrite(pending); n < len(pending) || w.cause != nil {
		w.unsent = bytes.Clone(pending[n:])
		w.wake()
	}
}

func (w *writer) run() {
	outbox := w.c.outbox
	for {
		<-w.woken
		w.mu.Lock()
		intact, cause := w.drain()
		cause = cmp.Or(cause, outbox.Err())
		if cause == nil {
			w.mu.Unlock()
			continue
		}
		outbox.Abort(cause) // mu stays locked: nothing may follow the last frame
		switch {
		case !intact:
			w.ended <- false
		case errors.Is(cause, auth.ErrLogin), errors.Is(cause, errStopping):
			w.ended <- true // the replies have been written
		default:
			w.ended <- w.sendError(outbox.Err())
		}
		return
	}
}

// drain writes until the outbox is empty or there is cause to end. The stream
// is intact unless a write failed.
func (w *writer) drain() (intact bool, cause error) {
	space := scratchPool.Get().(*scratch)
	defer space.release()
	pending := append(space.buffer[:0], w.unsent...)
	w.unsent = nil
	cause = w.cause
	for cause == nil {
		space.message = openwire.Message{} // the outbox is about to stop counting it
		w.batch = w.c.outbox.Take(w.work, w.batch)
		w.work.Flush()
		if len(w.batch) == 0 {
			break
		}
		now := time.Now().UnixMilli()
		for i := 0; i < len(w.batch) && cause == nil; i++ {
			pending, cause = w.encode(pending, space, &w.batch[i], now)
			if w.broken {
				return false, cause
			}
			if len(pending) < flushSize {
				continue
			}
			if err := w.write(pending); err != nil {
				return false, err
			}
			pending = space.buffer[:0]
		}
	}
	if cap(w.batch) > spareItems {
		w.batch = nil
	}
	if err := w.write(pending); err != nil {
		return false, err
	}
	return true, cause
}

func (w *writer) encode(dst []byte, space *scratch, item *broker.Outgoing, now int64) ([]byte, error) {
	switch item.Kind {
	case broker.Frame:
		if last, ok := item.Frame.(*closeMarker); ok {
			return dst, last.cause
		}
		return w.encoder.Append(dst, item.Frame.(openwire.Command))
	case broker.ProducerCredit:
		return w.encoder.Append(dst, &openwire.ProducerAck{ProducerID: item.Producer.ProducerID, Size: item.Amount})
	}
	info := item.Consumer.Info()
	switch item.Kind {
	case broker.ConsumerClosed:
		return w.encoder.Append(dst, &openwire.ConsumerControl{ConsumerID: info.ConsumerID, Close: true})
	case broker.PrefetchChanged:
		return w.encoder.Append(dst, &openwire.ConsumerControl{ConsumerID: info.ConsumerID, Destination: info.Destination, Prefetch: item.Amount})
	}
	d := &space.dispatch
	*d = openwire.MessageDispatch{ConsumerID: info.ConsumerID, Destination: info.Destination}
	if item.Message != nil {
		m := &space.message
		*m = *item.Message
		m.BrokerOutTime = now
		m.GroupFirstForConsumer = item.FirstInGroup
		d.Message = m
		d.Destination = item.Source()
		d.RedeliveryCounter = m.RedeliveryCounter
	}
	dst, err := w.encoder.Stream(dst, d, w.writeBody)
	if err != nil && item.Message != nil && !w.broken {
		err = fmt.Errorf("message %s of %s cannot be sent to this client, and stays where it is: %w",
			item.Message.MessageID, d.Destination, err)
	}
	return dst, err
}

// writeBody never runs within writeNow, which takes no large message.
func (w *writer) writeBody(p []byte) error {
	err := w.write(p)
	w.broken = err != nil
	return err
}

func (w *writer) write(p []byte) error {
	large := len(p) > pieceSize
	if w.c.socket != nil && len(p) > 0 && !large {
		w.c.keepAlive.writes.Add(1)
		p = p[w.c.socket.tryWrite(p):]
	}
	for len(p) > 0 {
		var began time.Time
		if large {
			began = time.Now()
		}
		n, err := w.c.netConn.Write(p[:min(len(p), pieceSize)])
		if err != nil {
			return err
		}
		w.c.keepAlive.writes.Add(1)
		p = p[n:]
		if large {
			w.c.outbox.Transferred(time.Since(began))
		}
	}
	return nil
}

// sendError tells the client why the broker ends its connection, and reports whether it did.
func (w *writer) sendError(cause error) bool {
	if !isFault(cause) || isHangUp(cause) || errors.Is(cause, errSilent) {
		return false
	}
	frame, err := w.encoder.Append(nil, &openwire.ConnectionError{Exception: exception(cause, w.c.jakarta)})
	return err == nil && w.write(frame) == nil
}
