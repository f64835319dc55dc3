package config

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
)

// mask stands for a secret in printed settings.
const mask = "********"

var secretOption = regexp.MustCompile(`(?i)((?:password|secret|token)[^=&?]*=)[^&,)]*`)

// YAML returns the effective settings as a file that Load accepts, with
// secrets masked. Settings that are off, zero or empty are left out.
func YAML(c Config) ([]byte, error) {
	c = WithDefaults(c)
	c.Waive = nil // what it named is gone from these settings
	if slices.ContainsFunc(Endpoints(c), c.givesRemoteClientsAllRights) {
		c.AllowWithoutLogin = true // which an activemq.xml need not say
	}
	for _, users := range [][]User{c.Security.Users, c.HTTP.Users} {
		for i, u := range users {
			if u.PasswordHash != "" { // the mask is no hash, but will do as a password
				users[i].Password, users[i].PasswordHash = mask, ""
			}
		}
	}
	for i := range c.Listeners {
		l := &c.Listeners[i]
		if !l.Serves(ProtocolOpenWire) {
			l.WireFormat = WireFormat{}
		}
		if !l.Serves(ProtocolMQTT) {
			l.MQTT = MQTT{}
		}
		if !l.Serves(ProtocolSTOMP) {
			l.HeartBeat = HeartBeat{}
		}
		if !l.Serves(ProtocolAMQP) {
			l.AMQP = AMQP{}
		}
	}
	return yaml.MarshalWithOptions(printable(reflect.ValueOf(c)), yaml.IndentSequence(true))
}

func printable(v reflect.Value) any {
	switch v.Kind() {
	case reflect.Pointer:
		return printable(v.Elem())
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = printable(v.Index(i))
		}
		return items
	case reflect.Map:
		table, entries := v.Interface().(map[string]string), yaml.MapSlice{}
		for _, name := range slices.Sorted(maps.Keys(table)) {
			entries = append(entries, yaml.MapItem{Key: name, Value: text(table[name])})
		}
		return entries
	case reflect.Struct:
		return printableGroup(v)
	case reflect.String:
		return text(v.String())
	}
	if s, ok := v.Interface().(fmt.Stringer); ok {
		return text(s.String())
	}
	return v.Interface()
}

func printableGroup(v reflect.Value) yaml.MapSlice {
	group := yaml.MapSlice{}
	for f := range fields(v) {
		if f.value.IsZero() {
			continue
		}
		item := yaml.MapItem{Key: f.name, Value: printable(f.value)}
		switch f.tag.Get("secret") {
		case "true":
			item.Value = text(mask)
		case "options":
			item.Value = text(secretOption.ReplaceAllString(f.value.String(), "${1}"+mask))
		}
		group = append(group, item)
	}
	return group
}

// text is a scalar that reads back as itself.
type text string

var plainText = regexp.MustCompile(`^[\w./]([\w./:+-]*[\w/])?$`)

// MarshalYAML quotes all but the plainest text. Go's escapes are YAML's too.
func (t text) MarshalYAML() ([]byte, error) {
	if s := string(t); plainText.MatchString(s) && !strings.EqualFold(s, "null") && !strings.HasPrefix(s, "...") {
		return []byte(s), nil
	}
	return fmt.Appendf(nil, "%q", strings.ReplaceAll(string(t), "${", "$${")), nil
}
