package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/transport/transporttest"
)

func newTestPort(l config.Listener, secure *tls.Config) (*Port, *transporttest.Listener, *logtest.Hook) {
	l.Address = "127.0.0.1:1"
	endpoint := config.Endpoints(config.Config{Listeners: []config.Listener{l}})[0]
	listener := transporttest.Loopback(1)
	logger, log := logtest.NewNullLogger()
	return NewPort(listener, endpoint, secure, new(Quota), logger), listener, log
}

func TestWriteTimeoutAppliesToAnHTTPPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port, listener, _ := newTestPort(config.Listener{Protocol: config.ProtocolHTTP, WriteTimeout: 5 * time.Second}, nil)
		client := listener.Dial()
		conn, err := port.Accept()
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		_ = conn.SetDeadline(began.Add(time.Minute))
		go func() {
			for range 3 {
				time.Sleep(4 * time.Second)
				_, _ = io.CopyN(io.Discard, client, 64<<10)
			}
		}()
		_, err = conn.Write(make([]byte, 1<<20))
		if took := time.Since(began); took != 17*time.Second || !strings.Contains(fmt.Sprint(err), "write_timeout") {
			t.Errorf("a client that read for 12s gave %v after %v", err, took)
		}
	})
}

func TestWebSocketPortLogsFailedHandshakes(t *testing.T) {
	for name, c := range map[string]struct {
		secure     *tls.Config
		sent, want string
		hangUp     bool
	}{
		"no TLS":       {secure: &tls.Config{}, sent: "CONNECT\n\n\x00", want: "TLS handshake"},
		"no HTTP":      {sent: "CONNECT\n\n\x00", want: "no WebSocket handshake"},
		"silence":      {want: "no WebSocket handshake"},
		"health check": {hangUp: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				port, listener, log := newTestPort(config.Listener{Protocol: config.ProtocolWebSocket}, c.secure)
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				go port.Serve(ctx, Service{})
				client := listener.Dial()
				if c.hangUp {
					_ = client.Close()
				} else if c.sent != "" {
					_, _ = io.WriteString(client, c.sent)
				}
				_, _ = io.Copy(io.Discard, client)
				synctest.Wait()
				var logged string
				for _, entry := range log.AllEntries() {
					logged += fmt.Sprintln(entry.Data["error"])
				}
				if !strings.Contains(logged, c.want) || c.want == "" && logged != "" {
					t.Errorf("the log has %q, want %q", logged, c.want)
				}
			})
		})
	}
}
