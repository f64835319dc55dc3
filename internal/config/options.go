package config

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// Policies returns what the settings say about the broker, given a Config that passes Validate.
func Policies(c Config) policy.Set {
	c = WithDefaults(c)
	o := c.policies(&checker{config: c})
	o.Limits.Store = diskLimit(c.Limits.Store, c.Limits.StorePercent, c.Data)
	o.Limits.Spill = diskLimit(c.Limits.Spill, c.Limits.SpillPercent, c.Data)
	return o
}

func (c Config) policies(check *checker) policy.Set {
	o := policy.Set{
		Name: c.Name,
		ID:   openwire.BrokerID(c.ID),
		Limits: policy.Limits{
			Memory:                 c.Limits.Memory.Bytes(),
			FailIfNoSpace:          c.Limits.FailIfNoSpace,
			FailIfNoSpaceAfter:     c.Limits.FailIfNoSpaceAfter,
			FrameSize:              c.deliverableFrameSize(),
			Destinations:           c.Limits.Destinations.Count(),
			ConsumersPerConnection: c.Limits.ConsumersPerConnection.Count(),
			TransactionSends:       c.Limits.TransactionSends,
		},
		Rules:                        c.rules(check),
		Destinations:                 check.destinations("create", c.Create),
		Composites:                   c.composites(check),
		SelectorCache:                (*policy.SelectorCache)(c.SelectorCache),
		PathSeparator:                c.PathSeparator,
		MaxScheduledRepeat:           c.Limits.ScheduledRepeat,
		AbandonedSubscriptionTimeout: c.AbandonedSubscriptionTimeout,
		TimeStamping:                 (*policy.TimeStamping)(c.TimeStamping),
		ForcePersistent:              c.ForcePersistent,
		CreateTempOnSend:             c.CreateTempOnSend,
		RejectDurable:                c.RejectDurable,
		OfflinePersistentOnly:        c.OfflinePersistentOnly,
		DeleteOnStart:                c.DeleteOnStart,
		RecoveredBranches:            recoveredBranches[c.RecoveredXA],
	}
	for _, v := range c.VirtualTopics {
		for _, topic := range openwire.Topic(v.Topic).Members() {
			o.VirtualTopics = append(o.VirtualTopics, policy.VirtualTopic{
				Pattern: topic.Name, Prefix: *v.Prefix, Postfix: v.Postfix, SelectorAware: v.SelectorAware, Local: v.Local,
				SkipFull: v.SkipFull, KeepDestination: v.KeepDestination,
			})
		}
	}
	if c.Mirror != nil {
		o.Mirror = &policy.Mirror{Prefix: *c.Mirror.Prefix, Postfix: c.Mirror.Postfix, Temporary: c.Mirror.Temporary}
	}
	return o
}

var recoveredBranches = map[string]policy.RecoveredBranches{"commit": policy.CommitBranches, "rollback": policy.RollBackBranches}

// deliverableFrameSize returns the largest frame that any OpenWire listener can send.
func (c Config) deliverableFrameSize() int64 {
	var largest int64
	for _, e := range Endpoints(c) {
		if !e.Serves(ProtocolOpenWire) {
			continue
		}
		if e.MaxFrameSize.Bytes() == 0 {
			return 0 // no limit
		}
		largest = max(largest, e.MaxFrameSize.Bytes())
	}
	return cmp.Or(largest, c.Limits.FrameSize.Bytes())
}

// rules gives each pattern of Destinations its policy. Of two entries with one
// pattern the first applies, as in Classic.
func (c Config) rules(check *checker) []policy.Rule {
	var rules []policy.Rule
	first := map[openwire.Destination]string{}
	for i, d := range c.Destinations {
		path := index("destinations", i)
		d.SlowConsumer = cmp.Or(d.SlowConsumer, c.SlowConsumer)
		p := d.policy(check, path)
		for _, pattern := range d.patterns(check, path) {
			if earlier, repeated := first[pattern]; repeated {
				check.warnf(path, "does not apply to %s, which %s has already named", pattern, check.describe(earlier))
				continue
			}
			first[pattern] = path
			rules = append(rules, policy.Rule{Pattern: pattern, Policy: p})
		}
	}
	if c.SlowConsumer == nil {
		return rules
	}
	rest := withDefaults(Destination{SlowConsumer: c.SlowConsumer}).policy(check, "")
	for kind := openwire.KindQueue; kind <= openwire.KindTempTopic; kind++ {
		if all := (openwire.Destination{Kind: kind, Name: ">"}); first[all] == "" {
			rules = append(rules, policy.Rule{Pattern: all, Policy: rest})
		}
	}
	return rules
}

