package admin

import (
	"errors"
	"net"
	"net/http"
	"strings"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/jolokia"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/transport"
)

// forbid turns a request away before it reaches its route.
func (s *Server) forbid(w http.ResponseWriter, r *http.Request, from service.Caller, reason string) {
	s.auditRefusal(r, from, reason)
	api.Refuse(w, http.StatusForbidden, reason)
}

func (s *Server) auditRefusal(r *http.Request, from service.Caller, reason string) {
	s.node.Audit.Record(audit.Event{
		Actor: from.Actor(), Action: "request", Object: auditedPath(r), Outcome: audit.Refused, Err: errors.New(reason),
	})
}

// auditedPath leaves out the rest of a Jolokia path, whose arguments may be a message's body or a password.
func auditedPath(r *http.Request) string {
	if strings.HasPrefix(r.URL.Path, jolokia.Prefix) {
		return jolokia.Prefix
	}
	return r.URL.Path
}

func (s *Server) auditHandshake(l net.Listener, conn net.Conn) {
	if port, ok := l.(*transport.Port); ok {
		port.AuditHandshake(s.node.Audit, conn)
	}
}

// loginFilesChanged follows a change that the realm has found by itself.
func (s *Server) loginFilesChanged(err error) {
	s.endRevoked()
	s.node.Audit.Record(audit.Reloaded("the HTTP port's login files", err))
}
