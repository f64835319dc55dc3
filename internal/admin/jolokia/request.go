package jolokia

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
)

const (
	maxBodyBytes  = 1 << 20
	maxBulk       = 1000
	maxAttributes = 200
)

// A request is one of Jolokia's, and is echoed in its answer.
type request struct {
	Type      string         `json:"type"`
	MBean     string         `json:"mbean,omitempty"`
	Attribute any            `json:"attribute,omitempty"` // a name or a list of them
	Path      string         `json:"path,omitempty"`
	Operation string         `json:"operation,omitempty"`
	Arguments []any          `json:"arguments,omitempty"`
	Target    any            `json:"target,omitempty"`
	Config    map[string]any `json:"config,omitempty"`

	options options
}

func readRequests(r *http.Request) (requests []*request, bulk bool, err error) {
	if r.Method != http.MethodPost {
		return []*request{fromPath(cmp.Or(r.URL.Query().Get("p"), strings.TrimPrefix(r.URL.Path, Prefix)))}, false, nil
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err != nil {
		return nil, false, err
	} else if len(body) > maxBodyBytes {
		return nil, false, badRequest("the request is longer than %d bytes", maxBodyBytes)
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	bulk = bytes.HasPrefix(body, []byte("["))
	if !bulk {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	switch err := decoder.Decode(&requests); {
	case err != nil:
		return nil, false, badRequest("the request is no JSON of Jolokia's: %v", err)
	case slices.Contains(requests, nil), !bulk && len(requests) != 1:
		return nil, false, badRequest("a request must be a JSON object")
	case len(requests) > maxBulk:
		return nil, false, badRequest("the list has %d requests, and %d is the most", len(requests), maxBulk)
	}
	for _, each := range requests {
		each.Type = strings.ToLower(each.Type)
	}
	return requests, bulk, nil
}

// fromPath reads /TYPE/MBEAN/..., the form of a GET.
func fromPath(path string) *request {
	parts := splitPath(path)
	next := func() (part string) {
		if len(parts) > 0 {
			part, parts = parts[0], parts[1:]
		}
		return part
	}
	r := &request{Type: strings.ToLower(cmp.Or(next(), "version"))}
	if r.Type != "list" {
		r.MBean = next()
	}
	switch r.Type {
	case "exec":
		r.Operation = next()
		for _, part := range parts {
			switch part {
			case "[null]":
				r.Arguments = append(r.Arguments, nil)
			case `""`:
				r.Arguments = append(r.Arguments, "")
			default:
				r.Arguments = append(r.Arguments, part)
			}
		}
		return r
	case "read":
		if names := next(); strings.Contains(names, ",") {
			r.Attribute = strings.Split(names, ",")
		} else if names != "" {
			r.Attribute = names
		}
	}
	escaper := strings.NewReplacer("!", "!!", "/", "!/")
	for i, part := range parts {
		parts[i] = escaper.Replace(part)
	}
	r.Path = strings.Join(parts, "/")
	return r
}

// attributes returns those asked for, or none for all, and whether the answer is one bare value.
func (r *request) attributes() (names []string, single bool, err error) {
	switch given := r.Attribute.(type) {
	case nil:
	case string:
		if given != "" && given != "*" {
			return []string{given}, true, nil
		}
	case []string:
		names = given
	case []any:
		for _, each := range given {
			names = append(names, text(each))
		}
	default:
		return nil, false, badRequest("attribute must be a name or a list of names")
	}
	if slices.Contains(names, "*") {
		return nil, false, nil
	}
	if len(names) > maxAttributes {
		return nil, false, badRequest("more than %d attributes are asked for", maxAttributes)
	}
	return names, false, nil
}
