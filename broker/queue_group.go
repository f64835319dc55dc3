package broker

import (
	"container/list"
	"math"
	"strconv"
	"unicode/utf16"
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
	// unranked has, under StrictOrder, the consumers whose number of groups has changed since they were last sorted.
	unranked map[*queueConsumer]struct{}
}

type group struct {
	id    string
	owner *queueConsumer
	// The message last dispatched, which tells whether the group is in use.
	lastSeq  uint64
	lastList *priorityList
	// The first and last sequence that other consumers skipped, and so left to the owner.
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

// groupOf returns the id under which the owner of e's group is remembered.
func (q *queue) groupOf(e *entry) string {
	id := e.msg.GroupID.String
	if q.policy().GroupBuckets <= 0 {
		return id
	}
	var hash int32 // Java's, so that the same groups share an owner as in Classic
	for _, unit := range utf16.Encode([]rune(id)) {
		hash = 31*hash + int32(unit)
	}
	bucket := int(hash) % q.policy().GroupBuckets
	return strconv.Itoa(max(bucket, -bucket))
}

// checkOwnershipLocked returns how qc stands to e's group. If another consumer owns
// the group, it records that qc skips e.
func (q *queue) checkOwnershipLocked(qc *queueConsumer, e *entry) ownership {
	if !e.msg.GroupID.Valid || q.sub != nil {
		return ungrouped
	}
	place, ok := q.groups.byID[q.groupOf(e)]
	if !ok {
		return newOwner
	}
	g := place.Value.(*group)
	if g.isRestartedBy(e) || g.owner == qc && e.msg.GroupSequence == 1 {
		return newOwner
	}
	if g.owner == qc || q.exclusive.owner == qc {
		return sameOwner
	}
	if qc.window == nil && g.isCutOffFrom(e) {
		return newOwner
	}
	g.firstLeft, g.lastLeft = min(g.firstLeft, e.seq), max(g.lastLeft, e.seq)
	return otherOwner
}

// isLeftToOwnerLocked reports whether e's group belongs to a consumer other than qc.
func (q *queue) isLeftToOwnerLocked(qc *queueConsumer, e *entry) bool {
	place := q.groups.byID[q.groupOf(e)]
	return place != nil && e.msg.GroupID.Valid && place.Value.(*group).owner != qc
}

// isRestartedBy reports whether e begins the group anew, as a JMSXGroupSeq of 1
// does. It may not overtake messages that wait for the owner.
func (g *group) isRestartedBy(e *entry) bool {
	return e.msg.GroupSequence == 1 && g.lastLeft <= g.lastSeq
}

// isCutOffFrom reports whether the owner is a bridge that e may not cross, as when e came over it. Each
// broker has then given the group to the other, and e would wait for as long as both have a consumer.
func (g *group) isCutOffFrom(e *entry) bool {
	d := g.owner.filter.demand
	return d != nil && !d.mayForward(e.msg)
}

// ownerOfNextLocked returns the consumer, if it may have room, that owns the
// group of the first ready message. No other need look at that message.
func (q *queue) ownerOfNextLocked(work *Deferred) *queueConsumer {
	if q.groups.empty() {
		return nil
	}
	l := &q.lists[0]
	for i := 1; i < len(q.lists) && l.ready == 0; i++ {
		l = &q.lists[i]
	}
	if l.ready == 0 {
		return nil
	}
	e := l.slots[l.firstReady(0)].entry
	place := q.groups.byID[q.groupOf(e)]
	if place == nil || !e.msg.GroupID.Valid || e.seq > l.loadedThrough {
		return nil
	}
	if work.expired(e.msg) { // its owner would take a later message out of turn
		return nil
	}
	g := place.Value.(*group)
	qc := g.owner
	readyAndLocal := q.readyConsumers.has(qc) && qc.window == nil
	if readyAndLocal && !g.isRestartedBy(e) && qc.filter.wants(q.b, e.msg) {
		return qc
	}
	return nil
}

// ownGroupLocked records the dispatch of e to qc.
func (q *queue) ownGroupLocked(qc *queueConsumer, e *entry, how ownership) {
	if how == ungrouped {
		return
	}
	id := q.groupOf(e)
	if how == newOwner {
		if q.groups.byID == nil {
			q.groups.byID = map[string]*list.Element{}
		}
		if restarted := q.groups.byID[id]; restarted != nil {
			q.forgetGroupLocked(restarted)
		}
		q.forgetIdleGroupLocked()
		q.groups.byID[id] = q.groups.byUse.PushBack(&group{id: id, owner: qc, firstLeft: math.MaxUint64})
		q.groups.bytes += len(id)
		q.b.budget.Memory.AddTables(int64(groupBytes + len(id)))
		q.countGroupLocked(qc, 1)
	}
	place := q.groups.byID[id]
	q.groups.byUse.MoveToBack(place)
	g := place.Value.(*group)
	g.lastSeq, g.lastList = e.seq, q.listOf(e)
	if e.msg.GroupSequence < 0 && how == sameOwner {
		q.forgetGroupLocked(place)
	}
}

// countGroupLocked follows a consumer's gain or loss of a group. In strict
// order, as in Classic, its place changes only when another consumer joins.
func (q *queue) countGroupLocked(qc *queueConsumer, change int) {
	qc.groups += change
	switch {
	case qc.detached:
	case !q.policy().StrictOrder:
		q.readyConsumers.rerank(qc)
	case q.groups.unranked == nil:
		q.groups.unranked = map[*queueConsumer]struct{}{qc: {}}
	default:
		q.groups.unranked[qc] = struct{}{}
	}
}

// rerankAllLocked sorts the consumers anew. As in Classic, those with equally many groups keep their order.
func (q *queue) rerankAllLocked() {
	if len(q.groups.unranked) == 0 {
		return
	}
	for qc := range q.readyConsumers.all {
		q.readyConsumers.clock++
		qc.servedAt = q.readyConsumers.clock
	}
	for qc := range q.groups.unranked {
		q.readyConsumers.rerank(qc)
	}
	q.groups.unranked = nil
}

// forgetIdleGroupLocked makes room for a group. One with a message in flight is
// kept, since a second owner would break its order.
func (q *queue) forgetIdleGroupLocked() {
	for tries := 4; tries > 0; {
		count, bytes := len(q.groups.byID), q.groups.bytes
		fits := count < minGroups && bytes < minGroupBytes || q.b.budget.Memory.TablesFit(groupBytes)
		if fits && count < max(q.policy().MaxGroups, 1) && bytes < maxGroupBytes {
			return
		}
		place := q.groups.byUse.Front()
		if g := place.Value.(*group); g.lastList.find(g.lastSeq) == nil {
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
	inOrder := !g.owner.filter.selective() && len(q.lists) == 1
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
	q.countGroupLocked(g.owner, -1)
	return g
}

// releaseGroupsLocked frees the groups of a consumer that is leaving.
func (q *queue) releaseGroupsLocked(qc *queueConsumer) {
	delete(q.groups.unranked, qc)
	firstLeft := uint64(math.MaxUint64)
	for place := q.groups.byUse.Back(); qc.groups > 0; {
		previous := place.Prev()
		if place.Value.(*group).owner == qc {
			firstLeft = min(firstLeft, q.dropGroupLocked(place).firstLeft)
		}
		place = previous
	}
	if firstLeft != math.MaxUint64 {
		q.rewindLocked(firstLeft - 1)
	}
}
