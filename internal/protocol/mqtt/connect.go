package mqtt

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

const (
	// maxClientID bounds a client id, which each record of its session repeats.
	maxClientID = 1024
	maxAliases  = 32
)

// connect logs the client in, and begins or resumes its session.
func (c *conn) connect(p *packet.Packet) error {
	login := p.Login
	if err := checkLogin(p); err != nil {
		return err
	}
	c.settings = c.front.Port().Endpoint().MQTT
	c.peer = peer{
		version:       login.Version,
		maxPacketSize: int(min(cmp.Or(p.Properties.MaximumPacketSize, packet.MaxSize), packet.MaxSize)),
		noProblemInfo: p.Properties.NoProblemInfo,
	}
	// A will that is wrong in itself must not cost the client id's holder its connection.
	w, err := c.newWill(login.Will)
	if err != nil {
		return err
	}
	opts := frontend.LoginOptions{ClientID: login.ClientID, TakeOver: *c.settings.TakeOver, OnLogout: c.logOut}
	if c.client, err = c.front.Login(login.User, login.Password, opts); err != nil {
		return err
	}
	c.producer = openwire.ProducerID{ConnectionID: c.client.Info().ConnectionID, SessionID: 1, Value: 1}
	if err := c.client.AddProducer(&openwire.ProducerInfo{ProducerID: c.producer}); err != nil {
		return err
	}
	if err := c.authorizeWill(w); err != nil {
		return err
	}
	opened, err := c.sessions.open(c.work, c.client, login.CleanStart, sessionExpiry(p))
	if err != nil {
		return err
	}
	c.session, c.will = opened.session, w
	c.sessions.saveWill(c.work, w)
	c.outbound.init(c, int(p.Properties.ReceiveMaximum))

	connack := c.connack(login, opened.resumed)
	ready := c.front.ReplyFirst(connack)
	c.resume(opened.records)
	if opened.changed || w != nil {
		c.client.Sync(ready)
	} else {
		ready(c.work, nil)
	}
	c.startKeepAlive(cmp.Or(time.Duration(login.KeepAlive)*time.Second, c.settings.DefaultKeepAlive))
	return nil
}

func checkLogin(p *packet.Packet) error {
	switch login := p.Login; {
	case len(login.ClientID) > maxClientID:
		return packet.Errorf(packet.InvalidClientID, "the client id has %d bytes, and may have %d", len(login.ClientID), maxClientID)
	case login.ClientID == "" && (login.Version == packet.V31 || login.Version == packet.V311 && !login.CleanStart):
		return packet.Errorf(packet.InvalidClientID, "the client needs an id, as it speaks version 3.1 or asks for a stored session")
	case p.Properties.AuthMethod != "":
		return packet.Errorf(packet.BadAuthMethod, "the broker knows no authentication method, such as %.40q; give a user name and password",
			p.Properties.AuthMethod)
	}
	return nil
}

// sessionExpiry returns for how many seconds the session is to outlive the connection.
func sessionExpiry(connect *packet.Packet) uint32 {
	if connect.Login.Version < packet.V5 && !connect.Login.CleanStart {
		return neverExpires
	}
	return connect.Properties.SessionExpiry.Value
}

func (c *conn) connack(login *packet.Login, resumed bool) control {
	p := &packet.Packet{Type: packet.Connack, SessionPresent: resumed}
	p.Properties = packet.Properties{ReceiveMaximum: maxInFlight, TopicAliasMaximum: maxAliases}
	if c.reader.Limit < packet.MaxSize {
		p.Properties.MaximumPacketSize = uint32(c.reader.Limit)
	}
	if login.ClientID == "" {
		p.Properties.AssignedClientID = c.session.clientID
	}
	if login.KeepAlive == 0 {
		p.Properties.ServerKeepAlive = uint16(min(math.Ceil(c.settings.DefaultKeepAlive.Seconds()), math.MaxUint16))
	}
	return control{p}
}

func (c *conn) startKeepAlive(promised time.Duration) {
	if promised > 0 {
		timeout := promised * 3 / 2
		c.front.StartKeepAlive(frontend.KeepAliveOptions{
			Timeout: timeout,
			Cause:   fmt.Errorf("%w for %v, though its keep-alive is %v", frontend.ErrSilent, timeout, promised),
		})
	}
}

// resume goes on where the session's last connection ended.
func (c *conn) resume(records []broker.Record) {
	c.inbound.resume(records)
	for _, id := range c.outbound.resume(records) {
		c.front.Send(&ack{kind: packet.Pubrel, id: id})
	}
	for _, s := range c.session.subscriptions {
		// One that fails stays in the session, and collects messages until the user has the right again.
		if err := c.open(s); err != nil {
			c.warnRefused("stored subscription", err)
		}
	}
}

func (c *conn) disconnect(p *packet.Packet) error {
	if expiry := p.Properties.SessionExpiry; expiry.Set {
		if c.session.Expiry == 0 && expiry.Value != 0 {
			return packet.Errorf(packet.ProtocolError, "a DISCONNECT cannot keep a session whose CONNECT had no expiry interval")
		}
		c.session.Expiry = expiry.Value
	}
	if p.Reason == packet.Success {
		c.sessions.forgetWill(c.work, c.will)
		c.will = nil
	}
	return frontend.ErrGoodbye
}

// logOut runs before the connection to the broker closes, and so before another can have the client id.
func (c *conn) logOut() {
	if c.session == nil {
		return
	}
	c.outbound.close()
	for _, s := range c.session.subscriptions {
		if s.Kind.outlivesConsumer() { // the session may end, and delete it
			c.closeConsumer(s)
		}
	}
	delayed := c.leaveWill()
	c.sessions.leave(c.work, c.session, delayed)
}
