package mqtt_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

func (c *client) wantPresent(want bool) *client {
	c.t.Helper()
	if c.connack.SessionPresent != want {
		c.t.Fatalf("session present is %v", !want)
	}
	return c
}

func (c *client) wantID(got packet.Packet, want uint16) {
	c.t.Helper()
	if got.ID != want {
		c.t.Fatalf("the %v has the id %d, want %d", got.Type, got.ID, want)
	}
}

// interruptions are the two ways in which an exchange is cut off, which a client must not be able to tell apart.
func interruptions(t *testing.T, test func(r *rig, interrupt func(*client))) {
	t.Run("lost connection", func(t *testing.T) { run(t, "", "", func(r *rig) { test(r, (*client).drop) }) })
	t.Run("crash", func(t *testing.T) { run(t, "", "", func(r *rig) { test(r, func(*client) { r.crash() }) }) })
}

func TestSessionKeepsItsSubscriptionsAndMessages(t *testing.T) {
	interruptions(t, func(r *rig, interrupt func(*client)) {
		interrupt(r.connect("sub", v311, stored).wantPresent(false).subscribe("a", 1).subscribe("live", 0))
		pub := r.connect("pub")
		pub.publish("a", "1", 1)
		pub.publish("live", "missed", 1)
		sub := r.connect("sub", v311, stored).wantPresent(true)
		sub.consume("a 1 1")
		pub.publish("live", "2", 1)
		sub.receive("live 2 0")
		sub.leave()

		r.connect("sub", v311).wantPresent(false).leave()
		r.wantNothingStored()
	})
}

func TestUnfinishedDeliveriesGoOnWithTheirPacketIDs(t *testing.T) {
	interruptions(t, func(r *rig, interrupt func(*client)) {
		sub, pub := r.connect("sub", stored).subscribe("a", 2), r.connect("pub")
		pub.publish("a", "done", 2)
		sub.consume("a done 2")
		pub.publish("a", "released", 2)
		pub.publish("a", "unanswered", 2)
		pub.publish("a", "unacked", 1)
		released, unanswered, unacked := sub.receive("a released 2"), sub.receive("a unanswered 2"), sub.receive("a unacked 1")
		sub.answer(packet.Pubrec, released.ID)
		sub.want(packet.Pubrel, packet.Success)
		for range 2 {
			interrupt(sub)
			sub = r.connect("sub", stored)
			sub.wantID(sub.want(packet.Pubrel, packet.Success), released.ID)
			sub.wantID(sub.receive("a unanswered 2 dup"), unanswered.ID)
			sub.wantID(sub.receive("a unacked 1 dup"), unacked.ID)
		}
		sub.answer(packet.Pubcomp, released.ID)
		sub.answer(packet.Puback, unacked.ID)
		sub.answer(packet.Pubrec, unanswered.ID)
		sub.want(packet.Pubrel, packet.Success)
		sub.answer(packet.Pubcomp, unanswered.ID)
		settle()
		interrupt(sub)
		r.connect("sub", stored).wantNothing()
		if left := r.broker.Records("sub"); len(left) != 2 {
			r.t.Errorf("besides its head and its subscription, the session has %v", left)
		}
	})
}

func TestNeitherPublishNorPubrelComesBeforeItsRecord(t *testing.T) {
	run(t, "", "", func(r *rig) {
		sub, pub := r.connect("sub", stored, window(1)).subscribe("a", 2), r.connect("pub")
		pub.publish("a", "1", 2)
		pub.publish("a", "2", 2)
		first := sub.receive("a 1 2")
		for _, step := range [][2]packet.Type{{packet.Pubrec, packet.Pubrel}, {packet.Pubcomp, packet.Publish}} {
			r.commits.Hold()
			sub.answer(step[0], first.ID)
			sub.wantNothing()
			r.commits.Release(nil)
			sub.want(step[1], packet.Success)
		}
	})
}

func TestRepeatedQoS2MessageIsTakenOnce(t *testing.T) {
	interruptions(t, func(r *rig, interrupt func(*client)) {
		r.connect("sub", stored).subscribe("a", 1).leave()
		pub := r.connect("pub", stored)
		p := pub.message("a", "once", 2)
		pub.write(p)
		pub.want(packet.Pubrec, packet.Success)
		interrupt(pub)
		pub = r.connect("pub", stored)
		p.Dup = true
		pub.send(p)
		interrupt(pub)
		pub = r.connect("pub", stored)
		p.Dup, p.Payload = false, []byte("same id")
		pub.send(p)
		pub.answer(packet.Pubrel, p.ID)
		pub.want(packet.Pubcomp, packet.IDNotFound)

		sub := r.connect("sub", stored)
		sub.consume("a once 1")
		sub.consume("a same id 1")
		sub.wantNothing()
	})
}

func TestIDOfAnEndedSubscriptionIsReleased(t *testing.T) {
	run(t, "", "", func(r *rig) {
		sub := r.connect("sub", stored).subscribe("a", 2)
		r.connect("pub").publish("a", "m", 2)
		sent := sub.receive("a m 2")
		sub.unsubscribe("a")
		sub.drop()
		sub = r.connect("sub", stored)
		sub.wantID(sub.want(packet.Pubrel, packet.Success), sent.ID)
	})
}

