package network

import (
	"slices"
	"time"

	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

// No setting of this broker names a bridge that its peer dials. So that such a bridge shows
// as down and does not just vanish, its end is remembered for a while. Not for long, since a peer
// that was removed or renamed on purpose looks the same, and raises the same alert.
const (
	departedFor = time.Hour
	maxDeparted = 200
)

// noteDeparture remembers the end of a bridge that the peer had dialled.
func (p *peers) noteDeparture(s *settings, peer *openwire.BrokerInfo, cause string) {
	gone := Status{
		Name: trouble.Shorten(s.name), PeerName: trouble.Shorten(peer.BrokerName), PeerID: openwire.BrokerID(trouble.Shorten(string(peer.BrokerID))),
		Duplex: s.duplex, Inbound: true, Since: time.Now(), Error: trouble.Shorten(cause),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.departed = append(slices.DeleteFunc(p.departed, gone.sameBridge), gone)
	p.departed = p.departed[max(len(p.departed)-maxDeparted, 0):]
}

func (s Status) sameBridge(other Status) bool {
	return s.Name == other.Name && s.PeerName == other.PeerName
}

// absent returns the bridges that peers had dialled, and that are not among those that are up.
func (p *peers) absent(up []Status, unconfirmed counts) []Status {
	p.mu.Lock()
	all := slices.Clone(p.departed)
	p.mu.Unlock()
	all = slices.DeleteFunc(all, func(gone Status) bool {
		return time.Since(gone.Since) >= departedFor || slices.ContainsFunc(up, gone.sameBridge)
	})
	for i, gone := range all {
		all[i].Unconfirmed = unconfirmed.take(gone.Name + "/" + gone.PeerName)
	}
	return all
}
