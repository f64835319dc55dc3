package transport

import (
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

// timedWriteBytes is Classic's socket buffer. Under a write time-out it is both
// the send buffer and the most that one timed write may take.
const timedWriteBytes = 64 << 10

var errWriteTimeout = errors.New("the client has stopped reading for longer than the listener's write_timeout")

// WithWriteTimeout returns a connection whose writes fail with cause once it has taken no data
// for timeout, unless that is zero. It goes under TLS and WebSocket, so that their own writes count too.
func WithWriteTimeout(conn net.Conn, timeout time.Duration, cause error) net.Conn {
	if timeout <= 0 {
		return conn
	}
	return &timedConn{Conn: conn, timeout: timeout, cause: cause}
}

type timedConn struct {
	net.Conn
	timeout  time.Duration
	cause    error
	timedOut atomic.Bool
}

// Write uses a timer, since a deadline could undo the one by which the connection is ended.
func (c *timedConn) Write(p []byte) (written int, err error) {
	if c.timedOut.Load() {
		return 0, c.cause
	}
	timer := time.AfterFunc(c.timeout, c.timeOut)
	defer timer.Stop()
	for piece := range slices.Chunk(p, timedWriteBytes) {
		n, err := c.Conn.Write(piece)
		written += n
		if c.timedOut.Load() {
			return written, c.cause
		}
		if err != nil {
			return written, err
		}
		timer.Reset(c.timeout)
	}
	return written, nil
}

func (c *timedConn) timeOut() {
	c.timedOut.Store(true)
	_ = c.SetWriteDeadline(time.Now())
}

// applyWriteTimeout also limits the send buffer. The system's own grows to megabytes,
// which would hide a client that has stopped reading, and fail a slow one.
func (p *Port) applyWriteTimeout(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok && p.Endpoint().WriteTimeout > 0 {
		_ = tcp.SetWriteBuffer(timedWriteBytes) // a broken socket fails its next call
	}
	return WithWriteTimeout(conn, p.Endpoint().WriteTimeout, errWriteTimeout)
}
