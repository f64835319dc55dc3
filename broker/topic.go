package broker

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/openwire"
)

// The most that a topic retains, whatever its policy says.
const maxRetainedBytes = 64 << 20

// A topic knows its subscriptions, and retains messages for retroactive ones.
type topic struct {
	mu            sync.Mutex
	generation    uint64 // of the subscriptions, when the readerships were looked up
	readerships   []*readership
	retained      []*sharedBody
	retainedBytes int64
}

// candidates returns the subscriptions to d that may want m, each once. The
// result is valid until t's next call of candidates or Flush. If asked, d retains
// m in the same step, so that a new retroactive subscriber gets it exactly once.
func (b *Broker) candidates(t *Turn, d *destination, m *openwire.Message, retain bool) []*queue {
	tp := &d.topic
	tp.mu.Lock()
	defer tp.mu.Unlock()
	if generation := b.subscriptions.generation.Load(); generation != tp.generation {
		clear(tp.readerships)
		tp.generation, tp.readerships = generation, b.subscriptions.appendMatching(tp.readerships[:0], d.name)
	}
	if retain && d.retains() {
		b.retainLocked(t, d, m)
	}
	t.forgetSubscribers()
	t.subscribers = gather(t.subscribers, tp.readerships, m)
	return t.subscribers
}

// retain keeps m for the retroactive subscribers that d will have.
func (b *Broker) retain(t *Turn, d *destination, m *openwire.Message) {
	d.topic.mu.Lock()
	defer d.topic.mu.Unlock()
	b.retainLocked(t, d, m)
}

func (b *Broker) retainLocked(t *Turn, d *destination, m *openwire.Message) {
	tp := &d.topic
	tp.retained = append(tp.retained, b.share(m, 1))
	tp.retainedBytes += int64(m.Size())
	b.trimRetainedLocked(d, d.policy.Retain, t.now())
}

func (d *destination) retains() bool { return d.policy.Retain != Retain{} }

func (b *Broker) trimRetainedLocked(d *destination, keep Retain, now int64) {
	tp := &d.topic
	for len(tp.retained) > 0 {
		oldest, n := tp.retained[0], len(tp.retained)
		m := oldest.msg
		tooMany := keep.Count > 0 && n > keep.Count || n > b.affordable(keep)
		tooLarge := n > 1 && tp.retainedBytes > min(cmp.Or(keep.Bytes, maxRetainedBytes), maxRetainedBytes)
		tooOld := keep.Age > 0 && time.Duration(now-m.BrokerInTime)*time.Millisecond > keep.Age
		if !tooMany && !tooLarge && !tooOld && keep != (Retain{}) {
			return
		}
		tp.retained[0], tp.retained = nil, tp.retained[1:]
		tp.retainedBytes -= int64(m.Size())
		oldest.release()
	}
}

// affordable returns how many messages a topic may retain with the memory that
// is left. Retained messages must never be what holds producers back.
func (b *Broker) affordable(keep Retain) int {
	switch used, limit := b.budget.Memory.Held(), b.opts.Limits.Memory; {
	case budget.Over(used, limit):
		return 0
	case budget.Over(used, limit-limit/10):
		return 1
	case budget.Over(used, limit/2):
		return max(keep.Count, 1)
	}
	return math.MaxInt
}

func (b *Broker) trimRetained(d *destination, keep Retain, now int64) {
	d.topic.mu.Lock()
	defer d.topic.mu.Unlock()
	b.trimRetainedLocked(d, keep, now)
}

// listen lets q hear its topics, after what they retain if it is owed that.
func (b *Broker) listen(t *Turn, q *queue, retroactive bool) {
	var sources []*destination
	if b.rules.retention {
		b.existing(q.name, func(d *destination) {
			if d.queue == nil && d.retains() && (retroactive || d.policy.AlwaysRetroactive) {
				sources = append(sources, d)
			}
		})
	}
	// In one order, as another subscriber may be locking the same topics.
	slices.SortFunc(sources, func(a, b *destination) int { return cmp.Compare(a.name.String(), b.name.String()) })
	for _, d := range slices.Compact(sources) {
		d.topic.mu.Lock()
		defer d.topic.mu.Unlock()
		b.trimRetainedLocked(d, d.policy.Retain, t.now())
		for _, body := range d.topic.retained {
			if !t.expired(body.msg) && q.sub.filter.Load().wants(b, body.msg) {
				e := newEntry(q, d, body.msg)
				e.chargeShared(body)
				q.enqueueTransient(t, e)
			}
		}
	}
	b.subscriptions.add(q)
}
