package admin

import (
	"net/http"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/auth"
)

// UsePermissionsOf lets a messaging client's login browse the queues that the clients' realm lets it read. Call it before Serve.
func (s *Server) UsePermissionsOf(clients *auth.Realm) { s.clients = clients }

// permissionsOf returns nil unless p could log in to the broker itself. A login that only this
// port knows may share a name or a group with a client's, and must not get that one's rights.
func (s *Server) permissionsOf(rules *rules, p *auth.Principal) broker.Guard {
	isClient := !rules.ownLogins && !rules.ownJAAS && !rules.isOwnUser(p) && !p.IsGuest()
	if s.clients == nil || !rules.guardsMessages || !isClient {
		return nil
	}
	return auth.Visitor{Realm: s.clients, User: p}
}

// browseRoutes only matches requests, by the same rules as the mux that serves them.
var browseRoutes = func() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle(api.BrowseRoute, http.NotFoundHandler())
	mux.Handle(api.ExportRoute, http.NotFoundHandler())
	mux.Handle(api.TraceRoute, http.NotFoundHandler())
	return mux
}()

// isBrowse checks the prefix too: a mux matches a path once it is cleaned, but Jolokia is chosen by the path as it came.
func isBrowse(r *http.Request) bool {
	_, route := browseRoutes.Handler(r)
	if route == api.TraceRoute {
		return r.URL.Path == api.TracePath
	}
	return (route == api.BrowseRoute || route == api.ExportRoute) && strings.HasPrefix(r.URL.Path, api.Prefix+"/queues/")
}
