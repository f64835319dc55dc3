package network

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/auth"
	server "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/openwire"
)

var errReplaced = errors.New("the peer has dialled again")

// TakeOver runs this broker's half of a duplex bridge that a peer has dialled,
// by the peer's settings and with the rights of its login.
func (n *Network) TakeOver(ctx context.Context, w server.Wire) {
	log := n.opts.Logger.WithField("from", w.Conn.RemoteAddr().String())
	b, opening, err := n.acceptDuplex(ctx, w, log)
	if err == nil {
		err = b.run(ctx, opening)
	}
	switch {
	case ctx.Err() != nil:
	case b != nil && !b.upAt.IsZero():
		b.log.WithField("error", describe(err)).Warn("the bridge is down, until its peer dials again")
	default:
		n.refusals.Warn(log, "refusing a bridge", logrus.Fields{"peer": w.Peer.BrokerName, "error": describe(err)})
		if frame, encodeErr := w.Encoder.Append(nil, refusal(w, err)); encodeErr == nil {
			w.WriteLast(frame)
		}
	}
}

// refusal answers the login, if that is what failed, or else the connection.
func refusal(w server.Wire, err error) openwire.Command {
	if failed, ok := errors.AsType[*loginError](err); ok && failed.command.ResponseRequired {
		return &openwire.ExceptionResponse{CorrelationID: failed.command.CommandID, Exception: w.Exception(err)}
	}
	return &openwire.ConnectionError{Exception: w.Exception(err)}
}

type loginError struct{ command openwire.Header }

func (*loginError) Error() string { return auth.ErrLogin.Error() }
func (*loginError) Unwrap() error { return auth.ErrLogin }

func (n *Network) acceptDuplex(ctx context.Context, w server.Wire, log logrus.FieldLogger) (*bridge, []openwire.Command, error) {
	s, err := parseSettings(w.Peer.NetworkProperties)
	if err != nil {
		return nil, nil, err
	}
	s.duplex = true
	login, early, err := awaitLogin(ctx, w)
	if err != nil {
		return nil, nil, err
	}
	principal, err := n.logIn(ctx, w, login)
	if errors.Is(err, auth.ErrLogin) {
		return nil, nil, &loginError{login.Header}
	} else if err != nil {
		return nil, nil, err
	}
	w.Reader.SetLimit(0)
	b := newBridge(n, s, w, principal, log.WithField("bridge", s.name))
	b.accepted = true
	b.url = "tcp://" + w.Conn.RemoteAddr().String()
	b.early = early
	b.admitted = principal.AllowBridge
	b.onUp = func(b *bridge) { b.log.WithField("duplex", true).Info("the bridge is up") }
	n.evict(b)
	// A Classic logs this half in, and expects the login that it sent for the purpose.
	return b, b.opening(s.user, s.password), nil
}

// awaitLogin returns the peer's ConnectionInfo, and the commands to carry out once that is accepted.
func awaitLogin(ctx context.Context, w server.Wire) (*openwire.ConnectionInfo, []openwire.Command, error) {
	_ = w.Conn.SetReadDeadline(time.Now().Add(handshakeTimeout))
	defer func() { _ = w.Conn.SetReadDeadline(time.Time{}) }()
	var early []openwire.Command
	for ctx.Err() == nil {
		command, err := w.Reader.Read()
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
	return nil, nil, ctx.Err()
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
		n.bridges[i].outbox.Abort(errReplaced)
	}
}
