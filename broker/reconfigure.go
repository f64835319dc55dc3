package broker

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// settings is the policy.Set that is in force. It is never changed, only replaced.
type settings struct {
	policy.Set
	table *policy.Table // of Rules
}

func newSettings(set policy.Set) *settings {
	set.Name = cmp.Or(set.Name, "localhost")
	set.MaxScheduledRepeat = cmp.Or(set.MaxScheduledRepeat, 1000)
	return &settings{Set: set, table: policy.NewTable(set.Rules)}
}

func (b *Broker) settings() *settings { return b.current.Load() }

// policy may give another result at each call, so whoever needs two fields to agree calls it once.
func (d *destination) policy() *policy.Policy { return d.currentPolicy.Load() }

// policy gives the same result for as long as the caller holds q.mu.
func (q *queue) policy() *policy.Policy { return q.currentPolicy.Load() }

// Reconfigure puts set in force while the broker runs. It leaves as they were the
// settings that cannot change now, and returns their names as a YAML file has them.
//
// A consumer that is open keeps the prefetch that its client was told. No limit that is
// lowered takes away what it has admitted, except for the copies that Retain keeps.
func (b *Broker) Reconfigure(set policy.Set) (needRestart []string) {
	b.reconfiguring.Lock()
	defer b.reconfiguring.Unlock()
	old, next := b.settings(), newSettings(set)
	needRestart = next.keepFixed(old)
	routes, err := newRoutes(&next.Set)
	if err != nil { // the caller has checked the selectors
		b.log.WithError(err).Error("the virtual destinations stay as they were")
		next.VirtualTopics, next.Composites, next.Mirror = old.VirtualTopics, old.Composites, old.Mirror
	}
	rerouted := !sameRoutes(&old.Set, &next.Set)
	kept := keptPolicies{}
	_ = b.Operator().do(func(work *Deferred) error { // a broker that has stopped has no use for settings
		b.budget.Memory.SetLimit(next.Limits.Memory) // before the queues dispatch
		for _, q := range b.replaceSettings(work, next, kept) {
			kept.add(q.name, q.reconfigure(work))
			work.Flush()
		}
		if rerouted {
			b.replaceRoutes(work, routes, routeSettingsOf(&old.Set))
		}
		b.saveEarlierSettings()
		if rerouted || !reflect.DeepEqual(next.SelectorCache, old.SelectorCache) {
			b.refreshConsumers(work)
		}
		b.budget.SetDiskLimits(next.Limits.Store, next.Limits.Spill) // which has blocked sends try again
		b.reclaimSoon()
		b.startHistory()
		if next.housekeepingPeriod() != old.housekeepingPeriod() {
			b.startHousekeeping()
		}
		return b.createConfigured(work)
	})
	return append(needRestart, kept.names()...)
}

// keepFixed takes from old the settings that only a start reads, and names those that differed.
func (s *settings) keepFixed(old *settings) (changed []string) {
	s.ID = cmp.Or(s.ID, old.ID) // which may have been generated
	keep(&changed, "name", &s.Name, old.Name)
	keep(&changed, "id", &s.ID, old.ID)
	keep(&changed, "path_separator", &s.PathSeparator, old.PathSeparator)
	keep(&changed, "offline_persistent_only", &s.OfflinePersistentOnly, old.OfflinePersistentOnly)
	return changed
}

// keep sets a setting back to its old value, and adds its name to changed if that was needed.
func keep[T any](changed *[]string, name string, setting *T, old T) {
	if !reflect.DeepEqual(*setting, old) {
		*setting = old
		*changed = append(*changed, name)
	}
}

// replaceSettings has next apply to the topics, and to whatever is created from now on.
// It returns the queues and subscriptions that exist, which have yet to follow.
func (b *Broker) replaceSettings(work *Deferred, next *settings, kept keptPolicies) (queues []*queue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current.Store(next)
	configured := map[openwire.Destination]bool{}
	for _, name := range b.configuredNames() {
		configured[name] = true
	}
	b.counted = newDestinationCounts(next.Rules)
	for name, d := range b.destinations.Range {
		b.counted.add(name, 1)
		d.permanent.Store(configured[name])
		if d.policy().RemoveWhenIdle == 0 {
			d.idle = idleness{} // nobody has been watching
		}
		if d.queue != nil {
			queues = append(queues, d.queue)
			continue
		}
		p, changed := keepFixedPolicy(next.table.Lookup(name), d.policy(), name)
		kept.add(name, changed)
		b.setPolicy(d, p)
		b.trimRetained(d, work.now())
	}
	queues = slices.AppendSeq(queues, maps.Values(b.durables))
	return append(queues, b.subscriptions.nonDurable()...)
}

