package e2e

import (
	"net"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A wire is an OpenWire connection whose commands the test chooses one by one.
type wire struct {
	net.Conn
	reader  *openwire.Reader
	encoder *openwire.Encoder
	lastID  int32
	early   []*openwire.Message // forwarded while an answer was awaited
}

func (v *vault) dialWire() *wire {
	v.Helper()
	w := &wire{Conn: v.socket("openwire")}
	_, err := w.Write(openwire.AppendHandshake(nil, openwire.NewWireFormatInfo(openwire.DefaultFormat(), openwire.Provider{})))
	v.ok(err)
	w.reader = openwire.NewReader(w)
	info, err := w.reader.Handshake()
	v.ok(err)
	format, err := info.Format()
	v.ok(err)
	w.reader.SetFormat(format)
	w.encoder = openwire.NewEncoder(format)
	return w
}

func (w *wire) write(command openwire.Command) error {
	frame, err := w.encoder.Append(nil, command)
	if err == nil {
		_, err = w.Write(frame)
	}
	return err
}

func (w *wire) ask(command openwire.Command) error {
	w.lastID++
	*command.Head() = openwire.Header{CommandID: w.lastID, ResponseRequired: true}
	for err := w.write(command); ; {
		var reply openwire.Command
		if err == nil {
			reply, err = w.reader.Read()
		}
		switch reply := reply.(type) {
		case nil:
			return err
		case *openwire.Response:
			return nil
		case *openwire.ExceptionResponse:
			return reply.Exception
		case *openwire.Message:
			w.early = append(w.early, reply)
		}
	}
}

func (w *wire) nextMessage() (*openwire.Message, error) {
	for len(w.early) == 0 {
		command, err := w.reader.Read()
		if err != nil {
			return nil, err
		}
		if m, ok := command.(*openwire.Message); ok {
			return m, nil
		}
	}
	m := w.early[0]
	w.early = w.early[1:]
	return m, nil
}

func (w *wire) nextDestination() (string, error) {
	m, err := w.nextMessage()
	if err != nil {
		return "", err
	}
	return m.Destination.Name, nil
}

func static(destinations ...string) string {
	return "staticallyIncludedDestinations=[" + strings.Join(destinations, ", ") + "]\n"
}

// dialAsBroker brings a bridge from a broker named west, with the given networkProperties.
func (v *vault) dialAsBroker(user, properties string, duplex bool) (*wire, error) {
	w := v.dialWire()
	v.ok(w.write(&openwire.BrokerInfo{
		BrokerID: "west", BrokerName: "west", BrokerURL: "tcp://west:1", NetworkConnection: true, DuplexConnection: duplex, NetworkProperties: properties,
	}))
	return w, w.ask(&openwire.ConnectionInfo{ConnectionID: "west", ClientID: "west", UserName: user, Password: user + "-hunter2"})
}

func forwarded(to openwire.Destination) *openwire.Message {
	m := client.NewText("m")
	m.Destination, m.BrokerPath = to, []openwire.BrokerID{"west"}
	m.ProducerID = openwire.ProducerID{ConnectionID: "west", SessionID: 1, Value: 1}
	m.MessageID = openwire.MessageID{ProducerID: m.ProducerID, ProducerSequenceID: 1}
	return m
}

// asPeer is the way of a broker that has dialled with eve's login.
func asPeer(name, properties string, duplex bool, complete func(*vault, *wire) error) way {
	return way{name: name, protocol: "bridge", typical: true, prepare: func(v *vault) func() error {
		w, err := v.dialAsBroker("eve", properties, duplex)
		if err != nil {
			return failing(err)
		}
		return func() error { return complete(v, w) }
	}}
}

func bridgeWays() (ways []way) {
	for kind, duplex := range map[string]bool{"one-way": false, "duplex": true} {
		ways = append(ways,
			asPeer("send over a "+kind+" bridge", "", duplex, func(_ *vault, w *wire) error { return w.ask(forwarded(openwire.Queue("secret.q"))) }),
			asPeer("create over a "+kind+" bridge", "", duplex, func(_ *vault, w *wire) error { return w.ask(forwarded(openwire.Queue("fixed.new"))) }))
	}
	for kind, to := range map[string]func(string) openwire.Destination{"queue": openwire.Queue, "topic": openwire.Topic} {
		ways = append(ways, asPeer("draw on a "+kind, static(to("secret.live").String(), to("open.live").String()), true, func(v *vault, w *wire) error {
			v.sendLive(to)
			return v.awaitSecret(w.nextDestination)
		}))
	}
	durable := static("topic://secret.live?forceDurable=true", "topic://open.live?forceDurable=true")
	return append(ways,
		asPeer("consume over a one-way bridge", "", false, func(_ *vault, w *wire) error {
			return w.ask(&openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{ConnectionID: "west", SessionID: 1, Value: 1}, Destination: openwire.Queue("secret.q")})
		}),
		asPeer("announce a consumer", "", true, announceConsumers),
		returning("take what is in doubt", static("queue://secret.live", "queue://open.live"), func(v *vault, w *wire) {
			for _, queue := range []string{"secret.live", "open.live"} {
				v.ok(v.send(v.root, openwire.Queue(queue)))
				_, err := w.nextMessage()
				v.ok(err)
			}
		}, func(*vault) {}),
		returning("take a durable subscription's backlog", durable, func(*vault, *wire) {}, func(v *vault) { v.sendLive(openwire.Topic) }),
		way{name: "forward to a broker that this one dials", protocol: "bridge", typical: true, dials: true, prepare: forwardToPeer},
	)
}

func announceConsumers(v *vault, w *wire) error {
	for i, queue := range []string{"secret.live", "open.live"} {
		advisory := forwarded(openwire.Topic("ActiveMQ.Advisory.Consumer.Queue." + queue))
		advisory.DataStructure = &openwire.ConsumerInfo{
			ConsumerID: openwire.ConsumerID{ConnectionID: "client", SessionID: 1, Value: int64(i)}, Destination: openwire.Queue(queue),
		}
		if err := w.ask(advisory); err != nil {
			return err
		}
	}
	v.sendLive(openwire.Queue)
	return v.awaitSecret(w.nextDestination)
}

// returning is the way of a peer that dials, asking for nothing, under the name
// of one whose link has broken. That one was eve's, if she had the right.
func returning(name, properties string, whileUp func(*vault, *wire), whileDown func(*vault)) way {
	return way{name: name, protocol: "bridge", typical: true, prepare: func(v *vault) func() error {
		user := "root"
		if v.entitled {
			user = "eve"
		}
		first, err := v.dialAsBroker(user, properties, true)
		v.ok(err)
		whileUp(v, first)
		v.ok(first.Close())
		v.until(func() bool { return v.logged("the bridge is down") })
		whileDown(v)
		return func() error {
			w, err := v.dialAsBroker("eve", "", true)
			if err != nil {
				return err
			}
			return v.awaitSecret(w.nextDestination)
		}
	}}
}

func forwardToPeer(v *vault) func() error {
	refused := func() bool { return v.auditLine(logrus.Fields{"action": "login", "outcome": "refused"}) != nil }
	v.until(func() bool { return v.logged("the bridge is up") || refused() })
	return func() error {
		v.sendLive(openwire.Queue)
		there, crossed := v.peer.as("ann", ""), false
		v.until(func() bool {
			over := !v.entitled && (refused() || v.peer.depth(there, "open.live") > 0)
			crossed = v.peer.depth(there, "secret.live") > 0
			return crossed || over
		})
		if crossed {
			return nil
		}
		return errWithheld
	}
}
