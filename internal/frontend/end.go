package frontend

import (
	"errors"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/transport"
)

const (
	// closeTimeout is how long a connection that ends may take over each of its last steps.
	closeTimeout = time.Second
	// goodbyeTimeout replaces it after a goodbye, as the client may still be working through its messages.
	goodbyeTimeout = 30 * time.Second
)

// The causes of an end that a Handler may need to tell apart.
var (
	// ErrGoodbye, from ReadAndHandle, has the client's blocked sends carried
	// out, and all that it did put on disk, before the last frame.
	ErrGoodbye  = errors.New("the client said goodbye")
	ErrStopping = errors.New("the broker is stopping")
	ErrSilent   = errors.New("the client was silent")
)

// longAgo, as a deadline, interrupts a read or a write.
var longAgo = time.Unix(1, 0)

// IsOrderly reports whether the cause of an end is no fault of the connection's.
func IsOrderly(cause error) bool {
	return isAny(cause, ErrGoodbye, ErrStopping, auth.ErrLogin, broker.ErrReplaced, broker.ErrUnknownOutcome)
}

// mayTell reports whether a client is there to hear the cause of an end, and could not mistake it for a refusal.
func (c *Conn) mayTell(cause error) bool {
	if errors.Is(cause, broker.ErrReplaced) {
		return c.protocol.TellsReplaced
	}
	return !transport.IsHangUp(cause) && !errors.Is(cause, broker.ErrUnknownOutcome)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// Abort ends the connection, and drops what is queued. Any goroutine may call it.
func (c *Conn) Abort(cause error) { c.outbox.Abort(cause) }

// Err returns why the connection is ending, or nil. Any goroutine may call it.
func (c *Conn) Err() error { return c.outbox.Err() }

// End ends the connection once all that is queued has been written. Any goroutine may call it, with its Deferred or nil.
func (c *Conn) End(work *broker.Deferred, cause error) { c.Reply(work, &endMarker{cause}, cause) }

// SetTimeLimit aborts the connection after d, unless the limit is cleared or replaced first.
func (c *Conn) SetTimeLimit(d time.Duration, cause error) {
	c.ClearTimeLimit()
	c.timeLimit = time.AfterFunc(d, func() { c.Abort(cause) })
}

// ClearTimeLimit ends the limit that is set. The first is the listener's handshake time-out, which Login clears too.
func (c *Conn) ClearTimeLimit() {
	if c.timeLimit != nil {
		c.timeLimit.Stop()
		c.timeLimit = nil
	}
}

// interrupt is called when the outbox is aborted. It stops the reader, and gives the writer closeTimeout for its last frame.
func (c *Conn) interrupt(error) {
	_ = c.stream.SetReadDeadline(longAgo)
	_ = c.stream.SetWriteDeadline(time.Now().Add(closeTimeout))
	c.writer.wake()
}

// stop ends the connection as the broker stops, even if its reader waits for space.
func (c *Conn) stop() {
	if s := c.currentSuccessor(); s != nil {
		s.Stop()
	} else {
		_ = c.stream.SetReadDeadline(longAgo)
	}
	c.abortUnlessEnded(ErrStopping)
}

// abortUnlessEnded gives the connection closeTimeout to end by itself.
func (c *Conn) abortUnlessEnded(cause error) {
	select {
	case <-c.outbox.Done():
	case <-time.After(closeTimeout):
		c.Abort(cause)
	}
}

// end is called by the reader after its last read. A client that is still there hears the outcome of every frame that was read.
func (c *Conn) end(cause error) {
	c.ClearTimeLimit()
	if c.ctx.Err() != nil {
		cause = ErrStopping
	}
	client := c.client
	switch {
	case c.Err() != nil || transport.IsHangUp(cause):
		c.Abort(cause)
	case errors.Is(cause, ErrGoodbye):
		c.logOutLostClient()
		c.endAfterSync(client, cause, goodbyeTimeout)
	default:
		c.endAfterSync(client, cause, closeTimeout)
		if c.protocol.MarksWritten {
			// This has the writer skip the deliveries that wait. They would use up the time
			// for the replies, and one that is consumed as it is written could be cut off and lost.
			c.logOutLostClient()
		}
		c.abortUnlessEnded(cause)
	}
	c.logOutLostClient()
	c.work.Flush()
}

// endAfterSync calls End once all that the client has done is on disk, and then gives the writer writeTimeout.
func (c *Conn) endAfterSync(client *broker.Connection, cause error, writeTimeout time.Duration) {
	synced := func(work *broker.Deferred, err error) {
		c.Reply(work, nil, err)
		if c.Err() == nil {
			_ = c.stream.SetWriteDeadline(time.Now().Add(writeTimeout))
			c.End(work, cause)
		}
	}
	if client == nil {
		synced(c.work, nil)
	} else {
		client.Sync(synced)
	}
	c.work.Flush()
}

// linger gives the client time to read the last frames.
func (c *Conn) linger(cause error) {
	if errors.Is(cause, auth.ErrLogin) && c.protocol.RefusalDelay > 0 {
		_ = c.stream.SetDeadline(time.Now().Add(c.protocol.RefusalDelay))
		c.stream.AwaitClose()
		return
	}
	_ = c.stream.SetDeadline(time.Now().Add(goodbyeTimeout))
	// Check for a stop only now, since the line above may have replaced the deadline that stop set.
	if !errors.Is(cause, ErrGoodbye) || c.ctx.Err() != nil {
		_ = c.stream.SetDeadline(time.Now().Add(closeTimeout))
	}
	c.stream.CloseGracefully()
}
