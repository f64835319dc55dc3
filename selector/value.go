package selector

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/javatext"
	"github.com/amqd/amqd/openwire"
)

// A kind is the Java type of a value. The numbers are in order of width.
type kind uint8

const (
	kindNull kind = iota // also "unknown"
	kindBool
	kindByte
	kindShort
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindHuge // a decimal literal beyond a long, unlike every other number
	kindString
	kindChar
	kindList
	kindOpaque // a byte array or a map
)

func (k kind) String() string {
	return [...]string{"NULL", "a boolean", "a byte", "a short", "an int", "a long", "a float", "a double",
		"a huge number", "a string", "a char", "a list", "a byte array or map"}[k]
}

func (k kind) isNumber() bool   { return kindByte <= k && k <= kindHuge }
func (k kind) isFloating() bool { return k == kindFloat || k == kindDouble }

// A value is the result of an expression. It is small enough to be returned in
// registers, where an interface would allocate. Its text may borrow from the message.
type value struct {
	kind  kind
	bits  int64    // an integer, char or boolean; the bits of a float64; the low 64 bits of a huge number
	text  string   // a string; the sign and digits of a huge number; a rendering of an opaque value
	items *[]value // a list
}

var null value

func stringValue(s string) value         { return value{kind: kindString, text: s} }
func integerValue(k kind, n int64) value { return value{kind: k, bits: n} }
func listValue(items []value) value      { return value{kind: kindList, items: &items} }

func floatingValue(k kind, f float64) value {
	if math.IsNaN(f) {
		f = math.NaN() // one NaN, so that it equals itself
	}
	return value{kind: k, bits: int64(math.Float64bits(f))}
}

func boolValue(b bool) value {
	if b {
		return value{kind: kindBool, bits: 1}
	}
	return value{kind: kindBool}
}

// primitiveValue converts one of OpenWire's primitive values.
func primitiveValue(primitive any) value {
	switch p := primitive.(type) {
	case nil:
		return null
	case bool:
		return boolValue(p)
	case int8:
		return integerValue(kindByte, int64(p))
	case int16:
		return integerValue(kindShort, int64(p))
	case int32:
		return integerValue(kindInt, int64(p))
	case int64:
		return integerValue(kindLong, p)
	case openwire.Char:
		return integerValue(kindChar, int64(p))
	case float32:
		return floatingValue(kindFloat, float64(p))
	case float64:
		return floatingValue(kindDouble, p)
	case string:
		return stringValue(p)
	case []any:
		items := make([]value, len(p))
		for i, item := range p {
			items[i] = primitiveValue(item)
		}
		return listValue(items)
	default:
		return value{kind: kindOpaque, text: fmt.Sprint(p)}
	}
}

// numberLiteral reads text that matches numberPattern. It fails on an octal or
// hexadecimal number beyond a long.
func numberLiteral(text string) (v value, ok bool) {
	if !strings.ContainsAny(text, "xX") && strings.ContainsAny(text, ".eE") {
		f, _ := strconv.ParseFloat(text, 64) // out of range gives infinity, as in Java
		return floatingValue(kindDouble, f), true
	}
	text = strings.TrimRight(text, "lL")
	n, err := strconv.ParseInt(text, 0, 64)
	v = integerValue(kindLong, n)
	if err != nil {
		if text[0] == '0' {
			return null, false
		}
		v = value{kind: kindHuge, text: text}
		for _, digit := range text {
			v.bits = v.bits*10 + int64(digit-'0')
		}
	}
	if v.bits == int64(int32(v.bits)) {
		return integerValue(kindInt, v.bits), true
	}
	return v, true
}

func (v value) isTrue() bool { return v.kind == kindBool && v.bits != 0 }

// double widens a number.
func (v value) double() float64 {
	switch v.kind {
	case kindFloat, kindDouble:
		return math.Float64frombits(uint64(v.bits))
	case kindHuge:
		f, _ := strconv.ParseFloat(v.text, 64) // out of range gives infinity
		return f
	default:
		return float64(v.bits)
	}
}

// String prints v as Java does, which concatenation and REGEX can observe.
func (v value) String() string {
	switch v.kind {
	case kindNull:
		return "null"
	case kindBool:
		return strconv.FormatBool(v.isTrue())
	case kindByte, kindShort, kindInt, kindLong:
		return strconv.FormatInt(v.bits, 10)
	case kindFloat:
		return javatext.Float(v.double(), 32)
	case kindDouble:
		return javatext.Float(v.double(), 64)
	case kindChar:
		return string(rune(v.bits))
	case kindList:
		texts := make([]string, len(*v.items))
		for i, item := range *v.items {
			texts[i] = item.String()
		}
		return "[" + strings.Join(texts, ", ") + "]"
	default:
		return v.text
	}
}
