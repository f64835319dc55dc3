package network_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// inEachForm plays a test on brokers a and b, joined in each way that carries messages both ways.
func inEachForm(t *testing.T, options, settings []string, play func(w *world, a, b *node)) {
	forms := map[string]func(w *world) (a, b *node){
		"dialled": func(w *world) (a, b *node) {
			b = w.start("b", settings...)
			return w.start("a", append(settings, bridgeTo("b", append(options, duplex)...))...), b
		},
		"accepted": func(w *world) (a, b *node) {
			a = w.start("a", settings...)
			return a, w.start("b", append(settings, bridgeTo("a", append(options, duplex)...))...)
		},
		"one-way": func(w *world) (a, b *node) {
			a, b = w.start("a", append(settings, bridgeTo("b", options...))...), w.start("b", append(settings, bridgeTo("a", options...))...)
			redial()
			return a, b
		},
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a, b := form(w)
				play(w, a, b)
			})
		})
	}
}

func TestGroupThatEachBrokerGaveToTheOtherIsDelivered(t *testing.T) {
	inEachForm(t, nil, nil, func(w *world, a, b *node) {
		sendInGroup := func(on *node, body string) {
			m := text(body)
			m.GroupID = openwire.NewString("g")
			w.check(on.user().SendAsync(ctx, orders, m))
			settle()
		}
		b.user().stall(orders)
		sendInGroup(a, "g1")
		near := a.user().consume(orders)
		sendInGroup(b, "g2")
		near.want("g2")
		sendInGroup(a, "g3")
		near.want("g3")
	})
}

// mesh starts three brokers, each with a duplex bridge to the others.
func mesh(start func(string, ...string) *node, options []string, settings ...string) (a, b, c *node) {
	options = append(options, duplex)
	c = start("c", settings...)
	b = start("b", append(settings, bridgeTo("c", options...))...)
	return start("a", append(settings, bridgeTo("b c", options...))...), b, c
}

func chain(w *world, options ...string) (a, b, c *node) {
	options = append(options, duplex)
	c = w.start("c")
	b = w.start("b", bridgeTo("c", options...))
	return w.start("a", bridgeTo("b", options...)), b, c
}

var farReaching = []string{"message_ttl: 3", "consumer_ttl: 3"}

func TestMessagesCrossOnDemandAlone(t *testing.T) {
	inEachForm(t, nil, nil, func(w *world, a, b *node) {
		ann, bob := a.user(), b.user()
		ann.send(orders, "m1 m2")
		for range bob.Browse(ctx, orders, "") {
			w.t.Fatal("a browser saw another broker's message")
		}
		settle()
		a.wantDepth(orders, 2)

		in := bob.consume(orders)
		if path := in.want("m1 m2")[0].BrokerPath; !slices.Equal(path, []openwire.BrokerID{a.broker.ID()}) {
			w.t.Fatalf("the message came by %v", path)
		}
		in.close()
		ann.send(orders, "m3")
		a.wantDepth(orders, 1)
		a.wantDemands(0)
	})
}

func TestOnlyWhatASelectorWantsCrosses(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b, c := chain(w, farReaching...)
		red, alsoRed, green := c.user().only("r", orders), c.user().only("r", orders), c.user().only("g", orders)
		b.wantDemands(2)
		alsoRed.close()
		a.user().send(orders, "b1 r1 g1 b2 r2")
		red.want("r1 r2")
		green.want("g1")
		a.wantDepth(orders, 2)
	})
}

func TestLocalConsumersComeFirstUnlessPriorityIsKept(t *testing.T) {
	for option, remote := range map[string]string{"decrease_priority: true": "", "decrease_priority: false": "m2 m4"} {
		inWorld(t, func(w *world) {
			b, a := w.start("b"), w.start("a", bridgeTo("b", option))
			a.user().consume(orders)
			far := b.user().consume(orders)
			a.user().send(orders, "m1 m2 m3 m4")
			far.want(remote)
		})
	}
}

