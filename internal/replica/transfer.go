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
	successors := n.successors(c, n.lastSurvey.Load(), id)
	if len(successors) == 0 {
		successors = n.successors(c, n.survey(c.members().peers()), id)
	}
	switch {
	case len(successors) > 0:
	case id == "":
		return errors.New("no other node that has a vote answers")
	default:
		return fmt.Errorf("node %q cannot lead: it does not answer, or has yet to catch up", id)
	}

	t := n.setTransferring(true)
	defer n.setTransferring(false)
	if t != nil {
		t.signalDone()
		select {
		case <-t.closed:
		case <-ctx.Done():
			return fmt.Errorf("the broker did not stop in time: %w", ctx.Err())
		}
	}
	var err error
	for _, successor := range successors {
		err = n.handOver(ctx, c, successor)
		if err == nil || c.leading() == 0 {
			break
		}
	}
	return err
}

func (n *Node) setTransferring(transferring bool) *Term {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.transferring = transferring
	return n.term
}

// successors returns the other voters that answer, or just the one named.
func (n *Node) successors(c *core, v *surveyResult, id string) members {
	return slices.DeleteFunc(c.members(), func(m member) bool {
		r := v.of(m)
		wanted := m.ID != c.self.ID && (id == "" || m.ID == id)
		canLead := m.Voter && r != nil && r.Applied > 0
		return !wanted || !canLead
	})
}

func (n *Node) handOver(ctx context.Context, c *core, successor member) error {
	err := <-c.callRaft(func() raft.Future {
		return c.raft.LeadershipTransferToServer(successor.serverID(), successor.serverAddress())
	})
	if err != nil && !errors.Is(err, raft.ErrNotLeader) {
		sleep(ctx, redialInterval) // Raft reports the failure before it is ready for another try
		return fmt.Errorf("hand over to node %q: %w", successor.ID, err)
	}
	// This node's vote may be needed, so it stays until there is a winner.
	if err := n.awaitLeader(ctx, c, c.self.ID); err != nil {
		return fmt.Errorf("node %q did not win the election", successor.ID)
	}
	return nil
}

// awaitLeader fails unless this node soon hears of a leader other than the old one.
func (n *Node) awaitLeader(ctx context.Context, c *core, old string) error {
	ctx, cancel := context.WithTimeout(ctx, n.net.timeout)
	defer cancel()
	for {
		if leader := c.leader().ID; leader != "" && leader != old {
			return nil
		}
		sleep(ctx, 10*time.Millisecond)
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}
