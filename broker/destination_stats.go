package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// DestinationStats is one destination at one moment. For a topic, the gauges
// are summed over its subscriptions, but the bytes on disk are those
// of the fullest, since they share their bodies.
type DestinationStats struct {
	Destination          openwire.Destination
	Consumers, Producers int
	Size                 int64 // messages, those in flight included
	InFlight             int64
	DeferredAcks         int64 // those in flight that a client with optimizeAcknowledge may have handled
	Cached               int64 // messages in memory
	MemoryBytes          int64
	SpillBytes           int64
	StoreBytes           int64
	MemoryLimit          int64 // its own, or else the broker's
	Paused               bool
	BlockedSends         int64          // that wait for space now
	Policy               *policy.Policy // nil for a sum

	Enqueued, Dispatched, Dequeued, Expired, Discarded int64
	EnqueuedBytes, LeastBytes, MostBytes               int64 // the sum and the extremes of the messages' sizes
	Forwarded, Received                                int64 // over bridges
	OversizedTransactions                              int64 // sends refused by Limits.TransactionSends
	// The sends that have finished waiting for space, and how long they waited.
	EndedBlocks  int64
	TotalBlocked time.Duration
	// The time from arrival to acknowledgement.
	TotalWait, LeastWait, MostWait time.Duration
}

// Destinations returns the state of those that name matches, or of all if it
// is zero, in order of kind and name.
func (b *Broker) Destinations(name openwire.Destination) (all []DestinationStats) {
	add := func(d *destination) { all = append(all, b.stats(d)) }
	if name.IsZero() {
		for _, d := range b.destinations.Range {
			add(d)
		}
	} else {
		b.forEachMatching(name, add)
	}
	slices.SortFunc(all, func(a, b DestinationStats) int {
		return cmp.Or(cmp.Compare(a.Destination.Kind, b.Destination.Kind), cmp.Compare(a.Destination.Name, b.Destination.Name))
	})
	return all
}

func (b *Broker) stats(d *destination) DestinationStats {
	s := d.counters.load()
	s.Destination = d.name
	s.Consumers = b.consumerCount(d)
	s.Producers = int(d.producers.Load())
	s.BlockedSends = int64(d.blockedSends.Load())
	s.Policy = d.policy()
	s.MemoryLimit = cmp.Or(s.Policy.MemoryLimit, b.settings().Limits.Memory)
	if d.queue != nil {
		d.queue.addGauges(&s)
		return s
	}
	for _, q := range b.subscriptions.all(d.name) {
		q.addGauges(&s)
	}
	return s
}

func (q *queue) addGauges(s *DestinationStats) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s.Size += q.waiting + q.inFlight + q.damaged.count()
	s.InFlight += q.inFlight
	for i := range q.lists {
		s.Cached += int64(len(q.lists[i].slots) - q.lists[i].vacant)
	}
	s.MemoryBytes += q.bytes[inMemory].Load()
	s.SpillBytes = max(s.SpillBytes, q.bytes[inSpill].Load())
	s.StoreBytes = max(s.StoreBytes, q.bytes[inStore].Load())
	s.Paused = q.paused
	if q.inFlight > 0 {
		for _, qc := range q.consumers {
			s.DeferredAcks += qc.c.deferredAcks(q)
		}
	}
}

