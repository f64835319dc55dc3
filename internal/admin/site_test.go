package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	waitTimeout = time.Minute
	// hostile is a legal name, and means something in every format that shows names.
	hostile = `<img src=x onerror="alert(1)">&'\/ {a}`
	users   = `
security:
  users:
    - {name: admin, password: admin, groups: [admins]}
    - {name: viewer, password: viewer}
`
)

// A site is a broker under test, with its HTTP port.
type site struct {
	testing.TB
	ctx    context.Context
	server *amqd.Server
	log    *logtest.Hook
	url    string
	user   string // whose password is its name
	web    *http.Client
}

func settings(tb testing.TB, yaml string) amqd.Config {
	tb.Helper()
	dir := tb.TempDir()
	if !strings.Contains(yaml, "listeners:") {
		yaml += "\nlisten: {openwire: '127.0.0.1:0', http: '127.0.0.1:0'}"
	}
	if !strings.Contains(yaml, "memory: false") {
		yaml += "\nmemory: true"
	}
	file := filepath.Join(dir, "amqd.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, "%s\ndata: %s/data", yaml, dir), 0o600); err != nil {
		tb.Fatal(err)
	}
	config, err := amqd.LoadConfig(file)
	if err != nil {
		tb.Fatal(err)
	}
	return config
}

func newSite(tb testing.TB, yaml string) *site {
	tb.Helper()
	logger, log := logtest.NewNullLogger()
	s := &site{TB: tb, ctx: tb.Context(), log: log, web: &http.Client{Transport: new(http.Transport), Timeout: waitTimeout}}
	var err error
	s.server, err = amqd.Start(context.Background(), settings(tb, yaml), amqd.WithLogger(logger))
	s.ok(err)
	tb.Cleanup(func() { s.ok(s.server.Close()) })
	if s.url = "http://" + s.server.Addr("http").String(); strings.Contains(yaml, "admin") {
		s.user = "admin"
	}
	return s
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) as(user string) *site {
	other := *s
	other.user = user
	return &other
}

// do makes a request, with headers given as "Name: value".
func (s *site) do(request, body string, headers ...string) (status int, answer string) {
	s.Helper()
	status, _, answer = s.roundTrip(request, body, headers)
	return status, answer
}

func (s *site) roundTrip(request, body string, headers []string) (status int, header http.Header, answer string) {
	s.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.ctx, method, s.url+path, strings.NewReader(body))
	s.ok(err)
	if s.user != "" {
		r.SetBasicAuth(s.user, s.user)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Set(name, value); name == "Host" {
			r.Host = value
		}
	}
	response, err := s.web.Do(r)
	s.ok(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.ok(err)
	return response.StatusCode, response.Header, string(text)
}

// want makes a request whose answer must have a status, and hold each of some texts.
func (s *site) want(request, body string, status int, texts ...string) string {
	s.Helper()
	got, answer := s.do(request, body)
	if got != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(answer, text) }) {
		s.Fatalf("%s %s: got %d %.2000s, want %d with %q", request, body, got, answer, status, texts)
	}
	return answer
}

// eventually is want for a GET of what the broker does in its own time.
func (s *site) eventually(path, text string) (answer string) {
	s.Helper()
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, answer = s.do("GET "+path, ""); strings.Contains(answer, text) {
			return answer
		}
	}
	s.Fatalf("%s never had %q; it has %.2000s", path, text, answer)
	return ""
}

func decode[T any](s *site, text string) (v T) {
	s.Helper()
	s.ok(json.Unmarshal([]byte(text), &v))
	return v
}

func (s *site) logged(fields logrus.Fields) bool {
	return slices.ContainsFunc(s.log.AllEntries(), func(e *logrus.Entry) bool {
		for name, value := range fields {
			if fmt.Sprint(e.Data[name]) != fmt.Sprint(value) {
				return false
			}
		}
		return true
	})
}

func (s *site) dial(clientID string) *client.Conn {
	s.Helper()
	conn, err := client.Dial(s.ctx, s.server.Addr("openwire").String(), client.Options{ClientID: clientID, User: s.user, Password: s.user})
	s.ok(err)
	s.Cleanup(func() { _ = conn.Close() })
	return conn
}

func textWith(s *site, text string, properties map[string]any) *openwire.Message {
	m := client.NewText(text)
	s.ok(m.SetProperties(properties))
	return m
}

// stock sends the texts m0, m1 and so on, each with its number as the property n.
func (s *site) stock(conn *client.Conn, to openwire.Destination, count int) {
	s.Helper()
	for n := range count {
		s.ok(conn.Send(s.ctx, to, textWith(s, fmt.Sprint("m", n), map[string]any{"n": n})))
	}
}

func (s *site) consume(conn *client.Conn, from openwire.Destination, options client.ConsumerOptions) *client.Consumer {
	s.Helper()
	options.Ack = client.IndividualAck
	consumer, err := conn.Consume(s.ctx, from, options)
	s.ok(err)
	return consumer
}

// reject makes dead letters of a queue's first messages.
func (s *site) reject(conn *client.Conn, queue string, causes ...string) {
	s.Helper()
	consumer := s.consume(conn, openwire.Queue(queue), client.ConsumerOptions{Pull: true})
	for _, cause := range causes {
		d, err := consumer.Receive(s.ctx)
		s.ok(err)
		s.ok(d.Poison(cause))
	}
	s.ok(consumer.Close(s.ctx))
}

// furnish gives the broker one of everything: a queue orders with 5 messages
// and a consumer that holds 2, a dead letter, a queue with a hostile name, an
// offline durable subscription with 1 message, a job and a prepared branch.
func (s *site) furnish() *client.Conn {
	s.Helper()
	conn := s.dial("app")
	s.stock(conn, openwire.Queue("orders"), 6)
	s.reject(conn, "orders", "no such customer")
	s.consume(conn, openwire.Queue("orders"), client.ConsumerOptions{Prefetch: 2})
	s.ok(conn.Send(s.ctx, openwire.Queue(hostile), textWith(s, hostile, map[string]any{hostile: hostile})))
	s.ok(s.consume(conn, openwire.Topic("news"), client.ConsumerOptions{Durable: "digest", Selector: "n < 5"}).Close(s.ctx))
	s.stock(conn, openwire.Topic("news"), 1)
	s.ok(conn.Send(s.ctx, openwire.Queue("later"), textWith(s, "job", map[string]any{"AMQ_SCHEDULED_DELAY": 3_600_000})))
	tx, err := conn.BeginXA(s.ctx, openwire.XATransactionID{FormatID: 1, GlobalID: "g", BranchQualifier: "b"})
	s.ok(err)
	s.ok(tx.Send(s.ctx, openwire.Queue("later"), client.NewText("prepared")))
	_, err = tx.Prepare(s.ctx)
	s.ok(err)
	return conn
}

// tool returns the program that a variable names, or skips the test, aloud.
func tool(t *testing.T, variable, target string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Skipf("LEFT OUT: %s is not set; `make %s` installs the program and runs this", variable, target)
	}
	return path
}
