package server

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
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

// A workspace is what a writer needs only while it is awake.
type workspace struct {
	buffer   [2 * flushSize]byte
	dispatch openwire.MessageDispatch
	message  openwire.Message
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// A lastWord, in the outbox, ends the connection once all before it is written.
type lastWord struct {
	openwire.FlushCommand
	cause error
}

// A writer encodes what its outbox holds, and writes when that runs dry.
type writer struct {
	c       *conversation
	encoder *openwire.Encoder
	turn    *broker.Turn
	woken   chan struct{}
	ended   chan bool // whether it has just told the client something important
	batch   []broker.Outgoing
}

func newWriter(c *conversation) *writer {
	return &writer{
		c: c, encoder: openwire.NewEncoder(c.format), turn: c.server.Broker.NewTurn(),
		woken: make(chan struct{}, 1), ended: make(chan bool, 1),
	}
}

func (w *writer) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *writer) run() {
	outbox := w.c.outbox
	for outbox.Err() == nil {
		<-w.woken
		if intact, err := w.drain(); !intact {
			outbox.Abort(err)
			w.ended <- false
			return
		} else if err != nil {
			outbox.Abort(err)
			w.ended <- !isFault(err) || w.explain(err)
			return
		}
	}
	w.ended <- w.explain(outbox.Err())
}

// drain writes until the outbox is empty or there is cause to end. The stream
// is intact unless a write failed.
func (w *writer) drain() (intact bool, cause error) {
	space := workspaces.Get().(*workspace)
	defer func() {
		space.message = openwire.Message{}
		workspaces.Put(space)
	}()
	pending := space.buffer[:0]
	for cause == nil {
		w.batch = w.c.outbox.Take(w.turn, w.batch)
		w.turn.Flush()
		if len(w.batch) == 0 {
			break
		}
		now := time.Now().UnixMilli()
		for i := 0; i < len(w.batch) && cause == nil; i++ {
			if pending, cause = w.encode(pending, space, &w.batch[i], now); len(pending) < flushSize {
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

func (w *writer) encode(dst []byte, space *workspace, item *broker.Outgoing, now int64) ([]byte, error) {
	if last, ok := item.Command.(*lastWord); ok {
		return dst, last.cause
	} else if item.Command != nil {
		return w.encoder.Append(dst, item.Command)
	}
	info, d := item.Consumer.Info(), &space.dispatch
	*d = openwire.MessageDispatch{ConsumerID: info.ConsumerID, Destination: info.Destination}
	if item.Message != nil {
		m := &space.message
		*m = *item.Message
		m.BrokerOutTime, m.GroupFirstForConsumer = now, item.FirstInGroup
		d.Message, d.Destination, d.RedeliveryCounter = m, m.Destination, m.RedeliveryCounter
	}
	dst, err := w.encoder.Append(dst, d)
	if err != nil && item.Message != nil {
		err = fmt.Errorf("message %s of %s cannot be sent to this client, and stays where it is: %w", item.Message.MessageID, d.Destination, err)
	}
	return dst, err
}

func (w *writer) write(p []byte) error {
	large := len(p) > pieceSize
	for len(p) > 0 {
		var began time.Time
		if large {
			began = time.Now()
		}
		n, err := w.c.conn.Write(p[:min(len(p), pieceSize)])
		if err != nil {
			return err
		}
		w.c.pulse.writes.Add(1)
		if p = p[n:]; large {
			w.c.outbox.Transferred(time.Since(began))
		}
	}
	return nil
}

// explain tells the client why the broker ends its connection, and reports whether it did.
func (w *writer) explain(cause error) bool {
	if !isFault(cause) || isHangUp(cause) || errors.Is(cause, errSilent) {
		return false
	}
	frame, err := w.encoder.Append(nil, &openwire.ConnectionError{Exception: exception(cause, w.c.jakarta)})
	return err == nil && w.write(frame) == nil
}
