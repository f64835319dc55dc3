// Package mqttclient is as much of an MQTT client as the load test, the benchmarks and the soak need.
//
// Packets are written in the order of the calls, and those that are queued while a write is under way
// share the next. The queue has no bound, so the caller must limit what it has in flight. The client
// knows only QoS 0 and 1, has no keep-alive, and does not reconnect.
package mqttclient

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

// Options describe one connection.
type Options struct {
	packet.Login
	Properties packet.Properties // of the CONNECT
	// OnMessage is called on the reader's goroutine. Its packet is valid until it returns.
	OnMessage func(*Conn, *packet.Packet)
}

// A Conn is a connection that has logged in. It is safe for concurrent use, but only one call at a time may wait for an answer.
type Conn struct {
	socket   net.Conn
	version  packet.Version
	ctx      context.Context // ends with the connection
	end      context.CancelCauseFunc
	answered chan struct{} // by the packet that is awaited
	wake     chan struct{} // for the writer
	working  sync.WaitGroup

	mu      sync.Mutex // guards the rest
	pending []byte
	lastID  uint16
	awaited uint16 // the packet id of an answer, or zero for a CONNACK
}

// Dial connects over TCP and logs in. The connection lasts no longer than ctx.
func Dial(ctx context.Context, address string, opts Options) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return New(ctx, socket, opts)
}

// New is Dial for a socket that is open already. It closes the socket if the login fails.
func New(ctx context.Context, socket net.Conn, opts Options) (*Conn, error) {
	c := &Conn{socket: socket, version: opts.Version, answered: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
	c.ctx, c.end = context.WithCancelCause(ctx)
	c.working.Go(func() { c.end(c.read(opts.OnMessage)) })
	c.working.Go(func() { c.end(c.write()) })
	context.AfterFunc(c.ctx, func() { _ = socket.Close() }) // the cause is known already
	if err := c.Request(&packet.Packet{Type: packet.Connect, Login: &opts.Login, Properties: opts.Properties}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Done is closed when the connection has ended: by a failure, a refusal, its context or Close.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns why the connection has ended, or nil.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Close hangs up without a DISCONNECT, and drops what is still queued. OnMessage must not call it.
func (c *Conn) Close() {
	c.end(net.ErrClosed)
	c.working.Wait()
}

// Disconnect is Close once the broker has read all that was queued, and has hung up.
func (c *Conn) Disconnect() {
	c.Post(&packet.Packet{Type: packet.Disconnect})
	<-c.Done()
	c.Close()
}

// Post queues a packet, and gives it a packet id if it needs a new one.
func (c *Conn) Post(p *packet.Packet) { c.queue(p, false) }

// Request is Post that waits for the answer. A broker acknowledges messages in order, so a PUBACK confirms the earlier ones too.
func (c *Conn) Request(p *packet.Packet) error {
	c.queue(p, true)
	select {
	case <-c.answered:
		return nil
	case <-c.Done():
		return c.Err()
	}
}

// Subscribe subscribes to a filter at QoS 1.
func (c *Conn) Subscribe(filter string) error {
	return c.Request(&packet.Packet{Type: packet.Subscribe, Filters: []packet.Filter{{Text: filter, Options: 1}}})
}

// Unsubscribe ends a subscription, if there is one.
func (c *Conn) Unsubscribe(filter string) error {
	return c.Request(&packet.Packet{Type: packet.Unsubscribe, Filters: []packet.Filter{{Text: filter}}})
}

// Ack queues the PUBACK of a message.
func (c *Conn) Ack(id uint16) { c.Post(&packet.Packet{Type: packet.Puback, ID: id}) }

func (c *Conn) queue(p *packet.Packet, await bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.QoS > 0 || len(p.Filters) > 0 {
		c.lastID = max(c.lastID+1, 1)
		p.ID = c.lastID
	}
	if await {
		c.awaited = p.ID
	}
	c.pending = p.Append(c.pending, c.version)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Conn) write() error {
	var writing []byte
	for {
		select {
		case <-c.wake:
		case <-c.Done():
			return nil
		}
		c.mu.Lock()
		writing, c.pending = c.pending, writing[:0]
		c.mu.Unlock()
		if _, err := c.socket.Write(writing); err != nil {
			return err
		}
	}
}

func (c *Conn) read(onMessage func(*Conn, *packet.Packet)) error {
	reader := packet.NewReader(c.socket)
	reader.Version = c.version
	for {
		p, err := reader.Read()
		if err != nil {
			return err
		}
		for _, reason := range p.Reasons {
			p.Reason = max(p.Reason, reason)
		}
		switch {
		case p.Reason.Failed():
			return fmt.Errorf("the broker's %v has the reason code %#x: %s", p.Type, uint8(p.Reason), p.Properties.ReasonString)
		case p.Type == packet.Publish:
			onMessage(c, p)
		case c.takeAwaited(p.ID):
			c.answered <- struct{}{}
		}
	}
}

func (c *Conn) takeAwaited(id uint16) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id != c.awaited {
		return false
	}
	c.awaited = 0
	return true
}
