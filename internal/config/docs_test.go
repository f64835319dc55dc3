package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// documentedDefaults returns the second cell of each setting's row, by the setting's path.
func documentedDefaults(t *testing.T) map[string]string {
	under, row := regexp.MustCompile("\nThese settings go under `(\\w+)`"), regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\|([^|]*)\\|")
	rows := map[string]string{}
	for section := range strings.SplitSeq(page(t, "configuration.md"), "\n## ") {
		prefix := ""
		if m := under.FindStringSubmatch(section); m != nil {
			prefix = m[1]
		}
		for _, m := range row.FindAllStringSubmatch(section, -1) {
			rows[join(prefix, m[1])] = strings.TrimSpace(m[2])
		}
	}
	return rows
}

func TestReferenceListsEverySetting(t *testing.T) {
	rows := documentedDefaults(t)
	// These groups appear in two places and are listed once, or have a page of their own.
	listedElsewhere := regexp.MustCompile(`^(replication|slow_consumer|http\.(users|jaas)|[\w.]+\.tls|security\.permissions\.temporary)$`)
	var visit func(group reflect.Type, path string)
	visit = func(group reflect.Type, path string) {
		for f := range fields(reflect.Zero(group)) {
			path, kind := join(path, f.name), f.value.Type()
			for kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice {
				kind = kind.Elem()
			}
			cell, listed := rows[path]
			delete(rows, path)
			switch fallback, ok := f.tag.Lookup("default"); {
			case kind.Kind() == reflect.Struct && !listedElsewhere.MatchString(path):
				visit(kind, path)
			case !listed:
				t.Errorf("%s is not in the reference", path)
			case ok && cell != "`"+fallback+"`":
				t.Errorf("%s has the default %s, but the reference says %q", path, fallback, cell)
			}
		}
	}
	visit(reflect.TypeFor[Config](), "")
	for path := range rows {
		t.Errorf("the reference lists %s, which is no setting", path)
	}
}

func TestExamplesInTheDocsLoad(t *testing.T) {
	text := page(t, "configuration.md") + page(t, "config-files.md") + page(t, "migration.md") + page(t, "security.md") + page(t, "tls.md") + page(t, "audit.md") + page(t, "ldap.md")
	examples := regexp.MustCompile("(?s)```(yaml|xml)\n(.*?)```").FindAllStringSubmatch(text, -1)
	if len(examples) == 0 {
		t.Fatal("found no example")
	}
	for _, m := range examples {
		if m[1] == "xml" {
			m[2] = inBroker(m[2])
		}
		loadText(t, m[2], "KEY_PASSWORD=a", "SHOP_PASSWORD=b", "DEPOT_PASSWORD=c", "LDAP_PASSWORD=d")
	}
}
