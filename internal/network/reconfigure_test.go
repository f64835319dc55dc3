package network_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/network"
	"github.com/amqd/amqd/openwire"
)

// reconfigure gives a running node other settings, and does not wait for their effect.
func (n *node) reconfigure(settings ...string) {
	file := filepath.Join(n.w.t.TempDir(), "amqd.yaml")
	n.w.check(os.WriteFile(file, []byte("name: "+n.name+"\n"+strings.Join(settings, "\n")), 0o600))
	c, report := config.Load(config.Inputs{Files: []string{file}})
	n.w.check(report.Err())
	n.config = config.WithDefaults(c)
	n.broker.Reconfigure(config.Policies(c))
	var connectors []network.Connector
	for _, plan := range config.Bridges(c) {
		connectors = append(connectors, network.Connector{BridgePlan: plan})
	}
	n.network.Reconfigure(connectors)
}

func TestReconfigureDisturbsOnlyTheLinksThatChange(t *testing.T) {
	inWorld(t, func(w *world) {
		b, c := w.start("b"), w.start("c")
		a := w.start("a", bridgeTo("b"))
		atC := c.user().consume(orders)
		a.reconfigure(bridgeTo("c b"))
		settle()
		a.user().send(orders, "m1")
		atC.want("m1")

		a.reconfigure(bridgeTo("b"))
		settle()
		a.user().send(orders, "m2") // whose only route has gone
		a.wantDepth(orders, 1)
		b.user().consume(orders).want("m2")
		a.wantLogged(2, "the bridge is up")
		a.wantLogged(1, "the bridge stops")
		if status := a.network.Status(); len(status) != 1 || status[0].PeerName != "b" {
			t.Errorf("the bridges are %+v", status)
		}
	})
}

func TestABridgeThatChangesUnderTrafficLosesAndRepeatsNothing(t *testing.T) {
	for _, form := range []string{"duplex: false", duplex} {
		inWorld(t, func(w *world) {
			const count = 200
			b, a := w.start("b"), w.start("a")
			var want []string
			sender := a.user()
			for n := range count {
				want = append(want, fmt.Sprint("m", n))
				sender.send(orders, want[n])
			}
			in := b.user().consume(orders)
			for round := 0; a.broker.Destinations(orders)[0].Size > 0; round++ {
				if round == 10*count {
					t.Fatal("the messages do not move")
				}
				a.reconfigure(bridgeTo("b", form, fmt.Sprint("prefetch: ", 2+round%3)))
				pass(time.Duration(round%20) * latency)
			}
			in.want(strings.Join(want, " "))
			if ups := len(a.logged("the bridge is up")); ups < 5 {
				t.Errorf("the bridge came up only %d times", ups)
			}
			a.wantLogged(0, "there is already a bridge")
		})
	}
}

func TestReconfigureRestartsABridgeThatGaveUp(t *testing.T) {
	inWorld(t, func(w *world) {
		const bridge = "network: [{to: 'static:(tcp://b:1)?maxReconnectAttempts=1'}]"
		a := w.start("a", bridge)
		w.start("b")
		redial()
		a.wantLogged(0, "the bridge is up")
		a.reconfigure(bridge)
		settle()
		a.wantLogged(1, "the bridge is up")
	})
}

func TestDemandFollowsAReloadOfVirtualDestinations(t *testing.T) {
	inWorld(t, func(w *world) {
		const announcing = "advisories: {virtual_consumers: true}"
		b := w.start("b", announcing)
		in := b.user().consume(orders)
		a := w.start("a", bridgeTo("b", "virtual_consumers: true", "include: ['topic://sales']"))
		a.wantDemands(0)
		b.reconfigure(announcing, "composites: [{topic: sales, forward_to: [{queue: orders}]}]")
		settle()
		a.user().send(openwire.Topic("sales"), "m1")
		in.want("m1")
		b.reconfigure(announcing)
		settle()
		a.wantDemands(0)
	})
}
