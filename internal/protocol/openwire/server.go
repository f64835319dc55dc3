// Package openwire puts a broker on the network: ports, TLS, logins, and the
// OpenWire protocol on each connection.
//
// A connection has one reader and one writer goroutine. Whatever it sends, or
// fails to read, costs that connection alone. Other protocols share the ports
// and the logins, and bring their own Handler.
package openwire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/openwire"
)

// A Handler serves one connection until it or ctx ends. Any TLS handshake is
// done, and the server closes netConn afterwards.
type Handler func(ctx context.Context, s *Server, p *Port, netConn net.Conn)

// Options are what a Server works with.
type Options struct {
	Broker  *broker.Broker
	Realm   *auth.Realm
	Audit   *audit.Trail
	Logger  logrus.FieldLogger
	Version string // of amqd, as told to clients
	STOMP   Handler
	Bridges BridgeHost
}

// A Server serves one broker on any number of ports.
type Server struct {
	Options
	faults throttle.Log
}

// New returns a server that has no port yet.
func New(opts Options) *Server {
	return &Server{Options: opts, faults: throttle.Log{Burst: 50}}
}

// Serve serves an OpenWire, STOMP or auto port until ctx ends. It closes the
// port, and returns once the last of its connections has ended.
func (s *Server) Serve(ctx context.Context, p *Port) {
	context.AfterFunc(ctx, func() { _ = p.Close() })
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		netConn, err := p.Accept()
		if err != nil {
			return
		}
		connections.Go(func() { s.serve(ctx, p, netConn) })
	}
}

func (s *Server) serve(ctx context.Context, p *Port, netConn net.Conn) {
	defer func() { _ = netConn.Close() }()
	protocol, stream, err := identify(ctx, p, netConn)
	switch {
	case err != nil:
		p.AuditHandshake(s.Audit, netConn)
		s.Fault(p, netConn, err)
	case protocol == config.ProtocolOpenWire:
		s.serveOpenWire(ctx, p, stream)
	case s.STOMP != nil:
		s.STOMP(ctx, s, p, stream)
	}
}

// identify completes any TLS handshake, and finds out what the client speaks.
func identify(ctx context.Context, p *Port, netConn net.Conn) (config.Protocol, net.Conn, error) {
	secure, _ := netConn.(*tls.Conn)
	if secure == nil && p.Endpoint.Protocol != config.ProtocolAuto {
		return p.Endpoint.Protocol, netConn, nil
	}
	defer p.handshake(ctx, netConn)()
	if secure != nil {
		if err := secure.Handshake(); err != nil {
			return "", nil, fmt.Errorf("TLS handshake: %w", err)
		}
	}
	if p.Endpoint.Protocol != config.ProtocolAuto {
		return p.Endpoint.Protocol, netConn, nil
	}
	peeked := &peekedConn{Conn: netConn, first: make([]byte, 1)}
	if _, err := io.ReadFull(netConn, peeked.first); err != nil {
		return "", nil, err
	}
	// OpenWire starts with the size of a small frame, and STOMP with text.
	if peeked.first[0] == 0 {
		return config.ProtocolOpenWire, peeked, nil
	}
	return config.ProtocolSTOMP, peeked, nil
}

// peekedConn gives back the bytes that were read to tell the protocol.
type peekedConn struct {
	net.Conn
	first []byte
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.first)
	c.first = c.first[n:]
	return n, nil
}

// TLSState returns the outcome of a connection's handshake, or nil if it has no TLS.
func TLSState(netConn net.Conn) *tls.ConnectionState {
	switch c := netConn.(type) {
	case *peekedConn:
		return TLSState(c.Conn)
	case *tls.Conn:
		return new(c.ConnectionState())
	}
	return nil
}

// Fault logs why a connection ended badly, at a bounded rate. A client that
// merely hung up is no fault: health checks do nothing else.
func (s *Server) Fault(p *Port, netConn net.Conn, err error) {
	fields := logrus.Fields{"listener": p.Endpoint.Name, "address": netConn.RemoteAddr().String(), "error": err}
	if isHangUp(err) {
		s.Logger.WithFields(fields).Debug("a client hung up")
		return
	}
	s.faults.Warn(s.Logger, "closing a connection", fields)
}

func isHangUp(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "read" || op.Op == "write") {
		return !op.Timeout()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, io.ErrClosedPipe)
}

// A LoginRequest describes a client, of any protocol, that asks to log in.
type LoginRequest struct {
	Port          *Port
	Protocol      string               // as the audit trail names it
	RemoteAddress string               // host:port
	TLS           *tls.ConnectionState // nil without TLS
	Info          *openwire.ConnectionInfo
	Outbox        *broker.Outbox
	FromBroker    bool
}

// Admit logs a client in and connects it to the broker. A wrong login is
// answered slowly, with auth.ErrLogin.
func (s *Server) Admit(ctx context.Context, work *broker.Deferred, a LoginRequest) (*broker.Connection, *auth.Principal, error) {
	work.Flush() // either step may wait
	principal, err := s.Realm.Login(ctx, a.Info.UserName, a.Info.Password, a.TLS, a.RemoteAddress)
	var login broker.Login = principal
	if err == nil && a.FromBroker {
		login = bridgeLogin{principal}
		err = principal.AllowBridge()
	}
	s.Audit.Record(auth.LoginEvent(audit.Actor{Address: a.RemoteAddress, Protocol: a.Protocol}, a.Port.URL(), principal, err))
	if err != nil {
		return nil, nil, err
	}
	info := *a.Info
	info.UserName = principal.Name()
	c, err := s.Broker.Connect(work, broker.ConnectOptions{
		Info:          &info,
		Outbox:        a.Outbox,
		Guard:         principal,
		Login:         login,
		Protocol:      a.Protocol,
		RemoteAddress: "tcp://" + a.RemoteAddress,
		ListenerURL:   a.Port.URL(),
		FromBroker:    a.FromBroker,
		MaxFrameSize:  a.Port.Endpoint.MaxFrameSize.Bytes(),
		TakeOver:      a.Port.Endpoint.LinkStealing,
	})
	if err != nil {
		return nil, nil, err
	}
	return c, principal, nil
}

// longAgo, as a deadline, interrupts a read or a write.
var longAgo = time.Unix(1, 0)
