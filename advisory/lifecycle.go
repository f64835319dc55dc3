package advisory

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// removal returns the RemoveInfo that ends what a command with that header opened.
func removal(opened openwire.Header, id openwire.DataStructure) *openwire.RemoveInfo {
	return &openwire.RemoveInfo{
		Header:                  openwire.Header{ResponseRequired: opened.ResponseRequired},
		ObjectID:                id,
		LastDeliveredSequenceID: broker.UnknownDelivered,
	}
}

func (a *AdvisoryBroker) onConsumerLocked(work *broker.Deferred, e broker.ConsumerEvent) {
	info := e.Consumer.Info()
	if includesAdvisory(info.Destination) {
		return
	}
	a.registerConsumerLocked(e)
	a.publish(work, consumerFamily.topic(info.Destination), e.Consumer.Connection(), func() content {
		count := a.broker.ConsumerCount(info.Destination)
		if e.Removed {
			return aboutConsumer(removal(info.Header, info.ConsumerID), count)
		}
		return aboutConsumer(info, count)
	})
}

func (a *AdvisoryBroker) registerConsumerLocked(e broker.ConsumerEvent) {
	id := e.Consumer.Info().ConsumerID
	if e.Removed {
		a.consumers.remove(id)
	} else {
		a.consumers.add(id, e.Consumer)
	}
}

func consumerTopic(c *broker.Consumer) openwire.Destination {
	return consumerFamily.topic(c.Info().Destination)
}

func aboutConsumer(subject openwire.DataStructure, count int) content {
	return content{subject: subject, properties: properties{"consumerCount": int32(count)}, noEvict: true}
}

func (a *AdvisoryBroker) onUnsubscribedLocked(work *broker.Deferred, e broker.UnsubscribedEvent) {
	a.publish(work, consumerFamily.topic(e.Destination), nil, func() content {
		return aboutConsumer(e.Info, a.broker.ConsumerCount(e.Destination))
	})
}

func (a *AdvisoryBroker) onProducerLocked(work *broker.Deferred, e broker.ProducerEvent) {
	info := e.Info
	if includesAdvisory(info.Destination) || info.Destination.IsZero() && !a.opts.AnonymousProducers {
		return
	}
	for _, member := range memberProducers(info) {
		key := producerKey{info.ProducerID, member.Destination}
		if e.Removed {
			a.producers.remove(key)
		} else {
			a.producers.add(key, member)
		}
		a.publish(work, producerTopic(member), e.Connection, func() content {
			c := a.aboutProducer(member)
			if e.Removed {
				c.subject = removal(info.Header, info.ProducerID)
			}
			return c
		})
	}
}

type producerKey struct {
	id          openwire.ProducerID
	destination openwire.Destination
}

// memberProducers shows a producer to a composite as one to each member, as Classic does.
func memberProducers(info *openwire.ProducerInfo) (all []*openwire.ProducerInfo) {
	if !info.Destination.IsComposite() {
		return []*openwire.ProducerInfo{info}
	}
	for _, name := range info.Destination.Members() {
		member := *info
		member.Destination = name
		all = append(all, &member)
	}
	return all
}

func producerTopic(info *openwire.ProducerInfo) openwire.Destination {
	if info.Destination.IsZero() {
		return anonymousProducerTopic
	}
	return producerFamily.topic(info.Destination)
}

func (a *AdvisoryBroker) aboutProducer(info *openwire.ProducerInfo) content {
	return content{subject: info, properties: properties{"producerCount": int32(a.broker.ProducerCount(info.Destination))}}
}

func (a *AdvisoryBroker) onConnectionLocked(work *broker.Deferred, e broker.ConnectionEvent) {
	info := e.Connection.Info()
	var subject openwire.DataStructure = info
	if e.Removed {
		a.connections.remove(info.ConnectionID)
		subject = removal(info.Header, info.ConnectionID)
	} else {
		a.connections.add(info.ConnectionID, info)
	}
	a.publish(work, connectionTopic, e.Connection, func() content { return content{subject: subject} })
}

func (a *AdvisoryBroker) onDestinationLocked(work *broker.Deferred, e broker.DestinationEvent) {
	d := e.Info.Destination
	if includesAdvisory(d) {
		return
	}
	if e.Info.OperationType == openwire.DestinationRemove {
		a.destinations[d.Kind].remove(d.Name)
		a.forgetAlarms(d)
	} else {
		a.destinations[d.Kind].add(d.Name, e.Info)
	}
	a.publish(work, destinationTopic(d.Kind), e.Connection, func() content { return aboutDestination(e.Info) })
}

func aboutDestination(info *openwire.DestinationInfo) content {
	return content{subject: info, noEvict: info.Destination.IsTemporary()}
}
