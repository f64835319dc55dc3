// Package wildcard matches destination names against patterns.
//
// A dot separates segments, "*" stands for one segment, and ">" for all that
// remain, even none: as in ActiveMQ, "a.>" matches "a". Composite names and
// destination kinds are the caller's concern.
package wildcard

import "strings"

const (
	anyOne  = "*"
	anyRest = ">"
)

// path is what remains of a name. It tells an empty last segment from the end.
type path struct {
	rest string
	done bool
}

func (p path) next() (string, path) {
	segment, rest, more := strings.Cut(p.rest, ".")
	return segment, path{rest, !more}
}

// Match reports whether pattern matches name, whose segments are taken literally.
func Match(pattern, name string) bool { return match(pattern, name, false) }

// Covers reports whether outer matches every name that inner does.
func Covers(outer, inner string) bool { return match(outer, inner, true) }

func match(pattern, name string, nameIsPattern bool) bool {
	p, n := path{rest: pattern}, path{rest: name}
	for !p.done {
		var want, got string
		want, p = p.next()
		if want == anyRest {
			return true
		}
		if n.done {
			return false
		}
		got, n = n.next()
		if nameIsPattern && got == anyRest || want != anyOne && want != got {
			return false
		}
	}
	return n.done
}

// Overlaps reports whether some name matches both patterns.
func Overlaps(a, b string) bool {
	p, q := path{rest: a}, path{rest: b}
	for !p.done || !q.done {
		x, nextP := p.next()
		y, nextQ := q.next()
		if x == anyRest || y == anyRest {
			return true
		}
		if p.done || q.done || x != y && x != anyOne && y != anyOne {
			return false
		}
		p, q = nextP, nextQ
	}
	return true
}

// Compare orders two patterns that match one name. The result is positive if a
// is the more specific: at the first segment where they differ, a literal beats
// "*", which beats ">".
func Compare(a, b string) int {
	p, q := path{rest: a}, path{rest: b}
	for !p.done || !q.done {
		var x, y string
		x, p = p.next()
		y, q = q.next()
		if d := vagueness(y) - vagueness(x); d != 0 {
			return d
		}
	}
	return 0
}

func vagueness(segment string) int {
	switch segment {
	case anyRest:
		return 2
	case anyOne:
		return 1
	}
	return 0
}

// Below returns what remains of name, which may be a pattern, beyond the segments
// of head. For a head that ends with a dot, Overlaps(head+tail, name) is the same
// as ok && Overlaps(tail, rest), provided that tail does not begin with ">".
func Below(head, name string) (rest string, ok bool) {
	h, n := path{rest: head}, path{rest: name}
	for h.rest != "" {
		var want, got string
		want, h = h.next()
		got, n = n.next()
		if want == anyRest || got == anyRest {
			return anyRest, true
		}
		if n.done || want != got && want != anyOne && got != anyOne {
			return "", false
		}
	}
	return n.rest, true
}
