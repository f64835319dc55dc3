package broker

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A subscription is the extra state of a queue that holds one topic subscriber's messages.
type subscription struct {
	topics      []openwire.Destination // names or patterns
	overlapping bool                   // one topic may match several of them
	filter      atomic.Pointer[filter]
	durable     *durable    // nil if it ends with its consumer
	conn        *Connection // nil if it is durable or shared
	shared      *shared     // nil unless it is shared and not durable
	redelivers  bool        // though it is not durable, a delivered message may come back to it
	bounded     atomic.Bool // its backlog has a bound of its own, and stays in memory; changed under queue.mu

	// queue.mu guards these.
	limit     *backlogLimit // nil if its backlog is bounded only by space
	discarded int64
	replayed  int64    // advisories, which raise its bound
	evictor   *evictor // nil until its backlog first passes its bound

	waitingTopics *waitingTopics // nil unless it has several topics, and a slow-consumer rule
}

func (b *Broker) newSubscription(id store.QueueID, name openwire.Destination, f *filter, d *durable) *queue {
	topics := slices.DeleteFunc(name.Members(), openwire.Destination.IsQueue)
	table := b.settings().table
	p := table.Lookup(topics[0])
	if topic, exists := b.destinations.Load(topics[0]); exists {
		p, _ = keepFixedPolicy(p, topic.policy(), topic.name) // Reconfigure has named them
	}
	q := b.newQueue(id, name, table.WithSlowRateOf(p, topics), d != nil && !name.IsTemporary())
	if d != nil && slices.ContainsFunc(topics, table.MayPrioritize) {
		q.lists = make([]priorityList, maxPriority+1)
	}
	q.sub = &subscription{topics: topics, durable: d}
	q.sub.overlapping = len(topics) > 1 && slices.ContainsFunc(topics, openwire.Destination.IsWildcard)
	q.sub.filter.Store(f)
	return q
}

// priorityOf returns the priority by which m waits in q. In a subscription to
// several topics, all messages from topics that are not prioritized share one list.
func (q *queue) priorityOf(from *destination, m *openwire.Message) uint8 {
	const normal = 4
	if q.sub != nil && len(q.lists) > 1 && !from.policy().Prioritized {
		return normal
	}
	return min(m.Priority, maxPriority)
}

// subscribe gives c a subscription that ends with it.
func (b *Broker) subscribe(work *Deferred, c *Consumer) {
	before := b.settings()
	q := b.newSubscription(store.QueueID(b.next()), c.info.Destination, &c.filter, nil)
	q.sub.conn = c.conn
	q.sub.redelivers = c.opts.ByCredit
	q.setBacklogLimitLocked(c.info) // nobody else has q yet
	c.subscriptionQueue = q
	q.attach(work, c)
	begin := sync.OnceFunc(func() { b.addSubscription(work, q, c.info.Retroactive, nil) })
	b.emit(work, SubscribingEvent{Consumer: c, Begin: begin})
	begin()
	if b.settings() != before { // Reconfigure could not find q
		q.reconfigure(work)
	}
}

// accepts reports whether a subscription is to have a message of a topic with that policy.
func (q *queue) accepts(p *policy.Policy, m *openwire.Message) bool {
	return q.isAddressee(p.ClientIDFilter, m) && q.sub.filter.Load().wants(q.b, m)
}

// isAddressee applies a ClientIDFilter: a message that names a client id is only for that client.
func (q *queue) isAddressee(f *policy.ClientIDFilter, m *openwire.Message) bool {
	if f == nil {
		return true
	}
	switch addressee, _ := m.Property(f.Property); {
	case addressee == nil:
		return true
	case !strings.HasSuffix(m.Destination.Name, f.Suffix):
		return false
	case q.sub.durable != nil:
		return addressee == q.sub.durable.clientID
	case q.sub.shared != nil:
		return addressee == q.sub.shared.clientID
	default:
		return addressee == q.sub.conn.info.ClientID
	}
}

// SubscribesTo reports whether the consumer subscribes to a topic.
func (c *Consumer) SubscribesTo(topic openwire.Destination) bool {
	return c.subscriptionQueue != nil && slices.ContainsFunc(c.subscriptionQueue.sub.topics, func(pattern openwire.Destination) bool {
		return pattern.Kind == topic.Kind && wildcard.Match(pattern.Name, topic.Name)
	})
}

