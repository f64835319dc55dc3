// Package admin is the HTTP port: the API, the console, the metrics, the probes,
// and the pages that tools made for ActiveMQ Classic read.
//
// It decides who may ask. What they are told is the concern of package service. A
// Server outlives each instance of the broker, and between two answers 503 to whatever needs one.
package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/console"
	"github.com/amqd/amqd/internal/admin/jolokia"
	"github.com/amqd/amqd/internal/admin/metrics"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/admin/session"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/protocol/rest"
)

const (
	maxImportBytes = 256 << 20
	maxHeaderBytes = 256 << 10 // a selector may be in the URL
	headerTimeout  = 10 * time.Second
	requestTimeout = time.Minute // to read a whole request
	writeTimeout   = time.Minute // for each part of an answer
	idleTimeout    = 2 * time.Minute
)

// A Server answers HTTP for one node.
type Server struct {
	node     *service.Node
	realm    *auth.Realm
	clients  *auth.Realm // of messaging clients; nil unless UsePermissionsOf was called
	rules    atomic.Pointer[rules]
	mux      *http.ServeMux
	jolokia  http.Handler
	requests requests
	sessions *session.Table
	relay    *relay // nil unless the node is in a group
}

// New returns a server that admits whom the settings say.
func New(node *service.Node, settings config.Config) (*Server, error) {
	realm, err := auth.NewRealm(config.HTTPSecurity(settings), node.Logger)
	if err != nil {
		return nil, fmt.Errorf("the HTTP port's logins: %w", err)
	}
	s := &Server{node: node, realm: realm, mux: http.NewServeMux(), jolokia: jolokia.New(node)}
	s.rules.Store(newRules(settings))
	s.sessions = session.NewTable(s.sessionEnded)
	realm.OnFileChange(s.loginFilesChanged)
	realm.OnDirectoryChange(func(string) { s.endRevoked() })
	s.mux.Handle(api.Prefix+"/", api.New(node))
	s.mux.Handle("GET /metrics", metrics.New(node))
	s.mux.HandleFunc("GET /admin/xml/{page}", s.serveXML)
	s.mux.Handle("GET /admin/{$}", http.RedirectHandler("../", http.StatusFound)) // Classic's console, in people's bookmarks
	s.mux.HandleFunc("/debug/pprof/", s.serveProfile)
	s.mux.Handle("/", console.Handler())
	return s, nil
}

// Reload applies new logins and rules. After an error nothing has changed.
func (s *Server) Reload(settings config.Config) error {
	if err := s.realm.Reload(config.HTTPSecurity(settings)); err != nil {
		return fmt.Errorf("the HTTP port's logins: %w", err)
	}
	s.rules.Store(newRules(settings))
	s.endRevoked()
	if inst, err := s.node.Active(); err == nil && !settings.HTTP.RESTMessaging {
		inst.REST.CloseConsumers()
	}
	return nil
}

// Follow applies changes to the login files that JAAS marks with reload=true, and to a directory's users, until ctx ends.
// It also clears away the sessions that have run out.
func (s *Server) Follow(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { every(ctx, time.Minute, s.sessions.Review) })
	s.realm.Follow(ctx)
}

// Handle adds a route behind the usual checks. Any method but GET needs an
// admin group, and is audited. The handler's error, if any, is the answer.
func (s *Server) Handle(pattern string, handler func(http.ResponseWriter, *http.Request) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var err error
		if r.Method == http.MethodGet {
			err = handler(w, r)
		} else {
			err = s.node.Privileged(r.Context(), &service.Request{Action: pattern, Object: r.URL.Path}, func() error {
				return handler(w, r)
			})
		}
		if err != nil {
			api.WriteError(w, err)
		}
	})
}

// Serve answers on l until ctx ends, and returns once every request has.
func (s *Server) Serve(ctx context.Context, l net.Listener) {
	s.serve(ctx, l, &http.Server{
		Handler:           s,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
	})
}

