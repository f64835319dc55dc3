package engine

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const (
	repositoryRoot = "../../.."
	engineFolder   = "internal/store/engine"
	pebbleModule   = "github.com/cockroachdb/pebble/v2"
)

// mayImport reports whether a package other than this one may import a path. All may use Pebble's
// file system interface, and the two that keep keys may use its batches and iterators.
func mayImport(folder, imported string) bool {
	switch imported {
	case pebbleModule + "/vfs":
		return true
	case pebbleModule:
		return folder == "internal/store" || folder == "internal/replica"
	}
	return !strings.HasPrefix(imported, "github.com/cockroachdb/")
}

// mayName reports whether a package other than this one may use a name of Pebble's root package.
func mayName(name string) bool {
	return slices.Contains([]string{
		"DB", "Batch", "WriteOptions", "Sync", "NoSync", "Iterator", "IterOptions", "CloneOptions", "ErrNotFound", "IsCorruptionError",
	}, name)
}

// Files are parsed, not built, so that those for other systems are checked too.
func TestOnlyThisPackageUsesPebblesInternals(t *testing.T) {
	var users int
	err := fs.WalkDir(os.DirFS(repositoryRoot), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && (entry.Name()[0] == '.' || file == engineFolder || file == "interop"):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(file) != ".go":
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), path.Join(repositoryRoot, file), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			if !mayImport(path.Dir(file), imported) {
				t.Errorf("%s imports %s; move what needs it to %s", file, imported, engineFolder)
			} else if imported == pebbleModule {
				users++
				checkPebbleNames(t, file, parsed)
			}
		}
		return nil
	})
	if err != nil || users == 0 {
		t.Fatalf("found %d files that use Pebble: %v", users, err)
	}
}

func checkPebbleNames(t *testing.T, file string, parsed *ast.File) {
	for node := range ast.Preorder(parsed) {
		selector, ok := node.(*ast.SelectorExpr)
		if !ok {
			continue
		}
		if from, ok := selector.X.(*ast.Ident); ok && from.Name == "pebble" && !mayName(selector.Sel.Name) {
			t.Errorf("%s uses pebble.%s; move what needs it to %s", file, selector.Sel.Name, engineFolder)
		}
	}
}
