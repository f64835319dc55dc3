package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/openwire"
)

// Callers encode into link.pending, and one goroutine writes all that gathered there
// during its last write. Past maxPending bytes, callers wait for it.
const maxPending = 256 << 10

// buffers lets an idle connection hold none.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// A reply takes the response to one command.
type reply chan openwire.Command

func newReply() reply { return make(reply, 1) }

func (r reply) take(response openwire.Command) { r <- response }

func (l *link) request(ctx context.Context, command openwire.Command) (openwire.Command, error) {
	r := newReply()
	if err := l.enqueue(ctx, command, r.take); err != nil {
		return nil, err
	}
	response, err := l.await(ctx, r)
	if ctx.Err() != nil {
		l.forget(command.Head().CommandID)
	}
	return response, err
}

// call is request for a command whose response says nothing more than success.
func (l *link) call(ctx context.Context, command openwire.Command) error {
	_, err := l.request(ctx, command)
	return err
}

// await returns an ExceptionResponse as its error.
func (l *link) await(ctx context.Context, r reply) (openwire.Command, error) {
	var response openwire.Command
	select {
	case response = <-r:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.done:
		if len(r) == 0 { // a refusal often comes just before the end
			return nil, l.err
		}
		response = <-r
	}
	if refusal, ok := response.(*openwire.ExceptionResponse); ok {
		return nil, asError(refusal.Exception)
	}
	return response, nil
}

// enqueue sends a command once there is room.
func (l *link) enqueue(ctx context.Context, command openwire.Command, waiter onResponse) error {
	if err := l.lockWithRoom(ctx); err != nil {
		return err
	}
	defer l.mu.Unlock()
	return l.encodeLocked(command, waiter)
}

// awaitRoom is for a caller that must post under a lock of its own.
func (l *link) awaitRoom(ctx context.Context) error {
	err := l.lockWithRoom(ctx)
	if err == nil {
		l.mu.Unlock()
	}
	return err
}

// lockWithRoom takes l.mu once the write buffer has room or the link has ended, unless ctx ends first.
func (l *link) lockWithRoom(ctx context.Context) error {
	for ctx.Err() == nil {
		l.mu.Lock()
		if l.err != nil || l.pending == nil || len(*l.pending) < maxPending {
			return nil
		}
		if l.taken == nil {
			l.taken = make(chan struct{})
		}
		taken := l.taken
		l.mu.Unlock()
		select {
		case <-taken:
		case <-l.done:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// post is enqueue without the wait for room. It is for acks, which the prefetch bounds, and
// the like: the reader sends them too, and if it waited so might the broker, for ever.
func (l *link) post(command openwire.Command) error { return l.postFor(command, nil) }

// postFor is post for a command whose response goes to waiter.
func (l *link) postFor(command openwire.Command, waiter onResponse) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.encodeLocked(command, waiter)
}

// shutDown sends the last command, after which the writer ends the connection.
func (l *link) shutDown() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.encodeLocked(&openwire.ShutdownInfo{}, nil)
	l.closing = true
	return err
}

func (l *link) encodeLocked(command openwire.Command, waiter onResponse) (err error) {
	switch {
	case l.err != nil:
		return l.err
	case l.closing:
		return ErrClosed
	case l.pending == nil:
		l.pending = buffers.Get().(*[]byte)
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	l.lastCommand++
	*command.Head() = openwire.Header{CommandID: l.lastCommand, ResponseRequired: waiter != nil}
	*l.pending, err = l.encoder.Append(*l.pending, command)
	if err == nil && waiter != nil {
		l.requests[l.lastCommand] = waiter
	}
	return err
}

func (l *link) writeLoop() {
	var ticks <-chan time.Time
	if period := l.format.MaxInactivity / 3; period > 0 {
		ticks = time.Tick(period)
	}
	for idle := true; ; {
		select {
		case <-l.done:
			return
		case <-ticks:
			if idle {
				_ = l.post(&openwire.KeepAliveInfo{}) // fails only once the connection has
			}
			idle = true
		case <-l.wake:
			idle = false
			if !l.writePending() {
				return
			}
		}
	}
}

// writePending reports whether more may be written.
func (l *link) writePending() bool {
	l.mu.Lock()
	frames, last := l.pending, l.closing
	l.pending = nil
	if l.taken != nil {
		close(l.taken)
		l.taken = nil
	}
	l.mu.Unlock()

	_, err := l.socket.Write(*frames)
	if cap(*frames) <= 8*maxPending {
		*frames = (*frames)[:0]
		buffers.Put(frames)
	}
	switch {
	case last:
		l.fail(ErrClosed)
	case err != nil:
		// The reader gets a moment to find the broker's reason, which says more than ours.
		select {
		case <-l.readDone:
		case <-time.After(time.Second):
		}
		l.fail(fmt.Errorf("connection to %s lost: %w", l.socket.RemoteAddr(), err))
	}
	return !last && err == nil
}
