package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

var errDurableRejected = errors.New("Durable Consumers are not allowed") //nolint:staticcheck // Classic's text

type durableKey struct{ clientID, name string }

// durable is what lets a subscription outlive its consumer.
type durable struct {
	durableKey
	selector string
	noLocal  bool

	// Broker.mu guards these.
	active  bool
	sharers int  // its consumers, if they share it
	opened  bool // it has been active since the broker started
	// These are in epoch milliseconds. The time in which the broker was down
	// must not count against a subscriber, so none before recoveredAt does.
	offlineSince, recoveredAt int64

	// queue.mu guards these.
	trimming  bool // its oldest notifications are being deleted
	acksEarly bool // its last subscriber that acknowledged anything was not in DUPS_OK_ACKNOWLEDGE mode
}

func (s *subscription) describe(record *store.Queue) {
	d := s.durable
	record.Kind = store.KindSubscription
	record.ClientID, record.SubscriptionName = d.clientID, d.name
	record.Selector, record.NoLocal = d.selector, d.noLocal
}

// subscribesAs reports whether q, a durable subscription, is the one that is asked for.
// A composite has several spellings, as "a,b" and "a,topic://b", so its members decide.
func (q *queue) subscribesAs(topic openwire.Destination, asked *durable) bool {
	d := q.sub.durable
	return slices.Equal(q.name.Members(), topic.Members()) && d.selector == asked.selector && d.noLocal == asked.noLocal
}

// subscribeDurably attaches c to its subscription. One with another topic,
// selector or noLocal is replaced, and its messages are lost, as JMS requires.
func (b *Broker) subscribeDurably(work *Deferred, c *Consumer) error {
	q, isNew, err := b.activate(work, c)
	if err != nil {
		return err
	}
	c.subscriptionQueue = q
	// A bridge's subscription stands for many, some of which have had those messages.
	catchesUp := c.info.Retroactive && !c.conn.IsBroker()
	switch {
	case isNew && catchesUp:
		if err := b.beginWithBacklog(work, q); err != nil {
			c.subscriptionQueue = nil
			b.mu.Lock()
			defer b.mu.Unlock()
			b.unsubscribeLocked(work, q)
			return fmt.Errorf("create durable subscription %q: %w", c.info.SubscriptionName, err)
		}
	case isNew:
		q.save()
		b.addSubscription(work, q, c.info.Retroactive, nil)
	case catchesUp:
		b.replayMissing(work, b.retroactiveTopics(q.name, true), q, q.sub.filter.Load())
	}
	q.attach(work, c)
	return nil
}