func TestNewQoSKeepsTheBacklog(t *testing.T) {
	run(t, "", "", func(r *rig) {
		sub, pub := r.connect("sub", stored, window(1)).subscribe("a", 2), r.connect("pub")
		pub.publish("a", "1", 1)
		pub.publish("a", "2", 2)
		first := sub.receive("a 1 1")
		sub.subscribe("a", 1).answer(packet.Puback, first.ID)
		sub.receive("a 2 1")
	})
}

func TestSessionExpires(t *testing.T) {
	interruptions(t, func(r *rig, interrupt func(*client)) {
		c := r.connect("c", expiring(60)).subscribe("a", 1)
		time.Sleep(time.Hour)
		interrupt(c)
		time.Sleep(55 * time.Second)
		r.connect("c", expiring(60)).wantPresent(true).leave()
		time.Sleep(30 * time.Second)
		r.crash()
		time.Sleep(31 * time.Second)
		r.wantNothingStored()

		c = r.connect("c", stored).wantPresent(false).subscribe("a", 1)
		c.write(packet.Packet{Type: packet.Disconnect, Properties: packet.Properties{SessionExpiry: packet.Seconds{Set: true}}})
		r.wantNothingStored()
	})
}

func TestAbandonedSessionIsDeleted(t *testing.T) {
	run(t, "abandoned_subscription_timeout: 1h", "", func(r *rig) {
		r.connect("c", v311, stored).leave()
		time.Sleep(59 * time.Minute)
		r.connect("c", v311, stored).wantPresent(true).leave()
		time.Sleep(61 * time.Minute)
		r.wantNothingStored()
	})
}

func TestNewConnectionTakesOver(t *testing.T) {
	run(t, "", "", func(r *rig) {
		watcher := r.connect("watcher").subscribe("will", 0)
		old := r.connect("c", stored, withWill("will", 0)).subscribe("a", 1)
		watcher.publish("a", "m", 1)
		old.receive("a m 1")
		r.connect("c", stored).wantPresent(true).receive("a m 1 dup")
		old.want(packet.Disconnect, packet.TakenOver)
		watcher.receive("will gone 0")
	})
}

func TestTakeOverCanBeSwitchedOff(t *testing.T) {
	run(t, "", "mqtt: {take_over: false}", func(r *rig) {
		first := r.connect("c")
		r.dial("c").want(packet.Connack, packet.InvalidClientID)
		first.wantNothing()
	})
}

func TestNothingComesBeforeTheConnect(t *testing.T) {
	run(t, "", "", func(r *rig) {
		sub := r.connect("sub").subscribe("a", 0)
		r.dial("", func(p *packet.Packet) { p.Type, p.Topic = packet.Publish, "a" }).wantEnd()
		sub.wantNothing()
		r.wantLogged("a PUBLISH came before CONNECT")
	})
}

func TestConnectIsRefusedInItsOwnVersion(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.dial("", v311, stored).want(packet.Connack, packet.InvalidClientID)
		r.dial(strings.Repeat("x", 1025)).want(packet.Connack, packet.InvalidClientID)
		r.dial("c", func(p *packet.Packet) { p.Properties.AuthMethod = "SCRAM-SHA-1" }).want(packet.Connack, packet.BadAuthMethod)
		r.dial("c", withWill("a/#", 0)).want(packet.Connack, packet.ProtocolError)
		r.dial("c", func(p *packet.Packet) { p.Login.Version = 2 }).want(packet.Connack, packet.UnsupportedVersion)

		c := r.connect("", stored)
		c.leave()
		r.connect(c.connack.Properties.AssignedClientID, stored).wantPresent(true)
	})
}

func TestSilentClientIsDroppedAndItsWillPublished(t *testing.T) {
	run(t, "", "mqtt: {default_keep_alive: 1m}", func(r *rig) {
		silent := r.connect("silent", withWill("will", 0), func(p *packet.Packet) { p.Login.KeepAlive = 10 })
		watcher := r.connect("watcher").subscribe("will", 0)
		if got := watcher.connack.Properties.ServerKeepAlive; got != 60 {
			r.t.Errorf("a client without a keep-alive is told %d", got)
		}
		time.Sleep(14 * time.Second)
		watcher.wantNothing()
		time.Sleep(time.Second)
		silent.want(packet.Disconnect, packet.KeepAliveTimeout)
		watcher.receive("will gone 0")
		time.Sleep(90 * time.Second)
		watcher.want(packet.Disconnect, packet.KeepAliveTimeout)
	})
}

