package network

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

// handshakeTimeout bounds the handshake and the login of a bridge, as in Classic.
const handshakeTimeout = 30 * time.Second

// A link keeps one bridge up, to whichever of its peers answers.
type link struct {
	n         *Network
	connector atomic.Pointer[Connector]
	plan      config.Link
	settings  *settings
	urls      string
	log       logrus.FieldLogger
	// id stays the same across redials, so that an amqd can tell that a
	// connection which it still takes for alive has been replaced.
	id string

	stop  context.CancelFunc // set when it starts, under Network.mu
	ended chan struct{}

	mu                  sync.Mutex
	bridge              *bridge // nil while down
	since               time.Time
	problem             string // the last one that was logged
	forwarder           string // the name of the last broker.Forwarder that it used
	lastPeer            string // the name of the broker that it was last up with
	forwarded, received int64  // over its earlier connections
}

func newLink(n *Network, c Connector, plan config.Link) *link {
	urls := make([]string, len(plan.Peers))
	for i, peer := range plan.Peers {
		urls[i] = peer.String()
	}
	l := &link{
		n: n, plan: plan, settings: newSettings(c.BridgePlan),
		urls: strings.Join(urls, ","), id: rand.Text(), since: time.Now(), ended: make(chan struct{}),
	}
	l.connector.Store(&c)
	l.log = n.opts.Logger.WithFields(logrus.Fields{"bridge": c.Name, "to": l.urls})
	return l
}

func (l *link) run(ctx context.Context) {
	redial := l.plan.Redial
	delay := redial.InitialDelay
	failures := 0
	for {
		lasted, err := l.connect(ctx)
		if ctx.Err() != nil {
			return
		}
		failures++
		if lasted > 0 {
			failures = 0
		}
		if lasted > 0 && lasted >= redial.MinConnectTime {
			delay = redial.InitialDelay
		}
		l.down(err)
		if redial.MaxAttempts > 0 && failures >= redial.MaxAttempts {
			l.log.WithField("attempts", failures).Error("the bridge has used up maxReconnectAttempts, and stays down until a reload or a restart")
			return
		}
		// The jitter separates two brokers that dial each other under one name.
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay + mathrand.N(delay/10+1)):
		}
		delay = time.Duration(min(float64(delay)*redial.Multiplier, float64(redial.MaxDelay)))
	}
}

// connect tries each peer once, and runs a bridge to the first that takes it.
func (l *link) connect(ctx context.Context) (lasted time.Duration, err error) {
	peers := slices.Clone(l.plan.Peers)
	if l.plan.Randomize {
		mathrand.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
	}
	peers = slices.Concat(preferred(peers, true), preferred(peers, false))
	var problems []string
	for _, peer := range peers {
		upAt, err := l.bridgeTo(ctx, peer)
		if !upAt.IsZero() {
			return max(time.Since(upAt), 1), errors.New(describe(err))
		}
		problem := describe(err)
		if len(peers) > 1 {
			problem = peer.String() + ": " + problem
		}
		problems = append(problems, problem)
	}
	slices.Sort(problems)
	return 0, errors.New(strings.Join(problems, "; "))
}

// describe leaves out what differs between two attempts that fail alike, such as a local port.
func describe(err error) string {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the peer closed the connection"
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return "cannot look up " + dns.Name
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		if call, ok := errors.AsType[*os.SyscallError](op.Err); ok {
			return call.Err.Error()
		}
		return op.Err.Error()
	}
	return err.Error()
}

// bridgeTo returns when the bridge came up, if it did, and why it is not up now.
func (l *link) bridgeTo(ctx context.Context, peer config.Peer) (upAt time.Time, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watch sync.WaitGroup
	defer watch.Wait()
	defer cancel(nil)
	var b *bridge
	err = l.dial(ctx, peer, func(w *protocol.Wire) (err error) {
		if b, err = l.newBridge(w, peer); err != nil {
			return err
		}
		watch.Go(func() { l.stopIfPreferredIsBack(ctx, peer, cancel) })
		return b.start(l.opening(b))
	})
	if b != nil {
		upAt = b.upAt
	}
	return upAt, cmp.Or(context.Cause(ctx), err)
}

