package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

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
