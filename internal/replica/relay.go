package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/internal/loopback"
)

// A follower relays HTTP requests to the leader over a connection to its replication port.
// The leader believes what that connection says of each caller, so it takes one only from a member.
// With TLS the certificate proves that. Without it, the leader calls the member's own address
// back, and asks whether the ticket in the request is one of its own.

// ErrNoRelay is wrapped by the error of DialRelay if the node is of the first release.
var ErrNoRelay = errors.New("runs an earlier release of amqd, which takes no requests from other nodes")

// relay is a node's part in both directions, and the listener of ListenRelay.
type relay struct {
	tickets   sync.Map // the set of those in requests that await their answer
	listening atomic.Bool
	accepted  chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
	port      net.Listener
}

func newRelay(port net.Listener) *relay {
	return &relay{accepted: make(chan net.Conn), closed: make(chan struct{}), port: port}
}

func (r *relay) Addr() net.Addr { return r.port.Addr() }

func (r *relay) Accept() (net.Conn, error) {
	select {
	case conn := <-r.accepted:
		return conn, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}

func (r *relay) Close() error {
	r.listening.Store(false)
	r.closeOnce.Do(func() { close(r.closed) })
	return nil
}

// ListenRelay returns the connections that other members make with DialRelay. Call it once.
func (n *Node) ListenRelay() net.Listener {
	n.net.relay.listening.Store(true)
	return n.net.relay
}

// A Route says where the leader is.
type Route struct {
	Leader  string // empty if none is known
	Address string
	From    string // this node
	Private bool   // nobody on the network can read what is sent there
}

// Route returns at once.
func (n *Node) Route() Route {
	c := n.core.Load()
	if c == nil {
		return Route{From: n.opts.ID}
	}
	leader := c.leader()
	return Route{
		Leader: leader.ID, Address: leader.Address, From: n.opts.ID,
		Private: n.opts.ClientTLS != nil || loopback.IsAddress(leader.Address),
	}
}

// DialRelay connects to the ListenRelay of the member at an address.
func (n *Node) DialRelay(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*n.net.timeout) // which includes a call back
	defer cancel()
	ticket := rand.Text()
	n.net.relay.tickets.Store(ticket, nil)
	defer n.net.relay.tickets.Delete(ticket)
	l, _, err := n.net.open(ctx, address, request{Op: opRelay, Group: n.identity.Load().Group, Ticket: ticket, Forwarded: true})
	if err != nil {
		if strings.HasPrefix(err.Error(), "unknown request") {
			return nil, ErrNoRelay
		}
		return nil, err
	}
	var peer string
	for id, known := range n.core.Load().members().peers() {
		if known == address {
			peer = id
		}
	}
	return n.net.keepOpen(l, peer), nil
}

// admitRelay checks that a request of the group's is from the member that it names.
func (n *Node) admitRelay(req request) error {
	address := n.core.Load().members().peers()[req.From]
	switch {
	case address == "":
		return fmt.Errorf("node %.80q is no member of the group", req.From)
	case !n.net.relay.listening.Load():
		return errors.New("it has no HTTP port open")
	case n.opts.ServerTLS != nil:
		return nil
	}
	ctx, cancel := context.WithTimeout(n.ctx, n.net.timeout)
	defer cancel()
	if _, err := n.net.call(ctx, address, request{Op: opTicket, Group: req.Group, Ticket: req.Ticket, Forwarded: true}); err != nil {
		return fmt.Errorf("node %q does not confirm that the request is its own: %w", req.From, err)
	}
	return nil
}

func (r *relay) checkTicket(ticket string) error {
	if _, issued := r.tickets.LoadAndDelete(ticket); !issued {
		return errors.New("it has no such ticket")
	}
	return nil
}
