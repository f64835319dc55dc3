package frontend

import (
	"context"
	"crypto/tls"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/openwire"
)

// LocalOptions describe a client whose socket is another server's.
type LocalOptions struct {
	Protocol       string
	User, Password string
	TLS            *tls.ConnectionState
	Address        string
	ListenerURL    string
}

// A Local is a connection without a socket or goroutines, for HTTP. One goroutine at a time may use it, but any may call Abort.
type Local struct {
	client  *broker.Connection
	work    *broker.Deferred
	outbox  *broker.Outbox
	woken   chan struct{}
	waiting []broker.Outgoing
}

// Local logs a client in and connects it to the broker, as Conn.Login does. The caller must close it.
func (s *Server) Local(ctx context.Context, opts LocalOptions) (*Local, error) {
	actor := audit.Actor{Address: opts.Address, Protocol: opts.Protocol}
	principal, err := s.Realm.Login(ctx, opts.User, opts.Password, opts.TLS, opts.Address)
	s.Audit.Record(auth.LoginEvent(actor, opts.ListenerURL, principal, err))
	if err != nil {
		return nil, err
	}
	l := &Local{work: s.Broker.NewDeferred(), woken: make(chan struct{}, 1)}
	l.outbox = broker.NewOutbox(l.wake, func(error) {})
	info := newConnectionInfo(opts.Protocol, "")
	info.UserName = principal.Name()
	defer l.work.Flush()
	l.client, err = s.Broker.Connect(l.work, broker.ConnectOptions{
		Info: &info, Outbox: l.outbox, Guard: principal, Login: principal,
		Protocol: opts.Protocol, RemoteAddress: "tcp://" + opts.Address, ListenerURL: opts.ListenerURL,
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Local) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

// Do calls f with the connection and its Deferred, and then flushes that.
func (l *Local) Do(f func(*broker.Connection, *broker.Deferred) error) error {
	defer l.work.Flush()
	return f(l.client, l.work)
}

// ID returns the connection's id.
func (l *Local) ID() openwire.ConnectionID { return l.client.Info().ConnectionID }

// Send returns the outcome of a send. If the connection is aborted first, that is unknown.
func (l *Local) Send(m *openwire.Message) error {
	outcome := make(chan error, 1)
	l.client.Send(m, func(_ *broker.Deferred, err error) { outcome <- err })
	l.work.Flush()
	select {
	case err := <-outcome:
		return err
	case <-l.outbox.Done():
		return broker.ErrUnknownOutcome
	}
}

// Poll returns the next item of the outbox, if there is one.
func (l *Local) Poll() (item broker.Outgoing, found bool) {
	if len(l.waiting) == 0 {
		l.waiting = l.outbox.Take(l.work, nil)
		l.work.Flush()
	}
	if len(l.waiting) == 0 {
		return item, false
	}
	item, l.waiting[0] = l.waiting[0], broker.Outgoing{}
	l.waiting = l.waiting[1:]
	return item, true
}

// Next waits for the next item of the outbox.
func (l *Local) Next(ctx context.Context) (broker.Outgoing, error) {
	for {
		if item, found := l.Poll(); found {
			return item, nil
		}
		select {
		case <-l.woken:
		case <-l.outbox.Done():
			return broker.Outgoing{}, l.outbox.Err()
		case <-ctx.Done():
			return broker.Outgoing{}, context.Cause(ctx)
		}
	}
}

// Abort ends every wait on the connection. It must still be closed.
func (l *Local) Abort(cause error) { l.outbox.Abort(cause) }

// Err returns why the connection has been aborted, or nil.
func (l *Local) Err() error { return l.outbox.Err() }

// Done is closed once the connection has been aborted, as by an operator or for a revoked login.
func (l *Local) Done() <-chan struct{} { return l.outbox.Done() }

// Close drops a send that is still blocked, and returns what has not been settled.
// A delivery counts as redelivered only if Consumer.MarkWritten has noted it.
func (l *Local) Close() {
	l.Abort(broker.ErrClosed)
	l.client.Close(broker.NoneDelivered)
	l.work.Flush()
}
