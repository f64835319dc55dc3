package broker_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func retroactiveDurable(topic string) openwire.ConsumerInfo {
	info := crashDurable(topic, "")
	info.Retroactive, info.PrefetchSize = true, 10_000
	return info
}

func numbersUpTo(last int) []int {
	numbers := make([]int, last)
	for i := range numbers {
		numbers[i] = i + 1
	}
	return numbers
}

func TestRetroactiveDurableMergesDeepBacklogsInOrder(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.register("even", crashDurable("prices.>", "n % 2 = 0"))
		r.register("low", crashDurable("prices.eu", "n < 700"))
		r.register("odd", crashDurable("*.eu", "n % 2 = 1"))
		bob := r.client("bob")
		bob.put(openwire.Topic("prices.us"), nil, 2000)
		bob.put(crashPrices, nil, numbersUpTo(1000)...)
		r.restart() // the originals are on disk alone

		late := r.client("late")
		id := late.subscribe(retroactiveDurable("prices.eu"))
		r.client("bob").put(crashPrices, nil, 1001)
		late.want(id, numbersUpTo(1001)...)
	})
}

func TestRetroactiveDurableMissesNothingThatIsSentWhileItCopies(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.register("early", crashDurable("prices.eu", ""))
		bob, late := r.client("bob"), r.client("late")
		bob.put(crashPrices, nil, 1, 2)

		release := r.hold()
		subscribed := make(chan openwire.ConsumerID)
		go func() { subscribed <- late.subscribe(retroactiveDurable("prices.eu")) }()
		synctest.Wait()
		go bob.put(crashPrices, nil, 3)
		synctest.Wait()
		release()
		id := <-subscribed
		bob.put(crashPrices, nil, 4)
		late.want(id, 1, 2, 3, 4)
	})
}

func TestCopiedBacklogIsWholeOrAbsentAfterAPowerCut(t *testing.T) {
	for commits := range 12 {
		crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
			r.register("early", crashDurable("prices.eu", ""))
			r.client("bob").put(crashPrices, nil, numbersUpTo(600)...)
			late, subscribed := r.client("late"), make(chan openwire.ConsumerID, 1)
			release := r.hold()
			go func() { subscribed <- late.subscribe(retroactiveDurable("prices.eu")) }()
			for range commits {
				synctest.Wait()
				next := r.hold()
				release()
				release = next
			}
			synctest.Wait()
			cut := r.disk.LosePower(0)
			release()
			<-subscribed
			r.check(r.shutDown())
			r.disk = cut
			r.check(r.boot())

			again := r.client("late")
			if got := again.received(again.subscribe(retroactiveDurable("prices.eu"))); len(got) != 600 {
				t.Fatalf("after %d commits the subscription has %d messages, want 600", commits, len(got))
			}
		})
	}
}

func TestCopiedMessagesExpire(t *testing.T) {
	chosen := policy.Default()
	chosen.DeadLetter.Expired = false
	crashTest(t, policy.Set{Rules: []policy.Rule{{Pattern: crashPrices, Policy: chosen}}}, func(t *testing.T, r *crashRig) {
		r.register("early", crashDurable("prices.eu", ""))
		bob := r.client("bob")
		m := bob.numbered(crashPrices, 1, nil)
		m.Expiration = time.Now().Add(time.Minute).UnixMilli()
		bob.send(m)
		r.register("late", retroactiveDurable("prices.eu"))

		time.Sleep(2 * time.Minute)
		if expired := r.Destinations(crashPrices)[0].Expired; expired != 2 {
			t.Errorf("%d messages have expired, want the original and its copy", expired)
		}
	})
}

func TestRetroactiveDurableIsRefusedWhenItsCopiesDoNotFit(t *testing.T) {
	crashTest(t, policy.Set{Limits: policy.Limits{Store: 1 << 20}}, func(t *testing.T, r *crashRig) {
		r.register("early", crashDurable("prices.eu", ""))
		bob, late := r.client("bob"), r.client("late")
		for n := range 800 {
			m := bob.numbered(crashPrices, n, nil)
			m.Content = make([]byte, 800)
			bob.send(m)
		}
		info := retroactiveDurable("prices.eu")
		info.ConsumerID = openwire.ConsumerID{ConnectionID: late.id, SessionID: 1, Value: 1}
		if _, err := late.AddConsumer(&info, nil); !errors.Is(err, broker.ErrNoSpace) {
			t.Fatalf("got %v, want a lack of space", err)
		}
		if left := r.DurableConsumers(); len(left) != 1 {
			t.Errorf("there are %d subscriptions, want only the early one", len(left))
		}
	})
}

func TestRetroactiveDurableCopiesWithoutAStore(t *testing.T) {
	r := newRig(t, policy.Set{}, nil)
	for _, selector := range []string{"n > 1", "n < 3"} {
		p := r.connect()
		p.subscribe(crashDurable("prices.eu", selector))
		p.drop()
	}
	p := r.connect()
	for n := range int32(3) {
		m := p.message(crashPrices, map[string]any{"n": n + 1})
		m.Persistent = true
		p.send(m)
	}
	p.subscribe(retroactiveDurable("prices.eu"))
	var got []int
	for _, d := range p.deliveries() {
		got = append(got, crashNumber(d.Message))
	}
	if !slices.Equal(got, []int{1, 2, 3}) {
		t.Errorf("received %v, want 1, 2 and 3", got)
	}
}

func TestOperatorDeletesATopicWhoseSubscribersAreOffline(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		r.register("all", crashDurable("prices.>", ""))
		ann, bob := r.client("ann"), r.client("bob")
		ann.subscribe(crashDurable("prices.eu", ""))
		bob.put(crashPrices, nil, 1)
		bob.put(openwire.Topic("prices.us"), nil, 2)
		crashWantError(t, r.operator().Delete(crashPrices), "active subscription")

		ann.leave(broker.NoneDelivered)
		r.check(r.operator().Delete(crashPrices))
		r.cutPower()
		if left := r.DurableConsumers(); len(left) != 1 || len(r.Destinations(crashPrices)) > 0 {
			t.Fatalf("left are the subscriptions %+v and the topics %+v", left, r.Destinations(crashPrices))
		}
		all := r.client("all")
		all.want(all.subscribe(crashDurable("prices.>", "")), 2)
	})
}