func (d Destination) patterns(check *checker, path string) []openwire.Destination {
	switch {
	case !d.TempQueue && !d.TempTopic:
		return check.queueOrTopic(path, d.Queue, d.Topic)
	case d.Queue != "" || d.Topic != "" || d.TempQueue && d.TempTopic:
		check.errorf(path, "want only one of queue, topic, temp_queue and temp_topic")
		return nil
	case d.TempQueue:
		return []openwire.Destination{{Kind: openwire.KindTempQueue, Name: ">"}}
	}
	return []openwire.Destination{{Kind: openwire.KindTempTopic, Name: ">"}}
}

func (d Destination) policy(check *checker, path string) policy.Policy {
	p := policy.Default()
	p.MemoryLimit, p.StoreLimit = d.MemoryLimit.Bytes(), d.StoreLimit.Bytes()
	p.Spill, p.FlowControl = *d.Spill, *d.FlowControl
	p.FailIfNoSpace, p.FailIfNoSpaceAfter = d.FailIfNoSpace, d.FailIfNoSpaceAfter
	p.Prioritized, p.StrictOrder, p.ConsumerPriority = d.Prioritized, d.StrictOrder, *d.ConsumerPriority
	p.AllConsumersExclusive, p.Paused, p.MaxGroups = d.AllConsumersExclusive, d.Paused, d.MaxGroups
	p.GroupBuckets = d.GroupBuckets
	p.Prefetch = policy.Prefetch(d.Prefetch)
	p.PrefetchExtension, p.DispatchStart = *d.PrefetchExtension, policy.DispatchStart(d.DispatchStart)
	p.AllowStealing, p.MaxDestinations, p.Headers = d.AllowStealing, d.maxDestinations(check,
		path+".max_destinations"), d.Headers.policy()
	p.IndexedProperties = d.indexedProperties(check, path+".index.properties")
	p.History = d.history(check, path+".history")
	p.ExpirySweep = *d.ExpirySweep
	p.DeadLetter = d.DeadLetter.policy(check, path+".dead_letter")
	p.Redelivery = d.Redelivery.policy()
	p.FlagRedeliveredAfterCrash, p.DetectDuplicates = *d.FlagRedeliveredAfterCrash, *d.DetectDuplicates
	p.Retain = policy.Retain{Count: d.Retain.Count, Age: d.Retain.Age, Bytes: d.Retain.Size.Bytes()}
	p.AlwaysRetroactive, p.RemoveWhenIdle = d.AlwaysRetroactive, d.RemoveWhenIdle
	if f := d.ClientIDFilter; f != nil {
		p.ClientIDFilter = &policy.ClientIDFilter{Property: f.Property, Suffix: *f.Suffix}
	}
	p.SlowRate, p.AbortSlow = d.SlowConsumer.policy(), d.AbortSlow.policy()
	p.PendingLimit = d.PendingLimit.policy()
	p.Advisories = policy.Advisories(d.Advisories)
	p.RedistributionDelay, p.Replay = d.RedistributionDelay, policy.Replay(d.Replay)
	if d.BridgeRate.Limit > 0 {
		p.BridgeRate = policy.BridgeRate{Limit: d.BridgeRate.Limit, Period: cmp.Or(d.BridgeRate.Period, time.Second)}
	}
	return p
}

func (d Destination) maxDestinations(check *checker, path string) *policy.MaxDestinations {
	limit := d.MaxDestinations
	switch {
	case limit == nil:
		return nil
	case limit.Count == nil:
		check.errorf(path, `needs a count, as in "count: 100"`)
		return nil
	case d.TempQueue:
		return &policy.MaxDestinations{Count: *limit.Count, Among: openwire.Destination{Kind: openwire.KindTempQueue, Name: ">"}}
	case d.TempTopic:
		return &policy.MaxDestinations{Count: *limit.Count, Among: openwire.Destination{Kind: openwire.KindTempTopic, Name: ">"}}
	}
	kind := openwire.KindQueue
	if d.Topic != "" {
		kind = openwire.KindTopic
	}
	among, err := openwire.ParseDestination(cmp.Or(limit.Among, d.Queue, d.Topic), kind)
	if err != nil {
		check.errorf(path+".among", "%v", err)
	}
	return &policy.MaxDestinations{Count: *limit.Count, Among: among}
}

