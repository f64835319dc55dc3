package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
)

// reloadable matches the settings that a running broker can take anew. Whether a
// listener has TLS at all is not among them.
var reloadable = regexp.MustCompile(`^(security|tls|waive|shared_data|allow_without_login|http|audit)\b|\.tls\.`)

// Reloaded returns c with those settings of next that a reload applies.
// Both must have their defaults filled in.
func Reloaded(c, next Config) Config {
	c.Security, c.HTTP, c.Audit, c.TLS = next.Security, next.HTTP, next.Audit, next.TLS
	c.Waive, c.SharedData, c.AllowWithoutLogin = next.Waive, next.SharedData, next.AllowWithoutLogin
	endpoints, bridges := Endpoints(c), Bridges(c)
	c.Listeners, c.Network = slices.Clone(c.Listeners), slices.Clone(c.Network)
	for _, e := range Endpoints(next) {
		i := slices.IndexFunc(endpoints, func(old Endpoint) bool { return old.Name == e.Name })
		if i >= 0 && endpoints[i].TLS != nil && e.TLS != nil {
			c.listener(endpoints[i]).TLS = next.listener(e).TLS
		}
	}
	for j, b := range Bridges(next) {
		i := slices.IndexFunc(bridges, func(old BridgePlan) bool { return old.Name == b.Name })
		if i >= 0 && bridges[i].TLS != nil && b.TLS != nil {
			c.Network[i].TLS = next.Network[j].TLS
		}
	}
	if c.Replication != nil && c.Replication.TLS != nil && next.Replication != nil && next.Replication.TLS != nil {
		c.Replication = new(*c.Replication)
		c.Replication.TLS = next.Replication.TLS
	}
	return c
}

// listener returns the entry of Listeners that an endpoint with TLS came from.
func (c Config) listener(e Endpoint) *Listener {
	for i := range c.Listeners {
		if index("listeners", i) == e.Path {
			return &c.Listeners[i]
		}
	}
	panic("the short form of a listener has no TLS")
}

// NeedRestart returns the paths of the settings in which next differs from c,
// but for those that a reload applies.
func NeedRestart(c, next Config) []string {
	before, after := c.restartOnlyValues(), next.restartOnlyValues()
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

// restartOnlyValues maps the path of each setting that needs a restart to its value. For a
// list of groups that is its length, and for an optional group whether it is there.
func (c Config) restartOnlyValues() map[string]any {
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
