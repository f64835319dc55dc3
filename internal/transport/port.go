package transport

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/throttle"
)

// acceptRetry is the pause after a failed accept, as when file handles have run out.
const acceptRetry = 100 * time.Millisecond

// A Quota bounds a number of connections. The zero value has no bound.
type Quota struct {
	Limit   int
	Setting string // that raises Limit
	used    atomic.Int64
}

func (q *Quota) take() bool {
	used := q.used.Add(1)
	if q.Limit > 0 && used > int64(q.Limit) {
		q.release()
		return false
	}
	return true
}

func (q *Quota) release() { q.used.Add(-1) }

// A Port is a listener that keeps to its connection limits, and speaks TLS if asked.
type Port struct {
	net.Listener
	Endpoint config.Endpoint

	tls        *tls.Config
	verified   verifiedConns
	own, total *Quota
	url        string
	log        logrus.FieldLogger
	faults     throttle.Log
	closings   throttle.Log
}

// NewPort takes over a listener. secure may be nil; total is shared with other ports.
func NewPort(l net.Listener, e config.Endpoint, secure *tls.Config, total *Quota, log logrus.FieldLogger) *Port {
	p := &Port{
		Listener: l, Endpoint: e,
		own: &Quota{Limit: e.MaxConnections.Count(), Setting: "the listener's max_connections"}, total: total,
		url:      scheme(e.Protocol, secure != nil) + "://" + publishedAddress(l.Addr(), e.Published, log),
		log:      log.WithField("listener", e.Name),
		closings: throttle.Log{Burst: 50},
	}
	p.tls = p.verified.track(secure)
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

// URL returns the address that clients use, such as "tcp://127.0.0.1:61616".
func (p *Port) URL() string { return p.url }

// Accept returns the next connection that the limits allow. It fails only once the port is closed.
func (p *Port) Accept() (net.Conn, error) {
	for {
		conn, err := p.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err != nil {
			p.faults.Warn(p.log, "cannot accept a connection", logrus.Fields{"error": err})
			time.Sleep(acceptRetry)
			continue
		}
		if spent := p.admit(); spent != nil {
			p.faults.Warn(p.log, "refusing a connection: the limit is reached; close some or raise "+spent.Setting,
				logrus.Fields{"address": conn.RemoteAddr().String(), "limit": spent.Limit})
			_ = conn.Close()
			continue
		}
		conn = &countedConn{Conn: p.applyWriteTimeout(conn), port: p}
		if p.tls != nil {
			conn = tls.Server(conn, p.tls)
		}
		return conn, nil
	}
}

// admit counts a connection, or returns the quota that forbids it.
func (p *Port) admit() (spent *Quota) {
	taken := p.own.take()
	if !taken {
		return p.own
	}
	taken = p.total.take()
	if !taken {
		p.own.release()
		return p.total
	}
	return nil
}

// A countedConn gives its place in the quotas back when it is closed.
type countedConn struct {
	net.Conn
	port   *Port
	closed sync.Once
}

func (c *countedConn) Close() error {
	c.closed.Do(func() {
		c.port.own.release()
		c.port.total.release()
	})
	if c.port.tls != nil {
		c.port.verified.remove(c)
	}
	return c.Conn.Close()
}