func (l *link) newBridge(w *protocol.Wire, peer config.Peer) (*bridge, error) {
	s := l.settings
	principal, err := l.n.opts.Realm.Login(w.Conn.Context(), s.user, s.password, nil, "bridge:0")
	l.n.auditLogin(peer.Address, w, principal, err)
	if err != nil {
		return nil, fmt.Errorf("this broker refuses the bridge's own login: %w", err)
	}
	b := newBridge(l.n, s, w, principal, l.log)
	b.url = peer.String()
	b.onUp = l.up
	b.admitted = func() error { return cmp.Or(principal.Admitted(), l.stillAccepts(w, peer)) }
	if b.peerIsAmqd() {
		b.id = openwire.ConnectionID(l.n.opts.Broker.Name() + "->" + w.Peer.BrokerName + "-" + l.id)
	}
	if len(l.plan.Peers) > 1 {
		// The peers replace one another, perhaps under different names, as a shared-store pair does.
		b.forwarderName = s.name + "/" + l.urls
	}
	return b, nil
}

// opening returns what a bridge that dials has to say first.
func (l *link) opening(b *bridge) []openwire.Command {
	user, password := l.settings.user, l.settings.password
	if c := l.connector.Load(); c.RemoteUser != "" {
		user, password = c.RemoteUser, c.RemotePassword
	}
	info := &openwire.BrokerInfo{
		BrokerID: l.n.opts.Broker.ID(), BrokerName: l.n.opts.Broker.Name(), BrokerURL: l.n.opts.URL(),
		NetworkConnection: true, DuplexConnection: l.settings.duplex, NetworkProperties: l.settings.properties("", ""),
	}
	if b.dialledClassicDuplex() {
		// Its half of the bridge logs in with these, and not with the connection's.
		info.NetworkProperties = l.settings.properties(user, password)
	}
	return append([]openwire.Command{info}, b.opening(user, password)...)
}

func (l *link) up(b *bridge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.n.recordUp(l.outageLocked())
	l.bridge, l.lastPeer = b, b.peer.BrokerName
	l.since = time.Now()
	l.problem = ""
	l.forwarder = b.forwarderName
	l.log.WithFields(logrus.Fields{"peer": b.peer.BrokerName, "duplex": l.settings.duplex}).Info("the bridge is up")
}

// down logs a problem once, however often it repeats.
func (l *link) down(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch log := l.log.WithError(cause); {
	case l.bridge != nil:
		l.since = time.Now()
		l.forwarded += l.bridge.forwarded.Load()
		l.received += l.bridge.received.Load()
		log.WithField("peer", l.bridge.peer.BrokerName).Warn("the bridge is down; redialling")
	case cause.Error() != l.problem:
		log.Warn("the bridge cannot connect; retrying")
	}
	if isNew := l.problem == ""; isNew {
		l.n.recordDown(l.outageLocked(), l.settings.name, cause.Error())
	}
	l.bridge = nil
	l.problem = cause.Error()
}

func (l *link) outageLocked() trouble.Event { return outage(cmp.Or(l.lastPeer, l.urls), l.urls) }

func (l *link) status(unconfirmed counts) Status {
	l.mu.Lock()
	b := l.bridge
	s := Status{
		Name: l.settings.name, URL: l.urls, Duplex: l.settings.duplex,
		Since: l.since, Error: l.problem, Forwarded: l.forwarded, Received: l.received,
	}
	forwarder := l.forwarder
	l.mu.Unlock()
	if b != nil {
		up := b.status(unconfirmed)
		up.Forwarded += s.Forwarded
		up.Received += s.Received
		return up
	}
	s.Unconfirmed = unconfirmed.take(forwarder)
	return s
}
