// Package jolokia answers Jolokia's protocol with the MBeans of ActiveMQ
// Classic, for the tools and scripts that were made for those.
//
// There is no JMX behind it: each request is matched against package service. It
// has no proxy mode, and no operation takes a URI or a class name.
package jolokia

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
)

// Prefix starts every path.
const Prefix = "/api/jolokia"

// A failure is an error as Jolokia reports it.
type failure struct {
	status int
	class  string
	text   string
}

func (f *failure) Error() string { return f.text }

func badRequest(format string, args ...any) error {
	return &failure{http.StatusBadRequest, "java.lang.IllegalArgumentException", fmt.Sprintf(format, args...)}
}

func notFound(what, name string) error {
	return &failure{http.StatusNotFound, "javax.management." + what + "NotFoundException", fmt.Sprintf("%.500s", name)}
}

func asFailure(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	f := &failure{api.Status(err), "javax.management.MBeanException", err.Error()}
	switch f.status {
	case http.StatusForbidden:
		f.class = "java.lang.SecurityException"
	case http.StatusBadRequest:
		f.class = "java.lang.IllegalArgumentException"
	}
	return f
}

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
			mayChange: r.Method == http.MethodPost || hasSource(r),
		}
		requests, bulk, err := readRequests(r)
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			_, _ = w.Write(respond(nil, nil, err)) // the client has gone
			return
		}
		if !bulk {
			_, _ = w.Write(s.answer(requests[0]))
			return
		}
		// One at a time, so that a long list costs no more memory than its largest answer.
		_, err = w.Write([]byte{'['})
		for i := 0; i < len(requests) && err == nil && r.Context().Err() == nil; i++ {
			if i > 0 {
				_, _ = w.Write([]byte{','})
			}
			_, err = w.Write(s.answer(requests[i]))
		}
		_, _ = w.Write([]byte{']'})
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
	mayChange bool
}

func (s *session) answer(r *request) []byte {
	value, err := s.serve(r)
	return respond(r, value, err)
}

func respond(r *request, value any, err error) []byte {
	response := map[string]any{"status": http.StatusOK, "timestamp": time.Now().Unix(), "value": value}
	if err != nil {
		f := asFailure(err)
		response = map[string]any{"status": f.status, "error_type": f.class, "error": f.class + " : " + f.text}
	}
	if r != nil {
		response["request"] = r
	}
	body, err := json.Marshal(response)
	if err != nil {
		return respond(nil, nil, err)
	}
	return body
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
		return descend(s.list(splitPath(r.Path)), splitPath(r.Path))
	case "read", "search", "exec":
	default:
		return nil, badRequest("the type %.50q is not one of read, exec, search, list and version", r.Type)
	}
	name, err := parseName(r.MBean)
	if err != nil {
		return nil, err
	}
	beans := s.find(name)
	switch {
	case r.Type == "search":
		names := []string{}
		for _, b := range beans {
			names = append(names, b.name.String())
		}
		return names, nil
	case len(beans) == 0:
		return nil, notFound("Instance", r.MBean)
	case r.Type == "read":
		return read(r, beans, name.isPattern())
	case len(beans) > 1:
		return nil, badRequest("%.200s names %d MBeans, and an operation needs one", r.MBean, len(beans))
	}
	return s.exec(r, beans[0])
}

func read(r *request, beans []bean, pattern bool) (any, error) {
	wanted, single, err := r.attributes()
	if err != nil {
		return nil, err
	}
	if pattern {
		all := map[string]any{}
		for _, b := range beans {
			if values, _ := b.read(wanted); len(values) > 0 {
				all[b.name.String()] = values
			}
		}
		if len(all) == 0 {
			return nil, notFound("Attribute", fmt.Sprintf("No matching attributes %v found on MBeans %s", wanted, r.MBean))
		}
		return descend(all, splitPath(r.Path))
	}
	values, missing := beans[0].read(wanted)
	switch {
	case missing != "":
		return nil, notFound("Attribute", "No such attribute: "+missing)
	case single:
		return descend(values[wanted[0]], splitPath(r.Path))
	}
	return descend(values, splitPath(r.Path))
}
