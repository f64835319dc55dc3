package metrics

import (
	"math"
	"time"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// backlogs leaves out temporary destinations and advisory topics.
func (e exposition) backlogs(all []service.Backlog) {
	now := time.Now()
	age := func(b *service.Backlog) float64 {
		switch {
		case b.Size == 0:
			return 0
		case b.Oldest.IsZero():
			return math.NaN()
		}
		return max(now.Sub(b.Oldest).Round(time.Millisecond).Seconds(), 0)
	}
	drain := func(b *service.Backlog) float64 { return math.Ceil(b.DrainSeconds) }

	queues := make([]row[service.Backlog], 0, len(all))
	var durables []row[service.Backlog]
	topics := map[string]float64{}
	for i := range all {
		b := &all[i]
		switch name := b.Destination; {
		case name.Kind == openwire.KindQueue:
			queues = append(queues, row[service.Backlog]{labels("destination", name.Name), b})
		case b.Subscription != "":
			durables = append(durables, row[service.Backlog]{subscriptionLabels(b.ClientID, b.Subscription, name.Name), b})
		case name.Kind == openwire.KindTopic && !openwire.IsAdvisory(name):
			topics[name.Name] = max(topics[name.Name], age(b))
		}
	}
	var subscribers []row[float64]
	for name, oldest := range topics {
		subscribers = append(subscribers, row[float64]{labels("destination", name), &oldest})
	}

	const ageHelp, drainHelp = "Age of the oldest message that is not acknowledged", "Time to empty at the recent net rate; +Inf if it is not shrinking"
	column(e, "amqd_queue_oldest_message_age_seconds", gauge, ageHelp, queues, age)
	column(e, "amqd_queue_drain_seconds", gauge, drainHelp, queues, drain)
	column(e, "amqd_subscription_oldest_message_age_seconds", gauge, ageHelp, durables, age)
	column(e, "amqd_subscription_drain_seconds", gauge, drainHelp, durables, drain)
	column(e, "amqd_topic_oldest_message_age_seconds", gauge, ageHelp+" by a subscriber that is not durable", subscribers, itself)
}

func subscriptionLabels(clientID, name, topic string) string {
	return labels("client_id", clientID, "subscription", name, "destination", topic)
}

func itself(value *float64) float64 { return *value }
