package broker

import (
	"container/list"
	"math"
)

// exclusive chooses the one consumer that gets all of a queue's messages: of
// those that ask, the first to come among the highest in priority.
type exclusive struct {
	owner    *attachment
	standbys list.List
	places   map[*attachment]*list.Element
}

func (x *exclusive) add(a *attachment) {
	if x.places == nil {
		x.places = map[*attachment]*list.Element{}
	}
	behind := x.standbys.Back()
	for behind != nil && a.outranks(behind.Value.(*attachment)) {
		behind = behind.Prev()
	}
	if behind == nil {
		x.places[a], x.owner = x.standbys.PushFront(a), a
	} else {
		x.places[a] = x.standbys.InsertAfter(a, behind)
	}
}

// outranks heeds priorities even where the policy's dispatch does not, as Classic
// does. A newcomer of the highest priority takes over from its equals.
func (a *attachment) outranks(other *attachment) bool {
	return a.c.info.Priority > other.c.info.Priority || a.c.info.Priority == math.MaxInt8
}

func (x *exclusive) remove(a *attachment) {
	place, ok := x.places[a]
	if !ok {
		return
	}
	delete(x.places, a)
	x.standbys.Remove(place)
	if x.owner = nil; x.standbys.Len() > 0 {
		x.owner = x.standbys.Front().Value.(*attachment)
	}
}

func (x *exclusive) excludes(a *attachment) bool { return x.owner != nil && x.owner != a }
