package admin_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/internal/admin"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/config"
)

func TestConnectionsAreCapped(t *testing.T) {
	t.Parallel()
	s := newSite(t, "limits: {http_connections: 1}")
	s.want("GET /healthz", "", http.StatusOK) // which keeps its connection
	extra, err := net.Dial("tcp", s.server.Addr("http").String())
	s.ok(err)
	defer extra.Close()
	_, err = io.ReadAll(extra)
	s.ok(err)
	if last := s.log.LastEntry(); last.Level != logrus.WarnLevel || !strings.Contains(last.Message, "limits.http_connections") {
		t.Errorf("the log ends with %q", last.Message)
	}
}

func TestStalledClientsAreCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		says  string
		reads bool
		want  time.Duration
	}{
		"half a header":    {"GET /healthz HTTP/1.1\r\nHo", true, 10 * time.Second},
		"half a body":      {"POST /json HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{", true, time.Minute},
		"an unread answer": {"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", false, time.Minute},
		"idleness":         {"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", true, 2 * time.Minute},
		"a slow answer":    {"GET /slow HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", true, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				logger, _ := logtest.NewNullLogger()
				server, err := admin.New(&service.Node{Logger: logger}, config.Config{HTTP: config.HTTP{AllowRemoteWithoutLogin: true}})
				if err != nil {
					t.Fatal(err)
				}
				server.Handle("POST /json", func(_ http.ResponseWriter, r *http.Request) error { return api.ReadJSON(r, new(struct{})) })
				server.Handle("GET /slow", func(w http.ResponseWriter, r *http.Request) error {
					select {
					case <-time.After(time.Hour):
					case <-r.Context().Done():
					}
					api.WriteJSON(w, "at last")
					return nil
				})
				near, far := net.Pipe()
				l := &onePipe{Conn: far, closed: make(chan struct{})}
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				go server.Serve(ctx, l)

				start := time.Now()
				if _, err := io.WriteString(near, c.says); err != nil {
					t.Fatal(err)
				}
				if c.reads {
					if answer, _ := io.ReadAll(near); name == "a slow answer" && !strings.Contains(string(answer), "at last") {
						t.Errorf("got %q", answer)
					}
				}
				<-l.closed
				if took := time.Since(start); took.Truncate(time.Second) != c.want {
					t.Errorf("closed after %v, want %v", took, c.want)
				}
			})
		})
	}
}

// onePipe is a listener with one connection, which is itself.
type onePipe struct {
	net.Conn
	accepted bool
	once     sync.Once
	closed   chan struct{}
}

func (p *onePipe) Accept() (net.Conn, error) {
	if p.accepted {
		<-p.closed
		return nil, net.ErrClosed
	}
	p.accepted = true
	return p, nil
}

func (p *onePipe) Addr() net.Addr { return p.LocalAddr() }

func (p *onePipe) Close() error {
	p.once.Do(func() { close(p.closed) })
	return p.Conn.Close()
}

func TestLargeSendsTakeTurns(t *testing.T) {
	t.Parallel()
	s := newSite(t, users+"limits: {memory: 16MiB}")
	const request = "POST /api/v1/queues/q/messages"
	body := `{"text": "` + strings.Repeat("x", 3<<20) + `"}`
	s.as("viewer").want(request, body[:200<<10], http.StatusForbidden)

	// The server asks for a body only when it reads it.
	begin := func() (net.Conn, *bufio.Reader) {
		conn, err := net.Dial("tcp", s.server.Addr("http").String())
		s.ok(err)
		t.Cleanup(func() { conn.Close() })
		_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
			request, base64.StdEncoding.EncodeToString([]byte("admin:admin")), len(body))
		s.ok(err)
		return conn, bufio.NewReader(conn)
	}
	expect := func(from *bufio.Reader, status int) {
		response, err := http.ReadResponse(from, nil)
		s.ok(err)
		s.ok(response.Body.Close())
		if response.StatusCode != status {
			t.Fatalf("got %s, want %d", response.Status, status)
		}
	}
	first, firstAnswer := begin()
	expect(firstAnswer, http.StatusContinue)
	_, secondAnswer := begin()
	s.as("admin").want(request, `{"text": "small"}`, http.StatusOK)
	go func() { _, _ = io.WriteString(first, body) }() // its answer shows a failure
	expect(secondAnswer, http.StatusContinue)
	s.as("admin").want("GET /api/v1/queues/q", "", http.StatusOK, `"size":2`)
	expect(firstAnswer, http.StatusOK)
}
