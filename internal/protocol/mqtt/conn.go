// Package mqtt lets MQTT 3.1, 3.1.1 and 5 clients use a broker's topics, under the names that Classic gives them.
//
// A subscription is a consumer, and in a stored session a durable one. The rest of such a
// session is broker.Records, which change in the same commit as the message that they are about,
// so QoS 2 stays exactly once across a crash. A packet that cannot be read costs its
// connection. The connection itself is run by package frontend.
package mqtt

import (
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/openwire"
)

// Protocol returns MQTT, for a frontend.Server. It takes up the sessions that b, which has started, has stored.
func Protocol(b *broker.Broker, log logrus.FieldLogger) frontend.Protocol {
	s := &server{broker: b, sessions: recoverSessions(b, log)}
	return frontend.Protocol{
		Name:          config.ProtocolMQTT,
		Greeting:      "CONNECT",
		Match:         func(prefix []byte) bool { return prefix[0] == byte(packet.Connect)<<4 },
		Subprotocols:  []string{"mqtt", "mqttv3.1"},
		Binary:        true,
		New:           func(front *frontend.Conn) frontend.Handler { return newConn(s, front) },
		TellsReplaced: true,
	}
}

// server is what the connections to one broker share.
type server struct {
	broker   *broker.Broker
	sessions *sessions

	refusalLog, undeliverableLog throttle.Log
}

// A conn is one MQTT connection. Its reader's goroutine owns the fields, but for those that say otherwise.
type conn struct {
	*server
	front  *frontend.Conn
	work   *broker.Deferred
	reader *packet.Reader
	readAt int64 // when the current packet arrived, in epoch milliseconds

	// These are set by the login, before anything is queued for the writer.
	settings config.MQTT
	client   *broker.Connection
	session  *session
	producer openwire.ProducerID
	peer     peer

	will      *will
	consumers int64 // numbers them
	sent      int64
	lastTopic namedTopic
	aliases   *[maxAliases]string
	onQoS0    broker.Reply // finishUnacknowledged, bound once

	// The writer and the commits share these.
	knownVersion atomic.Uint32 // as soon as a CONNECT names one, for its refusal
	inbound      inbound
	outbound     outbound

	writer
}

// peer is what a client has said of itself in its CONNECT.
type peer struct {
	version       packet.Version
	maxPacketSize int
	noProblemInfo bool
}

func newConn(s *server, front *frontend.Conn) *conn {
	c := &conn{server: s, front: front, work: front.Work()}
	c.reader = packet.NewReader(c)
	c.reader.Limit = front.Port().Endpoint().MaxFrameSize.Bytes()
	c.reader.Reserve = front.ReserveFrame
	c.onQoS0 = c.finishUnacknowledged
	c.writer = writer{c: c, out: front.Writer()}
	return c
}

// Read is the packet reader's source.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.front.Read(p)
	c.readAt = time.Now().UnixMilli()
	return n, err
}

// ReadAndHandle implements frontend.Handler.
func (c *conn) ReadAndHandle() error {
	p, err := c.reader.Read()
	if c.client == nil {
		c.knownVersion.Store(uint32(c.reader.Version))
	}
	switch {
	case err != nil:
		return err
	case c.client == nil:
		return c.connect(p)
	}
	switch p.Type {
	case packet.Publish:
		return c.publish(p)
	case packet.Pubrel:
		c.release(p.ID)
	case packet.Puback, packet.Pubrec, packet.Pubcomp:
		return c.acknowledge(p)
	case packet.Subscribe:
		return c.subscribe(p)
	case packet.Unsubscribe:
		c.unsubscribe(p)
	case packet.Pingreq:
		c.front.Send(pingResponse)
	case packet.Disconnect:
		return c.disconnect(p)
	default:
		return packet.Errorf(packet.ProtocolError, "a %v came from a client that is connected", p.Type)
	}
	return nil
}

// warnRefused logs a refusal of which the client hears nothing, or not the cause.
func (c *conn) warnRefused(what string, err error) {
	c.refusalLog.Warn(c.front.Logger(), "refused an MQTT client's "+what, logrus.Fields{"client": c.client.Info().ClientID, "error": err})
}
