package transport

import (
	"crypto/tls"
	"maps"
	"net"
	"sync"

	"github.com/amqd/amqd/internal/audit"
)

// verifiedConns holds a port's TLS connections, each with the check that its
// handshake passed, so that a revoked certificate ends those that are open too.
type verifiedConns struct {
	mu     sync.Mutex
	checks map[net.Conn]func() error
}

// track returns a configuration that is secure, but remembers each connection.
func (v *verifiedConns) track(secure *tls.Config) *tls.Config {
	if secure == nil || secure.GetConfigForClient == nil {
		return secure
	}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		c, err := secure.GetConfigForClient(hello)
		if err != nil {
			return nil, err
		}
		c = c.Clone()
		c.VerifyConnection = func(state tls.ConnectionState) error {
			check := func() error {
				latest, err := secure.GetConfigForClient(hello)
				if err != nil {
					return err
				}
				return latest.VerifyConnection(state)
			}
			v.add(hello.Conn, check) // first, so that a reload at this moment cannot miss it
			return check()
		}
		return c, nil
	}}
}

func (v *verifiedConns) add(conn net.Conn, check func() error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.checks == nil {
		v.checks = map[net.Conn]func() error{}
	}
	v.checks[conn] = check
}

func (v *verifiedConns) remove(conn net.Conn) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.checks, conn)
}

// CloseUntrusted closes the connections whose certificate, or lack of one, the port would no longer accept.
func (p *Port) CloseUntrusted(trail *audit.Trail) {
	p.verified.mu.Lock()
	checks := maps.Clone(p.verified.checks)
	p.verified.mu.Unlock()
	for conn, check := range checks {
		if err := check(); err != nil {
			_ = conn.Close()
			trail.Record(audit.Event{Actor: p.actor(conn), Action: "stay connected", Object: p.URL(), Outcome: audit.Refused, Err: err})
		}
	}
}

// AuditHandshake records that a client was turned away in the TLS handshake, if
// it was. Call it once that handshake is over.
func (p *Port) AuditHandshake(trail *audit.Trail, conn net.Conn) {
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return
	}
	if err := secure.Handshake(); err != nil && !IsHangUp(err) {
		p.auditRefusal(trail, conn, err)
	}
}

// auditRefusal records that a client was turned away before it could log in.
func (p *Port) auditRefusal(trail *audit.Trail, conn net.Conn, cause error) {
	trail.Record(audit.Event{Actor: p.actor(conn), Action: "connect", Object: p.URL(), Outcome: audit.Refused, Err: cause})
}

func (p *Port) actor(conn net.Conn) audit.Actor {
	return audit.Actor{Address: conn.RemoteAddr().String(), Protocol: string(p.Endpoint().Protocol)}
}
