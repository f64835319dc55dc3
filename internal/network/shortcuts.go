package network

import (
	"sync"

	"github.com/amqd/amqd/openwire"
)

// shortcuts records which other brokers forward a topic straight to which. A
// message that has passed the first need not be relayed to the second from here.
type shortcuts struct {
	mu     sync.RWMutex // no other lock is taken under it
	routes map[shortcut]shortcutUse
}

type shortcut struct {
	from, to openwire.BrokerID
	topic    openwire.Destination
}

type shortcutUse struct {
	routes int
	// since is the sequence number of broker "from" when the shortcut began. Its earlier messages must still be relayed.
	since int64
}

func (s *shortcuts) count(r *route, n int) {
	path := r.first.BrokerPath
	if len(path) < 2 || !r.destination.IsTopic() || !r.suppressible() {
		return
	}
	key := shortcut{path[len(path)-1], path[len(path)-2], r.destination}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.routes == nil {
		s.routes = map[shortcut]shortcutUse{}
	}
	use, known := s.routes[key]
	if !known {
		use.since = r.bridge.lastAdvisory
	}
	use.routes += n
	s.routes[key] = use
	if use.routes == 0 {
		delete(s.routes, key)
	}
}

// keepPeerSequence saves the number that the peer gave a topic's message, which this
// broker is about to replace, in a field that Classic does not use.
func keepPeerSequence(m *openwire.Message) {
	if m.Destination.IsTopic() {
		m.Arrival = m.MessageID.BrokerSequenceID
	}
}

// bypass reports whether m reaches b's peer without b.
func (s *shortcuts) bypass(m *openwire.Message, b *bridge, topic openwire.Destination) bool {
	if len(m.BrokerPath) == 0 {
		return false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i, from := range m.BrokerPath {
		use, known := s.routes[shortcut{from, b.peer.BrokerID, topic}]
		// Only the last broker's number is known. In doubt an amqd gets m, as it drops a second copy.
		last := i == len(m.BrokerPath)-1
		sentDirectly := last && m.Arrival > use.since
		assumedSent := !last && !b.peerIsAmqd()
		if known && (sentDirectly || assumedSent) {
			return true
		}
	}
	return false
}
