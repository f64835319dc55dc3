package frontend

import (
	"cmp"
	"crypto/rand"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/openwire"
)

// BridgeProtocol is what the audit trail calls a connection between brokers.
const BridgeProtocol = "bridge"

// LoginOptions describe a client beyond its name and password.
type LoginOptions struct {
	// ClientID defaults to the connection's id.
	ClientID string
	// Info is for a client that chooses its own ids, and replaces ClientID.
	Info *openwire.ConnectionInfo
	// FromBroker says that the client is another broker.
	FromBroker bool
	// Format is what an OpenWire client has agreed on.
	Format openwire.Format
	// TakeOver gives it a client id that the same user has connected in the same protocol, whatever the listener says.
	TakeOver bool
	// OnLogout, if set, is called before the client's connection to the broker is closed.
	OnLogout func()
}

// A bridgeLogin is admitted only while it may act as a bridge.
type bridgeLogin struct{ *auth.Principal }

func (l bridgeLogin) Admitted() error { return l.AllowBridge() }

// Login logs a client in and connects it to the broker. A wrong login is answered slowly, with auth.ErrLogin.
func (c *Conn) Login(user, password string, opts LoginOptions) (*broker.Connection, error) {
	principal, err := c.authenticate(user, password, opts.FromBroker)
	if err != nil {
		return nil, err
	}
	return c.Connect(principal, opts)
}

// Authenticate is the first half of Login, for a protocol whose client names
// itself only later. That has the listener's handshake time-out again.
func (c *Conn) Authenticate(user, password string) (*auth.Principal, error) {
	principal, err := c.authenticate(user, password, false)
	if err == nil {
		c.limitGreeting()
	}
	return principal, err
}

// LogsInByCertificate reports whether the client's certificate decides who it is, whatever password it gives.
func (c *Conn) LogsInByCertificate() bool { return c.server.Realm.TakesCertificate(c.stream.TLS()) }

func (c *Conn) authenticate(user, password string, fromBroker bool) (*auth.Principal, error) {
	c.ClearTimeLimit()
	c.work.Flush() // it may wait
	actor := c.actor(fromBroker)
	principal, err := c.server.Realm.Login(c.ctx, user, password, c.stream.TLS(), actor.Address)
	if fromBroker && err == nil {
		err = principal.AllowBridge()
	}
	c.server.Audit.Record(auth.LoginEvent(actor, c.port.URL(), principal, err))
	return principal, err
}

func (c *Conn) actor(fromBroker bool) audit.Actor {
	actor := audit.Actor{Address: c.stream.RemoteAddr().String(), Protocol: string(c.protocol.Name)}
	if fromBroker {
		actor.Protocol = BridgeProtocol
	}
	return actor
}

// Connect is the second half of Login.
func (c *Conn) Connect(principal *auth.Principal, opts LoginOptions) (*broker.Connection, error) {
	c.ClearTimeLimit()
	actor := c.actor(opts.FromBroker)
	var login broker.Login = principal
	if opts.FromBroker {
		login = bridgeLogin{principal}
	}
	info := c.connectionInfo(opts)
	info.UserName = principal.Name()
	client, err := c.server.Broker.Connect(c.work, broker.ConnectOptions{
		Info:          &info,
		Outbox:        c.outbox,
		Guard:         principal,
		Login:         login,
		Protocol:      actor.Protocol,
		RemoteAddress: "tcp://" + actor.Address,
		ListenerURL:   c.port.URL(),
		FromBroker:    opts.FromBroker,
		MaxFrameSize:  c.port.Endpoint().MaxFrameSize.Bytes(),
		Format:        opts.Format,
		TakeOver:      c.port.Endpoint().LinkStealing,

		TakeOverSameProtocol: opts.TakeOver,
	})
	if err != nil {
		return nil, err
	}
	c.client, c.principal, c.onLogout = client, principal, opts.OnLogout
	return client, nil
}

func (c *Conn) connectionInfo(opts LoginOptions) openwire.ConnectionInfo {
	if opts.Info != nil {
		return *opts.Info
	}
	return newConnectionInfo(string(c.protocol.Name), opts.ClientID)
}

func newConnectionInfo(protocol, clientID string) openwire.ConnectionInfo {
	id := "ID:" + protocol + "-" + rand.Text()[:16] + ":1"
	return openwire.ConnectionInfo{
		Header:       openwire.Header{ResponseRequired: true},
		ConnectionID: openwire.ConnectionID(id), ClientID: cmp.Or(clientID, id), ClientMaster: true,
	}
}

// Principal returns the user who is logged in, or nil.
func (c *Conn) Principal() *auth.Principal { return c.principal }

// Logout closes the client's connection to the broker, and leaves the stream open for
// another login. See broker.Connection.RemoveConsumer for lastDelivered.
func (c *Conn) Logout(lastDelivered int64) {
	if c.client == nil {
		return
	}
	if c.onLogout != nil {
		c.onLogout()
	}
	c.client.Close(lastDelivered)
	c.client, c.principal, c.onLogout = nil, nil, nil
}

// logOutLostClient is Logout for a client that has not said what it was delivered.
func (c *Conn) logOutLostClient() {
	if c.protocol.MarksWritten {
		c.Logout(broker.NoneDelivered)
	} else {
		c.Logout(broker.UnknownDelivered)
	}
}
