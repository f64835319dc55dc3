package broker

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// seenBytes is the memory that it takes to remember one copied message.
const seenBytes = 40

// A backlogCopy gives a new durable subscription the persistent messages that others
// still hold. Each copy keeps the sequence of its original, which puts it in order
// among the copies from other subscriptions, and before all that arrives meanwhile.
type backlogCopy struct {
	to     *queue
	seen   map[store.Fingerprint]bool
	topics topicSet // of the messages in seen
	copies []*entry // read, and not yet written
}

// beginWithBacklog saves a new retroactive subscription and lets it listen. A topic
// gives what it retains only if no other subscription has any of its messages.
func (b *Broker) beginWithBacklog(work *Deferred, q *queue) error {
	c := &backlogCopy{to: q, seen: map[store.Fingerprint]bool{}, topics: topicSet{}}
	defer func() { b.budget.Memory.AddTables(-seenBytes * int64(len(c.seen))) }()
	provisional := b.hasOverflows() && len(c.sources()) > 0
	if provisional {
		// A start deletes an open transaction's queue, so a crash leaves no subscription with half of the messages.
		var batch store.Batch
		batch.PutQueue(store.Queue{ID: q.id, Kind: store.KindTransaction})
		b.write(&batch, nil)
	} else {
		q.save()
	}
	defer q.suspendSweeps()() // one would find copies in the store before the queue counts them
	first := b.next()
	if err := c.copy(work, 0, first, nil); err != nil {
		return err
	}
	second := b.next()
	replayed := b.listen(work, q, true, c.topics)
	if err := c.copy(work, first, second, replayed); err != nil {
		return err
	}
	if provisional {
		q.save()
	}
	return nil
}

// sources returns the other durable subscriptions that may hold messages of the same topics.
func (c *backlogCopy) sources() []*queue {
	var subscriberSets []*subscriberSet
	s := &c.to.b.subscriptions
	s.mu.RLock()
	for _, pattern := range c.to.sub.topics {
		s.tries.of(pattern).Overlapping(pattern.Name, func(set *subscriberSet) { subscriberSets = append(subscriberSets, set) })
	}
	s.mu.RUnlock()
	return slices.DeleteFunc(gather(nil, subscriberSets, nil), func(q *queue) bool { return q == c.to || q.sub.durable == nil || q.isEmpty() })
}

// copy takes the messages in (after, upTo], but for those of the topics in skip.
func (c *backlogCopy) copy(work *Deferred, after, upTo uint64, skip topicSet) error {
	b := c.to.b
	sources := c.sources()
	if len(sources) == 0 {
		return nil
	}
	if err := work.wait(func(done Reply) { b.sync(work, done) }); err != nil { // for sends on their way to the disk
		return err
	}
	visit := func(e *entry) {
		wasRetained := e.q.stored && e.tier != inStore // a topic gives those itself
		if !wasRetained && !skip[e.msg.Destination] && c.wants(work, e.msg) {
			c.add(e)
		}
	}
	for _, q := range sources {
		for i := range q.lists {
			if err := q.walkList(&q.lists[i], nil, after, upTo, visit, func() error { return c.write(work) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *backlogCopy) wants(work *Deferred, m *openwire.Message) bool {
	hears := func(pattern openwire.Destination) bool { return wildcard.Match(pattern.Name, m.Destination.Name) }
	return m.Persistent && !work.expired(m) && slices.ContainsFunc(c.to.sub.topics, hears) && c.to.takes(c.to.b.rules.policy(m.Destination), m)
}

func (c *backlogCopy) add(original *entry) {
	b, m := c.to.b, *original.msg
	id := fingerprint(&m, m.Destination)
	if c.seen[id] {
		return
	}
	c.seen[id], c.topics[m.Destination] = true, true
	b.budget.Memory.AddTables(seenBytes)
	// The original's body may go at any moment, so the copy has its own, which this sequence names.
	m.MessageID.BrokerSequenceID, m.RedeliveryCounter = int64(b.next()), 0
	e := newEntry(c.to, original.dest, &m)
	e.seq = original.seq
	c.copies = append(c.copies, e)
}

// write puts the copies that have been read into the subscription.
func (c *backlogCopy) write(work *Deferred) error {
	q, b, copies := c.to, c.to.b, c.copies
	c.copies = nil
	if len(copies) == 0 {
		return nil
	}
	if q.stored {
		if err := c.store(work, copies); err != nil {
			return err
		}
	} else if b.budget.Memory.Full() {
		return fmt.Errorf("%w: the memory limit of %s has no room for the messages that it is owed", ErrNoSpace, humanize.IBytes(uint64(b.opts.Limits.Memory)))
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range copies {
		q.insertLocked(e)
	}
	return nil
}

func (c *backlogCopy) store(work *Deferred, copies []*entry) error {
	b := c.to.b
	if b.budget.Store.AtLimit() {
		return fmt.Errorf("%w: the store limit of %s has no room for the messages that it is owed", ErrNoSpace, humanize.IBytes(uint64(b.opts.Limits.Store)))
	}
	var batch store.Batch
	for i, e := range copies {
		setTiers(copies[i:i+1], e.msg)
		batch.Add(e.msg, e.ref())
	}
	size := int64(batch.Len() + len(copies)*store.RefBytes)
	if err := b.budget.Store.Reserve(size); err != nil {
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	defer b.budget.Store.Settle(size)
	return work.wait(func(done Reply) { b.write(&batch, done) })
}

func (q *queue) suspendSweeps() (resume func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.deadlines.sweeping = true
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		next := q.deadlines.next
		q.deadlines.sweeping, q.deadlines.next = false, 0
		q.watchDeadlineLocked(next)
	}
}

// insertLocked adds an entry that has its sequence already, to a queue that has no consumer yet.
func (q *queue) insertLocked(e *entry) {
	l := q.listOf(e)
	if l.onDiskTotal() == 0 {
		l.loadedThrough = max(l.loadedThrough, e.seq)
	}
	l.newest, q.tail = max(l.newest, e.seq), max(q.tail, e.seq)
	q.waiting++
	q.enqueued++
	if e.tier == inStore {
		q.bytes[inStore].Add(int64(e.weight))
		l.loadedThrough = min(l.loadedThrough, e.seq-1)
		l.addOnDisk(e)
		q.pager.unloads++
	} else {
		e.charge()
		q.admitLocked(l, e)
	}
	q.watchDeadlineLocked(e.deadline)
}
