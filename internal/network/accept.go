package network

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/frontend"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/openwire"
)

var errReplaced = errors.New("the peer has dialled again")

// TakeOver runs this broker's half of a duplex bridge that a peer has dialled,
// by the peer's settings and with the rights of its login.
func (n *Network) TakeOver(w *protocol.Wire) frontend.Successor {
	w.Conn.SetTimeLimit(handshakeTimeout, fmt.Errorf("its login did not come within %v", handshakeTimeout))
	return &acceptor{n: n, wire: w, log: n.opts.Logger.WithField("from", w.Conn.Stream().RemoteAddr().String())}
}

// An acceptor has a duplex bridge's connection until the peer has logged in, or is refused.
type acceptor struct {
	n    *Network
	wire *protocol.Wire
	log  logrus.FieldLogger
}

// ReadAndHandle starts the bridge.
func (a *acceptor) ReadAndHandle() error {
	s, err := parseSettings(a.wire.Peer.NetworkProperties)
	if err != nil {
		return err
	}
	s.duplex = true
	login, early, err := a.awaitLogin()
	if err != nil {
		return err
	}
	a.wire.Conn.ClearTimeLimit()
	principal, err := a.n.logIn(a.wire, login)
	if errors.Is(err, auth.ErrLogin) {
		return &loginError{login.Header}
	} else if err != nil {
		return err
	}
	a.wire.Reader.SetLimit(0)
	b := newBridge(a.n, s, a.wire, principal, a.log.WithField("bridge", s.name))
	b.accepted = true
	b.url = "tcp://" + a.wire.Conn.Stream().RemoteAddr().String()
	b.admitted = principal.AllowBridge
	b.onUp = func(b *bridge) {
		b.log.WithField("duplex", true).Info("the bridge is up")
		a.n.recordUp(outage(b.peer.BrokerName, b.url))
	}
	a.n.evict(b)
	// A Classic logs this half in, and expects the login that it sent for the purpose.
	if err := b.start(b.opening(s.user, s.password)); err != nil {
		return err
	}
	b.begin()
	b.announce()
	for _, command := range early {
		if err := b.handle(command); err != nil {
			return err
		}
	}
	return nil
}

// awaitLogin returns the peer's ConnectionInfo, and the commands to carry out once that is accepted.
func (a *acceptor) awaitLogin() (login *openwire.ConnectionInfo, early []openwire.Command, err error) {
	for {
		command, err := a.wire.Reader.Read()
		if err != nil {
			return nil, nil, fmt.Errorf("wait for its login: %w", err)
		}
		switch command := command.(type) {
		case *openwire.ConnectionInfo:
			return command, append(early, command), nil
		case *openwire.BrokerSubscriptionInfo:
			early = []openwire.Command{command}
		}
	}
}

type loginError struct{ command openwire.Header }

func (*loginError) Error() string { return auth.ErrLogin.Error() }
func (*loginError) Unwrap() error { return auth.ErrLogin }

// Append keeps the peer from giving up while a wrong login is answered slowly.
func (a *acceptor) Append(dst []byte, out *broker.Outgoing) ([]byte, error) {
	if _, ok := out.Frame.(frontend.KeepAlive); ok {
		return a.wire.Encoder.Append(dst, &openwire.KeepAliveInfo{})
	}
	return dst, nil
}

// AppendLast answers the login, if that is what failed, or else the connection.
func (a *acceptor) AppendLast(dst []byte, cause error) []byte {
	if errors.Is(cause, frontend.ErrStopping) {
		return dst
	}
	var refusal openwire.Command = &openwire.ConnectionError{Exception: a.wire.Exception(cause)}
	if failed, ok := errors.AsType[*loginError](cause); ok && failed.command.ResponseRequired {
		refusal = &openwire.ExceptionResponse{CorrelationID: failed.command.CommandID, Exception: a.wire.Exception(cause)}
	}
	dst, _ = a.wire.Encoder.Append(dst, refusal) // or else nothing is said
	return dst
}

func (a *acceptor) Flush() {}

func (a *acceptor) Stop() { a.wire.Conn.Abort(frontend.ErrStopping) }

func (a *acceptor) Close(cause error) {
	if a.wire.Conn.Context().Err() == nil {
		a.n.refusals.Warn(a.log, "refusing a bridge", logrus.Fields{"peer": a.wire.Peer.BrokerName, "error": describe(cause)})
	}
}

// evict ends the bridge that a new one replaces, whose peer has found the connection dead first.
func (n *Network) evict(b *bridge) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.bridges, func(old *bridge) bool {
		sameBridge := old.accepted && old.forwarderName == b.forwarderName && old.peer.BrokerID == b.peer.BrokerID
		return sameBridge && old.principal.Name() == b.principal.Name()
	})
	if i >= 0 {
		n.bridges[i].conn.Abort(errReplaced)
	}
}