// deferredAcks counts the messages of q that c's client need not acknowledge until another comes.
func (c *Consumer) deferredAcks(q *queue) (n int64) {
	if !c.info.OptimizedAcknowledge {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.paceStateLocked().MayDeferAcks {
		return 0
	}
	for e := c.outstanding.head; e != nil; e = e.next {
		if e.q == q {
			n++
		}
	}
	return n
}

// Usage is the bytes of messages that a broker holds.
type Usage struct {
	Memory, Spill, Store int64
}

// Gauges returns the usage for operators, and the Limits lowered to what the disk can hold.
func (b *Broker) Gauges() (used, limits Usage) {
	used.Memory, limits.Memory = b.budget.Memory.Held(), b.settings().Limits.Memory
	used.Spill, limits.Spill = b.budget.Spill.Gauge()
	used.Store, limits.Store = b.budget.Store.Gauge()
	return used, limits
}

// ConsumerStats is one consumer at one moment.
type ConsumerStats struct {
	Consumer                 *Consumer
	Prefetch                 int
	Pending                  int64 // waiting in its queues or its subscription
	InFlight                 int64
	Dispatched, Acknowledged int64
	Discarded                int64
	Slow                     []SlowRule // the rules by which it is slow now
	// WorkerRate is the messages a second that it and the consumers that it has followed took in the last check period, if known.
	WorkerRate *float64
}

// Stats returns the consumer's state.
func (c *Consumer) Stats() ConsumerStats {
	s := ConsumerStats{Consumer: c}
	for _, qc := range c.queueConsumers() {
		qc.q.mu.Lock()
		s.Pending += qc.q.waiting
		if qc.q.sub != nil {
			s.Discarded += qc.q.sub.discarded
		}
		if qc.slow != nil {
			s.Slow = qc.slow.appendRules(s.Slow)
			s.WorkerRate = cmp.Or(s.WorkerRate, qc.slow.worker.recentRate())
		}
		qc.q.mu.Unlock()
	}
	slices.Sort(s.Slow)
	s.Slow = slices.Compact(s.Slow)
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.outstanding
	s.Prefetch = int(c.prefetch)
	s.Dispatched = o.added - c.countedFrom
	s.Acknowledged = o.removed - c.countedFrom
	s.InFlight = o.added - o.removed
	return s
}

// CountForward counts a message of a destination that another broker has taken over.
func (b *Broker) CountForward(from openwire.Destination) {
	if d, ok := b.destinations.Load(from); ok {
		d.counters.forwarded.Add(1)
	}
}

// Source returns the queue that the message leaves.
func (fw *Forward) Source() openwire.Destination { return fw.entry.q.name }

// Connections returns the open connections, in no order.
func (b *Broker) Connections() []*Connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.connections))
}

// Consumers returns the connection's consumers and browsers, in no order. Any goroutine may call it.
func (c *Connection) Consumers() (all []*Consumer) {
	c.sessionsMu.Lock()
	defer c.sessionsMu.Unlock()
	for _, s := range c.sessions {
		all = slices.AppendSeq(all, maps.Values(s.consumers))
	}
	return all
}

// counters are a destination's totals since the start or the last reset. A
// topic counts a message once as it arrives, and then once for each subscriber.
type counters struct {
	enqueued, dispatched, dequeued, expired, discarded atomic.Int64

	bytes, leastBytes, mostBytes atomic.Int64 // of the messages enqueued
	// The time from arrival to acknowledgement, in milliseconds.
	waitTotal, waitLeast, waitMost atomic.Int64

	forwarded, received, oversizedTransactions atomic.Int64
	endedBlocks, blockedNanos                  atomic.Int64
}

// enqueue counts m, which is nil if only the store has it.
func (c *counters) enqueue(m *openwire.Message) {
	c.enqueued.Add(1)
	if m != nil {
		size := int64(m.Size())
		c.bytes.Add(size)
		noteExtremes(&c.leastBytes, &c.mostBytes, size)
	}
}

func (c *counters) dequeue(waitMillis int64) {
	c.dequeued.Add(1)
	waitMillis = max(waitMillis, 0)
	if waitMillis > 0 {
		c.waitTotal.Add(waitMillis)
	}
	noteExtremes(&c.waitLeast, &c.waitMost, waitMillis)
}

