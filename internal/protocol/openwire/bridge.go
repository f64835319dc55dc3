package openwire

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

// BridgeProtocol is what the audit trail calls OpenWire between brokers.
const BridgeProtocol = "bridge"

// A BridgeHost takes care of the clients that are other brokers.
type BridgeHost interface {
	// TakeOver runs a duplex bridge until it or ctx ends. Its peer has not logged in yet.
	TakeOver(ctx context.Context, w Wire)
	// Admit is told of a one-way bridge that has logged in, and that stays a client like any other.
	Admit(w Wire, login *auth.Principal) (InboundBridge, error)
	// UpdateClient keeps a failover client informed of the other brokers, until stop is called. send must not block.
	UpdateClient(p *Port, info *openwire.ConnectionInfo, send func(*openwire.ConnectionControl)) (stop func())
}

// An InboundBridge is a one-way bridge from another broker.
type InboundBridge interface {
	// Accept narrows the advisories that it is sent.
	Accept(*openwire.Message) bool
	// Listening is called once it has subscribed to advisories.
	Listening(listener *broker.Consumer, send func(openwire.Command))
	Received(*openwire.Message)
	Leave()
}

// A bridgeLogin is admitted only while it may act as a bridge.
type bridgeLogin struct{ *auth.Principal }

func (l bridgeLogin) Admitted() error { return l.AllowBridge() }

// A Wire is an OpenWire connection to another broker, after the handshake.
type Wire struct {
	Conn     net.Conn
	Peer     *openwire.BrokerInfo
	Format   openwire.Format
	Provider openwire.Provider

	// These are set only when a bridge owns the connection.
	Reader  *openwire.Reader
	Encoder *openwire.Encoder
	// Reads rises before and after each read of Conn, and so is odd while Reader waits for the peer.
	Reads *atomic.Uint64
}

// Exception returns err as the peer is to hear of it.
func (w Wire) Exception(err error) *openwire.Throwable {
	return exception(err, usesJakarta(w.Provider))
}

// WriteLast writes the last frame, and gives the peer a moment to read it.
func (w Wire) WriteLast(frame []byte) {
	_ = w.Conn.SetWriteDeadline(time.Now().Add(closeTimeout))
	if _, err := w.Conn.Write(frame); err == nil {
		linger(w.Conn)
	}
}

// bridging is a conn's part in a network of brokers. Its methods run on the reader's goroutine.
type bridging struct {
	peer        *openwire.BrokerInfo
	inbound     InboundBridge
	stopUpdates func()
}

// intercept sees each command first. An error ends the connection.
func (b *bridging) intercept(c *conn, command openwire.Command) (handled bool, err error) {
	if b.peer != nil {
		return b.interceptPeer(c, command)
	}
	info, ok := command.(*openwire.BrokerInfo)
	if !ok || c.server.Bridges == nil {
		return false, nil
	}
	if c.client != nil {
		return false, errors.New("a broker must introduce itself before it logs in")
	}
	b.peer = info
	if info.DuplexConnection {
		return true, errHandOver
	}
	return false, nil
}

func (b *bridging) interceptPeer(c *conn, command openwire.Command) (handled bool, err error) {
	if _, ok := command.(*openwire.BrokerSubscriptionInfo); ok {
		return true, nil // only the side that forwards has a use for one
	}
	if b.inbound == nil || c.client == nil {
		return false, nil
	}
	switch command := command.(type) {
	case *openwire.Message:
		b.inbound.Received(command)
	case *openwire.ConsumerInfo:
		c.serve(command, c.reply(&command.Header))
		for _, consumer := range c.client.Consumers() {
			if consumer.Info().ConsumerID == command.ConsumerID {
				b.inbound.Listening(consumer, func(update openwire.Command) { c.outbox.Send(c.work, update, 0) })
			}
		}
		return true, nil
	}
	return false, nil
}

func (b *bridging) fromBroker() bool { return b.peer != nil }

func (b *bridging) protocol() string {
	if b.fromBroker() {
		return BridgeProtocol
	}
	return string(config.ProtocolOpenWire)
}

func (b *bridging) wire(c *conn) Wire {
	return Wire{Conn: c.netConn, Peer: b.peer, Format: c.format, Provider: c.provider}
}

// loggedIn is called after each accepted ConnectionInfo.
func (b *bridging) loggedIn(c *conn) (err error) {
	b.end() // a resource adapter logs in again on the same socket
	host := c.server.Bridges
	info := c.client.Info()
	switch {
	case b.peer != nil:
		if b.inbound, err = host.Admit(b.wire(c), c.principal); err != nil {
			c.logout(broker.NoneDelivered)
		}
	case host != nil && info.Manageable && c.port.Endpoint.ClusterClients.Update:
		b.stopUpdates = host.UpdateClient(c.port, info, func(control *openwire.ConnectionControl) {
			work := c.server.Broker.NewDeferred()
			c.outbox.Send(work, control, 0)
			work.Flush()
		})
	}
	return err
}

// accept returns what, beside its selector, narrows the messages of a consumer.
func (b *bridging) accept() func(*openwire.Message) bool {
	if b.inbound == nil {
		return nil
	}
	return b.inbound.Accept
}

// end runs once the outbox is aborted, before the client is logged out.
func (b *bridging) end() {
	if b.inbound != nil {
		b.inbound.Leave()
	}
	if b.stopUpdates != nil {
		b.stopUpdates()
	}
	b.inbound, b.stopUpdates = nil, nil
}

// takeOver has the socket, c.reader and the encoder to itself, once intercept
// has returned errHandOver and all that was queued has been written.
func (b *bridging) takeOver(c *conn, encoder *openwire.Encoder) {
	w := b.wire(c)
	w.Reader = c.reader
	w.Encoder = encoder
	w.Reads = &c.keepAlive.reads
	c.server.Bridges.TakeOver(c.ctx, w)
}
