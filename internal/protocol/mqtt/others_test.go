package mqtt_test

import (
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

func TestClientOfAnotherProtocolKeepsItsID(t *testing.T) {
	run(t, "", "", func(r *rig) {
		j := r.jms()
		r.dial("jms").want(packet.Connack, packet.InvalidClientID)
		check(r.t, j.outbox.Err())
	})
}

// migrate adds a durable subscription as a migration from Classic does.
func (r *rig) migrate(name, topic, selector string) {
	info := &openwire.ConsumerInfo{ClientID: "c", SubscriptionName: name, Destination: openwire.Topic(topic), Selector: selector}
	check(r.t, r.broker.Operator().Subscribe(info))
}

func TestSessionFromClassicIsResumed(t *testing.T) {
	run(t, logins, "", func(r *rig) {
		r.migrate("EXACTLY_ONCE:staff/+", "staff.*", "")
		r.connect("pub", as("root")).publish("staff/a", "waiting", 2)
		r.connect("c", as("eve"), v311).leave() // she may not read it, and so cannot discard it
		r.connect("c", as("ann"), v311, stored).wantPresent(true).receive("staff/a waiting 2")
		r.crash()
		r.dial("c", as("eve"), stored).want(packet.Connack, packet.NotAuthorized)
		r.connect("c", as("ann"), v311, stored).wantPresent(true).consume("staff/a waiting 2 dup")
	})
}

func TestCleanStartEndsOnlyASessionFromClassic(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.migrate("AT_LEAST_ONCE:a/#", "a.>", "")
		r.migrate("of JMS", "a.>", "")
		r.migrate("AT_LEAST_ONCE:b", "other", "")
		r.migrate("AT_LEAST_ONCE:c", "c", "price > 1")
		r.connect("c").wantPresent(false).leave()
		left := r.broker.Operator().Subscriptions()
		if len(left) != 3 {
			r.t.Errorf("these are left: %+v", left)
		}
		r.connect("c", stored).wantPresent(false)
	})
}

func TestSharedSubscriptionThatFillsTheStoreCanBeJoined(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.connect("away", stored).subscribe("$share/g/a", 1).leave()
		r.connect("pub").publish("a", strings.Repeat("x", 2<<20), 1)
		r.settings = load(r.t, "limits: {store: 1MiB}", "")
		r.crash()
		worker := r.connect("worker")
		if got := worker.trySubscribe("$share/new/a", 1); got != packet.QuotaExceeded {
			r.t.Fatalf("a new group gets %#x", got)
		}
		worker.subscribe("$share/g/a", 1).want(packet.Publish, packet.Success)
	})
}
