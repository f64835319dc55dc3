package mapping

import (
	"testing"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	. "github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest" //nolint:revive // the message is written in it
	"github.com/amqd/amqd/openwire"
)

// BenchmarkThroughJMS decodes and encodes what Qpid JMS makes of a BytesMessage with one property.
func BenchmarkThroughJMS(b *testing.B) {
	encoded := join(
		Describe(wire.MessageAnnotations, Map{Symbol(annotationDestination), uint8(0), Symbol(annotationMessageType), uint8(3)}),
		Fields(wire.Properties, "ID:21db6259-ef52-4250-8013-65d6475c254c:1:1:1-1", nil, "queue://q", nil, nil, nil,
			Symbol("application/octet-stream"), nil, nil, Timestamp(now)),
		Describe(wire.ApplicationProperties, Map{"key", "val"}), Describe(wire.Data, make([]byte, 1024)))
	var d Decoder
	var e Encoding
	b.ReportAllocs()
	for b.Loop() {
		m := &openwire.Message{Destination: openwire.Queue("q")}
		if err := d.Decode(m, encoded, 0); err != nil {
			b.Fatal(err)
		}
		e.Encode(m, EncodeOptions{})
		e.Reset()
	}
}