func (d Destination) history(check *checker, path string) *policy.History {
	switch h := d.History; {
	case h == nil:
	case h.Keep <= 0:
		check.errorf(path, `needs a time to keep messages for, as in "keep: 24h"`)
	case d.TempQueue || d.TempTopic:
		check.errorf(path, "is only for a queue or a topic; a temporary destination is not stored")
	default:
		return &policy.History{Keep: h.Keep, MaxBytes: h.MaxSize.Bytes(), Bodies: *h.Bodies}
	}
	return nil
}

func (d Destination) indexedProperties(check *checker, path string) []string {
	const most = 8
	if d.Index == nil {
		return nil
	}
	names := d.Index.Properties
	switch {
	case len(names) > 0 && d.Queue == "":
		check.errorf(path, "is only for a queue; a topic's subscribers are indexed without it, and a temporary queue is not stored")
	case len(names) > most:
		check.errorf(path, "want at most %d, not %d", most, len(names))
	}
	for _, name := range names {
		if !selector.Indexable(name) {
			check.errorf(path, "%q cannot be indexed; want a property as a selector names it, JMSCorrelationID, JMSMessageID, JMSType or JMSTimestamp", name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (h *Headers) policy() *policy.Headers {
	if h == nil {
		return nil
	}
	p := policy.Headers(*h)
	p.Restamp = h.Restamp || h.DefaultTTL > 0 || h.MaxTTL > 0 || h.FutureOnly
	return &p
}

func (d DeadLetter) policy(check *checker, path string) policy.DeadLetter {
	p := policy.DeadLetter{
		Prefix: d.Prefix, Suffix: d.Suffix, UseTopic: d.UseTopic, PerSubscriber: d.PerSubscriber,
		Expired: *d.Expired, NonPersistent: d.NonPersistent, Expiration: d.Expiration,
	}
	switch d.Strategy {
	case "individual":
		p.Strategy = policy.DeadLetterIndividual
	case "discard":
		p.Strategy = policy.DeadLetterDiscard
	}
	if d.DiscardNames != "" {
		var err error
		if p.DiscardNames, err = regexp.Compile("^(?:" + d.DiscardNames + ")$"); err != nil {
			check.errorf(path+".discard_names", "%v", err)
		}
	}
	if d.Destination != "" {
		path += ".destination"
		targets := check.destination(path, d.Destination, openwire.KindQueue)
		if len(targets) > 1 || slices.ContainsFunc(targets, openwire.Destination.IsWildcard) {
			check.errorf(path, "want one destination, without wildcards")
		} else if len(targets) == 1 {
			p.Destination = targets[0]
		}
	}
	return p
}

func (r *Redelivery) policy() *policy.Redelivery {
	if r == nil {
		return nil
	}
	return &policy.Redelivery{
		MaxRedeliveries: int(*r.MaxRedeliveries), InitialDelay: *r.InitialDelay, Delay: *r.Delay,
		Multiplier: r.Multiplier, MaxDelay: r.MaxDelay, Jitter: r.Jitter, Discard: r.Discard,
	}
}

func (s *SlowConsumer) policy() *policy.SlowRate {
	if s == nil {
		return nil
	}
	p := &policy.SlowRate{
		Threshold: float64(s.Threshold), CheckPeriod: s.CheckPeriod, Kill: s.Policy == "kill", Repeat: s.Repeat,
		StalledAfter: s.defaultStalledAfter(),
	}
	if s.StalledAfter != nil {
		p.StalledAfter, p.KillStalled = *s.StalledAfter, p.Kill
	}
	return p
}

// defaultStalledAfter leaves a consumer that meets a low threshold, such as 5/h, the time to do so.
func (s *SlowConsumer) defaultStalledAfter() time.Duration {
	const longest = 365 * 24 * time.Hour
	twoMessages := time.Duration(min(2/float64(s.Threshold), longest.Seconds())) * time.Second
	return max(time.Minute, twoMessages)
}

func (a *AbortSlow) policy() *policy.AbortSlow {
	if a == nil {
		return nil
	}
	return &policy.AbortSlow{
		CheckPeriod: a.CheckPeriod, MaxDuration: *a.MaxDuration, MaxCount: a.MaxCount,
		MaxTimeSinceAck: a.MaxTimeSinceAck, Connection: a.Connection, IncludeBridges: a.IncludeBridges, IncludeIdle: a.IncludeIdle,
	}
}

func (l *PendingLimit) policy() *policy.PendingLimit {
	if l == nil {
		return nil
	}
	p := &policy.PendingLimit{Multiplier: l.Multiplier, Property: l.Property}
	if l.Count != nil {
		p.Count = *l.Count
	}
	switch l.Evict {
	case "lowest_priority":
		p.Eviction = policy.EvictLowestPriority
	case "superseded":
		p.Eviction = policy.EvictSuperseded
	}
	return p
}
