package advisory

import (
	"slices"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// trackWatcherLocked keeps track of the clients, other than brokers, that may receive consumer advisories.
func (a *AdvisoryBroker) trackWatcherLocked(c *broker.Consumer, removed bool) {
	name := c.Info().Destination
	overlapsConsumerTopics := func(d openwire.Destination) bool {
		return d.Kind == openwire.KindTopic && wildcard.Overlaps(consumerFamily.prefix()+">", d.Name)
	}
	switch {
	case removed:
		delete(a.consumerWatchers, c)
	case name.IsQueue() && !name.IsComposite(), c.Connection().IsBroker():
	case slices.ContainsFunc(name.Members(), overlapsConsumerTopics):
		a.consumerWatchers[c] = struct{}{}
	}
}

// isUnwatchedBrowserLocked reports whether c is a browser that only bridges would be told of. It is
// not announced: bridges forward nothing for a browser, and thousands may come and go each second.
func (a *AdvisoryBroker) isUnwatchedBrowserLocked(c *broker.Consumer) bool {
	return c.Info().Browser && len(a.consumerWatchers) == 0
}
