package manual

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	scriptVariable = "AMQD_PAGE_SCRIPT"
	pageTimeout    = 8 * time.Minute // a page may first have to compile its examples
)

//go:embed testdata/prelude.sh
var prelude string

// TestMain is also the first process of each page's namespaces.
func TestMain(m *testing.M) {
	if script := os.Getenv(scriptVariable); script != "" {
		fmt.Fprintln(os.Stderr, becomeShell(script))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// becomeShell turns loopback on, and returns only after an error.
func becomeShell(script string) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); err != nil {
		return err
	}
	return syscall.Exec("/bin/bash", []string{"bash", script}, os.Environ())
}

// TestCommandsRun pastes each page's sh blocks into one shell, beside a fresh broker. Each page has a
// network of its own, so that it can use the default ports and reach nothing else, and its processes end with its shell.
func TestCommandsRun(t *testing.T) {
	binary := tool(t, "AMQD_BINARY")
	for _, p := range readPages(t) {
		if !slices.ContainsFunc(p.blocks, func(b block) bool { return b.language == "sh" }) {
			continue
		}
		t.Run(filepath.Base(p.name), func(t *testing.T) {
			t.Parallel()
			printed := run(t, binary, p)
			for i, b := range p.blocks[1:] {
				if b.language == "text" && p.blocks[i].language == "sh" && !illustration.MatchString(b.lead) {
					wantWords(t, p, b, printed)
				}
			}
		})
	}
}

// scriptOf starts a broker for a page, unless its first commands do.
func scriptOf(p page) string {
	var script strings.Builder
	for _, b := range p.blocks {
		if b.language != "sh" {
			continue
		}
		if script.Len() == 0 && !strings.Contains(b.text, "amqd serve") {
			script.WriteString("serve >/dev/null\n")
		}
		fmt.Fprintf(&script, "block=%s:%d\n%s", p.name, b.line, b.text)
	}
	return prelude + script.String()
}

func run(t *testing.T, binary string, p page) (printed string) {
	t.Helper()
	dir, own := t.TempDir(), t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "examples", "java"), os.DirFS(root+"/examples/java")); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(own, "script"), []byte(scriptOf(p)))
	repository, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), pageTimeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "/proc/self/exe")
	shell.Dir = dir
	shell.Env = append(os.Environ(), scriptVariable+"="+filepath.Join(own, "script"), "REPOSITORY="+repository, "OWN="+own,
		"PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	shell.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
	}
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v, after:\n%s", err, output)
	}
	return string(output)
}

// illustration matches what leads up to a text block that is not the output of the block before it.
var illustration = regexp.MustCompile(`(?m)^#|looks like`)

// verbatim matches what leads up to output that is the same in every run.
var verbatim = regexp.MustCompile(`prints exactly this:\s*$`)

// A word has no digit, since ids, times and sizes differ from run to run.
var word = regexp.MustCompile(`^\W*([A-Za-z_]{3,})\W*$`)

// wantWords checks that what a page shows as the output was printed.
func wantWords(t *testing.T, p page, shown block, printed string) {
	t.Helper()
	if verbatim.MatchString(shown.lead) && !strings.Contains(printed, shown.text) {
		t.Errorf("%s:%d shows lines that are not in:\n%s", p.name, shown.line, printed)
	}
	var missing []string
	for field := range strings.FieldsSeq(shown.text) {
		if m := word.FindStringSubmatch(field); m != nil && !strings.Contains(printed, m[1]) {
			missing = append(missing, m[1])
		}
	}
	if len(missing) > 0 {
		t.Errorf("%s:%d shows %q, which are not in:\n%s", p.name, shown.line, missing, printed)
	}
}
