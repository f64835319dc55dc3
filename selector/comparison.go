package selector

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// A relation is a set of the outcomes of a comparison. The empty one is "unlike types".
type relation uint8

const (
	unlike relation = 0
	less   relation = 1
	same   relation = 2
	more   relation = 4
)

var relations = map[string]relation{"<": less, "<=": less | same, ">": more, ">=": more | same}

func relationOf[T cmp.Ordered](a, b T) relation {
	return [...]relation{less, same, more}[cmp.Compare(a, b)+1]
}

type equal struct {
	left, right node
	convert     bool
}

func (n *equal) eval(m *openwire.Message) (value, error) {
	a, err := n.left.eval(m)
	if err != nil {
		return null, err
	}
	b, err := n.right.eval(m)
	switch {
	case err != nil:
		return null, err
	case a.kind == b.kind: // as in Classic, NULL equals NULL,
		return boolValue(identical(a, b)), nil
	case a.kind == kindNull: // and is unknown only on the left
		return null, nil
	}
	outcome, err := compare(a, b, n.convert)
	return boolValue(outcome == same), err
}

// identical is Java's equals: the same type and the same value.
func identical(a, b value) bool {
	if a.kind == kindList && b.kind == kindList {
		return slices.EqualFunc(*a.items, *b.items, identical)
	}
	return a == b
}

// A bound is the operator and right side of <, <=, > or >=.
type bound struct {
	limit   node
	wanted  relation
	convert bool
}

// test compares a value that is not NULL with the bound.
func (n *bound) test(m *openwire.Message, a value) (value, error) {
	b, err := n.limit.eval(m)
	if err != nil || b.kind == kindNull {
		return null, err
	}
	if k := max(a.kind, b.kind); k >= kindList {
		return null, fmt.Errorf("%s has no order", k)
	}
	outcome, err := compare(a, b, n.convert)
	return boolValue(outcome&n.wanted != 0), err
}

type ordering struct {
	subject node
	bound   bound
}

func (n *ordering) eval(m *openwire.Message) (value, error) {
	v, err := n.subject.eval(m)
	if err != nil || v.kind == kindNull {
		return null, err
	}
	return n.bound.test(m, v)
}

// between is a junction of two orderings that evaluates their subject once, since
// twice would double the work at each level of nesting.
type between struct {
	subject node
	bounds  [2]bound
	connective
}

func newBetween(subject, low, high node, negated, convert bool) *between {
	if negated { // no plain negation: for unlike types this is FALSE too
		return &between{subject, [2]bound{{low, less, convert}, {high, more, convert}}, connective{decisive: true}}
	}
	return &between{subject, [2]bound{{low, more | same, convert}, {high, less | same, convert}}, connective{}}
}

func (n *between) eval(m *openwire.Message) (value, error) {
	v, err := n.subject.eval(m)
	if err != nil || v.kind == kindNull {
		return null, err
	}
	return n.join(len(n.bounds), func(i int) (value, error) { return n.bounds[i].test(m, v) })
}

// evalPair evaluates the operands of an operator that passes NULL on. If a is NULL
// then so is b, which was skipped.
func evalPair(m *openwire.Message, left, right node) (a, b value, err error) {
	if a, err = left.eval(m); err != nil || a.kind == kindNull {
		return null, null, err
	}
	b, err = right.eval(m)
	return a, b, err
}

var errStringAfterBoolean = errors.New("a string on the right of a boolean cannot be converted; swap the two")

// compare brings two values to one type, if Classic would, and compares them.
func compare(a, b value, convert bool) (relation, error) {
	switch {
	case !convert || a.kind == b.kind:
	case a.kind == kindString:
		a = convertString(a.text, b.kind)
	case b.kind == kindString && a.kind == kindBool:
		return unlike, errStringAfterBoolean
	case b.kind == kindString:
		b = convertString(b.text, a.kind)
	}
	switch commonKind(a.kind, b.kind) {
	case kindBool, kindChar, kindByte, kindShort, kindInt, kindLong:
		return relationOf(a.bits, b.bits), nil
	case kindFloat:
		return relationOf(totalOrder(float64(a.float())), totalOrder(float64(b.float()))), nil
	case kindDouble:
		return relationOf(totalOrder(a.double()), totalOrder(b.double())), nil
	case kindString:
		return compareUTF16(a.text, b.text), nil
	case kindHuge:
		return compareHuge(a.text, b.text), nil
	default:
		return unlike, nil
	}
}

// commonKind is the type in which two values are compared, or kindNull if none.
func commonKind(left, right kind) kind {
	switch {
	case left == right:
		return left
	case min(left, right) < kindByte, max(left, right) > kindDouble:
		return kindNull
	case right < kindInt && right < left: // Classic never widens a byte or short on the right
		return kindNull
	default:
		return max(left, right)
	}
}

// float converts a number to Java's float, rounding once.
func (v value) float() float32 {
	if v.kind.isFloating() {
		return float32(v.double())
	}
	return float32(v.bits)
}

// totalOrder ranks f as Java's compareTo does: -0.0 below 0.0, and NaN above all.
func totalOrder(f float64) int64 {
	if math.IsNaN(f) {
		return math.MaxInt64
	}
	bits := int64(math.Float64bits(f))
	if bits < 0 {
		return bits ^ math.MaxInt64
	}
	return bits
}

// compareUTF16 orders strings as Java does. UTF-8 sorts the same way, but that the
// characters from U+E000 to U+FFFF must follow those written as surrogate pairs.
func compareUTF16(a, b string) relation {
	rank := func(c byte) int {
		if c == 0xEE || c == 0xEF {
			return int(c) + 0x10
		}
		return int(c)
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return relationOf(rank(a[i]), rank(b[i]))
		}
	}
	return relationOf(len(a), len(b))
}

func compareHuge(a, b string) relation {
	switch aNegative, bNegative := a[0] == '-', b[0] == '-'; {
	case aNegative && bNegative:
		a, b = b, a
	case aNegative:
		return less
	case bNegative:
		return more
	}
	if len(a) != len(b) {
		return relationOf(len(a), len(b))
	}
	return relationOf(a, b)
}

// convertString reads text as a value of kind k, or gives null.
func convertString(text string, k kind) value {
	switch k {
	case kindBool:
		return boolValue(strings.EqualFold(text, "true"))
	case kindByte, kindShort, kindInt, kindLong:
		if n, err := strconv.ParseInt(text, 10, 8<<(k-kindByte)); err == nil {
			return integerValue(k, n)
		}
	case kindFloat, kindDouble:
		if f, ok := parseFloating(text, 32<<(k-kindFloat)); ok {
			return floatingValue(k, f)
		}
	}
	return null
}

// parseFloating accepts what Java's Double.valueOf does.
func parseFloating(text string, bitSize int) (float64, bool) {
	text = strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
	switch text {
	case "NaN", "+NaN", "-NaN":
		return math.NaN(), true
	case "Infinity", "+Infinity":
		return math.Inf(1), true
	case "-Infinity":
		return math.Inf(-1), true
	}
	if text == "" || strings.ContainsAny(text, "nN_") { // Go alone takes "inf", "nan" and 0x1_0p0
		return 0, false
	}
	if last := len(text) - 1; strings.Contains("fFdD", text[last:]) {
		text = text[:last]
	}
	f, err := strconv.ParseFloat(text, bitSize)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}
