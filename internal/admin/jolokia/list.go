package jolokia

import (
	"maps"
	"slices"
)

// list describes the MBeans, or the part of that which a request's path leads to.
func (s *session) list(r *request) (any, error) {
	path := splitPath(r.Path)
	pattern := name{domain: domain, open: true}
	named := len(path) > 1 && path[1] != anyKey
	if named {
		pattern, _ = parseName(path[0] + ":" + path[1]) // a bad one finds nothing
	}
	beans, byClass := map[string]any{}, map[string]map[string]any{}
	for _, b := range s.find(pattern) {
		if byClass[b.class] == nil {
			byClass[b.class] = b.describe()
		}
		key := b.name.properties(r.options.canonical)
		if named && !pattern.isPattern() {
			key = path[1] // in the order of keys that was asked for
		}
		beans[key] = byClass[b.class]
	}
	if named && pattern.isPattern() {
		path[1] = anyKey
	}
	value, err := descend(map[string]any{domain: beans}, path)
	if err != nil || r.options.maxDepth == 0 {
		return value, err
	}
	return cutAt(value, r.options.maxDepth), nil
}

// cutAt replaces the maps below a depth with 1, as Jolokia does.
func cutAt(value any, depth int) any {
	const deepest = 6 // domain, bean, "op", operation, "args" and no further map
	children, ok := value.(map[string]any)
	switch {
	case !ok || depth >= deepest:
		return value
	case depth == 0:
		return 1
	}
	cut := make(map[string]any, len(children))
	for key, child := range children {
		cut[key] = cutAt(child, depth-1)
	}
	return cut
}

func (b bean) describe() map[string]any {
	attrs, ops := map[string]any{}, map[string]any{}
	for attribute, value := range b.attributes() {
		attrs[attribute] = map[string]any{"desc": attribute, "r": true, "w": false, "rw": false, "type": javaType(value)}
	}
	for _, text := range slices.Sorted(maps.Keys(b.ownOperations())) {
		d := parseDeclaration(text)
		args := []any{}
		for i, kind := range d.types {
			args = append(args, map[string]any{"name": d.names[i], "type": kind, "desc": ""})
		}
		ops[d.name] = overload(ops[d.name], map[string]any{"args": args, "ret": d.result, "desc": d.name})
	}
	return map[string]any{"class": "org.apache.activemq.broker.jmx." + b.class, "desc": b.class, "attr": attrs, "op": ops}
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