// keepFixedPolicy returns next, but with what cannot change in a destination that exists
// taken from old. It names those of these settings that differed.
func keepFixedPolicy(next, old *policy.Policy, name openwire.Destination) (_ *policy.Policy, changed []string) {
	p := *next
	keep(&changed, "prioritized", &p.Prioritized, old.Prioritized) // its messages are in their lists
	// The messages in flight would have no flag.
	keep(&changed, "flag_redelivered_after_crash", &p.FlagRedeliveredAfterCrash, old.FlagRedeliveredAfterCrash)
	if name.IsQueue() {
		keep(&changed, "group_buckets", &p.GroupBuckets, old.GroupBuckets) // its groups would change owners
	}
	if len(changed) == 0 {
		return next, nil // which destinations share
	}
	return new(p), changed
}

// keptPolicies has, for each setting of a policy, the destinations where it could not change.
type keptPolicies map[string]map[openwire.Destination]bool

func (k keptPolicies) add(name openwire.Destination, settings []string) {
	for _, setting := range settings {
		if k[setting] == nil {
			k[setting] = map[openwire.Destination]bool{}
		}
		k[setting][name] = true
	}
}

// names gives each setting one entry, as a rule may cover a million destinations.
func (k keptPolicies) names() (names []string) {
	for setting, destinations := range k {
		first := slices.MinFunc(slices.Collect(maps.Keys(destinations)), func(a, b openwire.Destination) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
		})
		name := fmt.Sprintf("%s of %s", setting, first)
		if len(destinations) > 1 {
			name += fmt.Sprintf(" and %d more", len(destinations)-1)
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// reconfigure gives q its policy under the present settings, and renews what
// was derived from the old one. It names the settings that it left as they were.
func (q *queue) reconfigure(work *Deferred) (changed []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return nil
	}
	old := q.policy()
	p, changed := q.nextPolicyLocked()
	q.currentPolicy.Store(p)
	if q.dest != nil {
		q.b.setPolicy(q.dest, p)
	}
	if p.Paused != old.Paused { // otherwise an operator's choice stands
		q.paused = p.Paused && q.name.IsQueue() || q.pausedByOperator || alwaysPaused(q.name)
	}
	if p.ExpirySweep != old.ExpirySweep {
		q.restartSweepsLocked()
	}
	if !reflect.DeepEqual(p.RedistributionDelay, old.RedistributionDelay) || p.Replay != old.Replay {
		q.restartRedistributionLocked()
	}
	if p.BridgeRate != old.BridgeRate {
		q.endRatePeriodsLocked()
	}
	if p.DispatchStart != old.DispatchStart {
		q.restartAwaitingConsumersLocked(work)
	}
	if !sameSlowRules(p, old) {
		q.restartSlowChecksLocked(work)
	}
	if q.endsWithConsumer() && len(q.consumers) > 0 && !reflect.DeepEqual(p.PendingLimit, old.PendingLimit) {
		q.setBacklogLimitLocked(q.consumers[0].c.info)
		if limit := q.sub.limit; limit != nil {
			limit.surplus = max(q.waiting-limit.count-q.sub.replayed, 0)
		}
	}
	if q.b.settings().SelectorCache == nil {
		q.setSelectorsLocked(nil)
	}
	if !slices.Equal(p.IndexedProperties, old.IndexedProperties) {
		q.renewStoredIndexesLocked()
	}
	q.reorderConsumersLocked()
	q.dispatchLocked(work)
	return changed
}

func (q *queue) nextPolicyLocked() (p *policy.Policy, changed []string) {
	table, old := q.b.settings().table, q.policy()
	if q.sub == nil {
		return keepFixedPolicy(table.Lookup(q.name), old, q.name)
	}
	p, changed = keepFixedPolicy(table.Lookup(q.sub.topics[0]), old, q.sub.topics[0])
	p = table.WithSlowRateOf(p, q.sub.topics)
	if q.sub.durable != nil && len(q.lists) == 1 && slices.ContainsFunc(q.sub.topics, table.MayPrioritize) {
		changed = append(changed, "prioritized")
	}
	if q.endsWithConsumer() && q.bytes[inSpill].Load() > 0 { // only what is in memory can be evicted
		p = new(*p)
		keep(&changed, "pending_limit", &p.PendingLimit, old.PendingLimit)
	}
	return p, changed
}
