package mqtt_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

func TestMessageComesAtTheLowerQoS(t *testing.T) {
	run(t, "", "", func(r *rig) {
		for _, version := range []packet.Version{packet.V31, packet.V311, packet.V5} {
			speaks := func(p *packet.Packet) { p.Login.Version = version }
			pub, sub := r.connect("pub", speaks), r.connect("sub", speaks, stored)
			for granted := range uint8(3) {
				sub.subscribe("a/+", packet.Options(granted))
				for qos := range uint8(3) {
					pub.publish("a/b", "m", qos)
					sub.consume(fmt.Sprint("a/b m ", min(qos, granted)))
				}
			}
			sub.unsubscribe("a/+")
			pub.publish("a/b", "late", 1)
			sub.wantNothing()
			pub.leave()
			sub.leave()
		}
	})
}

func TestAcksWaitForTheSyncAndKeepTheirOrder(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.connect("sub", stored).subscribe("kept", 2).leave()
		pub := r.connect("pub")
		r.commits.Hold()
		pub.write(pub.message("kept", "1", 1), pub.message("unheard", "2", 1), pub.message("kept", "3", 2))
		pub.wantNothing()
		r.commits.Release(nil)
		for i, kind := range []packet.Type{packet.Puback, packet.Puback, packet.Pubrec} {
			if got := pub.want(kind, packet.Success); int(got.ID) != i+1 {
				r.t.Errorf("ack %d has the id %d", i+1, got.ID)
			}
		}
	})
}

func TestFailedSyncIsNotAnswered(t *testing.T) {
	run(t, "", "", func(r *rig) {
		pub := r.connect("pub")
		r.commits.Hold()
		pub.write(pub.message("$queue/q", "m", 2))
		settle()
		r.commits.Release(errors.New("the sync failed"))
		pub.wantEnd()
	})
}

func TestOverlappingSubscriptionsEachGetACopy(t *testing.T) {
	run(t, "", "", func(r *rig) {
		sub := r.connect("sub")
		for id, f := range []packet.Filter{{Text: "a/#", Options: 0}, {Text: "+/b", Options: 1}} {
			sub.write(packet.Packet{Type: packet.Subscribe, ID: 1, Filters: []packet.Filter{f}, Properties: packet.Properties{SubscriptionID: uint32(id + 7)}})
			sub.want(packet.Suback, packet.Success)
		}
		r.connect("pub").publish("a/b", "m", 2)
		got := map[uint32]uint8{}
		for range 2 {
			p := sub.want(packet.Publish, packet.Success)
			got[p.Properties.SubscriptionID] = p.QoS
		}
		if want := map[uint32]uint8{7: 0, 8: 1}; !reflect.DeepEqual(got, want) {
			r.t.Errorf("the QoS by subscription id is %v", got)
		}
	})
}

func TestEveryCharacterStaysPartOfTheName(t *testing.T) {
	run(t, "", "", func(r *rig) {
		names := []string{"a", "b", "a,b", "*", ">", "a/>", "a?x=1", "a.b", "a/b", "/", "a/", "/a", "a//b", " a", "queue:..a", "ActiveMQ.Advisory.x"}
		all, pub := r.connect("all").subscribe("#", 0), r.connect("pub")
		var subscribers []*client
		for i, name := range names {
			subscribers = append(subscribers, r.connect(fmt.Sprint(i), stored).subscribe(name, 1))
		}
		for i, name := range names {
			pub.publish(name, "m", 1)
			subscribers[i].consume(name + " m 1")
			all.receive(name + " m 0")
		}
		for _, sub := range append(subscribers, all) {
			sub.wantNothing()
		}
	})
}

func TestWildcardsHearNoAdvisoryAndNoDollarTopic(t *testing.T) {
	run(t, "", "mqtt: {publish_dollar_topics: true}", func(r *rig) {
		r.connect("away", stored).subscribe("#", 1).leave()
		r.crash()
		wide := r.connect("wide").subscribe("#", 0).subscribe("+/x", 0).subscribe("ActiveMQ/#", 0)
		named := r.connect("named", stored).subscribe("$SYS/#", 0).subscribe("ActiveMQ/Advisory/Queue", 1)
		pub := r.connect("pub")
		pub.publish("$SYS/x", "m", 1)
		named.receive("$SYS/x m 0")
		pub.publish("$queue/q", "m", 1)
		named.consume("ActiveMQ/Advisory/Queue  1")
		wide.wantNothing()
		pub.publish("a/$b", "m", 1)
		r.connect("away", stored).consume("a/$b m 1")
	})
}

