package compat_test

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/compat"
)

// otherRoutes are those outside /api/v1, which nothing else lists.
var otherRoutes = []string{
	"GET /", "GET /healthz", "GET /readyz", "GET /metrics", "GET /debug/pprof/",
	"GET /admin/", "GET /admin/xml/queues.jsp", "GET /admin/xml/topics.jsp", "GET /admin/xml/subscribers.jsp", "GET /api/jolokia/version",
}

// openAPI is as much of the description as a client depends on. Package api tests that it leaves nothing out.
type openAPI struct {
	Paths      map[string]map[string]operation
	Components struct {
		Parameters map[string]parameter
		Responses  map[string]payload
		Schemas    map[string]*schema
	}
}

type operation struct {
	Parameters  []parameter
	RequestBody payload `yaml:"requestBody"`
	Responses   map[string]payload
}

type parameter struct {
	Ref      string `yaml:"$ref"`
	Name, In string
	Required bool
	Schema   *schema
}

type payload struct {
	Ref     string `yaml:"$ref"`
	Content map[string]struct{ Schema *schema }
}

type schema struct {
	Ref        string `yaml:"$ref"`
	Type       string
	Default    any
	Enum       []any
	Required   []string
	Items      *schema
	Properties map[string]*schema
}

func (s *schema) String() string {
	switch {
	case s == nil:
		return "any"
	case s.Ref != "":
		return path.Base(s.Ref)
	case s.Items != nil:
		return "list of " + s.Items.String()
	case s.Default != nil:
		return fmt.Sprintf("%s, by default %v", s.Type, s.Default)
	}
	return cmp.Or(s.Type, "any")
}

func (s *schema) describe(name string) (lines []string) {
	if s == nil {
		return nil
	}
	lines = []string{fmt.Sprintf("%s: %s", name, s)}
	for _, value := range s.Enum {
		lines = append(lines, fmt.Sprintf("%s may be %v", name, value))
	}
	for _, field := range s.Required {
		lines = append(lines, name+" always has "+field)
	}
	for field, inner := range s.Properties {
		lines = append(lines, inner.describe(name+"."+field)...)
	}
	if s.Items != nil && s.Items.Properties != nil {
		lines = append(lines, s.Items.describe(name+"[]")...)
	}
	return lines
}

func (doc *openAPI) describe(route string, o operation) (lines []string) {
	var required []string
	for _, p := range o.Parameters {
		if p.Ref != "" {
			p = doc.Components.Parameters[path.Base(p.Ref)]
		}
		if p.In != "query" {
			continue
		}
		if lines = append(lines, p.Schema.describe(route+" ?"+p.Name)...); p.Required {
			required = append(required, " ?"+p.Name)
		}
	}
	for media, body := range o.RequestBody.Content {
		lines = append(lines, body.Schema.describe(route+" takes "+media)...)
	}
	for status, response := range o.Responses {
		if response.Ref != "" {
			response = doc.Components.Responses[path.Base(response.Ref)]
		}
		if status != "default" && len(response.Content) == 0 {
			lines = append(lines, route+" answers "+status)
		}
		for media, body := range response.Content {
			lines = append(lines, body.Schema.describe(route+" answers "+status+" "+media)...)
		}
	}
	return append(lines, route+strings.Join(required, ""))
}

// A route counts only if a running broker has it.
func TestSurfaceOfRoutes(t *testing.T) {
	t.Parallel()
	n := start(t, amqd.Config{Memory: true, HTTP: amqd.HTTP{Pprof: true}})
	var doc openAPI
	check(t, yaml.Unmarshal(must(n.get("/api/v1/openapi.yaml"))(t), &doc))

	_, unrouted, err := n.request(http.MethodGet, "/api/v1/nothing", nil)
	check(t, err)
	const signOfNoRoute = "lists what there is"
	if !strings.Contains(string(unrouted), signOfNoRoute) {
		t.Fatalf("a missing route is now answered with %s", unrouted)
	}

	var lines []string
	for name, s := range doc.Components.Schemas {
		lines = append(lines, s.describe(name)...)
	}
	for path, operations := range doc.Paths {
		for method, o := range operations {
			method, path := strings.ToUpper(method), "/api/v1"+path
			_, body, err := n.request(method, regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "x"), nil)
			if check(t, err); !strings.Contains(string(body), signOfNoRoute) {
				lines = append(lines, doc.describe(method+" "+path, o)...)
			}
		}
	}
	for _, route := range otherRoutes {
		status, _, err := n.request(http.MethodGet, strings.TrimPrefix(route, "GET "), nil)
		if check(t, err); status < http.StatusBadRequest {
			lines = append(lines, route)
		}
	}
	compat.Keep(t, "testdata/surface/routes.txt", lines)
}
