package broker_test

import (
	"maps"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// A crashModel is what a broker should have stored, kept the obvious way. A
// holder is a queue or a durable subscription. Its values are never changed in place.
type crashModel struct {
	holders   map[string][]int // the numbers of its messages, in order
	selectors map[string]string
	branches  map[openwire.XATransactionID]crashWork
}

// A crashCopy is one message in one holder.
type crashCopy struct {
	holder string
	n      int
}

// crashWork is what a transaction does.
type crashWork struct{ sends, acks []crashCopy }

const (
	crashBusy        = "busy" // a queue whose consumers come and go
	crashIdle        = "idle" // a queue that never has one
	crashDeadLetters = "ActiveMQ.DLQ"
	crashEven        = "n % 2 = 0"
	crashOdd         = "n % 2 = 1"
)

var (
	crashQueues = []string{crashBusy, crashIdle, crashDeadLetters}
	// crashTopics gives what each durable subscription is to.
	crashTopics = map[string]string{"all": "prices.>", "eu": "prices.eu"}
)

func newCrashModel() crashModel {
	return crashModel{map[string][]int{}, map[string]string{}, map[openwire.XATransactionID]crashWork{}}
}

func (m crashModel) clone() crashModel {
	return crashModel{maps.Clone(m.holders), maps.Clone(m.selectors), maps.Clone(m.branches)}
}

// route returns the copies that a message makes now.
func (m crashModel) route(to openwire.Destination, n int) (copies []crashCopy) {
	if to.IsQueue() {
		return []crashCopy{{to.Name, n}}
	}
	for name, selector := range m.selectors {
		if (name == "all" || crashTopics[name] == to.Name) && selector != []string{crashOdd, crashEven}[n%2] {
			copies = append(copies, crashCopy{name, n})
		}
	}
	return copies
}

func (m crashModel) add(copies ...crashCopy) {
	for _, c := range copies {
		m.holders[c.holder] = append(slices.Clip(m.holders[c.holder]), c.n)
	}
}

func (m crashModel) remove(copies ...crashCopy) {
	for _, c := range copies {
		m.holders[c.holder] = slices.DeleteFunc(slices.Clone(m.holders[c.holder]), func(n int) bool { return n == c.n })
		if len(m.holders[c.holder]) == 0 {
			delete(m.holders, c.holder)
		}
	}
}

func (m crashModel) unsubscribe(name string) {
	delete(m.selectors, name)
	delete(m.holders, name)
	others := func(copies []crashCopy) []crashCopy {
		return slices.DeleteFunc(slices.Clone(copies), func(c crashCopy) bool { return c.holder == name })
	}
	for xid, pending := range m.branches {
		m.branches[xid] = crashWork{others(pending.sends), others(pending.acks)}
	}
}

// A crashView is all that clients can learn of a recovered broker.
type crashView struct {
	Selectors map[string]string
	Prepared  []openwire.XATransactionID
	Waiting   map[string][]int // in order
	// Freed comes as the prepared branches are committed and rolled back by turns, sorted.
	Freed map[string][]int
}

func crashSorted(xids []openwire.XATransactionID) []openwire.XATransactionID {
	return slices.SortedFunc(slices.Values(xids), func(a, b openwire.XATransactionID) int {
		return slices.Compare([]byte(a.GlobalID), []byte(b.GlobalID))
	})
}

func (m crashModel) view() crashView {
	waiting, freed := m.clone(), newCrashModel()
	prepared := crashSorted(slices.Collect(maps.Keys(m.branches)))
	for i, xid := range prepared {
		pending := m.branches[xid]
		if waiting.remove(pending.acks...); i%2 == 0 {
			freed.add(pending.sends...)
		} else {
			freed.add(pending.acks...)
		}
	}
	for _, numbers := range freed.holders {
		slices.Sort(numbers)
	}
	return crashView{m.selectors, prepared, waiting.holders, freed.holders}
}
