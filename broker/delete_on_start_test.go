package broker_test

import (
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
)

func TestFirstDeleteOnStartIsRefusedUntilTheStoreIsEmpty(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		r.client("ann").put(workQueue, nil, 1)
		r.opts.DeleteOnStart = true
		for range 2 {
			r.check(r.shutDown())
			err := r.boot()
			crashWantError(t, err, "delete_on_start: false")
			crashWantError(t, err, "empty the store once")
		}
		r.opts.DeleteOnStart = false
		r.restart()
		c := r.client("ann")
		c.want(c.consume(workQueue), 1)
		c.leave(broker.NoneDelivered)
		r.check(r.operator().Delete(workQueue))

		r.opts.DeleteOnStart = true
		r.restart()
		r.client("ann").put(workQueue, nil, 2)
		r.cutPower()
		c = r.client("ann")
		c.want(c.consume(workQueue))
	})
}
