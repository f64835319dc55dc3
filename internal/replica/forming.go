package replica

import (
	"fmt"
	"maps"
	"strings"
	"time"
)

// foundingIndex is where a group's log begins: with a snapshot of the founder's
// store. Raft would send an entry at index 1 in place of that snapshot.
const foundingIndex = 2

const (
	formingInterval = 100 * time.Millisecond
	// waitLogInterval keeps an error whose text changes at every try from flooding the log.
	waitLogInterval = 2 * time.Second
)

// form returns once the node is in a group. It joins its peers' group, or founds one if every peer
// answers that it has none. It writes nothing until its peers agree with it.
func (n *Node) form() error {
	var last string
	var logged time.Time
	for {
		v := n.survey(n.opts.Peers)
		n.lastSurvey.Store(v)
		waitingFor, err := n.advance(v)
		if err != nil || n.core.Load() != nil {
			return err
		}
		if waitingFor != last && time.Since(logged) >= waitLogInterval {
			n.log.Infof("Node %q is waiting for %s", n.opts.ID, waitingFor)
			last = waitingFor
			logged = time.Now()
		}
		sleep(n.ctx, formingInterval)
		if err := n.Err(); err != nil {
			return err
		}
	}
}

// advance takes the next step towards a group, or says what it waits for.
func (n *Node) advance(v *surveyResult) (waitingFor string, err error) {
	if err := n.checkUnique(v); err != nil {
		return "", err
	}
	for _, r := range v.reports() {
		if r.Group != "" {
			return n.tryJoining(v)
		}
	}
	return n.tryFounding(v)
}

// checkUnique refuses a node that is not the one at its own address.
func (n *Node) checkUnique(v *surveyResult) error {
	me := n.identity.Load()
	for id, s := range v.probes {
		switch r := s.answer; {
		case r == nil:
		case id == me.ID && r.ID == me.ID && r.Disk != me.Disk:
			return n.refused("the id %q is taken by the node at %s", id, s.address)
		case id != me.ID && r.Disk == me.Disk:
			return n.refused("it answers at %s, which is the address of node %q; correct replication.id", s.address, id)
		}
	}
	return nil
}

func (n *Node) tryJoining(v *surveyResult) (waitingFor string, err error) {
	me := n.identity.Load()
	var best *report // from the node that knows most, of those that have a leader
	for _, r := range v.reports() {
		switch {
		case r.Group == "":
		case n.hadStore:
			return "", n.refused("%s holds the store of a single broker, and node %q is in group %s already; "+
				"to join, start with an empty directory", n.opts.Store.Dir, r.ID, r.Group)
		case r.Members.has(me.member()):
			return "", n.joinGroup(r.Group, r.Members, nil)
		case r.Leader != "" && len(r.Members) > 0 && (best == nil || r.Applied > best.Applied):
			best = r
		}
	}
	if best == nil {
		return "the group to elect a leader, which takes a majority with its data", nil
	}
	group := best.Members.peers()
	_, listed := group[me.ID]
	// A node that the group does not list yet may have more peers than the group: others that are to be added too.
	peersDiffer := !includes(n.opts.Peers, group) || listed && len(n.opts.Peers) != len(group)
	if !n.ready.Load() && peersDiffer {
		return "", n.refusedPeers("group "+best.Group, group)
	}
	if !listed {
		return fmt.Sprintf("\"amqd cluster add %s %s\"", me.ID, n.opts.Peers[me.ID]), n.markReady()
	}
	return "the leader to take it in", n.markReady()
}

func includes(all, some map[string]string) bool {
	for id, address := range some {
		if all[id] != address {
			return false
		}
	}
	return true
}

func (n *Node) refusedPeers(whose string, theirs map[string]string) error {
	return n.refused("its replication.peers are %s, but %s has %s; make them the same",
		describePeers(n.opts.Peers), whose, describePeers(theirs))
}

