package config

import (
	"crypto/rand"
	"reflect"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// decoder turns a tree into a Config. It reports every problem, and leaves the
// setting that has one at its default.
type decoder struct {
	report *Report
	config *Config
}

func decode(root *tree.Node, report *Report) Config {
	c := Config{LoadInfo: LoadInfo{sources: map[string]tree.Source{}, unread: map[string]bool{}}}
	d := decoder{report, &c}
	d.fill(root, field{value: reflect.ValueOf(&c).Elem()}, "")
	return c
}

func (d decoder) fill(n *tree.Node, f field, path string) {
	d.config.LoadInfo.sources[path] = n.Source
	switch t := f.value.Type(); {
	case t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct:
		d.optionalGroup(n, f.value, path)
	case n.Kind == tree.Null:
	case t.Kind() == reflect.Struct:
		d.group(n, f.value, path)
	case t.Kind() == reflect.Slice && (n.Kind == tree.List || t.Elem().Kind() == reflect.Struct):
		d.list(n, f.value, path)
	case t.Kind() == reflect.Map:
		d.table(n, f.value.Addr().Interface().(*map[string]string), path)
	case n.Kind != tree.Scalar:
		d.add(Error, n, path, "want a single value")
	default:
		d.scalar(n, f, path)
	}
}

// optionalGroup reads a group whose presence switches a feature on.
func (d decoder) optionalGroup(n *tree.Node, v reflect.Value, path string) {
	on, err := parseBool(n.Text)
	switch {
	case n.Kind == tree.Map:
		v.Set(reflect.New(v.Type().Elem()))
		d.group(n, v.Elem(), path)
	case err != nil:
		d.add(Error, n, path, "want true, false, or its settings: %s", strings.Join(names(v.Type().Elem()), ", "))
	case on:
		v.Set(reflect.New(v.Type().Elem()))
	}
}

func (d decoder) group(n *tree.Node, v reflect.Value, path string) {
	if n.Kind != tree.Map {
		d.add(Error, n, path, "want settings, as in %q", names(v.Type())[0]+": ...")
		return
	}
	secret := "" // the last setting, if it is one
children:
	for _, child := range n.Children {
		for f := range fields(v) {
			if f.name == child.Key {
				secret = ""
				if f.tag.Get("secret") == "true" {
					secret = f.name
				}
				d.fill(child, f, join(path, f.name))
				continue children
			}
		}
		if secret != "" && child.Kind == tree.Null { // within braces, this is the rest of the secret
			d.add(Error, child, join(path, secret), "is followed by a word with no value; if it holds a comma, put it in quotes")
			continue
		}
		if name, _, _ := strings.Cut(child.Key, " "); slices.Contains(names(v.Type()), name) { // what follows may be a secret
			d.add(Error, child, path, "write %q, with a colon and a space", name+": ...")
			continue
		}
		hint := tree.Suggest(child.Key, names(v.Type()))
		if hint == "" {
			hint = "; the settings here are " + strings.Join(names(v.Type()), ", ")
		}
		d.add(Error, child, join(path, child.Key), "unknown setting%s", hint)
	}
}

func (d decoder) list(n *tree.Node, v reflect.Value, path string) {
	if n.Kind != tree.List {
		d.add(Error, n, path, `want a list, each entry of which begins with "- "`)
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Children), len(n.Children)))
	for i, child := range n.Children {
		d.fill(child, field{value: v.Index(i)}, index(path, i))
	}
}

// table reads values under names of the user's choice.
func (d decoder) table(n *tree.Node, table *map[string]string, path string) {
	if n.Kind != tree.Map {
		d.add(Error, n, path, "want names with their values, as in {a: ..., b: ...}")
		return
	}
	*table = make(map[string]string, len(n.Children))
	for _, child := range n.Children {
		var value string
		d.fill(child, field{value: reflect.ValueOf(&value).Elem()}, join(path, child.Key))
		(*table)[child.Key] = value
	}
}

func (d decoder) scalar(n *tree.Node, f field, path string) {
	text := n.Text
	if _, ok := f.tag.Lookup("oneof"); ok || f.value.Type() == reflect.TypeFor[ClientAuth]() {
		text = strings.ToLower(strings.TrimSpace(text))
	}
	if f.tag.Get("secret") == "true" && text == mask {
		// Otherwise the mask itself would open every account of a printed configuration.
		d.add(Warning, n, path, "is masked, so nothing will match it; put the real secret here")
		text = mask + rand.Text()
	}
	if err := setText(f.value, text); err != nil {
		d.add(Error, n, path, "cannot be %.80q: %v", text, err)
		f.value.SetZero()
		d.config.LoadInfo.unread[path] = true
	} else if fallback, ok := f.tag.Lookup("default"); ok && f.value.IsZero() {
		d.add(Error, n, path, "cannot be %q; leave it out for the default, %s", text, fallback)
	}
}

func (d decoder) add(level Level, n *tree.Node, path, format string, args ...any) {
	d.report.Add(level, named(n.Source, path), format, args...)
}

// named gives a source the YAML path as its name, unless it has one of its own.
func named(at tree.Source, path string) tree.Source {
	if at.Name == "" {
		at.Name = path
	}
	return at
}

func names(t reflect.Type) (all []string) {
	for f := range fields(reflect.Zero(t)) {
		all = append(all, f.name)
	}
	return all
}
