package network

import (
	"github.com/amqd/amqd/openwire"
)

// forwardedKept is how far, in messages, one of two overlapping subscriptions may
// fall behind the other. Beyond it, an amqd peer still drops the second copy.
const forwardedKept = 1 << 15

// forwarded remembers recent topic messages that more than one subscription may get, so
// that each is sent once. When young is full it replaces old. An entry's forward is nil
// once the peer has the message.
type forwarded struct {
	young, old map[forwardedKey]*forward
}

type forwardedKey struct {
	sequence int64
	topic    string
}

func forwardedKeyOf(m *openwire.Message) forwardedKey {
	return forwardedKey{m.MessageID.BrokerSequenceID, m.Destination.Name}
}

func (c *forwarded) add(m *openwire.Message, f *forward) {
	if c.young == nil || len(c.young) >= forwardedKept {
		c.old, c.young = c.young, map[forwardedKey]*forward{}
	}
	c.young[forwardedKeyOf(m)] = f
}

func (c *forwarded) find(m *openwire.Message) (f *forward, found bool) {
	f, found = c.young[forwardedKeyOf(m)]
	if !found {
		f, found = c.old[forwardedKeyOf(m)]
	}
	return f, found
}

func (c *forwarded) confirm(f *forward) {
	key := forwardedKeyOf(f.message)
	for _, generation := range [...]map[forwardedKey]*forward{c.young, c.old} {
		if generation[key] == f {
			generation[key] = nil
		}
	}
}
