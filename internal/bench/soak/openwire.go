package soak

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A openWireConn is an OpenWire connection.
type openWireConn struct {
	*client.Conn
	socket   net.Conn
	consumer *client.Consumer
}

func dialOpenWire(ctx context.Context, address, clientID string) (*openWireConn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn, err := client.New(ctx, socket, client.Options{ClientID: clientID})
	return &openWireConn{Conn: conn, socket: socket}, err
}

func (c *openWireConn) disconnect() {
	if abruptly() {
		_ = c.socket.Close()
	}
	_ = c.Close() // an ack that is lost shows as a repeat
}

func (c *openWireConn) send(ctx context.Context, f *flow, payloads []payload) error {
	errs := make([]error, len(payloads))
	var sending sync.WaitGroup
	for i, l := range payloads { // side by side, to share a sync
		sending.Go(func() { errs[i] = c.Send(ctx, f.destination(), f.message(l)) })
	}
	sending.Wait()
	return errors.Join(errs...)
}

func (f *flow) message(l payload) *openwire.Message {
	m := client.NewText(l.body())
	m.Persistent = !f.transient
	properties := map[string]any{"number": l.number}
	if f.delay > 0 {
		properties["AMQ_SCHEDULED_DELAY"] = f.delay.Milliseconds()
	}
	if f.ttl > 0 {
		m.Expiration = time.Now().Add(f.ttl).UnixMilli()
	}
	_ = m.SetProperties(properties) // numbers cannot fail
	return m
}

func (c *openWireConn) subscribe(ctx context.Context, from openwire.Destination, durable string) (err error) {
	c.consumer, err = c.Consume(ctx, from, client.ConsumerOptions{Ack: client.IndividualAck, Prefetch: prefetch, Durable: durable})
	return err
}

func (c *openWireConn) receive(ctx context.Context) (delivery, error) {
	d, err := c.consumer.Receive(ctx)
	if err != nil {
		return delivery{}, err
	}
	body, err := d.Text()
	return delivery{body: body, redelivered: d.RedeliveryCounter > 0, ack: d.Ack}, err
}

func (c *openWireConn) browse(ctx context.Context, queue, selector string) (bodies []string, err error) {
	for m, err := range c.Browse(ctx, openwire.Queue(queue), selector) {
		if err != nil {
			return nil, err
		}
		body, err := m.Text()
		if err != nil {
			return nil, err
		}
		bodies = append(bodies, body)
	}
	return bodies, nil
}
