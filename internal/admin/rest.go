package admin

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/protocol/rest"
)

// restRules are the settings of REST messaging.
type restRules struct {
	on          bool
	groups      []string
	maxBodySize int64
	maxRequests int
}

func newRESTRules(c config.Config) restRules {
	r := restRules{
		on: c.HTTP.RESTMessaging, groups: c.HTTP.RESTGroups,
		maxBodySize: maxImportBytes,
		maxRequests: (c.Limits.HTTPConnections.Count() + 1) / 2, // so that waiting consumers cannot keep operators out
	}
	for _, limit := range []config.Size{c.HTTP.RESTMaxBodySize, c.Limits.FrameSize} {
		if limit.Bytes() > 0 {
			r.maxBodySize = min(r.maxBodySize, limit.Bytes())
		}
	}
	return r
}

// mayMessage reports whether the port lets p through to REST messaging. The broker then asks
// for the same login and applies its permissions, so a client of the broker gains nothing here.
func (rules *rules) mayMessage(p *auth.Principal) bool {
	isClient := !rules.ownLogins && !rules.ownJAAS && !rules.isOwnUser(p)
	return isClient || slices.ContainsFunc(rules.adminGroups, p.InGroup) || slices.ContainsFunc(rules.rest.groups, p.InGroup)
}

// serveREST answers a caller who has logged in. p is nil if no login was asked of it.
func (s *Server) serveREST(w http.ResponseWriter, r *http.Request, caller service.Caller, p *auth.Principal) {
	allowed := func() bool {
		if p == nil {
			return s.realm.Open()
		}
		return p.Admitted() == nil && s.rules.Load().mayMessage(p)
	}
	settings := s.rules.Load().rest
	if !settings.on {
		api.Refuse(w, http.StatusNotFound, "REST messaging is off; set http.rest_messaging to serve it")
		return
	}
	if !allowed() {
		s.forbid(w, r, caller, fmt.Sprintf("user %q is in none of http.admin_groups and http.rest_groups", caller.User))
		return
	}
	inst, err := s.node.Active()
	if err == nil {
		ctx, done := s.requests.track(r.Context(), allowed)
		defer done()
		direct := w
		if timed, ok := w.(deadlineWriter); ok {
			direct = timed.Unwrap()
		}
		err = inst.REST.Serve(direct, r.WithContext(ctx), rest.Options{User: caller.User, MaxBodySize: settings.maxBodySize, MaxRequests: settings.maxRequests})
	}
	if err != nil {
		refuseREST(w, err)
	}
}

func refuseREST(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, broker.ErrUnknownOutcome):
		panic(http.ErrAbortHandler) // the message may have been stored, so the client must not be told that it failed
	case errors.Is(err, auth.ErrLogin):
		api.Refuse(w, http.StatusForbidden, "REST messaging needs the login of a messaging client: "+err.Error())
	case errors.Is(err, broker.ErrDenied):
		api.Refuse(w, http.StatusForbidden, err.Error())
	case errors.Is(err, broker.ErrInvalidSelector):
		api.Refuse(w, http.StatusBadRequest, err.Error())
	case errors.Is(err, broker.ErrTooManyDestinations):
		api.Refuse(w, http.StatusConflict, err.Error())
	case errors.Is(err, rest.ErrBusy):
		api.Refuse(w, http.StatusTooManyRequests, err.Error())
	case errors.Is(err, auth.ErrUnavailable):
		api.Refuse(w, http.StatusServiceUnavailable, err.Error())
	default:
		api.WriteError(w, err)
	}
}
