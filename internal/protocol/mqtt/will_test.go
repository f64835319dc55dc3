package mqtt_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

func TestWillSurvivesACrash(t *testing.T) {
	run(t, logins+"\n  populate_user_id: true", "", func(r *rig) {
		r.connect("watcher", as("root"), stored).subscribe("open/+", 2).leave()
		r.connect("polite", as("ann"), withWill("open/polite", 0)).leave()
		r.connect("lost", as("ann"), withWill("open/lost", 0)).drop()
		r.connect("device", as("ann"), withWill("open/a, b", 0), func(p *packet.Packet) {
			p.Login.Will.QoS, p.Login.Will.Retain, p.Login.Will.Properties.ContentType = 2, true, "text/plain"
		})
		r.crash()
		watcher := r.connect("watcher", as("root"), stored)
		watcher.consume("open/lost gone 1")
		if p := watcher.consume("open/a, b gone 2"); p.Properties.ContentType != "text/plain" {
			r.t.Errorf("its properties are %+v", p.Properties)
		}
		watcher.wantNothing()
		r.crash()
		r.connect("watcher", as("root"), stored).wantNothing()
		r.connect("late", as("root")).subscribe("open/+", 0).receive("open/a, b gone 0 retained")
	})
}

func TestStoredWillHasItsUserAndFeedsVirtualQueues(t *testing.T) {
	run(t, "security: {populate_user_id: true, users: [{name: ann, password: secret}]}", "mqtt: {virtual_topics: true}", func(r *rig) {
		queue := openwire.Queue("Consumer.a.VirtualTopic.status")
		r.jms().subscribe(queue, "")
		r.connect("device", as("ann"), withWill("status", 0))
		r.crash()
		if m := r.jms().subscribe(queue, "").received(1)[0]; m.UserID.String != "ann" {
			r.t.Errorf("its JMSXUserID is %+v", m.UserID)
		}
	})
}

func TestStoredWillGainsNoRight(t *testing.T) {
	settings := logins + "\n      - {topic: \"fixed.>\", write: users}"
	run(t, settings, "", func(r *rig) {
		r.connect("watcher", as("root"), stored).subscribe("fixed/+", 1).leave()
		r.connect("eve", as("eve"), withWill("fixed/new", 0))
		r.crash()
		r.wantLogged("lacks a right on topic://fixed.new")
		r.connect("watcher", as("root"), stored).wantNothing()
		if left := r.broker.Records(""); len(left) > 0 {
			r.t.Errorf("%d wills are left", len(left))
		}
	})
}

func TestWillWaitsOutItsDelayAcrossARestart(t *testing.T) {
	for _, crashes := range []bool{false, true} {
		t.Run(fmt.Sprint("crashes=", crashes), func(t *testing.T) {
			run(t, "", "", func(r *rig) {
				r.connect("away", stored, withWill("will/away", 30)).drop()
				r.connect("returned", stored, withWill("will/returned", 30)).drop()
				r.connect("returned", stored)
				r.connect("online", stored, withWill("will/online", 30))
				r.connect("back", stored, withWill("will/back", 30))
				time.Sleep(20 * time.Second)
				if crashes {
					r.crash()
				} else {
					r.stop()
					r.start()
				}
				watcher := r.connect("watcher").subscribe("will/+", 0)
				r.connect("back", stored)
				time.Sleep(9 * time.Second)
				watcher.wantNothing()
				time.Sleep(time.Second)
				watcher.receive("will/away gone 0")
				time.Sleep(19 * time.Second)
				watcher.wantNothing()
				time.Sleep(time.Second)
				watcher.receive("will/online gone 0")
				watcher.wantNothing()
				if left := r.broker.Records(""); len(left) > 0 {
					r.t.Errorf("%d wills are left", len(left))
				}
			})
		})
	}
}

func TestWillThatCannotBeStoredStaysInMemory(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.commits.isMixed = true
		watcher := r.connect("watcher").subscribe("will", 0)
		r.connect("c", withWill("will", 0)).drop()
		watcher.receive("will gone 0")
		r.wantLogged("could not store an MQTT client's will")
		if format := r.commits.Format(); format != 1 {
			r.t.Errorf("the store has format %d", format)
		}
	})
}

func TestRetainedWillIsDeliveredWhileTheStoreIsFull(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.connect("away", stored).subscribe("a", 1).leave()
		pub := r.connect("pub")
		pub.publish("a", strings.Repeat("x", 2<<20), 1)
		pub.retain("status", "online", 1)
		r.settings = load(r.t, "limits: {store: 1MiB}", "")
		r.crash()
		watcher := r.connect("watcher").subscribe("status", packet.RetainedNever)
		r.connect("c", withWill("status", 0), func(p *packet.Packet) { p.Login.Will.Retain = true }).drop()
		watcher.receive("status gone 0")
		r.connect("late").subscribe("status", 0).receive("status gone 0 retained")
	})
}

func TestConnectWithABadWillTakesNothingOver(t *testing.T) {
	run(t, "", "", func(r *rig) {
		holder := r.connect("c")
		r.dial("c", withWill("a/#", 0)).want(packet.Connack, packet.ProtocolError)
		holder.wantNothing()
	})
}
