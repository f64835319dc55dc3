package network_test

import (
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestOverlappingSubscriptionsShareOneForward(t *testing.T) {
	inEachForm(t, nil, nil, func(_ *world, a, b *node) {
		bob := b.connect(client.Options{ClientID: "bob"})
		all := []*inbox{
			bob.consume(prices), bob.consume(openwire.Topic("prices.>")), bob.consume(openwire.Topic(">")),
			bob.open(prices, client.ConsumerOptions{Durable: "s"}), bob.only("m", prices),
		}
		all[2].take() // it hears this broker's advisories too
		a.user().send(prices, "m1 m2")
		for _, in := range append(all[:2], all[3:]...) {
			in.want("m1 m2")
		}
		a.wantForwarded(2)
		a.wantDepth(prices, 0)
	})
}

func TestWithoutConduitOnlySelectedTopicMessagesCross(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b", "conduit: false"))
		red, green := b.user().only("r", prices), b.user().only("g", prices)
		a.user().send(prices, "r1 b1 g1")
		red.want("r1")
		green.want("g1")
		green.close()
		a.user().send(prices, "g2")
		a.wantForwarded(2)
	})
}

func TestMeshDeliversOnceAndSurvivesALink(t *testing.T) {
	for _, options := range []string{"decrease_priority: true", "decrease_priority: false", "suppress_duplicate_topics: false"} {
		inWorld(t, func(w *world) {
			a, b, c := mesh(w.start, append(farReaching, options))
			ann := a.user()
			all := []*inbox{ann.consume(prices), b.user().consume(prices), c.user().consume(prices)}
			wantAll := func(words string) {
				t.Helper()
				ann.send(prices, words)
				for _, in := range all {
					in.want(words)
				}
			}
			wantAll("m1 m2")
			w.sever("a", "c")
			settle()
			wantAll("m3")
			w.mend()
			redial()
			wantAll("m4")
			for _, in := range all {
				in.close()
			}
			for _, n := range []*node{a, b, c} {
				n.wantDemands(0)
			}
		})
	}
}

func TestMeshKeepsOneRouteAndSendsNoSecondCopy(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b, c := mesh(w.start, append(farReaching, "suppress_duplicate_queues: true"))
		c.user().consume(prices)
		c.user().consume(orders)
		a.wantDemands(2)

		b.user().consume(prices)
		a.user().send(prices, "m1")
		a.wantForwarded(2)
		b.wantForwarded(0)
		c.wantForwarded(0)
	})
}

func TestDurableSubscriptionCollectsWhileAnythingIsDown(t *testing.T) {
	for _, foreign := range []bool{false, true} {
		inWorld(t, func(w *world) {
			w.foreign = foreign
			b, a := w.start("b"), w.startOnDisk("a", bridgeTo("b"))
			bob, durable := b.connect(client.Options{ClientID: "bob"}), client.ConsumerOptions{Durable: "s"}
			bob.open(prices, durable).close()
			a.user().send(prices, "m1")
			w.sever("a", "b")
			settle() // a crash flags what a consumer that is still attached may have had
			a.user().send(prices, "m2")
			a.crash()
			a.start()
			a.user().send(prices, "m3")
			w.mend()
			redial()
			a.wantDepth(prices, 0)

			in := bob.open(prices, durable)
			in.want("m1 m2 m3")
			plain := b.user().consume(prices)
			in.close()
			w.check(bob.Unsubscribe(ctx, "s"))
			settle()
			a.user().send(prices, "m4")
			if plain.want("m4"); len(a.broker.DurableConsumers()) > 0 {
				t.Fatal("the bridge's durable subscription has outlived the last subscriber")
			}
		})
	}
}

func TestDurableSubscriptionsThatChangedWhileTheLinkWasDown(t *testing.T) {
	inEachForm(t, nil, nil, func(w *world, a, b *node) {
		bob, news := b.connect(client.Options{ClientID: "bob"}), openwire.Topic("news")
		bob.open(prices, client.ConsumerOptions{Durable: "old"}).close()
		w.sever("a", "b")
		w.check(bob.Unsubscribe(ctx, "old"))
		bob.open(news, client.ConsumerOptions{Durable: "new"}).close()
		w.mend()
		redial()
		if got := a.broker.DurableConsumers(); len(got) != 1 || got[0].SubscriptionName != "NC-DS_a_news" || got[0].ClientID != "NC_b_inbound_a" {
			w.t.Fatalf("the bridge's durable subscriptions are %+v", got)
		}
		b.wantDemands(0)
	})
}

func TestDurableDemandTravelsAlongAChain(t *testing.T) {
	inWorld(t, func(w *world) {
		a, _, c := chain(w, farReaching...)
		cat, durable := c.connect(client.Options{ClientID: "cat"}), client.ConsumerOptions{Durable: "s"}
		cat.open(prices, durable).close()
		w.sever("a", "b")
		w.sever("b", "c")
		a.user().send(prices, "m1")
		w.mend()
		redial()
		in := cat.open(prices, durable)
		in.want("m1")
		in.close()
		w.check(cat.Unsubscribe(ctx, "s"))
		settle()
		a.wantDemands(0)
	})
}

func TestForcedAndConfiguredDurableTopics(t *testing.T) {
	for _, option := range []string{"include: ['topic://prices.>?forceDurable=true']", "durable: ['topic://prices.eu']"} {
		inWorld(t, func(w *world) {
			b, a := w.start("b"), w.start("a", bridgeTo("b", option))
			in := b.user().consume(prices)
			w.sever("a", "b")
			a.user().send(prices, "m1")
			w.mend()
			redial()
			in.want("m1")
		})
	}
}
