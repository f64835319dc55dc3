package transport

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/throttle"
)

// acceptRetry is the pause after a failed accept, as when file handles have run out.
const acceptRetry = 100 * time.Millisecond

// A Port is a listener that keeps to its connection limits, and speaks TLS if asked.
type Port struct {
	settings atomic.Pointer[settings]
	tls      *tls.Config
	verified verifiedConns
	open     *xsync.MapOf[*countedConn, struct{}]
	own      Quota
	total    *Quota
	refused  atomic.Int64
	logger   logrus.FieldLogger
	faults   throttle.Log
	closings throttle.Log

	// mu guards the fields below.
	mu       sync.Mutex
	listener net.Listener
	resumed  chan struct{} // nil unless it is suspended
	closed   bool
}

// NewPort takes over a listener. secure may be nil; total is shared with other ports.
func NewPort(l net.Listener, e config.Endpoint, secure *tls.Config, total *Quota, log logrus.FieldLogger) *Port {
	p := &Port{listener: l, open: xsync.NewMapOf[*countedConn, struct{}](), total: total, logger: log, closings: throttle.Log{Burst: 50}}
	p.tls = p.verified.track(secure)
	p.Reconfigure(e)
	return p
}

func scheme(p config.Protocol, secure bool) string {
	switch {
	case p == config.ProtocolOpenWire && secure:
		return "ssl"
	case p == config.ProtocolOpenWire:
		return "tcp"
	case !secure:
		return string(p)
	case p == config.ProtocolWebSocket, p == config.ProtocolHTTP:
		return string(p) + "s"
	}
	return string(p) + "+ssl"
}

func (p *Port) currentListener() net.Listener {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.listener
}

// Addr implements net.Listener.
func (p *Port) Addr() net.Addr { return p.currentListener().Addr() }

// Close implements net.Listener.
func (p *Port) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.endSuspensionLocked()
	return p.listener.Close()
}

// IsClosed reports whether Close has been called.
func (p *Port) IsClosed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.closed
}

// Refused counts the connections that a limit has turned away.
func (p *Port) Refused() int64 { return p.refused.Load() }

// Accept returns the next connection that the limits allow. It fails only once the port is closed.
func (p *Port) Accept() (net.Conn, error) {
	for l := p.currentListener(); l != nil; {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			l = p.successorOf(l)
			continue
		}
		if err != nil {
			p.faults.Warn(p.log(), "cannot accept a connection", logrus.Fields{"error": err})
			time.Sleep(acceptRetry)
			continue
		}
		if reached := p.admit(); reached != nil {
			p.refused.Add(1)
			p.faults.Warn(p.log(), "refusing a connection: the limit is reached; close some or raise "+reached.setting,
				logrus.Fields{"address": conn.RemoteAddr().String(), "limit": reached.limit})
			_ = conn.Close()
			continue
		}
		counted := &countedConn{Conn: p.applyWriteTimeout(conn), port: p}
		p.open.Store(counted, struct{}{})
		if p.tls != nil {
			return tls.Server(counted, p.tls), nil
		}
		return counted, nil
	}
	return nil, net.ErrClosed
}

// admit counts a connection, or returns the bound that forbids it.
func (p *Port) admit() (reached *bound) {
	if reached = p.own.take(); reached != nil {
		return reached
	}
	if reached = p.total.take(); reached != nil {
		p.own.release()
	}
	return reached
}

// A countedConn gives its place in the quotas back when it is closed.
type countedConn struct {
	net.Conn
	port   *Port
	closed sync.Once
}

func (c *countedConn) Close() error {
	c.closed.Do(func() {
		c.port.open.Delete(c)
		c.port.own.release()
		c.port.total.release()
	})
	if c.port.tls != nil {
		c.port.verified.remove(c)
	}
	return c.Conn.Close()
}
