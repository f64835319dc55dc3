package admin_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// javaTimeout covers a JVM's start on a busy machine, and Maven's first download for Classic.
const javaTimeout = 5 * time.Minute

var quickJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"}

// jars returns the class path of those in interop/jolokia/pom.xml whose file names match.
func jars(t *testing.T, pattern string) string {
	t.Helper()
	found := slices.DeleteFunc(filepath.SplitList(tool(t, "AMQD_JOLOKIA_JARS", "jolokia")), func(jar string) bool {
		return !regexp.MustCompile(pattern).MatchString(filepath.Base(jar))
	})
	if len(found) == 0 {
		t.Fatalf("no jar matches %s", pattern)
	}
	return strings.Join(found, string(filepath.ListSeparator))
}

// background runs a program until the test ends. It returns once the output matches each
// of some patterns, with what the first one matched.
func background(t *testing.T, command *exec.Cmd, ready ...string) []string {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = command.Wait() // it is killed
		close(ended)
	}()
	t.Cleanup(func() {
		_ = command.Process.Kill()
		<-ended
		_ = log.Close()
	})
	for timeout := time.After(javaTimeout); ; {
		output, _ := os.ReadFile(log.Name()) // empty, and so no match
		if !slices.ContainsFunc(ready, func(pattern string) bool { return !regexp.MustCompile(pattern).Match(output) }) {
			return regexp.MustCompile(ready[0]).FindStringSubmatch(string(output))
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-ended:
		case <-timeout:
		}
		output, _ = os.ReadFile(log.Name()) // with its last words
		t.Fatalf("%s never printed %q:\n%s", command.Path, ready, output)
	}
}

// freeAddress is for a program that cannot say which port it was given.
func freeAddress(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}