func TestRefusedMessageIsNeverAcknowledgedAsTaken(t *testing.T) {
	run(t, "", "", func(r *rig) {
		pub := r.connect("pub")
		pub.write(pub.message("$SYS/x", "m", 2))
		refusal := pub.want(packet.Pubrec, packet.InvalidTopic)
		if !strings.Contains(refusal.Properties.ReasonString, "publish_dollar_topics") {
			r.t.Errorf("the refusal says %q", refusal.Properties.ReasonString)
		}
		sub := r.connect("sub").subscribe("a", 0)
		pub.send(packet.Packet{Type: packet.Publish, ID: refusal.ID, QoS: 2, Topic: "a", Payload: []byte("same id")})
		sub.receive("a same id 0")

		old := r.connect("old", v311)
		old.publish("$SYS/x", "m", 0)
		r.wantLogged("refused an MQTT client's message at QoS 0")
		old.write(old.message("$SYS/x", "m", 1))
		old.wantEnd()
	})
}

func TestVersion5PropertiesArriveUnchangedAfterACrash(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.connect("sub", stored).subscribe("a", 1).leave()
		pub := r.connect("pub")
		p := pub.message("a", "é😀", 1)
		p.Retain, p.Properties = true, packet.Properties{
			IsText: true, ContentType: "text/plain", ResponseTopic: "re,ply/1", CorrelationData: []byte{0xff, 0},
			MessageExpiry: packet.Seconds{Value: 100, Set: true},
			User:          []packet.UserProperty{{Name: "z", Value: "1"}, {Name: "a", Value: "2"}, {Name: "z", Value: "3"}, {Name: "ActiveMQ.MQTT.QoS", Value: "0"}},
		}
		pub.send(p)
		r.crash()
		time.Sleep(40 * time.Second)
		p.Properties.MessageExpiry.Value = 60
		sub := r.connect("sub", stored)
		live := sub.consume("a é😀 1")
		retained := sub.subscribe("a", 1).consume("a é😀 1 retained")
		if !reflect.DeepEqual(live.Properties, p.Properties) || !reflect.DeepEqual(retained.Properties, p.Properties) {
			r.t.Errorf("got %+v\nand %+v\nwant %+v", live.Properties, retained.Properties, p.Properties)
		}
	})
}

func TestSelectorsSeeUserPropertiesAndVirtualTopicsFeedQueues(t *testing.T) {
	run(t, "", "", func(r *rig) {
		j := r.jms().subscribe(openwire.Queue("Consumer.A.VirtualTopic.t"), "colour = 'red'")
		pub := r.connect("pub")
		for _, colour := range []string{"blue", "red"} {
			p := pub.message("VirtualTopic/t", colour, 1)
			p.Properties.User = []packet.UserProperty{{Name: "colour", Value: colour}}
			pub.send(p)
		}
		m := j.received(1)[0]
		if qos, _ := m.Property("ActiveMQ.MQTT.QoS"); string(m.Content) != "red" || m.Kind != openwire.BytesMessage || !m.Persistent || qos != int32(1) {
			r.t.Errorf("JMS got %+v", m)
		}
	})
}

func TestJMSMessagesBecomePayloads(t *testing.T) {
	run(t, "", "", func(r *rig) {
		sub, j := r.connect("sub").subscribe("a/#", 2), r.jms()
		text := &openwire.Message{Destination: openwire.Topic("a.b"), Persistent: true, ReplyTo: openwire.Queue("re.plies")}
		text.SetText("é\x00😀")
		check(r.t, text.SetProperties(map[string]any{"n": int32(3), "d": 1e21, "bytes": []byte{1}, "nul": "\x00"}))
		j.send(text)
		got := sub.consume("a/b é\x00😀 1").Properties
		want := packet.Properties{IsText: true, ResponseTopic: "$queue/re/plies", User: []packet.UserProperty{{Name: "d", Value: "1.0E21"}, {Name: "n", Value: "3"}}}
		if !reflect.DeepEqual(got, want) {
			r.t.Errorf("got %+v", got)
		}
		entries := &openwire.Message{Destination: openwire.Topic("a")}
		check(r.t, entries.SetMapBody(map[string]any{"x": true, "y": "z"}))
		j.send(entries)
		sub.consume("a {x=true, y=z} 1")

		j.subscribe(openwire.Queue("re.plies"), "")
		sub.publish(got.ResponseTopic, "answer", 1)
		j.received(1)
	})
}

