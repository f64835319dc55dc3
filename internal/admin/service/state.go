package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/explain"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// Stats returns every destination. Advisory topics, which the broker never
// creates, are there once they have something to count.
func (inst *Instance) Stats() []broker.DestinationStats {
	all := inst.Broker.Destinations(openwire.Destination{})
	if inst.Advisories == nil {
		return all
	}
	counts := inst.Advisories()
	all = slices.DeleteFunc(all, func(s broker.DestinationStats) bool {
		return openwire.IsAdvisory(s.Destination) && counts[s.Destination] > 0
	})
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b openwire.Destination) int { return cmp.Compare(a.Name, b.Name) }) {
		all = append(all, broker.DestinationStats{Destination: name, Enqueued: counts[name]})
	}
	return all
}

// Stat returns one destination of Stats.
func (inst *Instance) Stat(name openwire.Destination) (broker.DestinationStats, error) {
	if inst.Advisories != nil && openwire.IsAdvisory(name) {
		if n := inst.Advisories()[name]; n > 0 {
			return broker.DestinationStats{Destination: name, Enqueued: n}, nil
		}
	}
	if !name.IsZero() {
		for _, s := range inst.Broker.Destinations(name) {
			if s.Destination == name {
				return s, nil
			}
		}
	}
	return broker.DestinationStats{}, fmt.Errorf("%s: %w", name, broker.ErrNotFound)
}

// Destination is a queue or a topic.
type Destination struct {
	Name        string   `json:"name"`
	Temporary   bool     `json:"temporary"`
	DeadLetters bool     `json:"dead_letters"` // a policy may send them here
	Paused      bool     `json:"paused"`
	Size        int64    `json:"size"`
	InFlight    int64    `json:"in_flight"`
	Consumers   int      `json:"consumers"`
	Producers   int      `json:"producers"`
	Enqueued    int64    `json:"enqueued"`
	Dispatched  int64    `json:"dispatched"`
	Dequeued    int64    `json:"dequeued"`
	Expired     int64    `json:"expired"`
	Discarded   int64    `json:"discarded"`
	MemoryBytes int64    `json:"memory_bytes"`
	StoreBytes  int64    `json:"store_bytes"`
	SpillBytes  int64    `json:"spill_bytes"`
	EnqueueRate *float64 `json:"enqueue_rate"`
	DequeueRate *float64 `json:"dequeue_rate"`
}

type destinationKey struct {
	name     openwire.Destination
	dequeued bool
}

// Destinations lists the queues or the topics. With wait, it waits for rates if it has none.
func (inst *Instance) Destinations(ctx context.Context, queues, wait bool) []Destination {
	return measured(ctx, wait, func() (all []Destination, measured bool) {
		base := inst.destinationBaseline()
		for _, s := range inst.Stats() {
			if s.Destination.IsQueue() == queues {
				all = append(all, inst.describe(s, base))
			}
		}
		return all, base != nil
	})
}

// Destination returns one of Destinations.
func (inst *Instance) Destination(name openwire.Destination) (Destination, error) {
	s, err := inst.Stat(name)
	if err != nil {
		return Destination{}, err
	}
	return inst.describe(s, inst.destinationBaseline()), nil
}

func (inst *Instance) destinationBaseline() *sample[destinationKey] {
	return inst.destinationRates.baseline(func() map[destinationKey]int64 {
		counts := map[destinationKey]int64{}
		for _, s := range inst.Stats() {
			if s.Enqueued+s.Dequeued > 0 {
				counts[destinationKey{s.Destination, false}] = s.Enqueued
				counts[destinationKey{s.Destination, true}] = s.Dequeued
			}
		}
		return counts
	})
}

func (inst *Instance) describe(s broker.DestinationStats, base *sample[destinationKey]) Destination {
	return Destination{
		Name: ListedName(s.Destination), Temporary: s.Destination.IsTemporary(),
		DeadLetters: inst.TakesDeadLetters(s.Destination), Paused: s.Paused,
		Size: s.Size, InFlight: s.InFlight, Consumers: s.Consumers, Producers: s.Producers,
		Enqueued: s.Enqueued, Dispatched: s.Dispatched, Dequeued: s.Dequeued, Expired: s.Expired, Discarded: s.Discarded,
		MemoryBytes: s.MemoryBytes, StoreBytes: s.StoreBytes, SpillBytes: s.SpillBytes,
		EnqueueRate: base.rate(destinationKey{s.Destination, false}, s.Enqueued),
		DequeueRate: base.rate(destinationKey{s.Destination, true}, s.Dequeued),
	}
}

