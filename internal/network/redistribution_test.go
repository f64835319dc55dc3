package network_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// withDelay plays a test on two brokers whose queues have a redistribution delay.
func withDelay(t *testing.T, delay string, play func(w *world, a, b *node)) {
	inWorld(t, func(w *world) {
		policy := "destinations: [{queue: '>', redistribution_delay: " + delay + "}]"
		b, a := w.start("b", policy), w.start("a", policy, bridgeTo("b", duplex))
		pass(time.Minute)
		play(w, a, b)
	})
}

// wantAfterDelay checks that words come ten seconds from now, and not in nine.
func (in *inbox) wantAfterDelay(words string) {
	in.w.t.Helper()
	pass(9 * time.Second)
	in.want("")
	pass(time.Second)
	in.want(words)
}

func TestMessagesStayForABusyConsumerAndMoveAfterItHasLeft(t *testing.T) {
	withDelay(t, "10s", func(w *world, a, b *node) {
		busy, far := a.user().stall(orders), b.user().consume(orders)
		a.user().send(orders, "m1 m2")
		pass(time.Hour)
		far.want("")

		left := time.Now()
		busy.close()
		if due := a.facts(orders).RedistributionDue; !due.Equal(left.Add(10 * time.Second)) {
			w.t.Fatalf("the move is due in %v", time.Until(due))
		}
		far.wantAfterDelay("m1 m2")
		a.user().send(orders, "m3")
		far.want("m3")
	})
}

func TestDelayRunsWhereThereNeverWasAConsumer(t *testing.T) {
	withDelay(t, "10s", func(_ *world, a, b *node) {
		far := b.user().consume(orders)
		pass(time.Hour)
		a.user().send(orders, "m1")
		far.wantAfterDelay("m1")
	})
}

func TestNoDelayMovesAtOnce(t *testing.T) {
	withDelay(t, "0s", func(_ *world, a, b *node) {
		busy, far := a.user().stall(orders), b.user().consume(orders)
		a.user().send(orders, "m1")
		far.want("")
		busy.close()
		far.want("m1")
	})
}

func TestConsumerCancelsTheTimerAndABrowserDoesNot(t *testing.T) {
	withDelay(t, "10s", func(w *world, a, b *node) {
		ann, far := a.user(), b.user().consume(orders)
		ann.send(orders, "m1")
		pass(8 * time.Second)
		busy := ann.stall(orders)
		pass(time.Minute)
		far.want("")

		busy.close()
		pass(5 * time.Second)
		for _, err := range ann.Browse(ctx, orders, "") {
			w.check(err)
		}
		pass(5 * time.Second)
		far.want("m1")
	})
}

func TestConsumerStopsAMoveThatHasBegun(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.start("b")
		a := w.start("a", "destinations: [{queue: '>', redistribution_delay: 0s}]", bridgeTo("b", "prefetch: 1"))
		ann := a.user()
		for i := range 100 {
			w.check(ann.Send(ctx, orders, text(strconv.Itoa(i))))
		}
		_, err := b.user().Consume(ctx, orders, client.ConsumerOptions{Pull: true})
		w.check(err)
		pass(20 * latency)
		ann.stall(orders)
		pass(time.Minute)
		if moved := b.depth(orders); moved == 0 || moved > 20 || moved+a.depth(orders) != 100 {
			t.Fatalf("%d messages moved, and %d stayed", moved, a.depth(orders))
		}
	})
}

func TestWhatNoLocalSelectorMatchesMoves(t *testing.T) {
	withDelay(t, "10s", func(w *world, a, b *node) {
		ann, far := a.user(), b.user().consume(orders)
		red := client.ConsumerOptions{Selector: "kind = 'r'", Pull: true}
		ann.send(orders, "r1 g1 r2")
		// It comes and goes, which neither frees its own messages nor keeps the others.
		for range 12 {
			consumer, err := ann.Consume(ctx, orders, red)
			w.check(err)
			w.check(consumer.Close(ctx))
			pass(time.Second)
		}
		far.want("g1")
		pass(10 * time.Second)
		far.want("r1 r2")
	})
}

func TestGroupsAndUnwantedMessagesStayAndHoldUpNothing(t *testing.T) {
	const depth = 3000 // beyond what a bridge may refuse in one go
	withDelay(t, "0s", func(w *world, a, b *node) {
		ann := a.user()
		for i := range depth {
			m := text("unwanted")
			if i%2 == 0 {
				m = text("grouped")
				m.GroupID = openwire.NewString("g")
			}
			w.check(ann.SendAsync(ctx, orders, m))
		}
		ann.send(orders, "g1")
		b.user().only("g", orders).want("g1")
		a.wantDepth(orders, depth)
	})
}

func TestRemoteExclusiveConsumerDoesNotShutOutALocalOne(t *testing.T) {
	withDelay(t, "0s", func(_ *world, a, b *node) {
		b.user().open(orders, client.ConsumerOptions{Exclusive: true})
		near := a.user().consume(orders)
		a.user().send(orders, "m1")
		near.want("m1")
	})
}

// Spring's listeners, without caching, open a consumer for each receive.
func TestListenersThatComeAndGoCauseNoShuttling(t *testing.T) {
	withDelay(t, "2s", func(w *world, a, b *node) {
		const each = 20
		users := []user{a.user(), b.user()}
		for _, u := range users {
			for i := range each {
				w.check(u.Send(ctx, orders, text(strconv.Itoa(i))))
			}
		}
		for i := range 2 * each {
			consumer, err := users[i%2].Consume(ctx, orders, client.ConsumerOptions{})
			w.check(err)
			d, err := consumer.Receive(ctx)
			if w.check(err); d.RedeliveryCounter > 0 {
				w.t.Fatalf("receive %d is marked as redelivered", i)
			}
			pass(200 * time.Millisecond)
			w.check(consumer.Close(ctx))
		}
		a.wantForwarded(0)
		b.wantForwarded(0)
	})
}
