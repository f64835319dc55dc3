// Package replica replicates a store's commits among the nodes of a group, by Raft.
//
// A commit is confirmed once a majority has synced it to its log. Each node
// then applies it to its store, unsynced, since the log can supply it again.
// The leader lends its store out for a [Term], during which one broker runs on
// it. What a batch means, and what serves clients, is the caller's concern.
//
// Raft assumes that a server never forgets. So a member is a node id together with one particular
// disk: a node that lost its disk is a new member, which has no vote until the leader has added it
// and it has caught up.
package replica

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/engine"
)

// The reasons for which a node stops.
var (
	ErrClosed  = errors.New("the node has stopped")
	ErrRefused = errors.New("cannot be part of this group")
	ErrRemoved = errors.New("is no longer a member of the group")
	ErrDamaged = errors.New("has damaged data")
)

// DefaultMaxConnections is far more than a group needs.
const DefaultMaxConnections = 256

// Options describe one node.
type Options struct {
	ID     string            // without a slash
	Peers  map[string]string // every node's HOST:PORT by its id, this one's included
	Listen string            // where to listen, if not at Peers[ID]
	Store  store.Options     // the caller holds the directory's lock
	Logger logrus.FieldLogger

	// ServerTLS and ClientTLS, which gives the configuration for one address,
	// are both set or both nil. They must verify the other side.
	ServerTLS *tls.Config
	ClientTLS func(address string) *tls.Config

	// ElectionTimeout is how long a leader may be silent; zero means 500 ms.
	ElectionTimeout time.Duration

	// MaxConnections bounds the connections at which the node stops taking callers; zero means DefaultMaxConnections.
	MaxConnections int

	// Tests replace the network, and reach snapshots with little data.
	listen       func(address string) (net.Listener, error)
	dial         func(ctx context.Context, address string) (net.Conn, error)
	segmentBytes int64
}

func (o Options) withDefaults() Options {
	o.Listen = cmp.Or(o.Listen, o.Peers[o.ID])
	o.ElectionTimeout = cmp.Or(o.ElectionTimeout, 500*time.Millisecond)
	o.MaxConnections = cmp.Or(o.MaxConnections, DefaultMaxConnections)
	o.segmentBytes = cmp.Or(o.segmentBytes, defaultSegmentBytes)
	if o.Logger == nil {
		o.Logger = logrus.StandardLogger()
	}
	if o.Store.FS == nil {
		o.Store.FS = engine.SystemDisk
	}
	if o.listen == nil {
		o.listen = func(address string) (net.Listener, error) { return net.Listen("tcp", address) }
	}
	if o.dial == nil {
		o.dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	return o
}

// A Node is this process's part in a group. It is safe for concurrent use.
type Node struct {
	opts     Options
	log      logrus.FieldLogger
	net      *network
	hadStore bool // it had a single broker's store before it had a group

	ctx    context.Context // ends, with the cause, when the node stops
	cancel context.CancelCauseFunc
	work   sync.WaitGroup
	close  func() error

	identity   atomic.Pointer[identity] // written only by whoever runs the node: Start, run, then shutdown
	ready      atomic.Bool              // it has checked its peers, and may be taken into a group
	core       atomic.Pointer[core]     // nil until it is in a group
	lastSurvey atomic.Pointer[surveyResult]
	formats    formats
	elected    chan struct{} // wakes Lead
	changeLock chan struct{} // a lock on changes of members or leader, held while waiting for others

	mu           sync.Mutex // guards the fields below
	term         *Term      // the latest
	transferring bool       // leadership is being handed over, so no term may begin
}

// Start runs a node until Close. It does not wait for a group to form or to
// elect a leader, and a refusal that only other nodes can reveal comes from Lead.
func Start(opts Options) (*Node, error) {
	opts = opts.withDefaults()
	n := &Node{opts: opts, log: opts.Logger, elected: make(chan struct{}, 1), changeLock: make(chan struct{}, 1)}
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	n.lastSurvey.Store(&surveyResult{})
	n.close = sync.OnceValue(n.shutdown)
	if err := n.loadIdentity(); err != nil {
		return nil, err
	}
	listener, err := opts.listen(opts.Listen)
	if err != nil {
		return nil, fmt.Errorf("node %q cannot listen for its peers: %w; no two nodes may have the same id or address", opts.ID, err)
	}
	n.net = newNetwork(opts, listener)
	n.work.Go(func() { n.net.serve(n) })
	if n.identity.Load().Group != "" {
		if err := n.resume(); err != nil {
			n.fail(err)
			return nil, n.close()
		}
	}
	n.work.Go(n.run)
	return n, nil
}

func (n *Node) run() {
	if n.core.Load() == nil {
		if err := n.form(); err != nil {
			n.fail(err)
			return
		}
	}
	c := n.core.Load()
	surveys := make(chan *surveyResult, 1)
	n.work.Go(func() { n.followLeadership(c) })
	n.work.Go(func() { n.reconcile(c, surveys) })
	n.work.Go(func() { n.compact(c) })
	n.work.Go(func() { n.fail(n.watchDisk(c)) })
	n.fail(n.watch(c, surveys))
}

// fail stops the node. Once it returns nothing more leaves the node, so it is
// safe to tell Raft, which would panic, that a failed write went well.
func (n *Node) fail(cause error) {
	if damage, ok := errors.AsType[*engine.DamageError](cause); ok {
		cause = n.damaged(damage.File + " is corrupt")
	}
	n.cancel(cause)
	n.net.close()
}

// Done is closed when the node has stopped, by failure or Close.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Err returns why the node has stopped, or nil.
func (n *Node) Err() error { return context.Cause(n.ctx) }

// Close hands leadership over, if the node has it, and stops the node. It
// returns the failure that stopped it earlier, if one did. Close the Term first.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutdown() error {
	if c := n.core.Load(); c != nil && n.Err() == nil && c.leading() != 0 && len(c.members()) > 1 {
		if err := n.command(n.ctx, request{Op: opTransfer, Forwarded: true}); err != nil {
			n.log.WithError(err).Warn("Stopping without a successor")
		}
	}
	n.fail(ErrClosed)
	n.work.Wait()
	var err error
	if c := n.core.Load(); c != nil {
		err = c.close()
	}
	cause := n.Err()
	if damage, ok := errors.AsType[*damageError](cause); ok {
		return errors.Join(cause, n.changeIdentity(func(id *identity) { id.Damage = damage.what }))
	}
	if !errors.Is(cause, ErrClosed) {
		return cause
	}
	return err
}

// sleep waits for d, or less if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
