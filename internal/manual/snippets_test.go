package manual

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestGoSnippetsCompile builds each as it stands, as a package of its own.
func TestGoSnippetsCompile(t *testing.T) {
	tool(t, "AMQD_BINARY") // whose build has compiled what they import
	repository, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	overlay := map[string]string{}
	var packages []string
	for _, p := range readPages(t) {
		for _, b := range p.blocks {
			if b.language != "go" {
				continue
			}
			if strings.Contains(b.text, "/internal/") {
				t.Errorf("%s:%d imports what a reader cannot", p.name, b.line)
			}
			name := fmt.Sprintf("snippet%d", len(packages))
			file := filepath.Join(dir, name+".go")
			write(t, file, fmt.Appendf(nil, "//line %s:%d\n%s", p.name, b.line+1, b.text))
			overlay[filepath.Join(repository, "examples", name, "snippet.go")] = file
			packages = append(packages, "./examples/"+name)
		}
	}
	if len(packages) < 2 { // with one, go build would also write a binary
		t.Fatalf("found %d snippets", len(packages))
	}
	settings, err := json.Marshal(map[string]any{"Replace": overlay})
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "overlay.json"), settings)
	build := exec.CommandContext(t.Context(), "go", append([]string{"build", "-overlay", filepath.Join(dir, "overlay.json")}, packages...)...)
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

func write(t *testing.T, file string, data []byte) {
	t.Helper()
	if err := os.WriteFile(file, data, 0o600); err != nil {
		t.Fatal(err)
	}
}
