// Package rest is ActiveMQ Classic's REST messaging: a POST sends a text message, and a GET consumes one.
//
// Each caller is a client of the broker, with its own login, rights and limits. A send is answered
// once its outcome is known, and a message is consumed only after its answer has been written.
// Who may reach the port, and how an error is shown, are the HTTP port's concern.
package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

const (
	// Path is where it is served, with all that is below it.
	Path = "/api/message"
	// Protocol names it in the audit trail and in lists of connections.
	Protocol = "rest"

	writeTimeout = time.Minute
)

// ErrBusy refuses a request that may succeed later.
var ErrBusy = errors.New("too many REST requests")

// Serves reports whether a URL's path is one of REST messaging.
func Serves(path string) bool { return strings.HasPrefix(path+"/", Path+"/") }

// Options are what the HTTP port knows of one request.
type Options struct {
	// User has logged in at the port. Requests share a consumer only if this and their credentials are the same.
	User string
	// MaxBodySize bounds the text of a send, in bytes.
	MaxBodySize int64
	// MaxRequests bounds those under way. Zero is no bound.
	MaxRequests int
}

// A Service serves one instance of the broker.
type Service struct {
	ctx     context.Context
	server  *frontend.Server
	running sync.WaitGroup // the requests, and a goroutine for each kept consumer

	mu       sync.Mutex // guards the fields below
	requests int
	kept     map[consumerKey]*keptConsumer
}

// New returns a service whose connections end with ctx.
func New(ctx context.Context, server *frontend.Server) *Service {
	return &Service{ctx: ctx, server: server, kept: map[consumerKey]*keptConsumer{}}
}

// A request is one call, with its parameters read.
type request struct {
	*http.Request
	Options
	w      http.ResponseWriter
	values url.Values
}

// Serve answers a request, or returns the error to answer it with. It sets the deadlines of its own writes.
func (s *Service) Serve(w http.ResponseWriter, r *http.Request, opts Options) error {
	if err := s.enter(opts.MaxRequests); err != nil {
		return err
	}
	defer s.leave()
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid("the query: %w", err)
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(broker.ErrUnavailable) })()
	call := &request{Request: r.WithContext(ctx), Options: opts, w: w, values: values}
	switch r.Method {
	case http.MethodPost:
		return s.post(call)
	case http.MethodGet, http.MethodDelete:
		return s.receive(call)
	}
	// HEAD too, which would consume a message and drop its body.
	w.Header().Set("Allow", "GET, POST, DELETE")
	w.WriteHeader(http.StatusMethodNotAllowed)
	return nil
}

func (s *Service) enter(limit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return broker.ErrUnavailable
	}
	if limit > 0 && s.requests >= limit {
		return fmt.Errorf("%w: %d are under way, which is half of limits.http_connections", ErrBusy, limit)
	}
	s.requests++
	s.running.Add(1)
	return nil
}

func (s *Service) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests--
	s.running.Done()
}

// Wait returns once every connection is closed. Call it after the service's context has ended.
func (s *Service) Wait() {
	s.CloseConsumers() // whose lock lets a request that is entering be counted first
	s.running.Wait()
}

// connect logs the caller in to the broker.
func (s *Service) connect(r *request) (*frontend.Local, error) {
	user, password, _ := r.BasicAuth()
	scheme := "http://"
	if r.TLS != nil {
		scheme = "https://"
	}
	return s.server.Local(r.Context(), frontend.LocalOptions{
		Protocol: Protocol, User: user, Password: password, TLS: r.TLS, Address: r.RemoteAddr,
		ListenerURL: fmt.Sprint(scheme, r.Context().Value(http.LocalAddrContextKey)),
	})
}

// abortAtEnd aborts a connection when ctx ends, unless stop is called first.
func abortAtEnd(ctx context.Context, conn *frontend.Local) (stop func() bool) {
	return context.AfterFunc(ctx, func() { conn.Abort(fmt.Errorf("%w: %w", broker.ErrUnavailable, context.Cause(ctx))) })
}

// interruptAtAbort calls one of a ResponseController's functions that set a deadline, if conn is aborted before stop is called.
func interruptAtAbort(conn *frontend.Local, setDeadline func(time.Time) error) (stop func()) {
	stopped := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-conn.Done():
			_ = setDeadline(time.Unix(1, 0)) // it fails only if the client has gone
		case <-stopped:
		}
	})
	return func() {
		close(stopped)
		watcher.Wait()
	}
}

// extendWriteDeadline bounds how long the client may leave the next part of an answer unread.
func extendWriteDeadline(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // the write will fail too
}

// destination is a topic unless the request says otherwise, as in Classic.
func (r *request) destination() (openwire.Destination, error) {
	fromPath := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, Path), "/")
	name := cmp.Or(r.values.Get("destination"), strings.ReplaceAll(fromPath, "/", "."))
	kind := openwire.KindTopic
	if given := r.values.Get("type"); r.values.Has("type") && !strings.EqualFold(given, "topic") {
		kind = openwire.KindQueue
	}
	if rest, found := strings.CutPrefix(name, "channel://"); found {
		name = "queue://" + rest
	}
	d, err := openwire.ParseDestination(name, kind)
	if err != nil {
		return d, fmt.Errorf("%w: %w; ask for %s/NAME?type=queue, or %[3]s?destination=queue://NAME", broker.ErrInvalidDestination, err, Path)
	}
	return d, nil
}

// number returns a parameter's value, or fallback if it is absent.
func (r *request) number(name string, fallback int64) (int64, error) {
	if !r.values.Has(name) {
		return fallback, nil
	}
	n, err := strconv.ParseInt(r.values.Get(name), 10, 64)
	if err != nil {
		return 0, invalid("%s is %.40q, which is not a whole number", name, r.values.Get(name))
	}
	return n, nil
}

func (r *request) isTrue(name string) bool { return strings.EqualFold(r.values.Get(name), "true") }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", broker.ErrInvalid, fmt.Errorf(format, args...))
}
