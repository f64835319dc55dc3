package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/jolokia"
	"github.com/amqd/amqd/internal/protocol/rest"
	"github.com/amqd/amqd/internal/replica"
)

// A follower relays a request to the leader as it came, with its password, and adds what only it can
// know of the caller. The leader then admits, answers and audits it like one of its own.
//
// All requests share a connection or two, by HTTP/2, so that callers cannot use up the replication port.

const (
	// leaderWait is how long a request waits for an election, and for the new leader's broker.
	leaderWait  = 5 * time.Second
	leaderRetry = 50 * time.Millisecond
	// A body up to keptBodyBytes is kept, to be offered to the next leader.
	keptBodyBytes = 64 << 10
)

var (
	errNoLeader  = errors.New("the group has no leader; that takes a majority of its nodes")
	errMisrouted = errors.New("has just lost its leadership; try again")
)

// A Group is the other nodes of a replicated broker.
type Group interface {
	Route() replica.Route
	AddressOf(node string) string
	DialRelay(ctx context.Context, address string) (net.Conn, error)
	ListenRelay() net.Listener
}

type relay struct {
	group     Group
	transport *http.Transport
}

// A dialError means that no part of a request was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func onlyHTTP2() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true) // the connection has the group's TLS
	return protocols
}

// JoinGroup makes s relay requests to the group's leader. It must precede Serve. The
// function that it returns answers those of other nodes, as Serve does, until ctx ends.
func (s *Server) JoinGroup(group Group) (serve func(ctx context.Context)) {
	s.relay = &relay{group, &http.Transport{
		Protocols: onlyHTTP2(), MaxConnsPerHost: 2, DisableCompression: true, IdleConnTimeout: idleTimeout,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, MaxReceiveBufferPerStream: 1 << 20},
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := group.DialRelay(ctx, address)
			if err != nil {
				return nil, dialError{err}
			}
			return conn, nil
		},
	}}
	listener := group.ListenRelay()
	return func(ctx context.Context) {
		defer s.relay.transport.CloseIdleConnections()
		// The follower has the time-outs, since it has the caller's socket.
		s.serve(ctx, listener, &http.Server{
			Handler: http.HandlerFunc(s.serveRelayed), Protocols: onlyHTTP2(), MaxHeaderBytes: 2 * maxHeaderBytes,
			// A body that waits to be read must leave room for those of other requests.
			HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 1000, MaxReceiveBufferPerStream: 128 << 10, MaxReceiveBufferPerConnection: 4<<20 - 1},
		})
	}
}

// isNodesOwn reports whether a path is about the node that is asked.
func isNodesOwn(path string) bool {
	switch path {
	case "/healthz", "/readyz", "/metrics", api.Prefix + "/reload", signInPath:
		return true
	}
	return strings.HasPrefix(path, "/debug/pprof") || strings.HasPrefix(path+"/", api.Prefix+"/cluster/")
}

// needsLeader is false for what a node answers itself while it cannot reach a leader:
// the console's files, its sign-out, and the overview from which the console shows what is wrong.
func needsLeader(path string) bool {
	if path == api.Prefix+"/broker" || path == api.Prefix+"/openapi.yaml" || path == signOutPath {
		return false
	}
	return strings.HasPrefix(path, "/api/") || strings.HasPrefix(path, jolokia.Prefix) || strings.HasPrefix(path, "/admin/xml/")
}

// awaitRoute calls step with the route to the leader until it reports that it is done, or this
// node's broker serves, or the time is up. It reports whether this node's broker serves.
func (s *Server) awaitRoute(r *http.Request, step func(replica.Route) (done bool)) (serves bool) {
	for deadline := time.Now().Add(leaderWait); ; {
		route := s.relay.group.Route()
		if route.Leader == route.From && s.node.Serves() {
			return true
		}
		done := step(route)
		if done || !needsLeader(r.URL.Path) || time.Now().After(deadline) {
			return false
		}
		select {
		case <-time.After(leaderRetry):
		case <-r.Context().Done():
			return false
		}
	}
}

