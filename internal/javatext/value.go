package javatext

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// Value returns a property or map value as Java prints it, but bytes in base64.
func Value(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case nil:
		return "null"
	case openwire.Char:
		return string(rune(v))
	case float32:
		return Float(float64(v), 32)
	case float64:
		return Float(v, 64)
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			items[i] = Value(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		for i, key := range keys {
			keys[i] += "=" + Value(v[key])
		}
		return "{" + strings.Join(keys, ", ") + "}"
	}
	return fmt.Sprint(value)
}
