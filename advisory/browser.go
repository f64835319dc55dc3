package advisory

import (
	"slices"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// trackWatcherLocked keeps track of those, other than brokers, who may hear of consumers.
func (a *AdvisoryBroker) trackWatcherLocked(c *broker.Consumer, removed bool) {
	name := c.Info().Destination
	switch {
	case removed:
		delete(a.consumerWatchers, c)
	case name.IsQueue() && !name.IsComposite(), c.Connection().IsBroker():
	case slices.ContainsFunc(name.Members(), func(d openwire.Destination) bool {
		return d.Kind == openwire.KindTopic && wildcard.Overlaps(consumerFamily.prefix()+">", d.Name)
	}):
		a.consumerWatchers[c] = struct{}{}
	}
}

// skipBrowserLocked registers a browser without announcing it, if only bridges
// listen. A browser is no demand, and they may come and go by the thousand each second.
func (a *AdvisoryBroker) skipBrowserLocked(e broker.ConsumerEvent) bool {
	info := e.Consumer.Info()
	if !info.Browser || len(a.consumerWatchers) > 0 {
		return false
	}
	if e.Removed {
		a.consumers.remove(info.ConsumerID)
	} else {
		a.consumers.add(info.ConsumerID, e.Consumer)
	}
	return true
}
