package openwire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

const (
	// anonymousFrameSize bounds frames until the client has logged in.
	anonymousFrameSize = 256 << 10
	// closeTimeout is how long a connection that ends may take to write its last frames.
	closeTimeout = time.Second
	// refusalDelay is how long the socket stays open after a wrong login, as in Classic.
	// An end of the stream would reach the client's ExceptionListener before the refusal.
	refusalDelay = 2 * time.Second
)

// The causes of an orderly end.
var (
	errClientClosed = errors.New("the client said goodbye")
	errStopping     = errors.New("the broker is stopping")
	errHandOver     = errors.New("a duplex bridge takes the socket over")
)

// A conn is one OpenWire connection. Its reader's goroutine owns the
// fields; other goroutines reach it through the outbox.
type conn struct {
	ctx       context.Context
	server    *Server
	port      *Port
	netConn   net.Conn
	socket    *socket // nil unless netConn is plain TCP
	reader    *openwire.Reader
	work      *broker.Deferred
	outbox    *broker.Outbox
	keepAlive keepAlive

	// These are fixed by the handshake.
	format   openwire.Format
	provider openwire.Provider
	jakarta  bool // the client's JMS classes are in jakarta.jms

	client     *broker.Connection // nil before the login and after the logout
	principal  *auth.Principal
	noResponse broker.Reply // gets the outcome of the commands that want no response
	bridging   bridging
	acks       ackStream
}

func (s *Server) serveOpenWire(ctx context.Context, p *Port, netConn net.Conn) {
	c := &conn{ctx: ctx, server: s, port: p, netConn: netConn, socket: newSocket(netConn), work: s.Broker.NewDeferred()}
	c.reader = openwire.NewReader(c)
	c.noResponse = c.reportFailure
	if err := c.handshake(); err != nil {
		s.Fault(p, netConn, err)
		return
	}
	w := newWriter(c)
	c.outbox = broker.NewOutbox(w.wake, func(error) {
		_ = netConn.SetReadDeadline(longAgo)
		_ = netConn.SetWriteDeadline(time.Now().Add(closeTimeout))
		w.wake()
	})
	if c.socket != nil {
		c.outbox.WriteNow = w.writeNow
	}
	go w.run()
	stopKeepAlive := c.startKeepAlive()
	defer stopKeepAlive()
	cancelInterrupt := context.AfterFunc(ctx, c.interrupt)
	defer cancelInterrupt()

	c.outbox.Send(c.work, &openwire.BrokerInfo{BrokerID: s.Broker.ID(), BrokerName: s.Broker.Name(), BrokerURL: p.URL()}, 0)
	stopped := c.readLoop()
	c.end(stopped)
	wroteReason := <-w.ended
	cause := c.outbox.Err()
	if errors.Is(cause, errHandOver) {
		_ = netConn.SetDeadline(time.Time{})
		c.bridging.takeOver(c, w.encoder)
		return
	}
	if wroteReason && errors.Is(stopped, auth.ErrLogin) {
		awaitClose(netConn, refusalDelay)
	} else if wroteReason {
		linger(netConn)
	}
	if isFault(cause) {
		s.Fault(p, netConn, cause)
	}
}

// handshake reads first and announces the result, which suits every release of the client.
func (c *conn) handshake() error {
	defer c.port.handshake(c.ctx, c.netConn)()
	info, err := c.reader.Handshake()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("no OpenWire handshake came within %v", c.port.Endpoint.HandshakeTimeout)
	} else if err != nil {
		return err
	}
	theirs, err := info.Format()
	if err != nil {
		return err
	}
	if c.format, err = openwire.Negotiate(offer(c.port.Endpoint), theirs); err != nil {
		return err
	}
	c.provider = info.Provider()
	c.jakarta = usesJakarta(c.provider)
	c.reader.SetFormat(c.format)
	c.reader.SetLimit(anonymousFrameSize)
	c.reader.ReuseAcks()
	c.reader.BeforeLargeFrame(c.reserveFrame)
	agreed := openwire.NewWireFormatInfo(c.format, openwire.Provider{Name: "amqd", Version: c.server.Version})
	_, err = c.netConn.Write(openwire.AppendHandshake(nil, agreed))
	return err
}

func offer(e config.Endpoint) openwire.Format {
	w := e.WireFormat
	return openwire.Format{
		Version: w.Version, Tight: *w.TightEncoding, Cache: *w.Cache, CacheSize: w.CacheSize,
		StackTrace: *w.StackTraces, TCPNoDelay: *w.TCPNoDelay, MaxFrameSize: e.MaxFrameSize.Bytes(),
		MaxInactivity: *w.MaxInactivity, InitialDelay: *w.InitialDelay,
	}
}

// Read is the frame reader's source. It is called only when every buffered
// frame has been handled, which is the moment to wake the writers.
func (c *conn) Read(p []byte) (int, error) {
	c.work.Finish()
	c.keepAlive.reads.Add(1)
	defer c.keepAlive.reads.Add(1)
	if c.socket == nil {
		return c.netConn.Read(p)
	}
	if n := c.readAcks(p); n > 0 {
		return n, nil
	}
	return c.socket.read(p)
}

// readLoop handles commands until there is cause to stop.
func (c *conn) readLoop() error {
	for {
		command, err := c.reader.Read()
		if err != nil {
			return err
		}
		c.noteCommand(command)
		if c.client != nil {
			c.client.NoteCommand(command)
		}
		if err := c.handle(command); err != nil {
			return err
		}
		if c.client != nil {
			c.client.ReleaseFrame()
		}
	}
}

func (c *conn) reserveFrame(size int) error {
	if c.client == nil {
		return nil // anonymousFrameSize bounds it
	}
	return c.client.ReserveFrame(size)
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

// end closes the outbox and the client's connection to the broker.
func (c *conn) end(cause error) {
	if c.ctx.Err() != nil {
		cause = errStopping
	}
	if errors.Is(cause, errStopping) || errors.Is(cause, auth.ErrLogin) || errors.Is(cause, errHandOver) {
		c.finishReplies(cause)
	}
	c.outbox.Abort(cause)
	c.bridging.end()
	c.logout(broker.UnknownDelivered)
	c.work.Flush()
}

// finishReplies lets the client hear the outcome of every command that was read.
func (c *conn) finishReplies(cause error) {
	last := func(work *broker.Deferred, _ error) { c.outbox.Send(work, &closeMarker{cause: cause}, 0) }
	if c.client == nil {
		last(c.work, nil)
	} else {
		c.client.Sync(last)
	}
	c.work.Flush()
	select {
	case <-c.outbox.Done():
	case <-time.After(closeTimeout):
	}
}

// linger waits for the client to close. Closing over unread input would reset
// the connection, and the client might lose what it was last told.
func linger(netConn net.Conn) {
	if CloseWrite(netConn) == nil {
		awaitClose(netConn, closeTimeout)
	}
}

func awaitClose(netConn net.Conn, timeout time.Duration) {
	_ = netConn.SetReadDeadline(time.Now().Add(timeout))
	_, _ = io.Copy(io.Discard, netConn)
}

// isFault reports whether the cause of a connection's end should be reported to operator and client.
func isFault(cause error) bool {
	orderly := [...]error{errClientClosed, errStopping, errHandOver, broker.ErrReplaced, broker.ErrUnknownOutcome, auth.ErrLogin}
	for _, expected := range orderly {
		if errors.Is(cause, expected) {
			return false
		}
	}
	return true
}
