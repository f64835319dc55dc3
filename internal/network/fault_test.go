package network_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var faultSeeds = flag.Int("fault.seeds", 3, "how many seeded runs TestConsumersHopWhileLinksAndBrokersFail makes")

// leaveInDoubt has a forward m1 to b, and never hear that it arrived.
func leaveInDoubt(w *world) (a, b *node) {
	b, a = w.startOnDisk("b"), w.startOnDisk("a", bridgeTo("b", duplex))
	b.user().stall(orders)
	w.mute("b", "a")
	a.user().send(orders, "m1")
	b.wantDepth(orders, 1)
	w.sever("a", "b")
	settle()
	return a, b
}

func TestMessageInDoubtGoesToNobodyElse(t *testing.T) {
	for name, fault := range map[string]func(a, b *node){
		"link":   func(_, _ *node) {},
		"source": func(a, _ *node) { a.crash(); a.start() },
		"target": func(_, b *node) { b.crash(); b.start() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a, b := leaveInDoubt(w)
				fault(a, b)
				near := a.user().consume(orders)
				a.user().send(orders, "m2")
				if near.want("m2"); a.totals().Unconfirmed != 1 {
					t.Fatalf("the status is %+v", a.network.Status())
				}
				if near.close(); len(a.broker.Prepared()) > 0 {
					t.Fatal("a move shows as a prepared transaction")
				}
				w.mend()
				redial()
				a.wantDepth(orders, 0)
				b.wantDepth(orders, 1)
			})
		})
	}
}

func TestDoubtEndsIfThePeerStaysAway(t *testing.T) {
	inWorld(t, func(w *world) {
		a, _ := leaveInDoubt(w)
		near := a.user().consume(orders)
		pass(59 * time.Minute)
		if near.want(""); a.totals().Unconfirmed != 1 {
			t.Fatalf("the status is %+v", a.network.Status())
		}
		pass(time.Minute)
		near.want("m1")
		a.wantLogged(1, "stayed away too long")
	})
}

func TestDoubtEndsIfThePeerTurnsTheBridgeAway(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := leaveInDoubt(w)
		b.stop()
		w.start("b", logins)
		w.mend()
		near := a.user().consume(orders)
		pass(59 * time.Minute)
		near.want("")
		pass(2 * time.Minute)
		near.want("m1")
	})
}

func TestDeadLettersThatShareAnIDAllCross(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b"))
		ann, letters := a.user(), b.user().consume(openwire.Queue("ActiveMQ.DLQ"))
		for _, queue := range []string{"Consumer.x.VirtualTopic.news", "Consumer.y.VirtualTopic.news"} {
			ann.consume(openwire.Queue(queue)).close()
		}
		m := text("m1")
		m.Expiration = time.Now().Add(time.Second).UnixMilli()
		w.check(ann.Send(ctx, openwire.Topic("VirtualTopic.news"), m))
		pass(time.Minute)
		a.wantForwarded(2)
		letters.want("m1 m1")
	})
}

func TestOrderlyStopLeavesNothingInDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.startOnDisk("a", bridgeTo("b", "prefetch: 5"))
		a.user().send(orders, strings.Repeat("m ", 100))
		_, err := b.user().Consume(ctx, orders, client.ConsumerOptions{Pull: true})
		w.check(err)
		pass(10*latency + latency/2)
		a.stop()
		w.sever("a", "b")
		a.start()
		if moved := b.depth(orders); moved == 0 || moved == 100 || a.depth(orders) != 100-moved || a.facts(orders).Unconfirmed > 0 {
			t.Fatalf("%d moved and %d stayed: %+v", moved, a.depth(orders), a.facts(orders))
		}
	})
}

func TestFullDestinationHoldsUpOnlyItself(t *testing.T) {
	const count = 5
	for key, full := range map[string]openwire.Destination{"queue": openwire.Queue("full"), "topic": openwire.Topic("full")} {
		inWorld(t, func(w *world) {
			b := w.start("b", "destinations: [{"+key+": full, memory_limit: 1MiB, spill: false, fail_if_no_space: true}]")
			a := w.start("a", bridgeTo("b", duplex))
			ann, bob, body := a.user(), b.user(), make([]byte, 2<<20)
			bob.stall(openwire.Queue(">")) // one subscription draws on every queue
			slow := bob.stall(full)
			for range count {
				w.check(ann.Send(ctx, full, client.NewBytes(body)))
			}
			ann.send(orders, "m1")
			b.wantDepth(orders, 1)
			b.wantDepth(full, 1)
			// More would add up to what the peer can hold back for the whole bridge.
			if sent := a.broker.Destinations(full)[0].InFlight; sent > 2 {
				t.Fatalf("%d large messages are on their way to the full %s", sent, key)
			}

			for range count {
				_, err := slow.Receive(ctx)
				w.check(err)
			}
			a.wantLogged(0, "down")
		})
	}
}

