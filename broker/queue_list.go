package broker

import (
	"cmp"
	"slices"

	"github.com/amqd/amqd/browser"
)

// A priorityList is a run of messages in sequence order: a whole queue, or one priority
// of a prioritized queue. Its queue's mu guards it.
//
// Every live message up to loadedThrough is in slots. Later messages are on
// disk only, except those that were read for a consumer with a selector and
// those that cannot leave memory. An entry keeps its slot while it is in flight,
// so one that comes back is in order again at no cost.
type priorityList struct {
	slots  []slot
	vacant int // slots whose entry has gone
	first  int // no slot before it is ready

	ready         int
	readyBytes    int64
	flagged       int // ready entries that have a flagWrite
	onDiskCount   [tiers]int64
	onDiskMask    [tiers]uint16 // a bit for each priority that the messages on disk only may have
	loadedThrough uint64        // equals newest while no message is on disk only
	newest        uint64

	index      *browser.Index // nil until a selector searches a long list
	indexBytes int64          // what the memory budget counts for index
}

type slot struct {
	seq   uint64
	entry *entry
}

func (l *priorityList) onDiskTotal() int64 { return l.onDiskCount[inSpill] + l.onDiskCount[inStore] }

func (l *priorityList) depth() int { return len(l.slots) - l.vacant + int(l.onDiskTotal()) }

// floor returns a sequence at or below which the list holds nothing.
func (l *priorityList) floor() uint64 {
	if len(l.slots) == 0 {
		return l.loadedThrough
	}
	return min(l.loadedThrough, l.slots[0].seq-1)
}

// search returns the index of the first slot at or beyond seq.
func (l *priorityList) search(seq uint64) int {
	n := len(l.slots)
	if n == 0 || l.slots[n-1].seq < seq {
		return n
	}
	// Consumers take from the front, where the vacant slots gather.
	if l.vacant < n && l.slots[l.vacant].seq == seq {
		return l.vacant
	}
	i, _ := slices.BinarySearchFunc(l.slots, seq, func(s slot, seq uint64) int { return cmp.Compare(s.seq, seq) })
	return i
}

func (l *priorityList) find(seq uint64) *entry {
	if i := l.search(seq); i < len(l.slots) && l.slots[i].seq == seq {
		return l.slots[i].entry
	}
	return nil
}

// firstReady returns the index from which to look for a ready entry beyond after.
func (l *priorityList) firstReady(after uint64) int {
	for l.first < len(l.slots) && (l.slots[l.first].entry == nil || l.slots[l.first].entry.state != ready) {
		l.first++
	}
	if l.first == len(l.slots) || l.slots[l.first].seq > after {
		return l.first
	}
	return l.search(after + 1)
}

// insert adds e as ready.
func (l *priorityList) insert(e *entry) {
	i := l.search(e.seq)
	if i < len(l.slots) && l.slots[i].seq == e.seq {
		l.slots[i].entry = e
		l.vacant--
	} else {
		l.slots = slices.Insert(l.slots, i, slot{e.seq, e})
	}
	l.markReady(e, i)
}

func (l *priorityList) markReady(e *entry, i int) {
	e.state = ready
	l.first = min(l.first, i)
	l.ready++
	if e.flagWrite != 0 {
		l.flagged++
	}
	l.readyBytes += int64(e.msg.Size())
}

func (l *priorityList) markInFlight(e *entry) {
	e.state = inFlight
	l.ready--
	if e.flagWrite != 0 {
		l.flagged--
	}
	l.readyBytes -= int64(e.msg.Size())
}

// spareSlots is the capacity that an emptied list may keep.
const spareSlots = 4096

// freeSlot empties the slot of an in-flight entry, and compacts the list once most slots are empty.
func (l *priorityList) freeSlot(e *entry) {
	l.slots[l.search(e.seq)].entry = nil
	l.vacant++
	if 2*l.vacant <= len(l.slots) {
		return
	}
	l.slots = slices.DeleteFunc(l.slots, func(s slot) bool { return s.entry == nil })
	l.vacant, l.first = 0, 0
	if cap(l.slots) > max(spareSlots, 8*len(l.slots)) {
		l.slots = slices.Clone(l.slots)
	}
}

func (l *priorityList) addOnDisk(e *entry) {
	e.state = onDisk
	l.onDiskCount[e.tier]++
	l.onDiskMask[e.tier] |= 1 << e.priority
}

func (l *priorityList) removeOnDisk(e *entry) {
	l.onDiskCount[e.tier]--
	if l.onDiskCount[e.tier] == 0 {
		l.onDiskMask[e.tier] = 0
	}
	if l.onDiskTotal() == 0 {
		l.loadedThrough = l.newest
	}
}
