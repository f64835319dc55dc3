package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Lead waits until this node leads the group and its store holds every
// confirmed commit. It fails when ctx ends or the node stops. Close each term
// before asking for the next.
func (n *Node) Lead(ctx context.Context) (*Term, error) {
	for {
		var retry <-chan time.Time
		if c := n.core.Load(); c != nil && c.leading() != 0 && ctx.Err() == nil {
			t, err := n.begin(ctx, c)
			if err == nil {
				return t, nil
			}
			n.log.WithError(err).Debug("A term could not begin")
			retry = time.After(redialInterval)
		}
		select {
		case <-n.elected:
		case <-retry:
		case <-n.Done():
			return nil, n.Err()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (n *Node) begin(ctx context.Context, c *core) (*Term, error) {
	// The term is on record before its first entry, so that a hand-over cannot
	// fall between that and the next. Raft refuses entries during one.
	n.mu.Lock()
	number := c.leading()
	if n.yielding || number == 0 {
		n.mu.Unlock()
		return nil, ErrDeposed
	}
	t := newTerm(c, number)
	n.term = t
	n.mu.Unlock()

	if err := t.prepare(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// prepare brings the store to where a restart would.
func (t *Term) prepare(ctx context.Context) error {
	c := t.core
	if err := t.await(c.replicate(t.number, nil)); err != nil { // applies all that earlier leaders logged
		return err
	}
	c.machine.tenant.Store(t)
	if c.leading() != t.number {
		return ErrDeposed
	}
	abandoned, err := t.store.Abandoned()
	if err != nil {
		return err
	}
	return t.commit(ctx, abandoned)
}

// followLeadership ends a term as soon as its leadership has.
func (n *Node) followLeadership(c *core) {
	for {
		leads := true
		select {
		case leads = <-c.raft.LeaderCh():
		case <-n.Done():
		}
		err := n.Err()
		n.mu.Lock()
		t, yielding := n.term, n.yielding
		n.mu.Unlock()
		if !leads && !yielding && err == nil {
			n.log.Warnf("Node %q has lost its majority; if no node or link has failed, raise replication.election_timeout", n.opts.ID)
		}
		switch {
		case t == nil:
		case err != nil:
			_ = t.fail(err)
		case c.leading() != t.number:
			_ = t.fail(ErrDeposed)
		}
		if err != nil {
			return
		}
		signal(n.elected)
	}
}

// transfer ends the term and hands leadership to a node, or to any if id is empty.
func (n *Node) transfer(ctx context.Context, c *core, id string) error {
	if id == c.self.ID {
		return nil
	}
	heirs := n.heirs(c, n.view.Load(), id)
	if len(heirs) == 0 {
		heirs = n.heirs(c, n.survey(c.members().peers()), id)
	}
	switch {
	case len(heirs) > 0:
	case id == "":
		return errors.New("no other node that has a vote answers")
	default:
		return fmt.Errorf("node %q cannot lead: it does not answer, or has yet to catch up", id)
	}

	t := n.setYielding(true)
	defer n.setYielding(false)
	if t != nil {
		t.retire()
		select {
		case <-t.closed:
		case <-ctx.Done():
			return fmt.Errorf("the broker did not stop in time: %w", ctx.Err())
		}
	}
	var err error
	for _, heir := range heirs {
		if err = n.handOver(ctx, c, heir); err == nil || c.leading() == 0 {
			break
		}
	}
	return err
}

func (n *Node) setYielding(yielding bool) *Term {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.yielding = yielding
	return n.term
}

// heirs returns the other voters that answer, or just the one named.
func (n *Node) heirs(c *core, v *view, id string) members {
	return slices.DeleteFunc(c.members(), func(m member) bool {
		r := v.of(m)
		return !m.Voter || m.ID == c.self.ID || id != "" && m.ID != id || r == nil || r.Applied == 0
	})
}

func (n *Node) handOver(ctx context.Context, c *core, heir member) error {
	err := <-c.ask(func() raft.Future { return c.raft.LeadershipTransferToServer(heir.serverID(), heir.serverAddress()) })
	if err != nil && !errors.Is(err, raft.ErrNotLeader) {
		pause(ctx, redialInterval) // Raft reports the failure before it is ready for another try
		return fmt.Errorf("hand over to node %q: %w", heir.ID, err)
	}
	// This node's vote may be needed, so it stays until there is a winner.
	if !n.awaitLeader(ctx, c, c.self.ID) {
		return fmt.Errorf("node %q did not win the election", heir.ID)
	}
	return nil
}

// awaitLeader reports whether this node soon hears of a leader other than the old one.
func (n *Node) awaitLeader(ctx context.Context, c *core, old string) bool {
	ctx, cancel := context.WithTimeout(ctx, n.net.patience)
	defer cancel()
	for {
		if leader := c.leader().ID; leader != "" && leader != old {
			return true
		}
		if !pause(ctx, 10*time.Millisecond) {
			return false
		}
	}
}