func TestRefusedDestinationHoldsUpOnlyItself(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.start("b", "security:",
			"  users: [{name: bridge, password: pw}, {name: bob, password: pw, groups: [staff]}]",
			"  permissions:",
			"    bridges: '*'",
			"    destinations:",
			"      - {queue: '>', read: [staff], admin: [staff]}",
			"      - {queue: orders, write: ['*'], admin: ['*']}",
			"      - {topic: 'ActiveMQ.Advisory.>', read: ['*']}")
		a := w.start("a", bridgeTo("b", "remote_user: bridge", "remote_password: pw", "advisory_for_failed_forward: true"))
		ann, secret := a.user(), openwire.Queue("secret")
		failures := ann.consume(openwire.Topic("ActiveMQ.Advisory.NetworkBridge.ForwardFailure"))
		far := b.connect(client.Options{User: "bob", Password: "pw"}).consume(openwire.Queue("secret,orders"))
		ann.send(secret, "s1 s2")
		pass(10 * time.Minute)
		ann.send(orders, "m1")
		far.want("m1")
		if tries := len(failures.take()); tries == 0 || tries > 60 {
			t.Fatalf("the peer refused %d times in ten minutes", tries)
		}
		ann.consume(secret).want("s1 s2")
		a.wantLogged(0, "down")
	})
}

// A hopper consumes in transactions, so that only a move can double a message.
type hopper struct {
	user
	at       *node
	consumer *client.Consumer
}

func hopTo(n *node) *hopper {
	h := &hopper{user: n.user(), at: n}
	var err error
	h.consumer, err = h.Consume(ctx, orders, client.ConsumerOptions{Ack: client.IndividualAck, Prefetch: 5})
	h.w.check(err)
	return h
}

func (h *hopper) receive(timeout time.Duration) (word string, ok bool) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	d, err := h.consumer.Receive(waiting)
	if err != nil {
		return "", false
	}
	tx, err := h.Begin(ctx)
	h.w.check(err)
	h.w.check(tx.Ack(d))
	h.w.check(tx.Commit(ctx))
	return textsOf([]*openwire.Message{d.Message}), true
}

func TestConsumersHopWhileLinksAndBrokersFail(t *testing.T) {
	doubts := 0
	for seed := range *faultSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(w *world) { doubts += playFaults(w, uint64(seed)) })
		})
	}
	if doubts == 0 {
		t.Fatal("no fault found a message on its way")
	}
}

// playFaults returns how many of its faults found a message on its way.
func playFaults(w *world, seed uint64) (doubts int) {
	random := rand.New(rand.NewPCG(seed, 0))
	options := [][]string{nil, farReaching}[seed%2]
	policy := []string{"paused: false", "redistribution_delay: 0s", "redistribution_delay: 20ms"}[seed%3]
	a, b, c := mesh(w.startOnDisk, options, "destinations: [{queue: '>', "+policy+"}]")
	nodes := []*node{a, b, c}
	pick := func() *node { return nodes[random.IntN(len(nodes))] }
	sent, consumed := 0, map[string]int{}
	h := hopTo(a)
	for range 150 {
		switch n, roll := pick(), random.IntN(100); {
		case roll < 35:
			u := n.user()
			for range 1 + random.IntN(8) {
				sent++
				w.check(u.Send(ctx, orders, text(strconv.Itoa(sent))))
			}
			w.check(u.Close())
		case roll < 55:
			for range random.IntN(8) {
				if word, ok := h.receive(latency); ok {
					consumed[word]++
				}
			}
		case roll < 70:
			w.check(h.Close())
			h = hopTo(n)
		case roll < 80:
			doubts += min(1, n.totals().Unconfirmed)
			w.sever(n.name, pick().name)
		case roll < 86:
			doubts += min(1, a.totals().Unconfirmed+b.totals().Unconfirmed+c.totals().Unconfirmed)
			n.crash()
			if n.start(); h.at == n {
				h = hopTo(pick())
			}
		default:
			w.mend()
			pass(time.Duration(random.IntN(20)) * time.Second)
		}
		time.Sleep(time.Duration(random.IntN(12)) * latency / 4)
	}

	w.mend()
	for word, ok := h.receive(time.Minute); ok; word, ok = h.receive(time.Minute) {
		consumed[word]++
	}
	for i := 1; i <= sent; i++ {
		if times := consumed[strconv.Itoa(i)]; times != 1 {
			w.t.Errorf("message %d of %d was consumed %d times", i, sent, times)
		}
	}
	for _, n := range nodes {
		n.wantDepth(orders, 0)
	}
	return doubts
}
