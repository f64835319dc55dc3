package jolokia

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/admin/service"
)

// A bean is one MBean, as of the request that found it.
type bean struct {
	name name
	// These are built only for a bean that is used. An attribute that is a
	// func() any is costly, and is worked out only if it is read.
	attributes func() map[string]any
	operations func() operations
}

// operations are keyed by signature, with String for java.lang.String and Map for java.util.Map.
type operations map[string]func(arguments) (any, error)

var javaTypes = strings.NewReplacer("String", "java.lang.String", "Map", "java.util.Map")

func parseSignature(signature string) (operation string, parameters []string) {
	operation, list, _ := strings.Cut(strings.TrimSuffix(signature, ")"), "(")
	return operation, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func declared(signature string) (operation string, parameters []string) {
	operation, parameters = parseSignature(signature)
	for i, p := range parameters {
		parameters[i] = javaTypes.Replace(p)
	}
	return operation, parameters
}

// read returns the wanted attributes, or all, and the name of one that is missing.
func (b bean) read(wanted []string) (values map[string]any, missing string) {
	values = b.attributes()
	if len(wanted) > 0 {
		all := values
		values = make(map[string]any, len(wanted))
		for _, name := range wanted {
			if value, ok := all[name]; ok {
				values[name] = value
			} else {
				missing = fmt.Sprintf("%q", name)
			}
		}
	}
	for name, value := range values {
		if costly, ok := value.(func() any); ok {
			values[name] = costly()
		}
	}
	return values, missing
}

func (b bean) ownOperations() operations {
	if b.operations == nil {
		return nil
	}
	return b.operations()
}

func (s *session) exec(r *request, b bean) (any, error) {
	asked, types := parseSignature(r.Operation)
	for signature, run := range b.ownOperations() {
		operation, parameters := declared(signature)
		otherTypes := strings.Contains(r.Operation, "(") && !slices.Equal(parameters, types)
		if operation != asked || len(parameters) != len(r.Arguments) || otherTypes {
			continue
		}
		if !s.mayChange && !strings.HasPrefix(operation, "browse") && !strings.HasPrefix(operation, "health") {
			err := fmt.Errorf("%w: an operation by GET needs an Origin header, such as http://localhost; or use POST",
				service.ErrForbidden)
			return nil, s.node.Refuse(s.ctx, &service.Request{Action: operation, Object: b.name.String()}, err)
		}
		return run(r.Arguments)
	}
	return nil, badRequest("No operation %.200s with %d arguments found on MBean %s", r.Operation, len(r.Arguments), b.name)
}

// list describes the MBeans, or only the one that a path names.
func (s *session) list(path []string) map[string]any {
	pattern := name{domain: domain, open: true}
	if len(path) > 1 {
		pattern, _ = parseName(path[0] + ":" + path[1]) // a bad one finds nothing
	}
	beans := map[string]any{}
	for _, b := range s.find(pattern) {
		attributes, ops := map[string]any{}, map[string]any{}
		for attribute, value := range b.attributes() {
			attributes[attribute] = map[string]any{"desc": attribute, "rw": false, "type": javaType(value)}
		}
		all := b.ownOperations()
		for _, signature := range slices.Sorted(maps.Keys(all)) {
			operation, parameters := declared(signature)
			args := []any{}
			for i, p := range parameters {
				args = append(args, map[string]any{"name": fmt.Sprint("p", i+1), "type": p, "desc": ""})
			}
			ops[operation] = overload(ops[operation], map[string]any{"args": args, "ret": "java.lang.Object", "desc": operation})
		}
		properties := b.name.properties()
		if len(path) > 1 {
			properties = path[1] // in the order of keys that was asked for
		}
		beans[properties] = map[string]any{"desc": "", "attr": attributes, "op": ops}
	}
	return map[string]any{domain: beans}
}

// overload lists an operation as an object, or as a list of them once it has several signatures.
func overload(earlier any, next map[string]any) any {
	switch e := earlier.(type) {
	case nil:
		return next
	case []any:
		return append(e, next)
	}
	return []any{earlier, next}
}

func javaType(value any) string {
	switch value.(type) {
	case string:
		return "java.lang.String"
	case bool:
		return "boolean"
	case int, int32, int64:
		return "long"
	case float64:
		return "double"
	}
	return "java.lang.Object"
}

type arguments []any

func (a arguments) text(i int) string {
	if i >= len(a) {
		return ""
	}
	return text(a[i])
}

func text(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}