func TestWill(t *testing.T) {
	run(t, "", "", func(r *rig) {
		watcher := r.connect("watcher").subscribe("will/+", 0)
		r.connect("polite", withWill("will/polite", 0)).leave()
		watcher.wantNothing()
		r.connect("asks", withWill("will/asks", 0)).write(packet.Packet{Type: packet.Disconnect, Reason: packet.DisconnectWithWill})
		watcher.receive("will/asks gone 0")
		r.connect("clean", withWill("will/clean", 30)).drop()
		watcher.receive("will/clean gone 0")

		r.connect("back", stored, withWill("will/back", 30)).drop()
		r.connect("late", stored, withWill("will/late", 30)).drop()
		r.connect("brief", expiring(10), withWill("will/brief", 30)).drop()
		r.connect("anew", stored, withWill("will/anew", 30)).drop()
		r.connect("back", stored)
		watcher.wantNothing()
		r.connect("anew")
		watcher.receive("will/anew gone 0")
		time.Sleep(10 * time.Second)
		watcher.receive("will/brief gone 0")
		time.Sleep(19 * time.Second)
		watcher.wantNothing()
		time.Sleep(time.Second)
		watcher.receive("will/late gone 0")
		watcher.wantNothing()
	})
}

func TestSharedSubscriptionLastsAsLongAsItsSessions(t *testing.T) {
	run(t, "", "", func(r *rig) {
		pub := r.connect("pub")
		pub.retain("a", "old", 1)
		one, two := r.connect("one", window(1)).subscribe("$share/g/a", 1), r.connect("two", stored, window(1))
		if got := two.trySubscribe("$share/g/a", 2); got != 1 {
			r.t.Errorf("QoS 2 is granted %#x", got)
		}
		other := r.connect("other").subscribe("$share/h/a", 0)
		for i, sub := range []*client{one, two} {
			pub.publish("a", fmt.Sprint(i), 1)
			sub.receive(fmt.Sprintf("a %d 1", i))
			other.receive(fmt.Sprintf("a %d 0", i))
		}
		pub.retain("a", "", 1)
		r.crash()
		two = r.connect("two", stored)
		two.consume("a 0 1 dup")
		two.consume("a 1 1 dup")
		two.answer(packet.Puback, two.want(packet.Publish, packet.Success).ID) // which cleared the retained message
		two.leave()
		r.connect("two").leave()
		r.wantNothingStored()
	})
}

func TestVirtualTopicsAsSubscriptions(t *testing.T) {
	run(t, "", "mqtt: {virtual_topics: true}", func(r *rig) {
		pub := r.connect("pub")
		pub.retain("a/old", "kept", 1)
		sub := r.connect("s/1.#", stored).subscribe("a/#", 2)
		sub.consume("a/old kept 1 retained")
		pub.retain("a/old", "", 0)
		sub.consume("a/old  0")
		sub.leave()
		request := pub.message("a/b", "m", 2)
		request.Properties.ResponseTopic = "answers"
		j := r.jms().subscribe(openwire.Topic("VirtualTopic.a.b"), "")
		pub.send(request)
		if to := j.received(1)[0].ReplyTo; to != openwire.Topic("VirtualTopic.answers") {
			r.t.Errorf("JMS is to answer on %v", to)
		}
		pub.publish("c", "other", 2)
		if found := r.broker.Destinations(openwire.Queue("Consumer.s*2F1/*23:EXACTLY_ONCE.VirtualTopic.a.>")); len(found) != 1 || found[0].Size != 1 {
			r.t.Fatalf("its queue is %+v", found)
		}
		r.crash()
		sub = r.connect("s/1.#", stored)
		if to := sub.consume("a/b m 2").Properties.ResponseTopic; to != "answers" {
			r.t.Errorf("MQTT is to answer on %v", to)
		}
		sub.wantNothing()
		r.connect("s/1.#").leave()
		r.wantNothingStored()
		if found := r.broker.Destinations(openwire.Queue(">")); len(found) > 0 {
			r.t.Errorf("%+v is left", found[0])
		}
	})
}

func TestSessionsHaveALimit(t *testing.T) {
	run(t, "limits: {memory: 1MiB}", "", func(r *rig) {
		c := r.connect("greedy", stored)
		for n := 0; c.trySubscribe(fmt.Sprint(n), 0) != packet.QuotaExceeded; n++ {
			if n > 1000 {
				r.t.Fatal("there is no limit")
			}
		}
		r.dial("next", stored).want(packet.Connack, packet.QuotaExceeded)
		c.leave()
		r.connect("greedy", stored).wantPresent(true).leave()
		r.connect("greedy").leave()
		r.connect("next", stored)
	})
}

func TestGroupWithAnOlderNodeStoresNothingNew(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.commits.isMixed = true
		r.dial("c", v311, stored).want(packet.Connack, packet.Unavailable)
		c := r.connect("c").subscribe("a", 1)
		p := c.message("a", "m", 1)
		p.Retain = true
		c.write(p)
		c.want(packet.Puback, packet.QuotaExceeded)
		r.connect("pub").publish("a", "plain", 2)
		c.consume("a plain 1")
		j := &openwire.Message{Destination: openwire.Topic("b"), Persistent: true, Kind: openwire.BytesMessage, Content: []byte("m")}
		check(r.t, j.SetProperties(map[string]any{"ActiveMQ.Retain": true}))
		r.jms().send(j)
		if format := r.commits.Format(); format != 1 {
			r.t.Errorf("the store has format %d", format)
		}
	})
}
