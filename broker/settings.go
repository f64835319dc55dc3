package broker

import (
	"cmp"

	"github.com/amqd/amqd/broker/policy"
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
