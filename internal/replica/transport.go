package replica

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// pooledConnections is one for heartbeats and one for entries.
	pooledConnections = 2
	redialInterval    = 50 * time.Millisecond
)

// A transport is Raft's own, over the node's network. This file adjusts the
// calls that go out, and gate.go those that come in.
type transport struct {
	*raft.NetworkTransport
	node *Node
	core *core

	started chan struct{} // core.raft is set
	inbox   chan raft.RPC
	gate    sync.WaitGroup
}

func newTransport(n *Node, c *core, logger hclog.Logger) *transport {
	return &transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream:  stream{n, c.self},
			Logger:  logger,
			MaxPool: pooledConnections,
			// Entries are batched before they reach Raft, so a pipeline gains nothing.
			MaxRPCsInFlight:         1,
			MsgpackUseNewTimeFormat: true,
		}),
		node: n, core: c, started: make(chan struct{}), inbox: make(chan raft.RPC),
	}
}

func (t *transport) start() {
	close(t.started)
	t.NetworkTransport.SetHeartbeatHandler(t.admitHeartbeat)
	t.gate.Go(t.admitAll)
}

// Close needs the node to have stopped.
func (t *transport) Close() error {
	t.gate.Wait()
	return t.NetworkTransport.Close()
}

// AppendEntries keeps trying for as long as the call makes sense. After failures
// Raft would sleep for up to 10 s, while commits may depend on this follower.
func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	<-t.started
	travelling := *req
	travelling.Entries = split(req.Entries)
	for {
		err := t.NetworkTransport.AppendEntries(id, to, &travelling, resp)
		if err == nil || isHeartbeat(req) || t.core.leading() != req.Term || !t.core.members().has(parseServerAddress(to)) ||
			!pause(t.node.ctx, redialInterval) {
			return err
		}
	}
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

// pastThePool repeats a call until it has had a new connection. Pooled ones die
// unnoticed between elections, and a lost vote costs a whole round.
func pastThePool(call func() error) (err error) {
	for range pooledConnections + 1 {
		if err = call(); err == nil {
			break
		}
	}
	return err
}

func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return pastThePool(func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return pastThePool(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

func (t *transport) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return pastThePool(func() error { return t.NetworkTransport.TimeoutNow(id, to, req, resp) })
}

// A stream is the node's network as a [raft.StreamLayer].
type stream struct {
	node *Node
	self member
}

func (s stream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.node.net.accepted:
		return conn, nil
	case <-s.node.net.closed:
		return nil, net.ErrClosed
	}
}

func (s stream) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	w, to := s.node.net, parseServerAddress(address)
	ctx, cancel := context.WithTimeout(s.node.ctx, w.patience)
	defer cancel()
	l, _, err := w.open(ctx, to.Address, request{Op: opRaft, Group: s.node.identity.Load().Group, Member: to})
	if err != nil {
		return nil, err
	}
	return w.forRaft(l, to.ID), nil
}

// Close leaves the network to the node.
func (s stream) Close() error { return nil }

// Addr, Network and String give Raft this node's address.
func (s stream) Addr() net.Addr  { return s }
func (s stream) Network() string { return "amqd" }
func (s stream) String() string  { return string(s.self.serverAddress()) }
