package broker

import (
	"container/list"
	"math"
)

const (
	// maxGroupBytes bounds the ids that a queue remembers, as each may take 64 KiB.
	maxGroupBytes = 16 << 20
	// groupBytes is the memory of a group without its id.
	groupBytes = 192
	// However short memory is, a queue remembers as many groups as Classic does, if their ids are short.
	minGroups, minGroupBytes = 1024, 128 << 10
)

// groups remembers which consumer owns each JMSXGroupID of a queue.
type groups struct {
	byID    map[string]*list.Element
	byUse   list.List // of *group, the least recently used first
	bytes   int       // of the ids
	rewound bool      // consumers must look again at messages that they left to an owner
}

type group struct {
	id    string
	owner *attachment
	// The message last dispatched, which tells whether the group is in use.
	lastSeq  uint64
	lastLane *lane
	// The span of the messages that others left to the owner.
	firstLeft, lastLeft uint64
}

// ownership is how a consumer stands to a message's group.
type ownership uint8

const (
	ungrouped ownership = iota
	newOwner
	sameOwner
	otherOwner
)

func (g *groups) empty() bool { return len(g.byID) == 0 }

func (q *queue) ownershipLocked(a *attachment, e *entry) ownership {
	if !e.msg.GroupID.Valid || q.sub != nil {
		return ungrouped
	}
	place, ok := q.groups.byID[e.msg.GroupID.String]
	if !ok {
		return newOwner
	}
	g := place.Value.(*group)
	if g.owner == a || q.exclusive.owner == a {
		return sameOwner
	}
	g.firstLeft, g.lastLeft = min(g.firstLeft, e.seq), max(g.lastLeft, e.seq)
	return otherOwner
}

// ownGroupLocked records the dispatch of e to a.
func (q *queue) ownGroupLocked(a *attachment, e *entry, how ownership) {
	if how == ungrouped {
		return
	}
	id := e.msg.GroupID.String
	if how == newOwner {
		if q.groups.byID == nil {
			q.groups.byID = map[string]*list.Element{}
		}
		q.forgetIdleGroupLocked()
		q.groups.byID[id] = q.groups.byUse.PushBack(&group{id: id, owner: a, firstLeft: math.MaxUint64})
		q.groups.bytes += len(id)
		q.b.budget.Memory.AddTables(int64(groupBytes + len(id)))
		a.groups++
	}
	place := q.groups.byID[id]
	q.groups.byUse.MoveToBack(place)
	g := place.Value.(*group)
	g.lastSeq, g.lastLane = e.seq, q.laneOf(e)
	if e.msg.GroupSequence < 0 {
		q.forgetGroupLocked(place)
	}
}

// forgetIdleGroupLocked makes room for a group. One with a message in flight is
// kept, since a second owner would break its order.
func (q *queue) forgetIdleGroupLocked() {
	for tries := 4; tries > 0; {
		count, bytes := len(q.groups.byID), q.groups.bytes
		fits := count < minGroups && bytes < minGroupBytes || q.b.budget.Memory.TablesFit(groupBytes)
		if fits && count < max(q.policy.MaxGroups, 1) && bytes < maxGroupBytes {
			return
		}
		place := q.groups.byUse.Front()
		if g := place.Value.(*group); g.lastLane.find(g.lastSeq) == nil {
			q.forgetGroupLocked(place)
		} else {
			q.groups.byUse.MoveToBack(place)
			tries--
		}
	}
}

func (q *queue) forgetGroupLocked(place *list.Element) {
	g := q.dropGroupLocked(place)
	// An owner that takes everything in order has dealt with all up to its last.
	inOrder := !g.owner.filter.selective() && len(q.lanes) == 1
	switch {
	case g.lastLeft == 0, inOrder && g.lastLeft <= g.lastSeq:
		return
	case inOrder:
		q.rewindLocked(g.lastSeq)
	default:
		q.rewindLocked(g.firstLeft - 1)
	}
	q.groups.rewound = true
}

func (q *queue) dropGroupLocked(place *list.Element) *group {
	g := q.groups.byUse.Remove(place).(*group)
	delete(q.groups.byID, g.id)
	q.groups.bytes -= len(g.id)
	q.b.budget.Memory.AddTables(-int64(groupBytes + len(g.id)))
	g.owner.groups--
	return g
}

// releaseGroupsLocked frees the groups of a consumer that is leaving.
func (q *queue) releaseGroupsLocked(a *attachment) {
	firstLeft := uint64(math.MaxUint64)
	for place := q.groups.byUse.Back(); a.groups > 0; {
		previous := place.Prev()
		if place.Value.(*group).owner == a {
			firstLeft = min(firstLeft, q.dropGroupLocked(place).firstLeft)
		}
		place = previous
	}
	if firstLeft != math.MaxUint64 {
		q.rewindLocked(firstLeft - 1)
	}
}
