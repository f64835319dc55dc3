package broker

import (
	"sync/atomic"

	"github.com/amqd/amqd/openwire"
)

// counters are a destination's totals since the start or the last reset. A
// topic counts a message once as it arrives, and then once for each subscriber.
type counters struct {
	enqueued, dispatched, dequeued, expired, discarded atomic.Int64

	bytes atomic.Int64 // of the messages enqueued
	// The time from arrival to acknowledgement, in milliseconds. The least is
	// kept plus one, so that zero is none yet.
	waitTotal, waitLeast, waitMost atomic.Int64
}

// enqueue counts m, which is nil if only the store has it.
func (c *counters) enqueue(m *openwire.Message) {
	if c.enqueued.Add(1); m != nil {
		c.bytes.Add(int64(m.Size()))
	}
}

func (c *counters) dequeue(waitMillis int64) {
	c.dequeued.Add(1)
	if waitMillis = max(waitMillis, 0); waitMillis > 0 {
		c.waitTotal.Add(waitMillis)
	}
	// A lost race here costs an extreme value of a statistic, and saves a loop.
	if least := c.waitLeast.Load(); least == 0 || waitMillis+1 < least {
		c.waitLeast.CompareAndSwap(least, waitMillis+1)
	}
	if most := c.waitMost.Load(); waitMillis > most {
		c.waitMost.CompareAndSwap(most, waitMillis)
	}
}

func (c *counters) reset() {
	for _, n := range []*atomic.Int64{&c.enqueued, &c.dispatched, &c.dequeued, &c.expired, &c.discarded, &c.bytes, &c.waitTotal, &c.waitLeast, &c.waitMost} {
		n.Store(0)
	}
}
