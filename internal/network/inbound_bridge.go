package network

import (
	"fmt"
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

// An inboundBridge is a one-way bridge that a peer has dialled, and so a client of this broker.
type inboundBridge struct {
	n        *Network
	wire     *protocol.Wire
	settings *settings
	received atomic.Int64
	entry    *peer
}

// Admit implements protocol.BridgeHost.
func (n *Network) Admit(w *protocol.Wire, login *auth.Principal) (protocol.InboundBridge, error) {
	s, err := parseSettings(w.Peer.NetworkProperties)
	in := &inboundBridge{n: n, wire: w, settings: s}
	if err == nil {
		in.entry, err = n.peers.enter(n.opts.Broker, w.Peer, login.InBridgeGroup)
	}
	if err != nil {
		return nil, fmt.Errorf("the bridge from broker %.100q is refused: %w", w.Peer.BrokerName, err)
	}
	if w.Peer.NetworkProperties == "" {
		s.consumerTTL = -1 // it is for the peer to judge
	}
	n.peers.publish(in.entry, in)
	n.recordUp(in.outage())
	return in, nil
}

func (in *inboundBridge) outage() trouble.Event {
	return outage(in.wire.Peer.BrokerName, "tcp://"+in.wire.Conn.Stream().RemoteAddr().String())
}

func (in *inboundBridge) Accept(m *openwire.Message) bool {
	return in.settings.needsAdvisory(m, in.wire.Peer.BrokerID)
}

func (in *inboundBridge) Listening(listener *broker.Consumer) {
	in.n.sendDurables(in.settings, in.wire, listener)
}

func (in *inboundBridge) Received(m *openwire.Message) {
	in.received.Add(1)
	keepPeerSequence(m)
}

func (in *inboundBridge) Leave() {
	in.n.peers.leave(in.entry)
	if stopping := in.wire.Conn.Context().Err() != nil; !stopping {
		const cause = "the connection that the peer had dialled has ended"
		in.n.recordDown(in.outage(), in.settings.name, cause)
		in.n.peers.noteDeparture(in.settings, in.wire.Peer, cause)
	}
}