func TestExpiredMessageIsNotSent(t *testing.T) {
	run(t, "", "", func(r *rig) {
		sub, pub := r.connect("sub", window(1)).subscribe("a", 1), r.connect("pub")
		pub.publish("a", "first", 1)
		first := sub.receive("a first 1")
		brief := pub.message("a", "brief", 1)
		brief.Retain, brief.Properties.MessageExpiry = true, packet.Seconds{Value: 5, Set: true}
		pub.send(brief)
		pub.publish("a", "last", 1)
		time.Sleep(6 * time.Second)
		sub.answer(packet.Puback, first.ID)
		sub.consume("a last 1")
		sub.subscribe("a", 1).wantNothing()
	})
}

func TestReceiveMaximumCoversAllSubscriptions(t *testing.T) {
	run(t, "", "", func(r *rig) {
		const count = 3000
		sub, pub := r.connect("sub", window(2)).subscribe("a", 1).subscribe("b", 1), r.connect("pub")
		for i := range count {
			pub.publish([]string{"a", "b"}[i%2], fmt.Sprint(i), 1)
		}
		unacked := []packet.Packet{sub.receive("a 0 1"), sub.receive("b 1 1")}
		sub.wantNothing()
		if held := r.broker.Destinations(openwire.Topic("a"))[0].InFlight; held > 2 {
			r.t.Errorf("%d messages were dispatched to a client that takes none", held)
		}
		sub.write(packet.Packet{Type: packet.Pingreq})
		sub.want(packet.Pingresp, packet.Success)
		next := map[string]int{"a": 2, "b": 3}
		for range count - 2 {
			sub.answer(packet.Puback, unacked[0].ID)
			p := sub.want(packet.Publish, packet.Success)
			if string(p.Payload) != fmt.Sprint(next[p.Topic]) || len(sub.packets) > 0 {
				r.t.Fatalf("got %s on %s, and %d more", p.Payload, p.Topic, len(sub.packets))
			}
			next[p.Topic] += 2
			unacked = append(unacked[1:], p)
		}
	})
}

func TestClientBeyondTheReceiveMaximumIsDisconnected(t *testing.T) {
	run(t, "", "", func(r *rig) {
		pub := r.connect("pub")
		for range pub.connack.Properties.ReceiveMaximum {
			pub.write(pub.message("a", "m", 2))
			pub.want(packet.Pubrec, packet.Success)
		}
		pub.write(pub.message("a", "m", 1))
		pub.want(packet.Disconnect, packet.ReceiveMaximumReached)
	})
}

func TestQoS0DoesNotConsumeWhatAwaitsItsAck(t *testing.T) {
	run(t, "", "", func(r *rig) {
		sub, pub := r.connect("sub", stored).subscribe("a", 1), r.connect("pub")
		pub.publish("a", "kept", 1)
		pub.publish("a", "once", 0)
		sub.receive("a kept 1")
		sub.receive("a once 0")
		sub.drop()
		sub = r.connect("sub", stored)
		sub.consume("a kept 1 dup")
		sub.wantNothing()
	})
}

func TestMessageThatTheClientCannotOrWillNotTakeIsADeadLetter(t *testing.T) {
	run(t, "", "", func(r *rig) {
		dead := r.jms().subscribe(openwire.Queue("ActiveMQ.DLQ"), "")
		sub := r.connect("sub", stored, window(1), func(p *packet.Packet) { p.Properties.MaximumPacketSize = 100 }).subscribe("a", 1)
		pub := r.connect("pub")
		pub.publish("a", strings.Repeat("x", 100), 1)
		pub.publish("a", "small", 1)
		sub.write(packet.Packet{Type: packet.Puback, ID: sub.receive("a small 1").ID, Reason: packet.InvalidPayload})
		dead.received(2)
		r.wantLogged("the client takes 100")
	})
}

