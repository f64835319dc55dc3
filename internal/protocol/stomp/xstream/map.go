package xstream

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/amqd/amqd/internal/javatext"
	"github.com/amqd/amqd/openwire"
)

// FormatMap returns the entries of a MapMessage, in order of their keys.
func FormatMap(entries map[string]any, n Notation) string { return valueElement(entries).format(n) }

// ParseMap is the reverse of FormatMap.
func ParseMap(document []byte, n Notation) (map[string]any, error) {
	root, err := parse(document, n)
	if err != nil {
		return nil, err
	}
	value, err := root.value()
	entries, ok := value.(map[string]any)
	if err == nil && !ok {
		err = fmt.Errorf("the document is a %s, and not a map", root.name)
	}
	return entries, err
}

// valueElement names a value by its Java type.
func valueElement(value any) element {
	switch v := value.(type) {
	case map[string]any:
		e := element{name: "map", form: empty}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			e.children = append(e.children, element{name: "entry", children: []element{valueElement(key), valueElement(v[key])}})
		}
		return e
	case []any:
		e := element{name: "list", form: empty}
		for _, item := range v {
			e.children = append(e.children, valueElement(item))
		}
		return e
	case string:
		return element{name: "string", text: v}
	case openwire.Char:
		return element{name: "char", text: javatext.Value(v)}
	case []byte:
		return element{name: "byte-array", text: javatext.Value(v)}
	case bool:
		return scalar("boolean", v)
	case int8:
		return scalar("byte", v)
	case int16:
		return scalar("short", v)
	case int32:
		return scalar("int", v)
	case int64:
		return scalar("long", v)
	case float32:
		return scalar("float", v)
	case float64:
		return scalar("double", v)
	}
	return element{name: "null", form: empty}
}

// scalar returns the element for a number or a boolean.
func scalar(name string, value any) element {
	e := element{name: name, text: javatext.Value(value), form: literal}
	if e.text == "NaN" || strings.HasSuffix(e.text, "Infinity") {
		e.form = quoted
	}
	return e
}

// value is the reverse of valueElement.
func (e element) value() (any, error) {
	switch e.name {
	case "map", "linked-hash-map", "tree-map":
		return e.entries()
	case "list":
		items := make([]any, len(e.children))
		for i, child := range e.children {
			var err error
			if items[i], err = child.value(); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	parse, known := parsers[e.name]
	if !known {
		return nil, fmt.Errorf("%.40q is no type that a map message can hold", e.name)
	}
	value, err := parse(e.text)
	if err != nil || len(e.children) > 0 {
		return nil, fmt.Errorf("%.40q is no %s", e.text, e.name)
	}
	return value, nil
}

func (e element) entries() (map[string]any, error) {
	entries := make(map[string]any, len(e.children))
	for _, entry := range e.children {
		if entry.name != "entry" || len(entry.children) != 2 {
			return nil, errors.New("a map holds only entries, each a string and a value")
		}
		key, value := entry.children[0], entry.children[1]
		if key.name != "string" { // many JSON writers sort an object's members
			key, value = value, key
		}
		if key.name != "string" {
			return nil, errors.New("an entry's key must be a string")
		}
		var err error
		if entries[key.text], err = value.value(); err != nil {
			return nil, fmt.Errorf("entry %.40q: %w", key.text, err)
		}
	}
	return entries, nil
}

var parsers = map[string]func(string) (any, error){
	"null":    func(string) (any, error) { return nil, nil },
	"string":  func(text string) (any, error) { return text, nil },
	"boolean": func(text string) (any, error) { return strconv.ParseBool(strings.TrimSpace(text)) },
	"byte":    integerParser[int8](8),
	"short":   integerParser[int16](16),
	"int":     integerParser[int32](32),
	"long":    integerParser[int64](64),
	"float":   floatParser[float32](32),
	"double":  floatParser[float64](64),
	"byte-array": func(text string) (any, error) {
		return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	},
	"char": parseChar,
}

func integerParser[T int8 | int16 | int32 | int64](bits int) func(string) (any, error) {
	return func(text string) (any, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, bits)
		return T(n), err
	}
}

func floatParser[T float32 | float64](bits int) func(string) (any, error) {
	return func(text string) (any, error) {
		f, err := strconv.ParseFloat(strings.TrimSpace(text), bits)
		return T(f), err
	}
}

func parseChar(text string) (any, error) {
	units := utf16.Encode([]rune(text))
	if len(units) != 1 {
		return nil, strconv.ErrSyntax
	}
	return openwire.Char(units[0]), nil
}
