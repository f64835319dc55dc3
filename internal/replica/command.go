package replica

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/hashicorp/raft"
)

const (
	// maxMembers leaves room to replace nodes of a group of five.
	maxMembers = 7
	// minVoters keeps every confirmed message on more than one disk.
	minVoters = 2
)

// Add takes a running node with an empty data directory into the group. It gets
// its vote later, once it has caught up. Like Remove and Transfer, it may be
// called on any node.
func (n *Node) Add(ctx context.Context, id, address string) error {
	return n.command(ctx, request{Op: opAdd, Member: member{ID: id, Address: address}})
}

// Remove takes a node out of the group, which stops it if it is running.
func (n *Node) Remove(ctx context.Context, id string) error {
	return n.command(ctx, request{Op: opRemove, Member: member{ID: id}})
}

// Transfer makes a node the leader, or any other node if id is empty.
func (n *Node) Transfer(ctx context.Context, id string) error {
	var old string
	c := n.core.Load()
	if c != nil {
		old = c.leader().ID
	}
	if err := n.command(ctx, request{Op: opTransfer, Member: member{ID: id}}); err != nil || id == old {
		return err
	}
	_ = n.awaitLeader(ctx, c, old) // only so that Status shows the new leader
	return nil
}

// answer handles another node's request.
func (n *Node) answer(req request) (*report, error) {
	me := n.identity.Load()
	switch {
	case req.Op == opReport:
		return n.report(), nil
	case n.core.Load() == nil:
		return nil, fmt.Errorf("node %q is not in a group yet", me.ID)
	case req.Group != me.Group:
		return nil, fmt.Errorf("node %q is in group %s, not %.80s", me.ID, me.Group, req.Group)
	case req.Op == opRelay:
		return nil, n.admitRelay(req)
	case req.Op == opTicket:
		return nil, n.net.relay.checkTicket(req.Ticket)
	case req.Op != opRaft && req.Op != opAppend:
		return nil, n.command(n.ctx, req)
	case req.Member.serverID() != me.member().serverID():
		return nil, fmt.Errorf("this is %s, not %.80s", me.member().serverID(), req.Member.serverID())
	}
	return nil, nil
}

// serveAppends takes a leader's entries from a connection that answer has accepted.
func (n *Node) serveAppends(leader member, conn net.Conn) {
	n.core.Load().transport.serveAppends(leader, newAppendConn(conn))
}

// command carries a request out here, or at the leader.
func (n *Node) command(ctx context.Context, req request) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	c := n.core.Load()
	switch {
	case c == nil:
		return fmt.Errorf("node %q is not in a group yet; ask another", n.opts.ID)
	case c.leading() == 0 && req.Forwarded:
		return fmt.Errorf("node %q has just lost its leadership; try again", n.opts.ID)
	case c.leading() == 0:
		return n.forward(ctx, c, req)
	}
	select {
	case n.changeLock <- struct{}{}:
		defer func() { <-n.changeLock }()
	case <-ctx.Done():
		return fmt.Errorf("another change is under way: %w", ctx.Err())
	}

	id := req.Member.ID
	peers := c.members().peers()
	switch {
	case req.Op == opAdd:
		return n.add(c, req.Member)
	case peers[id] == "" && (id != "" || req.Op == opRemove):
		return fmt.Errorf("there is no node %.80q; the group is %s", id, describePeers(peers))
	case req.Op == opRemove:
		return n.remove(ctx, c, req)
	case req.Op == opTransfer:
		return n.transfer(ctx, c, id)
	}
	return fmt.Errorf("unknown request %.80q", req.Op)
}

func (n *Node) forward(ctx context.Context, c *core, req request) error {
	leader := c.leader()
	if leader.ID == "" {
		return errors.New("the group has no leader; that takes a majority of its nodes")
	}
	req.Group = n.identity.Load().Group
	req.Forwarded = true
	_, err := n.net.call(ctx, leader.Address, req)
	return err
}

func (n *Node) add(c *core, m member) error {
	peers := c.members().peers()
	for id, address := range peers {
		if id == m.ID || address == m.Address {
			return fmt.Errorf("node %q is in the group already, at %s", id, address)
		}
	}
	if len(peers) >= maxMembers {
		return fmt.Errorf("the group has %d nodes, which is the most; remove one first", len(peers))
	}
	s := n.probe(m.ID, m.Address)
	peers[m.ID] = m.Address
	switch r := s.report(); {
	case r == nil:
		return fmt.Errorf("start node %q before adding it: %w", m.ID, s.err)
	case r.Group != "" || r.HadStore:
		return fmt.Errorf("node %q has data already; start it with an empty directory", m.ID)
	case !includes(r.Peers, peers):
		return fmt.Errorf("the replication.peers of node %q are %s, but must include %s",
			m.ID, describePeers(r.Peers), describePeers(peers))
	case !r.Ready:
		return fmt.Errorf("node %q has yet to reach the group; see its log, and try again", m.ID)
	default:
		m.Disk = r.Disk
		return n.addNonvoter(c, m)
	}
}

func (n *Node) remove(ctx context.Context, c *core, req request) error {
	id := req.Member.ID
	all := c.members()
	v := n.survey(all.peers())
	var voters, answering int
	for _, m := range all {
		if m.Voter && m.ID != id {
			voters++
			if v.of(m) != nil {
				answering++
			}
		}
	}
	if voters < minVoters {
		return fmt.Errorf("without node %q the group would be down to one voter; "+
			"add a node first, or make a single broker with \"amqd cluster detach\"", id)
	}
	if answering <= voters/2 {
		return fmt.Errorf("without node %q the group would have no majority: %d of the other %d voters answer", id, answering, voters)
	}
	if id == c.self.ID {
		if err := n.transfer(ctx, c, ""); err != nil {
			return err
		}
		return n.forward(ctx, c, req)
	}
	for _, m := range all {
		if m.ID == id {
			if err := c.change(raft.RemoveServer, m); err != nil {
				return fmt.Errorf("remove node %q: %w", id, err)
			}
		}
	}
	n.log.Infof("Node %q has been removed from the group", id)
	return nil
}
