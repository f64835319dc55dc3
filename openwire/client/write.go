package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/openwire"
)

// Callers encode into Conn.pending, and one goroutine writes all that gathered there
// during its last write. Past maxPending bytes, callers wait for it.
const maxPending = 256 << 10

// buffers lets an idle connection hold none.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Request sends any command, after filling in its header, and returns the broker's
// response. An ExceptionResponse is returned as its *openwire.Throwable. If the context
// or the connection ends first, the command may or may not have taken effect.
func (c *Conn) Request(ctx context.Context, command openwire.Command) (openwire.Command, error) {
	waiter := make(chan openwire.Command, 1)
	if err := c.enqueue(ctx, command, waiter); err != nil {
		return nil, err
	}
	var response openwire.Command
	select {
	case response = <-waiter:
	case <-ctx.Done():
		c.forget(command.Head().CommandID)
		return nil, ctx.Err()
	case <-c.done:
		if len(waiter) == 0 { // a refusal often comes just before the end
			return nil, c.Err()
		}
		response = <-waiter
	}
	if refusal, ok := response.(*openwire.ExceptionResponse); ok {
		return nil, asError(refusal.Exception)
	}
	return response, nil
}

// Post sends any command, after filling in its header, and waits only for room in the
// write buffer. The command has been encoded when Post returns, and may be reused.
func (c *Conn) Post(ctx context.Context, command openwire.Command) error {
	return c.enqueue(ctx, command, nil)
}

// Flush waits until the broker has read all earlier commands. It returns the first
// failure of an asynchronous one that the broker has reported since the last Flush.
func (c *Conn) Flush(ctx context.Context) error {
	// Artemis refuses a FlushCommand, but every broker answers and ignores a repeated SessionInfo.
	if err := c.call(ctx, c.sessionInfo()); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.asyncErr
	c.asyncErr = nil
	return err
}

// call is Request for a command whose response says nothing more than success.
func (c *Conn) call(ctx context.Context, command openwire.Command) error {
	_, err := c.Request(ctx, command)
	return err
}

func (c *Conn) enqueue(ctx context.Context, command openwire.Command, waiter chan openwire.Command) error {
	for ctx.Err() == nil {
		c.mu.Lock()
		if c.err != nil || c.pending == nil || len(*c.pending) < maxPending {
			err := c.encodeLocked(command, waiter)
			c.mu.Unlock()
			return err
		}
		if c.taken == nil {
			c.taken = make(chan struct{})
		}
		taken := c.taken
		c.mu.Unlock()
		select {
		case <-taken:
		case <-c.done:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// post is Post without the wait for room. It is for acks, which the prefetch bounds, and
// the like: the reader sends them too, and if it waited so might the broker, for ever.
func (c *Conn) post(command openwire.Command) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.encodeLocked(command, nil)
}

// shutDown sends the last command, after which the writer ends the connection.
func (c *Conn) shutDown() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.encodeLocked(&openwire.ShutdownInfo{}, nil)
	c.closing = true
	return err
}

func (c *Conn) encodeLocked(command openwire.Command, waiter chan openwire.Command) (err error) {
	switch {
	case c.err != nil:
		return c.err
	case c.closing:
		return ErrClosed
	case c.pending == nil:
		c.pending = buffers.Get().(*[]byte)
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	c.lastCommand++
	*command.Head() = openwire.Header{CommandID: c.lastCommand, ResponseRequired: waiter != nil}
	*c.pending, err = c.encoder.Append(*c.pending, command)
	if err == nil && waiter != nil {
		c.requests[c.lastCommand] = waiter
	}
	return err
}

func (c *Conn) writeLoop() {
	var ticks <-chan time.Time
	if period := c.format.MaxInactivity / 3; period > 0 {
		ticks = time.Tick(period)
	}
	for idle := true; ; {
		select {
		case <-c.done:
			return
		case <-ticks:
			if idle {
				_ = c.post(&openwire.KeepAliveInfo{}) // fails only once the connection has
			}
			idle = true
		case <-c.wake:
			idle = false
			if !c.writePending() {
				return
			}
		}
	}
}

// writePending reports whether more may be written.
func (c *Conn) writePending() bool {
	c.mu.Lock()
	frames, last := c.pending, c.closing
	c.pending = nil
	if c.taken != nil {
		close(c.taken)
		c.taken = nil
	}
	c.mu.Unlock()

	_, err := c.socket.Write(*frames)
	if cap(*frames) <= 8*maxPending {
		*frames = (*frames)[:0]
		buffers.Put(frames)
	}
	switch {
	case last:
		c.fail(ErrClosed)
	case err != nil:
		// The reader gets a moment to find the broker's reason, which says more than ours.
		select {
		case <-c.readDone:
		case <-time.After(time.Second):
		}
		c.fail(fmt.Errorf("connection to %s lost: %w", c.socket.RemoteAddr(), err))
	}
	return !last && err == nil
}
