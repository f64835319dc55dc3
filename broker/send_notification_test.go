package broker_test

import (
	"testing"
	"testing/synctest"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var notifications = openwire.Topic(broker.NotificationTopic)

// notify publishes the notifications with the numbers from first to last.
func (r *crashRig) notify(first, last int) {
	work := r.NewDeferred()
	for n := first; n <= last; n++ {
		m := &openwire.Message{Destination: notifications}
		r.check(m.SetProperties(map[string]any{"_AMQ_NotifType": "CONSUMER_SLOW", "n": int32(n)}))
		r.Notify(work, m)
	}
	work.Flush()
	synctest.Wait()
}

func (c *crashClient) subscribeDurably(to openwire.Destination) openwire.ConsumerID {
	return c.subscribe(openwire.ConsumerInfo{Destination: to, SubscriptionName: to.Name, PrefetchSize: 1 << 20})
}

func numbersFrom(first, last int) (all []int) {
	for n := first; n <= last; n++ {
		all = append(all, n)
	}
	return all
}

func TestNotificationsWaitForAnAbsentSubscriberAcrossAPowerCut(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		for _, name := range []string{"pager", "archive"} {
			c := r.client(name)
			c.subscribeDurably(notifications)
			c.leave(broker.NoneDelivered)
		}
		live := r.client("live")
		id := live.consume(notifications)
		r.notify(1, 2)
		live.want(id, 1, 2)
		r.cutPower()
		r.notify(3, 3)
		r.cutPower()

		for _, name := range []string{"pager", "archive"} {
			c := r.client(name)
			if got := c.want(c.subscribeDurably(notifications), 1, 2, 3); !got[0].Persistent {
				t.Error("a notification is not persistent")
			}
		}
	})
}

func TestOnlyNotificationsGiveWayToTheirBound(t *testing.T) {
	const bound = broker.MaxNotifications
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		everything := openwire.Topic(">")
		c := r.client("pager")
		c.subscribeDurably(notifications)
		c.subscribeDurably(everything)
		c.leave(broker.NoneDelivered)
		r.client("application").put(notifications, nil, 0)
		r.notify(1, bound)
		r.restart()
		r.notify(bound+1, bound+500)
		r.cutPower()

		c = r.client("pager")
		c.want(c.subscribeDurably(notifications), append([]int{0}, numbersFrom(502, bound+500)...)...)
		c.want(c.subscribeDurably(everything), numbersFrom(0, bound-1)...)
	})
}
