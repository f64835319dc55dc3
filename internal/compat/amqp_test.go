package compat_test

import (
	"bytes"

	"github.com/Azure/go-amqp"

	"github.com/amqd/amqd/internal/protocol/amqp/mapping"
	"github.com/amqd/amqd/openwire"
)

// amqp stores each layout of AMQP's trailer: with the body's heads, with a body of its own, and beside a native body.
func (w workload) amqp() {
	ctx := w.t.Context()
	conn := must(amqp.Dial(ctx, "amqp://"+w.Addr("amqp").String(), nil))(w.t)
	sender := must(must(conn.NewSession(ctx, nil))(w.t).NewSender(ctx, "queue://amqp", nil))(w.t)
	for _, body := range []any{"by AMQP", map[string]any{"unsigned": uint16(1)}, []any{[]any{"no JMS form"}}} {
		check(w.t, sender.Send(ctx, &amqp.Message{
			Header:                &amqp.MessageHeader{Durable: true, Priority: 4},
			Annotations:           amqp.Annotations{"x-opt-route": []any{"a", "b"}},
			Properties:            &amqp.MessageProperties{MessageID: uint64(7), To: new("elsewhere")},
			ApplicationProperties: map[string]any{"unsigned": uint8(1)},
			Value:                 body,
		}, nil))
	}
	check(w.t, conn.Close())
}

// amqp adds what an AMQP consumer gets of a message that came by AMQP.
func (w *transcript) amqp(m *openwire.Message) {
	if _, trailer := openwire.Trailer(m); bytes.HasPrefix(trailer, []byte("A")) {
		var e mapping.Encoding
		e.Encode(m, mapping.EncodeOptions{})
		w.linef("    by AMQP %q", bytes.Join(e.Parts, nil))
	}
}
