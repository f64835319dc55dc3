// Package stompclient is as much of a STOMP 1.2 client as the load test and the soak need.
//
// Frames are written in the order of the calls, and those that are queued while a write is under way
// share the next. The queue has no bound, so the caller must limit what it has in flight. The client
// has no heartbeats, and does not reconnect.
package stompclient

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
)

// Options describe one connection.
type Options struct {
	User, Password string
	ClientID       string
	// OnMessage is called on the reader's goroutine. Its frame is valid until it returns.
	OnMessage func(*Conn, *frame.Frame)
}

// A Conn is a connection that has logged in. Its methods take headers as names and values in turn.
// It is safe for concurrent use, but only one call at a time may wait for an answer.
type Conn struct {
	socket   net.Conn
	ctx      context.Context // ends with the connection
	end      context.CancelCauseFunc
	answered chan struct{} // by CONNECTED or RECEIPT
	wake     chan struct{} // for the writer
	working  sync.WaitGroup

	mu      sync.Mutex // guards pending
	pending frame.Builder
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
	c := &Conn{socket: socket, answered: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
	c.ctx, c.end = context.WithCancelCause(ctx)
	c.working.Go(func() { c.end(c.read(opts.OnMessage)) })
	c.working.Go(func() { c.end(c.write()) })
	c.working.Go(func() {
		<-c.ctx.Done()
		_ = socket.Close() // the cause is known already
	})
	login := []string{"accept-version", "1.2", "host", "localhost"}
	if opts.User != "" {
		login = append(login, "login", opts.User, "passcode", opts.Password)
	}
	if opts.ClientID != "" {
		login = append(login, "client-id", opts.ClientID)
	}
	if err := c.Request("CONNECT", login...); err != nil {
		c.Close()
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending.Version = frame.V12 // CONNECT is never escaped
	return c, nil
}

// Done is closed when the connection has ended: by a failure, an ERROR frame, its context or Close.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns why the connection has ended, or nil.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Close hangs up without a DISCONNECT, and drops what is still queued. OnMessage must not call it.
func (c *Conn) Close() {
	c.end(net.ErrClosed)
	c.working.Wait()
}

// Post queues a frame that has no body.
func (c *Conn) Post(command string, headers ...string) { c.queueText(command, "", headers) }

// Request is Post that waits for the receipt, and so for all that the broker sent before it.
func (c *Conn) Request(command string, headers ...string) error {
	return c.requestText(command, "", headers)
}

// SendBytes queues a SEND with a content-length, which makes it a bytes message.
func (c *Conn) SendBytes(body []byte, headers ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beginLocked("SEND", headers)
	c.pending.EndBytes(body)
}

// SendText queues a SEND of a text message.
func (c *Conn) SendText(body string, headers ...string) { c.queueText("SEND", body, headers) }

// SendTextAndWait is SendText that waits for the receipt, which confirms the earlier sends too.
func (c *Conn) SendTextAndWait(body string, headers ...string) error {
	return c.requestText("SEND", body, headers)
}

func (c *Conn) requestText(command, body string, headers []string) error {
	c.queueText(command, body, slices.Concat(headers, []string{"receipt", command}))
	select {
	case <-c.answered:
		return nil
	case <-c.Done():
		return c.Err()
	}
}

func (c *Conn) queueText(command, body string, headers []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beginLocked(command, headers)
	c.pending.EndText(body)
}

// beginLocked also wakes the writer, which gets mu only once the frame is whole.
func (c *Conn) beginLocked(command string, headers []string) {
	c.pending.Begin(command)
	for header := range slices.Chunk(headers, 2) {
		c.pending.Header(header[0], header[1])
	}
	signal(c.wake)
}

func (c *Conn) write() error {
	var spare []byte
	for {
		select {
		case <-c.wake:
		case <-c.Done():
			return nil
		}
		c.mu.Lock()
		spare, c.pending.Bytes = c.pending.Bytes, spare[:0]
		c.mu.Unlock()
		if len(spare) == 0 {
			continue // the last write took the frame that woke this one
		}
		if _, err := c.socket.Write(spare); err != nil {
			return err
		}
	}
}

func (c *Conn) read(onMessage func(*Conn, *frame.Frame)) error {
	reader := frame.NewReader(c.socket)
	reader.Version = frame.V12
	for {
		f, err := reader.Read()
		if err != nil {
			return fmt.Errorf("read STOMP from %s: %w", c.socket.RemoteAddr(), err)
		}
		switch f.Command {
		case "MESSAGE":
			onMessage(c, f)
		case "ERROR":
			return fmt.Errorf("%s reported: %.500q", c.socket.RemoteAddr(), f.Get("message"))
		default:
			signal(c.answered)
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
