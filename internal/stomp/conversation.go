// Package stomp lets STOMP 1.0, 1.1 and 1.2 clients use a broker, in Classic's dialect.
//
// Frames become the calls that OpenWire commands become, so logins, limits and
// policies are the same for both. A connection has one reader and one writer
// goroutine. A frame that cannot be read costs its connection; a command that
// is refused costs only an ERROR frame, as in Classic.
package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/server"
	"github.com/amqd/amqd/internal/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

const (
	// anonymousFrameSize bounds the frame that comes before the login.
	anonymousFrameSize = 64 << 10
	// partingTime is how long a connection that ends may take over each of its last steps.
	partingTime = time.Second
	// farewellTime replaces it after DISCONNECT, as the client may still be working through its messages.
	farewellTime = 30 * time.Second
)

// The causes of an orderly end.
var (
	errGoodbye  = errors.New("the client said goodbye")
	errStopping = errors.New("the broker is stopping")
)

var errSilent = errors.New("the client was silent")

// longAgo, as a deadline, interrupts a read or a write.
var longAgo = time.Unix(1, 0)

// Serve is the [server.Handler] for STOMP, over TCP or WebSocket as the port says.
func Serve(ctx context.Context, s *server.Server, p *server.Port, conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(p.Endpoint.HandshakeTimeout))
	var link transport = stream{conn}
	if p.Endpoint.Protocol == config.ProtocolWebSocket {
		var err error
		if link, err = upgrade(ctx, conn, p.Endpoint.AllowedOrigins, s.Realm.Open()); err != nil {
			if errors.Is(err, errOrigin) {
				p.AuditRefusal(s.Audit, conn, err)
			}
			s.Fault(p, conn, err)
			return
		}
	}
	c := &conversation{ctx: ctx, server: s, port: p, conn: conn, link: link, turn: s.Broker.NewDeferred()}
	if cause := c.run(); isFault(cause) {
		s.Fault(p, conn, cause)
	}
}

// A conversation is one STOMP connection. Its reader's goroutine owns the
// fields, but for those that say otherwise.
type conversation struct {
	// These are fixed at the start.
	ctx    context.Context
	server *server.Server
	port   *server.Port
	conn   net.Conn // for its deadlines
	link   transport
	outbox *broker.Outbox

	turn     *broker.Deferred
	reader   *frame.Reader
	patience time.Duration // for a silent client; zero is without end
	readAt   int64         // when the frame in hand arrived, in epoch milliseconds
	replies  replies

	// These are set by the login.
	client    *broker.Connection
	principal *auth.Principal
	producer  openwire.ProducerID

	serial       int64 // numbers the consumers and transactions
	sent         int64
	lastNamed    namedDestination
	properties   map[string]any // scratch space
	transactions map[string]*transaction

	// mu guards what the writer shares. Its holder may call the broker, so a
	// broker.Reply must not take it.
	mu            sync.Mutex
	subscriptions subscriptions
	temporaries   temporaries
}

// run holds the conversation, and returns why it ended.
func (c *conversation) run() error {
	c.reader = frame.NewReader(c)
	c.reader.Limit, c.reader.Reserve = anonymousFrameSize, c.reserveFrame
	w := newWriter(c)
	c.outbox = broker.NewOutbox(w.wake, func(error) { _ = c.conn.SetDeadline(longAgo) })
	c.replies.init(c.outbox, c.turn)
	defer context.AfterFunc(c.ctx, c.interrupt)()

	var writing sync.WaitGroup
	writing.Go(w.run)
	c.end(c.listen())
	writing.Wait()
	cause := c.outbox.Err()
	_ = c.conn.SetDeadline(partingDeadline(cause))
	if c.ctx.Err() != nil {
		_ = c.conn.SetDeadline(partingDeadline(errStopping))
	}
	w.explain(cause)
	c.link.hangUp(w.finished)
	return cause
}

// Read is the frame reader's source. It is called only when every buffered
// frame has been handled, which is the moment to wake the writers.
func (c *conversation) Read(p []byte) (int, error) {
	c.turn.Flush()
	if c.patience > 0 {
		_ = c.conn.SetReadDeadline(time.Now().Add(c.patience))
	}
	// A deadline that was meant to interrupt may have been replaced since.
	if c.ctx.Err() != nil {
		return 0, errStopping
	} else if err := c.outbox.Err(); err != nil {
		return 0, err
	}
	n, err := c.link.Read(p)
	c.readAt = time.Now().UnixMilli()
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
	case c.client == nil:
		err = fmt.Errorf("%w: no CONNECT came within %v", errSilent, c.port.Endpoint.HandshakeTimeout)
	default:
		err = fmt.Errorf("%w for %v, though it promised heart-beats", errSilent, c.patience)
	}
	return n, err
}

