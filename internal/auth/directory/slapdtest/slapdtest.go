// Package slapdtest runs a real OpenLDAP server on loopback, for tests. interop/slapd configures it.
package slapdtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-ldap/ldap/v3"
)

// The names in the directory, and the broker's account there.
const (
	Suffix       = "dc=example,dc=com"
	People       = "ou=people," + Suffix
	Groups       = "ou=groups," + Suffix
	Destinations = "ou=destinations," + Suffix
	BindDN       = "cn=broker," + Suffix
	BindPassword = "broker-secret"
)

// Patience is a time-out that a loaded machine does not reach.
const Patience = time.Minute

// A Server is one slapd, which the end of its test stops.
type Server struct {
	Port, TLSPort int

	t       testing.TB
	script  string
	dir     string
	process *os.Process
	exited  chan struct{}
}

// Start serves the tests' directory, and the entries in moreLDIF.
func Start(t testing.TB, moreLDIF string) *Server {
	t.Helper()
	root := repositoryRoot(t)
	if _, err := os.Stat(filepath.Join(root, ".tools", "slapd")); err != nil && os.Getenv("CI") == "" {
		t.Skip("left out: OpenLDAP is not installed; run: make slapd")
	}
	s := &Server{t: t, script: filepath.Join(root, "interop", "slapd"), dir: t.TempDir()}
	s.must(os.WriteFile(s.file("more.ldif"), []byte(moreLDIF), 0o600))
	t.Cleanup(s.Stop)
	for range 3 { // slapd cannot choose its ports, and another process may take those chosen here
		s.Port, s.TLSPort = s.freePort(), s.freePort()
		if s.launch() {
			return s
		}
	}
	t.Fatalf("slapd does not start:\n%s", s.Log())
	return nil
}

func repositoryRoot(t testing.TB) string {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod)))
}

func (s *Server) freePort() int {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

func (s *Server) launch() (serves bool) {
	log, err := os.Create(s.file("log"))
	s.must(err)
	defer log.Close()
	command := exec.Command(s.script, s.dir, strconv.Itoa(s.Port), strconv.Itoa(s.TLSPort), s.file("more.ldif"))
	command.Stderr = log
	s.must(command.Start())
	exited := make(chan struct{})
	s.process, s.exited = command.Process, exited
	go func() {
		_ = command.Wait() // it is killed
		close(exited)
	}()
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); {
		select {
		case <-exited:
			return false
		case <-time.After(10 * time.Millisecond):
		}
		if _, err := os.Stat(s.file("slapd.pid")); err != nil {
			continue // the ports may be another's
		}
		if conn, err := ldap.DialURL(s.URL()); err == nil {
			_ = conn.Close()
			return true
		}
	}
	s.t.Fatalf("slapd does not listen:\n%s", s.Log())
	return false
}

// Stop kills the server.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Kill() // it may have ended
		<-s.exited
	}
}

// URL is the server's plain port, which also offers StartTLS.
func (s *Server) URL() string { return fmt.Sprintf("ldap://localhost:%d", s.Port) }

// TLSURL is its ldaps port.
func (s *Server) TLSURL() string { return fmt.Sprintf("ldaps://localhost:%d", s.TLSPort) }

// Certificate is the path of its certificate, which names only localhost.
func (s *Server) Certificate() string { return s.file("server.pem") }

// Log has a line for each request, written before its answer.
func (s *Server) Log() string {
	text, err := os.ReadFile(s.file("log"))
	s.must(err)
	return string(text)
}

// Replace sets an attribute of an entry.
func (s *Server) Replace(dn, attribute string, values ...string) {
	s.t.Helper()
	conn := s.asRoot()
	defer conn.Close()
	change := ldap.NewModifyRequest(dn, nil)
	change.Replace(attribute, values)
	s.must(conn.Modify(change))
}

// Delete removes an entry.
func (s *Server) Delete(dn string) {
	s.t.Helper()
	conn := s.asRoot()
	defer conn.Close()
	s.must(conn.Del(ldap.NewDelRequest(dn, nil)))
}

func (s *Server) asRoot() *ldap.Conn {
	s.t.Helper()
	conn, err := ldap.DialURL(s.URL())
	s.must(err)
	s.must(conn.Bind("cn=root,"+Suffix, "root-secret"))
	return conn
}

func (s *Server) file(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
