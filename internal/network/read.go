package network

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// reader is the part of a bridge that belongs to the goroutine that reads from the peer.
type reader struct {
	readWork    *broker.Deferred
	inboundConn *broker.Connection     // sends what the peer forwards; nil unless duplex
	unanswered  int                    // opening commands that await a response
	unacked     int                    // advisories that are not yet acknowledged
	begun       atomic.Bool            // the peer has accepted the bridge
	retract     func(*broker.Deferred) // publishes the advisory that the bridge has stopped
}

var errPeerStopped = errors.New("the peer is stopping")

// ReadAndHandle implements frontend.Handler.
func (b *bridge) ReadAndHandle() error {
	command, err := b.wire.Reader.Read()
	if err == nil {
		err = b.handle(command)
	}
	if err != nil {
		b.conn.Abort(err) // what is written from now on would stay in doubt
	}
	return err
}

// handle carries out one of the peer's commands. An error ends the bridge.
func (b *bridge) handle(command openwire.Command) error {
	switch command := command.(type) {
	case *openwire.Response:
		return b.answered(command.CorrelationID, nil)
	case *openwire.ExceptionResponse:
		return b.answered(command.CorrelationID, orUnexplained(command.Exception))
	case *openwire.MessageDispatch:
		if command.Message != nil {
			b.handleAdvisory(command.Message)
		}
	case *openwire.BrokerSubscriptionInfo:
		b.begin()
		b.syncDurables(command.SubscriptionInfos)
	case *openwire.KeepAliveInfo:
		if command.ResponseRequired {
			b.conn.Send(&openwire.KeepAliveInfo{})
		}
	case *openwire.ConnectionError:
		return fmt.Errorf("the peer reports: %w", orUnexplained(command.Exception))
	case *openwire.ShutdownInfo:
		return errPeerStopped
	default:
		if b.inboundConn != nil {
			return b.serve(command)
		}
	}
	return nil
}

func orUnexplained(t *openwire.Throwable) *openwire.Throwable {
	if t == nil {
		return &openwire.Throwable{Class: "java.lang.Exception", Message: "no reason was given"}
	}
	return t
}

// serve carries out what the other half of a duplex bridge asks as a client.
func (b *bridge) serve(command openwire.Command) error {
	var err error
	switch command := command.(type) {
	case *openwire.Message:
		if command.DataStructure == nil || !openwire.IsAdvisory(command.Destination) {
			b.receive(command)
			return nil
		}
		b.handleAdvisory(command)
	case *openwire.ConnectionInfo:
		// The bridge has a login of its own here. That the peer has come this far is its acceptance.
		if b.dialledClassicDuplex() {
			b.begin()
			b.announce()
		}
	case *openwire.ConsumerInfo:
		err = b.subscribeAdvisories(command)
		if err != nil && !command.ResponseRequired {
			return fmt.Errorf("the peer may not listen to advisories here: %w", err)
		}
	}
	if command.Head().ResponseRequired {
		b.reply(command.Head())(b.readWork, err)
	}
	return nil
}

// receive takes a message that the peer has forwarded.
func (b *bridge) receive(m *openwire.Message) {
	b.received.Add(1)
	keepPeerSequence(m)
	m.TransactionID = nil
	b.inboundConn.Send(m, b.reply(&m.Header))
}

func (b *bridge) reply(head *openwire.Header) broker.Reply {
	id, wanted := head.CommandID, head.ResponseRequired
	return func(work *broker.Deferred, err error) {
		var response any
		switch {
		case wanted && err == nil:
			response = &openwire.Response{CorrelationID: id}
		case wanted:
			response = &openwire.ExceptionResponse{CorrelationID: id, Exception: b.wire.Exception(err)}
		case err != nil && !errors.Is(err, broker.ErrUnknownOutcome):
			b.warn("dropping a forwarded message that asked for no answer", openwire.Destination{}, err)
		}
		b.conn.Reply(work, response, err)
	}
}

