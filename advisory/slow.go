package advisory

import (
	"fmt"
	"maps"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// isAdvised reports whether the policy asks for advisories about an episode.
func isAdvised(e broker.SlowConsumerEvent) bool {
	return e.Policy.Advisories.SlowConsumer || isBySlowRate(e)
}

// isBySlowRate reports whether the setting slow_consumer covers an episode.
func isBySlowRate(e broker.SlowConsumerEvent) bool {
	return e.Policy.SlowRate != nil && e.Rule != broker.SlowByPrefetch
}

func (a *AdvisoryBroker) onSlowConsumerLocked(work *broker.Deferred, e broker.SlowConsumerEvent) {
	_, announced := a.slowConsumers.get(e.ID)
	switch {
	case e.Ended && announced:
		a.slowConsumers.remove(e.ID)
		a.publish(work, recoveredFamily.topic(e.Destination), e.Consumer.Connection(), func() content { return aboutRecovery(e) })
	case !e.Ended && isAdvised(e):
		if !announced {
			a.slowConsumers.add(e.ID, e.ID)
		}
		a.countAlarm(slowConsumerFamily, e.Destination)
		a.publish(work, slowConsumerFamily.topic(e.Destination), e.Consumer.Connection(), func() content { return aboutSlowConsumer(e) })
	}
}

func (a *AdvisoryBroker) replaySlowConsumersLocked(work *broker.Deferred, to *broker.Consumer) {
	for id := range a.slowConsumers.inOrder {
		if e, open := a.broker.LatestSlowEvent(id); open {
			a.replay(work, to, slowConsumerFamily.topic(e.Destination), func() content { return aboutSlowConsumer(e) })
		}
	}
}

func aboutSlowConsumer(e broker.SlowConsumerEvent) content {
	return content{subject: e.Consumer.Info(), properties: verdictProperties(e.SlowEpisode)}
}

func verdictProperties(e broker.SlowEpisode) properties {
	p := episodeProperties(e)
	switch e.Rule {
	case broker.SlowByRate:
		p["rate"], p["threshold"] = e.Rate, e.Threshold
	case broker.SlowBySilence:
		p["stalledMillis"] = e.Silence.Milliseconds()
	case broker.SlowByPrefetch:
	}
	return p
}

func aboutRecovery(e broker.SlowConsumerEvent) content {
	p := episodeProperties(e.SlowEpisode)
	p["outcome"], p["durationMillis"] = string(e.Outcome), time.Since(e.Began).Milliseconds()
	return content{subject: e.Consumer.Info(), properties: p}
}

func episodeProperties(e broker.SlowEpisode) properties {
	p := properties{
		"consumerId": e.ConsumerID.String(), "reason": string(e.Rule), "episode": e.ID,
		"clientId": e.ClientID, "remoteAddress": e.Address, "held": e.Held, "backlog": e.Backlog,
	}
	if e.User != "" {
		p["userName"] = e.User
	}
	return p
}

// notifyArtemis publishes CONSUMER_SLOW, which Artemis sends for "notify" alone.
func (a *AdvisoryBroker) notifyArtemis(work *broker.Deferred, e broker.SlowConsumerEvent) {
	topic := openwire.Topic(broker.NotificationTopic)
	if !isBySlowRate(e) || e.Ended || e.Killed || !a.broker.Watched(topic) {
		return
	}
	id, now := e.Consumer.Info().ConsumerID, time.Now().UnixMilli()
	p := properties{
		"_AMQ_NotifType":      "CONSUMER_SLOW",
		"_AMQ_NotifTimestamp": now,
		"_AMQ_Address":        e.Destination.Name,
		"_AMQ_ConsumerCount":  int32(e.Consumers),
		"_AMQ_RemoteAddress":  e.Consumer.Connection().RemoteAddress(),
		"_AMQ_ConnectionName": string(id.ConnectionID),
		"_AMQ_ConsumerName":   id.Value,
		"_AMQ_SessionName":    fmt.Sprintf("%s:%d", id.ConnectionID, id.SessionID),
	}
	maps.Copy(p, verdictProperties(e.SlowEpisode))
	m := newMessage(topic, p)
	m.Timestamp = now
	a.broker.Notify(work, m)
}
