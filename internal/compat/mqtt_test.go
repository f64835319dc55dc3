package compat_test

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

// The packet id of a QoS 2 message whose PUBREL is never sent.
const unreleasedID = 300

// A device is an MQTT 5 client that answers nothing by itself.
type device struct {
	t      *testing.T
	socket net.Conn
	reader *packet.Reader
}

// dialMQTT resumes a session, or begins one that never expires.
func (n node) dialMQTT(clientID string, will *packet.Packet) (d device, resumed bool) {
	socket := must(net.Dial("tcp", n.Addr("mqtt").String()))(n.t)
	n.t.Cleanup(func() { _ = socket.Close() })
	check(n.t, socket.SetDeadline(time.Now().Add(time.Minute)))
	d = device{n.t, socket, packet.NewReader(socket)}
	d.reader.Version = packet.V5
	connect := packet.Packet{Type: packet.Connect, Login: &packet.Login{Version: packet.V5, ClientID: clientID, User: user, Will: will}}
	connect.Properties.SessionExpiry = packet.Seconds{Value: 1<<32 - 1, Set: true}
	return d, d.ask(connect, packet.Connack).SessionPresent
}

func (d device) write(p packet.Packet) { must(d.socket.Write(p.Append(nil, packet.V5)))(d.t) }

func (d device) want(kind packet.Type) *packet.Packet {
	d.t.Helper()
	p := must(d.reader.Read())(d.t)
	if p.Type != kind || p.Reason != packet.Success || slices.ContainsFunc(p.Reasons, packet.Reason.Failed) {
		d.t.Fatalf("got %v %+v, want a %v", p.Type, p, kind)
	}
	return p
}

func (d device) ask(p packet.Packet, answer packet.Type) *packet.Packet {
	d.t.Helper()
	d.write(p)
	return d.want(answer)
}

func (d device) subscribe(filter string, options packet.Options) {
	d.t.Helper()
	p := packet.Packet{Type: packet.Subscribe, ID: 1, Filters: []packet.Filter{{Text: filter, Options: options}}}
	p.Properties.SubscriptionID = 7
	d.ask(p, packet.Suback)
}

func (d device) wantMessage(want string) {
	d.t.Helper()
	p := d.want(packet.Publish)
	got := fmt.Sprintf("%s %s, QoS %d, dup %t, retained %t, subscription %d, %v",
		p.Topic, p.Payload, p.QoS, p.Dup, p.Retain, p.Properties.SubscriptionID, p.Properties.User)
	if got != want {
		d.t.Errorf("got %q, want %q", got, want)
	}
}

func publication(id uint16, qos uint8, topic, payload string) packet.Packet {
	p := packet.Packet{Type: packet.Publish, ID: id, QoS: qos, Topic: topic, Payload: []byte(payload)}
	p.Properties.User = []packet.UserProperty{{Name: "k", Value: "2"}, {Name: "k", Value: "1"}}
	return p
}

// storeMQTT leaves a retained message, a shared subscription, and sessions in the middle of each exchange.
func storeMQTT(n node) {
	worker, _ := n.dialMQTT("worker", nil)
	worker.subscribe("$share/crew/jobs", 1)
	worker.subscribe("quiet", 0)
	pump, _ := n.dialMQTT("pump", nil)
	pump.subscribe("plant/#", 2)

	sensor, _ := n.dialMQTT("sensor", nil)
	retained := publication(1, 1, "setting", "retained")
	retained.Retain = true
	sensor.ask(retained, packet.Puback)
	sensor.ask(publication(2, 1, "jobs", "shared"), packet.Puback)
	sensor.ask(publication(unreleasedID, 2, "plant/a", "released"), packet.Pubrec)
	pump.ask(packet.Packet{Type: packet.Pubrec, ID: pump.want(packet.Publish).ID}, packet.Pubrel)
	sensor.ask(publication(3, 1, "plant/b", "unacknowledged"), packet.Puback)
	pump.want(packet.Publish)
}

// leaveWill leaves a client with a will connected.
func leaveWill(n node) {
	will := publication(0, 1, "status", "gone")
	will.Retain = true
	n.dialMQTT("mortal", &will)
}

// A transcript has only what OpenWire and the API find, so this looks at the rest. The first format has no MQTT.
func TestStoredMQTTIsResumed(t *testing.T) {
	for _, fixture := range must(filepath.Glob(filepath.Join(fixtures, "*")))(t) {
		if filepath.Base(fixture) == "format-1" {
			continue
		}
		for name, dir := range map[string]func(*testing.T) string{
			"crashed": func(t *testing.T) string { return unpack(t, filepath.Join(fixture, "crashed.zip")) },
			"backup":  func(t *testing.T) string { return restore(t, filepath.Join(fixture, "backup.tar.gz")) },
		} {
			t.Run(filepath.Base(fixture)+"/"+name, func(t *testing.T) {
				t.Parallel()
				resumeMQTT(start(t, amqd.Config{Data: dir(t)}))
			})
		}
	}
}

func resumeMQTT(n node) {
	const properties = ", subscription 7, [{k 2} {k 1}]"
	resume := func(clientID string) device {
		d, resumed := n.dialMQTT(clientID, nil)
		if !resumed {
			n.t.Fatalf("%s has no session", clientID)
		}
		return d
	}
	pump := resume("pump")
	pump.want(packet.Pubrel)
	pump.wantMessage("plant/b unacknowledged, QoS 1, dup true, retained false" + properties)
	worker := resume("worker")
	if p := worker.want(packet.Publish); string(p.Payload) != "shared" {
		n.t.Errorf("the shared subscription has %q", p.Payload)
	}

	sensor := resume("sensor")
	sensor.ask(packet.Packet{Type: packet.Pubrel, ID: unreleasedID}, packet.Pubcomp) // it fails for an id that is unknown
	sensor.write(publication(0, 0, "quiet", "live"))
	worker.wantMessage("quiet live, QoS 0, dup false, retained false" + properties)
	sensor.subscribe("setting", 0)
	sensor.wantMessage("setting retained, QoS 0, dup false, retained true" + properties)
	sensor.subscribe("status", 0)
	sensor.wantMessage("status gone, QoS 0, dup false, retained true" + properties)
}
