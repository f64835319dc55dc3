// Package transport brings clients' bytes to the front end: ports, their quotas, TLS and WebSocket.
//
// A connection that it hands over is within the limits, has finished its TLS and
// WebSocket handshakes, and looks the same whatever carries it. The package knows no
// messaging protocol and no broker.
package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"
)

// batchPause is the longest that a read waits for more to arrive, while reads are batched.
const batchPause = time.Millisecond

// A Conn is a stream over TCP, TLS or WebSocket. One goroutine may read it while
// another writes, and any may set its deadlines.
type Conn struct {
	net.Conn
	socket    *socket    // nil unless it is plain TCP
	webSocket *webSocket // nil unless it is one

	// The reader owns these.
	prefix   []byte // read ahead to tell the protocol
	batching bool
	filled   bool // the last batched read filled its buffer, so more may be waiting
}

// NewConn takes over a connection whose TLS handshake, if it has one, is done.
func NewConn(conn net.Conn) *Conn { return &Conn{Conn: conn, socket: newSocket(conn)} }

// Prefix returns the first bytes that the client of an auto port has sent, at least one. Read returns them too.
func (c *Conn) Prefix() []byte { return c.prefix }

func (c *Conn) readPrefix() error {
	prefix := make([]byte, 8)
	n, err := io.ReadAtLeast(c.Conn, prefix, 1)
	c.prefix = prefix[:n]
	return err
}

// TLS returns the outcome of the handshake, or nil without TLS.
func (c *Conn) TLS() *tls.ConnectionState {
	if secure, ok := c.Conn.(*tls.Conn); ok {
		return new(secure.ConnectionState())
	}
	return nil
}

// Read reads a WebSocket's messages as one stream.
func (c *Conn) Read(p []byte) (int, error) {
	switch {
	case len(c.prefix) > 0:
		n := copy(p, c.prefix)
		c.prefix = c.prefix[n:]
		return n, nil
	case c.webSocket != nil:
		return c.webSocket.read(p)
	case c.socket == nil:
		return c.Conn.Read(p)
	case c.batching:
		if n := c.readBatch(p); n > 0 {
			return n, nil
		}
		c.SetBatching(false)
	}
	return c.socket.read(p)
}

// SetBatching has reads wait a moment and take what has come, in place of waking for
// each arrival. It ends by itself at a pause that brings nothing. Only plain TCP can do it.
func (c *Conn) SetBatching(on bool) {
	if on != c.batching && c.socket != nil {
		done := c.socket.setBatching(on)
		c.batching, c.filled = on && done, false
	}
}

// Batching reports whether reads are batched.
func (c *Conn) Batching() bool { return c.batching }

func (c *Conn) readBatch(p []byte) (n int) {
	if c.filled {
		n = c.socket.tryRead(p)
	}
	if n == 0 {
		time.Sleep(batchPause)
		n = c.socket.tryRead(p)
	}
	c.filled = n == len(p)
	return n
}

// Write sends p to a WebSocket as one message, or as a part of the one that has begun.
func (c *Conn) Write(p []byte) (int, error) {
	if c.webSocket != nil {
		return c.webSocket.write(p)
	}
	return c.Conn.Write(p)
}

// CanTryWrite reports whether TryWrite can ever take anything.
func (c *Conn) CanTryWrite() bool { return c.socket != nil }

// TryWrite never blocks, and returns how much the socket took. A later Write meets any error.
func (c *Conn) TryWrite(p []byte) int {
	if c.socket == nil || len(p) == 0 {
		return 0
	}
	return c.socket.tryWrite(p)
}

// CloseGracefully lets the client read all that was written, and waits until it
// closes or the deadline passes. Closing over unread input would reset the
// connection, and the client might lose what it was last told.
func (c *Conn) CloseGracefully() {
	if c.webSocket != nil {
		c.webSocket.close()
		return
	}
	if err := closeWrite(c.Conn); err == nil {
		c.AwaitClose()
	}
}

// AwaitClose discards what arrives until the client closes or the deadline passes.
func (c *Conn) AwaitClose() {
	c.SetBatching(false)
	_, _ = io.Copy(io.Discard, c)
}

func closeWrite(conn net.Conn) error {
	if c, ok := unwrap(conn).(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}

// unwrap returns the connection under this package's own wrappers.
func unwrap(conn net.Conn) net.Conn {
	switch c := conn.(type) {
	case *countedConn:
		return unwrap(c.Conn)
	case *timedConn:
		return unwrap(c.Conn)
	}
	return conn
}

// IsHangUp reports whether err says only that the other side has gone.
func IsHangUp(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "read" || op.Op == "write") {
		return !op.Timeout()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, io.ErrClosedPipe)
}
