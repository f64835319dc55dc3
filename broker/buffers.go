package broker

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/broker/internal/budget"
)

// MediumFrameBytes is what to reserve first for a large frame whose size is not known.
const MediumFrameBytes = budget.MediumBytes

// ReserveFrame waits until the memory budget lets the connection read a frame
// of a size. Small frames need not ask. The reservation lasts until ReleaseFrame,
// and a second call for the same frame raises it.
func (c *Connection) ReserveFrame(size int) error {
	if size <= c.frameSize {
		return nil
	}
	c.deferred.Flush()
	if size <= MediumFrameBytes || c.frameSize > MediumFrameBytes {
		c.ReleaseFrame() // to wait while holding some of the same kind could be for ever
	}
	c.frame.Transferred()
	lease, err := c.acquire(&c.b.budget.Memory.Incoming, size, "sent")
	c.ReleaseFrame()
	if err == nil {
		c.frame, c.frameSize = lease, size
	}
	return err
}

// ReleaseFrame ends the reservation, if there is one, once its frame has been handled.
func (c *Connection) ReleaseFrame() {
	if c.frameSize > 0 {
		c.frame.Release()
		c.frame, c.frameSize = nil, 0
	}
}

// ReserveCopy is ReserveFrame for a writer that must copy a large message. Any goroutine may call it.
func (c *Connection) ReserveCopy(size int) (release func(), err error) {
	lease, err := c.acquire(&c.b.budget.Memory.Outgoing, size, "read")
	return lease.Release, err
}

// Reserve waits until the memory budget lets a large request take so many bytes.
func (o Operator) Reserve(ctx context.Context, bytes int64) (release func(), err error) {
	lease, err := o.b.budget.Memory.Incoming.Acquire(ctx, bytes, nil) // HTTP has time-outs of its own
	return lease.Release, err
}

func (c *Connection) acquire(from *budget.Buffers, size int, verb string) (*budget.Lease, error) {
	lease, err := from.Acquire(c.outbox.ctx, int64(size), func() {
		c.outbox.Abort(fmt.Errorf("%w: the client %s a frame of %s too slowly, while others waited for its memory",
			ErrLimit, verb, humanize.IBytes(uint64(size))))
	})
	if err != nil {
		return nil, context.Cause(c.outbox.ctx)
	}
	return lease, nil
}
