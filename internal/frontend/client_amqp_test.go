package frontend_test

import (
	"bytes"
	"fmt"
	"net"
	"slices"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest"
)

// An amqpDialect has one session, and on its handle 0 a link without an address, for all that it sends.
type amqpDialect struct {
	conn          net.Conn
	id            string
	reader        *wire.Reader
	expectsHeader bool
	sent, links   int
	parts         []byte
}

func newAMQPDialect(conn net.Conn, id string) dialect {
	return &amqpDialect{conn: conn, id: id, reader: wire.NewReader(conn), expectsHeader: true}
}

func (d *amqpDialect) greet() error {
	_, err := d.conn.Write([]byte(wire.SASLHeader))
	return err
}

func (*amqpDialect) keepAlive() []byte { return []byte(wire.EmptyFrame) }

const amqpWindow = 1 << 30

func (d *amqpDialect) login(user, password string) []byte {
	return slices.Concat(
		wiretest.Frame(0, nil, wire.SASLInit, wiretest.Symbol("PLAIN"), fmt.Appendf(nil, "\x00%s\x00%s", user, password)),
		[]byte(wire.AMQPHeader),
		wiretest.Frame(0, nil, wire.Open, d.id, nil, wire.MaxFrameSize, nil, 20_000),
		wiretest.Frame(0, nil, wire.Begin, nil, 0, amqpWindow, amqpWindow),
		wiretest.Frame(0, nil, wire.Attach, "out", 0, false, nil, nil, nil, wiretest.Fields(wire.Target)))
}

func (d *amqpDialect) send(queue string, body []byte) (frames []byte) {
	message := slices.Concat(wiretest.Fields(wire.Header, true), wiretest.Fields(wire.Properties, nil, nil, queue), wiretest.Describe(wire.Data, body))
	for len(message) > 0 {
		part := message[:min(len(message), 100<<10)]
		message = message[len(part):]
		frames = append(frames, wiretest.Frame(0, part, wire.Transfer, 0, d.sent, []byte{1}, 0, false, len(message) > 0)...)
	}
	d.sent++
	return frames
}

func (d *amqpDialect) subscribe(queue string) []byte {
	d.links++
	return slices.Concat(
		wiretest.Frame(0, nil, wire.Attach, fmt.Sprint("in", d.links), d.links, true, nil, nil, wiretest.Fields(wire.Source, queue)),
		wiretest.Frame(0, nil, wire.Flow, 0, amqpWindow, 0, amqpWindow, d.links, 0, 1000))
}

func (d *amqpDialect) next() (frameKind, []byte, error) {
	if d.expectsHeader {
		d.expectsHeader = false
		_, err := d.reader.Header()
		return other, nil, err
	}
	f, err := d.reader.Frame()
	if err != nil {
		return other, nil, err
	}
	var fields [7]wire.Value
	for i := range fields {
		fields[i] = f.Any()
	}
	switch f.Descriptor {
	case wire.SASLOutcome: // which has only a code
		d.expectsHeader = true
		return other, nil, map[uint64]error{1: refusal("user name or password is invalid"), 2: refusal("SASL failed")}[fields[0].Uint()]
	case wire.Attach:
		if !fields[5].IsNull() || !fields[6].IsNull() {
			return confirmation, nil, nil
		}
	case wire.Disposition:
		if outcome, _ := fields[4].Open(); outcome != wire.Accepted {
			return other, nil, refusal(wiretest.Text(fields[4]))
		}
		return confirmation, nil, nil
	case wire.Detach:
		return other, nil, refusal(wiretest.Text(fields[2]))
	case wire.Close:
		return other, nil, refusal(wiretest.Text(fields[0]))
	case wire.Transfer:
		d.parts = append(d.parts, f.Payload...)
		if more := fields[5].Bool(); !more {
			return d.takeBody()
		}
	}
	return other, nil, nil
}

func (d *amqpDialect) takeBody() (_ frameKind, body []byte, err error) {
	for section := wire.Value(nil); len(d.parts) > 0 && err == nil; {
		section, d.parts, err = wire.Cut(d.parts)
		if kind, value := section.Open(); kind == wire.Data {
			body = bytes.Clone(value.Data())
		}
	}
	return delivery, body, err
}
