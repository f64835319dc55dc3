package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/uri"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	// ownClientID keeps a second run out, since Classic admits one client of an id.
	ownClientID = "amqd-migrate"
	// disconnectTime is how long Classic gets to notice that an earlier run has died.
	disconnectTime = 3 * time.Second
	// answerTimeout is how long Classic may take to connect, or to send a message that it has.
	answerTimeout = 15 * time.Second
	// unlimited is a prefetch that needs no acks.
	unlimited = 1 << 30
)

// Address says how to reach Classic.
type Address struct {
	hostPort string
	secure   bool
}

// ParseAddresses reads HOST:PORT, the URL of an OpenWire connector, or a list of those as clients write it.
func ParseAddresses(text string) (all []Address, err error) {
	u, err := uri.ParseClient(text)
	if err != nil {
		return nil, err
	}
	for _, broker := range u.Brokers() {
		all = append(all, Address{hostPort: broker.Address, secure: broker.Scheme == "ssl"})
	}
	return all, nil
}

// Login holds the credentials for Classic.
type Login struct {
	User, Password string
	TLS            *tls.Config // if set, TLS is used whatever the address says
}

// Classic is a connection to the broker that is taken over.
type Classic struct {
	address Address
	login   Login
	main    *conn
	dryRun  bool
	waited  bool // once, for the clients of subscriptions to disconnect

	// findVirtualQueues runs once, and each survey uses its results.
	searchedTopics bool
	fedByTopics    []backlog
	caveats        []string
}

