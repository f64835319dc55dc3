package network

import (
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
	"github.com/amqd/amqd/internal/frontend"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

var errPeerSilent = errors.New("the peer was silent")

// A bridge forwards to one peer over one connection, and if duplex also takes
// what the peer forwards. It is that connection's frontend.Successor.
type bridge struct {
	// These are fixed once it runs.
	n             *Network
	broker        *broker.Broker
	settings      *settings
	conn          *frontend.Conn // aborting it ends the bridge
	wire          *protocol.Wire
	peer          *openwire.BrokerInfo
	entry         *peer
	principal     *auth.Principal
	log           logrus.FieldLogger
	id            openwire.ConnectionID // of its connection to the peer
	url           string
	accepted      bool
	forwarderName string
	admitted      func() error // says why the bridge may no longer stay up
	onUp          func(*bridge)
	forwarder     *broker.Forwarder
	warnings      throttle.Log

	// Only the reader goroutine uses these.
	reader
	upAt time.Time // fixed once onUp is called

	commandID int32 // the last that the writer has used

	forwarded, received atomic.Int64
	takeQueued          atomic.Bool // a takeForwards is in the outbox

	// Network.mu guards these.
	routing

	// mu guards the fields below, and so the use of local.
	mu            sync.Mutex
	localWork     *broker.Deferred
	local         *broker.Connection // holds the subscriptions on the peer's behalf
	pending       map[int32]*forward // by the id of the command that awaits an answer
	taken         int                // the takenForwards in the outbox
	stopping      bool
	topics        wildcard.Trie[*demand]
	inFlightBytes map[*broker.Consumer]int // of topic messages, by subscription
	recent        forwarded
}

func newBridge(n *Network, s *settings, w *protocol.Wire, principal *auth.Principal, log logrus.FieldLogger) *bridge {
	own := n.opts.Broker
	peer := w.Peer
	return &bridge{
		n: n, broker: own, settings: s, conn: w.Conn, wire: w, peer: peer, principal: principal,
		log:           log.WithField("peer", peer.BrokerName),
		id:            openwire.ConnectionID(own.Name() + "->" + peer.BrokerName + "-" + rand.Text()),
		forwarderName: s.name + "/" + peer.BrokerName,
		warnings:      throttle.Log{Burst: 5},
		reader:        reader{readWork: w.Conn.Work()},
		routing:       newRouting(),
		localWork:     own.NewDeferred(),
		pending:       map[int32]*forward{},
		inFlightBytes: map[*broker.Consumer]int{},
	}
}

func (b *bridge) peerIsAmqd() bool { return b.wire.Provider.Name == protocol.ProviderName }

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

// start takes the connection over, and sends the opening commands.
func (b *bridge) start(opening []openwire.Command) error {
	if err := b.open(); err != nil {
		b.undoOpen()
		return err
	}
	b.conn.HandOver(b)
	b.conn.StartKeepAlive(b.wire.KeepAlive(errPeerSilent))
	b.conn.SetTimeLimit(handshakeTimeout, fmt.Errorf("the peer did not accept the bridge within %v", handshakeTimeout))
	for _, command := range opening {
		b.conn.Send(command)
	}
	return nil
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
			Outbox: b.conn.Outbox(), Protocol: frontend.BridgeProtocol, RemoteAddress: b.url, Bridge: bridge, FromBroker: !bridge,
		})
		if errors.Is(err, broker.ErrInvalidClientID) {
			err = fmt.Errorf("there is already a bridge named %q with a broker named %q; "+
				"give each broker, and each bridge between two, a name of its own",
				b.settings.name, b.peer.BrokerName)
		}
		if err == nil {
			c.NamePeer(b.peer.BrokerName)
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
	link := broker.ForwarderLink{Wake: b.wake, Native: b.peerIsAmqd(), Peer: b.peer.BrokerName}
	if b.forwarder, err = b.broker.OpenForwarder(b.forwarderName, link); err != nil {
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
		Peer: &info, CreatedByDuplex: b.accepted, RemoteAddress: "tcp://" + b.wire.Conn.Stream().RemoteAddr().String(),
	})
	b.onUp(b)
}

// Flush implements frontend.Successor.
func (b *bridge) Flush() { b.withLocal(func() {}) }

// Stop waits for the peer to answer the pending forwards, so that an orderly stop leaves no message in doubt.
func (b *bridge) Stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopping = true
	b.endIfSettledLocked()
}

func (b *bridge) endIfSettledLocked() {
	if b.stopping && len(b.pending)+b.taken == 0 {
		b.conn.Post(&openwire.ShutdownInfo{})
		b.conn.End(nil, frontend.ErrStopping)
	}
}

// Close implements frontend.Successor. A link logs the end of a bridge that it has dialled.
func (b *bridge) Close(cause error) {
	b.undoOpen()
	if b.accepted && b.conn.Context().Err() == nil {
		b.log.WithField("error", describe(cause)).Warn("the bridge is down, until its peer dials again")
		b.n.recordDown(outage(b.peer.BrokerName, b.url), b.settings.name, describe(cause))
		if !b.upAt.IsZero() {
			b.n.peers.noteDeparture(b.settings, b.peer, describe(cause))
		}
	}
}

func (b *bridge) undoOpen() {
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
