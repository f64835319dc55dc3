package config

import (
	"maps"
	"reflect"
	"slices"
)

// Reloaded returns next, but with the settings of c that only a start reads.
// Both must have their defaults filled in.
func Reloaded(c, next Config) Config {
	next.Name, next.ID, next.Data, next.Memory = c.Name, c.ID, c.Data, c.Memory
	next.Advisories, next.Statistics = c.Advisories, c.Statistics
	next.PathSeparator, next.OfflinePersistentOnly = c.PathSeparator, c.OfflinePersistentOnly
	next.DeleteOnStart, next.RecoveredXA = c.DeleteOnStart, c.RecoveredXA
	replication := c.Replication
	if replication != nil && replication.TLS != nil && next.Replication != nil && next.Replication.TLS != nil {
		replication = new(*replication)
		replication.TLS = next.Replication.TLS
	}
	next.Replication = replication
	return next
}

// Changes returns the paths of the settings in which next differs from c.
func Changes(c, next Config) []string {
	before, after := c.values(), next.values()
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

// values maps the path of each setting to its value. For a
// list of groups that is its length, and for an optional group whether it is there.
func (c Config) values() map[string]any {
	values := map[string]any{}
	walk(reflect.ValueOf(WithDefaults(c)), "", func(path string, f field) {
		switch v := reflect.Indirect(f.value); {
		case f.value.IsZero():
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
