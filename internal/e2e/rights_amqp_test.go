package e2e

import (
	"net"
	"strings"

	"github.com/Azure/go-amqp"
	"github.com/coder/websocket"

	amqpwire "github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest"
	"github.com/amqd/amqd/openwire"
)

// dialAMQP has eve's login, and the client id "owner".
func (v *vault) dialAMQP(listener string) (*amqp.Session, error) {
	var socket net.Conn
	if listener == "ws" {
		ws, _, err := websocket.Dial(v.ctx, "ws://"+v.server.Addr(listener).String(), &websocket.DialOptions{Subprotocols: []string{"amqp"}})
		v.ok(err)
		v.closeWithEve(ws.CloseNow)
		socket = websocket.NetConn(v.ctx, ws, websocket.MessageBinary)
	} else {
		socket = v.socket(listener)
	}
	conn, err := amqp.NewConn(v.ctx, socket, &amqp.ConnOptions{ContainerID: "owner", SASLType: amqp.SASLTypePlain("eve", "eve-hunter2")})
	if err != nil {
		return nil, err
	}
	v.closeWithEve(conn.Close)
	return conn.NewSession(v.ctx, nil)
}

// An amqpStep does what it can before eve's rights change, and returns the rest.
type amqpStep func(*vault, *amqp.Session) func() error

// amqpSend attaches before the change, and sends after it. An empty address has the message name its own.
func amqpSend(address string, m *amqp.Message) amqpStep {
	return func(v *vault, s *amqp.Session) func() error {
		sender, err := s.NewSender(v.ctx, address, nil)
		if err != nil {
			return failing(err)
		}
		return func() error { return sender.Send(v.ctx, m, nil) }
	}
}

func amqpAttach(address string, opts *amqp.ReceiverOptions) amqpStep {
	return func(v *vault, s *amqp.Session) func() error {
		return func() error {
			_, err := s.NewReceiver(v.ctx, address, opts)
			return err
		}
	}
}

func amqpGoOnReceiving(to func(string) openwire.Destination) amqpStep {
	return func(v *vault, s *amqp.Session) func() error {
		receiver, err := s.NewReceiver(v.ctx, to("secret.live").String()+","+to("open.live").String(), &amqp.ReceiverOptions{Credit: 10})
		if err != nil {
			return failing(err)
		}
		return func() error {
			v.sendLive(to)
			return v.awaitSecret(func() (string, error) {
				m, err := receiver.Receive(v.ctx, nil)
				if err != nil {
					return "", err
				}
				return *m.Properties.To, nil
			})
		}
	}
}

func amqpWays() (ways []way) {
	empty := amqp.NewMessage(nil)
	steps := map[string]amqpStep{
		"send":                  amqpSend("secret.q", empty),
		"send to a composite":   amqpSend("open.q,secret.q", empty),
		"send without a target": amqpSend("", &amqp.Message{Value: "", Properties: &amqp.MessageProperties{To: new("secret.q")}}),
		"schedule":              amqpSend("secret.q", &amqp.Message{Value: "", Annotations: amqp.Annotations{"x-opt-delivery-delay": 1}}),
		"create":                amqpAttach("fixed.new", nil),
		"receive":               amqpAttach("secret.q", nil),
		"wildcard":              amqpAttach("*.q", nil),
		"durable":               amqpAttach("topic://secret.t", &amqp.ReceiverOptions{Name: "kept", SourceDurability: amqp.DurabilityUnsettledState}),
		"replace a durable":     amqpAttach("topic://open.t", &amqp.ReceiverOptions{Name: "kept", SourceDurability: amqp.DurabilityUnsettledState}),
		"shared":                amqpAttach("secret.t", &amqp.ReceiverOptions{SourceCapabilities: []string{"topic", "shared", "global"}}),
		"dynamic":               amqpAttach("", &amqp.ReceiverOptions{DynamicAddress: true}),
		"advisory":              amqpAttach("topic://ActiveMQ.Advisory.Connection", nil),

		"go on receiving from a queue": amqpGoOnReceiving(openwire.Queue),
		"go on receiving from a topic": amqpGoOnReceiving(openwire.Topic),
	}
	add := func(name, listener string) {
		typical := listener == "amqp" && (name == "send" || strings.HasPrefix(name, "go on"))
		ways = append(ways, way{name: name + " on " + listener, protocol: "amqp", typical: typical, prepare: func(v *vault) func() error {
			s, err := v.dialAMQP(listener)
			if err != nil {
				return failing(err)
			}
			return steps[name](v, s)
		}})
	}
	for name := range steps {
		add(name, "amqp")
	}
	add("send", "ws")
	add("receive", "ws")
	return append(ways, amqpFrameWays()...)
}

// amqpFrameWays are those that the client has no call for. The last frame of each is answered with a disposition or a detach.
func amqpFrameWays() (ways []way) {
	frame := func(payload []byte, performative amqpwire.Descriptor, fields ...any) []byte {
		return wiretest.Frame(0, payload, performative, fields...)
	}
	control := func(id int, request amqpwire.Value) []byte {
		return frame(wiretest.Describe(amqpwire.AMQPValue, request), amqpwire.Transfer, 0, id, []byte{1}, 0, id == 0)
	}
	transaction := []byte{7: 4} // after a session and two links
	for name, frames := range map[string][][]byte{
		"browse": {
			frame(nil, amqpwire.Attach, "in", 0, true, nil, nil, wiretest.Fields(amqpwire.Source, "secret.q", nil, nil, nil, nil, nil, wiretest.Symbol("copy"))),
			frame(nil, amqpwire.Detach, 0, true),
		},
		"unsubscribe": {frame(nil, amqpwire.Attach, "kept", 0, true), frame(nil, amqpwire.Detach, 0, true)},
		"send in a transaction": {
			frame(nil, amqpwire.Attach, "tx", 0, false, nil, nil, nil, wiretest.Fields(amqpwire.Coordinator)),
			frame(nil, amqpwire.Attach, "out", 1, false, nil, nil, nil, wiretest.Fields(amqpwire.Target)),
			control(0, wiretest.Fields(amqpwire.Declare)),
			frame(wiretest.Fields(amqpwire.Properties, nil, nil, "secret.q"), amqpwire.Transfer, 1, 1, []byte{1}, 0, true, false, nil,
				wiretest.Fields(amqpwire.TransactionalState, transaction)),
			control(2, wiretest.Fields(amqpwire.Discharge, transaction)),
		},
	} {
		ways = append(ways, way{name: name, protocol: "amqp", prepare: func(v *vault) func() error {
			c := rawAMQP{v.socket("amqp"), nil}
			c.reader = amqpwire.NewReader(c.socket)
			if err := c.logIn(); err != nil {
				return failing(err)
			}
			return func() error { return c.ask(frames, amqpwire.Disposition, amqpwire.Detach) }
		}})
	}
	return ways
}
