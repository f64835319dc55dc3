package frontend_test

import (
	"bytes"
	"net"
	"strings"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

// mqttDialect speaks version 5, which alone says why it refuses.
type mqttDialect struct {
	reader *packet.Reader
	lastID uint16
	// skippedLogin says that it began with another packet than CONNECT, by which alone an auto port knows MQTT.
	skippedLogin bool
}

func newMQTTDialect(conn net.Conn, _ string) dialect {
	d := &mqttDialect{reader: packet.NewReader(conn)}
	d.reader.Version = packet.V5
	return d
}

func (d *mqttDialect) encode(p packet.Packet) []byte {
	d.skippedLogin = d.skippedLogin || d.lastID == 0 && p.Type != packet.Connect
	d.lastID = max(d.lastID+1, 1)
	p.ID = d.lastID
	return p.Append(nil, packet.V5)
}

func mqttQueue(name string) string { return "$queue/" + strings.ReplaceAll(name, ".", "/") }

func (d *mqttDialect) greet() error      { return nil }
func (d *mqttDialect) keepAlive() []byte { return d.encode(packet.Packet{Type: packet.Pingreq}) }

func (d *mqttDialect) login(user, password string) []byte {
	login := &packet.Login{Version: packet.V5, KeepAlive: 20, User: user, Password: password}
	return d.encode(packet.Packet{Type: packet.Connect, Login: login})
}

func (d *mqttDialect) send(queue string, body []byte) []byte {
	return d.encode(packet.Packet{Type: packet.Publish, QoS: 1, Topic: mqttQueue(queue), Payload: body})
}

func (d *mqttDialect) subscribe(queue string) []byte {
	return d.encode(packet.Packet{Type: packet.Subscribe, Filters: []packet.Filter{{Text: mqttQueue(queue), Options: 1}}})
}

func (d *mqttDialect) next() (frameKind, []byte, error) {
	p, err := d.reader.Read()
	switch {
	case err != nil && d.skippedLogin:
		return other, nil, refusal(err.Error())
	case err != nil:
		return other, nil, err
	case p.Reason.Failed() || p.Type == packet.Suback && p.Reasons[0].Failed():
		return other, nil, refusal(p.Properties.ReasonString)
	case p.Type == packet.Publish:
		return delivery, bytes.Clone(p.Payload), nil
	case p.Type == packet.Pingresp:
		return other, nil, nil
	}
	return confirmation, nil, nil
}