// ListedName leaves out the prefix only if the name means the same destination when it is given back.
// Java's createQueue("queue://orders") makes a queue of that name, which is not the queue orders.
func ListedName(d openwire.Destination) string {
	lostInPath := d.Name == "." || d.Name == ".." || d.Name == "/" // a browser or a router resolves these, even if they are escaped
	if parsed, _ := openwire.ParseDestination(d.Name, d.Kind); parsed != d || d.IsTemporary() || lostInPath {
		return d.String()
	}
	return d.Name
}

// TakesDeadLetters reports whether a policy may send dead letters to name.
func (inst *Instance) TakesDeadLetters(name openwire.Destination) bool {
	return inst.op.TakesDeadLetters(name)
}

// Consumers lists the consumers and browsers, without rates.
func (inst *Instance) Consumers(ctx context.Context) []broker.ConsumerView {
	all := inst.op.Consumers()
	for i := range all {
		all[i].Selector = shownSelector(ctx, all[i].Selector)
	}
	return all
}

// shownSelector hides a selector from a caller who may not read the messages whose values it quotes.
func shownSelector(ctx context.Context, text string) string {
	if text == "" || CallerOf(ctx).Reader {
		return text
	}
	return explain.HiddenSelector
}

// RatedConsumers is Consumers with rates. With wait, it waits for them if it has none.
func (inst *Instance) RatedConsumers(ctx context.Context, wait bool) []broker.ConsumerView {
	return measured(ctx, wait, func() ([]broker.ConsumerView, bool) {
		base := inst.consumerRates.baseline(func() map[string]int64 {
			counts := map[string]int64{}
			for _, c := range inst.op.Consumers() {
				counts[c.ID] = c.Acknowledged
			}
			return counts
		})
		all := inst.Consumers(ctx)
		for i, c := range all {
			if c.Rate == nil {
				all[i].Rate = base.rate(c.ID, c.Acknowledged)
			}
		}
		return all, base != nil
	})
}

// ConsumesFrom reports whether a consumer's plain, wildcard or composite name covers a destination.
func ConsumesFrom(c *openwire.ConsumerInfo, name openwire.Destination) bool {
	return c.Destination == name || slices.ContainsFunc(c.Destination.Members(), func(member openwire.Destination) bool {
		return member.Kind == name.Kind && wildcard.Match(member.Name, name.Name)
	})
}

// Connections lists the clients.
func (inst *Instance) Connections() []broker.ConnectionView { return inst.op.Connections() }

// Producers lists the open producers.
func (inst *Instance) Producers() []broker.ProducerView { return inst.op.Producers() }

// Subscriptions lists the durable subscriptions, by client and name.
func (inst *Instance) Subscriptions(ctx context.Context) []broker.SubscriptionView {
	all := inst.op.Subscriptions()
	for i := range all {
		all[i].Selector = shownSelector(ctx, all[i].Selector)
	}
	slices.SortFunc(all, func(a, b broker.SubscriptionView) int {
		return cmp.Or(cmp.Compare(a.ClientID, b.ClientID), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// Branches lists the prepared XA branches.
func (inst *Instance) Branches() []broker.BranchView { return inst.op.Branches() }

// Space lists what holds disk space.
func (inst *Instance) Space() []broker.SpaceUse {
	all := inst.op.Space()
	for i, use := range all {
		if use.Kind == "queue" {
			all[i].Name = ListedName(openwire.Queue(use.Name))
		}
	}
	return all
}

// Network lists the bridges.
func (inst *Instance) Network() []Bridge {
	if inst.Bridges == nil {
		return nil
	}
	return inst.Bridges()
}

// Jobs calls visit with the scheduled messages beyond a position, until it returns false.
func (inst *Instance) Jobs(ctx context.Context, after browser.Position, visit func(broker.JobView) bool) error {
	return inst.op.Jobs(ctx, after, visit)
}

// JobCount counts the scheduled messages.
func (inst *Instance) JobCount() int64 { return inst.op.JobCount() }

// Explain says why a queue's messages wait, from those that it can look at in the given time.
func (inst *Instance) Explain(ctx context.Context, queue openwire.Destination, timeout time.Duration) (explain.Explanation, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	facts, err := explain.Gather(ctx, inst.op, queue)
	if err != nil {
		return explain.Explanation{}, err
	}
	facts.Queue = ListedName(queue) // since the remedies are commands on it
	facts.SlowEpisodes = slices.DeleteFunc(inst.Broker.SlowEpisodes(), func(e broker.SlowEpisode) bool { return e.Destination != queue })
	facts.Trouble = inst.TroubleOf(queue)
	showValues := CallerOf(ctx).Reader
	if showValues {
		inst.node.record(ctx, &Request{Action: "explain", Object: queue.String(), ReadOnly: true}, audit.Done, nil)
	}
	return explain.Of(facts, showValues), nil
}
