package loadtest

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/internal/stompclient"
	"github.com/amqd/amqd/internal/uri"
)

func startSTOMPFlow(r *run) error {
	r.flow = newFlow(r)
	queue := "/queue/" + r.destination.Name
	for i := range r.Consumers {
		c, err := r.connectSTOMP(r.flow.newReceiver(i).check)
		if err != nil {
			return err
		}
		if err := c.Request("SUBSCRIBE", "id", "1", "destination", queue, "ack", "client-individual"); err != nil {
			return err
		}
	}
	for i := range r.Connections {
		c, err := r.connectSTOMP(func([]byte) { r.faults.foreign.Add(1) })
		if err != nil {
			return err
		}
		body := bytes.Clone(r.flow.body)
		r.flow.addWorker(i, body, func() error {
			c.SendBytes(body, "destination", queue, "key", "val") // the flow's window bounds what is queued
			return context.Cause(r.ctx)
		})
	}
	return nil
}

// connectSTOMP opens a connection whose loss, or a refusal on it, fails the run. It acknowledges
// each message on its own.
func (r *run) connectSTOMP(receive func(body []byte)) (*stompclient.Conn, error) {
	onMessage := func(c *stompclient.Conn, f *frame.Frame) {
		// The ack goes first, for the run may end as soon as it has the last message.
		c.Post("ACK", "id", f.Get("ack"))
		receive(f.Body)
	}
	var c *stompclient.Conn
	err := errors.New("no broker to load; give its HOST:PORT")
	for _, address := range uri.Alternatives(r.Brokers[0]) {
		address = strings.TrimPrefix(strings.TrimPrefix(address, "tcp://"), "stomp://")
		c, err = stompclient.Dial(r.ctx, address, stompclient.Options{User: r.User, Password: r.Password, OnMessage: onMessage})
		if err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	r.stompConnections = append(r.stompConnections, c)
	r.watch(c.Done(), c.Err)
	return c, nil
}
