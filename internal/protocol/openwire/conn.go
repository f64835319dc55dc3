// Package openwire serves ActiveMQ's own clients: it turns their commands into
// calls of the broker, and the outbox into commands.
//
// The Java client's habits live here. The connection itself is run by package
// frontend, and a client that is another broker is the concern of a BridgeHost.
package openwire

import (
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/openwire"
)

const (
	// anonymousFrameSize bounds frames until the client has logged in.
	anonymousFrameSize = 256 << 10
	// refusalDelay is how long the socket stays open after a wrong login, as in Classic.
	// An end of the stream would reach the client's ExceptionListener before the refusal.
	refusalDelay = 2 * time.Second
)

// Options are what the protocol works with.
type Options struct {
	Broker  *broker.Broker
	Version string     // of amqd, as told to clients
	Bridges BridgeHost // nil treats other brokers as plain clients
}

// Protocol returns OpenWire, for a frontend.Server.
func Protocol(opts Options) frontend.Protocol {
	shared := &shared{Options: opts, refusals: throttle.Log{Burst: 50}}
	return frontend.Protocol{
		Name:     config.ProtocolOpenWire,
		Greeting: "OpenWire handshake",
		Match:    func(prefix []byte) bool { return prefix[0] == 0 }, // the size of a small frame
		New: func(front *frontend.Conn) frontend.Handler {
			c := &conn{shared: shared, front: front, work: front.Work()}
			c.noResponse = c.reportFailure
			return c
		},
		NeverBlocks:  true,
		RefusalDelay: refusalDelay,
	}
}

// shared is what all connections have in common.
type shared struct {
	Options
	refusals  throttle.Log
	histories savedHistories
}

// A conn is one OpenWire connection. Its reader's goroutine owns the fields, but for writer.
type conn struct {
	shared *shared
	front  *frontend.Conn
	work   *broker.Deferred
	wire   *Wire // nil before the handshake

	client     *broker.Connection // nil before the login and after the logout
	noResponse broker.Reply       // gets the outcome of the commands that want no response
	history    *commandHistory    // nil unless it is a failover client
	bridging   bridging
	acks       ackStream
	ackRun     broker.AckRun

	writer
}

// ReadAndHandle implements frontend.Handler.
func (c *conn) ReadAndHandle() error {
	if c.wire == nil {
		return c.handshake()
	}
	command, err := c.wire.Reader.Read()
	if err != nil {
		c.finishAckRun()
		return err
	}
	c.acks.note(c.front.Stream(), command)
	if c.history != nil {
		c.history.note(command)
	}
	if gathered := c.gatherAck(command); gathered {
		return nil
	}
	c.finishAckRun()
	return c.handle(command)
}

// handshake reads first and announces the result, which suits every release of the client.
func (c *conn) handshake() (err error) {
	port := c.front.Port()
	format := offer(*port.Endpoint())
	format.MaxFrameSize = c.shared.Broker.DeliveryFrameSize(format.MaxFrameSize) // sends are held to the listener's own
	if c.wire, err = ReadHandshake(c.front, format); err != nil {
		return err
	}
	c.front.ClearTimeLimit() // a Java client logs in only when it is first used
	c.wire.Reader.SetLimit(anonymousFrameSize)
	c.wire.Reader.ReuseAcks()
	c.wire.Reader.BeforeLargeFrame(c.front.ReserveFrame)

	c.front.Send(&agreement{wire: c.wire, version: c.shared.Version})
	c.front.Send(&openwire.BrokerInfo{BrokerID: c.shared.Broker.ID(), BrokerName: c.shared.Broker.Name(), BrokerURL: port.URL()})
	keepAlive := c.wire.KeepAlive(frontend.ErrSilent)
	if !*port.Endpoint().WireFormat.KeepAlive {
		keepAlive.Interval = 0
	}
	c.front.StartKeepAlive(keepAlive)
	return nil
}

func offer(e config.Endpoint) openwire.Format {
	w := e.WireFormat
	return openwire.Format{
		Version: w.Version, Tight: *w.TightEncoding, Cache: *w.Cache, CacheSize: w.CacheSize,
		StackTrace: *w.StackTraces, TCPNoDelay: *w.TCPNoDelay, MaxFrameSize: e.MaxFrameSize.Bytes(),
		MaxInactivity: *w.MaxInactivity, InitialDelay: *w.InitialDelay,
	}
}
