package mqtt

import (
	"cmp"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// willProducer numbers the producer of a will, whose message id is fixed before those of the client's other messages.
const willProducer = 2

// A will is a message to publish for a client that has gone, with the rights that its user has by then.
type will struct {
	packet *packet.Packet
	to     openwire.Destination
	willOwner
	guard broker.Guard
	login broker.Login // nil after a restart
	key   uint64       // of its record, or zero
}

// newWill refuses a will that nobody could publish. It returns nil if p is.
func (c *conn) newWill(p *packet.Packet) (*will, error) {
	if p == nil {
		return nil, nil
	}
	to, err := c.destination(p.Topic)
	if err == nil {
		_, err = newMessage(p, to, p.Payload, 0)
	}
	return &will{packet: p, to: to}, err
}

// authorizeWill makes w the user's, or refuses it while the client is there to hear of that.
func (c *conn) authorizeWill(w *will) error {
	if w == nil {
		return nil
	}
	principal, info := c.front.Principal(), c.client.Info()
	w.guard, w.login = principal, principal
	w.willOwner = willOwner{
		ClientID: info.ClientID, ConnectionID: info.ConnectionID, Address: c.client.RemoteAddress(),
		User: info.UserName, Stamped: principal.StampsUserID(), Admin: principal.Allow(policy.Admin, w.to) == nil,
	}
	return c.client.AllowSend(w.to)
}

// leaveWill publishes the client's will, or returns it if it is to wait.
func (c *conn) leaveWill() *will {
	if c.will == nil || c.will.delay() > 0 && c.session.Expiry > 0 {
		return c.will
	}
	c.sessions.publishOn(c.work, c.client, c.will)
	return nil
}

func (w *will) delay() time.Duration {
	return time.Duration(w.packet.Properties.WillDelay.Value) * time.Second
}

// size estimates its memory.
func (w *will) size() int {
	const overhead = 1024
	return overhead + len(w.packet.Append(nil, packet.V5))
}

// publishOn publishes a will. Nobody can send it again, so one that there is no room to store or retain is still delivered.
func (s *sessions) publishOn(work *broker.Deferred, client *broker.Connection, w *will) {
	defer s.forgetWill(work, w) // for when it is refused, or would have to wait for space
	m, err := newMessage(w.packet, w.to, w.packet.Payload, time.Now().UnixMilli())
	if err != nil {
		s.warnUnpublished(w, err)
		return
	}
	m.ProducerID = openwire.ProducerID{ConnectionID: w.ConnectionID, SessionID: 1, Value: willProducer}
	m.MessageID = openwire.MessageID{ProducerID: m.ProducerID, ProducerSequenceID: 1}
	m.Persistent = m.Persistent && !s.broker.StoreIsFull()
	if w.login == nil && w.Stamped && w.User != "" {
		m.UserID = openwire.NewString(w.User)
	}
	opts := broker.SendOptions{MustRetain: w.packet.Retain && s.broker.AdmitRetained(m) == nil, NeverRepeated: true}
	if w.key != 0 {
		opts.Records = []broker.Record{{Key: w.key}} // so that no crash has it published twice
	}
	client.SendWith(m, opts, func(_ *broker.Deferred, err error) {
		if err != nil {
			s.warnUnpublished(w, err)
		}
	})
}

func (s *sessions) warnUnpublished(w *will, err error) {
	s.willLog.Warn(s.log, "could not publish an MQTT client's will", logrus.Fields{"client": w.ClientID, "destination": w.to.String(), "error": err})
}

// publishLate publishes a will that has waited, if there is one, over a connection of its own.
func (s *sessions) publishLate(work *broker.Deferred, w *will) {
	if w == nil {
		return
	}
	id := w.ConnectionID + "-will"
	outbox := broker.NewOutbox(func() {}, func(error) {})
	client, err := s.broker.Connect(work, broker.ConnectOptions{
		Info:   &openwire.ConnectionInfo{ConnectionID: id, ClientID: string(id), UserName: w.User},
		Outbox: outbox, Guard: w.guard, Login: w.login,
		Protocol: string(config.ProtocolMQTT), RemoteAddress: w.Address,
	})
	if err = cmp.Or(err, outbox.Err()); err != nil {
		s.warnUnpublished(w, err)
		s.forgetWill(work, w)
	} else {
		s.publishOn(work, client, w)
	}
	if client != nil {
		outbox.Abort(broker.ErrClosed) // or it would wait for space, and hold up a stop
		client.Close(broker.NoneDelivered)
	}
}
