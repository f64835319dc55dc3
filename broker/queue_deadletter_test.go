package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestSubscriptionNameCannotSteerDeadLetters(t *testing.T) {
	news, chosen := openwire.Topic("news"), policy.Default()
	chosen.DeadLetter = policy.DeadLetter{Strategy: policy.DeadLetterIndividual, PerSubscriber: true}
	for subscription, want := range map[string]string{
		"s,payroll":                 "ActiveMQ.DLQ.Topic.news.ann:s_payroll",
		"s,temp-queue://gone":       "ActiveMQ.DLQ.Topic.news.ann:s_temp-queue://gone",
		"s.*.>?":                    "ActiveMQ.DLQ.Topic.news.ann:s._.__",
		strings.Repeat("s", 32_760): "ActiveMQ.DLQ",
	} {
		crashTest(t, policy.Set{Rules: []policy.Rule{{Pattern: news, Policy: chosen}}}, func(t *testing.T, r *crashRig) {
			c := r.client("ann")
			consumer := c.subscribe(openwire.ConsumerInfo{Destination: news, SubscriptionName: subscription, PrefetchSize: 1})
			c.put(news, nil, 1)
			c.ack(consumer, openwire.AckPoison, c.want(consumer, 1)[0], nil)
			c.want(consumer)
			if all := r.Destinations(openwire.Queue(">")); len(all) != 1 || all[0].Destination.Name != want || all[0].Size != 1 {
				t.Errorf("subscription %.30q: the queues are %.60v, want one message in %s", subscription, all, want)
			}
		})
	}
}

func TestExpiredDeadLetterIsDroppedUnlessItWasSentBack(t *testing.T) {
	chosen := policy.Default()
	chosen.DeadLetter.Strategy, chosen.DeadLetter.Expiration = policy.DeadLetterIndividual, time.Hour
	crashTest(t, policy.Set{Rules: []policy.Rule{{Pattern: openwire.Queue(">"), Policy: chosen}}}, func(t *testing.T, r *crashRig) {
		c := r.client("ann")
		m := c.message(workQueue, map[string]any{"dlqDeliveryFailureCause": "an earlier failure"})
		m.Persistent, m.OriginalDestination, m.Expiration = true, workQueue, time.Now().Add(time.Minute).UnixMilli()
		c.send(m)
		time.Sleep(2 * time.Minute)
		if size := r.queue("ActiveMQ.DLQ.Queue.work").Size; size != 1 {
			t.Fatalf("there are %d dead letters, want 1", size)
		}
		time.Sleep(time.Hour)
		if stored := r.Usage().Store; stored != 0 {
			t.Errorf("%d bytes remain after the dead letter expired", stored)
		}
	})
}
