package frontend_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp"
	"github.com/amqd/amqd/internal/protocol/mqtt"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/protocol/stomp"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/committest"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/internal/transport/transporttest"
	"github.com/amqd/amqd/openwire"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A stage is a broker with one auto port, whose network, disk and clock are in memory.
type stage struct {
	t        *testing.T
	protocol string // of the clients, unless a test asks for another
	broker   *broker.Broker
	disk     *committest.Slow
	listener *transporttest.Listener
	log      *logtest.Hook
	stop     context.CancelFunc
	served   sync.WaitGroup
	clients  int
}

// forEachProtocol runs a test once for each protocol. settings are lines of YAML, and listener is more of the listener's.
func forEachProtocol(t *testing.T, settings, listener string, test func(*testing.T, *stage)) {
	for name := range dialects {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newStage(t, name, settings, listener)) })
		})
	}
}

func newStage(t *testing.T, name, settings, listener string) *stage {
	file := filepath.Join(t.TempDir(), "amqd.yaml")
	yaml := fmt.Sprintf("listeners: [{protocol: auto, address: '127.0.0.1:1', %s}]\n%s", listener, settings)
	check(t, os.WriteFile(file, []byte(yaml), 0o600))
	loaded, report := config.Load(config.Inputs{Files: []string{file}})
	check(t, report.Err())
	c := config.WithDefaults(loaded)

	s := &stage{t: t, protocol: name, listener: transporttest.Loopback(1)}
	var logger *logrus.Logger
	logger, s.log = logtest.NewNullLogger()
	data, err := store.Open(store.Options{Dir: "data", FS: storetest.NewDisk(), MemTableBytes: 4 << 20})
	check(t, err)
	s.disk = &committest.Slow{Store: data}
	opts := broker.Options{Set: config.Policies(c)}
	opts.Logger, opts.Storage = logger, broker.Storage{Store: data, Committer: s.disk}
	s.broker, err = broker.New(opts)
	check(t, err)
	check(t, s.broker.Start())
	realm, err := auth.NewRealm(c.Security, logger)
	check(t, err)

	server := &frontend.Server{Broker: s.broker, Realm: realm, Logger: logger, Protocols: []frontend.Protocol{
		lineProtocol, protocol.Protocol(protocol.Options{Broker: s.broker}), amqp.Protocol("test", "test"),
		mqtt.Protocol(s.broker, logger), stomp.Protocol("test"),
	}}
	quota := transport.NewQuota(c.Limits.Connections.Count(), "limits.connections")
	port := transport.NewPort(s.listener, config.Endpoints(c)[0], nil, quota, logger)
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.served.Go(func() { server.Serve(ctx, port) })
	t.Cleanup(func() {
		s.disk.Release(nil)
		s.stop()
		s.served.Wait()
		check(t, errors.Join(s.broker.Close(), data.Close()))
	})
	return s
}

// waiting returns how many messages a queue has that no consumer holds.
func (s *stage) waiting(queue string) int64 {
	synctest.Wait()
	stats := s.broker.Destinations(openwire.Queue(queue))[0]
	return stats.Size - stats.InFlight
}

func (s *stage) wantLogged(want string) {
	s.t.Helper()
	synctest.Wait()
	var all strings.Builder
	for _, entry := range s.log.AllEntries() {
		fmt.Fprintln(&all, entry.Message, entry.Data)
	}
	if !strings.Contains(all.String(), want) {
		s.t.Errorf("the log lacks %q:\n%s", want, &all)
	}
}

// A client reads only when it is asked to.
type client struct {
	dialect
	t    *testing.T
	conn net.Conn
}

func (s *stage) dialWith(protocol string) *client {
	conn := s.listener.Dial()
	s.t.Cleanup(func() { _ = conn.Close() })
	s.clients++
	return &client{dialect: dialects[protocol](conn, fmt.Sprint("ID:client-", s.clients)), t: s.t, conn: conn}
}

func (s *stage) dial() *client { return s.dialWith(s.protocol) }

func (s *stage) connectWith(protocol string) *client {
	c := s.dialWith(protocol)
	check(s.t, c.greet())
	check(s.t, c.ask(c.login("ann", "secret")))
	return c
}

func (s *stage) connect() *client { return s.connectWith(s.protocol) }

// post does not wait, as the broker may answer before it has read it all.
func (c *client) post(frame []byte) {
	go func() { _, _ = c.conn.Write(frame) }()
	synctest.Wait()
}

func (c *client) await(want frameKind) ([]byte, error) {
	for {
		if kind, body, err := c.next(); err != nil || kind == want {
			return body, err
		}
	}
}

func (c *client) ask(frame []byte) error {
	c.post(frame)
	_, err := c.await(confirmation)
	return err
}

func (c *client) wantRefusal(err error, text string) {
	c.t.Helper()
	if r, ok := errors.AsType[refusal](err); !ok || !strings.Contains(string(r), text) {
		c.t.Fatalf("got %v, want a refusal with %q", err, text)
	}
}

// awaitEnd reads until the connection ends, and returns the last refusal, if there was one.
func (c *client) awaitEnd() (last error) {
	c.t.Helper()
	for {
		_, err := c.await(confirmation)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return last
		}
		if _, ok := errors.AsType[refusal](err); !ok {
			c.t.Fatalf("got %v (nil is a confirmation), want the end", err)
		}
		last = err
	}
}
