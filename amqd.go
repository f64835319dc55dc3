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
	"net"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/node"
)

// An Option adjusts what a Config cannot say.
type Option func(*Server)

// WithLogger sends the broker's log to l, in place of logrus's standard logger.
func WithLogger(l logrus.FieldLogger) Option { return func(s *Server) { s.options.Logger = l } }

// WithSource says how to read the settings again, for POST /api/v1/reload and for Config.Watch,
// which watches the files that read gives to LoadConfig.
func WithSource(read func() (Config, error)) Option {
	return func(s *Server) { s.options.Read = internalReader(read) }
}

// A Server is a running broker with its store and its ports.
type Server struct {
	options *node.Options
	node    *node.Node
}

// Start starts a broker, which runs until Close is called or ctx ends. It
// returns once the broker serves, or has found that it must wait for another
// to give way, as a standby or a follower does; Ready tells which.
func Start(ctx context.Context, settings Config, options ...Option) (*Server, error) {
	s := &Server{options: &node.Options{Logger: logrus.StandardLogger()}}
	for _, option := range options {
		option(s)
	}
	var err error
	if s.node, err = node.Start(ctx, config.Config(settings), *s.options); err != nil {
		return nil, err
	}
	return s, nil
}

// Addr returns where a listener is bound, or nil until it has been. A listener
// with no name of its own has its protocol's: "openwire", "stomp" or "http".
func (s *Server) Addr(listener string) net.Addr { return s.node.Addr(listener) }

// Ready is closed when the broker first serves clients.
func (s *Server) Ready() <-chan struct{} { return s.node.Ready() }

// Done is closed once the broker has stopped, and let go of its ports and its data directory.
func (s *Server) Done() <-chan struct{} { return s.node.Done() }

// Err returns what went wrong once Done is closed, and otherwise nil.
func (s *Server) Err() error { return s.node.Err() }

// Close stops the broker cleanly, and returns what Err does.
func (s *Server) Close() error { return s.node.Close() }

// Reload puts next in force, and drops only the clients that a change concerns. The few settings
// that need a restart stay as they were, and the log names those that differ. After an error
// nothing has changed.
func (s *Server) Reload(next Config) error {
	return s.ReloadFrom(func() (Config, error) { return next, nil })
}

// ReloadFrom is Reload for settings that have yet to be read, so that the audit
// trail also records a failure to read them.
func (s *Server) ReloadFrom(read func() (Config, error)) error {
	_, err := s.node.ReloadFrom(internalReader(read))
	return err
}

func internalReader(read func() (Config, error)) func() (config.Config, error) {
	return func() (config.Config, error) {
		next, err := read()
		return config.Config(next), err
	}
}
