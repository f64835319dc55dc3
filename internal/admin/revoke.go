package admin

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/auth"
)

var errRevoked = fmt.Errorf("%w: the user has lost a right that it had when the request began", service.ErrForbidden)

// stillAdmits reports whether a caller has kept its rights. p is nil if no login was asked of it.
// One that only browses by its permissions needs no other access, and the browse asks for those again.
func (s *Server) stillAdmits(was service.Caller, p *auth.Principal, onlyBrowses bool) bool {
	if p == nil {
		return s.realm.Open()
	}
	now, admitted := s.rules.Load().rightsOf(was, p)
	lostRight := was.Admin && !now.Admin || was.Reader && !now.Reader
	lostRight = lostRight || was.Permissions != nil && s.permissionsOf(s.rules.Load(), p) == nil
	return (admitted || onlyBrowses) && p.Admitted() == nil && !lostRight
}

// requests holds those that are under way, since a backup or a purge may take an hour.
type requests struct {
	mu     sync.Mutex
	checks map[*context.CancelCauseFunc]func() bool
}

// track returns a context that endRevoked ends once stillAllowed is false. Call done after the request.
func (rs *requests) track(ctx context.Context, stillAllowed func() bool) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.checks == nil {
		rs.checks = map[*context.CancelCauseFunc]func() bool{}
	}
	rs.checks[&cancel] = stillAllowed
	return ctx, func() {
		cancel(nil)
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.checks, &cancel)
	}
}

func (rs *requests) endRevoked() {
	rs.mu.Lock()
	checks := maps.Clone(rs.checks)
	rs.mu.Unlock()
	for cancel, stillAllowed := range checks {
		if !stillAllowed() {
			(*cancel)(errRevoked)
		}
	}
}
