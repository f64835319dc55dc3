package soak

import (
	"context"
	"errors"
	"net"

	"github.com/Azure/go-amqp"

	"github.com/amqd/amqd/openwire"
)

// An amqpConn is an AMQP connection with one session.
type amqpConn struct {
	socket   net.Conn
	conn     *amqp.Conn
	session  *amqp.Session
	sender   *amqp.Sender // nil before the first send
	receiver *amqp.Receiver
}

func dialAMQP(ctx context.Context, address, clientID string) (*amqpConn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &amqpConn{socket: socket}
	c.conn, err = amqp.NewConn(ctx, socket, &amqp.ConnOptions{ContainerID: clientID, SASLType: amqp.SASLTypeAnonymous()})
	if err == nil {
		c.session, err = c.conn.NewSession(ctx, nil)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return c, nil
}

func (c *amqpConn) disconnect() {
	if abruptly() {
		_ = c.socket.Close()
	}
	_ = c.conn.Close() // an ack that is lost shows as a repeat
}

func (c *amqpConn) send(ctx context.Context, f *flow, payloads []payload) (err error) {
	if c.sender == nil {
		if c.sender, err = c.session.NewSender(ctx, f.destination().String(), nil); err != nil {
			return err
		}
	}
	receipts := make([]amqp.SendReceipt, len(payloads))
	for i, l := range payloads { // all at once, to share a sync
		m := &amqp.Message{Header: &amqp.MessageHeader{Durable: !f.transient, Priority: 4}, Value: l.body()}
		if receipts[i], err = c.sender.SendWithReceipt(ctx, m, nil); err != nil {
			return err
		}
	}
	for _, receipt := range receipts {
		state, err := receipt.Wait(ctx)
		if _, accepted := state.(*amqp.StateAccepted); !accepted {
			return errors.Join(errors.New("a message was not accepted"), err)
		}
	}
	return nil
}

func (c *amqpConn) subscribe(ctx context.Context, from openwire.Destination, durable string) (err error) {
	opts := &amqp.ReceiverOptions{Credit: prefetch, Name: durable}
	if durable != "" {
		opts.SourceDurability = amqp.DurabilityUnsettledState
	}
	c.receiver, err = c.session.NewReceiver(ctx, from.String(), opts)
	return err
}

func (c *amqpConn) receive(ctx context.Context) (delivery, error) {
	m, err := c.receiver.Receive(ctx, nil)
	if err != nil {
		return delivery{}, err
	}
	body, _ := m.Value.(string) // anything else counts as damaged
	ack := func() error { return c.receiver.AcceptMessage(context.WithoutCancel(ctx), m) }
	return delivery{body: body, redelivered: m.Header != nil && m.Header.DeliveryCount > 0, ack: ack}, nil
}
