package e2e

import (
	"net"

	"github.com/coder/websocket"

	"github.com/amqd/amqd/internal/mqttclient"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// An mqttClient has the client id "owner", and keeps the topics of the messages that it gets.
type mqttClient struct {
	*mqttclient.Conn
	topics chan string
}

func mqttLogin(user string) mqttclient.Options {
	return mqttclient.Options{Login: packet.Login{Version: packet.V5, ClientID: "owner", User: user, Password: user + "-hunter2"}}
}

func storedSession(opts mqttclient.Options) mqttclient.Options {
	opts.Properties.SessionExpiry = packet.Seconds{Value: 3600, Set: true}
	return opts
}

func (v *vault) dialMQTT(listener string, opts mqttclient.Options) (c mqttClient, err error) {
	var socket net.Conn
	if listener == "ws" {
		ws, _, err := websocket.Dial(v.ctx, "ws://"+v.server.Addr(listener).String(), &websocket.DialOptions{Subprotocols: []string{"mqtt"}})
		v.ok(err)
		v.closeWithEve(ws.CloseNow)
		socket = websocket.NetConn(v.ctx, ws, websocket.MessageBinary)
	} else {
		socket = v.socket(listener)
	}
	c.topics = make(chan string, 16)
	opts.OnMessage = func(_ *mqttclient.Conn, p *packet.Packet) { c.topics <- p.Topic }
	c.Conn, err = mqttclient.New(v.ctx, socket, opts)
	return c, err
}

func (c mqttClient) next() (string, error) {
	select {
	case topic := <-c.topics:
		return topic, nil
	case <-c.Done():
		return "", c.Err()
	}
}

func mqttWays() (ways []way) {
	for _, listener := range []string{"mqtt", "ws"} {
		add := func(name string, typical bool, prepare func(*vault) func() error) {
			ways = append(ways, way{name: name + " on " + listener, protocol: "mqtt", typical: typical, prepare: prepare})
		}
		connected := func(opts mqttclient.Options, early []string, complete func(*vault, mqttClient) error) func(*vault) func() error {
			return func(v *vault) func() error {
				c, err := v.dialMQTT(listener, opts)
				for i := 0; err == nil && i < len(early); i++ {
					err = c.Subscribe(early[i])
				}
				if err != nil {
					return failing(err)
				}
				return func() error { return complete(v, c) }
			}
		}
		eve := mqttLogin("eve")
		for name, p := range map[string]packet.Packet{
			"publish":                    {Topic: "secret/t"},
			"publish to a queue":         {Topic: "$queue/secret/q"},
			"publish to a virtual topic": {Topic: "VirtualTopic/t"},
			"create":                     {Topic: "$queue/fixed/new"},
			"retain":                     {Topic: "secret/t", Retain: true, Payload: []byte("m")},
			"clear what is retained":     {Topic: "secret/t", Retain: true},
		} {
			add(name, name == "publish", connected(eve, nil, func(_ *vault, c mqttClient) error {
				own := p
				own.Type, own.QoS = packet.Publish, 1
				return c.Request(&own)
			}))
		}
		for name, filter := range map[string]string{
			"subscribe": "secret/t", "wildcard": "+/t", "everything": "#", "shared": "$share/g/secret/t",
			"subscribe to a queue": "$queue/secret/q", "advisory": "ActiveMQ/Advisory/Connection",
		} {
			subscribe := func(_ *vault, c mqttClient) error { return c.Subscribe(filter) }
			add(name, false, connected(eve, nil, subscribe))
			if listener == "mqtt" {
				add(name+" in a stored session", false, connected(storedSession(eve), nil, subscribe))
			}
		}
		add("go on receiving", true, connected(eve, []string{"secret/live", "open/live"}, func(v *vault, c mqttClient) error {
			v.sendLive(openwire.Topic)
			return v.awaitSecret(c.next)
		}))
		connecting := func(opts mqttclient.Options) func(*vault) func() error {
			return func(v *vault) func() error {
				return func() error {
					_, err := v.dialMQTT(listener, opts)
					return err
				}
			}
		}
		leavesWill := eve
		leavesWill.Will = &packet.Packet{Topic: "secret/t"}
		add("leave a will", false, connecting(leavesWill))
		add("take another's session", false, func(v *vault) func() error {
			root, err := v.dialMQTT(listener, storedSession(mqttLogin("root")))
			v.ok(err)
			root.Disconnect()
			return connecting(storedSession(eve))(v)
		})
	}
	return ways
}
