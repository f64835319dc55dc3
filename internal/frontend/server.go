// Package frontend runs one connection, whatever its protocol: the login, the
// reader and the writer, keep-alives, and an orderly end.
//
// A protocol brings a Protocol and a Handler, and no goroutine, timer or socket code.
// Whatever a client sends, or fails to read, costs its connection alone. Only this
// package flushes a connection's deferred work, and only it turns an unknown outcome
// into a closed connection.
package frontend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/transport"
)

// A Protocol is one way to talk to the broker.
type Protocol struct {
	// Name is the protocol of the listeners that serve it, and appears in the audit trail.
	Name config.Protocol
	// Greeting names what a client must send within its listener's handshake time-out.
	Greeting string
	// Match, if set, picks its clients on an auto port. It is given at least their first byte.
	Match func(prefix []byte) bool
	// Subprotocols pick its clients on a WebSocket port. Those that name none get STOMP, as in Classic.
	Subprotocols []string
	New          func(*Conn) Handler

	// Binary says that its WebSocket messages are never text.
	Binary bool
	// NeverBlocks says that Append neither waits nor calls the broker, so that a
	// reader may write a few frames itself, in place of waking the writer.
	NeverBlocks bool
	// MarksWritten says that Append calls Consumer.MarkWritten or Settle for each delivery, and skips
	// it if that fails. Otherwise all that was dispatched to a lost client counts as redelivered.
	MarksWritten bool
	// TellsReplaced has AppendLast called for a client that a newer connection has replaced.
	TellsReplaced bool
	// RefusalDelay, if set, is how long the stream stays open after a wrong login.
	RefusalDelay time.Duration
}

// A Handler is a protocol's side of one connection.
type Handler interface {
	// ReadAndHandle reads one frame from the Conn and carries it out. An error ends the connection.
	ReadAndHandle() error

	// The writer calls these, on another goroutine.

	// Append appends the frame, if any, for one item of the outbox. After an error,
	// what it returns is written and the connection ends.
	Append(dst []byte, out *broker.Outgoing) ([]byte, error)
	// AppendLast appends the frame, if any, that tells the client why the connection ends.
	AppendLast(dst []byte, cause error) []byte
}

// A Server serves one broker on any number of ports.
type Server struct {
	Broker    *broker.Broker
	Realm     *auth.Realm
	Audit     *audit.Trail
	Logger    logrus.FieldLogger
	Protocols []Protocol
}

// Serve serves a port until ctx ends. It closes the port, and returns once the last of its connections has ended.
func (s *Server) Serve(ctx context.Context, p *transport.Port) {
	service := transport.Service{Audit: s.Audit, IsOpen: s.Realm.Open}
	service.Subprotocols = func() (names []string) {
		for _, protocol := range s.Protocols {
			if p.Endpoint().Serves(protocol.Name) {
				names = append(names, protocol.Subprotocols...)
			}
		}
		return names
	}
	service.Handle = func(stream *transport.Conn) {
		if err := s.serve(ctx, p, stream); err != nil {
			p.LogClosing(stream, err)
		}
	}
	p.Serve(ctx, service)
}

// serve returns what the operator should hear of.
func (s *Server) serve(ctx context.Context, p *transport.Port, stream *transport.Conn) error {
	i := slices.IndexFunc(s.Protocols, func(protocol Protocol) bool { return protocol.serves(p, stream) })
	if i < 0 {
		return errors.New("the client speaks no protocol that this port serves")
	}
	protocol := &s.Protocols[i]
	if protocol.Binary {
		stream.WriteOnlyBinary()
	}
	c := newConn(ctx, s.Broker, stream, protocol)
	c.server, c.port = s, p
	c.limitGreeting()
	cause := c.Run(protocol.New(c))
	if IsOrderly(cause) || c.currentSuccessor() != nil {
		return nil
	}
	return cause
}

func (c *Conn) limitGreeting() {
	timeout := c.port.Endpoint().HandshakeTimeout
	c.SetTimeLimit(timeout, fmt.Errorf("%w: no %s came within %v", ErrSilent, c.protocol.Greeting, timeout))
}

func (protocol *Protocol) serves(p *transport.Port, stream *transport.Conn) bool {
	if only := p.Endpoint().Only; len(only) > 0 && !slices.Contains(only, protocol.Name) {
		return false
	}
	switch p.Endpoint().Protocol {
	case config.ProtocolAuto:
		return protocol.Match != nil && protocol.Match(stream.Prefix())
	case config.ProtocolWebSocket:
		agreed := stream.Subprotocol()
		return slices.Contains(protocol.Subprotocols, agreed) || agreed == "" && protocol.Name == config.ProtocolSTOMP
	}
	return protocol.Name == p.Endpoint().Protocol
}
