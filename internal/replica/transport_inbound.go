package replica

import (
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"
)

// applyInterval lets a busy follower apply small entries many at a time. No
// confirmation waits for that, and waking the state machine costs more than an entry.
const applyInterval = 25 * time.Millisecond

// Consumer implements [raft.Transport].
func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

// SetHeartbeatHandler ignores Raft's fast path for heartbeats. That runs beside
// Raft's main loop, and so can change the term under a leader that is about to log
// an entry.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

// handleHeartbeat answers for a follower that is busy with its disk, as long as
// the heartbeat would change nothing.
func (t *transport) handleHeartbeat(rpc raft.RPC) {
	r := t.core.raft
	term := rpc.Command.(*raft.AppendEntriesRequest).Term
	if r.State() != raft.Follower || r.CurrentTerm() != term {
		t.deliver(rpc)
		return
	}
	select {
	case t.inbox <- rpc:
	default:
		rpc.Respond(&raft.AppendEntriesResponse{Term: term, Success: true}, nil)
	}
}

func (t *transport) deliver(rpc raft.RPC) {
	select {
	case t.inbox <- rpc:
	case <-t.node.Done():
	}
}

func (t *transport) handleRPCs() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			switch req := rpc.Command.(type) {
			case *raft.AppendEntriesRequest:
				rpc.Respond(nil, errors.New("entries must come by a feed"))
			case *raft.InstallSnapshotRequest:
				t.handleSnapshot(rpc, req)
			default:
				t.deliver(rpc)
			}
		case <-t.node.Done():
			return
		}
	}
}

// serveAppends answers a leader's calls until their connection fails.
func (t *transport) serveAppends(leader member, f *appendConn) {
	header := raft.RPCHeader{
		ProtocolVersion: raft.ProtocolVersionMax,
		ID:              []byte(leader.serverID()),
		Addr:            []byte(leader.serverAddress()),
	}
	var applied time.Time
	for {
		req := &raft.AppendEntriesRequest{RPCHeader: header}
		if err := f.readCall(req); err != nil {
			if errors.Is(err, errGarbled) {
				t.node.log.WithError(err).Warn("The leader must send an entry again")
			}
			return
		}
		oneSmallEntry := len(req.Entries) == 1 && len(req.Entries[0].Data) < appendBufferBytes
		if oneSmallEntry && time.Since(applied) < applyInterval {
			req.LeaderCommitIndex = 0
		} else {
			applied = time.Now()
		}
		end := req.PrevLogEntry + uint64(len(req.Entries))
		outcome := make(chan raft.RPCResponse, 1)
		t.deliverEntries(raft.RPC{Command: req, RespChan: outcome}, req)
		select {
		case o := <-outcome:
			if o.Error != nil {
				return
			}
			if err := t.core.logStore.waitSynced(end); err != nil {
				return
			}
			if err := f.writeAnswer(o.Response.(*raft.AppendEntriesResponse)); err != nil {
				return
			}
		case <-t.node.Done():
			return
		}
	}
}

func (t *transport) deliverEntries(rpc raft.RPC, req *raft.AppendEntriesRequest) {
	t.deliveryLock <- struct{}{}
	defer func() { <-t.deliveryLock }()
	// Raft would commit up to the end of this node's log, whose entries past
	// this call have not been compared with the leader's.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
	// If a stale log ended just where the snapshot does, Raft would compare with
	// that log's term, and refuse for ever. The snapshot matches, so it need not look.
	if s := t.core.logStore.latestSnapshot(); req.PrevLogEntry == s.Index && req.PrevLogTerm == s.Term {
		req.PrevLogEntry = 0
	}
	t.deliver(rpc)
}

// handleSnapshot keeps a late or repeated snapshot from Raft, which would go back to it.
func (t *transport) handleSnapshot(rpc raft.RPC, req *raft.InstallSnapshotRequest) {
	t.deliveryLock <- struct{}{}
	defer func() { <-t.deliveryLock }()
	log := t.core.logStore
	if log.reaches(req.LastLogIndex, req.LastLogTerm) {
		_, err := io.Copy(io.Discard, rpc.Reader)
		err = errors.Join(err, log.waitSynced(req.LastLogIndex))
		term := t.core.raft.CurrentTerm()
		if term < req.Term {
			err = errors.New("the node has yet to hear of this leader")
		}
		rpc.Respond(&raft.InstallSnapshotResponse{Term: term, Success: term == req.Term}, err)
		return
	}

	t.core.snapshotLock <- struct{}{}
	defer func() { <-t.core.snapshotLock }()
	outcome := make(chan raft.RPCResponse, 1)
	t.deliver(raft.RPC{Command: req, Reader: rpc.Reader, RespChan: outcome})
	select {
	case o := <-outcome:
		rpc.Respond(o.Response, o.Error)
	case <-t.node.Done():
	}
}
