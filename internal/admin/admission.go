package admin

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/loopback"
	"github.com/amqd/amqd/internal/protocol/rest"
)

// rules are the settings of the HTTP port. They are never changed.
type rules struct {
	hosts              []string // patterns, in lower case
	adminGroups        []string
	viewerGroups       []string
	ownUsers           []config.User // http.users, who can log in nowhere else
	ownLogins          bool          // the logins of messaging clients do not apply
	ownJAAS            bool          // http.jaas may have users that the broker does not know
	remoteWithoutLogin bool
	pprof              bool
	rest               restRules
	guardsMessages     bool // the broker has permissions, which reading over HTTP must not get around
}

func newRules(c config.Config) *rules {
	c = config.WithDefaults(c)
	r := &rules{
		hosts:              []string{"localhost", "*.localhost"},
		adminGroups:        c.HTTP.AdminGroups,
		viewerGroups:       c.HTTP.ViewerGroups,
		ownUsers:           c.HTTP.Users,
		ownJAAS:            c.HTTP.JAAS != nil,
		remoteWithoutLogin: c.HTTP.AllowRemoteWithoutLogin,
		pprof:              c.HTTP.Pprof,
		rest:               newRESTRules(c),
		guardsMessages:     c.Security.Permissions != nil,
		ownLogins:          !config.TakesBrokerLogins(c.HTTP),
	}
	names := slices.Clone(c.HTTP.AllowedHosts)
	if own, err := os.Hostname(); err == nil {
		names = append(names, own)
	}
	for _, e := range config.Endpoints(c) {
		if e.Protocol == config.ProtocolHTTP {
			names = append(names, e.Address)
		}
	}
	for _, name := range names {
		r.hosts = append(r.hosts, hostName(strings.TrimSpace(name)))
	}
	return r
}

// hostName returns host[:port] in lower case, without its port, brackets or final dot.
func hostName(hostPort string) string {
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		hostPort = host
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(hostPort, "[]"), "."))
}

// admit returns who asks, or else answers: with a refusal, or with what needs no login.
func (s *Server) admit(w http.ResponseWriter, r *http.Request) (service.Caller, *auth.Principal, bool) {
	from := service.Caller{Address: r.RemoteAddr, Protocol: string(config.ProtocolHTTP), Via: relayedFrom(r).Node}
	rules := s.rules.Load()
	open := s.realm.Open()
	var refusal string
	switch {
	case open && !rules.remoteWithoutLogin && !loopback.IsAddress(r.RemoteAddr):
		refusal = "no user is configured, so only this machine is served; add a user, or set http.allow_remote_without_login"
	case open && !rules.remoteWithoutLogin && isForwarded(r):
		refusal = "no user is configured, so only this machine is served, and a proxy has forwarded this request; " +
			"add a user, or set http.allow_remote_without_login"
	case open && relayedFrom(r).NeedsLogin:
		refusal = "this node asks for a login, which the leader has no user to check; give all nodes the same settings"
	case !rules.allowsHost(r, open) && !relayedFrom(r).KnownHost:
		refusal = fmt.Sprintf("this broker does not answer to the host name %.100q; add it to http.allowed_hosts", hostName(r.Host))
	case isCrossSite(r, open):
		refusal = "requests from other sites' pages are refused"
	}
	if refusal != "" {
		s.forbid(w, r, from, refusal)
		return from, nil, false
	}
	if serve := s.withoutLogin(r, from); serve != nil {
		serve(w, r)
		return from, nil, false
	}
	if open {
		from.Admin, from.Reader = true, true
		return from, nil, true
	}
	if tokenOf(r) != "" {
		return s.admitSession(w, r, from)
	}

	user, password, given := r.BasicAuth()
	hasCertificate := r.TLS != nil && len(r.TLS.PeerCertificates) > 0
	if given || hasCertificate { // a browser always tries without a login first, which is no failure
		principal, err := s.realm.Login(r.Context(), user, password, r.TLS, r.RemoteAddr)
		s.node.Audit.Record(auth.LoginEvent(from.Actor(), auditedPath(r), principal, err))
		if err == nil {
			caller, admitted := rules.rightsOf(from, principal)
			caller.Permissions = s.permissionsOf(rules, principal)
			admitted = admitted || caller.Permissions != nil && isBrowse(r) || rest.Serves(r.URL.Path) // which has its own rule
			if !admitted {
				s.refuseUser(w, r, caller)
			}
			return caller, principal, admitted
		}
		s.refuseLogin(w, r, err)
		return from, nil, false
	}
	askForLogin(w, r, "a login is needed")
	return from, nil, false
}

// rightsOf fills in the rights of a caller that has logged in, and reports whether it has any access.
func (rules *rules) rightsOf(c service.Caller, p *auth.Principal) (_ service.Caller, admitted bool) {
	c.User = p.Name()
	c.Admin = slices.ContainsFunc(rules.adminGroups, p.InGroup)
	c.Reader = c.Admin || !rules.guardsMessages
	return c, c.Admin || rules.mayView(p)
}

// mayView reports whether p gets read-only access. If the broker has permissions, an application's
// login does not, since it would see the names and counts of destinations that it may not use.
func (rules *rules) mayView(p *auth.Principal) bool {
	// Jetty asks each login for a role, and a guest may be anybody.
	if rules.ownLogins && len(rules.viewerGroups) > 0 || p.IsGuest() {
		return slices.ContainsFunc(rules.viewerGroups, p.InGroup)
	}
	return !rules.guardsMessages || slices.ContainsFunc(rules.viewerGroups, p.InGroup) || rules.isOwnUser(p)
}

func (rules *rules) isOwnUser(p *auth.Principal) bool {
	return slices.ContainsFunc(rules.ownUsers, func(u config.User) bool { return u.Name == p.Name() })
}
