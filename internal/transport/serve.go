package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/config"
)

// A Service is what a port serves.
type Service struct {
	// Handle serves one connection, which is closed when it returns.
	Handle func(*Conn)
	Audit  *audit.Trail

	// These are for a WebSocket port.
	Subprotocols func() []string // in order of preference
	IsOpen       func() bool     // whether clients need no login
}

// Serve accepts connections until ctx ends. It closes the port, and returns once the last of them has ended.
func (p *Port) Serve(ctx context.Context, s Service) {
	if p.Endpoint().Protocol == config.ProtocolWebSocket {
		p.serveWebSockets(ctx, s)
		return
	}
	context.AfterFunc(ctx, func() { _ = p.Close() })
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		netConn, err := p.Accept()
		if err != nil {
			return
		}
		connections.Go(func() {
			defer func() { _ = netConn.Close() }()
			conn := NewConn(netConn)
			if err := p.handshake(ctx, conn); err != nil {
				p.AuditHandshake(s.Audit, netConn)
				p.LogClosing(netConn, err)
				return
			}
			s.Handle(conn)
		})
	}
}

// handshake completes any TLS handshake, and on an auto port waits for the client's first bytes.
func (p *Port) handshake(ctx context.Context, conn *Conn) error {
	_ = conn.SetDeadline(time.Now().Add(p.Endpoint().HandshakeTimeout))
	defer func() { _ = conn.SetDeadline(time.Time{}) }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := secureHandshake(conn.Conn); err != nil {
		return err
	}
	if p.Endpoint().Protocol == config.ProtocolAuto {
		return conn.readPrefix()
	}
	return nil
}

// secureHandshake completes conn's TLS handshake, if it has one. After that it returns the same result at once.
func secureHandshake(conn net.Conn) error {
	if secure, ok := conn.(*tls.Conn); ok {
		if err := secure.Handshake(); err != nil {
			return fmt.Errorf("TLS handshake: %w", err)
		}
	}
	return nil
}

// LogClosing logs why a connection has ended badly, at a bounded rate. A client that
// merely hung up is no fault: health checks do nothing else.
func (p *Port) LogClosing(conn net.Conn, cause error) {
	fields := logrus.Fields{"address": conn.RemoteAddr().String(), "error": cause}
	if IsHangUp(cause) {
		p.log().WithFields(fields).Debug("a client hung up")
		return
	}
	p.closings.Warn(p.log(), "closing a connection", fields)
}
