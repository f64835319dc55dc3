package network

import (
	"github.com/amqd/amqd/internal/recent"
	"github.com/amqd/amqd/openwire"
)

// forwardedKept is how far, in messages, one of two overlapping subscriptions may
// fall behind the other. Beyond it, an amqd peer still drops the second copy.
const forwardedKept = 1 << 15

// forwarded remembers recent topic messages that more than one subscription may get, so
// that each is sent once. An entry's forward is nil once the peer has the message.
type forwarded struct {
	forwards recent.Map[forwardedKey, *forward]
}

type forwardedKey struct {
	sequence int64
	topic    string
}

func forwardedKeyOf(m *openwire.Message) forwardedKey {
	return forwardedKey{m.MessageID.BrokerSequenceID, m.Destination.Name}
}

func (fd *forwarded) add(m *openwire.Message, f *forward) {
	if fd.forwards.CurrentLen() >= forwardedKept {
		fd.forwards.Rotate()
	}
	fd.forwards.Put(forwardedKeyOf(m), f)
}

func (fd *forwarded) find(m *openwire.Message) (f *forward, found bool) {
	return fd.forwards.Get(forwardedKeyOf(m))
}

func (fd *forwarded) confirm(f *forward) {
	if latest, _ := fd.find(f.message); latest == f {
		fd.forwards.Update(forwardedKeyOf(f.message), nil)
	}
}
