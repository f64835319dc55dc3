package manual

import (
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	codeSpan    = regexp.MustCompile("`[^`\n]+`")
	punctuation = regexp.MustCompile(`[^\p{L}\p{N}_ -]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	pages := readPages(t)
	anchors := map[string]bool{}
	for _, p := range pages {
		for _, m := range heading.FindAllStringSubmatch(p.prose, -1) {
			anchors[p.name+"#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")] = true
		}
	}
	indexed := map[string]bool{"docs/README.md": true}
	for _, p := range pages {
		for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, "code"), -1) {
			if strings.Contains(m[1], "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(m[1], "#")
			target := p.name
			if file != "" {
				target = path.Join(path.Dir(p.name), file)
			}
			if _, err := os.Stat(path.Join(root, target)); err != nil || hasAnchor && !anchors[target+"#"+anchor] {
				t.Errorf("%s links to %s, which is not there", p.name, m[1])
			}
			indexed[target] = indexed[target] || p.name == "docs/README.md"
		}
	}
	for _, p := range pages {
		if path.Dir(p.name) == "docs" && !indexed[p.name] {
			t.Errorf("docs/README.md does not list %s", p.name)
		}
	}
}
