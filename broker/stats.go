package broker

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/amqd/amqd/openwire"
)

// DestinationStats is one destination at one moment. For a topic, the gauges
// are summed over the subscriptions that hear it, but the bytes on disk are those
// of the fullest, since they share their bodies.
type DestinationStats struct {
	Destination          openwire.Destination
	Consumers, Producers int
	Size                 int64 // messages, those in flight included
	InFlight             int64
	Cached               int64 // messages in memory
	MemoryBytes          int64
	SpillBytes           int64
	StoreBytes           int64
	MemoryLimit          int64 // its own, or else the broker's
	Paused               bool

	Enqueued, Dispatched, Dequeued, Expired, Discarded int64
	EnqueuedBytes                                      int64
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
		b.existing(name, add)
	}
	slices.SortFunc(all, func(a, b DestinationStats) int {
		return cmp.Or(cmp.Compare(a.Destination.Kind, b.Destination.Kind), cmp.Compare(a.Destination.Name, b.Destination.Name))
	})
	return all
}

func (b *Broker) stats(d *destination) DestinationStats {
	s := d.counters.load()
	s.Destination, s.Consumers, s.Producers = d.name, b.consumerCount(d), int(d.producers.Load())
	s.MemoryLimit = cmp.Or(d.policy.MemoryLimit, b.opts.Limits.Memory)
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
}

// Usage is the bytes of messages that a broker holds.
type Usage struct {
	Memory, Spill, Store int64
}

// Usage returns what counts against the broker's Limits.
func (b *Broker) Usage() Usage {
	return Usage{Memory: b.budget.Memory.Held(), Spill: b.budget.Spill.Used(), Store: b.budget.Store.Used()}
}

// Gauges returns the usage for operators, and the Limits lowered to what the disk can hold.
func (b *Broker) Gauges() (used, limits Usage) {
	used.Memory, limits.Memory = b.budget.Memory.Held(), b.opts.Limits.Memory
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
	Slow                     []SlowRule // the open episodes
}

// Stats returns the consumer's state.
func (c *Consumer) Stats() ConsumerStats {
	s := ConsumerStats{Consumer: c}
	for _, qc := range c.attached() {
		qc.q.mu.Lock()
		s.Pending += qc.q.waiting
		if qc.q.sub != nil {
			s.Discarded += qc.q.sub.discarded
		}
		if qc.slow != nil {
			s.Slow = append(s.Slow, qc.slow.byRate, qc.slow.flag)
		}
		qc.q.mu.Unlock()
	}
	slices.Sort(s.Slow)
	s.Slow = slices.DeleteFunc(slices.Compact(s.Slow), func(r SlowRule) bool { return r == "" })
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.outstanding
	s.Prefetch, s.Dispatched, s.Acknowledged, s.InFlight = int(c.prefetch), o.added, o.removed, o.added-o.removed
	return s
}

// Connections returns the open connections, in no order.
func (b *Broker) Connections() []*Connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.connections))
}

// Consumers returns the connection's consumers and browsers, in no order. Any goroutine may call it.
func (c *Connection) Consumers() (all []*Consumer) {
	c.roster.Lock()
	defer c.roster.Unlock()
	for _, s := range c.sessions {
		all = slices.AppendSeq(all, maps.Values(s.consumers))
	}
	return all
}
