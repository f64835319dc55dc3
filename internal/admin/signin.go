package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/console"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/admin/session"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
)

// The console sends its token in a header, and there is no cookie. A browser would send a cookie to every
// port of the host, and add it to other pages' requests. What a page stores belongs to its origin alone.

const (
	// sessionHeader is on all of the console's requests, and is empty before the sign-in.
	sessionHeader  = "Amqd-Session"
	signInPath     = api.Prefix + "/sign-in"
	signOutPath    = api.Prefix + "/sign-out"
	maxSignInBytes = 4 << 10
	// sessionRecheck is how often a long request looks at its session, whose end may be known only to another node or a directory.
	sessionRecheck = 5 * time.Second
)

// tokenOf returns no token outside the API: a session is good for nothing else.
func tokenOf(r *http.Request) session.Token {
	if !strings.HasPrefix(r.URL.Path, api.Prefix+"/") {
		return ""
	}
	return session.Token(r.Header.Get(sessionHeader))
}

func isFromConsole(r *http.Request) bool {
	_, marked := r.Header[sessionHeader]
	return marked && strings.HasPrefix(r.URL.Path, api.Prefix+"/")
}

// askForLogin gives the console a challenge for which a browser has no prompt of its own.
func askForLogin(w http.ResponseWriter, r *http.Request, reason string) {
	challenge := `Basic realm="amqd", charset="UTF-8"`
	if isFromConsole(r) || r.URL.Path == signInPath {
		challenge = sessionHeader + ` realm="amqd"`
	}
	w.Header().Set("WWW-Authenticate", challenge)
	api.Refuse(w, http.StatusUnauthorized, reason)
}

// withoutLogin returns the handler for what a browser needs in order to sign in and out, or else nil.
// The console's files hold no data, but a script that asks for one is still told whether its login is right.
func (s *Server) withoutLogin(r *http.Request, from service.Caller) http.HandlerFunc {
	isPage := r.Method == http.MethodGet && isBrowser(r)
	switch {
	case r.Method == http.MethodPost && r.URL.Path == signInPath:
		return func(w http.ResponseWriter, r *http.Request) { s.signIn(w, r, from) }
	case r.Method == http.MethodPost && r.URL.Path == signOutPath:
		return s.signOut
	case isPage && console.Has(r.URL.Path):
		return console.Handler().ServeHTTP
	case isPage && (r.URL.Path == "/admin/" || r.URL.Path == "/admin"):
		return s.mux.ServeHTTP // which redirects to the console
	}
	return nil
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request, from service.Caller) {
	var given api.SignIn
	r.Body = http.MaxBytesReader(w, r.Body, maxSignInBytes)
	if err := api.ReadJSON(r, &given); err != nil {
		api.WriteError(w, err)
		return
	}
	if s.realm.Open() {
		api.Refuse(w, http.StatusConflict, "no user is configured, so there is no need to sign in")
		return
	}
	principal, err := s.realm.Login(r.Context(), given.User, given.Password, r.TLS, r.RemoteAddr)
	s.node.Audit.Record(auth.LoginEvent(from.Actor(), r.URL.Path, principal, err))
	if err != nil {
		s.refuseLogin(w, r, err)
		return
	}
	if caller, admitted := s.rules.Load().rightsOf(from, principal); !admitted {
		s.refuseUser(w, r, caller)
		return
	}
	login := session.Login{User: given.User, Password: given.Password, OverTLS: r.TLS != nil, Name: principal.Name()}
	token := s.sessions.Begin(s.nodeID(), login, func() session.EndedError { return s.whySessionEnds(principal) })
	api.WriteJSON(w, api.Session{Token: string(token)})
}

// refuseUser turns away a user without access. If a certificate or a proxy has logged it in, the console offers to sign in as another.
func (s *Server) refuseUser(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	reason := fmt.Sprintf("user %q is in none of http.admin_groups and http.viewer_groups", caller.User)
	if isFromConsole(r) && r.URL.Path != signInPath {
		s.auditRefusal(r, caller, reason)
		askForLogin(w, r, reason)
		return
	}
	s.forbid(w, r, caller, reason)
}

