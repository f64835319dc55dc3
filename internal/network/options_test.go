package network_test

import (
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire/client"
)

func TestPriorityBackupGoesBackToThePreferredPeer(t *testing.T) {
	for _, list := range []string{
		"failover:(tcp://b:1,tcp://c:1)?priorityBackup=true",
		"static:(failover:(tcp://c:1,tcp://b:1)?randomize=false&priorityBackup=true&priorityURIs=tcp://b:1)",
	} {
		inWorld(t, func(w *world) {
			backup := w.start("c").user().consume(orders)
			a := w.start("a", "network: [{to: '"+list+"'}]")
			pass(time.Hour)
			a.wantLogged(1, "the bridge is up")
			a.user().send(orders, "m1")
			backup.want("m1")

			first := w.start("b").user().consume(orders)
			pass(time.Hour)
			a.wantLogged(1, "priorityBackup prefers is back")
			a.user().send(orders, "m2")
			first.want("m2")
			backup.want("")
			a.wantForwarded(2)
		})
	}
}

func TestAPeersFrameLimitKeepsLargerMessagesHere(t *testing.T) {
	inWorld(t, func(w *world) {
		in := w.start("b").user().consume(orders)
		a := w.start("a", "network: [{to: 'static:(tcp://b:1)?discovered.wireFormat.maxFrameSize=10000'}]")
		w.check(a.user().Send(ctx, orders, client.NewText(strings.Repeat("x", 20000))))
		a.user().send(orders, "small")
		in.want("small")
		a.wantDepth(orders, 1)
	})
}

func TestAStalledWriteEndsTheBridge(t *testing.T) {
	inWorld(t, func(w *world) {
		in := w.start("b").user().consume(orders)
		a := w.start("a", "network: [{to: 'tcp://b:1?soWriteTimeout=2000'}]")
		a.user().send(orders, "m1")
		pass(time.Minute)
		a.wantLogged(0, "soWriteTimeout")

		w.eachCable(func(c *cable) { c.ends[0].stalled.Store(c.from == "a") })
		a.user().send(orders, "m2")
		pass(2 * stall)
		a.wantLogged(1, "soWriteTimeout of 2s")
		in.want("m1 m2")
	})
}

func TestBridgeRateHoldsBackAQueuesMessages(t *testing.T) {
	inWorld(t, func(w *world) {
		in := w.start("b").user().consume(orders)
		a := w.start("a", bridgeTo("b"), "destinations: [{queue: orders, bridge_rate: {limit: 2, period: 1m}}]")
		a.user().send(orders, "m1 m2 m3 m4 m5 m6")
		in.want("m1 m2")
		pass(59 * time.Second)
		in.want("")
		pass(time.Second)
		in.want("m3 m4")
		a.user().consume(orders).want("m5 m6")
	})
}
