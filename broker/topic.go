package broker

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// The most that a topic retains, whatever its policy says.
const maxRetainedBytes = 64 << 20

// A topic knows its subscriptions, and retains messages for retroactive ones.
type topic struct {
	mu             sync.Mutex
	counters       []*atomic.Uint64 // of the subscriptionChanges that concern it
	changes        uint64           // their sum when subscriberSets was looked up
	subscriberSets []*subscriberSet
	retained       []*sharedBody
	retainedBytes  int64
	requested      *sharedBody // the last message whose sender asked for it to be retained
	requestedRef   *store.Ref  // where the store has that, if it does
}

// candidates returns the subscriptions to d that may want m, each once. The result is
// valid until the next call of candidates or Flush with work. If retain is set, d retains
// m in the same step, so that a new retroactive subscriber gets it exactly once.
func (b *Broker) candidates(work *Deferred, d *destination, m *openwire.Message, retain bool) []*queue {
	tp := &d.topic
	tp.mu.Lock()
	defer tp.mu.Unlock()
	sets := tp.subscriberSetsLocked(&b.subscriptions, d.name)
	if retain {
		b.retainLocked(work, d, m)
	}
	work.forgetSubscribers()
	work.subscribers = collectSubscribers(work.subscribers, sets, m)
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
		b.retainRequestedLocked(work, d, m)
		m = withoutRetainRequest(m)
	}
	if !d.retains() {
		return
	}
	tp.retained = append(tp.retained, b.share(m, 1))
	tp.retainedBytes += int64(m.Size())
	b.trimRetainedLocked(d, d.policy().Retain, work.now())
}

func (b *Broker) forgetRetained(d *destination) {
	d.topic.mu.Lock()
	defer d.topic.mu.Unlock()
	b.trimRetainedLocked(d, policy.Retain{}, 0)
	b.forgetRequestedLocked(d)
}

func (d *destination) retains() bool { return d.policy().Retain != policy.Retain{} }

func (b *Broker) trimRetainedLocked(d *destination, keep policy.Retain, now int64) {
	tp := &d.topic
	for len(tp.retained) > 0 {
		oldest, n := tp.retained[0], len(tp.retained)
		m := oldest.msg
		tooMany := keep.Count > 0 && n > keep.Count || n > b.retainLimit(keep)
		tooLarge := n > 1 && tp.retainedBytes > min(cmp.Or(keep.Bytes, maxRetainedBytes), maxRetainedBytes)
		tooOld := keep.Age > 0 && time.Duration(now-m.BrokerInTime)*time.Millisecond > keep.Age
		if !tooMany && !tooLarge && !tooOld && keep != (policy.Retain{}) {
			return
		}
		tp.retained[0] = nil
		tp.retained = tp.retained[1:]
		tp.retainedBytes -= int64(m.Size())
		oldest.release()
	}
}

// retainLimit returns how many messages a topic may retain with the memory that
// is left. Retained messages must never be what holds producers back.
func (b *Broker) retainLimit(keep policy.Retain) int {
	switch used, limit := b.budget.Memory.Held(), b.settings().Limits.Memory; {
	case budget.Over(used, limit):
		return 0
	case budget.Over(used, limit-limit/10):
		return 1
	case budget.Over(used, limit/2):
		return max(keep.Count, 1)
	}
	return math.MaxInt
}

func (b *Broker) trimRetained(d *destination, now int64) {
	d.topic.mu.Lock()
	defer d.topic.mu.Unlock()
	b.trimRetainedLocked(d, d.policy().Retain, now)
}

// addSubscription makes q receive from its topics. If it is retroactive, it first gets what they
// retain, except from the topics in skip. The result says which topics replayed any message.
func (b *Broker) addSubscription(work *Deferred, q *queue, retroactive bool, skip topicSet) (replayed topicSet) {
	replayed = topicSet{}
	for _, d := range b.retroactiveTopics(q.name, retroactive) {
		d.topic.mu.Lock()
		defer d.topic.mu.Unlock()
		if !skip[d.name] {
			n := b.replayLocked(work, d, q, q.sub.filter.Load())
			replayed[d.name] = n > 0
		}
	}
	b.subscriptions.add(q)
	return replayed
}

type topicSet map[openwire.Destination]bool

// retroactiveTopics returns the topics matching name that replay their retained messages to
// a new consumer. They are sorted, so that concurrent subscribers lock them in the same order.
func (b *Broker) retroactiveTopics(name openwire.Destination, retroactive bool) (topics []*destination) {
	if !retroactive && !b.settings().table.AnyAlwaysRetroactive() {
		return nil
	}
	b.forEachMatching(name, func(d *destination) {
		if d.queue == nil && (retroactive || d.policy().AlwaysRetroactive) {
			topics = append(topics, d)
		}
	})
	return sortedUnique(topics)
}