// activate returns c's subscription, which nobody else can then open or delete.
func (b *Broker) activate(work *Deferred, c *Consumer) (q *queue, isNew bool, err error) {
	info := c.info
	key := durableKey{c.conn.subscriptionOwner(c.opts.Global), info.SubscriptionName}
	asked := &durable{durableKey: key, selector: strings.TrimSpace(info.Selector), noLocal: info.NoLocal}
	if openwire.IsAdvisory(info.Destination) || info.Destination.IsTemporary() {
		return nil, false, fmt.Errorf("%w: %s cannot have a durable subscription", ErrInvalidDestination, info.Destination)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	q = b.durables[key]
	if q != nil && q.sub.durable.sharers > 0 && c.opts.SharedName != "" {
		if !q.subscribesAs(info.Destination, asked) {
			return nil, false, errSharedDiffers(key.name)
		}
		q.sub.durable.sharers++
		return q, false, nil
	}
	if q != nil {
		if q.sub.durable.active {
			//nolint:staticcheck // Classic's text, which applications look for
			err := fmt.Errorf("Durable consumer is in use for client: %s and subscriptionName: %s", key.clientID, key.name)
			return nil, false, refusal{ErrSubscriptionInUse, err}
		}
		if !q.subscribesAs(info.Destination, asked) {
			if err := c.conn.mayUnsubscribe(q); err != nil {
				return nil, false, err
			}
			b.auditUnsubscribe(c.conn, q)
			b.unsubscribeLocked(work, q)
			q = nil
		}
	}

	f := new(c.filter) // a copy, which does not keep the consumer alive
	isNew = q == nil
	if isNew {
		recordBytes := len(info.Destination.Name) + len(key.clientID) + len(key.name) + len(asked.selector)
		if err := b.admitRecordLocked(recordBytes); err != nil {
			return nil, false, fmt.Errorf("create durable subscription %q: %w", key.name, err)
		}
		q = b.newSubscription(store.QueueID(b.next()), info.Destination, f, asked)
		b.addDurableLocked(q)
	}
	q.sub.filter.Store(f)
	q.sub.durable.active = true
	q.sub.durable.opened = true
	if c.opts.SharedName != "" {
		q.sub.durable.sharers = 1
	}
	if isNew {
		b.audit(c.conn, AuditRecord{Action: "subscribe", Object: key.auditName()})
	} else {
		b.setOfflineSinceLocked(q, 0)
	}
	return q, isNew, nil
}

func (b *Broker) addDurableLocked(q *queue) {
	key := q.sub.durable.durableKey
	b.durables[key] = q
	if b.durablesOf[key.clientID] == nil {
		b.durablesOf[key.clientID] = map[*queue]struct{}{}
	}
	b.durablesOf[key.clientID][q] = struct{}{}
}

func (b *Broker) deactivate(q *queue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	q.sub.durable.sharers = max(q.sub.durable.sharers-1, 0)
	if q.sub.durable.sharers > 0 {
		return
	}
	q.sub.durable.active = false
	b.setOfflineSinceLocked(q, time.Now().UnixMilli())
	q.sub.filter.Store(b.offlineFilter(q.sub.filter.Load()))
}

// setOfflineSinceLocked notes when a durable subscription went offline, or with zero that it is online.
// The time is not stored while a node of the group could not read it.
func (b *Broker) setOfflineSinceLocked(q *queue, millis int64) {
	q.sub.durable.offlineSince = millis
	if !q.stored || millis != 0 && b.storage.Committer.Writable() < store.FormatMoves {
		return
	}
	record := store.Queue{ID: q.id, Destination: q.name, OfflineSince: millis}
	q.sub.describe(&record)
	batch := store.Batch{Lazy: true}
	batch.PutQueue(record)
	b.write(&batch, nil)
}

// offlineFilter returns what a durable subscription with the filter f collects while it is offline.
func (b *Broker) offlineFilter(f *filter) *filter {
	if !b.settings().OfflinePersistentOnly {
		return f
	}
	offline := *f
	offline.accept = func(m *openwire.Message) bool { return m.Persistent && f.admits(m) }
	return &offline
}

// Unsubscribe deletes one of the client's durable subscriptions, with its messages.
func (c *Connection) Unsubscribe(name string) error { return c.unsubscribe(name, false) }

// UnsubscribeGlobal is Unsubscribe for a shared subscription that belongs to no client id.
func (c *Connection) UnsubscribeGlobal(name string) error { return c.unsubscribe(name, true) }

func (c *Connection) unsubscribe(name string, global bool) error {
	return c.do(func(work *Deferred) error {
		c.b.mu.Lock()
		defer c.b.mu.Unlock()
		q, err := c.durableLocked(name, global)
		if err != nil {
			return err
		}
		if q.sub.durable.active {
			return refusal{ErrSubscriptionInUse, fmt.Errorf("durable subscription %q is in use: close its consumer first", name)}
		}
		if err := c.mayUnsubscribe(q); err != nil {
			return err
		}
		c.b.auditUnsubscribe(c, q)
		c.b.unsubscribeLocked(work, q)
		return nil
	})
}

// mayUnsubscribe keeps a user who takes another's client id from destroying what it may not read.
func (c *Connection) mayUnsubscribe(q *queue) error {
	for _, topic := range q.sub.topics {
		if err := c.check(policy.Read, topic); err != nil {
			return c.deny("unsubscribe", q.sub.durable.auditName(), err)
		}
	}
	return nil
}

func (b *Broker) unsubscribeLocked(work *Deferred, q *queue) {
	d := q.sub.durable
	delete(b.durables, d.durableKey)
	delete(b.durablesOf[d.clientID], q)
	if len(b.durablesOf[d.clientID]) == 0 {
		delete(b.durablesOf, d.clientID)
	}
	b.subscriptions.remove(q)
	q.drop(work)
	info := &openwire.RemoveSubscriptionInfo{ClientID: d.clientID, SubscriptionName: d.name}
	if c := b.clientIDs[d.clientID]; c != nil {
		info.ConnectionID = c.info.ConnectionID
	}
	b.emit(work, UnsubscribedEvent{Info: info, Destination: q.name})
}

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

// beginWithBacklog saves and starts a new retroactive subscription, with a backlogCopy. A topic
// replays what it retains only if no other subscription has any of its messages.
func (b *Broker) beginWithBacklog(work *Deferred, q *queue) error {
	c := &backlogCopy{to: q, seen: map[store.Fingerprint]bool{}, topics: topicSet{}}
	defer func() { b.budget.Memory.AddTables(-seenBytes * int64(len(c.seen))) }()
	provisional := b.supportsOverflow() && len(c.sources()) > 0
	if provisional {
		// Store it as an open transaction's queue for now. Recovery deletes those, so a
		// crash leaves no subscription with half of the messages.
		var batch store.Batch
		batch.PutQueue(store.Queue{ID: q.id, Kind: store.KindTransaction})
		b.write(&batch, nil)
	} else {
		q.save()
	}
	defer q.suspendSweeps()() // an expiry sweep would find copies in the store before the queue counts them
	first := b.next()
	if err := c.copy(work, 0, first, nil); err != nil {
		return err
	}
	// A send has its places up to second and is copied, or has them later and reaches q itself.
	b.subscriptions.sending.Lock()
	second := b.next()
	replayed := b.addSubscription(work, q, true, c.topics)
	b.subscriptions.sending.Unlock()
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
	return slices.DeleteFunc(collectSubscribers(nil, subscriberSets, nil), func(q *queue) bool {
		return q == c.to || q.sub.durable == nil || q.isEmpty()
	})
}

// copy copies the messages with sequences in (after, upTo], except those of the topics in skip.
func (c *backlogCopy) copy(work *Deferred, after, upTo uint64, skip topicSet) error {
	sources := c.sources()
	for _, q := range sources {
		if err := q.awaitArrivals(work, upTo); err != nil {
			return err
		}
	}
	visit := func(e *entry) {
		wasRetained := e.q.stored && e.tier != inStore // the topic replays those itself
		if !wasRetained && !skip[e.msg.Destination] && c.wants(work, e.msg) {
			c.add(e)
		}
	}
	var snapshot browser.Snapshot
	for _, q := range sources {
		for i := range q.lists {
			snapshot.Add(q, i, after, upTo)
		}
	}
	return snapshot.Walk(withEntry(visit), func() error { return c.write(work) })
}

func (c *backlogCopy) wants(work *Deferred, m *openwire.Message) bool {
	matches := func(pattern openwire.Destination) bool { return wildcard.Match(pattern.Name, m.Destination.Name) }
	if !m.Persistent || work.expired(m) {
		return false
	}
	return slices.ContainsFunc(c.to.sub.topics, matches) && c.to.accepts(c.to.b.settings().table.Lookup(m.Destination), m)
}

func (c *backlogCopy) add(original *entry) {
	b, m := c.to.b, *original.msg
	id := fingerprint(&m, m.Destination)
	if c.seen[id] {
		return
	}
	c.seen[id] = true
	c.topics[m.Destination] = true
	b.budget.Memory.AddTables(seenBytes)
	// The original's body may go at any moment, so the copy has its own, which this sequence names.
	m.MessageID.BrokerSequenceID = int64(b.next())
	m.RedeliveryCounter = 0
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
		return fmt.Errorf("%w: the memory limit of %s has no room for the messages that it is owed",
			ErrNoSpace, humanize.IBytes(uint64(b.settings().Limits.Memory)))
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
		return fmt.Errorf("%w: the store limit of %s has no room for the messages that it is owed",
			ErrNoSpace, humanize.IBytes(uint64(b.settings().Limits.Store)))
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
	l.newest = max(l.newest, e.seq)
	q.tail = max(q.tail, e.seq)
	q.waiting++
	q.enqueued++
	if e.tier == inStore {
		q.bytes[inStore].Add(int64(e.diskBytes))
		l.loadedThrough = min(l.loadedThrough, e.seq-1)
		l.addOnDisk(e)
		q.pager.unloads++
	} else {
		e.charge()
		q.insertReadyLocked(l, e)
	}
	q.watchDeadlineLocked(e.deadline)
}

// awaitArrivals returns once the entries up to a sequence are in the queue's lists. One sync
// is not enough, since a change takes its places before it hands its batch to the store.
func (q *queue) awaitArrivals(work *Deferred, upTo uint64) error {
	for again := false; q.hasArrivals(upTo); again = true {
		if again {
			time.Sleep(time.Millisecond)
		}
		if err := work.wait(func(done Reply) { q.b.sync(work, done) }); err != nil {
			return err
		}
	}
	return nil
}

func (q *queue) hasArrivals(upTo uint64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.arriving) > 0 && q.arriving[0].seq <= upTo
}
