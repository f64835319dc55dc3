package broker

import (
	"time"

	"github.com/amqd/amqd/openwire"
)

// producerCounters are one producer's totals since it opened or was reset. Connection.mu guards them.
type producerCounters struct {
	sent, blocked int64
	lastTo        openwire.Destination // if it has no destination of its own
	blockedFor    time.Duration
	blockedUntil  time.Time // keeps sends that wait together from counting the same time twice
}

// countSend looks a producer up only when it is not that of the last send.
func (c *Connection) countSend(m *openwire.Message) {
	p, id := c.lastProducer, &m.ProducerID
	if p == nil || p.info.ProducerID.Value != id.Value || p.info.ProducerID.SessionID != id.SessionID {
		p = c.producer(*id)
		if p == nil {
			return
		}
		c.lastProducer = p
	}
	p.counters.sent++
	if len(p.destinations) == 0 {
		p.counters.lastTo = m.Destination
	}
}

// countBlocked counts, for its producer, a step that has finished waiting.
func (c *Connection) countBlocked(s step) {
	p := c.producer(s.producerID)
	if p == nil || s.msg == nil {
		return
	}
	n, now := &p.counters, time.Now()
	n.blocked++
	n.blockedFor += min(now.Sub(s.since), now.Sub(n.blockedUntil))
	n.blockedUntil = now
}

// endBlock counts a send that has finished waiting for d to have space.
func (d *destination) endBlock(waited time.Duration) {
	d.blockedSends.Add(-1)
	d.counters.endedBlocks.Add(1)
	d.counters.blockedNanos.Add(int64(waited))
}
