// Package wiretest lets tests write AMQP as Go values, and read it as text.
// An int is a uint, as most fields are, and a wire.Value is taken as it is.
package wiretest

import (
	"fmt"
	"strings"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
)

type (
	// A Symbol is AMQP's.
	Symbol string
	// A Timestamp is in epoch milliseconds.
	Timestamp int64
	// A List holds any values.
	List []any
	// A Map holds keys and values in turn.
	Map []any
)

// Describe returns a described value.
func Describe(d wire.Descriptor, value any) wire.Value {
	var b wire.Builder
	b.Describe(d)
	build(&b, value)
	return b.Bytes
}

// Fields returns a described list.
func Fields(d wire.Descriptor, fields ...any) wire.Value { return Describe(d, List(fields)) }

// Frame returns a frame.
func Frame(channel uint16, payload []byte, performative wire.Descriptor, fields ...any) []byte {
	var b wire.Builder
	frame := b.Frame(channel, performative)
	for _, field := range fields {
		build(&b, field)
	}
	b.EndFrame(frame, len(payload))
	return append(b.Bytes, payload...)
}

func build(b *wire.Builder, value any) {
	switch v := value.(type) {
	case nil:
		b.Null(1)
	case bool:
		b.Bool(v)
	case uint8:
		b.Ubyte(v)
	case int:
		b.Uint(uint32(v))
	case uint32:
		b.Uint(v)
	case uint64:
		b.Ulong(v)
	case int64:
		b.Long(v)
	case Timestamp:
		b.Timestamp(int64(v))
	case string:
		b.String(v)
	case Symbol:
		b.Symbol(string(v))
	case []string:
		b.Symbols(v...)
	case []byte:
		b.Binary(v)
	case wire.Value:
		b.Value(v)
	case List:
		buildAll(b, b.List(), v)
	case Map:
		buildAll(b, b.Map(), v)
	default:
		panic(fmt.Sprintf("a %T is no AMQP value", v))
	}
}

func buildAll(b *wire.Builder, begun wire.Mark, values []any) {
	for _, value := range values {
		build(b, value)
	}
	b.End(begun)
}

// Name returns the short name of a descriptor, such as "open".
func Name(d wire.Descriptor) string {
	if parts := strings.Split(d.String(), ":"); len(parts) == 3 {
		return parts[1]
	}
	return "?"
}

// Text prints a value, as in rejected[error[amqp:not-found gone]]. Null is a dash.
func Text(v wire.Value) string {
	var parts []string
	switch v.Kind() {
	case wire.Null:
		return "-"
	case wire.Bool:
		return fmt.Sprint(v.Bool())
	case wire.String, wire.Symbol:
		return v.Text()
	case wire.Binary, wire.Array, wire.UUID:
		return fmt.Sprintf("%q", v.Data())
	case wire.Float, wire.Double, wire.Decimal:
		return fmt.Sprint(v.Float())
	case wire.Described:
		descriptor, value := v.Open()
		if value.Kind() == wire.List || value.Kind() == wire.Map {
			return Name(descriptor) + Text(value)
		}
		return Name(descriptor) + "=" + Text(value)
	case wire.List:
		for element := range v.Elements() {
			parts = append(parts, Text(element))
		}
		return "[" + strings.TrimRight(strings.Join(parts, " "), "- ") + "]"
	case wire.Map:
		for key, value := range v.Entries() {
			parts = append(parts, Text(key)+":"+Text(value))
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	return fmt.Sprint(v.Int())
}

// Message prints the sections of a message.
func Message(encoded []byte) string {
	var sections []string
	for len(encoded) > 0 {
		section, rest, err := wire.Cut(encoded)
		if err != nil {
			return err.Error()
		}
		sections, encoded = append(sections, Text(section)), rest
	}
	return strings.Join(sections, " ")
}
