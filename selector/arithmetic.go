package selector

import (
	"fmt"
	"math"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// maxBuiltText bounds the strings and lists that a selector builds, which nested
// calls could otherwise grow exponentially.
const maxBuiltText = 1 << 20

var errTextTooLong = fmt.Errorf("the selector builds a string or list of more than %d bytes", maxBuiltText)

type arithmetic struct {
	left, right node
	operator    byte
}

func (n *arithmetic) eval(m *openwire.Message) (value, error) {
	a, b, err := evalPair(m, n.left, n.right)
	switch {
	case err != nil || b.kind == kindNull:
		return null, err
	case n.operator == '+' && a.kind == kindString:
		tail := b.String()
		if len(a.text)+len(tail) > maxBuiltText {
			return null, errTextTooLong
		}
		return stringValue(a.text + tail), nil
	case !a.kind.isNumber() || !b.kind.isNumber():
		return null, fmt.Errorf("cannot apply %c to %s and %s", n.operator, a.kind, b.kind)
	case n.operator == '/': // as in Classic, 7/2 is 3.5
		return floatingValue(kindDouble, a.double()/b.double()), nil
	case n.operator == '%':
		return floatingValue(kindDouble, math.Mod(a.double(), b.double())), nil
	case a.kind.isFloating() || b.kind.isFloating():
		return floatingValue(kindDouble, calculate(a.double(), n.operator, b.double())), nil
	case a.kind == kindLong || b.kind == kindLong:
		return integerValue(kindLong, calculate(a.bits, n.operator, b.bits)), nil
	default:
		return integerValue(kindInt, int64(calculate(int32(a.bits), n.operator, int32(b.bits)))), nil
	}
}

func calculate[T int32 | int64 | float64](a T, operator byte, b T) T {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	default:
		return a * b
	}
}

type negation struct{ operand node }

func (n *negation) eval(m *openwire.Message) (value, error) {
	v, err := n.operand.eval(m)
	return negate(v), err
}

func negate(v value) value {
	switch v.kind {
	case kindByte, kindShort, kindInt:
		return integerValue(kindInt, int64(-int32(v.bits)))
	case kindLong:
		return integerValue(kindLong, -v.bits)
	case kindFloat, kindDouble:
		return floatingValue(v.kind, -v.double())
	case kindHuge:
		if v.text == "9223372036854775808" { // the only way to write the least long
			return integerValue(kindLong, math.MinInt64)
		}
		digits, wasNegative := strings.CutPrefix(v.text, "-")
		if !wasNegative {
			digits = "-" + digits
		}
		return value{kind: kindHuge, bits: -v.bits, text: digits}
	default:
		return null
	}
}
