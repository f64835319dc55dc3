package mapping

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// MaxValues bounds the values that are converted for one map of a message, or for its body, since a JMS value
// may take many times the bytes of an AMQP one.
const MaxValues = 1 << 16

// scalar returns the Java value for any but a list, map, array or described value. It may share v's memory.
func scalar(v wire.Value) (_ any, ok bool) {
	switch v.Kind() {
	case wire.Null:
		return nil, true
	case wire.Bool:
		return v.Bool(), true
	case wire.Byte:
		return int8(v.Int()), true
	case wire.Short:
		return int16(v.Int()), true
	case wire.Int:
		return int32(v.Int()), true
	case wire.Long, wire.Ulong, wire.Timestamp:
		return v.Int(), true
	case wire.Ubyte:
		return signed[int8, int16](v.Int()), true
	case wire.Ushort:
		return signed[int16, int32](v.Int()), true
	case wire.Uint:
		return signed[int32, int64](v.Int()), true
	case wire.Float:
		return float32(v.Float()), true
	case wire.Double, wire.Decimal:
		return v.Float(), true
	case wire.Char:
		if v.Uint() > math.MaxUint16 {
			return string(rune(v.Uint())), true
		}
		return openwire.Char(v.Uint()), true
	case wire.UUID:
		return uuidText(v.Data()), true
	case wire.String, wire.Symbol:
		return v.Text(), true
	case wire.Binary:
		return v.Data(), true
	}
	return nil, false
}

// signed returns an unsigned number as the signed type of its width if that holds it, and otherwise as the next.
func signed[Same, Wider int8 | int16 | int32 | int64](n int64) any {
	if int64(Same(n)) == n {
		return Same(n)
	}
	return Wider(n)
}

// propertyValue is scalar for a property. JMS has none of bytes, so they become a string, as in Classic.
func propertyValue(v wire.Value) (_ any, ok bool) {
	if v.Kind() != wire.Binary {
		return scalar(v)
	}
	var text []byte
	for _, c := range v.Data() {
		if c >= ' ' && c <= '~' && c != '\\' {
			text = append(text, c)
		} else {
			text = fmt.Appendf(text, `\x%02x`, c)
		}
	}
	return string(text), true
}

func isName(key wire.Value) bool { return key.Kind() == wire.String || key.Kind() == wire.Symbol }

// An allowance is how many more values of a body may be converted.
type allowance int

func (a *allowance) take(collection wire.Value) bool {
	*a = max(*a-allowance(collection.Count()), -1)
	return *a >= 0
}

// mapValue is scalar for a MapMessage, which may also hold maps and lists.
func (a *allowance) mapValue(v wire.Value) (_ any, ok bool) {
	if kind := v.Kind(); kind != wire.List && kind != wire.Map {
		return scalar(v)
	}
	if !a.take(v) {
		return nil, false
	}
	if v.Kind() == wire.List {
		list := make([]any, 0, v.Count())
		for element := range v.Elements() {
			converted, ok := a.mapValue(element)
			if !ok {
				return nil, false
			}
			list = append(list, converted)
		}
		return list, true
	}
	entries := map[string]any{}
	for key, value := range v.Entries() {
		converted, ok := a.mapValue(value)
		if !ok || !isName(key) {
			return nil, false
		}
		entries[key.Text()] = converted
	}
	return entries, true
}

// buildString replaces half of a surrogate pair, which Java's strings may hold and UTF-8 cannot.
func buildString(b *wire.Builder, s string) { b.String(validText(s)) }

func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// buildValue appends a Java value, of a type that openwire.ValueKind lists.
func buildValue(b *wire.Builder, value any) {
	switch v := value.(type) {
	case bool:
		b.Bool(v)
	case int8:
		b.Byte(v)
	case int16:
		b.Short(v)
	case int32:
		b.Int(v)
	case int64:
		b.Long(v)
	case float32:
		b.Float(v)
	case float64:
		b.Double(v)
	case openwire.Char:
		b.Char(rune(v))
	case string:
		buildString(b, v)
	case []byte:
		b.Binary(v)
	case []any:
		list := b.List()
		for _, element := range v {
			buildValue(b, element)
		}
		b.End(list)
	case map[string]any:
		entries := b.Map()
		for _, key := range slices.Sorted(maps.Keys(v)) {
			buildString(b, key)
			buildValue(b, v[key])
		}
		b.End(entries)
	default:
		b.Null(1)
	}
}
