package broker

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/openwire"
)

// The most that a topic retains, whatever its policy says.
const maxRetainedBytes = 64 << 20

// A topic knows its subscriptions, and retains messages for retroactive ones.
type topic struct {
	mu             sync.Mutex
	generation     uint64 // of the subscriptions, when the readerships were looked up
	subscriberSets []*subscriberSet
	retained       []*sharedBody
	retainedBytes  int64
	requested      *sharedBody // the last message whose sender asked for it to be retained
}

// candidates returns the subscriptions to d that may want m, each once. The
// result is valid until t's next call of candidates or Flush. If asked, d retains
// m in the same step, so that a new retroactive subscriber gets it exactly once.
func (b *Broker) candidates(work *Deferred, d *destination, m *openwire.Message, retain bool) []*queue {
	tp := &d.topic
	tp.mu.Lock()
	defer tp.mu.Unlock()
	if generation := b.subscriptions.generation.Load(); generation != tp.generation {
		clear(tp.subscriberSets)
		tp.generation, tp.subscriberSets = generation, b.subscriptions.appendMatching(tp.subscriberSets[:0], d.name)
	}
	if retain {
		b.retainLocked(work, d, m)
	}
	work.forgetSubscribers()
	work.subscribers = gather(work.subscribers, tp.subscriberSets, m)
	return work.subscribers
}

// retain keeps m for the retroactive subscribers that d will have.
func (b *Broker) retain(work *Deferred, d *destination, m *openwire.Message) {
	d.topic.mu.Lock()
	defer d.topic.mu.Unlock()
	b.retainLocked(work, d, m)
}

func (b *Broker) retainLocked(work *Deferred, d *destination, m *openwire.Message) {
	tp := &d.topic
	if asksToBeRetained(m) {
		b.retainRequestedLocked(d, m)
		m = withoutRetainRequest(m)
	}
	if !d.retains() {
		return
	}
	tp.retained = append(tp.retained, b.share(m, 1))
	tp.retainedBytes += int64(m.Size())
	b.trimRetainedLocked(d, d.policy.Retain, work.now())
}

// A sender sets retainProperty to have any topic retain its message, which retroactive subscribers get with retainedProperty.
const (
	retainProperty   = "ActiveMQ.Retain"
	retainedProperty = "ActiveMQ.Retained"
)

func asksToBeRetained(m *openwire.Message) bool {
	value, ok := m.Lookup(retainProperty)
	return ok && strings.EqualFold(fmt.Sprint(value.Any()), "true")
}

func withoutRetainRequest(m *openwire.Message) *openwire.Message {
	if !asksToBeRetained(m) {
		return m
	}
	plain, err := withProperties(m, nil, retainProperty)
	if err != nil {
		return m // its subscribers will find the properties as unreadable
	}
	return plain
}

// retainRequestedLocked replaces the last such message. One without a body only clears it.
func (b *Broker) retainRequestedLocked(d *destination, m *openwire.Message) {
	tp := &d.topic
	tp.requested.release()
	tp.requested = nil
	// No setting bounds how many topics keep one, so together they leave half of the memory free.
	if len(m.Content) == 0 || budget.Over(b.budget.Memory.Held()+memorySize(m), b.opts.Limits.Memory/2) {
		return
	}
	if kept, err := withProperties(m, map[string]any{retainedProperty: true}, retainProperty); err == nil {
		tp.requested = b.share(kept, 1)
	}
}

func (b *Broker) forgetRetained(d *destination) {
	d.topic.mu.Lock()
	defer d.topic.mu.Unlock()
	b.trimRetainedLocked(d, Retain{}, 0)
	d.topic.requested.release()
	d.topic.requested = nil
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
