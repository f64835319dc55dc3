package e2e

import (
	"errors"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

// An mqttStep is a packet to write, if it has a type, and the type of the one that must follow.
type mqttStep struct {
	write packet.Packet
	want  packet.Type
}

// converse resumes the session "c" on whichever node serves, takes the steps, and hangs up. It
// returns that node and all that it wrote. A busy machine may cause an election, after which it starts over.
func converse(nodes []embedded, steps ...mqttStep) (leader int, got []packet.Packet) {
	connect := mqttStep{packet.Packet{Type: packet.Connect, Login: &packet.Login{Version: packet.V311, ClientID: "c"}}, packet.Connack}
	nodes[0].eventually(func() error {
		var addr net.Addr
		leader = slices.IndexFunc(nodes, func(node embedded) bool {
			addr = node.Addr("mqtt")
			return addr != nil
		})
		if leader < 0 {
			return errors.New("no node has opened its port")
		}
		socket, err := net.Dial("tcp", addr.String())
		if err != nil {
			return err
		}
		defer socket.Close()
		got, err = takeSteps(socket, append([]mqttStep{connect}, steps...))
		return err
	})
	return leader, got
}

func takeSteps(socket net.Conn, steps []mqttStep) (got []packet.Packet, err error) {
	reader := packet.NewReader(socket)
	reader.Version = packet.V311
	err = socket.SetDeadline(time.Now().Add(20 * time.Second))
	for _, step := range steps {
		if err == nil && step.write.Type != 0 {
			_, err = socket.Write(step.write.Append(nil, packet.V311))
		}
		for err == nil && !slices.ContainsFunc(got, func(p packet.Packet) bool { return p.Type == step.want }) {
			var p *packet.Packet
			if p, err = reader.Read(); err == nil {
				got = append(got, *p)
				got[len(got)-1].Payload = reader.TakePayload()
			}
		}
	}
	return got, err
}

func TestMQTTSessionAndRetainedMessageSurviveAFailover(t *testing.T) {
	t.Parallel()
	var nodes []embedded
	for _, config := range groupConfigs(t, peerKeys(t)) {
		config.Listen.MQTT = "127.0.0.1:0"
		nodes = append(nodes, embed(t, config))
	}
	subscribe := func(filter string) mqttStep {
		return mqttStep{packet.Packet{Type: packet.Subscribe, ID: 1, Filters: []packet.Filter{{Text: filter, Options: 2}}}, packet.Suback}
	}
	kept := packet.Packet{Type: packet.Publish, ID: 2, QoS: 1, Retain: true, Topic: "kept", Payload: []byte("retained")}
	once := packet.Packet{Type: packet.Publish, ID: 3, QoS: 2, Topic: "a", Payload: []byte("once")}
	leader, before := converse(nodes, subscribe("a"), mqttStep{kept, packet.Puback}, mqttStep{once, packet.Pubrec}, mqttStep{want: packet.Publish})
	if err := nodes[leader].Close(); err != nil {
		t.Fatal(err)
	}

	// A second copy of the repeated message would come before the retained one, and that before the PUBCOMP.
	once.Dup = true
	release := mqttStep{packet.Packet{Type: packet.Pubrel, ID: 9}, packet.Pubcomp}
	_, after := converse(slices.Delete(nodes, leader, leader+1), mqttStep{want: packet.Publish}, mqttStep{once, packet.Pubrec}, subscribe("kept"), release)
	on := func(topic string, all []packet.Packet) []packet.Packet {
		return slices.DeleteFunc(slices.Clone(all), func(p packet.Packet) bool { return p.Type != packet.Publish || p.Topic != topic })
	}
	if again := on("a", after); !after[0].SessionPresent || len(again) != 1 || !again[0].Dup || again[0].ID != on("a", before)[0].ID {
		t.Errorf("the client got %+v, and then %+v", before, after)
	}
	if retained := on("kept", after); len(retained) == 0 || !retained[0].Retain || string(retained[0].Payload) != "retained" {
		t.Errorf("the retained message came as %+v", retained)
	}
}
