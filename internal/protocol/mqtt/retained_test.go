package mqtt_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

func TestRetainedMessagesSurviveACrash(t *testing.T) {
	run(t, "destinations: [{topic: '>', remove_when_idle: 1m}]", "", func(r *rig) {
		pub := r.connect("pub")
		pub.retain("a/0", "unconfirmed", 0)
		pub.retain("a/1", "replaced", 1)
		pub.retain("a/2", "cleared", 1)
		pub.retain("a/1", "last", 2)
		pub.retain("a/2", "", 1)
		r.crash()
		time.Sleep(time.Hour)
		sub := r.connect("sub").subscribe("a/#", 1)
		sub.consume("a/0 unconfirmed 0 retained")
		sub.consume("a/1 last 1 retained")
		sub.wantNothing()

		j := r.jms()
		for _, name := range []string{"a.0", "a.1"} {
			check(r.t, j.conn.RemoveDestination(&openwire.DestinationInfo{Destination: openwire.Topic(name), Timeout: 1}))
		}
		r.wantNothingStored()
	})
}

func TestRetainedMessageIsAcknowledgedAfterItsSync(t *testing.T) {
	run(t, "", "", func(r *rig) {
		pub := r.connect("pub")
		for _, payload := range []string{"set", ""} {
			r.commits.Hold()
			pub.write(packet.Packet{Type: packet.Publish, ID: 1, QoS: 1, Retain: true, Topic: "a", Payload: []byte(payload)})
			pub.wantNothing()
			r.commits.Release(nil)
			pub.want(packet.Puback, packet.Success)
		}
	})
}

func TestRetainOptions(t *testing.T) {
	run(t, "", "", func(r *rig) {
		pub := r.connect("pub")
		pub.retain("a", "old", 0)
		plain := r.connect("plain", stored)
		for range 2 {
			plain.subscribe("a", 1).receive("a old 0 retained")
		}
		plain.leave()
		plain = r.connect("plain", stored)
		once := r.connect("once").subscribe("a", packet.RetainedIfNew)
		once.receive("a old 0 retained")
		once.subscribe("a", packet.RetainedIfNew)
		asPublished := r.connect("bridge").subscribe("a", packet.RetainedNever|packet.RetainAsPublished)
		pub.retain("a", "new", 0)
		plain.receive("a new 0")
		once.receive("a new 0")
		asPublished.receive("a new 0 retained")
	})
}

func TestNewSubscriptionGetsNoOtherSessionsBacklog(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.connect("first", stored).subscribe("a", 1).leave()
		r.connect("pub").publish("a", "m", 1)
		r.connect("second", stored).subscribe("a", 1).wantNothing()
	})
}

func TestRetainedMessagesHaveALimit(t *testing.T) {
	run(t, "limits: {memory: 1MiB}", "", func(r *rig) {
		pub, large := r.connect("pub"), strings.Repeat("x", 100<<10)
		for i := range 5 {
			p := pub.message(fmt.Sprint(i), large, 1)
			p.Retain, p.Properties.MessageExpiry = true, packet.Seconds{Value: 60, Set: true}
			pub.send(p)
		}
		sixth := packet.Packet{Type: packet.Publish, ID: 1, QoS: 1, Retain: true, Topic: "5", Payload: []byte(large)}
		pub.write(sixth)
		if got := pub.want(packet.Puback, packet.QuotaExceeded).Properties.ReasonString; !strings.Contains(got, "limits.memory") {
			r.t.Errorf("the refusal says %q", got)
		}
		pub.retain("0", large, 1)

		time.Sleep(time.Hour)
		pub.write(sixth)
		pub.want(packet.Puback, packet.QuotaExceeded) // which has the expired ones looked for
		time.Sleep(2 * time.Second)
		pub.send(sixth)
	})
}

func TestReplaysThatAreNeverTakenHaveALimit(t *testing.T) {
	run(t, "limits: {memory: 1MiB}", "", func(r *rig) {
		pub := r.connect("pub")
		for i := range 200 {
			pub.retain(fmt.Sprint(i), "m", 1)
		}
		sub := r.connect("sub", window(1)).subscribe("#", 1)
		sub.want(packet.Publish, packet.Success)
		for n := 0; sub.trySubscribe("#", 1) != packet.QuotaExceeded; n++ {
			if n > 1000 {
				r.t.Fatal("there is no limit")
			}
		}
	})
}
