package broker

import (
	"cmp"
	"context"
	"math"
	"sort"
	"time"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// clockSlack is how far out of order the times in a history may be, as after a correction of the clock.
const clockSlack = time.Minute

// A PastSelection chooses among the messages that have left. The zero value chooses all.
type PastSelection struct {
	Selector *selector.Selector
	// Since and Until bound the time when a message left, unless they are zero. Until itself is included.
	Since, Until time.Time
}

func (s PastSelection) includes(end history.Step) bool {
	return (s.Since.IsZero() || end.At >= s.Since.UnixMilli()) && (s.Until.IsZero() || end.At <= s.Until.UnixMilli())
}

// A pastMessage is one that was read from a history.
type pastMessage struct {
	store.Item // its Message is as a consumer saw it
	end        history.Step
}

func wholeQueue(id store.QueueID) store.Range {
	return store.Range{Queue: id, Priorities: store.AllPriorities, UpTo: math.MaxInt64}
}

// pastRefs selects the refs of a history's messages beyond a number.
func pastRefs(h store.QueueState, after uint64) store.Range {
	return store.Range{Queue: h.ID, Priorities: 1 << store.PastPriority, After: after, UpTo: h.DeliveryMark, RefsOnly: true}
}

// eachStored shows visit the messages in a span, until it returns false. It reads them in bounded batches, so visit may wait.
func (b *Broker) eachStored(ctx context.Context, from *store.Store, span store.Range, visit func(store.Item) bool) (damage error) {
	for more := true; more && span.After < span.UpTo; {
		if err := b.Operator().interrupted(ctx); err != nil {
			return err
		}
		filter := skimFilter{b: b, through: span.UpTo}
		span.Filter = &filter
		var items []store.Item
		err := from.Scan(span, func(it store.Item) bool {
			items = append(items, it)
			return true
		})
		filter.decoding.Release()
		if exceptSkipped(err) != nil {
			return err
		}
		damage = cmp.Or(damage, err)
		b.budget.Memory.Borrow(int64(filter.bytes))
		for i := 0; more && i < len(items); i++ {
			more = visit(items[i])
		}
		b.budget.Memory.Return(int64(filter.bytes))
		span.After = filter.through
	}
	return damage
}

// eachPast shows visit the chosen messages of a history, in the order in which they left, until it returns false.
// It returns a *store.SkippedError if some could not be read.
func (b *Broker) eachPast(ctx context.Context, h store.QueueState, which PastSelection, visit func(pastMessage) bool) (damage error) {
	rest, err := b.spanOf(h, which)
	query, more := history.NewQuery(which.Selector), true
	for err == nil && more && rest.After < rest.UpTo {
		var span store.Range
		span, err = b.narrow(rest, query)
		rest.After = span.UpTo
		if err != nil || span.Only != nil && len(span.Only) == 0 {
			continue
		}
		damage = cmp.Or(b.eachStored(ctx, b.storage.Store, span, func(it store.Item) bool {
			past := b.loadPast(h.Destination, it)
			if which.includes(past.end) && b.selects(which.Selector, b.routes().consumerView(past.Message)) {
				more = visit(past)
			}
			return more
		}), damage)
		err = exceptSkipped(damage)
	}
	return cmp.Or(err, damage)
}

func (b *Broker) loadPast(of openwire.Destination, it store.Item) pastMessage {
	it.Message = withoutJobProperties(b.copyFor(it.Message, of))
	it.Message.RedeliveryCounter = max(it.Message.RedeliveryCounter, it.Ref.Redeliveries)
	return pastMessage{it, history.Trail(it.Ref.Trail).Last()}
}

// withoutJobProperties returns m, or its copy if it is a job.
func withoutJobProperties(m *openwire.Message) *openwire.Message {
	_, repeats := m.Lookup(propertyRepeatsLeft)
	_, direct := m.Lookup(propertyDirect)
	if !repeats && !direct {
		return m
	}
	shown, err := Job{stored: m}.Message()
	if err != nil {
		return m
	}
	shown.Persistent = !firesNonPersistent(m)
	return shown
}

// spanOf returns the numbers of the messages that may have left within the chosen times.
func (b *Broker) spanOf(h store.QueueState, which PastSelection) (span store.Range, err error) {
	// firstAfter returns the first message beyond a number, and when it left.
	firstAfter := func(after uint64) (number uint64, left int64) {
		number, left = h.DeliveryMark+1, math.MaxInt64
		err = cmp.Or(err, exceptSkipped(b.storage.Store.Scan(pastRefs(h, after), func(it store.Item) bool {
			number, left = it.Ref.Sequence, history.Trail(it.Ref.Trail).Last().At
			return false
		})))
		return number, left
	}
	first, _ := firstAfter(0)
	lastBefore := func(t time.Time) uint64 {
		return first - 1 + uint64(sort.Search(int(h.DeliveryMark+1-first), func(i int) bool {
			_, left := firstAfter(first - 1 + uint64(i))
			return left >= t.UnixMilli()
		}))
	}
	span = store.Range{Queue: h.ID, Priorities: 1 << store.PastPriority, After: first - 1, UpTo: h.DeliveryMark}
	if !which.Since.IsZero() {
		span.After = lastBefore(which.Since.Add(-clockSlack))
	}
	return span, err
}
