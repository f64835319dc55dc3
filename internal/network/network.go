// Package network joins a broker to others by bridges, in Classic's own protocol.
//
// A bridge is a client of its peer. It learns of the consumers there from
// advisories, subscribes in its own broker on their behalf, and forwards what
// those subscriptions receive. A duplex bridge does so in both directions on one
// socket. Which of a queue's messages may leave, and that each leaves once, is
// the broker's concern: see broker.Forwarder.
//
// Locks are taken in this order: Network, bridge, and then the broker's.
package network

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/advisory"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

// Options are what a Network works with.
type Options struct {
	Broker     *broker.Broker
	Advisories *advisory.AdvisoryBroker
	Realm      *auth.Realm
	Audit      *audit.Trail
	Trouble    *trouble.Record // nil is one that nobody reads
	Logger     logrus.FieldLogger
	Connectors []Connector

	Version string        // of amqd, as told to peers
	URL     func() string // where clients reach this broker
	// Dial opens a connection to host:port; nil means by TCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// A Connector is one configured bridge, which has a link to each of its peers.
type Connector struct {
	config.BridgePlan
	// Secure returns the TLS settings for a peer that uses TLS.
	Secure func(config.Peer) (*tls.Config, error)
	// MaxFrameSize applies unless a peer has its own. Zero is no limit.
	MaxFrameSize int64
}

// A Network is one broker's bridges: those that it dials, and those that it accepts.
type Network struct {
	opts       Options
	goroutines sync.WaitGroup // of the links
	peers      peers
	shortcuts  shortcuts
	refusals   throttle.Log

	// mu guards the fields below, and each bridge's routes, demands and remoteTemps.
	mu         sync.Mutex
	running    context.Context // nil before Run, and once it ends
	links      []*link
	stopping   []*link // those that Reconfigure has retired
	bridges    []*bridge
	candidates map[routeTarget][]*route // the routes that compete for each target, oldest first
}

// New returns a network that accepts bridges at once, and dials when Run is called.
func New(opts Options) *Network {
	if opts.Dial == nil {
		opts.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	opts.Trouble = cmp.Or(opts.Trouble, trouble.NewRecord())
	n := &Network{opts: opts, candidates: map[routeTarget][]*route{}, refusals: throttle.Log{Burst: 5}}
	n.peers.log = opts.Logger
	n.Reconfigure(opts.Connectors)
	return n
}

// Run keeps the configured bridges up until ctx ends, and returns once they have stopped.
func (n *Network) Run(ctx context.Context) {
	n.mu.Lock()
	n.running = ctx
	for _, l := range n.links {
		n.startLocked(l)
	}
	n.mu.Unlock()
	<-ctx.Done()
	n.mu.Lock()
	n.running = nil
	n.mu.Unlock()
	n.goroutines.Wait()
}

// Status is one bridge at one moment.
type Status struct {
	Name     string // the connector's
	URL      string // the peer's address, or the addresses that are being tried
	PeerName string
	PeerID   openwire.BrokerID

	Connected bool
	Duplex    bool
	Inbound   bool      // the peer dialled
	Since     time.Time // the last change of Connected
	Error     string    // why it is not connected

	// For a bridge that this broker dials, these add up all its connections. Otherwise they cover the current one.
	Forwarded, Received int64
	Demands             int // subscriptions on behalf of the peer's consumers
	// Unconfirmed counts the queue messages that the peer has yet to answer for.
	// While the bridge is down they are in doubt, and wait for it.
	Unconfirmed int
}

// counts holds, by forwarder name, the unconfirmed messages that no Status has reported yet.
type counts map[string]int

func (c counts) take(forwarder string) int {
	defer delete(c, forwarder)
	return c[forwarder]
}

// Status lists the configured bridges, up or down, and then the accepted ones,
// including those that have closed lately, or for which messages still wait.
func (n *Network) Status() []Status {
	unconfirmed := counts(n.opts.Broker.Unconfirmed())
	n.mu.Lock()
	links, bridges := n.links, slices.Clone(n.bridges)
	n.mu.Unlock()
	var all []Status
	for _, l := range links {
		all = append(all, l.status(unconfirmed))
	}
	accepted := n.peers.oneWay()
	for _, b := range bridges {
		if b.accepted {
			accepted = append(accepted, b.status(unconfirmed))
		}
	}
	accepted = append(accepted, n.peers.absent(accepted, unconfirmed)...)
	for forwarder, count := range unconfirmed {
		if name, peer, _ := strings.Cut(forwarder, "/"); count > 0 {
			accepted = append(accepted, Status{Name: name, PeerName: peer, Error: "the peer has not been back", Unconfirmed: count})
		}
	}
	slices.SortFunc(accepted, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.PeerName, b.PeerName), cmp.Compare(a.Name, b.Name))
	})
	return append(all, accepted...)
}
