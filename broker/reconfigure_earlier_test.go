package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// waysToChange are how a store comes under other settings. A new leader starts as a restart does.
var waysToChange = map[string]func(*crashRig, policy.Set){
	"reload and restart": func(r *crashRig, next policy.Set) {
		r.reconfigure(next)
		r.opts.Set = next
		r.restart()
	},
	"two starts": func(r *crashRig, next policy.Set) {
		r.opts.Set = next
		r.cutPower()
		r.restart()
	},
}

func TestARemovedRouteOutlastsARestart(t *testing.T) {
	for name, routed := range map[string]policy.Set{"virtual topic": defaultVirtualTopic(), "composite": forwarding(eventsTopic, eventsQueue)} {
		for way, change := range waysToChange {
			t.Run(name+"/"+way, func(t *testing.T) {
				routed.Destinations = []openwire.Destination{eventsQueue}
				crashTest(t, routed, func(_ *testing.T, r *crashRig) {
					const bulk = 80 // which makes a transaction overflow to the store
					c, small, large := r.client("ann"), crashXID(1), crashXID(2)
					c.must(c.Begin(small))
					c.must(c.Begin(large))
					c.put(eventsTopic, small, 1)
					for range bulk {
						m := c.numbered(eventsTopic, 2, large)
						m.Content = make([]byte, 64*kib)
						c.send(m)
					}
					c.mustPrepare(small)
					c.mustPrepare(large)
					c.putWith(eventsTopic, map[string]any{"AMQ_SCHEDULED_DELAY": int64(1000)})
					c.putWith(eventsTopic, map[string]any{"AMQ_SCHEDULED_CRON": "* * * * *"})

					change(r, policy.Set{})
					c = r.client("bob")
					c.putWith(eventsTopic, map[string]any{"AMQ_SCHEDULED_DELAY": int64(1000)}) // to a plain topic
					c.must(c.commit(small, false))
					c.must(c.commit(large, false))
					time.Sleep(2*time.Minute + time.Second)
					r.wantDepth(eventsQueue, 1+bulk+1+2)
				})
			})
		}
	}
}

func TestARemovedRouteOutlastsManyReloadsAndASubscriber(t *testing.T) {
	routed := defaultVirtualTopic()
	routed.Destinations = []openwire.Destination{eventsQueue}
	crashTest(t, routed, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		subscriber := c.consume(eventsTopic)
		m := c.message(eventsTopic, map[string]any{"n": int32(1), "AMQ_SCHEDULED_DELAY": int64(1000)})
		tx := c.begin()
		m.TransactionID = tx
		c.send(m)
		for n := range 40 {
			r.reconfigure(forwarding(inbound, openwire.Queue(fmt.Sprint("out", n))))
		}
		c.must(c.commit(tx, true))
		time.Sleep(2 * time.Second)
		c.want(c.consume(eventsQueue), 1)
		c.want(subscriber, 1)
	})
}

func TestALowerFrameSizeLeavesRoomForWhatIsHeld(t *testing.T) {
	const high, low, size = mib, 16 * kib, 64 * kib
	for way, change := range waysToChange {
		t.Run(way, func(t *testing.T) {
			crashTest(t, policy.Set{Limits: policy.Limits{FrameSize: high}}, func(t *testing.T, r *crashRig) {
				c := r.client("ann")
				m := c.numbered(inbound, 1, nil)
				m.Content = make([]byte, size)
				c.send(m)
				change(r, policy.Set{Limits: policy.Limits{FrameSize: low}})
				if got := r.DeliveryFrameSize(low); got <= size || got > high {
					t.Errorf("with the message held, frames may have %d bytes", got)
				}
				if got := r.DeliveryFrameSize(low / 2); got != low/2 {
					t.Errorf("on a listener with a limit of its own, frames may have %d bytes", got)
				}
				r.check(r.Operator().Delete(inbound))
				r.restart()
				if got := r.DeliveryFrameSize(low); got != low {
					t.Errorf("with the message gone, frames may have %d bytes", got)
				}
			})
		})
	}
}
