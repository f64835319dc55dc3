package network

import (
	"slices"
	"sync"

	"github.com/amqd/amqd/openwire"
)

// shortcuts records which other brokers forward a topic straight to which. A
// message that has passed the first need not be relayed to the second from here.
type shortcuts struct {
	mu     sync.RWMutex // no other lock is taken under it
	routes map[shortcut]int
}

type shortcut struct {
	from, to openwire.BrokerID
	topic    openwire.Destination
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
		s.routes = map[shortcut]int{}
	}
	if s.routes[key] += n; s.routes[key] == 0 {
		delete(s.routes, key)
	}
}

func (s *shortcuts) bypass(passed []openwire.BrokerID, to openwire.BrokerID, topic openwire.Destination) bool {
	if len(passed) == 0 {
		return false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.ContainsFunc(passed, func(from openwire.BrokerID) bool { return s.routes[shortcut{from, to, topic}] > 0 })
}
