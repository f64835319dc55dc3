package advisory

import (
	"sync/atomic"

	"github.com/amqd/amqd/openwire"
)

// An alarm is an advisory that monitoring counts without subscribing to it.
type alarm struct {
	family      family
	destination openwire.Destination
}

func (a *AdvisoryBroker) countAlarm(f family, d openwire.Destination) {
	count, _ := a.raised.LoadOrCompute(alarm{f, d}, func() *atomic.Int64 { return new(atomic.Int64) })
	count.Add(1)
}

func (a *AdvisoryBroker) forgetAlarms(d openwire.Destination) {
	for _, f := range [...]family{slowConsumerFamily, expiredFamily, deadLetterFamily, fullFamily} {
		a.raised.Delete(alarm{f, d})
	}
}

// Alarms returns how many SlowConsumer, Expired, MessageDLQd and FULL advisories
// have been raised, by advisory topic, whether or not anybody heard them.
func (a *AdvisoryBroker) Alarms() map[openwire.Destination]int64 {
	counts := map[openwire.Destination]int64{}
	for key, count := range a.raised.Range {
		counts[key.family.topic(key.destination)] += count.Load()
	}
	return counts
}
