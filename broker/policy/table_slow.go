package policy

import "github.com/amqd/amqd/openwire"

// WithSlowRateOf returns the policy p of a subscription to topics, which may be patterns. If p has no SlowRate,
// it gets the most lenient one of those topics. That never kills, since the subscriber reads other topics too.
func (t *Table) WithSlowRateOf(p *Policy, topics []openwire.Destination) *Policy {
	if p.SlowRate != nil || len(topics) == 1 && !topics[0].IsWildcard() {
		return p
	}
	var lenient *SlowRate
	consider := func(other *Policy) {
		if r := other.SlowRate; r != nil && (lenient == nil || r.Threshold < lenient.Threshold) {
			lenient = r
		}
	}
	for _, topic := range topics {
		consider(t.Lookup(topic))
		if topic.IsWildcard() {
			t.tries[topic.Kind].Overlapping(topic.Name, func(other entry) { consider(other.policy) })
		}
	}
	if lenient == nil {
		return p
	}
	p = new(*p)
	p.SlowRate = new(*lenient)
	p.SlowRate.Kill, p.SlowRate.KillStalled, p.SlowRate.FromTopics = false, false, true
	return p
}
