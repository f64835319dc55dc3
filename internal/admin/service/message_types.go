package service

import (
	"strconv"

	"github.com/amqd/amqd/openwire"
)

// AddTypes names the JMS types of the values that Describe has shown of m, since JSON cannot tell an int from a long, or bytes from a string.
func (v *Message) AddTypes(m *openwire.Message) {
	properties, _ := m.Properties() // Describe has reported any failure
	v.PropertyTypes = typesOf(properties)
	if v.Truncated {
		return
	}
	switch m.Kind {
	case openwire.MapMessage:
		entries, _ := m.MapBody()
		v.BodyTypes = typesOf(entries)
	case openwire.StreamMessage:
		items, _ := m.StreamBody()
		v.BodyTypes = make(map[string]string, len(items))
		for i, item := range items {
			v.BodyTypes[strconv.Itoa(i)] = typeOf(item)
		}
	}
}

func typesOf(values map[string]any) map[string]string {
	types := make(map[string]string, len(values))
	for name, value := range values {
		types[name] = typeOf(value)
	}
	return types
}

func typeOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case int8:
		return "byte"
	case int16:
		return "short"
	case int32:
		return "int"
	case int64:
		return "long"
	case float32:
		return "float"
	case float64:
		return "double"
	case openwire.Char:
		return "char"
	case []byte:
		return "bytes"
	case map[string]any:
		return "map"
	case []any:
		return "list"
	}
	return "null"
}
