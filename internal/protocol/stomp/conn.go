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
	server "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

const (
	// anonymousFrameSize bounds the frame that comes before the login.
	anonymousFrameSize = 64 << 10
	// closeTimeout is how long a connection that ends may take over each of its last steps.
	closeTimeout = time.Second
	// disconnectTimeout replaces it after DISCONNECT, as the client may still be working through its messages.
	disconnectTimeout = 30 * time.Second
)

// The causes of an orderly end.
var (
	errClientClosed = errors.New("the client said goodbye")
	errStopping     = errors.New("the broker is stopping")
)

var errSilent = errors.New("the client was silent")

// longAgo, as a deadline, interrupts a read or a write.
var longAgo = time.Unix(1, 0)

// Serve is the [server.Handler] for STOMP, over TCP or WebSocket as the port says.
func Serve(ctx context.Context, s *server.Server, p *server.Port, netConn net.Conn) {
	_ = netConn.SetDeadline(time.Now().Add(p.Endpoint.HandshakeTimeout))
	var link transport = stream{netConn}
	if p.Endpoint.Protocol == config.ProtocolWebSocket {
		var err error
		if link, err = upgrade(ctx, netConn, p.Endpoint.AllowedOrigins, s.Realm.Open()); err != nil {
			if errors.Is(err, errOrigin) {
				p.AuditRefusal(s.Audit, netConn, err)
			}
			s.Fault(p, netConn, err)
			return
		}
	}
	c := &conn{ctx: ctx, server: s, port: p, netConn: netConn, link: link, work: s.Broker.NewDeferred()}
	if cause := c.run(); isFault(cause) {
		s.Fault(p, netConn, cause)
	}
}

// A conn is one STOMP connection. Its reader's goroutine owns the
// fields, but for those that say otherwise.
type conn struct {
	// These are fixed at the start.
	ctx     context.Context
	server  *server.Server
	port    *server.Port
	netConn net.Conn // for its deadlines
	link    transport
	outbox  *broker.Outbox

	work        *broker.Deferred
	reader      *frame.Reader
	readTimeout time.Duration // for a silent client; zero is none
	readAt      int64         // when the current frame arrived, in epoch milliseconds
	replies     replies

	// These are set by the login.
	client   *broker.Connection
	producer openwire.ProducerID

	serial       int64 // numbers the consumers and transactions
	sent         int64
	lastNamed    namedDestination
	properties   map[string]any // scratch space
	transactions map[string]*transaction

	// The writer shares these.
	subscriptions subscriptions
	temporaries   temporaries
}

// run serves the connection, and returns why it ended.
func (c *conn) run() error {
	c.reader = frame.NewReader(c)
	c.reader.Limit = anonymousFrameSize
	c.reader.Reserve = c.reserveFrame
	w := newWriter(c)
	c.outbox = broker.NewOutbox(w.wake, func(error) { _ = c.netConn.SetDeadline(longAgo) })
	c.replies.init(c.outbox, c.work)
	defer context.AfterFunc(c.ctx, c.interrupt)()

	var writing sync.WaitGroup
	writing.Go(w.run)
	c.end(c.readLoop())
	writing.Wait()
	cause := c.outbox.Err()
	_ = c.netConn.SetDeadline(closeDeadline(cause))
	if c.ctx.Err() != nil {
		_ = c.netConn.SetDeadline(closeDeadline(errStopping))
	}
	w.sendError(cause)
	c.link.shutdown(w.finished)
	return cause
}

// Read is the frame reader's source. It is called only when every buffered
// frame has been handled, which is the moment to wake the writers.
func (c *conn) Read(p []byte) (int, error) {
	c.work.Flush()
	if c.readTimeout > 0 {
		_ = c.netConn.SetReadDeadline(time.Now().Add(c.readTimeout))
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
		err = fmt.Errorf("%w for %v, though it promised heart-beats", errSilent, c.readTimeout)
	}
	return n, err
}

// readLoop handles frames until there is cause to stop.
func (c *conn) readLoop() error {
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
			return errClientClosed
		default:
			c.replies.finish(c.client, handle(c, f))
			c.client.ReleaseFrame()
		}
	}
}

// reserveFrame reserves memory for a large frame. If the frame states no size, it
// reserves a medium size first, and the limit once the frame outgrows that.
func (c *conn) reserveFrame(buffer, stated int) error {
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
var commands = map[string]func(*conn, *frame.Frame) error{
	"SEND":        (*conn).send,
	"SUBSCRIBE":   (*conn).subscribe,
	"SUB":         (*conn).subscribe,
	"UNSUBSCRIBE": (*conn).unsubscribe,
	"UNSUB":       (*conn).unsubscribe,
	"ACK":         (*conn).ack,
	"NACK":        (*conn).nack,
	"BEGIN":       (*conn).begin,
	"COMMIT":      (*conn).commit,
	"ABORT":       (*conn).abort,
}

// interrupt stops the reader as the broker stops, even one that waits for space.
func (c *conn) interrupt() {
	_ = c.netConn.SetReadDeadline(longAgo)
	select {
	case <-c.outbox.Done():
	case <-time.After(closeTimeout):
		c.outbox.Abort(errStopping)
	}
}

// end leaves the broker, and has the writer stop once the client has heard the
// outcome of every frame that was read.
func (c *conn) end(cause error) {
	if c.ctx.Err() != nil {
		cause = errStopping
	}
	last := c.replies.claim()
	last.closeCause = cause
	sendLast := func(work *broker.Deferred, err error) {
		if err != nil {
			c.outbox.Abort(err)
		}
		c.replies.send(work, last)
		_ = c.netConn.SetWriteDeadline(closeDeadline(cause))
	}
	// A client that leaves in good order has its blocked sends carried out first.
	orderly := errors.Is(cause, errClientClosed) || errors.Is(cause, io.EOF)
	if !orderly {
		last.err = cause
	}
	switch {
	case c.client == nil:
		sendLast(c.work, nil)
	case orderly:
		c.client.Close(broker.NoneDelivered)
		c.client.Sync(sendLast)
	default:
		c.client.Sync(sendLast)
		c.client.Close(broker.NoneDelivered)
	}
	c.work.Flush()
}

func closeDeadline(cause error) time.Time {
	if errors.Is(cause, errClientClosed) {
		return time.Now().Add(disconnectTimeout)
	}
	return time.Now().Add(closeTimeout)
}

// isFault reports whether the cause of a connection's end should be reported to the operator.
func isFault(cause error) bool {
	for _, expected := range [...]error{errClientClosed, errStopping, broker.ErrReplaced, broker.ErrUnknownOutcome, auth.ErrLogin} {
		if errors.Is(cause, expected) {
			return false
		}
	}
	return true
}
