package broker_test

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// subscribeWith opens a consumer whose accept function lets a test act in the middle of the broker's work.
func (c *crashClient) subscribeWith(info openwire.ConsumerInfo, meanwhile func(*openwire.Message)) openwire.ConsumerID {
	info.ConsumerID = openwire.ConsumerID{ConnectionID: c.id, SessionID: 1, Value: c.next()}
	_, err := c.AddConsumer(&info, func(m *openwire.Message) bool {
		meanwhile(m)
		return true
	})
	c.must(err)
	return info.ConsumerID
}

func TestRetroactiveDurableGetsOnceWhatIsSentWhileItSubscribes(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.register("early", crashDurable("prices.eu", ""))
		bob, late := r.client("bob"), r.client("late")
		bob.put(crashPrices, nil, 1)
		retained := bob.message(openwire.Topic("prices.asia"), map[string]any{"n": int32(2), "ActiveMQ.Retain": true})
		retained.Content = []byte("x")
		bob.send(retained)

		var sender sync.WaitGroup
		id := late.subscribeWith(retroactiveDurable("prices.>"), func(m *openwire.Message) {
			if m.Destination == crashPrices {
				return
			}
			sender.Go(func() { bob.put(crashPrices, nil, 3) })
			for range 10_000 { // synctest.Wait would never return if the send waits for a lock
				runtime.Gosched()
			}
		})
		sender.Wait()
		bob.put(crashPrices, nil, 4)
		late.want(id, 1, 2, 3, 4)
	})
}

func TestRetroactiveDurableWaitsForACommitThatHasBegun(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.register("early", crashDurable("prices.eu", ""))
		bob, late, other := r.client("bob"), r.client("late"), openwire.Topic("other")
		bob.put(crashPrices, nil, 1)
		tx := openwire.LocalTransactionID{ConnectionID: bob.id, Value: bob.next()}
		bob.must(bob.Begin(tx))
		bob.put(crashPrices, tx, 2)
		last := bob.message(other, nil)
		last.TransactionID = tx
		bob.send(last)

		// The commit stops at its last message, when 2 has its place but is not yet with the store.
		proceed, committed := make(chan struct{}), make(chan error)
		r.client("ann").subscribeWith(openwire.ConsumerInfo{Destination: other, PrefetchSize: 1}, func(*openwire.Message) {
			if r.Destinations(crashPrices)[0].Enqueued == 2 { // the check for space asks earlier
				<-proceed
			}
		})
		go func() { committed <- bob.commit(tx, true) }()
		synctest.Wait()
		subscribed := make(chan openwire.ConsumerID)
		go func() { subscribed <- late.subscribe(retroactiveDurable("prices.eu")) }()
		synctest.Wait()
		close(proceed)
		r.check(<-committed)
		id := <-subscribed
		bob.put(crashPrices, nil, 3)
		late.want(id, 1, 2, 3)
	})
}
