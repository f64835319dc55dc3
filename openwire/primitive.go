package openwire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"
	"unsafe"
)

// Char is a Java char: one UTF-16 code unit.
type Char uint16

// ValueKind is the Java type of a [Value].
type ValueKind uint8

// The kinds of value, each with the Go type that stands for it.
const (
	NullValue   ValueKind = iota // nil
	BoolValue                    // bool
	ByteValue                    // int8
	CharValue                    // Char
	ShortValue                   // int16
	IntValue                     // int32
	LongValue                    // int64
	DoubleValue                  // float64
	FloatValue                   // float32
	StringValue                  // string
	BytesValue                   // []byte
	MapValue                     // map[string]any
	ListValue                    // []any

	bigStringValue // only on the wire: a string with a 32-bit length
)

const (
	maxValueDepth = 32   // of maps and lists within each other
	minBigString  = 8191 // where Java starts to use bigStringValue
)

var errValueDepth = fmt.Errorf("maps and lists are nested more than %d deep", maxValueDepth)

// A Value is a view of one encoded property, made without allocating.
// The zero Value is null.
type Value struct {
	kind   ValueKind
	number int64  // an integer, or the bits of a float
	data   []byte // a string, bytes, map or list, still encoded
}

// Kind returns the value's type.
func (v Value) Kind() ValueKind { return v.kind }

// Bool returns a BoolValue.
func (v Value) Bool() bool { return v.number != 0 }

// Int returns a ByteValue, CharValue, ShortValue, IntValue or LongValue.
func (v Value) Int() int64 { return v.number }

// Float returns a FloatValue or DoubleValue.
func (v Value) Float() float64 {
	if v.kind == FloatValue {
		return float64(math.Float32frombits(uint32(v.number)))
	}
	return math.Float64frombits(uint64(v.number))
}

// Text returns a StringValue. The result may share the message's memory, so use
// [Value.Any] for a string to keep.
func (v Value) Text() string {
	if utf8.Valid(v.data) {
		return unsafe.String(unsafe.SliceData(v.data), len(v.data))
	}
	text, _ := decodeMUTF8(v.data) // Message.Validate reports a malformed one
	return text
}

// Any returns a copy of the value, as the Go type of its kind.
func (v Value) Any() any {
	var c cursor
	return c.materialize(v)
}

// value reads a tagged value, passing over the contents of a map or list.
func (c *cursor) value(depth int) Value {
	v := Value{kind: ValueKind(c.u8())}
	switch v.kind {
	case NullValue:
	case BoolValue, ByteValue:
		v.number = int64(int8(c.u8()))
	case CharValue:
		v.number = int64(c.u16())
	case ShortValue:
		v.number = int64(int16(c.u16()))
	case IntValue, FloatValue:
		v.number = int64(int32(c.u32()))
	case LongValue, DoubleValue:
		v.number = int64(c.u64())
	case StringValue:
		v.data = c.shortBytes()
	case bigStringValue:
		v.kind, v.data = StringValue, c.longBytes()
	case BytesValue:
		v.data = c.longBytes()
	case MapValue, ListValue:
		start := c.pos
		c.checkCollection(v.kind, depth+1)
		v.data = c.data[start:c.pos]
	default:
		c.failf("unknown value type %d", v.kind)
	}
	return v
}

// checkCollection passes over a map or list, and fails if it could not be decoded.
func (c *cursor) checkCollection(kind ValueKind, depth int) {
	if depth > maxValueDepth {
		c.fail(errValueDepth)
	}
	for n := c.entries(); n > 0 && c.err == nil; n-- {
		if kind == MapValue && !validMUTF8(c.shortBytes()) {
			c.fail(errMalformedString)
		}
		if v := c.value(depth); v.kind == StringValue && !validMUTF8(v.data) {
			c.fail(errMalformedString)
		}
	}
}

// entries reads the size of a map or list, which is -1 for a null one.
func (c *cursor) entries() int {
	n := int(int32(c.u32()))
	if n < -1 || n > c.left() {
		c.failf("a count of %d does not fit the %d bytes left", n, c.left())
		return 0
	}
	return n
}

// materialize converts v to its Go type. A failure is recorded in c.
func (c *cursor) materialize(v Value) any {
	switch v.kind {
	case BoolValue:
		return v.Bool()
	case ByteValue:
		return int8(v.number)
	case CharValue:
		return Char(v.number)
	case ShortValue:
		return int16(v.number)
	case IntValue:
		return int32(v.number)
	case LongValue:
		return v.number
	case FloatValue:
		return math.Float32frombits(uint32(v.number))
	case DoubleValue:
		return v.Float()
	case StringValue:
		return c.text(v.data)
	case BytesValue:
		return bytes.Clone(v.data)
	case MapValue:
		return (&cursor{data: v.data}).readMap() // checked when v was read
	case ListValue:
		return (&cursor{data: v.data}).readList()
	}
	return nil
}

