package broker

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"
)

// redeliver adds to ch a later retry of e, if one is due. It reports whether the message is taken care of.
func (b *Broker) redeliver(work *Deferred, ch *change, e *entry) bool {
	policy, count := e.dest.policy.Redelivery, int(e.msg.RedeliveryCounter)
	if policy == nil {
		return false
	}
	if e.q.sub != nil { // a retry would reach every subscriber
		return policy.Discard && policy.MaxRedeliveries == 0
	}
	if policy.MaxRedeliveries >= 0 && count >= policy.MaxRedeliveries {
		return policy.Discard
	}
	delay := policy.delay(count).Milliseconds()
	job, err := withProperties(e.msg, map[string]any{
		"redeliveryDelay": delay, propertyJobID: b.newJobID(e.msg), propertyDirect: true,
	})
	if err != nil {
		return false
	}
	job.RedeliveryCounter++
	ch.add(work, b.jobPlan(job, work.now()+delay).movedFrom(e))
	return true
}

// delay returns the wait before the retry that follows count others.
func (r *Redelivery) delay(count int) time.Duration {
	d := float64(r.InitialDelay)
	switch {
	case count == 0:
	case r.Multiplier <= 1:
		d = float64(r.Delay)
	case d > 0:
		d *= math.Pow(r.Multiplier, float64(count))
	default:
		d = float64(r.Delay) * math.Pow(r.Multiplier, float64(count-1))
	}
	d = min(d, float64(cmp.Or(r.MaxDelay, maxScheduledDelay)))
	return time.Duration(d * (1 + r.Jitter*(2*rand.Float64()-1)))
}
