// Package client is a small OpenWire client for amqd, ActiveMQ Classic and Artemis.
//
// A [Conn] sends, consumes, browses and runs transactions, and may be used from many
// goroutines at once. What a broker refuses comes back as an [*openwire.Throwable].
// A Conn reconnects if it was dialled with a failover: URL or a list. Any other ends
// with its socket: when [Conn.Done] is closed, dial again.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/internal/uri"
	"github.com/amqd/amqd/openwire"
)

// ErrClosed is returned by a connection or consumer after its Close.
var ErrClosed = errors.New("openwire client: closed")

const session = 1 // the only one: to a broker, a session is no more than a part of an id

// Options configure a connection. The zero value is an anonymous one.
type Options struct {
	ClientID       string // needed for durable subscriptions; by default the connection's id
	User, Password string
	TLS            *tls.Config     // if set, the connection uses TLS
	Format         openwire.Format // what to ask for; by default [openwire.DefaultFormat]

	// OnCommand, if set, sees each command from the broker that is for no request or
	// consumer of this package: a BrokerInfo, or the ConnectionError for a failed
	// [Conn.SendAsync]. It is bound by the rules of [ConsumerOptions.Handler].
	OnCommand func(openwire.Command)

	// OnFailover, if set, is called with the cause when a connection that reconnects has
	// lost its broker, and with nil when it has one again. It is bound by the same rules.
	OnFailover func(lost error)
}

// A Conn is a connection to a broker.
type Conn struct {
	// These are fixed once it is open.
	settings settings
	id       openwire.ConnectionID
	failover *failover       // nil unless it reconnects
	life     context.Context // ends with the connection
	end      context.CancelCauseFunc

	link        atomic.Pointer[link] // the latest that was ready for use
	lastID      atomic.Int64         // of consumers, transactions and temporary destinations
	lastSend    atomic.Int64
	consumers   sync.Map              // ConsumerID.Value to *Consumer
	temporaries sync.Map              // a set of Destinations
	asyncErr    atomic.Pointer[error] // the first failure of an asynchronous command since the last Flush
	callbacks   callbacks
}

// Dial connects to host:port, tcp://host:port or, with TLS, ssl://host:port. A URL may have
// the options of the Java client. With failover:(URL,URL) it keeps trying those brokers, and
// the connection reconnects. So does one to host:port,host:port, but Dial tries each only once.
// The context bounds only the connecting.
func Dial(ctx context.Context, address string, options Options) (*Conn, error) {
	s, err := parseURL(address, options)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", uri.Redact(address), err)
	}
	c := newConn(s)
	if s.redial != nil {
		c.failover = &failover{conn: c, redial: *s.redial}
		err = c.failover.start(ctx)
	} else {
		err = c.connect(ctx, s.brokers[0], nil)
	}
	if err != nil {
		c.end(err)
		return nil, err
	}
	return c, nil
}

// New opens a connection over socket, and closes socket when that fails or ends.
// The context bounds only the opening.
func New(ctx context.Context, socket net.Conn, options Options) (*Conn, error) {
	c := newConn(newSettings(options))
	if err := c.connect(ctx, endpoint{tls: options.TLS, format: c.settings.Format}, socket); err != nil {
		return nil, err
	}
	return c, nil
}

func newConn(s settings) *Conn {
	id := "ID:go-" + rand.Text() + ":1"
	s.ClientID = cmp.Or(s.ClientID, id)
	c := &Conn{settings: s, id: openwire.ConnectionID(id)}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// connect opens the only link of a connection that does not reconnect.
func (c *Conn) connect(ctx context.Context, to endpoint, socket net.Conn) error {
	l, err := c.openLink(ctx, to, socket, 0)
	c.link.Store(l)
	return err
}

func (c *Conn) sessionInfo() *openwire.SessionInfo {
	return &openwire.SessionInfo{SessionID: openwire.SessionID{ConnectionID: c.id, Value: session}}
}

// ID returns the connection's id, for use in commands of the caller's own.
func (c *Conn) ID() openwire.ConnectionID { return c.id }

// Format returns what was agreed with the broker.
func (c *Conn) Format() openwire.Format { return c.link.Load().format }

// Provider returns the broker's software, as far as it says.
func (c *Conn) Provider() openwire.Provider { return c.link.Load().provider }

// Done is closed when the connection has ended, which one that is reconnecting has not.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err returns why the connection ended, or nil while it lasts.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Request sends any command, after filling in its header, and returns the broker's
// response. An ExceptionResponse is returned as its *openwire.Throwable. If the context
// or the socket ends first, the command may or may not have taken effect. It is not
// repeated after a failover, and what it has set up is not restored.
func (c *Conn) Request(ctx context.Context, command openwire.Command) (openwire.Command, error) {
	l, err := c.awaitLink(ctx)
	if err != nil {
		return nil, err
	}
	return l.request(ctx, command)
}

// Post sends any command, after filling in its header, and waits only for room in the
// write buffer. The command has been encoded when Post returns, and may be reused.
func (c *Conn) Post(ctx context.Context, command openwire.Command) error {
	l, err := c.awaitLink(ctx)
	if err != nil {
		return err
	}
	return l.enqueue(ctx, command, nil)
}

// call is Request for a command whose response says nothing more than success.
func (c *Conn) call(ctx context.Context, command openwire.Command) error {
	_, err := c.Request(ctx, command)
	return err
}

// Flush waits until the broker has read all earlier commands. It returns the first
// failure of an asynchronous one that the broker has reported since the last Flush,
// or else [ErrAcksInDoubt] if that applies.
func (c *Conn) Flush(ctx context.Context) error {
	if err := c.failover.awaitAsyncSends(ctx); err != nil {
		return err
	}
	var flushed *link
	err := c.repeat(ctx, func(l *link) error {
		flushed = l
		// Artemis refuses a FlushCommand, but every broker answers and ignores a repeated SessionInfo.
		return l.call(ctx, c.sessionInfo())
	})
	if err != nil {
		return err
	}
	err = c.failover.takeSendFailure()
	if failure := c.asyncErr.Swap(nil); failure != nil {
		err = cmp.Or(err, *failure)
	}
	if err != nil {
		return err
	}
	return c.failover.checkAcks(flushed)
}

// Close sends what is still buffered and ends the connection, within five seconds. The
// broker takes back unacknowledged messages and rolls back transactions not prepared.
// An error means that buffered sends may be lost; a second Close returns nil.
func (c *Conn) Close() error {
	if err := c.Err(); err != nil {
		if errors.Is(err, ErrClosed) {
			return nil
		}
		return err
	}
	ctx, cancel := withOptionalTimeout(context.Background(), c.settings.closeTimeout)
	defer cancel()
	// One by one, so that the broker learns which messages were only prefetched.
	for _, consumer := range c.consumers.Range {
		consumer.(*Consumer).abandon(ErrClosed)
	}
	unconfirmed := c.failover.awaitAsyncSends(ctx)
	l := c.link.Load()
	err := l.call(ctx, &openwire.RemoveInfo{ObjectID: c.id, LastDeliveredSequenceID: -1})
	if err == nil && l.shutDown() == nil {
		select {
		case <-l.readDone:
		case <-ctx.Done():
		}
	}
	c.end(ErrClosed)
	l.fail(ErrClosed)
	return cmp.Or(unconfirmed, c.failover.takeSendFailure(), unlessInterrupted(err))
}
