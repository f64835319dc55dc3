package advisory

import (
	"slices"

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

// virtualSources are the consumers that have been announced for one demand, one for each virtual destination
// that feeds it. There may be none until a reload.
type virtualSources struct {
	fed   openwire.Destination
	infos []*openwire.ConsumerInfo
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

// onRoutesLocked announces and withdraws the demand that a reload has changed, and leaves the rest.
func (a *AdvisoryBroker) onRoutesLocked(work *broker.Deferred) {
	for wanted := range a.virtual.inOrder {
		a.setSourcesLocked(work, wanted, a.broker.VirtualSources(wanted.fed))
	}
}

func (a *AdvisoryBroker) changeVirtualLocked(work *broker.Deferred, demand virtualDemand, fed openwire.Destination, removed bool) {
	if !removed {
		wanted := &virtualSources{fed: fed}
		a.virtual.add(demand, wanted)
		a.setSourcesLocked(work, wanted, a.broker.VirtualSources(fed))
	} else if wanted, ok := a.virtual.get(demand); ok {
		a.virtual.remove(demand)
		a.setSourcesLocked(work, wanted, nil)
	}
}

// setSourcesLocked announces the new sources before it withdraws the old, so that bridges see no gap.
func (a *AdvisoryBroker) setSourcesLocked(work *broker.Deferred, wanted *virtualSources, sources []openwire.Destination) {
	gone := wanted.infos
	wanted.infos = nil
	for _, source := range sources {
		if i := slices.IndexFunc(gone, func(info *openwire.ConsumerInfo) bool { return info.Destination == source }); i >= 0 {
			wanted.infos = append(wanted.infos, gone[i])
			gone = slices.Delete(gone, i, i+1)
			continue
		}
		a.lastVirtual++
		id := openwire.ConsumerID{
			ConnectionID: openwire.ConnectionID(a.broker.ID() + ":virtual"), SessionID: 1, Value: a.lastVirtual,
		}
		info := &openwire.ConsumerInfo{ConsumerID: id, Destination: source}
		wanted.infos = append(wanted.infos, info)
		a.publish(work, virtualTopic(info), nil, func() content { return a.aboutVirtual(info, info) })
	}
	for _, info := range gone {
		a.publish(work, virtualTopic(info), nil, func() content {
			return a.aboutVirtual(info, removal(info.Header, info.ConsumerID))
		})
	}
}

func virtualTopic(info *openwire.ConsumerInfo) openwire.Destination {
	return virtualFamily.topic(info.Destination)
}

func (a *AdvisoryBroker) aboutVirtual(info *openwire.ConsumerInfo, subject openwire.DataStructure) content {
	return aboutConsumer(subject, a.broker.ConsumerCount(info.Destination))
}

func (a *AdvisoryBroker) replayVirtualLocked(work *broker.Deferred, to *broker.Consumer) {
	for wanted := range a.virtual.inOrder {
		for _, info := range wanted.infos {
			a.replay(work, to, virtualTopic(info), func() content { return a.aboutVirtual(info, info) })
		}
	}
}
