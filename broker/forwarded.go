package broker

import (
	"slices"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// maxBlockedForwards is maxParkedBytes for another broker, which sends for all
// its destinations on one connection.
const maxBlockedForwards = 32 * forwardWindowBytes

// IsBroker reports whether the connection is a bridge, or another broker's.
func (c *Connection) IsBroker() bool { return c.opts.Bridge || c.opts.FromBroker }

// blockedLimit is told whether one of the connection's held sends found no room in memory.
func (c *Connection) blockedLimit(crowded bool) int {
	if c.IsBroker() {
		return maxBlockedForwards
	}
	if crowded {
		return minBlockedBytes
	}
	return maxBlockedBytes
}

// timeout has another broker's sends wait for space without end, since a
// refusal would stop the whole of a Classic bridge.
func (c *Connection) timeout(o *limitError) (time.Duration, bool) {
	if c.IsBroker() {
		return 0, false
	}
	return o.timeout(&c.b.opts.Limits)
}

// takeForwarded completes a send that came over a bridge. Such a message may be
// a repeat after a broken link, or a topic's by a second route, or reach a queue
// both by name and through a virtual topic. Each destination gets it once.
func (c *Connection) takeForwarded(work *Deferred, s send, p plan) {
	ch := change{b: c.b}
	var fresh []*openwire.Destination
	if c.b.isNewForward(work, s.msg, s.msg.Destination) {
		fresh = append(fresh, &s.msg.Destination)
		p.destinations = slices.DeleteFunc(p.destinations, func(d *destination) bool {
			if d.name == s.msg.Destination {
				return false
			}
			fresh = append(fresh, &d.name)
			return !c.b.isNewForward(work, s.msg, d.name)
		})
	}
	if len(fresh) == 0 || len(p.destinations) == 0 {
		c.b.sync(work, s.done) // the first copy may still be on its way to the disk
		return
	}
	if ch.add(work, p); !ch.batch.Empty() {
		for _, to := range fresh {
			ch.batch.Remember(forwardPrint(s.msg, *to))
		}
	}
	ch.commit(work, s.done)
}

// isNewForward asks two memories: clients' sends cannot push an entry out of
// the first while a link is down, and the second survives a restart.
func (b *Broker) isNewForward(work *Deferred, m *openwire.Message, to openwire.Destination) bool {
	id := forwardPrint(m, to)
	return b.network.forwarded.admit(id, m.Persistent, work.now()) && (!m.Persistent || b.duplicates.admit(id, true, work.now()))
}

// forwardPrint leaves the path out for a topic, to which no message returns. It
// adds where a dead letter failed, as the copies of one message share an id.
func forwardPrint(m *openwire.Message, to openwire.Destination) store.Fingerprint {
	if !m.OriginalDestination.IsZero() && IsDeadLetter(m) {
		to.Name += "," + m.OriginalDestination.String()
	}
	if to.IsTopic() {
		return fingerprint(&openwire.Message{MessageID: m.MessageID}, to)
	}
	return fingerprint(m, to)
}
