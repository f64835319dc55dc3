package jolokia

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/admin/api"
)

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

// respond writes the answer to r, which is nil if it could not be read.
func respond(w *bufio.Writer, r *request, value any, err error) error {
	response := map[string]any{"status": http.StatusOK, "timestamp": time.Now().Unix(), "value": value}
	if err != nil {
		f := asFailure(err)
		response = map[string]any{"status": f.status, "error_type": f.class, "error": f.class + " : " + f.text}
	}
	if r != nil && r.options.includeRequest {
		response["request"] = r
	}
	const depthOfBeans = 3 // in a list: response, value, domain
	return writeJSON(w, response, depthOfBeans)
}

// writeJSON encodes the entries of maps one at a time down to a depth, since the list of
// a large broker repeats one description until it is far larger than it is in memory.
func writeJSON(w *bufio.Writer, value any, depth int) error {
	entries, ok := value.(map[string]any)
	if !ok || len(entries) == 0 || depth == 0 {
		encoded, err := json.Marshal(value)
		if err == nil {
			_, err = w.Write(encoded)
		}
		return err
	}
	separator := byte('{')
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		err := errors.Join(w.WriteByte(separator), writeJSON(w, key, 0), w.WriteByte(':'), writeJSON(w, entries[key], depth-1))
		if err != nil {
			return err
		}
		separator = ','
	}
	return w.WriteByte('}')
}
