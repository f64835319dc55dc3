// Package compat guards what every later release must keep: the surface that
// programs are written against, and stored data.
//
// The guards are tests, and only tests import it. CONTRIBUTING.md says what to do when one fails.
package compat

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add what is new to the recorded surface")

// Keep fails t unless facts are exactly the lines of a file. With -record it
// adds the new ones to the file, but it never takes one out.
func Keep(t testing.TB, file string, facts []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil && (!*record || !errors.Is(err, fs.ErrNotExist)) {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })

	if gone := without(promised, facts); len(gone) > 0 {
		t.Errorf("%s promises these, which are gone or changed; bring them back:\n%s", file, strings.Join(gone, "\n"))
	}
	switch added := without(facts, promised); {
	case len(added) == 0:
	case *record:
		all := slices.Sorted(slices.Values(append(promised, added...)))
		if err := os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("%s lacks these; to keep them for ever, run \"make surface\":\n%s", file, strings.Join(added, "\n"))
	}
}

// without returns the lines that are not among others, sorted and each once.
func without(lines, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(lines))), func(line string) bool {
		_, found := slices.BinarySearch(others, line)
		return found
	})
}
