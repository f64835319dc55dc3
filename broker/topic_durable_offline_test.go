package broker_test

import (
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
)

func TestOfflineTimeOutlivesTheBroker(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		want := func(since time.Time) {
			t.Helper()
			s := r.operator().Subscriptions()[0]
			if !s.OfflineSince.Equal(since) || !s.NoLocal {
				t.Fatalf("the subscription is %+v, want it offline since %v", s, since)
			}
		}
		info := crashDurable("prices.eu", "")
		info.NoLocal = true
		r.register("ann", info)
		left := time.Now()
		time.Sleep(time.Hour)
		r.cutPower()
		want(left)

		// A subscriber that was online at a crash is offline from the next start, and not from each later one.
		r.client("ann").subscribe(info)
		time.Sleep(time.Hour)
		r.cutPower()
		started := time.Now()
		want(started)
		time.Sleep(time.Hour)
		r.restart()
		want(started)
	})
}
