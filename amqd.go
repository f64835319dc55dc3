// Package amqd runs a message broker that takes the place of ActiveMQ Classic.
// It is what the amqd command runs, and how a Go program or test embeds one:
//
//	server, err := amqd.Start(ctx, amqd.Config{Memory: true, Listen: amqd.Listen{OpenWire: "127.0.0.1:0"}})
//	if err != nil {
//		return err
//	}
//	defer server.Close()
//	conn, err := client.Dial(ctx, server.Addr("openwire").String(), client.Options{})
package amqd

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/descriptors"
	"github.com/amqd/amqd/internal/network"
)

// An Option adjusts what a Config cannot say.
type Option func(*Server)

// WithLogger sends the broker's log to l, in place of logrus's standard logger.
func WithLogger(l logrus.FieldLogger) Option { return func(s *Server) { s.log = l } }

// A Server is a running broker with its store and its ports.
type Server struct {
	current atomic.Pointer[Config]   // see config
	serving atomic.Pointer[instance] // nil between instances

	log   logrus.FieldLogger
	disk  vfs.FS // nil but in tests
	realm *auth.Realm
	trail *audit.Trail
	ports *ports
	stop  context.CancelFunc

	descriptors descriptors.Shares

	connectors []network.Connector

	// reloading orders reloads, and guards reloaders.
	reloading sync.Mutex
	reloaders []func(Config) error

	started, ready signal
	done           chan struct{}
	err            error // set before done is closed
}

// A signal is a channel that may be closed more than once.
type signal struct {
	once   sync.Once
	raised chan struct{}
}

func (s *signal) raise() { s.once.Do(func() { close(s.raised) }) }

// Start starts a broker, which runs until Close is called or ctx ends. It
// returns once the broker serves, or has found that it must wait for another
// to give way, as a standby or a follower does; Ready tells which.
func Start(ctx context.Context, settings Config, options ...Option) (*Server, error) {
	if err := check(settings); err != nil {
		return nil, err
	}
	s := &Server{log: logrus.StandardLogger(), done: make(chan struct{})}
	s.current.Store(new(config.WithDefaults(settings)))
	s.started.raised, s.ready.raised = make(chan struct{}), make(chan struct{})
	for _, option := range options {
		option(s)
	}
	var err error
	if s.realm, err = auth.NewRealm(s.config().Security, s.log); err != nil {
		return nil, err
	}
	if s.descriptors, err = descriptors.Divide(descriptors.Limit(), *s.config()); err != nil {
		return nil, err
	}
	if s.ports, err = newPorts(*s.config(), s.descriptors, s.log); err != nil {
		return nil, err
	}
	s.onReload(func(c Config) error { return s.realm.Reload(c.Security) })
	s.onReload(func(c Config) error { return s.ports.reload(c, s.trail) })
	if err := s.loadConnectors(); err != nil {
		return nil, err
	}
	if s.trail, err = audit.Open(s.config().Audit, s.log); err != nil {
		return nil, err
	}
	s.realm.OnFileChange(s.loginFilesChanged)

	ctx, s.stop = context.WithCancel(ctx)
	go func() {
		defer close(s.done)
		defer s.trail.Close()
		var following sync.WaitGroup
		defer following.Wait()
		defer s.stop()
		following.Go(func() { s.realm.Follow(ctx) })
		s.err = s.run(ctx)
	}()
	select {
	case <-s.started.raised:
		return s, nil
	case <-s.done:
		if s.err != nil {
			return nil, s.err
		}
		return nil, fmt.Errorf("start the broker: %w", context.Cause(ctx))
	}
}

// Addr returns where a listener is bound, or nil until it has been. A listener
// with no name of its own has its protocol's: "openwire", "stomp" or "http".
func (s *Server) Addr(listener string) net.Addr { return s.ports.addr(listener) }

// Ready is closed when the broker first serves clients.
func (s *Server) Ready() <-chan struct{} { return s.ready.raised }

// Done is closed once the broker has stopped, and let go of its ports and its data directory.
func (s *Server) Done() <-chan struct{} { return s.done }

// Err returns what went wrong once Done is closed, and otherwise nil.
func (s *Server) Err() error {
	if !isClosed(s.done) {
		return nil
	}
	return s.err
}

// Close stops the broker cleanly, and returns what Err does.
func (s *Server) Close() error {
	s.stop()
	<-s.done
	return s.err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
