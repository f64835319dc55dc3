package jolokia

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/admin/service"
)

// A bean is one MBean, as of the request that found it.
type bean struct {
	name name
	// class names Classic's. Beans of one class have the same attributes and operations.
	class string
	// These are built only for a bean that is used.
	attributes func() attributes
	operations func() operations
}

// attributes are keyed by name. A value's Go type stands for Classic's Java type: see javaType.
type attributes map[string]any

// A costly attribute is worked out only if it is read.
type costly struct {
	javaType string
	get      func() (any, error)
}

func lazily[T any](get func() T) costly {
	return lazilyOrFail(func() (T, error) { return get(), nil })
}

func lazilyOrFail[T any](get func() (T, error)) costly {
	var zero T
	return costly{javaType(zero), func() (any, error) { return get() }}
}

// These have a Java type of their own, and the JSON of what they are made of.
type (
	reference  map[string]any // to another MBean; nil is none
	references []any
	table      map[string]any // rows by their index
	javaBytes  []any
)

func javaType(value any) string {
	switch v := value.(type) {
	case costly:
		return v.javaType
	case string, *string:
		return javaTypes["String"]
	case bool:
		return "boolean"
	case int8:
		return "byte"
	case int, int32:
		return "int"
	case int64:
		return "long"
	case *int64:
		return "java.lang.Long"
	case float32:
		return "float"
	case float64:
		return "double"
	case javaBytes:
		return "[B"
	case reference:
		return javaTypes["ObjectName"]
	case references:
		return "[Ljavax.management.ObjectName;"
	case table:
		return javaTypes["TabularData"]
	}
	return javaTypes["Map"]
}

// javaTypes has the full names of the types in declarations.
var javaTypes = map[string]string{
	"String": "java.lang.String", "Map": "java.util.Map", "List": "java.util.List",
	"ObjectName":      "javax.management.ObjectName",
	"TabularData":     "javax.management.openmbean.TabularData",
	"CompositeData":   "javax.management.openmbean.CompositeData",
	"CompositeData[]": "[Ljavax.management.openmbean.CompositeData;",
}

// evaluate returns an attribute's value as plain maps and lists, into which a path can lead.
func evaluate(value any) (any, error) {
	switch v := value.(type) {
	case costly:
		got, err := v.get()
		if err != nil {
			return nil, err
		}
		return evaluate(got)
	case reference:
		return map[string]any(v), nil
	case table:
		return map[string]any(v), nil
	case references:
		return []any(v), nil
	case javaBytes:
		return []any(v), nil
	}
	return withPoint(value), nil
}

// withPoint gives a whole floating-point number its ".0", without which Java's clients take it for a long.
func withPoint(value any) any {
	switch value.(type) {
	case float32, float64:
		if digits := fmt.Sprint(value); !strings.ContainsAny(digits, ".e") {
			return json.Number(digits + ".0")
		}
	}
	return value
}

// get returns the value of one attribute.
func (a attributes) get(name string) (any, error) {
	value, ok := a[name]
	if !ok {
		return nil, notFound("Attribute", "No such attribute: "+name)
	}
	return evaluate(value)
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func signedBytes(raw []byte) javaBytes {
	list := make(javaBytes, len(raw))
	for i, b := range raw {
		list[i] = int8(b)
	}
	return list
}

// operations are keyed by their declaration in Java, such as "void purge(long count)".
type operations map[string]func(arguments) (any, error)

// A declaration is a key of operations, taken apart. Its types have their full names.
type declaration struct {
	result, name string
	types, names []string // of the parameters
}

func parseDeclaration(text string) declaration {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" ,()", r) })
	full := func(short string) string {
		if name, ok := javaTypes[short]; ok {
			return name
		}
		return short
	}
	d := declaration{result: full(words[0]), name: words[1]}
	for parameter := range slices.Chunk(words[2:], 2) {
		d.types, d.names = append(d.types, full(parameter[0])), append(d.names, parameter[1])
	}
	return d
}

// accepts reports whether a request means this operation. It may leave out the parameters' types.
func (d declaration) accepts(r *request) bool {
	name, list, typed := strings.Cut(strings.TrimSuffix(r.Operation, ")"), "(")
	types := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	return name == d.name && len(r.Arguments) == len(d.types) && (!typed || slices.Equal(types, d.types))
}

// readingOperations begin the names of the operations that change nothing.
var readingOperations = []string{"browse", "get", "query", "health", "is", "does", "cursorSize", "connectionCount"}

func (b bean) ownOperations() operations {
	if b.operations == nil {
		return nil
	}
	return b.operations()
}

func (s *session) exec(r *request, asked name, b bean) (any, error) {
	for text, run := range b.ownOperations() {
		d := parseDeclaration(text)
		if !d.accepts(r) {
			continue
		}
		reads := slices.ContainsFunc(readingOperations, func(prefix string) bool { return strings.HasPrefix(d.name, prefix) })
		if !reads && !s.mayChange {
			err := fmt.Errorf("%w: an operation by GET needs an Origin header, such as http://localhost; or use POST",
				service.ErrForbidden)
			return nil, s.node.Refuse(s.ctx, &service.Request{Action: d.name, Object: b.name.String()}, err)
		}
		if !reads {
			if err := s.checkMeant(asked, b.name); err != nil {
				return nil, err
			}
			defer s.forgetState()
		}
		result, err := run(r.Arguments)
		if err != nil {
			return nil, err
		}
		return evaluate(result)
	}
	return nil, badRequest("No operation %.200s with %d arguments found on MBean %s", r.Operation, len(r.Arguments), b.name)
}

// checkMeant refuses a change to an MBean that a request may have found by chance.
func (s *session) checkMeant(asked, found name) error {
	for _, k := range found.keys {
		if given, _ := asked.value(k.name); given != k.value && k.name != "brokerName" {
			return badRequest("a change needs an MBean's whole name, and no pattern; this one matches %s", found)
		}
	}
	if namesakes := s.namesakes(found); len(namesakes) > 1 {
		return badRequest("the destinations %q have one MBean name; change them through /api/v1", namesakes)
	}
	return nil
}

type arguments []any

func (a arguments) text(i int) string {
	if i >= len(a) {
		return ""
	}
	return text(a[i])
}

func (a arguments) number(i int) (int64, error) {
	n, err := strconv.ParseInt(a.text(i), 10, 64)
	if err != nil {
		return 0, badRequest("argument %d is %.50q, but must be a whole number", i+1, a.text(i))
	}
	return n, nil
}

// flag is as lenient as Java's Boolean.parseBoolean.
func (a arguments) flag(i int) bool { return strings.EqualFold(a.text(i), "true") }

func text(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}
