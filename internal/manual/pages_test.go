package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

type page struct {
	name   string // from the repository's root
	prose  string // all but the blocks
	blocks []block
}

type block struct {
	language, text string
	line           int
	lead           string // the prose since the last block
}

var fence = regexp.MustCompile("^( *)```(.*)")

func readPages(t *testing.T) (pages []page) {
	t.Helper()
	manual, _ := filepath.Glob(root + "/docs/*.md") // the patterns are valid
	top, _ := filepath.Glob(root + "/*.md")
	for _, file := range append(manual, top...) {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		pages = append(pages, parsePage(strings.TrimPrefix(file, root+"/"), string(text)))
	}
	if len(manual) == 0 {
		t.Fatal("the manual is missing")
	}
	return pages
}

func parsePage(name, text string) page {
	p := page{name: name}
	var open *block
	var indent, lead string
	for i, line := range strings.SplitAfter(text, "\n") {
		switch m := fence.FindStringSubmatch(line); {
		case m != nil && open == nil:
			open, indent, lead = &block{language: m[2], line: i + 1, lead: lead}, m[1], ""
		case m != nil:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += strings.TrimPrefix(line, indent)
		default:
			p.prose += line
			lead += line
		}
	}
	return p
}

// tool returns the program that a variable names.
func tool(t *testing.T, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Skipf("LEFT OUT: %s is not set; `make manual` builds the program and runs this", variable)
	}
	return path
}
