package loadtest

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/amqd/amqd/internal/mqttclient"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/internal/uri"
)

// startMQTTFlow has clean sessions of version 3.1.1, which Classic speaks too, publish and subscribe at QoS 1.
func startMQTTFlow(r *run) error {
	r.flow = newFlow(r)
	topic := strings.ReplaceAll(r.destination.Name, ".", "/")
	for i := range r.Consumers {
		c, err := r.connectMQTT(r.flow.newReceiver(i).check)
		if err != nil {
			return err
		}
		if err := c.Subscribe(topic); err != nil {
			return err
		}
	}
	for i := range r.Connections {
		c, err := r.connectMQTT(func([]byte) { r.faults.foreign.Add(1) })
		if err != nil {
			return err
		}
		p := &packet.Packet{Type: packet.Publish, Topic: topic, QoS: 1, Payload: bytes.Clone(r.flow.body)}
		r.flow.addWorker(i, p.Payload, func() error {
			c.Post(p) // the flow's window bounds what is queued
			return context.Cause(r.ctx)
		})
	}
	return nil
}

// connectMQTT opens a connection whose loss, or a refusal on it, fails the run.
func (r *run) connectMQTT(receive func(body []byte)) (*mqttclient.Conn, error) {
	opts := mqttclient.Options{
		Login: packet.Login{Version: packet.V311, CleanStart: true, User: r.User, Password: r.Password},
		OnMessage: func(c *mqttclient.Conn, p *packet.Packet) {
			if p.QoS > 0 {
				c.Ack(p.ID)
			}
			receive(p.Payload)
		},
	}
	var c *mqttclient.Conn
	err := errors.New("no broker to load; give its HOST:PORT")
	for _, address := range uri.Alternatives(r.Brokers[0]) {
		c, err = mqttclient.Dial(r.ctx, strings.TrimPrefix(strings.TrimPrefix(address, "tcp://"), "mqtt://"), opts)
		if err == nil {
			r.mqttConnections = append(r.mqttConnections, c)
			r.watch(c.Done(), c.Err)
			break
		}
	}
	return c, err
}