// subscriptions finds the subscriptions that match a topic. Adding or removing one changes
// only the subscriberSets of its own patterns, and costs the same however many there are.
// No lock but a subscriberSet's is taken under mu.
type subscriptions struct {
	// sending is read-locked while a persistent message finds its subscriptions and takes its
	// places in them. Whoever write-locks it has each such send wholly before or wholly after.
	sending sync.RWMutex

	changes subscriptionChanges

	mu        sync.RWMutex
	byPattern map[openwire.Destination]*subscriberSet
	tries     byKind[wildcard.Trie[*subscriberSet]]
}

// subscriptionChanges counts the subscriberSets that were added or removed, by a hash of the segments with
// which their patterns begin. Only a change under the first so many segments of a topic's name can concern that topic,
// so it keeps its sets while those counters stay the same.
type subscriptionChanges [1024]atomic.Uint64

var changesSeed = maphash.MakeSeed()

// countersOf returns the counters of none, one, two and so on of a name's segments, up to its first wildcard.
func (c *subscriptionChanges) countersOf(name openwire.Destination) (counters []*atomic.Uint64) {
	hash := maphash.Comparable(changesSeed, name.Kind)
	counters = append(counters, &c[hash%uint64(len(c))])
	for segment := range strings.SplitSeq(name.Name, ".") {
		if segment == "*" || segment == ">" {
			break
		}
		hash = hash*31 + maphash.String(changesSeed, segment)
		counters = append(counters, &c[hash%uint64(len(c))])
	}
	return counters
}

func (c *subscriptionChanges) note(pattern openwire.Destination) {
	counters := c.countersOf(pattern)
	counters[len(counters)-1].Add(1)
}

// subscriberSetsLocked returns the subscriberSets whose patterns match the topic, which has that name.
func (tp *topic) subscriberSetsLocked(s *subscriptions, name openwire.Destination) []*subscriberSet {
	if tp.counters == nil {
		tp.counters = s.changes.countersOf(name)
	}
	var changes uint64
	for _, counter := range tp.counters {
		changes += counter.Load()
	}
	if changes != tp.changes {
		clear(tp.subscriberSets)
		tp.changes = changes
		tp.subscriberSets = s.appendMatching(tp.subscriberSets[:0], name)
	}
	return tp.subscriberSets
}

func (s *subscriptions) add(q *queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPattern == nil {
		s.byPattern = map[openwire.Destination]*subscriberSet{}
	}
	for _, pattern := range q.sub.topics {
		set := s.byPattern[pattern]
		if set == nil {
			set = new(subscriberSet)
			s.byPattern[pattern] = set
			s.tries.of(pattern).Add(pattern.Name, set)
			s.changes.note(pattern)
		}
		set.add(q)
	}
}

func (s *subscriptions) remove(q *queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pattern := range q.sub.topics {
		set := s.byPattern[pattern]
		if set == nil {
			continue
		}
		set.remove(q)
		if set.members.Len() == 0 {
			delete(s.byPattern, pattern)
			s.tries.of(pattern).Remove(pattern.Name, set)
			s.changes.note(pattern)
		}
	}
}

// appendMatching appends the subscriberSets whose pattern matches topic.
func (s *subscriptions) appendMatching(list []*subscriberSet, topic openwire.Destination) []*subscriberSet {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.tries.of(topic).Match(topic.Name, func(set *subscriberSet) { list = append(list, set) })
	return list
}

// count returns how many subscriptions match topic. It visits only those that may be in several subscriberSets.
func (s *subscriptions) count(topic openwire.Destination) (n int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	overlapping := map[*queue]bool{}
	s.tries.of(topic).Match(topic.Name, func(set *subscriberSet) {
		n += set.members.Len() - len(set.overlapping)
		maps.Copy(overlapping, set.overlapping)
	})
	return n + len(overlapping)
}

// all returns each subscription that matches topic, once.
func (s *subscriptions) all(topic openwire.Destination) []*queue {
	return collectSubscribers(nil, s.appendMatching(nil, topic), nil)
}

// nonDurable returns each subscription that ends with its consumer, once.
func (s *subscriptions) nonDurable() []*queue {
	s.mu.RLock()
	defer s.mu.RUnlock()
	found := map[*queue]bool{}
	for _, set := range s.byPattern {
		for _, q := range set.members.AppendAll(nil) {
			if q.endsWithConsumer() {
				found[q] = true
			}
		}
	}
	return slices.Collect(maps.Keys(found))
}

// candidates returns the subscriptions that may want m, each once.
func (s *subscriptions) candidates(m *openwire.Message) []*queue {
	return collectSubscribers(nil, s.appendMatching(nil, m.Destination), m)
}

