package broker

import (
	"cmp"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// listen lets q hear its topics, after what they retain if it is owed that. The
// topics in skip give none. It returns those that gave any.
func (b *Broker) listen(work *Deferred, q *queue, retroactive bool, skip topicSet) (replayed topicSet) {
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

// retroactiveTopics returns those of a name's topics that owe a consumer what they
// retain. They are in one order, as another subscriber may be locking the same.
func (b *Broker) retroactiveTopics(name openwire.Destination, retroactive bool) (topics []*destination) {
	if !retroactive && !b.rules.alwaysRetroactive {
		return nil
	}
	b.existing(name, func(d *destination) {
		if d.queue == nil && (retroactive || d.policy.AlwaysRetroactive) {
			topics = append(topics, d)
		}
	})
	return distinct(topics)
}

func distinct(topics []*destination) []*destination {
	slices.SortFunc(topics, func(a, b *destination) int { return cmp.Compare(a.name.String(), b.name.String()) })
	return slices.Compact(topics)
}

// replayLocked gives q what a topic retains and f wants, and returns how many messages that is.
func (b *Broker) replayLocked(work *Deferred, topic *destination, q *queue, f *filter) (n int) {
	b.trimRetainedLocked(topic, topic.policy.Retain, work.now())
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
			if !b.passesOn(topic, m, q.name) {
				continue
			}
			d, m = q.dest, readdressed(m, q.name)
		}
		if work.expired(m) || !f.wants(b, m) || q.sub != nil && !q.isAddressee(d.policy.ClientIDFilter, m) {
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

// replayMissing is for a queue that hears the topics already. A topic of which it
// still holds a message gives none, as that would repeat it, or follow it with older ones.
func (b *Broker) replayMissing(work *Deferred, topics []*destination, q *queue, f *filter) {
	if len(topics) == 0 {
		return
	}
	holds, known := q.topicsHeld()
	for _, d := range topics {
		if known && !holds[d.name] {
			d.topic.mu.Lock()
			b.replayLocked(work, d, q, f)
			d.topic.mu.Unlock()
		}
	}
}

// topicsHeld returns the topics that q's messages came by. It reports false if only the disk could tell.
func (q *queue) topicsHeld() (topics topicSet, known bool) {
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

// passesOn reports whether a topic sends a copy of m to a queue.
func (b *Broker) passesOn(topic *destination, m *openwire.Message, queue openwire.Destination) bool {
	for _, c := range topic.targets.composites {
		for i, target := range c.Targets {
			if slices.Contains(target.Destination.Members(), queue) && b.selects(c.selectors[i], m) {
				return true
			}
		}
	}
	return slices.ContainsFunc(topic.targets.virtualTopics, func(v *virtualTopic) bool { return v.copies(topic.name.Name, queue) })
}

// replayVirtual gives a queue what its virtual and composite topics retain, if c is owed that and is its first consumer.
func (b *Broker) replayVirtual(work *Deferred, c *Consumer, name openwire.Destination) {
	d, ok := b.destinations.Load(name)
	if !ok || d.queue.consumerCount.Load() > 0 || !c.info.Retroactive && !b.rules.alwaysRetroactive {
		return
	}
	var topics []*destination
	for _, v := range b.routes.virtualTopics {
		if !v.feeds(name) {
			continue
		}
		pattern, ok := v.source(name)
		if !ok {
			pattern = openwire.Topic(v.Pattern)
		}
		for _, topic := range b.retroactiveTopics(pattern, c.info.Retroactive) {
			if v.copies(topic.name.Name, name) {
				topics = append(topics, topic)
			}
		}
	}
	b.routes.byTarget.of(name).Match(name.Name, func(feeder *composite) {
		topics = append(topics, b.retroactiveTopics(feeder.Source, c.info.Retroactive)...)
	})
	b.replayMissing(work, distinct(topics), d.queue, &c.filter)
}