func (n *Node) tryFounding(v *surveyResult) (waitingFor string, err error) {
	var problems, withStores []string
	var founders members
	disagreeing := 0
	allReady := true
	awaited := "the group to be founded"
	for _, id := range sortedIDs(v.probes) {
		s := v.probes[id]
		r := s.report()
		if id == n.opts.ID {
			r = v.own
		}
		switch {
		case r == nil:
			problems = append(problems, fmt.Sprintf("node %q (%v)", id, s.err))
			continue
		case !maps.Equal(r.Peers, n.opts.Peers):
			disagreeing++
			if disagreeing > len(n.opts.Peers)/2 {
				return "", n.refusedPeers(fmt.Sprintf("node %q", id), r.Peers)
			}
			problems = append(problems, fmt.Sprintf("node %q (refused: its replication.peers are %s, not %s)",
				id, describePeers(r.Peers), describePeers(n.opts.Peers)))
		case r.HadStore:
			withStores = append(withStores, id)
		}
		founders = append(founders, member{ID: id, Disk: r.Disk, Address: s.address, Voter: true})
		allReady = allReady && r.Ready
		if !r.Ready && id != n.opts.ID {
			awaited = fmt.Sprintf("node %q to reach all the others; see its log", id)
		}
	}
	switch {
	case len(withStores) > 1 && n.hadStore:
		return "", n.refused("nodes %s each hold the store of a single broker; keep one, and give the others empty directories",
			strings.Join(withStores, " and "))
	case len(withStores) > 1:
		return fmt.Sprintf("all but one of nodes %s to start with an empty directory", strings.Join(withStores, " and ")), nil
	case len(problems) > 0:
		return strings.Join(problems, " and "), nil
	case allReady && chooseFounder(withStores, founders) == n.opts.ID:
		first := &snapshotMeta{Index: foundingIndex, Members: founders.configuration(), MembersIndex: foundingIndex}
		return "", n.joinGroup(randomName(), founders, first)
	}
	return awaited, n.markReady()
}

// chooseFounder returns the node that has a store, or else the first by id.
func chooseFounder(withStores []string, all members) string {
	if len(withStores) > 0 {
		return withStores[0]
	}
	return all[0].ID
}

// markReady makes the node's disk name durable, and only then lets others use it.
func (n *Node) markReady() error {
	if n.ready.Load() {
		return nil
	}
	err := n.changeIdentity(func(*identity) {})
	n.ready.Store(err == nil)
	return err
}

// joinGroup puts the node into a group, as its founder if there is a first snapshot.
// The identity is written last, so after a crash the node starts over.
func (n *Node) joinGroup(group string, ms members, first *snapshotMeta) error {
	if first != nil {
		if err := seedStore(n.opts.Store, first.Index); err != nil {
			return err
		}
	}
	if err := createLogStore(n.opts.Store, n.identity.Load().member(), first); err != nil {
		return err
	}
	err := n.changeIdentity(func(id *identity) {
		id.Group = group
		id.Peers = n.opts.Peers
		id.Members = ms
	})
	if err != nil {
		return err
	}
	n.ready.Store(true) // it may have been added to the group before its last start
	n.log.Infof("Node %q is now in group %s", n.opts.ID, group)
	return n.openCore()
}

// resume starts a node that is in a group already.
func (n *Node) resume() error {
	me := n.identity.Load()
	v := n.survey(n.opts.Peers)
	if err := n.checkUnique(v); err != nil {
		return err
	}
	if err := n.checkGroup(v); err != nil {
		return err
	}
	if !maps.Equal(n.opts.Peers, me.Peers) {
		// The members may have changed, even while this node was down.
		current := maps.Equal(n.opts.Peers, me.Members.peers())
		for _, r := range v.reports() {
			current = current || r.Group == me.Group && maps.Equal(n.opts.Peers, r.Members.peers())
		}
		if !current {
			return n.refusedPeers(fmt.Sprintf("group %s, to which %s belongs,", me.Group, n.opts.Store.Dir), me.Members.peers())
		}
		if err := n.changeIdentity(func(id *identity) { id.Peers = n.opts.Peers }); err != nil {
			return err
		}
	}
	n.lastSurvey.Store(v)
	n.ready.Store(true)
	return n.openCore()
}

// checkGroup refuses a node when most of its peers are in another group.
func (n *Node) checkGroup(v *surveyResult) error {
	mine := n.identity.Load().Group
	counts := map[string]int{}
	for _, r := range v.reports() {
		counts[r.Group]++
		if r.Group != "" && r.Group != mine && counts[r.Group] > len(v.probes)/2 {
			return n.refused("%s belongs to group %s, but its peers are group %s; to join them, start with an empty directory",
				n.opts.Store.Dir, mine, r.Group)
		}
	}
	return nil
}
