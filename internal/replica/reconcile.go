package replica

import (
	"fmt"
	"math"
	"slices"

	"github.com/hashicorp/raft"
)

// reconcile keeps Raft's members in step with the nodes that answer, while this node leads. It
// replaces a member that has lost its disk in three steps, of which any leader can take the next:
// add the new disk without a vote, remove the old one, and give the vote once it has caught up.
func (n *Node) reconcile(c *core, surveys <-chan *surveyResult) {
	catchUpTo := uint64(math.MaxUint64) // what was committed one survey ago
	for {
		var v *surveyResult
		select {
		case v = <-surveys:
		case <-n.Done():
			return
		}
		if v.own.Role != Leader || c.leading() != v.own.Term {
			catchUpTo = math.MaxUint64
			continue
		}
		n.changeLock <- struct{}{}
		if slices.Equal(v.own.Members, c.members()) { // else the survey is out of date
			if err := n.reconcileOnce(c, v, catchUpTo); err != nil {
				n.log.WithError(err).Debug("The members could not be changed yet")
			}
		}
		<-n.changeLock
		catchUpTo = v.own.Commit
	}
}

// reconcileOnce makes at most one change.
func (n *Node) reconcileOnce(c *core, v *surveyResult, catchUpTo uint64) error {
	all := v.own.Members
	for _, m := range all { // a node's old disk comes before its new one
		r := v.probes[m.ID].report()
		switch {
		case r == nil || !r.Ready || r.Group != "" && r.Group != v.own.Group:
		case !all.has(r.member()):
			m.Disk = r.Disk
			return n.addNonvoter(c, m)
		case r.Disk != m.Disk:
			return c.change(raft.RemoveServer, m)
		case !m.Voter && r.Applied >= max(catchUpTo, foundingIndex):
			if err := c.change(raft.AddVoter, m); err != nil {
				return err
			}
			n.log.Infof("Node %q has caught up, and has its vote", m.ID)
			return nil
		}
	}
	return nil
}

func (n *Node) addNonvoter(c *core, m member) error {
	if err := c.change(raft.AddNonvoter, m); err != nil {
		return fmt.Errorf("add node %q: %w", m.ID, err)
	}
	n.log.Infof("Node %q joins with a new disk, and has no vote until it has caught up", m.ID)
	return nil
}