// peerAdvisoryPrefetch is large, since the socket's back-pressure limits the advisories for the peer.
const peerAdvisoryPrefetch = 1 << 14

// subscribeAdvisories subscribes the other half of a duplex bridge to this broker's advisories.
func (b *bridge) subscribeAdvisories(asked *openwire.ConsumerInfo) (err error) {
	for _, d := range asked.Destination.Members() {
		if !openwire.IsAdvisory(d) {
			return fmt.Errorf("%w: a bridge may consume only advisories, and not %s", broker.ErrInvalidDestination, d)
		}
	}
	var consumer *broker.Consumer
	b.withLocal(func() {
		// In session -1 they keep ahead of the messages that name temporary destinations.
		id := openwire.ConsumerID{ConnectionID: b.local.Info().ConnectionID, SessionID: -1, Value: 1}
		info := &openwire.ConsumerInfo{ConsumerID: id, Destination: asked.Destination, PrefetchSize: peerAdvisoryPrefetch}
		consumer, err = b.local.AddConsumer(info,
			func(m *openwire.Message) bool { return b.settings.needsAdvisory(m, b.peer.BrokerID) })
	})
	if err == nil {
		b.n.sendDurables(b.settings, b.wire, consumer)
	}
	return err
}

// needsAdvisory reports false for the advisories that the peer would ignore.
func (s *settings) needsAdvisory(m *openwire.Message, peer openwire.BrokerID) bool {
	switch subject := m.DataStructure.(type) {
	case *openwire.ConsumerInfo:
		return !subject.Browser && s.reaches(subject.BrokerPath, peer)
	case *openwire.DestinationInfo:
		return s.reaches(subject.BrokerPath, peer)
	}
	return m.DataStructure != nil || !openwire.IsAdvisory(m.Destination) // Classic drops the bridge over an advisory with no data
}

// handleAdvisory acts on one of the peer's advisories.
func (b *bridge) handleAdvisory(m *openwire.Message) {
	b.begin()
	if info, ok := m.DataStructure.(*openwire.ConsumerInfo); !ok || !info.Browser {
		b.n.mu.Lock()
		b.lastAdvisory = m.MessageID.BrokerSequenceID
		b.applyAdvisory(m)
		b.n.mu.Unlock()
	}
	window := b.settings.advisoryWindow()
	b.unacked++
	if b.unacked >= window || b.unacked*100 > window*b.settings.advisoryAckPercentage {
		b.conn.Send(&openwire.MessageAck{
			AckType: openwire.AckStandard, ConsumerID: b.advisoryConsumerID(), Destination: m.Destination,
			LastMessageID: m.MessageID, MessageCount: int32(b.unacked),
		})
		b.unacked = 0
	}
}

func (b *bridge) applyAdvisory(m *openwire.Message) {
	switch subject := m.DataStructure.(type) {
	case *openwire.ConsumerInfo:
		b.addConsumer(subject)
	case *openwire.RemoveInfo:
		if id, ok := subject.ObjectID.(openwire.ConsumerID); ok {
			b.removeMember(member{consumer: id})
		}
	case *openwire.RemoveSubscriptionInfo:
		b.removeDurable(subject)
	case *openwire.DestinationInfo:
		b.changeRemoteTemp(subject)
	}
}

// answered handles the peer's response to an opening command or a forward.
func (b *bridge) answered(id int32, refusal *openwire.Throwable) error {
	wasForward := b.settle(id, refusal)
	if wasForward || b.unanswered == 0 {
		return nil
	}
	if refusal != nil {
		// Classic names the user, and people type passwords there.
		if strings.HasSuffix(refusal.Class, "SecurityException") && !b.begun.Load() {
			return errors.New("the peer refuses the bridge's user name or password")
		}
		return fmt.Errorf("the peer refuses the bridge: %w", refusal)
	}
	b.begin()
	b.unanswered--
	if b.unanswered == 0 {
		b.announce()
	}
	return nil
}