func sortedUnique(topics []*destination) []*destination {
	slices.SortFunc(topics, func(a, b *destination) int { return cmp.Compare(a.name.String(), b.name.String()) })
	return slices.Compact(topics)
}

// replayLocked gives q what a topic retains and f wants, and returns how many messages that is.
func (b *Broker) replayLocked(work *Deferred, topic *destination, q *queue, f *filter) (n int) {
	b.trimRetainedLocked(topic, topic.policy().Retain, work.now())
	bodies := topic.topic.retained
	if requested := topic.topic.requested; requested != nil {
		isSame := func(s *sharedBody) bool { return s.msg.MessageID == requested.msg.MessageID }
		if i := slices.IndexFunc(bodies, isSame); i >= 0 {
			bodies = slices.Clone(bodies)
			bodies[i] = requested
		} else {
			bodies = slices.Concat([]*sharedBody{requested}, bodies)
		}
	}
	for _, body := range bodies {
		d, m := topic, body.msg
		if q.sub == nil {
			if !b.routesTo(topic, m, q.name) {
				continue
			}
			d, m = q.dest, readdressed(m, q.name)
		}
		if work.expired(m) || !f.wants(b, m) {
			continue
		}
		if q.sub != nil && !q.isAddressee(d.policy().ClientIDFilter, m) {
			continue
		}
		if q.sub == nil {
			d.counters.enqueue(m)
		}
		e := newEntry(q, d, m)
		e.chargeShared(body)
		q.enqueueTransient(work, e)
		n++
	}
	return n
}

// replayMissing replays retained messages to a queue that already receives from the topics. It skips
// a topic of which q still has a message, as a replay would repeat it, or follow it with older ones.
func (b *Broker) replayMissing(work *Deferred, topics []*destination, q *queue, f *filter) {
	if len(topics) == 0 {
		return
	}
	holds, known := q.topicsInBacklog()
	for _, d := range topics {
		if known && !holds[d.name] {
			d.topic.mu.Lock()
			b.replayLocked(work, d, q, f)
			d.topic.mu.Unlock()
		}
	}
}

// topicsInBacklog returns the topics that q's messages came from. It reports false if that would take a read from disk.
func (q *queue) topicsInBacklog() (topics topicSet, known bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	entries := slices.Clone(q.arriving)
	for i := range q.lists {
		if q.lists[i].onDiskTotal() > 0 {
			return nil, false
		}
		for _, s := range q.lists[i].slots {
			if s.entry != nil {
				entries = append(entries, s.entry)
			}
		}
	}
	topics = topicSet{}
	for _, e := range entries {
		if e.msg == nil {
			return nil, false
		}
		if q.sub != nil {
			topics[e.msg.Destination] = true
		} else {
			topics[e.msg.OriginalDestination] = true
		}
	}
	return topics, true
}

// routesTo reports whether a topic sends a copy of m to a queue.
func (b *Broker) routesTo(topic *destination, m *openwire.Message, queue openwire.Destination) bool {
	targets := b.routes().of(topic)
	for _, c := range targets.composites {
		for i, target := range c.Targets {
			if slices.Contains(target.Destination.Members(), queue) && b.selects(c.selectors[i], m) {
				return true
			}
		}
	}
	return slices.ContainsFunc(targets.virtualTopics, func(v *virtualTopic) bool { return v.copies(topic.name.Name, queue) })
}

// replayVirtual gives a queue what the virtual and composite topics that feed it retain,
// if c is retroactive and is the queue's first consumer.
func (b *Broker) replayVirtual(work *Deferred, c *Consumer, name openwire.Destination) {
	d, ok := b.destinations.Load(name)
	if !ok || d.queue.consumerCount.Load() > 0 || !c.info.Retroactive && !b.settings().table.AnyAlwaysRetroactive() {
		return
	}
	var topics []*destination
	for _, v := range b.routes().virtualTopics {
		if !v.feeds(name) {
			continue
		}
		pattern, ok := v.Source(name)
		if !ok {
			pattern = openwire.Topic(v.Pattern)
		}
		for _, topic := range b.retroactiveTopics(pattern, c.info.Retroactive) {
			if v.copies(topic.name.Name, name) {
				topics = append(topics, topic)
			}
		}
	}
	b.routes().byTarget.of(name).Match(name.Name, func(feeder *composite) {
		topics = append(topics, b.retroactiveTopics(feeder.Source, c.info.Retroactive)...)
	})
	b.replayMissing(work, sortedUnique(topics), d.queue, &c.filter)
}