// Dial connects to the first of the addresses at which a Classic answers, and keeps to that one.
// Unless for a dry run, it fails while another run is connected.
func Dial(ctx context.Context, addresses []Address, login Login, dryRun bool) (*Classic, error) {
	var failures []error
	for _, address := range addresses {
		c, err := dialOne(ctx, address, login, dryRun)
		if _, refused := errors.AsType[*openwire.Throwable](err); err == nil || refused {
			return c, err
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func dialOne(ctx context.Context, address Address, login Login, dryRun bool) (*Classic, error) {
	c := &Classic{address: address, login: login, dryRun: dryRun}
	id := ownClientID
	if dryRun {
		id += "-" + rand.Text()
	}
	var err error
	c.main, err = c.connect(ctx, id)
	if isClientIDInUse(err) {
		return nil, fmt.Errorf("another migration is connected to %s: %w", address.hostPort, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot connect to Classic at %s: %w", address.hostPort, err)
	}
	const listsSubscriptions = 12
	switch version := c.main.Format().Version; {
	case c.main.Provider().Name == "amqd":
		err = fmt.Errorf("the broker at %s is amqd, not ActiveMQ Classic", address.hostPort)
	case version < listsSubscriptions:
		err = fmt.Errorf("the broker at %s speaks OpenWire %d, and cannot list its durable subscriptions; that takes Classic 5.14 or later", address.hostPort, version)
	default:
		return c, nil
	}
	c.Close()
	return nil, err
}

// Close ends the connection.
func (c *Classic) Close() { _ = c.main.Close() } // all that matters has been answered

func (c *Classic) name() string { return c.address.hostPort }

func (c *Classic) connectionError(ctx context.Context) error {
	_ = c.main.Flush(ctx) // makes a broken connection show
	return c.main.Err()
}

func (c *Classic) dial(ctx context.Context) (net.Conn, error) {
	if c.login.TLS == nil && !c.address.secure {
		return new(net.Dialer).DialContext(ctx, "tcp", c.address.hostPort)
	}
	host, _, _ := net.SplitHostPort(c.address.hostPort) // ParseAddresses has seen it
	config := cmp.Or(c.login.TLS, new(tls.Config)).Clone()
	config.InsecureSkipVerify = true // verifyAsJava takes its place
	config.VerifyConnection = func(state tls.ConnectionState) error {
		return verifyAsJava(state.PeerCertificates, config.RootCAs, host)
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", c.address.hostPort)
}

// verifyAsJava is Go's own check of a server, except that a certificate which lists
// no host names may give one as its common name. Those that keytool makes mostly do.
func verifyAsJava(chain []*x509.Certificate, roots *x509.CertPool, host string) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: host}
	for _, link := range chain[1:] {
		options.Intermediates.AddCert(link)
	}
	if leaf := chain[0]; len(leaf.DNSNames) == 0 && net.ParseIP(host) == nil && strings.EqualFold(leaf.Subject.CommonName, host) {
		options.DNSName = ""
	}
	_, err := chain[0].Verify(options)
	return err
}

func (c *Classic) connect(ctx context.Context, clientID string) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for start := time.Now(); ; time.Sleep(disconnectTime / 10) {
		socket, err := c.dial(ctx)
		if err != nil {
			return nil, err
		}
		l := &conn{listeners: map[openwire.ConsumerID]func(*openwire.MessageDispatch){}}
		l.Conn, err = client.New(ctx, socket, client.Options{
			ClientID: clientID, User: c.login.User, Password: c.login.Password, OnCommand: l.dispatch,
		})
		if !isClientIDInUse(err) || time.Since(start) > disconnectTime {
			return l, err
		}
	}
}

func isClientIDInUse(err error) bool { return isRefusal(err, "InvalidClientIDException") }

func isRefusal(err error, class string) bool {
	refusal, ok := errors.AsType[*openwire.Throwable](err)
	return ok && strings.HasSuffix(refusal.Class, "."+class)
}

// A conn is a connection whose consumers ask for synchronous dispatch, which
// package client does not offer. Classic then writes what a command sends to a
// topic or subscription before it answers the command, so the answer marks the end of a list.
type conn struct {
	*client.Conn

	// mu guards the fields below, and is held while a listener runs.
	mu        sync.Mutex
	listeners map[openwire.ConsumerID]func(*openwire.MessageDispatch)
	lastID    int64
}

func (c *conn) dispatch(command openwire.Command) {
	d, ok := command.(*openwire.MessageDispatch)
	if !ok {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if listener := c.listeners[d.ConsumerID]; listener != nil {
		listener(d)
	}
}

// listen opens a consumer. Its listener must not block, and is not called after closeConsumer.
func (c *conn) listen(ctx context.Context, info openwire.ConsumerInfo, listener func(*openwire.MessageDispatch)) (openwire.ConsumerID, error) {
	c.mu.Lock()
	c.lastID++
	info.ConsumerID = openwire.ConsumerID{ConnectionID: c.ID(), SessionID: 1, Value: c.lastID}
	c.listeners[info.ConsumerID] = listener
	c.mu.Unlock()
	_, err := c.Request(ctx, &info)
	if err != nil {
		c.forget(info.ConsumerID)
	}
	return info.ConsumerID, err
}

func (c *conn) forget(id openwire.ConsumerID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.listeners, id)
}

// closeConsumer closes a consumer. What it held does not count as delivered.
func (c *conn) closeConsumer(ctx context.Context, id openwire.ConsumerID) error {
	c.forget(id)
	_, err := c.Request(ctx, &openwire.RemoveInfo{ObjectID: id, LastDeliveredSequenceID: -1})
	return err
}

// collect calls visit with what a topic replays to a new subscriber, and what is sent to it while cause runs.
func (c *conn) collect(ctx context.Context, topic openwire.Destination, cause func() error, visit func(*openwire.Message)) error {
	id, err := c.listen(ctx, openwire.ConsumerInfo{Destination: topic, PrefetchSize: unlimited}, func(d *openwire.MessageDispatch) {
		if d.Message != nil {
			visit(d.Message)
		}
	})
	if err != nil {
		return err
	}
	if cause != nil {
		err = cause()
	}
	if closeErr := c.closeConsumer(ctx, id); err == nil {
		return closeErr
	}
	return err
}
