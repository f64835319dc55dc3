package broker_test

import (
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
)

func TestAPauseAndItsEndSurviveAPowerCut(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.client("ann").put(inbound, nil, 1)
		r.check(r.operator().SetPaused(inbound, true))
		r.cutPower()
		r.reconfigure(ruled(inbound, func(p *policy.Policy) { p.Paused = true }))
		r.reconfigure(policy.Set{})
		c := r.client("ann")
		id := c.consume(inbound)
		c.want(id)
		r.check(r.operator().SetPaused(inbound, false))
		c.want(id, 1)
		r.cutPower()
		c = r.client("ann")
		c.want(c.consume(inbound), -1)
	})
}

func TestAPausedQueueIsNotRemovedWhenIdle(t *testing.T) {
	crashTest(t, ruled(inbound, func(p *policy.Policy) { p.RemoveWhenIdle = time.Minute }), func(_ *testing.T, r *crashRig) {
		r.check(r.operator().Create(inbound))
		r.check(r.operator().SetPaused(inbound, true))
		time.Sleep(time.Hour)
		c := r.client("ann")
		c.put(inbound, nil, 1)
		c.want(c.consume(inbound))
	})
}
