package mqtt

import (
	"cmp"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// A will is a message to publish for a client that has gone, with the rights that its user has by then.
type will struct {
	packet    *packet.Packet
	to        openwire.Destination
	id        openwire.MessageID
	principal *auth.Principal
	address   string
}

// checkWill refuses a will that could not be published, while the client is there to hear of it.
func (c *conn) checkWill(p *packet.Packet) error {
	if p == nil {
		return nil
	}
	to, err := c.destination(p.Topic)
	if err == nil {
		_, err = newMessage(p, to, p.Payload, 0)
	}
	if err == nil {
		err = c.client.AllowSend(to)
	}
	return err
}

// leaveWill publishes the client's will, or returns it if it is to wait.
func (c *conn) leaveWill() *will {
	if c.will == nil {
		return nil
	}
	to, _ := c.destination(c.will.Topic) // checkWill has passed it
	w := &will{packet: c.will, to: to, id: c.nextMessageID(), principal: c.front.Principal(), address: c.client.RemoteAddress()}
	if w.delay() > 0 && c.session.Expiry > 0 {
		return w
	}
	w.publishOn(c.client, c.sessions)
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

func (w *will) publishOn(client *broker.Connection, s *sessions) {
	warn := func(_ *broker.Deferred, err error) {
		if err != nil {
			s.willLog.Warn(s.log, "could not publish an MQTT client's will", logrus.Fields{"destination": w.to.String(), "error": err})
		}
	}
	m, err := newMessage(w.packet, w.to, w.packet.Payload, time.Now().UnixMilli())
	if err != nil {
		warn(nil, err)
		return
	}
	m.MessageID, m.ProducerID = w.id, w.id.ProducerID
	client.SendWith(m, broker.SendOptions{MustRetain: w.packet.Retain, NeverRepeated: true}, warn)
}

// publishLate publishes a will that has waited, if there is one, over a connection of its own.
func (s *sessions) publishLate(work *broker.Deferred, w *will) {
	if w == nil {
		return
	}
	id := w.id.ProducerID.ConnectionID + "-will"
	outbox := broker.NewOutbox(func() {}, func(error) {})
	client, err := s.broker.Connect(work, broker.ConnectOptions{
		Info:   &openwire.ConnectionInfo{ConnectionID: id, ClientID: string(id), UserName: w.principal.Name()},
		Outbox: outbox, Guard: w.principal, Login: w.principal,
		Protocol: string(config.ProtocolMQTT), RemoteAddress: w.address,
	})
	if err = cmp.Or(err, outbox.Err()); err != nil {
		s.willLog.Warn(s.log, "could not publish an MQTT client's will", logrus.Fields{"destination": w.to.String(), "error": err})
	} else {
		w.publishOn(client, s)
	}
	if client != nil {
		outbox.Abort(broker.ErrClosed) // or it would wait for space, and hold up a stop
		client.Close(broker.NoneDelivered)
	}
}
