package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/selector"
)

// Problem is the body of every failure.
type Problem struct {
	Error string `json:"error"`
	// Line and Column, from 1, say where a selector is wrong.
	Line   int `json:"line,omitempty"`
	Column int `json:"column,omitempty"`
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", broker.ErrInvalid, fmt.Errorf(format, args...))
}

// Status returns the HTTP status that goes with an error of package service.
func Status(err error) int {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	for _, each := range []struct {
		kind   error
		status int
	}{
		{service.ErrForbidden, http.StatusForbidden},
		{broker.ErrInvalid, http.StatusBadRequest},
		{broker.ErrInvalidMessage, http.StatusBadRequest},
		{broker.ErrInvalidDestination, http.StatusBadRequest},
		{broker.ErrNotFound, http.StatusNotFound},
		{broker.ErrInUse, http.StatusConflict},
		{broker.ErrLimit, http.StatusConflict},
		{broker.ErrNoSpace, http.StatusInsufficientStorage},
		{broker.ErrUnavailable, http.StatusServiceUnavailable},
		{context.DeadlineExceeded, http.StatusGatewayTimeout},
	} {
		if errors.Is(err, each.kind) {
			return each.status
		}
	}
	return http.StatusInternalServerError
}

// WriteError answers with the status and Problem that go with err.
func WriteError(w http.ResponseWriter, err error) {
	p := Problem{Error: err.Error()}
	if syntax, ok := errors.AsType[*selector.SyntaxError](err); ok {
		p.Line, p.Column = syntax.Line, syntax.Column
	}
	writeProblem(w, Status(err), p)
}

// Refuse answers with a status and a reason.
func Refuse(w http.ResponseWriter, status int, reason string) {
	writeProblem(w, status, Problem{Error: reason})
}

func writeProblem(w http.ResponseWriter, status int, p Problem) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(p) // the client has gone
}

// WriteJSON answers with v.
func WriteJSON(w http.ResponseWriter, v any) {
	body, err := json.Marshal(v)
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(body, '\n')) // the client has gone
}

// ReadJSON decodes a request's body, if it has one. It refuses a field that v
// lacks, since a misspelt selector must not widen a purge.
func ReadJSON(r *http.Request, v any) error { return decodeJSON(r.Body, v) }

func decodeJSON(r io.Reader, v any) error {
	body, err := io.ReadAll(r)
	if err != nil {
		return invalid("read the body: %w", err)
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if len(body) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return invalid("the body: %w", err)
	}
	if decoder.InputOffset() < int64(len(body)) {
		return invalid("the body has more after its JSON value")
	}
	return nil
}
