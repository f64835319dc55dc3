package openwire

import (
	"net"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
)

// timedBytes is Classic's socket buffer. Under a write time-out it is both the
// send buffer and the most that one write may take. The system's own buffer grows
// to megabytes, which would hide a client that has stopped, and fail a slow one.
const timedBytes = 64 << 10

func (p *Port) limitSendBuffer(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok && p.Endpoint.WriteTimeout > 0 {
		_ = tcp.SetWriteBuffer(timedBytes) // a broken socket fails its next call
	}
}

// Write keeps to the port's write time-out. It uses a timer, as the deadlines belong to the protocols.
func (c *countedConn) Write(p []byte) (written int, err error) {
	timeout := c.port.Endpoint.WriteTimeout
	if timeout <= 0 {
		return c.Conn.Write(p)
	}
	timer := time.AfterFunc(timeout, c.timeOut)
	defer timer.Stop()
	for piece := range slices.Chunk(p, timedBytes) {
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
		timer.Reset(timeout)
	}
	return written, nil
}

func (c *countedConn) timeOut() {
	c.port.faults.Warn(c.port.log, "closing a connection: the client has stopped reading for longer than the listener's write_timeout",
		logrus.Fields{"address": c.RemoteAddr().String(), "timeout": c.port.Endpoint.WriteTimeout})
	_ = c.Conn.Close()
}
