package network

import (
	"github.com/amqd/amqd/openwire"
)

// crossingsKept is how far, in messages, one of two overlapping subscriptions may
// fall behind the other. Beyond it, an amqd peer still drops the second copy.
const crossingsKept = 1 << 15

// crossings remembers, in two generations, the topic messages that more than one
// subscription may get. The forward is nil once the peer has the message.
type crossings struct {
	young, old map[crossing]*forward
}

type crossing struct {
	sequence int64
	topic    string
}

func crossingOf(m *openwire.Message) crossing {
	return crossing{m.MessageID.BrokerSequenceID, m.Destination.Name}
}

func (c *crossings) add(m *openwire.Message, f *forward) {
	if c.young == nil || len(c.young) >= crossingsKept {
		c.old, c.young = c.young, map[crossing]*forward{}
	}
	c.young[crossingOf(m)] = f
}

func (c *crossings) find(m *openwire.Message) (f *forward, found bool) {
	if f, found = c.young[crossingOf(m)]; !found {
		f, found = c.old[crossingOf(m)]
	}
	return f, found
}

func (c *crossings) confirm(f *forward) {
	key := crossingOf(f.message)
	for _, generation := range [...]map[crossing]*forward{c.young, c.old} {
		if generation[key] == f {
			generation[key] = nil
		}
	}
}
