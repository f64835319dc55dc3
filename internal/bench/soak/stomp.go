package soak

import (
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/coder/websocket"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/internal/stompclient"
	"github.com/amqd/amqd/openwire"
)

// A stompConn is a STOMP connection, over TCP or a WebSocket.
type stompConn struct {
	*stompclient.Conn
	deliveries chan delivery // roomy, so that no receipt waits behind them
}

func dialSTOMP(ctx context.Context, address, clientID string) (*stompConn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return openSTOMP(ctx, socket, clientID)
}

func dialWebSocket(ctx context.Context, address, clientID string) (*stompConn, error) {
	ws, _, err := websocket.Dial(ctx, "ws://"+address, &websocket.DialOptions{Subprotocols: []string{"v12.stomp"}})
	if err != nil {
		return nil, err
	}
	return openSTOMP(ctx, webSocketConn{websocket.NetConn(ctx, ws, websocket.MessageText), ws}, clientID)
}

// A webSocketConn closes without the closing handshake, as a client that crashes does.
type webSocketConn struct {
	net.Conn
	ws *websocket.Conn
}

func (c webSocketConn) Close() error { return c.ws.CloseNow() }

// openSTOMP logs in. The connection lasts no longer than ctx.
func openSTOMP(ctx context.Context, socket net.Conn, clientID string) (*stompConn, error) {
	deliveries := make(chan delivery, 2*prefetch)
	onMessage := func(c *stompclient.Conn, f *frame.Frame) {
		id := strings.Clone(f.Get("ack"))
		ack := func() error {
			c.Post("ACK", "id", id)
			return c.Err()
		}
		select {
		case deliveries <- delivery{body: string(f.Body), redelivered: f.Get("redelivered") == "true", ack: ack}:
		case <-c.Done():
		}
	}
	conn, err := stompclient.New(ctx, socket, stompclient.Options{ClientID: clientID, OnMessage: onMessage})
	if err != nil {
		return nil, err
	}
	return &stompConn{conn, deliveries}, nil
}

func (c *stompConn) disconnect() {
	if !abruptly() {
		_ = c.Request("DISCONNECT") // an ack that is lost shows as a repeat
	}
	c.Close()
}

func (c *stompConn) send(_ context.Context, f *flow, payloads []payload) error {
	headers := []string{"destination", stompName(f.destination()), "persistent", strconv.FormatBool(!f.transient)}
	last := len(payloads) - 1
	for _, l := range payloads[:last] {
		c.SendText(l.body(), headers...)
	}
	return c.SendTextAndWait(payloads[last].body(), headers...)
}

func (c *stompConn) subscribe(_ context.Context, from openwire.Destination, durable string) error {
	headers := []string{"id", "1", "destination", stompName(from), "ack", "client-individual"}
	headers = append(headers, "activemq.prefetchSize", strconv.Itoa(prefetch))
	if durable != "" {
		headers = append(headers, "activemq.subscriptionName", durable)
	}
	return c.Request("SUBSCRIBE", headers...)
}

func (c *stompConn) receive(ctx context.Context) (delivery, error) {
	select {
	case d := <-c.deliveries:
		return d, nil
	case <-c.Done():
		return delivery{}, c.Err()
	case <-ctx.Done():
		return delivery{}, ctx.Err()
	}
}

func stompName(d openwire.Destination) string {
	if d.IsTopic() {
		return "/topic/" + d.Name
	}
	return "/queue/" + d.Name
}
