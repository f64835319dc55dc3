package jolokia

import (
	"net/url"
	"strconv"
)

// options are Jolokia's processing parameters. It has more, which change nothing here.
type options struct {
	ignoreErrors      bool
	canonical         bool // names have their keys sorted
	includeRequest    bool
	maxDepth          int // of a list; zero is none
	maxCollectionSize int // likewise
}

// readOptions reads the URL's parameters, which a request's own config overrides.
func readOptions(query url.Values, r *request) (options, error) {
	// The rules of the JMX exporter match the keys in the order of the list.
	o := options{canonical: r.Type != "list", includeRequest: true}
	given := func(name string) string {
		if value, ok := r.Config[name]; ok {
			return text(value)
		}
		return query.Get(name)
	}
	for name, flag := range map[string]*bool{
		"ignoreErrors": &o.ignoreErrors, "canonicalNaming": &o.canonical, "includeRequest": &o.includeRequest,
	} {
		if value := given(name); value != "" {
			*flag = arguments{value}.flag(0)
		}
	}
	for name, limit := range map[string]*int{"maxDepth": &o.maxDepth, "maxCollectionSize": &o.maxCollectionSize} {
		value := given(name)
		if value == "" {
			continue
		}
		n, err := strconv.Atoi(value)
		if err != nil || n < 0 {
			return o, badRequest("%s is %.50q, but must be a whole number from 0", name, value)
		}
		*limit = n
	}
	return o, nil
}

// shorten cuts, in place, each list within value to at most size items.
func shorten(value any, size int) any {
	switch v := value.(type) {
	case []any:
		return v[:min(len(v), size)]
	case map[string]any:
		for key, child := range v {
			v[key] = shorten(child, size)
		}
	}
	return value
}
