package openwire

import (
	"errors"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/openwire"
)

// A BridgeHost takes care of the clients that are other brokers.
type BridgeHost interface {
	// TakeOver returns what runs a duplex bridge. Its peer has not logged in yet.
	TakeOver(*Wire) frontend.Successor
	// Admit is told of a one-way bridge that has logged in, and that stays a client like any other.
	Admit(w *Wire, login *auth.Principal) (InboundBridge, error)
	// UpdateClient keeps a failover client informed of the other brokers, until stop is called. send must not block.
	UpdateClient(p *transport.Port, info *openwire.ConnectionInfo, send func(*openwire.ConnectionControl)) (stop func())
}

// An InboundBridge is a one-way bridge from another broker.
type InboundBridge interface {
	// Accept narrows the advisories that it is sent.
	Accept(*openwire.Message) bool
	// Listening is called once it has subscribed to advisories.
	Listening(listener *broker.Consumer)
	Received(*openwire.Message)
	Leave()
}

// bridging is a conn's part in a network of brokers.
type bridging struct {
	inbound     InboundBridge
	stopUpdates func()
}

// introduce handles the BrokerInfo by which a client says that it is a broker.
func (c *conn) introduce(peer *openwire.BrokerInfo) error {
	if c.shared.Bridges != nil && c.wire.Peer == nil {
		if c.client != nil {
			return errors.New("a broker must introduce itself before it logs in")
		}
		c.wire.Peer = peer
		if peer.DuplexConnection {
			c.front.HandOver(c.shared.Bridges.TakeOver(c.wire))
			return nil
		}
	}
	c.reply(&peer.Header)(c.work, nil)
	return nil
}

// joinNetwork tells the BridgeHost of a bridge or a failover client that has just logged in.
func (c *conn) joinNetwork() (err error) {
	host, port := c.shared.Bridges, c.front.Port()
	info := c.client.Info()
	switch {
	case c.wire.Peer != nil:
		c.bridging.inbound, err = host.Admit(c.wire, c.front.Principal())
	case host != nil && info.Manageable && port.Endpoint().ClusterClients.Update:
		c.bridging.stopUpdates = host.UpdateClient(port, info, func(control *openwire.ConnectionControl) { c.front.Post(control) })
	}
	return err
}

// leave undoes joinNetwork.
func (b *bridging) leave() {
	if b.inbound != nil {
		b.inbound.Leave()
	}
	if b.stopUpdates != nil {
		b.stopUpdates()
	}
	*b = bridging{}
}
