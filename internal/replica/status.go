package replica

import (
	"encoding/json"
	"fmt"
)

// A Role is what a node is to its group.
type Role string

// The roles.
const (
	Leader      Role = "leader"
	Follower    Role = "follower"
	Candidate   Role = "candidate"   // it has a vote, and knows of no leader
	Learner     Role = "learner"     // it is catching up, without a vote
	Joining     Role = "joining"     // it is in no group yet
	Unreachable Role = "unreachable" // only ever said of another node
)

// Status is the group as one node sees it. What it says of the others is up to
// one election timeout old.
type Status struct {
	ID      string   `json:"id"`
	Group   string   `json:"group"` // empty while the node is in none
	Role    Role     `json:"role"`
	Leader  string   `json:"leader"` // empty if none is known
	Term    uint64   `json:"term"`
	Lag     uint64   `json:"lag"`     // committed entries yet to be applied; with no leader, entries missing from the log
	Members []Member `json:"members"` // by id, this node included
}

// A Member is one node of the group.
type Member struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Role    Role   `json:"role"`
	Voter   bool   `json:"voter"`
	Lag     uint64 `json:"lag"`               // 0 if it is unreachable
	Problem string `json:"problem,omitempty"` // why it is unreachable, or that its disk is full
}

// MarshalJSON gives an unreachable member's lag as null, since 0 would say that it has caught up.
func (m Member) MarshalJSON() ([]byte, error) {
	type fields Member
	shown := struct {
		fields
		Lag *uint64 `json:"lag"`
	}{fields: fields(m)}
	if m.Role != Unreachable {
		shown.Lag = &m.Lag
	}
	return json.Marshal(shown)
}

// reference returns the report by which to judge votes and lag. A node that is in no
// group yet knows neither, and goes by the member that knows most.
func (sr *surveyResult) reference(own *report) *report {
	reference := own
	for _, s := range sr.probes {
		r := s.report()
		if own.Group != "" || r == nil || r.Group == "" {
			continue
		}
		if reference == own || later(reference.Logged, r.Logged) != reference.Logged {
			reference = r
		}
	}
	return reference
}

// Status returns at once.
func (n *Node) Status() Status {
	own := n.report()
	v := n.lastSurvey.Load()
	reference := v.reference(own)
	var commit uint64
	latest := own.Logged
	for _, s := range v.probes {
		if r := s.report(); r != nil && r.Group == reference.Group {
			commit = max(commit, r.Commit)
			latest = later(latest, r.Logged)
		}
	}
	lag := func(r *report) uint64 {
		if reference.Leader == "" { // nobody knows what is committed, least of all after a restart
			return r.Logged.behind(latest)
		}
		return max(commit, r.Commit) - r.Applied
	}
	status := Status{ID: own.ID, Group: own.Group, Role: own.Role, Leader: own.Leader, Term: own.Term, Lag: lag(own)}
	peers := own.Members.peers()
	if len(peers) == 0 {
		peers = n.opts.Peers
	}
	for _, id := range sortedIDs(peers) {
		m := Member{ID: id, Address: peers[id], Role: Unreachable}
		s := v.probes[id]
		r := s.report()
		if id == own.ID {
			r = own
		}
		switch {
		case r == nil && s.err == nil:
			m.Problem = "it has not been asked yet"
		case r == nil:
			m.Problem = s.err.Error()
		case own.Group != "" && r.Group != "" && r.Group != own.Group:
			m.Problem = fmt.Sprintf("its data directory belongs to group %s", r.Group)
			r = nil
		default:
			m.Role = r.Role
			m.Lag = lag(r)
			m.Problem = r.Full
		}
		for _, known := range reference.Members {
			sameDisk := r == nil || r.Disk == known.Disk
			if known.ID == id && known.Voter && sameDisk {
				m.Voter = true
			}
		}
		status.Members = append(status.Members, m)
	}
	return status
}
