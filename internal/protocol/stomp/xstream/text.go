package xstream

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/javatext"
	"github.com/amqd/amqd/openwire"
)

// Text returns a property or map value as Java prints it, but bytes in base64.
func Text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case nil:
		return "null"
	case openwire.Char:
		return string(rune(v))
	case float32:
		return javatext.Float(float64(v), 32)
	case float64:
		return javatext.Float(v, 64)
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			items[i] = Text(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		for i, key := range keys {
			keys[i] += "=" + Text(v[key])
		}
		return "{" + strings.Join(keys, ", ") + "}"
	}
	return fmt.Sprint(value)
}
