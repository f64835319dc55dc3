package soak

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/coder/websocket"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

// A stompConn is a STOMP 1.2 connection, for one goroutine.
type stompConn struct {
	socket     net.Conn
	builder    frame.Builder
	answers    chan struct{} // CONNECTED or RECEIPT
	deliveries chan delivery // roomy, so that no answer waits behind them
	ctx        context.Context
	end        context.CancelCauseFunc
}

func dialSTOMP(ctx context.Context, address, clientID string) (*stompConn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return openSTOMP(ctx, socket, socket.Close, clientID)
}

func dialWebSocket(ctx context.Context, address, clientID string) (*stompConn, error) {
	ws, _, err := websocket.Dial(ctx, "ws://"+address, &websocket.DialOptions{Subprotocols: []string{"v12.stomp"}})
	if err != nil {
		return nil, err
	}
	return openSTOMP(ctx, websocket.NetConn(ctx, ws, websocket.MessageText), ws.CloseNow, clientID)
}

// openSTOMP logs in. The connection lasts no longer than ctx.
func openSTOMP(ctx context.Context, socket net.Conn, hangUp func() error, clientID string) (*stompConn, error) {
	c := &stompConn{socket: socket, answers: make(chan struct{}, 1), deliveries: make(chan delivery, 2*prefetch)}
	c.ctx, c.end = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { _ = hangUp() })
	go func() { c.end(c.read()) }()
	login := []string{"accept-version", "1.2", "host", "localhost"}
	if clientID != "" {
		login = append(login, "client-id", clientID)
	}
	err := c.request("CONNECT", "", login...)
	c.builder.Version = frame.V12 // CONNECT is never escaped
	return c, err
}

func (c *stompConn) read() error {
	reader := frame.NewReader(c.socket)
	reader.Version = frame.V12
	for c.ctx.Err() == nil {
		f, err := reader.Read()
		if err != nil {
			return err
		}
		switch f.Command {
		case "ERROR":
			return fmt.Errorf("the broker reported %q", f.Get("message"))
		case "MESSAGE":
			id := strings.Clone(f.Get("ack"))
			ack := func() error { return c.write("ACK", "", "id", id) }
			select {
			case c.deliveries <- delivery{body: string(f.Body), redelivered: f.Get("redelivered") == "true", ack: ack}:
			case <-c.ctx.Done():
			}
		default:
			c.answers <- struct{}{} // only one request waits at a time
		}
	}
	return nil
}

// write sends a frame, whose headers are names and values in turn.
func (c *stompConn) write(command, body string, headers ...string) error {
	c.builder.Bytes = c.builder.Bytes[:0]
	c.builder.Begin(command)
	for ; len(headers) > 0; headers = headers[2:] {
		c.builder.Header(headers[0], headers[1])
	}
	c.builder.EndText(body)
	_, err := c.socket.Write(c.builder.Bytes)
	return err
}

// request writes a frame and waits for its receipt, which also confirms all earlier sends.
func (c *stompConn) request(command, body string, headers ...string) error {
	if err := c.write(command, body, append(headers, "receipt", command)...); err != nil {
		return err
	}
	select {
	case <-c.answers:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

func (c *stompConn) leave() {
	if !abruptly() {
		_ = c.request("DISCONNECT", "") // an ack that is lost shows as a repeat
	}
	c.end(net.ErrClosed)
}

func (c *stompConn) send(_ context.Context, f *flow, letters []letter) error {
	for i, l := range letters {
		put := c.write
		if i == len(letters)-1 {
			put = c.request
		}
		if err := put("SEND", l.body(), "destination", stompName(f.destination()), "persistent", strconv.FormatBool(!f.transient)); err != nil {
			return err
		}
	}
	return nil
}

func (c *stompConn) subscribe(_ context.Context, from openwire.Destination, durable string) error {
	headers := []string{"id", "1", "destination", stompName(from), "ack", "client-individual", "activemq.prefetchSize", strconv.Itoa(prefetch)}
	if durable != "" {
		headers = append(headers, "activemq.subscriptionName", durable)
	}
	return c.request("SUBSCRIBE", "", headers...)
}

func (c *stompConn) receive(ctx context.Context) (delivery, error) {
	select {
	case d := <-c.deliveries:
		return d, nil
	case <-c.ctx.Done():
		return delivery{}, context.Cause(c.ctx)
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
