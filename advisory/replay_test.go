package advisory_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/amqd/amqd/openwire"
)

func TestAReplayOfSomeDestinationsFollowsTheirConsumers(t *testing.T) {
	b, _ := start(t)
	p, listener := connect(t, b, "client"), connect(t, b, "listener")
	var want []openwire.ConsumerID
	for round := range 5 {
		for _, name := range []string{"orders", "eu.invoices", "other", "eu.*", "us.invoices"} {
			id := p.open(openwire.Queue(name))
			if name == "orders" || name == "eu.invoices" || name == "eu.*" {
				want = append(want, id)
			}
		}
		p.close(want[round])
		want = slices.Delete(want, round, round+1)

		const queues = "ActiveMQ.Advisory.Consumer.Queue."
		subscription := listener.open(openwire.Topic(queues + "orders," + queues + "eu.>," + queues + "eu.invoices"))
		if got, _ := follow(t, listener.heard()); !slices.Equal(got, want) {
			t.Fatalf("round %d replayed %v, want %v", round, got, want)
		}
		listener.close(subscription)
	}
}

// watchOneQueue returns a function that subscribes to one queue's advisories of a family, and leaves again.
func watchOneQueue(tb testing.TB, family string, others int) func() {
	b, _ := start(tb)
	p := connect(tb, b, "client")
	for i := range others {
		queue := openwire.Queue(fmt.Sprint("other", i))
		p.open(queue)
		check(tb, p.AddProducer(&openwire.ProducerInfo{ProducerID: openwire.ProducerID{ConnectionID: "client", Value: int64(i)}, Destination: queue}))
	}
	step := func() { p.close(p.open(openwire.Topic("ActiveMQ.Advisory." + family + ".Queue.orders"))) }
	step() // builds the index
	return step
}

func TestAReplayOfOneDestinationVisitsNoOther(t *testing.T) {
	for _, family := range []string{"Consumer", "Producer"} {
		alone := testing.AllocsPerRun(10, watchOneQueue(t, family, 0))
		if crowded := testing.AllocsPerRun(10, watchOneQueue(t, family, 1000)); crowded > 2*alone {
			t.Errorf("%s: a subscription takes %v allocations beside 1,000 other queues, and %v alone", family, crowded, alone)
		}
	}
}

func BenchmarkReplayBesideOtherConsumers(b *testing.B) {
	for _, others := range []int{10, 10000} {
		b.Run(fmt.Sprint("others=", others), func(b *testing.B) {
			step := watchOneQueue(b, "Consumer", others)
			for b.Loop() {
				step()
			}
		})
	}
}
