package network

import (
	"context"
	"crypto/tls"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	server "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/openwire"
)

// Reauthorize follows a change of users or rights: failover clients hear of the
// peers that are trusted now. The broker itself ends the bridges that may not stay.
func (n *Network) Reauthorize() {
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	n.peers.updateClientsLocked(false)
}

// logIn admits a peer that has dialled a duplex bridge.
func (n *Network) logIn(ctx context.Context, w server.Wire, info *openwire.ConnectionInfo) (*auth.Principal, error) {
	address := w.Conn.RemoteAddr().String()
	principal, err := n.opts.Realm.Login(ctx, info.UserName, info.Password, server.TLSState(w.Conn), address)
	if err == nil {
		err = principal.AllowBridge()
	}
	n.auditLogin(address, w, principal, err)
	return principal, err
}

func (n *Network) auditLogin(address string, w server.Wire, p *auth.Principal, err error) {
	actor := audit.Actor{Address: address, Protocol: server.BridgeProtocol}
	n.opts.Audit.Record(auth.LoginEvent(actor, "broker://"+w.Peer.BrokerName, p, err))
}

// Admitted implements broker.Login.
func (b *bridge) Admitted() error { return b.admitted() }

// IsTrustedBridge implements broker.Login.
func (b *bridge) IsTrustedBridge() bool { return !b.accepted || b.principal.IsTrustedBridge() }

// Stamp implements broker.Login.
func (b *bridge) Stamp(m *openwire.Message) error { return b.principal.Stamp(m) }

// mayAdvertise reports whether the peer is known to be a broker: this one has dialled it, or its login says so.
func (b *bridge) mayAdvertise() bool { return !b.accepted || b.principal.InBridgeGroup() }

// stillAccepts returns an error if the peer's certificate would be refused now.
func (l *link) stillAccepts(w server.Wire, peer config.Peer) error {
	secure, ok := w.Conn.(*tls.Conn)
	if !ok {
		return nil
	}
	settings, err := l.connector.Secure(peer)
	if err != nil {
		return err
	}
	return settings.VerifyConnection(secure.ConnectionState())
}

// forwardQueued sends a queue's message, if the bridge's login may read it now.
// Otherwise it is as if the peer had refused it: one in doubt stays so.
func (w *writer) forwardQueued(fw *broker.Forward) error {
	err := w.local.MayForward(fw)
	if err == nil {
		return w.forward(&forward{queued: fw}, fw.Message())
	}
	w.warn("holding back a message that the bridge's user may not read", fw.Message().Destination, err)
	w.withLocal(func() { fw.Refused(w.localWork) })
	return nil
}