func TestConduitWeighsManyConsumersAsOne(t *testing.T) {
	for option, demands := range map[string]int{"conduit: true": 1, "conduit: false": 3} {
		inWorld(t, func(w *world) {
			b, a := w.start("b"), w.start("a", bridgeTo("b", option))
			for range 3 {
				b.user().consume(orders)
			}
			a.wantDemands(demands)
		})
	}
}

func TestListsChooseWhatCrosses(t *testing.T) {
	lists := []string{"include: ['queue://in.>']", "exclude: ['queue://in.secret']", "static: ['queue://audit']"}
	inEachForm(t, lists, nil, func(_ *world, a, b *node) {
		ann, bob := a.user(), b.user()
		wild, other := bob.consume(openwire.Queue("in.>")), bob.consume(openwire.Queue("other,in.secret"))
		for _, name := range []string{"in.a", "in.secret", "other", "audit"} {
			ann.send(openwire.Queue(name), name)
		}
		pass(time.Minute)
		wild.want("in.a")
		other.want("")
		// Both ends have the static include, and still the message crosses only once.
		b.wantDepth(openwire.Queue("audit"), 1)
		b.wantForwarded(0)
	})
}

func TestStaticOnlyIgnoresConsumers(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b", "static_only: true", "static: ['queue://audit', 'topic://prices.>']"))
		in, news := b.user().consume(orders), b.user().consume(prices)
		a.user().send(orders, "m1")
		a.user().send(prices, "p1")
		in.want("")
		news.want("p1")
	})
}

func TestHopLimits(t *testing.T) {
	for _, each := range []struct {
		options []string
		depths  [3]int64
	}{
		{nil, [3]int64{1, 0, 0}},
		{[]string{"consumer_ttl: 2"}, [3]int64{0, 1, 0}},
		{[]string{"consumer_ttl: 2", "message_ttl: 2"}, [3]int64{0, 0, 1}},
		{[]string{"consumer_ttl: unlimited", "message_ttl: unlimited"}, [3]int64{0, 0, 1}},
	} {
		inWorld(t, func(w *world) {
			a, b, c := chain(w, each.options...)
			c.user().stall(orders)
			a.user().send(orders, "m1")
			pass(time.Minute)
			for i, n := range []*node{a, b, c} {
				n.wantDepth(orders, each.depths[i])
			}
		})
	}
}

func TestMessagesFollowTheirConsumerBack(t *testing.T) {
	inEachForm(t, nil, nil, func(_ *world, a, b *node) {
		a.user().send(orders, "m1 m2")
		for range 3 {
			for _, n := range []*node{b, a} {
				in := n.user().stall(orders)
				pass(time.Second)
				n.wantDepth(orders, 2)
				in.close()
			}
		}
		in := b.user().consume(orders)
		pass(time.Second)
		in.want("m1 m2")
	})
}

func TestMessagesThatHaveArrivedAreNotStrandedByTheHopLimit(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b, c := mesh(w.start, nil)
		a.user().send(orders, "m1")
		b.user().stall(orders).close()
		b.wantDepth(orders, 1)
		in := c.user().consume(orders)
		pass(time.Second)
		in.want("m1")
	})
}

func TestNoPingPongBetweenBusyConsumers(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b, c := mesh(w.start, farReaching)
		b.user().stall(orders)
		a.user().send(orders, "m1")
		a.user().stall(orders)
		pass(time.Minute)
		before := a.totals().Forwarded + b.totals().Forwarded + c.totals().Forwarded
		pass(time.Minute)
		if after := a.totals().Forwarded + b.totals().Forwarded + c.totals().Forwarded; after != before || after > 3 {
			t.Fatalf("the message had moved %d times, and a minute later %d", before, after)
		}
	})
}

