package compat_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/compat"
	"github.com/amqd/amqd/internal/config"
)

func TestSurfaceOfSettings(t *testing.T) {
	compat.Keep(t, "testdata/surface/settings.txt", describeSettings(reflect.TypeFor[amqd.Config](), ""))
}

// The compiler compares the fields of the two, but not the tags, which hold the names and defaults.
func TestThePublicConfigHasTheTagsThatApply(t *testing.T) {
	for shown := range reflect.TypeFor[amqd.Config]().Fields() {
		applied, _ := reflect.TypeFor[config.Config]().FieldByName(shown.Name)
		if shown.Tag != applied.Tag {
			t.Errorf("amqd.Config.%s has the tag `%s`, but `%s` applies", shown.Name, shown.Tag, applied.Tag)
		}
	}
}

func describeSettings(group reflect.Type, prefix string) (lines []string) {
	for _, f := range reflect.VisibleFields(group) {
		name, _, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		if name == "" || name == "-" {
			continue
		}
		path, kind := prefix+name, f.Type
		for ; kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice; kind = kind.Elem() {
			if kind.Kind() == reflect.Slice {
				path += "[]"
			}
		}
		if kind.Kind() == reflect.Struct {
			lines = append(append(lines, path+" group"), describeSettings(kind, path+".")...)
			continue
		}
		line := path + " " + strings.TrimPrefix(kind.String(), "config.")
		if fallback, ok := f.Tag.Lookup("default"); ok {
			line += ", by default " + fallback
		}
		lines = append(lines, line)
		if words, ok := f.Tag.Lookup("oneof"); ok {
			for word := range strings.SplitSeq(words, ",") {
				lines = append(lines, path+" may be "+word)
			}
		}
	}
	return lines
}