// collectSubscribers fills an empty list with the sets' members that may want m, or
// with all if m is nil. One that is in several sets is listed once.
func collectSubscribers(list []*queue, subscriberSets []*subscriberSet, m *openwire.Message) []*queue {
	for _, set := range subscriberSets {
		list = set.appendCandidates(list, m)
	}
	if len(subscriberSets) < 2 {
		return list
	}
	seen := map[*queue]bool{}
	return slices.DeleteFunc(list, func(q *queue) bool {
		if !q.sub.overlapping {
			return false
		}
		repeated := seen[q]
		seen[q] = true
		return repeated
	})
}

// A subscriberSet is the subscriptions to one name or pattern, indexed by their selectors, which never change.
type subscriberSet struct {
	// mu guards the fields below. Changing them takes subscriptions.mu as well.
	mu          sync.Mutex
	members     selector.Index[*queue]
	overlapping map[*queue]bool // may match a topic through another of their names too
}

// appendCandidates appends a set of members that includes all who want m, or all members if m is nil.
func (set *subscriberSet) appendCandidates(list []*queue, m *openwire.Message) []*queue {
	set.mu.Lock()
	defer set.mu.Unlock()
	if m == nil {
		return set.members.AppendAll(list)
	}
	return set.members.AppendCandidates(list, m)
}

func (set *subscriberSet) add(q *queue) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.members.Add(q, q.sub.filter.Load().selector)
	if q.sub.overlapping {
		if set.overlapping == nil {
			set.overlapping = map[*queue]bool{}
		}
		set.overlapping[q] = true
	}
}

func (set *subscriberSet) remove(q *queue) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.members.Remove(q)
	delete(set.overlapping, q)
}

// maxAdvisoryBacklog bounds the advisories that wait for one subscriber, beyond its replay.
const maxAdvisoryBacklog = 1 << 15

// A backlogLimit is a PendingLimit worked out for one subscriber.
type backlogLimit struct {
	*policy.PendingLimit
	count int64
	// surplus is how far the backlog was beyond count when a reload set that. It only shrinks.
	surplus int64
}

func newBacklogLimit(p *policy.PendingLimit, info *openwire.ConsumerInfo) *backlogLimit {
	if p == nil {
		return nil
	}
	count := int64(p.Count)
	if p.Multiplier > 0 {
		count = int64(float64(info.PrefetchSize) * p.Multiplier)
	}
	if asked := int64(info.MaximumPendingMessageLimit); asked > 0 && (count < 0 || asked < count) {
		count = asked
	}
	if count < 0 {
		return nil
	}
	return &backlogLimit{PendingLimit: p, count: count}
}

// setBacklogLimitLocked applies the policy's PendingLimit to a non-durable subscription.
func (q *queue) setBacklogLimitLocked(info *openwire.ConsumerInfo) {
	q.sub.limit = newBacklogLimit(q.policy().PendingLimit, info)
	q.sub.bounded.Store(q.sub.limit != nil || openwire.IsAdvisory(q.sub.topics[0]))
	q.sub.evictor = nil // what it remembers holds for one strategy
}

// limitBacklogLocked runs when a message arrives for a subscriber that is behind. It evicts
// what exceeds the backlog's limit, and closes the connection if too much cannot be evicted.
func (q *queue) limitBacklogLocked(work *Deferred) {
	if q.sub == nil || q.waiting == 0 || len(q.consumers) == 0 {
		return
	}
	qc := q.consumers[0]
	if qc.slow != nil {
		qc.windowFullLocked(work)
	}
	if !q.sub.bounded.Load() {
		return
	}
	// What waits only for the socket is within the prefetch, and no backlog.
	allowed := int64(max(qc.c.credit.Load(), 0)) + q.sub.replayed
	bound := allowed + maxAdvisoryBacklog
	if q.sub.limit == nil && q.b.budget.Memory.Exhausted() && q.bytes[inMemory].Load() > q.b.budget.Memory.Share() {
		bound = min(bound, max(q.waiting-1, q.sub.replayed)) // no producer can be held back for an advisory
	}
	limit := bound
	if q.sub.limit != nil {
		limit = allowed + q.sub.limit.count
		q.sub.limit.surplus = min(q.sub.limit.surplus, max(q.waiting-limit, 0))
		limit += q.sub.limit.surplus
	}
	for q.waiting > limit {
		victims := q.victimsLocked(work)
		if len(victims) == 0 {
			if q.waiting > bound {
				qc.c.conn.outbox.Abort(fmt.Errorf("%w: consumer %s has left %d advisories unread; reconnect for a replay",
					ErrLimit, qc.c.info.ConsumerID, q.waiting))
			}
			return
		}
		for _, e := range victims {
			q.discardLocked(work, qc.c, e)
		}
	}
}