// noteExtremes keeps the least value plus one, so that zero is none yet, and the
// greatest. A lost race costs an extreme value of a statistic, and saves a loop.
func noteExtremes(leastPlusOne, most *atomic.Int64, value int64) {
	if old := leastPlusOne.Load(); old == 0 || value+1 < old {
		leastPlusOne.CompareAndSwap(old, value+1)
	}
	if old := most.Load(); value > old {
		most.CompareAndSwap(old, value)
	}
}

// load returns the counters, and leaves the gauges zero.
func (c *counters) load() DestinationStats { return c.read((*atomic.Int64).Load) }

// reset zeroes the counters, and returns what they held.
func (c *counters) reset() DestinationStats {
	return c.read(func(n *atomic.Int64) int64 { return n.Swap(0) })
}

func (c *counters) read(get func(*atomic.Int64) int64) DestinationStats {
	return DestinationStats{
		Enqueued: get(&c.enqueued), Dispatched: get(&c.dispatched), Dequeued: get(&c.dequeued),
		Expired: get(&c.expired), Discarded: get(&c.discarded), EnqueuedBytes: get(&c.bytes),
		LeastBytes: max(get(&c.leastBytes)-1, 0), MostBytes: get(&c.mostBytes),
		Forwarded: get(&c.forwarded), Received: get(&c.received), OversizedTransactions: get(&c.oversizedTransactions),
		EndedBlocks: get(&c.endedBlocks), TotalBlocked: time.Duration(get(&c.blockedNanos)),
		TotalWait: time.Duration(get(&c.waitTotal)) * time.Millisecond,
		LeastWait: time.Duration(max(get(&c.waitLeast)-1, 0)) * time.Millisecond,
		MostWait:  time.Duration(get(&c.waitMost)) * time.Millisecond,
	}
}

// AddCounters adds the counters of s, and none of its gauges.
func (sum *DestinationStats) AddCounters(s DestinationStats) {
	if s.Dequeued > 0 && (sum.Dequeued == 0 || s.LeastWait < sum.LeastWait) {
		sum.LeastWait = s.LeastWait
	}
	if s.LeastBytes > 0 && (sum.LeastBytes == 0 || s.LeastBytes < sum.LeastBytes) {
		sum.LeastBytes = s.LeastBytes
	}
	sum.MostBytes = max(sum.MostBytes, s.MostBytes)
	sum.MostWait = max(sum.MostWait, s.MostWait)
	sum.TotalWait += s.TotalWait
	sum.Enqueued += s.Enqueued
	sum.EnqueuedBytes += s.EnqueuedBytes
	sum.Dispatched += s.Dispatched
	sum.Dequeued += s.Dequeued
	sum.Expired += s.Expired
	sum.Discarded += s.Discarded
	sum.Forwarded += s.Forwarded
	sum.Received += s.Received
	sum.OversizedTransactions += s.OversizedTransactions
	sum.EndedBlocks += s.EndedBlocks
	sum.TotalBlocked += s.TotalBlocked
}

// Totals sums the counters of all destinations but advisory topics, and leaves the
// gauges zero. Deleting a destination, or resetting its counters, does not lower them.
func (b *Broker) Totals() DestinationStats {
	b.mu.Lock()
	defer b.mu.Unlock()
	sum := b.pastCounters
	for _, d := range b.destinations.Range {
		if !openwire.IsAdvisory(d.name) {
			sum.AddCounters(d.counters.load())
		}
	}
	return sum
}

// resetCountersLocked zeroes d's counters, and keeps what they held in the totals.
func (b *Broker) resetCountersLocked(d *destination) {
	before := d.counters.reset()
	if !openwire.IsAdvisory(d.name) {
		b.pastCounters.AddCounters(before)
	}
}

func (b *Broker) resetCounters(d *destination) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resetCountersLocked(d)
}

// resetTotals zeroes every counter.
func (b *Broker) resetTotals() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pastCounters = DestinationStats{}
	b.connectionsEver = 0
	for _, d := range b.destinations.Range {
		d.counters.reset()
	}
}
