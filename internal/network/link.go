package network

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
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
	server "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/openwire"
)

// handshakeTimeout bounds the handshake and the login of a bridge, as in Classic.
const handshakeTimeout = 30 * time.Second

// A link keeps one bridge up, to whichever of its peers answers.
type link struct {
	n         *Network
	connector Connector
	plan      config.Link
	settings  *settings
	urls      string
	log       logrus.FieldLogger
	// id stays the same across redials, so that an amqd can tell that a
	// connection which it still takes for alive has been replaced.
	id string

	mu                  sync.Mutex
	bridge              *bridge // nil while down
	since               time.Time
	problem             string // the last one that was logged
	forwarder           string // the name of the last broker.Forwarder that it used
	forwarded, received int64  // over its earlier connections
}

func newLink(n *Network, c Connector, plan config.Link) *link {
	urls := make([]string, len(plan.Peers))
	for i, peer := range plan.Peers {
		urls[i] = peer.String()
	}
	l := &link{
		n: n, connector: c, plan: plan, settings: newSettings(c.BridgePlan),
		urls: strings.Join(urls, ","), id: rand.Text(), since: time.Now(),
	}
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
			l.log.WithField("attempts", failures).Error("the bridge has used up maxReconnectAttempts, and stays down until the broker restarts")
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
	socket, wire, err := l.dial(ctx, peer)
	if err != nil {
		return upAt, err
	}
	defer socket.Close()
	s := l.settings
	principal, err := l.n.opts.Realm.Login(ctx, s.user, s.password, nil, "bridge:0")
	l.n.auditLogin(peer.Address, wire, principal, err)
	if err != nil {
		return upAt, fmt.Errorf("this broker refuses the bridge's own login: %w", err)
	}
	b := newBridge(l.n, s, wire, principal, l.log)
	b.url = peer.String()
	b.onUp = l.up
	b.writeTimeout = peer.WriteTimeout
	b.admitted = func() error { return cmp.Or(principal.Admitted(), l.stillAccepts(wire, peer)) }
	if b.peerIsAmqd() {
		b.id = openwire.ConnectionID(l.n.opts.Broker.Name() + "->" + wire.Peer.BrokerName + "-" + l.id)
	}
	if len(l.plan.Peers) > 1 {
		// The peers replace one another, perhaps under different names, as a shared-store pair does.
		b.forwarderName = s.name + "/" + l.urls
	}
	err = l.runUntilPreferredIsBack(ctx, b, peer)
	return b.upAt, err
}

// dial returns a connection on which a broker has introduced itself.
func (l *link) dial(ctx context.Context, peer config.Peer) (socket net.Conn, wire server.Wire, err error) {
	dialling, cancel := context.WithTimeout(ctx, cmp.Or(peer.ConnectTimeout, handshakeTimeout))
	defer cancel()
	socket, err = l.n.opts.Dial(dialling, peer.Address)
	if err != nil {
		return nil, wire, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()
	conn, err := l.secure(socket, peer)
	if err == nil {
		wire, err = l.handshake(conn, peer)
	}
	if err != nil {
		_ = socket.Close()
	}
	return socket, wire, err
}

func (l *link) secure(socket net.Conn, peer config.Peer) (net.Conn, error) {
	if !peer.TLS {
		return socket, nil
	}
	settings, err := l.connector.Secure(peer)
	if err != nil {
		return nil, err
	}
	return tls.Client(socket, settings), nil
}

// handshake agrees on a format, and waits for the peer to say who it is.
func (l *link) handshake(conn net.Conn, peer config.Peer) (w server.Wire, err error) {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	defer func() {
		_ = conn.SetDeadline(time.Time{})
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("no broker introduced itself within %v", handshakeTimeout)
		}
	}()
	source := &countedReader{conn: conn}
	w = server.Wire{Conn: conn, Reader: openwire.NewReader(source), Reads: &source.reads}
	ours := openwire.DefaultFormat()
	ours.MaxInactivity = peer.MaxInactivity
	ours.MaxFrameSize = cmp.Or(peer.MaxFrameSize, l.n.opts.MaxFrameSize)
	ours.InitialDelay = peer.InitialDelay
	hello := openwire.NewWireFormatInfo(ours, openwire.Provider{Name: providerName, Version: l.n.opts.Version})
	if _, err := conn.Write(openwire.AppendHandshake(nil, hello)); err != nil {
		return w, err
	}
	answer, err := w.Reader.Handshake()
	if err != nil {
		return w, err
	}
	theirs, err := answer.Format()
	if err != nil {
		return w, err
	}
	if w.Format, err = openwire.Negotiate(ours, theirs); err != nil {
		return w, err
	}
	w.Provider = answer.Provider()
	w.Encoder = openwire.NewEncoder(w.Format)
	w.Reader.SetFormat(w.Format)
	for w.Peer == nil {
		command, err := w.Reader.Read()
		if err != nil {
			return w, err
		}
		w.Peer, _ = command.(*openwire.BrokerInfo)
	}
	return w, nil
}

// countedReader maintains the counter that server.Wire.Reads describes.
type countedReader struct {
	conn  net.Conn
	reads atomic.Uint64
}

func (r *countedReader) Read(p []byte) (int, error) {
	r.reads.Add(1)
	defer r.reads.Add(1)
	return r.conn.Read(p)
}

// opening returns what a bridge that dials has to say first.
func (l *link) opening(b *bridge) []openwire.Command {
	user, password := l.settings.user, l.settings.password
	if l.connector.RemoteUser != "" {
		user, password = l.connector.RemoteUser, l.connector.RemotePassword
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
	l.bridge = b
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
	l.bridge = nil
	l.problem = cause.Error()
}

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
