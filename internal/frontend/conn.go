package frontend

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/transport"
)

// A Conn is one connection, with a reader and a writer goroutine. Its methods are
// for the reader, unless they say otherwise.
type Conn struct {
	// These are fixed once it runs.
	ctx      context.Context
	server   *Server         // nil if this broker dialled
	port     *transport.Port // likewise
	protocol *Protocol
	stream   *transport.Conn
	outbox   *broker.Outbox
	writer   Writer

	successor atomic.Pointer[Successor]
	keepAlive keepAlive

	// The reader owns these.
	work      *broker.Deferred
	handler   Handler
	timeLimit *time.Timer
	client    *broker.Connection // nil before the login and after the logout
	principal *auth.Principal
	onLogout  func()
}

// Dialled returns a connection that this broker has opened to another. The caller closes stream after Run.
func Dialled(ctx context.Context, b *broker.Broker, stream *transport.Conn) *Conn {
	return newConn(ctx, b, stream, &Protocol{})
}

func newConn(ctx context.Context, b *broker.Broker, stream *transport.Conn, protocol *Protocol) *Conn {
	c := &Conn{ctx: ctx, protocol: protocol, stream: stream, work: b.NewDeferred()}
	c.writer = Writer{c: c, work: b.NewDeferred(), woken: make(chan struct{}, 1)}
	c.outbox = broker.NewOutbox(c.writer.wake, c.interrupt)
	if protocol.NeverBlocks && stream.CanTryWrite() {
		c.outbox.WriteNow = c.writer.writeNow
	}
	c.keepAlive.init(c)
	return c
}

// Run serves the connection with h until it ends, and returns why it did.
func (c *Conn) Run(h Handler) (cause error) {
	c.handler, c.writer.handler = h, h
	defer context.AfterFunc(c.ctx, c.stop)()
	writerEnded := make(chan bool, 1)
	go func() { writerEnded <- c.writer.run() }()

	c.end(c.readLoop())
	wroteLast := <-writerEnded
	c.keepAlive.stop()
	cause = c.outbox.Err()
	if s := c.currentSuccessor(); s != nil {
		s.Close(cause)
		c.work.Flush()
	}
	if wroteLast {
		c.linger(cause)
	}
	return cause
}

func (c *Conn) readLoop() error {
	for {
		if err := c.handler.ReadAndHandle(); err != nil {
			return err
		}
		if c.client != nil {
			c.client.ReleaseFrame()
		}
	}
}

// Read is the source of the handler's frame reader. That calls it only when every
// buffered frame has been handled, which is the moment to wake the writers.
func (c *Conn) Read(p []byte) (int, error) {
	c.work.Finish()
	if s := c.currentSuccessor(); s != nil {
		s.Flush()
	}
	c.keepAlive.beginRead()
	defer c.keepAlive.endRead()
	return c.stream.Read(p)
}

// ReserveFrame waits until the memory budget lets the client's next frame be read. Only large
// frames need ask. Before the login it reserves nothing, so the handler must keep those frames small.
func (c *Conn) ReserveFrame(size int) error {
	if c.client == nil {
		return nil
	}
	return c.client.ReserveFrame(size)
}

// Context ends when the broker stops.
func (c *Conn) Context() context.Context { return c.ctx }

// Port returns the port that the client has connected to.
func (c *Conn) Port() *transport.Port { return c.port }

// Stream returns what carries the connection. It is not for reading or writing.
func (c *Conn) Stream() *transport.Conn { return c.stream }

// Logger returns the log of the server that the client has connected to. Any goroutine may call it.
func (c *Conn) Logger() logrus.FieldLogger {
	return c.server.Logger.WithField("address", c.stream.RemoteAddr().String())
}

// Work returns the reader's Deferred.
func (c *Conn) Work() *broker.Deferred { return c.work }

// Writer returns what Append may use.
func (c *Conn) Writer() *Writer { return &c.writer }

// Send queues a frame for Append, behind the deliveries made so far. If the frame
// has a Size method, that many bytes count against the limit on unread replies.
func (c *Conn) Send(frame any) { c.Reply(c.work, frame, nil) }

// Post is Send for any goroutine, and wakes the writer at once.
func (c *Conn) Post(frame any) { c.Reply(nil, frame, nil) }

// Reply is Send, in any goroutine's Deferred, for the frame that reports the outcome of a command.
// An unknown outcome ends the connection instead: the change may have been stored, so
// the client must not be told that it failed. A nil frame is not sent.
func (c *Conn) Reply(work *broker.Deferred, frame any, outcome error) {
	switch {
	case outcome != nil && errors.Is(outcome, broker.ErrUnknownOutcome):
		c.outbox.Abort(outcome)
	case frame == nil:
	case outcome != nil:
		c.outbox.Send(work, frame, sizeOf(frame)+len(outcome.Error()))
	default:
		c.outbox.Send(work, frame, sizeOf(frame))
	}
}

func sizeOf(frame any) int {
	if sized, ok := frame.(interface{ Size() int }); ok {
		return sized.Size()
	}
	return 0
}

// ReplyFirst is Reply for a command whose deliveries must not come before its reply. The
// frame takes its place now, and is not appended until the returned function has been
// given the outcome. That may wait for no more than a commit.
func (c *Conn) ReplyFirst(frame any) broker.Reply {
	held := &heldReply{frame: frame, ready: make(chan struct{})}
	c.outbox.Send(c.work, held, sizeOf(frame))
	return func(work *broker.Deferred, outcome error) {
		c.Reply(work, nil, outcome)
		close(held.ready)
	}
}

// A Successor is a Handler that takes a connection over, as a bridge does. It
// opens its own connections to the broker, and logs its own end.
type Successor interface {
	Handler
	// Flush is called before the reader waits, and by the writer after each batch.
	Flush()
	// Stop is called, on another goroutine, as the broker stops. The
	// reader goes on, and the connection has a second to end by itself.
	Stop()
	// Close is called last, once the writer has ended.
	Close(cause error)
}

// HandOver has s read the next frame, and append all that is queued from now on.
func (c *Conn) HandOver(s Successor) {
	c.handler = s
	c.successor.Store(&s)
	c.Send(&handOver{s})
}

// Outbox returns the outbox, for a Successor's connections to the broker.
func (c *Conn) Outbox() *broker.Outbox { return c.outbox }

func (c *Conn) currentSuccessor() Successor {
	if s := c.successor.Load(); s != nil {
		return *s
	}
	return nil
}
