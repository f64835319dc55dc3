package network

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/advisory"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	server "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

const (
	// providerName is how an amqd knows another in the handshake.
	providerName = "amqd"
	// closeTimeout is how long a bridge that stops waits for the peer's last answers.
	closeTimeout = time.Second
	// checksPerPeriod is how many keep-alive checks run within MaxInactivity.
	checksPerPeriod = 3
)

var errStopping = errors.New("the broker is stopping")

// A bridge forwards to one peer over one connection, and if duplex also takes
// what the peer forwards. It has a reader and a writer goroutine.
type bridge struct {
	// These are fixed once it runs.
	n             *Network
	broker        *broker.Broker
	settings      *settings
	wire          server.Wire
	peer          *openwire.BrokerInfo
	entry         *peer
	principal     *auth.Principal
	log           logrus.FieldLogger
	id            openwire.ConnectionID // of its connection to the peer
	url           string
	accepted      bool
	writeTimeout  time.Duration // zero is none
	forwarderName string
	admitted      func() error // says why the bridge may no longer stay up
	onUp          func(*bridge)
	outbox        *broker.Outbox // aborting it ends the bridge
	forwarder     *broker.Forwarder
	woken         chan struct{}
	warnings      throttle.Log

	// Only the reader goroutine uses these.
	reader
	upAt time.Time // fixed once onUp is called

	forwarded, received atomic.Int64
	wrote               atomic.Bool

	// Network.mu guards these.
	routing

	// mu guards the fields below, and so the use of local.
	mu            sync.Mutex
	localWork     *broker.Deferred
	local         *broker.Connection // holds the subscriptions on the peer's behalf
	pending       map[int32]*forward // by the id of the command that awaits an answer
	settled       chan struct{}      // if set, it is closed when nothing is pending
	topics        wildcard.Trie[*demand]
	inFlightBytes map[*broker.Consumer]int // of topic messages, by subscription
	recent        forwarded
}

func newBridge(n *Network, s *settings, w server.Wire, principal *auth.Principal, log logrus.FieldLogger) *bridge {
	own := n.opts.Broker
	peer := w.Peer
	b := &bridge{
		n: n, broker: own, settings: s, wire: w, peer: peer, principal: principal,
		log:           log.WithField("peer", peer.BrokerName),
		id:            openwire.ConnectionID(own.Name() + "->" + peer.BrokerName + "-" + rand.Text()),
		forwarderName: s.name + "/" + peer.BrokerName,
		woken:         make(chan struct{}, 1),
		warnings:      throttle.Log{Burst: 5},
		reader:        reader{readWork: own.NewDeferred()},
		routing:       newRouting(),
		localWork:     own.NewDeferred(),
		pending:       map[int32]*forward{},
		inFlightBytes: map[*broker.Consumer]int{},
	}
	b.outbox = broker.NewOutbox(b.wake, func(error) { _ = w.Conn.SetDeadline(time.Unix(1, 0)) })
	return b
}

func (b *bridge) wake() {
	select {
	case b.woken <- struct{}{}:
	default:
	}
}

func (b *bridge) peerIsAmqd() bool { return b.wire.Provider.Name == providerName }

// dialledClassicDuplex reports whether a Classic runs the other half of a duplex bridge that this broker dialled.
func (b *bridge) dialledClassicDuplex() bool {
	return b.settings.duplex && !b.accepted && !b.peerIsAmqd()
}

func (b *bridge) clientID(parts ...string) string {
	return strings.Join(append([]string{b.settings.name}, parts...), b.settings.token)
}