// relayToLeader reports whether it has answered r. If not, this node is to, with the error if there is one.
func (s *Server) relayToLeader(w http.ResponseWriter, r *http.Request) (answered bool, err error) {
	if s.relay == nil || isNodesOwn(r.URL.Path) {
		return false, nil
	}
	body := &relayedBody{source: r.Body, length: r.ContentLength}
	defer func() { r.Body = body.open() }()
	serves := s.awaitRoute(r, func(route replica.Route) (done bool) {
		switch {
		case route.Leader == "":
			err = errNoLeader
			return false
		case route.Leader == route.From:
			err = nil
			return false
		case r.TLS != nil && !route.Private:
			err = fmt.Errorf("this request came over TLS, and would reach the leader without it; set replication.tls, or ask node %s", route.Leader)
			return true
		}
		var again bool
		answered, again, err = s.relayOnce(w, r, route, body)
		return !again
	})
	if serves || err == nil || !needsLeader(r.URL.Path) {
		return answered, nil
	}
	return false, fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
}

// relayOnce reports whether it has answered r, and if not whether another try is safe and may help.
func (s *Server) relayOnce(w http.ResponseWriter, r *http.Request, route replica.Route, body *relayedBody) (answered, again bool, err error) {
	proxy := httputil.ReverseProxy{
		Transport:     s.relay.transport,
		FlushInterval: -1, // for the progress of a bulk operation
		ErrorLog:      log.New(debugWriter{s.node.Logger}, "", 0),
		ErrorHandler:  func(_ http.ResponseWriter, _ *http.Request, failure error) { err = failure },
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", route.Address, r.URL.RawQuery
			p.Out.Header.Del("Connection")
			p.Out.Header.Del("Upgrade") // which Java's HTTP client asks for by default
			p.Out.Header.Set(originHeader, s.originOf(r, route.From).encode())
			if r.ContentLength != 0 {
				p.Out.Body = body.open()
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusMisdirectedRequest {
				return errMisrouted
			}
			return nil
		},
	}
	if err := body.keep(); err != nil {
		api.Refuse(w, http.StatusBadRequest, "read the body: "+err.Error())
		return true, false, nil
	}
	if rest.Serves(r.URL.Path) {
		relayREST(proxy, w, r)
	} else {
		proxy.ServeHTTP(w, r)
	}
	_, unsent := errors.AsType[dialError](err)
	// Jolokia's GET may run an operation, and that of REST messaging consumes.
	onlyReads := r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, jolokia.Prefix) && !rest.Serves(r.URL.Path)
	switch {
	case err == nil:
		return true, false, nil
	case errors.Is(err, replica.ErrNoRelay):
		return false, false, fmt.Errorf("the leader, node %s, %w; ask that node, or finish the upgrade", route.Leader, err)
	case errors.Is(err, errMisrouted):
		return false, body.repeatable(), fmt.Errorf("node %s %w", route.Leader, err)
	case unsent || onlyReads:
		return false, unsent || body.repeatable(), fmt.Errorf("cannot reach the leader, node %s: %w", route.Leader, err)
	}
	// Nobody has checked this caller's login, so the node's name and address go only to the log.
	s.node.Logger.WithError(err).WithField("leader", route.Leader).Warn("the leader gave no answer to a relayed request")
	api.Refuse(w, http.StatusBadGateway, "the leader gave no answer, and may or may not have carried out the request; this node's log has the cause")
	return true, false, nil
}

// serveRelayed answers a request that another node has relayed, and never relays it further.
func (s *Server) serveRelayed(w http.ResponseWriter, r *http.Request) {
	if isSessionQuestion(r) {
		s.answerSessionQuestion(w, r)
		return
	}
	r, err := asOriginal(r)
	if err != nil {
		api.Refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	leads := true
	s.awaitRoute(r, func(route replica.Route) bool {
		leads = route.Leader == route.From
		return !leads
	})
	if !leads || isNodesOwn(r.URL.Path) {
		w.WriteHeader(http.StatusMisdirectedRequest)
		return
	}
	if rest.Serves(r.URL.Path) {
		w = &restAnswer{ResponseWriter: w, requestBody: r.Body}
	}
	s.answer(w, r, nil)
}

// A relayedBody is a request's body, which outlives a try that did not reach the leader.
type relayedBody struct {
	source io.ReadCloser
	length int64
	kept   []byte
}

func (b *relayedBody) repeatable() bool { return 0 <= b.length && b.length <= keptBodyBytes }

func (b *relayedBody) keep() (err error) {
	if b.kept == nil && b.repeatable() {
		b.kept, err = io.ReadAll(b.source)
	}
	return err
}

func (b *relayedBody) open() io.ReadCloser {
	if b.kept != nil {
		return io.NopCloser(bytes.NewReader(b.kept))
	}
	return io.NopCloser(b.source)
}
