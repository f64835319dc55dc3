package broker

import (
	"container/list"
	"math"
)

// exclusive chooses the one consumer that gets all of a queue's messages: of
// those that ask, the first to come among the highest in priority.
type exclusive struct {
	owner    *queueConsumer
	standbys list.List
	places   map[*queueConsumer]*list.Element
}

func (x *exclusive) add(qc *queueConsumer) {
	if x.places == nil {
		x.places = map[*queueConsumer]*list.Element{}
	}
	behind := x.standbys.Back()
	for behind != nil && qc.outranks(behind.Value.(*queueConsumer)) {
		behind = behind.Prev()
	}
	if behind == nil {
		x.places[qc], x.owner = x.standbys.PushFront(qc), qc
	} else {
		x.places[qc] = x.standbys.InsertAfter(qc, behind)
	}
}

// outranks heeds priorities even where the policy's dispatch does not, as Classic
// does. A newcomer of the highest priority takes over from its equals.
func (qc *queueConsumer) outranks(other *queueConsumer) bool {
	return qc.c.info.Priority > other.c.info.Priority || qc.c.info.Priority == math.MaxInt8
}

func (x *exclusive) remove(qc *queueConsumer) {
	place, ok := x.places[qc]
	if !ok {
		return
	}
	delete(x.places, qc)
	x.standbys.Remove(place)
	if x.owner = nil; x.standbys.Len() > 0 {
		x.owner = x.standbys.Front().Value.(*queueConsumer)
	}
}

func (x *exclusive) excludes(qc *queueConsumer) bool { return x.owner != nil && x.owner != qc }