// listen handles frames until there is cause to stop.
func (c *conversation) listen() error {
	for {
		f, err := c.reader.Read()
		if err != nil {
			return err
		}
		c.replies.begin(f)
		handle := commands[f.Command]
		switch isLogin := f.Command == "CONNECT" || f.Command == "STOMP"; {
		case isLogin && c.client == nil:
			if err := c.connect(f); err != nil {
				return err
			}
		case isLogin:
			return errors.New("the client is connected already")
		case handle == nil && f.Command != "DISCONNECT":
			return fmt.Errorf("%.40q is no command of a STOMP client", f.Command)
		case c.client == nil:
			return fmt.Errorf("%s came before CONNECT", f.Command)
		case handle == nil:
			return errGoodbye
		default:
			c.replies.finish(c.client, handle(c, f))
			c.client.ReleaseFrame()
		}
	}
}

// reserveFrame takes a frame that does not state its size for one of medium size, and then for the largest.
func (c *conversation) reserveFrame(buffer, stated int) error {
	switch {
	case c.client == nil:
		return nil // anonymousFrameSize bounds it
	case stated > 0:
		return c.client.ReserveFrame(stated)
	case buffer <= broker.MediumFrameBytes:
		return c.client.ReserveFrame(broker.MediumFrameBytes)
	}
	return c.client.ReserveFrame(int(min(cmp.Or(c.reader.Limit, math.MaxInt32), math.MaxInt32)))
}

// commands are what a client may do between CONNECT and DISCONNECT.
var commands = map[string]func(*conversation, *frame.Frame) error{
	"SEND":        (*conversation).send,
	"SUBSCRIBE":   (*conversation).subscribe,
	"SUB":         (*conversation).subscribe,
	"UNSUBSCRIBE": (*conversation).unsubscribe,
	"UNSUB":       (*conversation).unsubscribe,
	"ACK":         (*conversation).ack,
	"NACK":        (*conversation).nack,
	"BEGIN":       (*conversation).begin,
	"COMMIT":      (*conversation).commit,
	"ABORT":       (*conversation).abort,
}

// interrupt stops the reader as the broker stops, even one that waits for space.
func (c *conversation) interrupt() {
	_ = c.conn.SetReadDeadline(longAgo)
	select {
	case <-c.outbox.Done():
	case <-time.After(partingTime):
		c.outbox.Abort(errStopping)
	}
}

// end leaves the broker, and has the writer stop once the client has heard the
// outcome of every frame that was read.
func (c *conversation) end(cause error) {
	if c.ctx.Err() != nil {
		cause = errStopping
	}
	c.mu.Lock()
	lastDelivered := c.subscriptions.removeAll()
	c.mu.Unlock()

	last := c.replies.claim()
	last.ends = cause
	speak := func(work *broker.Deferred, err error) {
		if err != nil {
			c.outbox.Abort(err)
		}
		c.replies.send(work, last)
		_ = c.conn.SetWriteDeadline(partingDeadline(cause))
	}
	// A client that leaves in good order has its held-back sends carried out first.
	orderly := errors.Is(cause, errGoodbye) || errors.Is(cause, io.EOF)
	if !orderly {
		last.err = cause
	}
	switch {
	case c.client == nil:
		speak(c.turn, nil)
	case orderly:
		c.client.Close(lastDelivered)
		c.client.Sync(speak)
	default:
		c.client.Sync(speak)
		c.client.Close(lastDelivered)
	}
	c.turn.Flush()
}

func partingDeadline(cause error) time.Time {
	if errors.Is(cause, errGoodbye) {
		return time.Now().Add(farewellTime)
	}
	return time.Now().Add(partingTime)
}

// isFault reports whether the cause of a connection's end is news to the operator.
func isFault(cause error) bool {
	for _, expected := range [...]error{errGoodbye, errStopping, broker.ErrReplaced, broker.ErrUnknownOutcome, auth.ErrLogin} {
		if errors.Is(cause, expected) {
			return false
		}
	}
	return true
}