func (q *queue) discardLocked(work *Deferred, c *Consumer, e *entry) {
	if q.expireIfDueLocked(work, e) {
		return
	}
	q.markInFlightLocked(e)
	q.sub.discarded++
	e.dest.counters.discarded.Add(1)
	event := e.dest.event(Discarded, e.msg)
	event.ConsumerID, event.Discards = c.info.ConsumerID, int(q.sub.discarded)
	work.later(func(work *Deferred) { q.b.discard(work, e, event) })
}

// An evictor chooses what a subscriber loses when it is too far behind. It
// remembers how far it has scanned, so that a choice costs the same however long
// the backlog is. It keeps sequences, not entries, and so need not be told when
// an entry leaves. Its queue's mu guards it.
type evictor struct {
	// scannedThrough has, for each priority, the sequence up to which nothing can be evicted.
	scannedThrough [maxPriority + 1]uint64

	// These are for EvictSuperseded.
	newest  map[uint64]entryKey // by a hash of the property, whose value may be large
	indexed uint64              // newest covers the messages up to this sequence
}

// An entryKey finds an entry for as long as it is in its queue.
type entryKey struct {
	listIndex int
	seq       uint64
}

var evictionSeed = maphash.MakeSeed()

// victimsLocked chooses what to evict: an expired message, or else by the strategy.
func (q *queue) victimsLocked(work *Deferred) []*entry {
	if h := q.deadlines.heap; len(h) > 0 && h[0].deadline < work.now() {
		return []*entry{h[0]}
	}
	if q.sub.evictor == nil {
		q.sub.evictor = new(evictor)
	}
	eviction := policy.EvictOldest
	if q.sub.limit != nil {
		eviction = q.sub.limit.Eviction
	}
	if eviction == policy.EvictSuperseded {
		if victims := q.sub.evictor.superseded(q, q.sub.limit.Property); len(victims) > 0 {
			return victims
		}
	}
	if victim := q.sub.evictor.oldest(q, eviction == policy.EvictLowestPriority || q.policy().Prioritized); victim != nil {
		return []*entry{victim}
	}
	return nil
}

// oldest returns the oldest entry that may be evicted, of all or of the lowest priority.
func (ev *evictor) oldest(q *queue, byPriority bool) *entry {
	for priority := range uint8(len(ev.scannedThrough)) {
		l := &q.lists[q.listIndexOf(priority)]
		for _, s := range l.slots[l.firstReady(ev.scannedThrough[priority]):] {
			if e := s.entry; evictable(e) && (!byPriority || e.priority == priority) {
				return e
			}
			ev.scannedThrough[priority] = s.seq
		}
		if !byPriority {
			break
		}
	}
	return nil
}

func evictable(e *entry) bool { return e != nil && e.state == ready && !e.noEvict }

// superseded returns the entries that have a newer one with the same value of a property.
func (ev *evictor) superseded(q *queue, property string) (victims []*entry) {
	if ev.newest == nil || int64(len(ev.newest)) > 2*q.waiting { // most of those that it knows have left
		ev.newest, ev.indexed = map[uint64]entryKey{}, 0
	}
	for i := range q.lists {
		l := &q.lists[i]
		for _, s := range l.slots[l.firstReady(ev.indexed):] {
			if loser := ev.index(q, s.entry, property); loser != nil {
				victims = append(victims, loser)
			}
		}
	}
	ev.indexed = q.tail
	return victims
}

// index notes the value of e's property. If another entry that waits has the same, it returns the older of the two.
func (ev *evictor) index(q *queue, e *entry, property string) (older *entry) {
	if !evictable(e) || e.msg == nil {
		return nil
	}
	value, _ := e.msg.Property(property)
	if value == nil {
		return nil
	}
	key := maphash.String(evictionSeed, fmt.Sprintf("%T %[1]v", value))
	known := ev.newest[key]
	older = q.lists[known.listIndex].find(known.seq)
	if !evictable(older) {
		older = nil
	} else if older.seq > e.seq { // it is in a list of higher priority
		return e
	}
	ev.newest[key] = entryKey{q.listIndexOf(e.priority), e.seq}
	return older
}