// refuseLogin answers with an error of Realm.Login.
func (s *Server) refuseLogin(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, auth.ErrUnavailable) {
		api.Refuse(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	reason := err.Error()
	if s.rules.Load().ownLogins {
		reason += " (the logins of messaging clients do not apply here, unless http.broker_logins is true)"
	}
	askForLogin(w, r, reason)
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) {
	if token := tokenOf(r); token != "" {
		if err := s.endSession(r.Context(), token, session.ErrSignedOut); err != nil {
			api.Refuse(w, http.StatusServiceUnavailable, err.Error())
			return
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

// whySessionEnds returns "" while a session of p may go on.
func (s *Server) whySessionEnds(p *auth.Principal) session.EndedError {
	if s.realm.Open() || !p.KeepsPassword() {
		return session.ErrLogin
	}
	if _, admitted := s.rules.Load().rightsOf(service.Caller{}, p); !admitted {
		return session.ErrNoAccess
	}
	return ""
}

// admitSession is admit for a request with a token.
func (s *Server) admitSession(w http.ResponseWriter, r *http.Request, from service.Caller) (service.Caller, *auth.Principal, bool) {
	principal, err := s.logInAgain(r)
	if errors.Is(err, auth.ErrUnavailable) {
		api.Refuse(w, http.StatusServiceUnavailable, err.Error())
		return from, nil, false
	}
	if err != nil {
		askForLogin(w, r, err.Error()+"; sign in again")
		return from, nil, false
	}
	rules := s.rules.Load()
	caller, _ := rules.rightsOf(from, principal)
	caller.Permissions, caller.SignedIn = s.permissionsOf(rules, principal), true
	return caller, principal, true
}

// logInAgain puts the login of a request's session to this node's users, and ends the session if that is refused.
func (s *Server) logInAgain(r *http.Request) (*auth.Principal, error) {
	ctx, token := r.Context(), tokenOf(r)
	login, err := s.useSession(ctx, token)
	if err != nil {
		return nil, err
	}
	if login.OverTLS && r.TLS == nil {
		return nil, errors.New("a session that began over HTTPS cannot be used without it")
	}
	principal, err := s.realm.Login(ctx, login.User, login.Password, r.TLS, r.RemoteAddr)
	if errors.Is(err, auth.ErrUnavailable) {
		return nil, err
	}
	why := session.ErrLogin
	if err == nil && principal.Name() == login.Name { // a removed user must not go on as the guest
		why = s.whySessionEnds(principal)
	}
	if why != "" {
		_ = s.endSession(ctx, token, why) // if its node cannot be told, the next request is refused in the same way
		return nil, why
	}
	return principal, nil
}

// watchSession returns r with a context that ends when its session does. Call done after the request.
func (s *Server) watchSession(r *http.Request, p *auth.Principal) (_ *http.Request, done func()) {
	id := tokenOf(r).ID()
	ctx, done := s.requests.track(r.Context(), func() bool { return !s.sessions.HasEnded(id) && s.whySessionEnds(p) == "" })
	watched := r.Clone(ctx)
	go every(ctx, sessionRecheck, func() {
		_, err := s.logInAgain(watched)
		if err != nil && !errors.Is(err, auth.ErrUnavailable) && ctx.Err() == nil {
			s.sessions.End(id, session.ErrUnknown)
			s.requests.endRevoked()
		}
	})
	return r.WithContext(ctx), done
}

func every(ctx context.Context, period time.Duration, do func()) {
	for ticks := time.Tick(period); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			do()
		}
	}
}

func (s *Server) sessionEnded(user string, why session.EndedError) {
	s.requests.endRevoked()
	s.node.Audit.Record(audit.Event{
		Actor: audit.Actor{User: user, Protocol: string(config.ProtocolHTTP)}, Kind: audit.Login,
		Action: "sign out", Object: "the console", Outcome: audit.Done, Details: logrus.Fields{"reason": string(why)},
	})
}

// endRevoked ends the sessions and the requests that a change of the users or the rules has made invalid.
func (s *Server) endRevoked() {
	s.sessions.Review()
	s.requests.endRevoked()
}
