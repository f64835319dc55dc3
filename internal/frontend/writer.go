package frontend

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
)

const (
	// FlushSize is how much is gathered for one write while more waits. With the frame that passes
	// it, that mostly stays within the 64 KiB that the kernel handles as one packet.
	FlushSize = 60 << 10
	// pieceSize is how much of a large frame is written at a time, to see that it moves.
	pieceSize = 256 << 10
	// spareItems is the capacity of the batch that a sleeping writer keeps.
	spareItems = 1024
)

// A writeBuffer is held only by a writer that is awake.
type writeBuffer [2 * FlushSize]byte

var writeBuffers = sync.Pool{New: func() any { return new(writeBuffer) }}

// The frames that the writer acts on itself.
type (
	// An endMarker ends the connection.
	endMarker struct{ cause error }
	// A handOver changes who appends.
	handOver struct{ to Successor }
	// A heldReply keeps the writer waiting until its frame is ready.
	heldReply struct {
		frame any
		ready chan struct{}
	}
)

func isForWriter(item *broker.Outgoing) bool {
	switch item.Frame.(type) {
	case *endMarker, *handOver, *heldReply:
		return true
	}
	return false
}

// A Writer has its Handler append what the outbox holds, and writes when that
// runs dry. Its exported methods are for Append alone.
type Writer struct {
	c     *Conn
	work  *broker.Deferred
	woken chan struct{}

	// mu is held by whichever goroutine writes, and guards the rest.
	mu        sync.Mutex
	handler   Handler
	successor Successor // the same as handler, after a handOver
	batch     []broker.Outgoing
	waiting   []broker.Outgoing // the end of batch, which is yet to be appended
	takenAt   time.Time
	unsent    []byte // what writeNow has appended, and the socket would not take
	failure   error  // of a write, perhaps within a frame
	ended     bool   // it has come to an endMarker
}

// Work returns the writer's Deferred, which is flushed before each write.
func (w *Writer) Work() *broker.Deferred { return w.work }

// Waiting returns the item that is being appended, and those that were taken from the outbox with it and follow it.
func (w *Writer) Waiting() []broker.Outgoing { return w.waiting }

// TakenAt returns when those were taken, which saves reading the clock for each.
func (w *Writer) TakenAt() time.Time { return w.takenAt }

func (w *Writer) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// run writes until the connection ends, and reports whether the client has last frames to read.
func (w *Writer) run() (wroteLast bool) {
	for {
		<-w.woken
		w.mu.Lock()
		cause := cmp.Or(w.drain(), w.c.Err())
		if cause != nil {
			defer w.mu.Unlock()
			return w.finish(cause)
		}
		w.mu.Unlock()
	}
}

// finish writes the last frame, and aborts the outbox if nothing else has.
func (w *Writer) finish(cause error) (wroteLast bool) {
	if !w.ended {
		w.c.Abort(cause) // which limits how long that frame may take
	}
	cause = cmp.Or(w.c.Err(), cause)
	defer w.c.Abort(cause)
	if w.failure != nil || !w.c.mayTell(cause) {
		return false
	}
	last := w.handler.AppendLast(nil, cause)
	err := w.Flush(last)
	return err == nil && (w.ended || len(last) > 0)
}

// drain writes until the outbox is empty, or there is cause to end.
func (w *Writer) drain() (cause error) {
	buffer := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	pending := append(buffer[:0], w.unsent...)
	w.unsent = nil
	for cause == nil {
		if len(w.waiting) == 0 {
			w.take()
		}
		if len(w.waiting) == 0 {
			break
		}
		pending, cause = w.appendNext(pending)
		// Browsers' libraries expect each frame in a message of its own.
		if len(pending) >= FlushSize || w.c.stream.IsWebSocket() {
			cause = cmp.Or(w.Flush(pending), cause)
			pending = buffer[:0]
		}
	}
	if cap(w.batch) > spareItems {
		w.batch, w.waiting = nil, nil
	}
	return cmp.Or(w.Flush(pending), cause)
}

