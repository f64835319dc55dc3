package config

import (
	"cmp"
	"encoding"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
)

// A field is one named setting of a struct.
type field struct {
	name  string
	tag   reflect.StructTag
	value reflect.Value
}

// visibleFields caches reflect.VisibleFields, which would otherwise take most of the time of a walk.
var visibleFields = xsync.NewMapOf[reflect.Type, []reflect.StructField]()

// fields lists the settings of a struct, those of embedded structs included.
func fields(v reflect.Value) iter.Seq[field] {
	return func(yield func(field) bool) {
		visible, _ := visibleFields.LoadOrCompute(v.Type(), func() []reflect.StructField { return reflect.VisibleFields(v.Type()) })
		for _, f := range visible {
			name, _, _ := strings.Cut(f.Tag.Get("yaml"), ",")
			if name == "" || name == "-" {
				continue
			}
			if !yield(field{name, f.Tag, v.FieldByIndex(f.Index)}) {
				return
			}
		}
	}
}

// walk visits every setting that is present below v, each before its parts.
func walk(v reflect.Value, path string, visit func(path string, f field)) {
	switch v.Kind() {
	case reflect.Pointer:
		walk(v.Elem(), path, visit)
	case reflect.Slice:
		for i := range v.Len() {
			walk(v.Index(i), index(path, i), visit)
		}
	case reflect.Struct:
		for f := range fields(v) {
			visit(join(path, f.name), f)
			walk(f.value, join(path, f.name), visit)
		}
	}
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func index(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// WithDefaults returns a copy of c in which every setting that has a default is set.
func WithDefaults(c Config) Config {
	c = withDefaults(c)
	if c.Listeners == nil && !c.Listen.namesPort() {
		for _, short := range c.Listen.each() {
			*short.address = cmp.Or(*short.address, short.fallback)
		}
	}
	if c.VirtualTopics == nil {
		c.VirtualTopics = []VirtualTopic{withDefaults(VirtualTopic{})}
	}
	if c.Limits.Memory == 0 {
		c.Limits.Memory = DefaultMemoryLimit()
	}
	return c
}

// withDefaults applies the default tags to a deep copy of settings.
func withDefaults[T any](settings T) T {
	walk(reflect.ValueOf(&settings), "", func(path string, f field) {
		text, ok := f.tag.Lookup("default")
		if !ok || !f.value.IsZero() {
			unshare(f.value)
		} else if err := setText(f.value, text); err != nil {
			panic(fmt.Sprintf("config: default of %s: %v", path, err))
		}
	})
	return settings
}

// unshare gives a pointer or slice a shallow copy of what it refers to.
func unshare(v reflect.Value) {
	switch {
	case v.IsZero():
	case v.Kind() == reflect.Pointer:
		fresh := reflect.New(v.Type().Elem())
		fresh.Elem().Set(v.Elem())
		v.Set(fresh)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
	}
}

// setText parses text into v, which is a scalar, a pointer to one, or a list of strings.
func setText(v reflect.Value, text string) (err error) {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if v.Kind() == reflect.String {
		v.SetString(text)
		return nil
	}
	text = strings.TrimSpace(text)
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(text))
	case *time.Duration:
		*target, err = parseDuration(text)
	case *bool:
		*target, err = parseBool(text)
	case *int:
		*target, err = parseInt(text)
	case *float64:
		*target, err = parseNumber(text)
	case *[]string:
		*target = splitList(text)
	case *[]Protocol:
		for _, name := range splitList(text) {
			*target = append(*target, Protocol(name))
		}
	default:
		panic("config: no text form for " + v.Type().String())
	}
	return err
}

func splitList(text string) []string {
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(s string) bool { return s == "" })
}
