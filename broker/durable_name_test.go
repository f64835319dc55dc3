package broker_test

import (
	"testing"

	"github.com/amqd/amqd/broker/policy"
)

func TestDurableKeepsItsBacklogUnderAnotherSpellingOfItsComposite(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.register("ann", crashDurable("prices.us,prices.eu", ""))
		r.client("bob").put(crashPrices, nil, 1)
		r.restart()

		ann := r.client("ann")
		ann.want(ann.subscribe(crashDurable("prices.us,topic://prices.eu", "")), 1)
	})
}