// take fetches the next batch from the outbox.
func (w *Writer) take() {
	if w.successor != nil {
		w.successor.Flush()
	}
	w.batch = w.c.outbox.Take(w.work, w.batch)
	w.work.Flush()
	w.waiting = w.batch
	if len(w.batch) > 0 {
		w.takenAt = time.Now()
	}
}

// appendNext deals with the first waiting item. A heldReply stays there, as the frame that it held.
func (w *Writer) appendNext(dst []byte) (_ []byte, cause error) {
	item := &w.waiting[0]
	switch frame := item.Frame.(type) {
	case *endMarker:
		w.ended = true
		return dst, frame.cause
	case *handOver:
		w.handler, w.successor = frame.to, frame.to
	case *heldReply:
		w.work.Flush()
		select {
		case <-frame.ready:
		case <-w.c.outbox.Done():
		}
		item.Frame = frame.frame
		return dst, w.c.Err()
	default:
		dst, cause = w.handler.Append(dst, item)
	}
	w.waiting = w.waiting[1:]
	return dst, cause
}

// writeNow writes a few frames on the caller's goroutine without blocking, and leaves the rest to run.
func (w *Writer) writeNow() {
	if !w.mu.TryLock() {
		w.wake()
		return
	}
	defer w.mu.Unlock()
	if len(w.unsent) > 0 || len(w.waiting) > 0 || w.successor != nil {
		w.wake()
		return
	}
	var taken bool
	w.batch, taken = w.c.outbox.TakeFew(w.batch)
	if !taken {
		w.wake()
		return
	}
	buffer := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	pending := buffer[:0]
	w.waiting, w.takenAt = w.batch, time.Now()
	for len(w.waiting) > 0 && !isForWriter(&w.waiting[0]) {
		longer, err := w.handler.Append(pending, &w.waiting[0])
		if err != nil {
			break // run appends this item again, and ends with the error
		}
		pending, w.waiting = longer, w.waiting[1:]
	}
	clear(w.batch[:len(w.batch)-len(w.waiting)])
	w.c.keepAlive.noteWriteAt(w.takenAt)
	n := w.c.stream.TryWrite(pending)
	if n < len(pending) || len(w.waiting) > 0 {
		w.unsent = bytes.Clone(pending[n:])
		w.wake()
	}
}

// WriteParts writes what has been appended and the start of a large frame, so that
// its body need not be copied. Append then returns only the rest of that frame.
func (w *Writer) WriteParts(parts ...[]byte) error {
	w.work.Flush()
	if w.failure == nil {
		w.failure = w.c.stream.BeginMessage(parts...)
	}
	for _, p := range parts {
		w.write(p)
	}
	return w.failure
}

// Flush writes what has been appended, up to the end of a frame. After a failure nothing more is written.
func (w *Writer) Flush(frames []byte) error {
	w.work.Flush()
	if len(frames) > pieceSize {
		_ = w.WriteParts(frames) // any error is in w.failure
	} else {
		w.write(frames)
	}
	if w.failure == nil {
		w.failure = w.c.stream.EndMessage()
	}
	return w.failure
}

// write reports the time spent on a large frame, so that its consumer is not judged slow for it.
func (w *Writer) write(p []byte) {
	if w.failure != nil || len(p) == 0 {
		return
	}
	large := len(p) > pieceSize
	if !large {
		w.c.keepAlive.noteWrite()
		p = p[w.c.stream.TryWrite(p):]
	}
	for piece := range slices.Chunk(p, pieceSize) {
		began := time.Now()
		_, w.failure = w.c.stream.Write(piece)
		if w.failure != nil {
			return
		}
		w.c.keepAlive.noteWrite()
		if large {
			w.c.outbox.Transferred(time.Since(began))
		}
	}
}
