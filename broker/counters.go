package broker

import (
	"sync/atomic"
	"time"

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

// load returns the counters, and leaves the gauges zero.
func (c *counters) load() DestinationStats { return c.read((*atomic.Int64).Load) }

// reset zeroes the counters, and returns what they held.
func (c *counters) reset() DestinationStats {
	return c.read(func(n *atomic.Int64) int64 { return n.Swap(0) })
}

func (c *counters) read(get func(*atomic.Int64) int64) DestinationStats {
	return DestinationStats{
		Enqueued: get(&c.enqueued), Dispatched: get(&c.dispatched), Dequeued: get(&c.dequeued),
		Expired: get(&c.expired), Discarded: get(&c.discarded), EnqueuedBytes: get(&c.bytes),
		TotalWait: time.Duration(get(&c.waitTotal)) * time.Millisecond,
		LeastWait: time.Duration(max(get(&c.waitLeast)-1, 0)) * time.Millisecond,
		MostWait:  time.Duration(get(&c.waitMost)) * time.Millisecond,
	}
}