// readMap keeps the first of two equal keys, which is the one that a lookup finds.
func (c *cursor) readMap() map[string]any {
	n := c.entries()
	if n < 0 {
		return nil
	}
	m := make(map[string]any)
	for ; n > 0 && c.err == nil; n-- {
		key := c.text(c.shortBytes())
		value := c.materialize(c.value(1))
		if _, repeated := m[key]; !repeated {
			m[key] = value
		}
	}
	return m
}

func (c *cursor) readList() []any {
	list := []any{}
	for n := c.entries(); n > 0 && c.err == nil; n-- {
		list = append(list, c.materialize(c.value(1)))
	}
	return list
}

// decodeMap returns nil for no data and for a null map.
func decodeMap(data []byte) (map[string]any, error) {
	if len(data) == 0 {
		return nil, nil
	}
	c := cursor{data: data}
	m := c.readMap()
	if c.err != nil {
		return nil, c.err
	}
	return m, nil
}

// appendMap writes the keys in order, so that equal maps give equal bytes.
func appendMap(dst []byte, m map[string]any, depth int) ([]byte, error) {
	if depth > maxValueDepth {
		return nil, errValueDepth
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(m)))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		var err error
		if dst, err = appendEntry(dst, key, m[key], depth); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func appendEntry(dst []byte, key string, value any, depth int) ([]byte, error) {
	start := len(dst)
	dst = appendMUTF8(append(dst, 0, 0), key)
	size := len(dst) - start - 2
	if size > maxString {
		return nil, fmt.Errorf("the name %.40q... is longer than %d bytes", key, maxString)
	}
	binary.BigEndian.PutUint16(dst[start:], uint16(size))
	dst, err := appendValue(dst, value, depth)
	if err != nil {
		return nil, fmt.Errorf("%.100q: %w", key, err)
	}
	return dst, nil
}

func appendList(dst []byte, list []any, depth int) (_ []byte, err error) {
	if depth > maxValueDepth {
		return nil, errValueDepth
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(list)))
	for _, v := range list {
		if dst, err = appendValue(dst, v, depth); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func appendValue(dst []byte, value any, depth int) ([]byte, error) {
	be := binary.BigEndian
	switch v := value.(type) {
	case nil:
		return append(dst, byte(NullValue)), nil
	case bool:
		return append(dst, byte(BoolValue), bit(v)), nil
	case int8:
		return append(dst, byte(ByteValue), byte(v)), nil
	case Char:
		return be.AppendUint16(append(dst, byte(CharValue)), uint16(v)), nil
	case int16:
		return be.AppendUint16(append(dst, byte(ShortValue)), uint16(v)), nil
	case int32:
		return be.AppendUint32(append(dst, byte(IntValue)), uint32(v)), nil
	case int64:
		return be.AppendUint64(append(dst, byte(LongValue)), uint64(v)), nil
	case int:
		return be.AppendUint64(append(dst, byte(LongValue)), uint64(v)), nil
	case float32:
		return be.AppendUint32(append(dst, byte(FloatValue)), math.Float32bits(v)), nil
	case float64:
		return be.AppendUint64(append(dst, byte(DoubleValue)), math.Float64bits(v)), nil
	case string:
		// Since 5.8 Java reads a map's strings as standard UTF-8, and so would
		// garble an emoji in the modified form that it writes itself.
		return appendStringValue(dst, appendWTF8(nil, v)), nil
	case []byte:
		return append(be.AppendUint32(append(dst, byte(BytesValue)), uint32(len(v))), v...), nil
	case map[string]any:
		return appendMap(append(dst, byte(MapValue)), v, depth+1)
	case []any:
		return appendList(append(dst, byte(ListValue)), v, depth+1)
	}
	return nil, fmt.Errorf("a %T has no Java counterpart; use a bool, a signed integer, a float, a string or []byte", value)
}

func appendStringValue(dst, encoded []byte) []byte {
	if len(encoded) < minBigString {
		dst = binary.BigEndian.AppendUint16(append(dst, byte(StringValue)), uint16(len(encoded)))
	} else {
		dst = binary.BigEndian.AppendUint32(append(dst, byte(bigStringValue)), uint32(len(encoded)))
	}
	return append(dst, encoded...)
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}
