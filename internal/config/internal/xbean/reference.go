package xbean

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// valueClasses are the classes whose bean is the text that it is constructed from.
var valueClasses = []string{
	"java.io.File", "java.net.URI", "java.lang.String", "java.lang.Boolean", "java.lang.Integer",
	"java.lang.Long", "java.lang.Double",
	"org.springframework.core.io.FileSystemResource",
}

// maxValueDepth ends a bean that is constructed from itself.
const maxValueDepth = 8

// valueOf returns the text that an element stands for, with its placeholders unfilled, or "".
func (r *reader) valueOf(e *element, depth int) string {
	switch {
	case e == nil || depth > maxValueDepth:
		return ""
	case e.name == "value":
		return e.text
	case e.name == "ref":
		return r.referredValue(cmp.Or(e.raw("bean"), e.raw("local")), depth)
	case e.name == "constructor-arg" && len(e.children) == 1:
		return r.valueOf(e.children[0], depth+1)
	case e.name == "constructor-arg":
		return cmp.Or(e.raw("value"), r.referredValue(e.raw("ref"), depth))
	case !slices.Contains(valueClasses, e.raw("class")) || !slices.Contains([]string{"", "valueOf", "create"}, e.raw("factory-method")):
		return ""
	case len(e.children) == 1:
		return r.valueOf(e.children[0], depth+1)
	case len(e.children) == 2 && e.raw("class") == "java.io.File":
		parent, child := r.valueOf(e.children[0], depth+1), r.valueOf(e.children[1], depth+1)
		if parent != "" && child != "" {
			return parent + string(filepath.Separator) + child
		}
	}
	return ""
}

func (r *reader) referredValue(id string, depth int) string {
	value := r.valueOf(r.beans[id], depth+1)
	if value != "" {
		r.referenced[r.beans[id]] = true
	}
	return value
}

// refuseBeanAsValue reports an attribute that is given as a bean which only Java could evaluate.
func (r *reader) refuseBeanAsValue(e *element) {
	what := "a bean"
	if len(e.children) > 0 && e.children[0].raw("id") != "" {
		what = `the bean "` + e.children[0].raw("id") + `"`
	}
	if len(e.children) > 0 {
		r.report.Add(tree.Error, e.at, "takes its value from %s, which only Java could evaluate; write the value itself", what)
	}
}

// literal undoes the "##" by which a value begins with "#". It reports a
// reference, since normalize has replaced those to the beans that exist.
func (r *reader) literal(at tree.Source, a attribute) (_ attribute, ok bool) {
	switch {
	case strings.HasPrefix(a.value, "##"):
		a.value = a.value[1:]
	case a.value == "#null":
		r.report.Add(tree.NoEffect, at, "is null")
		return a, false
	case strings.HasPrefix(a.value, "#{") || strings.Contains(strings.ToLower(a.name), "password"): // which must not be quoted
	case strings.HasPrefix(a.value, "#"):
		r.report.Add(tree.Error, at, `refers to the bean %.80q, which is not defined; for a value that begins with "#", write "##"`,
			a.value[1:])
		return a, false
	}
	return a, true
}
