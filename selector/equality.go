package selector

import (
	"hash/maphash"
	"math"

	"github.com/amqd/amqd/openwire"
)

var hashSeed = maphash.MakeSeed()

// An equality is a test that an index can answer. The zero value is none.
type equality struct {
	identifier string
	hash       uint64
}

// Equality returns a test that every matching message passes: [Hash] of the message
// and identifier is present and equal to hash. There is one if the selector has
// `property = literal` or `JMSCorrelationID = literal`, either way round, alone or
// under AND. An index uses it to find candidates, which must still Match.
func (s *Selector) Equality() (identifier string, hash uint64, ok bool) {
	if s == nil {
		return "", 0, false
	}
	return s.equality.identifier, s.equality.hash, s.equality.identifier != ""
}

// Hash hashes the value that an identifier has in m, such that values that = could
// find equal, like 5, 5L and 5.0, agree. Hashes mean nothing to another process.
func Hash(m *openwire.Message, identifier string) (hash uint64, present bool) {
	var v value
	if read, ok := headers[identifier]; ok {
		v = read(m)
	} else {
		v = readProperty(m, identifier)
	}
	return v.hash(), v.kind != kindNull
}

// hash takes a number at a float's precision, the coarsest in which = compares.
func (v value) hash() uint64 {
	if v.kind.isNumber() {
		return maphash.Comparable(hashSeed, math.Float32bits(float32(v.double())))
	}
	if v.kind == kindString {
		return maphash.String(hashSeed, v.text)
	}
	return maphash.Comparable(hashSeed, v.bits)
}

func findEquality(n node) equality {
	switch n := n.(type) {
	case *junction:
		if n.decisive {
			break
		}
		for _, operand := range n.operands {
			if found := findEquality(operand); found.identifier != "" {
				return found
			}
		}
	case *equal:
		if name, v := indexable(n.left), constant(n.right); name != "" && n.hashDecides(name, v, false) {
			return equality{name, v.hash()}
		}
		if name, v := indexable(n.right), constant(n.left); name != "" && n.hashDecides(name, v, true) {
			return equality{name, v.hash()}
		}
	}
	return equality{}
}

// indexable names an identifier whose value stays the same while a message waits.
func indexable(n node) string {
	switch n := n.(type) {
	case *property:
		return n.name
	case *header:
		if n.name == correlationID {
			return n.name
		}
	}
	return ""
}

// constant gives the value of a literal, signed or not, and otherwise null.
func constant(n node) value {
	switch n := n.(type) {
	case *literal:
		return n.value
	case *negation:
		return negate(constant(n.operand))
	default:
		return null
	}
}

// hashDecides reports whether all that equals the literal v has v's hash.
func (n *equal) hashDecides(name string, v value, literalFirst bool) bool {
	switch {
	case v.kind == kindNull:
		return false
	case !n.convert:
		// A rare long rounds to one float directly and to another by way of a double.
		return v.kind != kindLong || v.float() == float32(v.double())
	case v.kind != kindString:
		return false // it has many spellings: '5', '05', '+5'
	case name == correlationID:
		return true // always a string, so nothing is converted
	default:
		// The string must convert to nothing. On the left, any converts to a boolean.
		return !literalFirst && convertString(v.text, kindDouble).kind == kindNull
	}
}
