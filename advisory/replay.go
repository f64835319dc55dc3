package advisory

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// replayLocked tells a new subscriber what is open now. As in Classic, what is
// replayed depends on the literal names that it subscribed to: ActiveMQ.Advisory.> gets nothing.
func (a *AdvisoryBroker) replayLocked(work *broker.Deferred, to *broker.Consumer) {
	if !strings.Contains(to.Info().Destination.Name, prefix) {
		return
	}
	names := to.Info().Destination.Members()
	namesAny := func(start string) bool {
		return slices.ContainsFunc(names, func(d openwire.Destination) bool { return strings.HasPrefix(d.Name, start) })
	}
	if to.SubscribesTo(masterBrokerTopic) {
		a.replayStartLocked(work, to)
	}
	if slices.Contains(names, connectionTopic) {
		for info := range a.connections.inOrder {
			a.replay(work, to, connectionTopic, func() content { return content{subject: info} })
		}
	}
	for _, kind := range kinds {
		if topic := destinationTopic(kind); slices.Contains(names, topic) {
			for info := range a.destinations[kind].inOrder {
				a.replay(work, to, topic, func() content { return aboutDestination(info) })
			}
		}
	}
	if namesAny(producerFamily.prefix()) {
		for info := range a.producers.matching(names) {
			a.replay(work, to, producerTopic(info), func() content { return a.aboutProducer(info) })
		}
	}
	if namesAny(consumerFamily.prefix()) {
		a.replayConsumersLocked(work, to)
	}
	if namesAny(virtualFamily.prefix()) {
		a.replayVirtualLocked(work, to)
	}
	if namesAny(bridgeTopic.Name) {
		for b := range a.bridges.inOrder {
			a.replay(work, to, bridgeTopic, b.started)
		}
	}
	if namesAny(slowConsumerFamily.prefix()) {
		a.replaySlowConsumersLocked(work, to)
	}
}

func (a *AdvisoryBroker) replayConsumersLocked(work *broker.Deferred, to *broker.Consumer) {
	counts := map[openwire.Destination]int{} // a pattern's count is a sum over destinations
	for c := range a.consumers.matching(to.Info().Destination.Members()) {
		d := c.Info().Destination
		a.replay(work, to, consumerFamily.topic(d), func() content {
			if _, ok := counts[d]; !ok {
				counts[d] = a.broker.ConsumerCount(d)
			}
			return aboutConsumer(c.Info(), counts[d])
		})
	}
}

// replayStartLocked gives every subscriber the same message, with the same id.
func (a *AdvisoryBroker) replayStartLocked(work *broker.Deferred, to *broker.Consumer) {
	if a.started == nil {
		a.started = a.systemMessage(masterBrokerTopic, nil, content{}).Message
	}
	to.Replay(work, broker.SystemMessage{Message: a.started})
}
