// Package client is a small OpenWire client for amqd, ActiveMQ Classic and Artemis.
//
// A [Conn] sends, consumes, browses and runs transactions, and may be used from many
// goroutines at once. What a broker refuses comes back as an [*openwire.Throwable].
// A Conn never reconnects: when [Conn.Done] is closed, dial again.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/openwire"
)

// ErrClosed is returned by a connection or consumer after its Close.
var ErrClosed = errors.New("openwire client: closed")

const (
	closeTimeout = 5 * time.Second
	session      = 1 // the only one: to a broker, a session is no more than a part of an id
)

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
}

// A Conn is a connection to a broker.
type Conn struct {
	// These are fixed once New returns.
	socket    net.Conn
	id        openwire.ConnectionID
	clientID  string
	format    openwire.Format
	provider  openwire.Provider
	onCommand func(openwire.Command)
	wake      chan struct{} // tells the writer that pending has bytes
	done      chan struct{} // closed when err is set
	readDone  chan struct{}

	lastID       atomic.Int64 // of consumers, transactions and temporary destinations
	lastSend     atomic.Int64
	openProducer sync.Once
	consumers    sync.Map // ConsumerID.Value to *Consumer

	// mu guards the fields below. It may be taken while holding a Consumer's.
	mu          sync.Mutex
	encoder     *openwire.Encoder
	pending     *[]byte       // frames that the writer has yet to take, or nil
	taken       chan struct{} // if a sender waits for room, closed when there is some
	closing     bool          // pending ends with the last frame
	lastCommand int32
	requests    map[int32]chan openwire.Command
	asyncErr    error // the first ConnectionError since the last Flush
	err         error
}

// Dial connects to host:port, tcp://host:port or, with TLS, ssl://host:port.
// The context bounds only the connecting.
func Dial(ctx context.Context, address string, options Options) (*Conn, error) {
	scheme, hostPort, found := strings.Cut(address, "://")
	switch {
	case !found:
		hostPort = address
	case scheme == "ssl":
		options.TLS = cmp.Or(options.TLS, &tls.Config{})
	case scheme != "tcp":
		return nil, fmt.Errorf("connect to %s: use host:port, tcp://host:port or ssl://host:port", address)
	}
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", address, err)
	}
	if options.TLS != nil && options.TLS.ServerName == "" {
		options.TLS = options.TLS.Clone()
		options.TLS.ServerName = host
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort)
	if err != nil {
		return nil, err
	}
	return New(ctx, socket, options)
}

// New opens a connection over socket, and closes socket when that fails or ends.
// The context bounds only the opening.
func New(ctx context.Context, socket net.Conn, options Options) (*Conn, error) {
	id := "ID:go-" + rand.Text() + ":1"
	c := &Conn{
		socket:    socket,
		id:        openwire.ConnectionID(id),
		clientID:  cmp.Or(options.ClientID, id),
		onCommand: options.OnCommand,
		wake:      make(chan struct{}, 1),
		done:      make(chan struct{}),
		readDone:  make(chan struct{}),
		requests:  make(map[int32]chan openwire.Command),
	}
	if options.TLS != nil {
		c.socket = tls.Client(socket, options.TLS)
	}
	reader := openwire.NewReader(watchedReader{c})
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	err := c.handshake(reader, cmp.Or(options.Format, openwire.DefaultFormat()))
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("OpenWire handshake with %s: %w", socket.RemoteAddr(), err)
	}
	go c.readLoop(reader)
	go c.writeLoop()

	_, err = c.Request(ctx, &openwire.ConnectionInfo{
		ConnectionID: c.id, ClientID: c.clientID, UserName: options.User, Password: options.Password,
	})
	if err == nil {
		err = c.post(c.sessionInfo())
	}
	if err != nil {
		c.fail(err)
		return nil, err
	}
	return c, nil
}

func (c *Conn) handshake(reader *openwire.Reader, ours openwire.Format) error {
	// Either side may speak first, and a socket such as net.Pipe has no buffer.
	written := make(chan error, 1)
	go func() {
		info := openwire.NewWireFormatInfo(ours, openwire.Provider{Name: "amqd-go"})
		_, err := c.socket.Write(openwire.AppendHandshake(nil, info))
		written <- err
	}()
	info, err := reader.Handshake()
	if err != nil {
		return err
	}
	theirs, err := info.Format()
	if err != nil {
		return err
	}
	if c.format, err = openwire.Negotiate(ours, theirs); err != nil {
		return err
	}
	c.provider, c.encoder = info.Provider(), openwire.NewEncoder(c.format)
	reader.SetFormat(c.format)
	return <-written
}

func (c *Conn) sessionInfo() *openwire.SessionInfo {
	return &openwire.SessionInfo{SessionID: openwire.SessionID{ConnectionID: c.id, Value: session}}
}

// ID returns the connection's id, for use in commands of the caller's own.
func (c *Conn) ID() openwire.ConnectionID { return c.id }

// Format returns what was agreed with the broker.
func (c *Conn) Format() openwire.Format { return c.format }

// Provider returns the broker's software, as far as it says.
func (c *Conn) Provider() openwire.Provider { return c.provider }

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the connection ended, or nil while it lasts.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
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
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	// One by one, so that the broker learns which messages were only prefetched.
	for _, consumer := range c.consumers.Range {
		if remove := consumer.(*Consumer).end(ErrClosed); remove != nil {
			_ = c.post(remove) // the Request below reports a failure
		}
	}
	_, err := c.Request(ctx, &openwire.RemoveInfo{ObjectID: c.id, LastDeliveredSequenceID: -1})
	if err == nil && c.shutDown() == nil {
		select {
		case <-c.readDone:
		case <-ctx.Done():
		}
	}
	c.fail(ErrClosed)
	return err
}

// fail ends the connection, unless it has already ended.
func (c *Conn) fail(err error) {
	c.mu.Lock()
	first := c.err == nil
	if first {
		c.err = err
		if c.closing {
			c.err = ErrClosed
		}
		close(c.done)
	}
	c.mu.Unlock()
	if !first {
		return
	}
	if secure, ok := c.socket.(*tls.Conn); ok {
		secure.NetConn().Close() // first, or TLS waits to say goodbye to a peer that may be stuck
	}
	c.socket.Close()
}