// Each amqd sees the other as a way to the Classic, to which neither may return the message.
func TestNoPingPongBesideAClassicThatIsOutOfReach(t *testing.T) {
	inWorld(t, func(w *world) {
		options := append([]string{duplex}, farReaching...)
		b, a := w.start("b"), w.start("a", bridgeTo("b", options...))
		w.foreign = true
		c := w.start("c", bridgeTo("a b", options...))
		in := a.user().stall(orders)
		c.user().send(orders, "m1")
		in.close()
		c.user().stall(orders)
		pass(3 * time.Second)
		if moves := a.totals().Forwarded + b.totals().Forwarded; moves > 1 {
			t.Fatalf("the message has moved %d times between the amqd brokers", moves)
		}
	})
}

func TestMessagesReturnToAnExclusiveConsumerThatShutsOutLocalOnes(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b", duplex))
		b.user().stall(orders)
		a.user().send(orders, "m1")
		b.wantDepth(orders, 1)
		in := a.user().open(orders, client.ConsumerOptions{Exclusive: true})
		pass(time.Second)
		in.want("m1")
	})
}

func TestReturnToClassicTakesReplayAndItsDelay(t *testing.T) {
	for policy, returned := range map[string]string{"paused: false": "", "replay: {when_no_consumers: true, delay: 5s}": "m1"} {
		inWorld(t, func(w *world) {
			w.foreign = true
			b, a := w.start("b", "destinations: [{queue: '>', "+policy+"}]"), w.start("a", bridgeTo("b", duplex))
			a.user().send(orders, "m1")
			b.user().stall(orders).close()
			in := a.user().consume(orders)
			pass(4 * time.Second)
			in.want("")
			pass(time.Second)
			in.want(returned)
		})
	}
}

func TestAnyLocalConsumerStopsAReturnToClassicUnlessSelectorsCount(t *testing.T) {
	for aware, returned := range map[string]string{"false": "", "true": "m1"} {
		inWorld(t, func(w *world) {
			w.foreign = true
			b := w.start("b", "destinations: [{queue: '>', replay: {when_no_consumers: true, selector_aware: "+aware+"}}]")
			a := w.start("a", bridgeTo("b", duplex))
			a.user().send(orders, "m1")
			b.user().stall(orders).close()
			b.user().only("x", orders)
			in := a.user().consume(orders)
			pass(time.Minute)
			in.want(returned)
		})
	}
}

func TestVirtualTopicReachesEachQueueOnce(t *testing.T) {
	inEachForm(t, nil, nil, func(_ *world, a, b *node) {
		topic := openwire.Topic("VirtualTopic.news")
		queue := b.user().consume(openwire.Queue("Consumer.x.VirtualTopic.news"))
		a.user().send(topic, "m1")
		plain := b.user().consume(topic)
		a.user().send(topic, "m2")
		queue.want("m1 m2")
		plain.want("m2")
	})
}

func TestDemandBehindVirtualDestinations(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.start("b", "advisories: {virtual_consumers: true}")
		queue := b.user().consume(openwire.Queue("Consumer.x.VirtualTopic.news"))
		a := w.start("a", bridgeTo("b", "virtual_consumers: true", "include: ['topic://VirtualTopic.>']"))
		a.user().send(openwire.Topic("VirtualTopic.news"), "m1")
		queue.want("m1")
		queue.close()
		a.wantDemands(0)
	})
	inWorld(t, func(w *world) {
		b := w.start("b", "advisories: {virtual_consumers: true, virtual_consumers_on_creation: true}")
		a := w.start("a", bridgeTo("b", "virtual_consumers: true", "include: ['topic://VirtualTopic.>']"))
		queue := openwire.Queue("Consumer.x.VirtualTopic.news")
		b.user().consume(queue).close()
		a.user().send(openwire.Topic("VirtualTopic.news"), "m1")
		b.wantDepth(queue, 1)
		w.check(b.user().DeleteDestination(ctx, queue))
		settle()
		a.wantDemands(0)
	})
}

