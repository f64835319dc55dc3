package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
)

// reloadable matches the settings that a running broker can take anew. Whether a
// listener has TLS at all is not among them.
var reloadable = regexp.MustCompile(`^(security|tls|waive|shared_data|http)\b|\.tls\.`)

// NeedRestart returns the paths of the settings in which next differs from c,
// but for those that a reload applies.
func NeedRestart(c, next Config) []string {
	before, after := c.fixedValues(), next.fixedValues()
	changed := map[string]bool{}
	for _, values := range []map[string]any{before, after} {
		for path := range values {
			if !reflect.DeepEqual(before[path], after[path]) {
				changed[path] = true
			}
		}
	}
	// A group or list that has come, gone or changed its length stands for all that it holds.
	return slices.DeleteFunc(slices.Sorted(maps.Keys(changed)), func(path string) bool {
		for i, c := range path {
			if (c == '.' || c == '[') && changed[path[:i]] {
				return true
			}
		}
		return false
	})
}

// fixedValues has each setting that is not reloadable by its path; for a list of
// groups its length, and for an optional group whether it is there.
func (c Config) fixedValues() map[string]any {
	values := map[string]any{}
	walk(reflect.ValueOf(WithDefaults(c)), "", func(path string, f field) {
		switch v := reflect.Indirect(f.value); {
		case reloadable.MatchString(path), f.value.IsZero():
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
			values[path] = v.Len()
		case v.Kind() != reflect.Struct:
			values[path] = v.Interface()
		case f.value.Kind() == reflect.Pointer:
			values[path] = true
		}
	})
	return values
}