// opening returns the commands that make the bridge a client of its peer.
func (b *bridge) opening(user, password string) []openwire.Command {
	// Classic's half of a duplex bridge leaves these unanswered.
	ask := openwire.Header{ResponseRequired: !b.accepted && !b.dialledClassicDuplex()}
	commands := []openwire.Command{
		&openwire.ConnectionInfo{
			Header: ask, ConnectionID: b.id, ClientID: b.clientID(b.broker.Name(), "outbound"),
			UserName: user, Password: password,
		},
		&openwire.SessionInfo{SessionID: openwire.SessionID{ConnectionID: b.id, Value: 1}},
		&openwire.ProducerInfo{ProducerID: b.producerID()},
	}
	if topics := b.settings.advisories(); !topics.IsZero() {
		commands = append(commands, &openwire.ConsumerInfo{
			Header: ask, ConsumerID: b.advisoryConsumerID(), Destination: topics,
			PrefetchSize: int32(b.settings.advisoryWindow()), DispatchAsync: true,
		})
	}
	for _, c := range commands {
		if c.Head().ResponseRequired {
			b.unanswered++
		}
	}
	return commands
}

func (b *bridge) producerID() openwire.ProducerID {
	return openwire.ProducerID{ConnectionID: b.id, SessionID: 1, Value: 1}
}

// advisoryConsumerID names the bridge's consumer of the peer's advisories.
func (b *bridge) advisoryConsumerID() openwire.ConsumerID {
	return openwire.ConsumerID{ConnectionID: b.id, SessionID: 1, Value: 1}
}

// run sends the opening commands, serves until ctx ends or the bridge fails, and returns why.
func (b *bridge) run(ctx context.Context, opening []openwire.Command) error {
	defer b.close()
	if err := b.open(); err != nil {
		return err
	}
	for _, command := range opening {
		b.outbox.Send(b.readWork, command, 0)
	}
	var loops sync.WaitGroup
	loops.Go(func() { b.outbox.Abort(b.write()) })
	loops.Go(func() { b.outbox.Abort(b.read(ctx)) })
	b.watch(ctx)
	loops.Wait()
	return b.outbox.Err()
}

// open connects the bridge to its own broker, with the rights of its login.
func (b *bridge) open() (err error) {
	if b.entry, err = b.n.peers.enter(b.broker, b.peer, b.mayAdvertise); err != nil {
		return err
	}
	connect := func(work *broker.Deferred, clientID string, bridge bool) (*broker.Connection, error) {
		c, err := b.broker.Connect(work, broker.ConnectOptions{
			Info: &openwire.ConnectionInfo{
				ConnectionID: openwire.ConnectionID(b.peer.BrokerName + "->" + b.broker.Name() + "-" + rand.Text()),
				ClientID:     clientID, UserName: b.principal.Name(),
			},
			Guard: b.principal, Login: b,
			Outbox: b.outbox, Protocol: server.BridgeProtocol, RemoteAddress: b.url, Bridge: bridge, FromBroker: !bridge,
		})
		if errors.Is(err, broker.ErrInvalidClientID) {
			err = fmt.Errorf("there is already a bridge named %q with a broker named %q; "+
				"give each broker, and each bridge between two, a name of its own",
				b.settings.name, b.peer.BrokerName)
		}
		return c, err
	}
	if b.local, err = connect(b.localWork, b.clientID(b.peer.BrokerName, "inbound", b.broker.Name()), true); err != nil {
		return err
	}
	if b.settings.duplex {
		if b.inboundConn, err = connect(b.readWork, b.clientID(b.peer.BrokerName, "outbound"), false); err != nil {
			return err
		}
	}
	if b.forwarder, err = b.broker.OpenForwarder(b.forwarderName, broker.ForwarderLink{Wake: b.wake, Native: b.peerIsAmqd()}); err != nil {
		return err
	}
	b.n.mu.Lock()
	defer b.n.mu.Unlock()
	b.n.bridges = append(b.n.bridges, b)
	return nil
}

// announce reports a bridge that both brokers have accepted to failover clients, advisory consumers and onUp.
func (b *bridge) announce() {
	if !b.upAt.IsZero() {
		return
	}
	b.upAt = time.Now()
	b.n.peers.publish(b.entry, nil)
	// The peer's network properties may include a password.
	info := *b.peer
	info.NetworkProperties = ""
	if b.accepted {
		info.NetworkProperties = b.settings.properties("", "")
	}
	b.retract = b.n.opts.Advisories.AnnounceBridge(b.readWork, advisory.Bridge{
		Peer: &info, CreatedByDuplex: b.accepted, RemoteAddress: "tcp://" + b.wire.Conn.RemoteAddr().String(),
	})
	b.onUp(b)
}

