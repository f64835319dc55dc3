package advisory

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// virtualFamily announces the consumers of the destinations that a virtual destination feeds,
// as if they consumed the virtual one. A bridge then forwards its messages to this broker.
const virtualFamily family = "VirtualDestination.Consumer"

// A virtualDemand is why a destination wants a virtual destination's messages: it has a consumer, or just exists.
type virtualDemand struct {
	consumer    *broker.Consumer
	destination openwire.Destination
}

func (a *AdvisoryBroker) onVirtualConsumerLocked(work *broker.Deferred, e broker.ConsumerEvent) {
	// A bridge's own subscriptions would bring messages here only to send them back.
	info := e.Consumer.Info()
	isLocalConsumer := !info.Browser && !info.NetworkSubscription
	if a.opts.VirtualConsumers && isLocalConsumer && !includesAdvisory(info.Destination) {
		a.changeVirtualLocked(work, virtualDemand{consumer: e.Consumer}, info.Destination, e.Removed)
	}
}

func (a *AdvisoryBroker) onVirtualDestinationLocked(work *broker.Deferred, e broker.DestinationEvent) {
	d, removed := e.Info.Destination, e.Info.OperationType == openwire.DestinationRemove
	byBridge := e.Connection != nil && e.Connection.IsBroker()
	enabled := a.opts.VirtualConsumers && a.opts.VirtualConsumersOnCreation
	if enabled && d.Kind == openwire.KindQueue && (removed || !byBridge) {
		a.changeVirtualLocked(work, virtualDemand{destination: d}, d, removed)
	}
}

func (a *AdvisoryBroker) changeVirtualLocked(work *broker.Deferred, demand virtualDemand, fed openwire.Destination, removed bool) {
	if removed {
		infos, _ := a.virtual.get(demand)
		a.virtual.remove(demand)
		for _, info := range infos {
			a.publish(work, virtualTopic(info), nil, func() content {
				return a.aboutVirtual(info, removal(info.Header, info.ConsumerID))
			})
		}
		return
	}
	var infos []*openwire.ConsumerInfo
	for _, source := range a.broker.VirtualSources(fed) {
		a.lastVirtual++
		id := openwire.ConsumerID{
			ConnectionID: openwire.ConnectionID(a.broker.ID() + ":virtual"), SessionID: 1, Value: a.lastVirtual,
		}
		info := &openwire.ConsumerInfo{ConsumerID: id, Destination: source}
		infos = append(infos, info)
		a.publish(work, virtualTopic(info), nil, func() content { return a.aboutVirtual(info, info) })
	}
	if len(infos) > 0 {
		a.virtual.add(demand, infos)
	}
}

func virtualTopic(info *openwire.ConsumerInfo) openwire.Destination {
	return virtualFamily.topic(info.Destination)
}

func (a *AdvisoryBroker) aboutVirtual(info *openwire.ConsumerInfo, subject openwire.DataStructure) content {
	return aboutConsumer(subject, a.broker.ConsumerCount(info.Destination))
}

func (a *AdvisoryBroker) replayVirtualLocked(work *broker.Deferred, to *broker.Consumer) {
	for infos := range a.virtual.inOrder {
		for _, info := range infos {
			a.replay(work, to, virtualTopic(info), func() content { return a.aboutVirtual(info, info) })
		}
	}
}
