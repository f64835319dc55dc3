package soak

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/amqd/amqd/internal/mqttclient"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// An mqttConn speaks version 5 at QoS 1. With a client id, its session is stored.
type mqttConn struct {
	*mqttclient.Conn
	deliveries chan delivery // as roomy as its Receive Maximum, so that no answer waits behind them
}

func dialMQTT(ctx context.Context, address, clientID string) (*mqttConn, error) {
	deliveries := make(chan delivery, prefetch)
	opts := mqttclient.Options{Login: packet.Login{Version: packet.V5, ClientID: clientID}}
	opts.Properties.ReceiveMaximum = prefetch
	opts.Properties.SessionExpiry = packet.Seconds{Value: math.MaxUint32, Set: clientID != ""}
	opts.OnMessage = func(c *mqttclient.Conn, p *packet.Packet) {
		id := p.ID
		ack := func() error {
			c.Ack(id)
			return c.Err()
		}
		select {
		case deliveries <- delivery{body: string(p.Payload), redelivered: p.Dup, ack: ack}:
		case <-c.Done():
		}
	}
	conn, err := mqttclient.Dial(ctx, address, opts)
	if err != nil {
		return nil, err
	}
	return &mqttConn{conn, deliveries}, nil
}

// endMQTTSessions discards the stored sessions of the flows' subscribers.
func (t *traffic) endMQTTSessions(ctx context.Context) error {
	for _, f := range t.flows {
		if f.topic {
			login := packet.Login{Version: packet.V5, ClientID: f.subscriber(overMQTT), CleanStart: true}
			c, err := mqttclient.Dial(ctx, t.ports.MQTT, mqttclient.Options{Login: login})
			if err != nil {
				return fmt.Errorf("end the session %s: %w", login.ClientID, err)
			}
			c.Disconnect()
		}
	}
	return nil
}

func (c *mqttConn) disconnect() {
	if abruptly() {
		c.Close()
	} else {
		c.Disconnect()
	}
}

func (c *mqttConn) send(_ context.Context, f *flow, payloads []payload) error {
	p := &packet.Packet{Type: packet.Publish, Topic: mqttName(f.destination()), QoS: 1, Properties: packet.Properties{IsText: true}}
	last := len(payloads) - 1
	for _, l := range payloads[:last] {
		p.Payload = []byte(l.body())
		c.Post(p)
	}
	p.Payload = []byte(payloads[last].body())
	return c.Request(p)
}

func (c *mqttConn) subscribe(_ context.Context, from openwire.Destination, _ string) error {
	return c.Subscribe(mqttName(from))
}

func (c *mqttConn) receive(ctx context.Context) (delivery, error) {
	select {
	case d := <-c.deliveries:
		return d, nil
	case <-c.Done():
		return delivery{}, c.Err()
	case <-ctx.Done():
		return delivery{}, ctx.Err()
	}
}

func mqttName(d openwire.Destination) string {
	name := strings.ReplaceAll(d.Name, ".", "/")
	if d.IsQueue() {
		return "$queue/" + name
	}
	return name
}