func (s *Server) serve(ctx context.Context, l net.Listener, server *http.Server) {
	var connections sync.WaitGroup
	defer connections.Wait()
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	server.ErrorLog = log.New(debugWriter{s.node.Logger}, "", 0)
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			connections.Add(1)
		case http.StateClosed:
			s.auditHandshake(l, conn)
			connections.Done()
		}
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		s.node.Logger.WithError(err).Error("the HTTP port has stopped")
	}
}

// debugWriter takes net/http's error log. Except for panics, it is about port scans and failed handshakes.
type debugWriter struct{ log logrus.FieldLogger }

func (w debugWriter) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "http: panic") {
		w.log.Error(text)
	} else {
		w.log.Debug(text)
	}
	return len(line), nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost && r.URL.Path == downloadPath {
		get, err := asDownload(w, r)
		if err != nil {
			api.Refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		w, r = saveAs(w, r.PostForm.Get("name")), get
	}
	answered, unrelayed := s.relayToLeader(deadlineWriter{w}, r)
	if !answered {
		s.answer(deadlineWriter{w}, r, unrelayed)
	}
}

// answer serves a request on this node. If unrelayed is set, that is the answer for a caller who is admitted.
func (s *Server) answer(w http.ResponseWriter, r *http.Request, unrelayed error) {
	limit := int64(api.MaxRequestBytes)
	if r.URL.Path == api.Prefix+api.ImportPath || rest.Serves(r.URL.Path) {
		limit = maxImportBytes
	}
	if !api.LimitsOwnBody(r) {
		r.Body = http.MaxBytesReader(w, r.Body, limit)
	}
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	switch r.URL.Path {
	case "/healthz":
		_, _ = io.WriteString(w, "ok\n") // the client has gone
		return
	case "/readyz":
		s.serveReadiness(w, r)
		return
	}
	caller, principal, ok := s.admit(w, r)
	if !ok {
		return
	}
	if unrelayed != nil {
		api.WriteError(w, unrelayed)
		return
	}
	if rest.Serves(r.URL.Path) {
		s.serveREST(w, r, caller, principal)
		return
	}
	if caller.SignedIn {
		var done func()
		r, done = s.watchSession(r, principal)
		defer done()
	}
	onlyBrowses := caller.Permissions != nil && isBrowse(r)
	ctx, done := s.requests.track(service.WithCaller(r.Context(), caller), func() bool { return s.stillAdmits(caller, principal, onlyBrowses) })
	defer done()
	r = r.WithContext(ctx)
	if strings.HasPrefix(r.URL.Path, jolokia.Prefix) { // whose paths a ServeMux would clean
		s.jolokia.ServeHTTP(w, r)
	} else {
		s.mux.ServeHTTP(w, r)
	}
}

// serveProfile leaves out the command line, which may hold a password.
func (s *Server) serveProfile(w http.ResponseWriter, r *http.Request) {
	if !s.rules.Load().pprof {
		api.Refuse(w, http.StatusNotFound, "profiles are off; set http.pprof to serve them")
		return
	}
	err := s.node.Privileged(r.Context(), &service.Request{Action: "profile", Object: r.URL.Path, ReadOnly: true}, func() error {
		switch strings.TrimPrefix(r.URL.Path, "/debug/pprof/") {
		case "profile":
			pprof.Profile(w, r)
		case "trace":
			pprof.Trace(w, r)
		default:
			pprof.Index(w, r)
		}
		return nil
	})
	if err != nil {
		api.WriteError(w, err)
	}
}

// A deadlineWriter bounds how long a client may leave an answer unread, rather
// than how long the answer takes: a backup or a purge may take an hour.
type deadlineWriter struct{ http.ResponseWriter }

func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w deadlineWriter) WriteHeader(status int) {
	w.extend()
	w.ResponseWriter.WriteHeader(status)
}

func (w deadlineWriter) Write(p []byte) (int, error) {
	w.extend()
	return w.ResponseWriter.Write(p)
}

func (w deadlineWriter) extend() {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout)) // the write will fail too
}
