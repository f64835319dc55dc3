// Package jolokia answers Jolokia's protocol with the MBeans of ActiveMQ
// Classic, for the tools and scripts that were made for those.
//
// There is no JMX behind it: each request is matched against package service. It
// has no proxy mode, and no operation takes a URI or a class name.
package jolokia

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
)

// Prefix starts every path.
const Prefix = "/api/jolokia"

// New returns the handler for paths under Prefix.
func New(node *service.Node) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inst, err := node.Active()
		if err != nil {
			api.WriteError(w, err)
			return
		}
		caller := service.CallerOf(r.Context())
		caller.Protocol = "jolokia"
		s := &session{
			Instance:  inst,
			node:      node,
			ctx:       service.WithCaller(r.Context(), caller),
			query:     r.URL.Query(),
			mayChange: r.Method == http.MethodPost || hasSource(r),
		}
		s.forgetState()
		w.Header().Set("Content-Type", "application/json")
		out := bufio.NewWriter(w)
		if err := s.answerAll(out, r); err != nil {
			panic(http.ErrAbortHandler) // the one way to tell the client that what it has is not all
		}
		_ = out.Flush() // the client has gone
	})
}

// hasSource reports whether a request says where it comes from, and so has
// been checked. Another site's image can make a GET that does not.
func hasSource(r *http.Request) bool {
	return r.Header.Get("Origin") != "" || r.Header.Get("Referer") != ""
}

// A session is one HTTP request, which may hold many of Jolokia's.
type session struct {
	*service.Instance
	node      *service.Node
	ctx       context.Context
	query     url.Values
	mayChange bool
	state     state
}

// answerAll answers one request at a time, so that a long list costs no more memory than its largest answer.
func (s *session) answerAll(w *bufio.Writer, r *http.Request) error {
	requests, bulk, err := readRequests(r)
	switch {
	case err != nil:
		return respond(w, nil, nil, err)
	case !bulk:
		return s.answer(w, requests[0])
	}
	_ = w.WriteByte('[') // a later write repeats the error
	for i, each := range requests {
		if i > 0 {
			_ = w.WriteByte(',')
		}
		if err := s.ctx.Err(); err != nil {
			return err
		}
		if err := s.answer(w, each); err != nil {
			return err
		}
	}
	return w.WriteByte(']')
}

func (s *session) answer(w *bufio.Writer, r *request) error {
	var value any
	var err error
	if r.options, err = readOptions(s.query, r); err == nil {
		value, err = s.serve(r)
	}
	return respond(w, r, value, err)
}

func (s *session) serve(r *request) (any, error) {
	if r.Target != nil {
		return nil, fmt.Errorf("%w: amqd is no JMX proxy", service.ErrForbidden)
	}
	switch r.Type {
	case "version":
		return map[string]any{
			"agent": "1.7.2", "protocol": "7.2", "config": map[string]any{},
			"info": map[string]any{"product": "amqd", "version": s.node.Version},
		}, nil
	case "list":
		return s.list(r)
	case "search":
		return s.search(r)
	case "read", "exec":
		value, err := s.readOrExec(r)
		if err == nil {
			value, err = descend(value, splitPath(r.Path))
		}
		if r.options.maxCollectionSize > 0 {
			value = shorten(value, r.options.maxCollectionSize)
		}
		return value, err
	case "write":
		return nil, badRequest("no attribute can be written; change the setting in the configuration, and reload it")
	}
	return nil, badRequest("the type %.50q is not one of read, exec, search, list and version", r.Type)
}

func (s *session) search(r *request) (any, error) {
	pattern, err := parseName(r.MBean)
	if err != nil {
		return nil, err
	}
	names := []string{}
	for _, b := range s.find(pattern) {
		names = append(names, b.name.format(r.options.canonical))
	}
	return names, nil
}

func (s *session) readOrExec(r *request) (any, error) {
	name, err := parseName(r.MBean)
	if err != nil {
		return nil, err
	}
	switch beans := s.find(name); {
	case len(beans) == 0:
		return nil, notFound("Instance", r.MBean)
	case r.Type == "read" && name.isPattern():
		return readMatching(r, beans)
	case r.Type == "read":
		return readOne(r, beans[0])
	case len(beans) > 1:
		return nil, badRequest("%.200s names %d MBeans, and an operation needs one", r.MBean, len(beans))
	default:
		return s.exec(r, name, beans[0])
	}
}