func TestNoLocalAndTopicAliases(t *testing.T) {
	run(t, "", "", func(r *rig) {
		c, other := r.connect("c").subscribe("a", packet.NoLocal), r.connect("other").subscribe("a", 0)
		for _, topic := range []string{"a", ""} {
			p := c.message(topic, "m", 1)
			p.Properties.TopicAlias = 3
			c.send(p)
			other.receive("a m 0")
		}
		c.wantNothing()
		c.subscribe("a", 0).publish("a", "echo", 0)
		c.receive("a echo 0")
	})
}

func TestFaultCostsOnlyItsConnection(t *testing.T) {
	run(t, "", "", func(r *rig) {
		bystander := r.connect("bystander").subscribe("#", 0)
		for _, c := range []struct {
			packet packet.Packet
			reason packet.Reason
		}{
			{packet.Packet{Type: packet.Publish, Topic: "a/#"}, packet.ProtocolError},
			{packet.Packet{Type: packet.Publish}, packet.ProtocolError},
			{packet.Packet{Type: packet.Publish, Topic: "\xff"}, packet.Malformed},
			{packet.Packet{Type: packet.Publish, Topic: "a", Properties: packet.Properties{TopicAlias: 33}}, packet.InvalidAlias},
			{packet.Packet{Type: packet.Publish, Properties: packet.Properties{TopicAlias: 1}}, packet.ProtocolError},
			{packet.Packet{Type: packet.Publish, Topic: "a", Properties: packet.Properties{SubscriptionID: 1}}, packet.ProtocolError},
			{packet.Packet{Type: packet.Connect, Login: &packet.Login{Version: packet.V5}}, packet.ProtocolError},
			{packet.Packet{Type: packet.Auth}, packet.ProtocolError},
			{packet.Packet{Type: packet.Subscribe, ID: 1, Filters: []packet.Filter{{Text: "$share/g/a", Options: packet.NoLocal}}}, packet.ProtocolError},
			{packet.Packet{Type: packet.Disconnect, Properties: packet.Properties{SessionExpiry: packet.Seconds{Value: 1, Set: true}}}, packet.ProtocolError},
		} {
			faulty := r.connect("")
			faulty.write(c.packet)
			faulty.want(packet.Disconnect, c.reason)
			faulty.wantEnd()
		}
		for _, filter := range []string{"", "a/#/b", "a+", "$share/g", "$share//a", "$share/+/a", "$temp-queue/t"} {
			if got := bystander.trySubscribe(filter, 0); got != packet.InvalidFilter {
				r.t.Errorf("%q gets %#x", filter, got)
			}
		}
		bystander.wantNothing()
	})
}

func TestSlowSubscriberIsDisconnected(t *testing.T) {
	run(t, "destinations: [{topic: a, slow_consumer: {threshold: 2/s, check_period: 10s, policy: kill}}]", "", func(r *rig) {
		sub, pub := r.connect("sub", stored, window(1)).subscribe("a", 1), r.connect("pub")
		for range 600 {
			pub.publish("a", "m", 1)
			time.Sleep(100 * time.Millisecond)
		}
		sub.receive("a m 1")
		if got := sub.want(packet.Disconnect, packet.Unspecified).Properties.ReasonString; !strings.Contains(got, "slow") {
			r.t.Errorf("it is told %q", got)
		}
	})
}

func TestLevelsHaveALimit(t *testing.T) {
	run(t, "", "", func(r *rig) {
		deepest := "a" + strings.Repeat("/", 127)
		c := r.connect("c").subscribe(deepest, 0)
		r.connect("pub").publish(deepest, "m", 1)
		c.receive(deepest + " m 0")
		for _, filter := range []string{deepest + "/", "$share/g/" + deepest + "/#"} {
			if got := c.trySubscribe(filter, 0); got != packet.InvalidFilter {
				r.t.Errorf("%s gets %#x", filter, got)
			}
		}
		c.write(c.message(deepest+"/", "m", 1))
		c.want(packet.Puback, packet.InvalidTopic)
	})
}
