package jolokia

import (
	"strconv"
	"strings"
)

// anyKey in a path keeps its level of a value, and follows the rest of the path in each item.
const anyKey = "*"

// splitPath splits at slashes, but for those that "!" escapes.
func splitPath(path string) (parts []string) {
	var part []byte
	path = strings.TrimLeft(path, "/")
	for i := 0; i < len(path); i++ {
		switch {
		case path[i] == '!' && i+1 < len(path):
			i++
		case path[i] == '/':
			parts = append(parts, string(part))
			part = part[:0]
			continue
		}
		part = append(part, path[i])
	}
	if len(part) > 0 {
		parts = append(parts, string(part))
	}
	return parts
}

// descend follows a path into a value.
func descend(value any, path []string) (any, error) {
	if len(path) == 0 {
		return value, nil
	}
	key, rest := path[0], path[1:]
	switch v := value.(type) {
	case map[string]any:
		if key == anyKey {
			return descendEachEntry(v, rest)
		}
		if child, ok := v[key]; ok {
			return descend(child, rest)
		}
	case []any:
		if key == anyKey {
			return descendEachItem(v, rest)
		}
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(v) {
			return descend(v[i], rest)
		}
	}
	return nil, nothingAt(key)
}

func nothingAt(key string) error { return notFound("Attribute", "Invalid path: nothing is at "+key) }

func descendEachEntry(entries map[string]any, path []string) (any, error) {
	found := map[string]any{}
	for key, entry := range entries {
		if value, err := descend(entry, path); err == nil {
			found[key] = value
		}
	}
	if len(found) == 0 && len(entries) > 0 {
		return nil, nothingAt(path[0])
	}
	return found, nil
}

func descendEachItem(items []any, path []string) (any, error) {
	found := []any{}
	for _, item := range items {
		if value, err := descend(item, path); err == nil {
			found = append(found, value)
		}
	}
	if len(found) == 0 && len(items) > 0 {
		return nil, nothingAt(path[0])
	}
	return found, nil
}
