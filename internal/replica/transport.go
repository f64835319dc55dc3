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
	// pooledConnections is for heartbeats and votes, which never overlap.
	pooledConnections = 1
	redialInterval    = 50 * time.Millisecond
)

// A transport is Raft's own over the node's network, except that entries go over an [appendConn].
// This file adjusts the calls that go out, and transport_inbound.go those that come in.
type transport struct {
	*raft.NetworkTransport
	node *Node
	core *core

	started chan struct{} // core.raft is set
	inbox   chan raft.RPC
	inbound sync.WaitGroup
	// deliveryLock keeps entries from Raft while it installs a snapshot.
	deliveryLock chan struct{}
	idleConns    sync.Map // of *appendConn, by raft.ServerAddress
}

func newTransport(n *Node, c *core, logger hclog.Logger) *transport {
	return &transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream:  stream{n, c.self},
			Logger:  logger,
			MaxPool: pooledConnections,
			// A term has one entry in flight, so a pipeline gains nothing.
			MaxRPCsInFlight:         1,
			MsgpackUseNewTimeFormat: true,
		}),
		node:         n,
		core:         c,
		started:      make(chan struct{}),
		inbox:        make(chan raft.RPC),
		deliveryLock: make(chan struct{}, 1),
	}
}

func (t *transport) start() {
	close(t.started)
	t.NetworkTransport.SetHeartbeatHandler(t.handleHeartbeat)
	t.inbound.Go(t.handleRPCs)
}

// Close needs the node to have stopped.
func (t *transport) Close() error {
	t.inbound.Wait()
	return t.NetworkTransport.Close()
}

// AppendEntries keeps trying for as long as the call makes sense. After failures
// Raft would sleep for up to 10 s, while commits may depend on this follower.
func (t *transport) AppendEntries(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	<-t.started
	if isHeartbeat(req) {
		return t.NetworkTransport.AppendEntries(id, to, req, resp)
	}
	t.addEntries(req)
	// Raft calls on for a moment after it has stepped down, and by then its log
	// and its commit index may be those of the next leader.
	for t.core.leading() == req.Term {
		err := t.send(to, req, resp)
		if err == nil {
			// Raft has counted this node's copy already.
			return t.core.logStore.waitSynced(req.PrevLogEntry + uint64(len(req.Entries)))
		}
		if !t.core.members().has(parseServerAddress(to)) {
			return err
		}
		sleep(t.node.ctx, redialInterval)
		if t.node.Err() != nil {
			return err
		}
	}
	return ErrDeposed
}

// addEntries adds the next entries to a call. Raft can bound one only by their number,
// and learns from the call itself how far it has got.
func (t *transport) addEntries(req *raft.AppendEntriesRequest) {
	entries := req.Entries
	last := t.core.raft.LastIndex()
	if len(entries) == 0 {
		return
	}
	for size := len(entries[0].Data); size < callBytes && len(entries) < maxCallEntries; {
		next := entries[len(entries)-1].Index + 1
		l := new(raft.Log)
		if next > last {
			break
		}
		if err := t.core.logStore.GetLog(next, l); err != nil {
			break
		}
		entries = append(entries, l)
		size += len(l.Data)
	}
	req.Entries = entries
}

func (t *transport) send(to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	idle, _ := t.idleConns.LoadAndDelete(to)
	f, ok := idle.(*appendConn)
	if !ok {
		conn, err := stream{t.node, t.core.self}.open(opAppend, to)
		if err != nil {
			return err
		}
		f = newAppendConn(conn)
	}
	err := f.writeCall(req)
	if err == nil {
		err = f.readAnswer(resp)
	}
	if err != nil {
		_ = f.conn.Close()
		return err
	}
	_, surplus := t.idleConns.LoadOrStore(to, f)
	if surplus {
		_ = f.conn.Close()
	}
	return nil
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

// retryStaleConns repeats a call until it has had a new connection. Pooled ones die
// unnoticed between elections, and a lost vote costs a whole round.
func retryStaleConns(call func() error) (err error) {
	for range pooledConnections + 1 {
		err = call()
		if err == nil {
			break
		}
	}
	return err
}

func (t *transport) RequestPreVote(
	id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	return retryStaleConns(func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

func (t *transport) RequestVote(
	id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse,
) error {
	return retryStaleConns(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

func (t *transport) TimeoutNow(
	id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse,
) error {
	return retryStaleConns(func() error { return t.NetworkTransport.TimeoutNow(id, to, req, resp) })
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
	return s.open(opRaft, address)
}

func (s stream) open(op string, address raft.ServerAddress) (net.Conn, error) {
	w := s.node.net
	to := parseServerAddress(address)
	ctx, cancel := context.WithTimeout(s.node.ctx, w.timeout)
	defer cancel()
	l, _, err := w.open(ctx, to.Address, request{Op: op, Group: s.node.identity.Load().Group, Member: to, Caller: s.self})
	if err != nil {
		return nil, err
	}
	return w.keepOpen(l, to.ID), nil
}

// Close leaves the network to the node.
func (s stream) Close() error { return nil }

// Addr, Network and String give Raft this node's address.
func (s stream) Addr() net.Addr  { return s }
func (s stream) Network() string { return "amqd" }
func (s stream) String() string  { return string(s.self.serverAddress()) }
