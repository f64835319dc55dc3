package openwire_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/advisory"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/requests"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/internal/transport/transporttest"
	"github.com/amqd/amqd/openwire/client"
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A stage is a served broker whose network and disk are in memory.
type stage struct {
	t        *testing.T
	config   config.Config
	disk     *storetest.Disk
	logger   *logrus.Logger
	log      *logtest.Hook
	broker   *broker.Broker
	listener *transporttest.Listener
	stop     func()
}

func newStage(t *testing.T, yaml string) *stage {
	file := filepath.Join(t.TempDir(), "amqd.yaml")
	check(t, os.WriteFile(file, []byte("name: test\n"+yaml), 0o600))
	c, report := config.Load(config.Inputs{Files: []string{file}})
	check(t, report.Err())
	s := &stage{t: t, config: config.WithDefaults(c), disk: storetest.NewDisk()}
	s.logger, s.log = logtest.NewNullLogger()
	s.start()
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *stage) start() {
	t, opts := s.t, broker.Options{Set: config.Policies(s.config)}
	opts.Logger = s.logger
	var storage broker.Storage
	if where := (store.Options{Dir: "data", FS: s.disk, MemTableBytes: 256 << 10}); !s.config.Memory {
		storage = broker.Storage{Store: must(store.Open(where))(t), Spill: must(store.OpenScratch(where))(t)}
	}
	opts.Storage = storage
	s.broker = must(broker.New(opts))(t)
	requests.Serve(s.broker, requests.Options{Statistics: s.config.Statistics})
	advisory.New(s.broker, advisory.Options{Off: !s.config.Advisories.On()})
	check(t, s.broker.Start())

	s.listener = transporttest.Loopback(61616)
	port := transport.NewPort(s.listener, config.Endpoints(s.config)[0], nil, transport.NewQuota(s.config.Limits.Connections.Count(), "limits.connections"), s.logger)
	srv := &frontend.Server{
		Broker: s.broker, Realm: must(auth.NewRealm(s.config.Security, s.logger))(t), Logger: s.logger,
		Protocols: []frontend.Protocol{protocol.Protocol(protocol.Options{Broker: s.broker})},
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan struct{})
	go func() {
		defer close(served)
		srv.Serve(ctx, port)
	}()
	s.stop = func() {
		cancel()
		<-served
		err := s.broker.Close()
		if storage.Store != nil {
			err = errors.Join(err, storage.Spill.Close(), storage.Store.Close())
		}
		if !s.disk.Failed() {
			check(t, err)
		}
	}
}

func (s *stage) dial() net.Conn {
	near := s.listener.Dial()
	s.t.Cleanup(func() { _ = near.Close() })
	return near
}

func (s *stage) connect(options client.Options) *client.Conn {
	s.t.Helper()
	return must(client.New(s.t.Context(), s.dial(), options))(s.t)
}
