package broker

import (
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// An index costs a few scans to build and dies with any change of
// subscriptions, so only a readership that is large and has lasted gets one.
const (
	indexedReadership = 16
	scansBeforeIndex  = 8
)

// A readership is the subscriptions that hear a topic. What it points to is
// never changed, so a copy needs no lock.
type readership struct {
	all   []*queue
	scans int
	index *readershipIndex
}

// A readershipIndex files subscriptions by the value that their selector, which
// is theirs for life, demands of a message.
type readershipIndex struct {
	rest    []*queue // demand none
	byValue map[string]map[uint64][]*queue
}

// used counts one more use, and builds the index when that is due.
func (r *readership) used() {
	if r.scans++; r.scans != scansBeforeIndex || len(r.all) < indexedReadership {
		return
	}
	index := &readershipIndex{byValue: map[string]map[uint64][]*queue{}}
	for _, q := range r.all {
		identifier, hash, ok := q.sub.filter.Load().selector.Equality()
		if !ok {
			index.rest = append(index.rest, q)
			continue
		}
		if index.byValue[identifier] == nil {
			index.byValue[identifier] = map[uint64][]*queue{}
		}
		index.byValue[identifier][hash] = append(index.byValue[identifier][hash], q)
	}
	if len(index.byValue) > 0 {
		r.index = index
	}
}

// candidates calls visit with groups of subscriptions, among which is each that wants m, once.
func (r readership) candidates(m *openwire.Message, visit func([]*queue)) {
	if r.index == nil {
		visit(r.all)
		return
	}
	visit(r.index.rest)
	for identifier, byHash := range r.index.byValue {
		if hash, present := selector.Hash(m, identifier); present {
			visit(byHash[hash])
		}
	}
}
