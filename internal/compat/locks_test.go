package compat_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// notTheBroker matches the directories of tools, clients and test helpers.
var notTheBroker = regexp.MustCompile(
	`^(\.\w.*|interop|examples|loadtest|openwire/client|internal/(bench|cli|ledger|migrate|mqttclient|stompclient)|.*test|.*testdata)$`)

// documentedLocks returns the names in the manual's section on locks, each as package.Type.field.
// In the section's table, a row's first cell has the package.
func documentedLocks(t *testing.T) map[string]bool {
	t.Helper()
	names := map[string]bool{}
	section := architectureSection(t, "Locks")
	for _, name := range regexp.MustCompile(`\b\w+\.\w+\.\w+\b`).FindAllString(section, -1) {
		names[name] = true
	}
	typeAndField := regexp.MustCompile("`(\\w+\\.\\w+)`")
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|(.*)").FindAllStringSubmatch(section, -1) {
		for _, name := range typeAndField.FindAllStringSubmatch(row[2], -1) {
			names[row[1]+"."+name[1]] = true
		}
	}
	return names
}

// locksIn returns the fields of a file's types that are mutexes, or channels whose name ends in Lock.
func locksIn(file *ast.File) (names []string) {
	var owner string
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.TypeSpec:
			owner = file.Name.Name + "." + node.Name.Name + "."
		case *ast.StructType:
			for _, field := range node.Fields.List {
				kind := types.ExprString(field.Type)
				isMutex := strings.HasSuffix(kind, "Mutex")
				if isMutex && len(field.Names) == 0 {
					names = append(names, owner+kind[strings.LastIndex(kind, ".")+1:])
				}
				for _, name := range field.Names {
					if isMutex || kind == "chan struct{}" && strings.HasSuffix(name.Name, "Lock") {
						names = append(names, owner+name.Name)
					}
				}
			}
		}
		return true
	})
	return names
}

func TestEveryLockIsInTheManual(t *testing.T) {
	t.Chdir("../..")
	documented, found := documentedLocks(t), map[string]bool{}
	err := fs.WalkDir(os.DirFS("."), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && notTheBroker.MatchString(file):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, name := range locksIn(parsed) {
			found[name] = true
			if !documented[name] {
				t.Errorf("%s has the lock %s; give it its place under Locks in %s", file, name, architecturePage)
			}
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d locks: %v", len(found), err)
	}
	for name := range documented {
		if !found[name] {
			t.Errorf("%s lists the lock %s, which is gone", architecturePage, name)
		}
	}
}
