package advisory

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var messageEventFamilies = [...]family{
	broker.Enqueued:     deliveredFamily,
	broker.Dispatched:   dispatchedFamily,
	broker.Consumed:     consumedFamily,
	broker.Expired:      expiredFamily,
	broker.Discarded:    discardedFamily,
	broker.DeadLettered: deadLetterFamily,
	broker.NoConsumer:   noConsumerFamily,
}

// Interest implements broker.Listener.
func (a *AdvisoryBroker) Interest(d openwire.Destination, p *policy.Policy) broker.EventMask {
	if a.opts.Off {
		return 0
	}
	interest := broker.Expired.Mask() | broker.DeadLettered.Mask()
	if includesAdvisory(d) {
		return interest
	}
	add := func(wanted bool, events broker.EventMask) {
		if wanted {
			interest |= events
		}
	}
	add(p.Advisories.Delivered, broker.Enqueued.Mask())
	add(p.Advisories.Dispatched, broker.Dispatched.Mask())
	add(p.Advisories.Consumed, broker.Consumed.Mask())
	add(p.Advisories.Discarded, broker.Discarded.Mask())
	add(p.Advisories.NoConsumer, broker.NoConsumer.Mask())
	add(p.Advisories.Full || p.Advisories.FastProducer, broker.FullEvents)
	return interest
}

func (a *AdvisoryBroker) onMessage(work *broker.Deferred, e broker.MessageEvent) {
	if includesAdvisory(e.Destination) {
		return // or each advisory would cause another
	}
	f := messageEventFamilies[e.Kind]
	if f == expiredFamily || f == deadLetterFamily {
		a.countAlarm(f, e.Destination)
	}
	if topic := f.topic(e.Destination); e.Kind != broker.NoConsumer {
		a.publish(work, topic, nil, func() content { return aboutMessage(e) })
	} else if a.broker.Watched(topic) {
		a.broker.Publish(work, broker.SystemMessage{Message: readdressed(e.Message, topic), View: viewOf(e.Message)})
	}
}

// aboutMessage keeps Classic's misspelling of "original", which subscribers rely on.
func aboutMessage(e broker.MessageEvent) content {
	m := *e.Message
	if !e.Policy.Advisories.IncludeBody {
		m.Content, m.Compressed = nil, false
	}
	p := properties{}
	if e.Kind != broker.DeadLettered {
		p["orignalMessageId"] = m.MessageID.String()
	}
	if e.Kind != broker.DeadLettered && e.Kind != broker.Expired {
		p["orignalDestination"] = e.Destination.String()
	}
	if e.Kind == broker.Dispatched || e.Kind == broker.Discarded {
		p["consumerId"] = e.ConsumerID.String()
	}
	if e.Kind == broker.Discarded {
		p["discardedCount"] = int32(e.Discards)
	}
	return content{subject: &m, properties: p}
}

// readdressed returns a NoConsumer advisory, which is the message itself.
func readdressed(original *openwire.Message, topic openwire.Destination) *openwire.Message {
	m := *original
	if m.OriginalDestination.IsZero() {
		m.OriginalDestination = m.Destination
	}
	m.Destination = topic
	m.TransactionID = nil
	return &m
}

func (a *AdvisoryBroker) onFull(work *broker.Deferred, e broker.FullEvent) {
	if e.Policy.Advisories.Full {
		a.countAlarm(fullFamily, e.Destination)
		a.publish(work, fullFamily.topic(e.Destination), e.Connection, func() content {
			name := "Main:" + e.Resource + ":" + e.Destination.String() + ":" + e.Resource
			return content{properties: properties{"usageName": name, "usageCount": e.UsedBytes}}
		})
	}
	if e.Policy.Advisories.FastProducer && e.Producer != nil {
		a.publish(work, fastProducerFamily.topic(e.Destination), e.Connection, func() content {
			return content{subject: e.Producer, properties: properties{"producerId": e.Producer.ProducerID.String()}}
		})
	}
}