// watch keeps the connection alive, and returns once the bridge is ending.
func (b *bridge) watch(ctx context.Context) {
	limit := b.wire.Format.MaxInactivity
	var checks <-chan time.Time
	if limit > 0 {
		checks = time.Tick(max(limit/checksPerPeriod, time.Millisecond))
	}
	handshakeExpired := time.After(handshakeTimeout)
	graceEnd := time.Now().Add(b.wire.Format.InitialDelay)
	work := b.broker.NewDeferred()
	var reads uint64
	silentChecks := 0
	for {
		select {
		case <-b.outbox.Done():
			return
		case <-ctx.Done():
			b.shutdown(work)
			return
		case <-handshakeExpired:
			if !b.begun.Load() {
				b.outbox.Abort(fmt.Errorf("the peer did not accept the bridge within %v", handshakeTimeout))
			}
		case now := <-checks:
			latest := b.wire.Reads.Load()
			stillWaiting := latest == reads && latest%2 == 1 // in the same read as at the last check
			if stillWaiting && !now.Before(graceEnd) {
				silentChecks++
			} else {
				reads = latest
				silentChecks = 0
			}
			if silentChecks == checksPerPeriod {
				b.outbox.Abort(fmt.Errorf("the peer was silent for longer than the agreed %v", limit))
			}
			wrote := b.wrote.Swap(false)
			if !wrote {
				b.outbox.Send(work, &openwire.KeepAliveInfo{}, 0)
			}
		}
		work.Flush()
	}
}

// shutdown waits for the peer to answer the pending forwards, so that an orderly stop leaves no message in doubt.
func (b *bridge) shutdown(work *broker.Deferred) {
	giveUp := time.AfterFunc(closeTimeout, func() { b.outbox.Abort(errStopping) })
	defer giveUp.Stop()
	b.mu.Lock()
	settled := make(chan struct{})
	b.settled = settled
	b.noteSettledLocked()
	b.mu.Unlock()
	select {
	case <-settled:
		b.outbox.Send(work, &openwire.ShutdownInfo{}, 0)
		work.Flush()
	case <-b.outbox.Done():
	}
	<-b.outbox.Done()
}

// close undoes open, once the reader and the writer have ended.
func (b *bridge) close() {
	b.outbox.Abort(errStopping)
	b.n.mu.Lock()
	b.n.bridges = slices.DeleteFunc(b.n.bridges, func(other *bridge) bool { return other == b })
	b.abandonRoutes()
	if b.local != nil {
		// The forwarder goes first, or its name could be claimed before it is free.
		b.withLocal(func() {
			b.stopDemands()
			if b.forwarder != nil {
				b.forwarder.Close(b.localWork)
			}
			b.local.Close(broker.NoneDelivered)
		})
	}
	for name := range b.remoteTemps {
		b.n.restoreRemoteTemp(name)
	}
	b.n.mu.Unlock()
	if b.inboundConn != nil {
		b.inboundConn.Close(broker.NoneDelivered)
	}
	if !b.upAt.IsZero() {
		b.retract(b.readWork)
	}
	b.n.peers.leave(b.entry)
	b.readWork.Flush()
}

// withLocal runs f under the lock that guards b.local, and then flushes the deferred work.
func (b *bridge) withLocal(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
	b.localWork.Flush()
}

func (b *bridge) warn(text string, d openwire.Destination, err error) {
	b.warnings.Warn(b.log, text, logrus.Fields{"destination": d.String(), "error": err})
}

func (b *bridge) status(unconfirmed counts) Status {
	b.n.mu.Lock()
	defer b.n.mu.Unlock()
	return Status{
		Name: b.settings.name, URL: b.url, PeerName: b.peer.BrokerName, PeerID: b.peer.BrokerID,
		Connected: true, Duplex: b.settings.duplex, Inbound: b.accepted, Since: b.since,
		Forwarded: b.forwarded.Load(), Received: b.received.Load(), Demands: len(b.demands),
		Unconfirmed: unconfirmed.take(b.forwarderName),
	}
}
