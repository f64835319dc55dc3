package manual

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var (
	invocation = regexp.MustCompile(`(?m)(?:^\s*|\$ |\| |sudo (?:-u \w+ )?|=\S* )amqd((?: [a-z][a-z-]*)*)(| [^|#;\n]*)(?:$|[|#;])`)
	quoted     = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	flag       = regexp.MustCompile(` (--?[a-z][a-z0-9-]*)`)
)

// TestCommandsAndFlagsExist covers the commands that are not run: those in sentences, and in other blocks than sh.
func TestCommandsAndFlagsExist(t *testing.T) {
	binary := tool(t, "AMQD_BINARY")
	helps := map[string]string{}
	checked := 0
	for _, p := range readPages(t) {
		for _, m := range invocation.FindAllStringSubmatch(commandLines(p), -1) {
			// Any word after the command is an argument, or a command of that command.
			words := m[1]
			if helps[words] == "" {
				output, err := exec.CommandContext(t.Context(), binary, append(strings.Fields(words), "--help")...).CombinedOutput()
				if err != nil {
					t.Errorf("%s: amqd%s: %s", p.name, words, output)
				}
				helps[words] = string(output)
			}
			help := helps[words]
			if words == "" {
				help = helps[" serve"] + help // which is the default command
			}
			for _, f := range flag.FindAllStringSubmatch(m[2], -1) {
				checked++
				if !regexp.MustCompile(`\s` + f[1] + `[\s,=]`).MatchString(help) {
					t.Errorf("%s: amqd%s has no flag %s", p.name, words, f[1])
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no flag was found")
	}
}

// commandLines returns a page's commands, one on each line, without their quoted arguments.
func commandLines(p page) string {
	lines := []string{"amqd serve"}
	for _, span := range codeSpan.FindAllString(p.prose, -1) {
		if text := strings.Trim(span, "`"); strings.Contains(text, " -") || len(strings.Fields(text)) == 2 && p.name != "docs/storage-format.md" {
			lines = append(lines, text) // and not an error's text, or a stored name, that begins with amqd
		}
	}
	for _, b := range p.blocks {
		for line := range strings.SplitSeq(strings.ReplaceAll(b.text, "\\\n", " "), "\n") {
			if b.language == "bash" || strings.HasPrefix(line, "$ ") {
				lines = append(lines, line)
			}
		}
	}
	for i, line := range lines {
		lines[i] = quoted.ReplaceAllString(line, "_")
	}
	return strings.Join(lines, "\n")
}
