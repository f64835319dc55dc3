package trouble

import (
	"maps"

	"github.com/amqd/amqd/openwire"
)

// mostCounted bounds the destinations in Counts, since not every name that is subscribed to is ever deleted.
const mostCounted = 100_000

// Counts says how often each existing destination has had slow consumers, dead letters and
// sends without space since the broker started. It leaves out temporary destinations.
type Counts map[openwire.Destination]map[Cause]int64

// A Cause is a kind of trouble with one of its reasons.
type Cause struct {
	Kind   Kind
	Reason string
}

func (c Counts) add(e Event) {
	name := e.Destination
	if c[name] == nil {
		if name.IsTemporary() || len(c) >= mostCounted {
			return
		}
		c[name] = map[Cause]int64{}
	}
	c[name][Cause{e.Kind, e.Reason}]++
}

// Counts returns a copy of the counts.
func (l *Listener) Counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts := maps.Clone(l.counts)
	for name, byCause := range counts {
		counts[name] = maps.Clone(byCause)
	}
	return counts
}

func (l *Listener) count(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.add(e)
}

func (l *Listener) forgetCounts(name openwire.Destination) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.counts, name)
}