func TestRequestAndReply(t *testing.T) {
	for _, options := range [][]string{nil, {"include: ['queue://orders']"}} {
		inEachForm(t, options, nil, func(w *world, a, b *node) {
			ann, bob := a.user(), b.user()
			requests := bob.consume(orders)
			replyTo, err := ann.TempQueue(ctx)
			w.check(err)
			replies, request := ann.consume(replyTo), text("ping")
			request.ReplyTo = replyTo
			w.check(ann.Send(ctx, orders, request))
			settle()
			bob.send(requests.want("ping")[0].ReplyTo, "pong")
			replies.want("pong")

			w.check(ann.Close())
			settle()
			if b.wantDemands(0); len(b.broker.Destinations(replyTo))+len(a.broker.Destinations(replyTo)) > 0 {
				w.t.Fatal("the temporary queue has outlived its connection")
			}
		})
	}
}

func TestRepliesTakeAnotherRouteWhenOneGoes(t *testing.T) {
	inWorld(t, func(w *world) {
		a, _, c := mesh(w.start, farReaching)
		ann := a.user()
		replyTo, err := ann.TempQueue(ctx)
		w.check(err)
		replies := ann.consume(replyTo)
		w.sever("a", "c")
		settle()
		c.user().send(replyTo, "pong")
		replies.want("pong")
	})
}

// moveTo has a client connect to n as failover does, with its id and its temporary
// destination, while its old connection is still open. It never takes a message.
func (u user) moveTo(n *node, temporary openwire.Destination) {
	u.w.t.Helper()
	moved := n.user()
	for _, command := range []openwire.Command{
		&openwire.RemoveInfo{ObjectID: moved.ID()},
		&openwire.ConnectionInfo{ConnectionID: u.ID(), ClientID: string(u.ID()), FailoverReconnect: true},
		&openwire.DestinationInfo{ConnectionID: u.ID(), Destination: temporary},
		&openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{ConnectionID: u.ID(), SessionID: 1, Value: 1}, Destination: temporary},
	} {
		_, err := moved.Request(ctx, command)
		u.w.check(err)
	}
	settle()
}

func TestRepliesFollowAClientThatMovedUnnoticed(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b"))
		ann := a.user()
		replyTo, err := ann.TempQueue(ctx)
		w.check(err)
		ann.moveTo(b, replyTo)
		w.check(ann.Close())
		pass(2 * time.Second)
		a.user().send(replyTo, "pong")
		b.wantDepth(replyTo, 1)
	})
}

func TestClientThatMovesTakesItsTemporaryDestinationOverFromTheBridge(t *testing.T) {
	inEachForm(t, nil, nil, func(w *world, a, b *node) {
		ann := a.user()
		replyTo, err := ann.TempQueue(ctx)
		w.check(err)
		ann.consume(replyTo)
		ann.moveTo(b, replyTo)
		w.check(ann.Close())
		pass(2 * time.Second)
		a.user().send(replyTo, "pong")
		b.wantDepth(replyTo, 1)
	})
}

func TestPeerCannotListenToAClientsTemporaryTopic(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b"))
		ann := a.user()
		private, err := ann.TempTopic(ctx)
		w.check(err)
		ann.moveTo(b, private)
		a.wantDemands(0)
	})
}

func TestBodiesCrossCompressed(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b", "compress: true"))
		in, body := b.user().consume(orders), strings.Repeat("x", 1000)
		a.user().send(orders, body)
		w.check(a.user().Send(ctx, orders, client.NewBytes([]byte(body))))
		settle()
		got := in.take()
		asText, _ := got[0].Text()
		if asBytes, _ := got[1].Bytes(); !got[0].Compressed || !got[1].Compressed || asText != body || string(asBytes) != body {
			t.Fatalf("got %.20q and %.20q, compressed: %v, %v", asText, asBytes, got[0].Compressed, got[1].Compressed)
		}
	})
}
