package network

import (
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/openwire"
)

// Reauthorize follows a change of users, rights or listeners: failover clients hear of the
// peers that are trusted now. The broker itself ends the bridges that may not stay.
func (n *Network) Reauthorize() {
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	n.peers.updateClientsLocked(false)
}

// logIn admits a peer that has dialled a duplex bridge.
func (n *Network) logIn(w *protocol.Wire, info *openwire.ConnectionInfo) (*auth.Principal, error) {
	address := w.Conn.Stream().RemoteAddr().String()
	principal, err := n.opts.Realm.Login(w.Conn.Context(), info.UserName, info.Password, w.Conn.Stream().TLS(), address)
	if err == nil {
		err = principal.AllowBridge()
	}
	n.auditLogin(address, w, principal, err)
	return principal, err
}

func (n *Network) auditLogin(address string, w *protocol.Wire, p *auth.Principal, err error) {
	actor := audit.Actor{Address: address, Protocol: frontend.BridgeProtocol}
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
func (l *link) stillAccepts(w *protocol.Wire, peer config.Peer) error {
	secure := w.Conn.Stream().TLS()
	if secure == nil {
		return nil
	}
	settings, err := l.connector.Load().Secure(peer)
	if err != nil {
		return err
	}
	return settings.VerifyConnection(*secure)
}
