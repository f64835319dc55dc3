package broker

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/internal/store"
)

// Once held sends fill their part of memory, the large ones wait in the spill.
// Otherwise they would keep the reservations of their frames, and one full queue
// would stop every other client's large messages.

// spillHeld moves the body of a held send to the spill, and reports whether it could.
// It passes the spill's limit, which may be the very one that holds the send.
func (c *Connection) spillHeld(s *step) bool {
	b, m := c.b, s.msg
	size := diskSize(m)
	if b.storage.Spill == nil || len(m.Content) < largeBody {
		return false
	}
	if err := b.budget.Spill.Reserve(int64(size)); err != nil {
		return false
	}
	defer b.budget.Spill.Settle(int64(size))
	s.spilled = &store.Ref{Queue: b.spillPins(), Sequence: b.next(), Size: size}
	batch := store.Batch{Lazy: true}
	batch.Add(m, *s.spilled)
	b.spillNew(&batch)
	m.Content, m.MarshalledProperties = nil, bytes.Clone(m.MarshalledProperties) // both are parts of the frame
	return true
}

// reserveReload waits for the memory in which a line's first send can be tried again.
func (c *Connection) reserveReload(l *sendQueue) (*budget.Lease, error) {
	var spilled *store.Ref
	c.mu.Lock()
	if len(l.steps) > 0 {
		spilled = l.steps[0].spilled
	}
	c.mu.Unlock()
	if spilled == nil {
		return nil, nil
	}
	return c.b.budget.Memory.Reloads.Acquire(c.b.ctx, int64(spilled.Size), nil)
}

// retry is try for a held send. It reads a spilled body only once there seems to be space.
func (c *Connection) retry(work *Deferred, s step) *limitError {
	if s.spilled == nil {
		return c.try(work, s.send)
	}
	p, err := c.b.plan(work, s.msg, c)
	if err != nil {
		s.refuse(work, err)
		return nil
	}
	if o := c.b.checkLimits(p, s.tx); o != nil {
		return o
	}
	whole := *s.msg
	if whole.Content, err = c.b.readSpilledContent(*s.spilled); err != nil {
		s.refuse(work, fmt.Errorf("send to %s: read it from the spill, where it waited for space: %w", whole.Destination, err))
		return nil
	}
	s.msg = &whole
	return c.try(work, s.send)
}

func (b *Broker) readSpilledContent(r store.Ref) (content []byte, err error) {
	from, err := b.readable(inSpill)
	if err == nil {
		err = from.Scan(store.Range{Queue: r.Queue, Priorities: 1 << r.Priority, After: r.Sequence - 1, UpTo: r.Sequence}, func(it store.Item) bool {
			content = it.Message.Content
			return false
		})
	}
	if content == nil {
		return nil, cmp.Or(err, errGone)
	}
	return content, nil
}

func (b *Broker) removeSpilled(r store.Ref) {
	batch := store.Batch{Lazy: true}
	batch.Remove(r)
	b.spill(&batch, nil)
}
