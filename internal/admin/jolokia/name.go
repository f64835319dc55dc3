package jolokia

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

const (
	domain       = "org.apache.activemq"
	maxNameBytes = 4096
)

// A name is a JMX ObjectName, or a pattern for them.
type name struct {
	domain string
	keys   []key // in Classic's order, from which hawtio builds its tree
	open   bool  // it ends in ",*", and so allows further keys
}

type key struct{ name, value string }

func parseName(text string) (name, error) {
	malformed := &failure{
		http.StatusBadRequest, "javax.management.MalformedObjectNameException", "an MBean's name is DOMAIN:KEY=VALUE,...",
	}
	domain, list, ok := strings.Cut(text, ":")
	if !ok || len(text) > maxNameBytes {
		return name{}, malformed
	}
	n := name{domain: domain}
	for part := range strings.SplitSeq(list, ",") {
		k, value, ok := strings.Cut(part, "=")
		switch {
		case part == "*":
			n.open = true
		case ok:
			n = n.with(k, value)
		default:
			return name{}, malformed
		}
	}
	return n, nil
}

// with returns n and further pairs of a key and a value.
func (n name) with(pairs ...string) name {
	n.keys = slices.Grow(slices.Clip(n.keys), len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		n.keys = append(n.keys, key{pairs[i], pairs[i+1]})
	}
	return n
}

// encode makes a value of any text, as Classic does.
var encode = strings.NewReplacer(":", "_", ",", "_", "'", "_", `"`, "_", "?", "&qe;", "=", "&amp;", "*", "&ast;").Replace

// properties returns what follows the domain. The canonical form has its keys sorted.
func (n name) properties(canonical bool) string {
	keys := n.keys
	if canonical {
		keys = slices.SortedFunc(slices.Values(keys), func(a, b key) int { return cmp.Compare(a.name, b.name) })
	}
	pairs := make([]string, len(keys))
	for i, k := range keys {
		pairs[i] = k.name + "=" + k.value
	}
	return strings.Join(pairs, ",")
}

func (n name) format(canonical bool) string { return n.domain + ":" + n.properties(canonical) }

func (n name) String() string { return n.format(true) }

// reference is how one MBean's attribute names another.
func (n name) reference() reference { return reference{"objectName": n.String()} }

// referencesTo names the chosen items.
func referencesTo[T any](items []T, nameOf func(T) name, chosen func(T) bool) references {
	list := references{}
	for _, item := range items {
		if chosen == nil || chosen(item) {
			list = append(list, map[string]any(nameOf(item).reference()))
		}
	}
	return list
}

func (n name) value(key string) (string, bool) {
	for _, k := range n.keys {
		if k.name == key {
			return k.value, true
		}
	}
	return "", false
}

func (n name) isPattern() bool { return n.open || strings.ContainsAny(n.String(), "*?") }

// allows reports whether the pattern n could match a name that has the given key.
func (n name) allows(key string) bool {
	_, has := n.value(key)
	return has || n.open
}

// allowsValue reports whether the pattern n could match a name in which key has the given value.
func (n name) allowsValue(key, value string) bool {
	if pattern, has := n.value(key); has {
		return glob(pattern, value)
	}
	return n.open
}

func (n name) matches(other name) bool {
	if !n.open && len(n.keys) != len(other.keys) || !glob(cmp.Or(n.domain, domain), other.domain) {
		return false
	}
	for _, k := range n.keys {
		if value, has := other.value(k.name); !has || !glob(k.value, value) {
			return false
		}
	}
	return true
}

// glob matches JMX's * and ?. Unlike path.Match, it treats no other character specially.
func glob(pattern, text string) bool {
	star, resume := -1, 0
	for p, t := 0, 0; ; {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, t
			p++
		case t == len(text):
			return p == len(pattern)
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == text[t]):
			p, t = p+1, t+1
		case star < 0:
			return false
		default:
			resume++
			p, t = star+1, resume
		}
	}
}
