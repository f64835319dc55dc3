package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/amqd/amqd/internal/store"
)

// A report is what a node says of itself.
type report struct {
	ID       string            `json:"id"`
	Disk     string            `json:"disk"`
	Group    string            `json:"group"`
	Peers    map[string]string `json:"peers"`
	HadStore bool              `json:"seeded"`
	Ready    bool              `json:"ready"`
	Members  members           `json:"members"`
	Role     Role              `json:"role"`
	Leader   string            `json:"leader"`
	Term     uint64            `json:"term"`
	Commit   uint64            `json:"commit"`
	Applied  uint64            `json:"applied"`
	Logged   logPosition       `json:"logged"`
	Full     string            `json:"full,omitempty"` // says so if its disk is below the reserve
	// Room is its store's RoomHere, and Format the latest that it reads. The first release reports neither.
	Room   *int64       `json:"room,omitempty"`
	Format store.Format `json:"format,omitempty"`
}

func (r *report) member() member { return member{ID: r.ID, Disk: r.Disk} }

func (n *Node) report() *report {
	id := n.identity.Load()
	r := &report{
		ID:       id.ID,
		Disk:     id.Disk,
		Group:    id.Group,
		Members:  id.Members,
		Peers:    n.opts.Peers,
		HadStore: n.hadStore,
		Ready:    n.ready.Load(),
		Role:     Joining,
		Format:   store.LatestFormat,
	}
	if c := n.core.Load(); c != nil {
		if known := c.members(); len(known) > 0 {
			r.Members = known
		}
		r.Role = c.role()
		r.Leader = c.leader().ID
		r.Term = c.raft.CurrentTerm()
		r.Applied = c.raft.AppliedIndex()
		r.Commit = max(c.raft.CommitIndex(), r.Applied)
		r.Logged = c.logged()
		s := c.fsm.store.Load()
		r.Room = new(s.RoomHere())
		if err := s.FullHere(); err != nil {
			r.Full = err.Error()
		}
	}
	return r
}

// A probeResult is the outcome of asking for one node's report.
type probeResult struct {
	address string
	answer  *report // from whoever is at that address
	err     error   // nothing answered, or another node did
}

func (p probeResult) report() *report {
	if p.err != nil {
		return nil
	}
	return p.answer
}

// A surveyResult has the answers to one survey, which asks every peer for its report. It never changes.
type surveyResult struct {
	own    *report // this node's, from just before the survey
	probes map[string]probeResult
}

// reports returns those of the other nodes that answered, by id.
func (sr *surveyResult) reports() (all []*report) {
	for _, id := range sortedIDs(sr.probes) {
		if r := sr.probes[id].report(); r != nil && id != sr.own.ID {
			all = append(all, r)
		}
	}
	return all
}

// of returns a member's report, if it came from that very disk and from this group.
func (sr *surveyResult) of(m member) *report {
	if r := sr.probes[m.ID].report(); r != nil && r.Disk == m.Disk && r.Group == sr.own.Group {
		return r
	}
	return nil
}

// fullestVoter returns, on a leader, the other voter with the least room. The leader refuses the messages
// that do not fit there. Acks go on, and free space on every node.
func (sr *surveyResult) fullestVoter() (fullest *store.Neighbour) {
	for _, m := range sr.own.Members {
		r := sr.of(m)
		otherVoter := m.Voter && m.ID != sr.own.ID
		roomKnown := r != nil && (r.Room != nil || r.Full != "")
		if sr.own.Role != Leader || !otherVoter || !roomKnown {
			continue
		}
		room := *cmp.Or(r.Room, new(int64(-1)))
		if fullest == nil || room < fullest.Room {
			fullest = &store.Neighbour{Node: m.ID, Room: room}
		}
	}
	return fullest
}

// survey asks every peer for its report. Until the node runs it also calls its
// own address, to see who is there.
func (n *Node) survey(peers map[string]string) *surveyResult {
	v := &surveyResult{own: n.report(), probes: make(map[string]probeResult, len(peers))}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for id, address := range peers {
		calls.Go(func() {
			s := probeResult{address: address, answer: v.own}
			if id != n.opts.ID || n.core.Load() == nil {
				s = n.probe(id, address)
			}
			mu.Lock()
			defer mu.Unlock()
			v.probes[id] = s
		})
	}
	calls.Wait()
	return v
}

func (n *Node) probe(id, address string) probeResult {
	ctx, cancel := context.WithTimeout(n.ctx, n.net.timeout)
	defer cancel()
	s := probeResult{address: address}
	s.answer, s.err = n.net.call(ctx, address, request{Op: opReport})
	switch {
	case s.err != nil:
	case s.answer == nil:
		s.err = errors.New("it sent no report")
	case s.answer.ID != id:
		s.err = fmt.Errorf("the node at %s has the id %.80q", address, s.answer.ID)
	}
	return s
}

// watch surveys the group until the node must stop, and returns why.
func (n *Node) watch(c *core, surveys chan<- *surveyResult) error {
	interval := n.opts.ElectionTimeout
	for {
		known := n.report().Members
		v := n.survey(known.peers())
		if n.Err() != nil {
			return n.Err()
		}
		before := n.lastSurvey.Swap(v)
		n.noteChanges(before, v)
		c.fsm.store.Load().SetNeighbour(v.fullestVoter())
		n.formats.note(v)
		if err := n.checkGroup(v); err != nil {
			return err
		}
		// Two surveys must show it, so that an operator who asked this node to remove itself gets an answer first.
		if before.showsRemoval() && v.showsRemoval() {
			return fmt.Errorf("node %q %w; to add it again, first empty %s", n.opts.ID, ErrRemoved, n.opts.Store.Dir)
		}
		if !slices.Equal(known, n.identity.Load().Members) {
			if err := n.changeIdentity(func(id *identity) { id.Members = known }); err != nil {
				return err
			}
		}
		select {
		case surveys <- v:
		default:
		}
		sleep(n.ctx, interval)
	}
}

// noteChanges logs what is new, and closes the connections with a node that fell
// silent: a call on one could otherwise hang long after the node is back.
func (n *Node) noteChanges(before, now *surveyResult) {
	for id, s := range now.probes {
		switch was := before.probes[id]; {
		case s.err != nil && was.err == nil:
			n.log.WithError(s.err).Warnf("Node %q does not answer", id)
			n.net.disconnect(id)
		case s.err == nil && was.err != nil:
			n.log.Infof("Node %q answers", id)
		}
		r := s.report()
		old := before.probes[id].report()
		inOtherGroup := r != nil && r.Group != "" && r.Group != now.own.Group
		if inOtherGroup && (old == nil || old.Group != r.Group) {
			n.log.Errorf("Node %q is refused: its data directory belongs to group %s, not %s", id, r.Group, now.own.Group)
		}
	}
	if leader := now.own.Leader; leader != "" && (before.own == nil || leader != before.own.Leader) {
		n.log.Infof("Node %q leads the group", leader)
	}
}

// showsRemoval reports whether a leader, who is not behind this node, does not list it.
func (sr *surveyResult) showsRemoval() bool {
	me := sr.own
	return slices.ContainsFunc(sr.reports(), func(r *report) bool {
		leads := r.Group == me.Group && r.Role == Leader
		upToDate := r.Term >= me.Term && r.Commit >= me.Applied && me.Applied > 0
		return leads && upToDate && r.Members.peers()[me.ID] == ""
	})
}
