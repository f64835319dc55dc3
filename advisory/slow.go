package advisory

import (
	"fmt"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// A slowKey identifies a consumer that one rule currently finds slow.
type slowKey struct {
	consumer    *broker.Consumer
	destination openwire.Destination
	rule        broker.SlowRule
}

func (a *AdvisoryBroker) onSlowConsumerLocked(work *broker.Deferred, e broker.SlowConsumerEvent) {
	key := slowKey{e.Consumer, e.Destination, e.Rule}
	if e.Ended {
		a.slowConsumers.remove(key)
		return
	}
	// That a consumer is slow, and that it has closed, are reported by different goroutines.
	if open, _ := a.consumers.get(e.Consumer.Info().ConsumerID); open == e.Consumer {
		a.slowConsumers.add(key, e)
	}
	a.countAlarm(slowConsumerFamily, e.Destination)
	a.publish(work, slowConsumerFamily.topic(e.Destination), e.Consumer.Connection(), func() content {
		return aboutSlowConsumer(e)
	})
}

func aboutSlowConsumer(e broker.SlowConsumerEvent) content {
	info := e.Consumer.Info()
	p := properties{"consumerId": info.ConsumerID.String(), "reason": string(e.Rule)}
	if e.Rule == broker.SlowByRate {
		p["rate"], p["threshold"] = e.Rate, e.Threshold
	}
	return content{subject: info, properties: p}
}

// notifyArtemis publishes CONSUMER_SLOW, which Artemis sends for "notify" alone.
func (a *AdvisoryBroker) notifyArtemis(work *broker.Deferred, e broker.SlowConsumerEvent) {
	topic := openwire.Topic(broker.NotificationTopic)
	if e.Rule != broker.SlowByRate || e.Ended || e.Killed || !a.broker.Watched(topic) {
		return
	}
	id, now := e.Consumer.Info().ConsumerID, time.Now().UnixMilli()
	m := newMessage(topic, properties{
		"_AMQ_NotifType":      "CONSUMER_SLOW",
		"_AMQ_NotifTimestamp": now,
		"_AMQ_Address":        e.Destination.Name,
		"_AMQ_ConsumerCount":  int32(e.Consumers),
		"_AMQ_RemoteAddress":  e.Consumer.Connection().RemoteAddress(),
		"_AMQ_ConnectionName": string(id.ConnectionID),
		"_AMQ_ConsumerName":   id.Value,
		"_AMQ_SessionName":    fmt.Sprintf("%s:%d", id.ConnectionID, id.SessionID),
	})
	m.Timestamp = now
	a.broker.Publish(work, broker.SystemMessage{Message: m})
}
