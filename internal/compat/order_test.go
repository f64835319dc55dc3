package compat_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

const architecturePage = "docs/architecture.md"

func architectureSection(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile(architecturePage)
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

// packageRows maps each directory in the manual's table of packages to its row.
func packageRows(t *testing.T) map[string]int {
	t.Helper()
	section := architectureSection(t, "Packages")
	rows, quoted := map[string]int{}, regexp.MustCompile("`(.+?)`")
	for row, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(section, -1) {
		for _, name := range quoted.FindAllStringSubmatch(cell, -1) {
			dir := name[1]
			if dir == "amqd" {
				dir = "."
			}
			if _, err := os.Stat(dir); err != nil {
				t.Errorf("%s lists a package that is not there: %v", architecturePage, err)
			}
			rows[dir] = row
		}
	}
	return rows
}

// rowOf finds a package's own row, or else that of the package that it is part of.
func rowOf(rows map[string]int, dir string) (row int, listed bool) {
	for {
		if row, listed = rows[dir]; listed {
			return row, true
		}
		if dir = path.Dir(dir); dir == "." {
			return 0, false
		}
	}
}

// protocolOf returns the protocol that a path belongs to, if any.
func protocolOf(file string) string {
	rest, found := strings.CutPrefix(file, "internal/protocol/")
	if !found {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// Files are parsed, not built, so that those for other systems are checked too.
func TestImportsPointDownTheListOfPackages(t *testing.T) {
	t.Chdir("../..")
	rows, checked := packageRows(t), 0
	err := fs.WalkDir(os.DirFS("."), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata" || file == "interop"):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		from, listed := rowOf(rows, path.Dir(file))
		if !listed {
			t.Errorf("%s is in no package that %s lists", file, architecturePage)
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			dir, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if !own {
				continue
			}
			checked++
			if own, other := protocolOf(file), protocolOf(path.Clean("."+dir)); own != "" && other != "" && own != other {
				t.Errorf("%s imports %s, which is another protocol", file, spec.Path.Value)
			}
			if to, listed := rowOf(rows, path.Clean("."+dir)); listed && to < from {
				t.Errorf("%s imports %s, which is above it in %s", file, spec.Path.Value, architecturePage)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}
