package mapping

import (
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	. "github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest" //nolint:revive // the messages are written in it
	"github.com/amqd/amqd/openwire"
)

func TestTrailerOfAnotherMessageIsNotBelieved(t *testing.T) {
	region := func(name string) wire.Value { return Describe(wire.ApplicationProperties, Map{"region", name}) }
	for name, c := range map[string]struct{ real, forged []byte }{
		"property":       {join(region("eu"), value("a")), join(region("forged"), value("a"))},
		"more property":  {value("a"), join(region("forged"), value("a"))},
		"as a list":      {join(region("eu"), value("a")), join(Describe(wire.ApplicationProperties, Map{"region", List{"forged"}}), value("a"))},
		"body":           {value(Map{"a", 1}), value(Map{"forged", 1})},
		"no body":        {value("a"), nil},
		"annotation":     {value("a"), join(Describe(wire.MessageAnnotations, Map{Symbol("x"), "forged"}), value("a"))},
		"content type":   {data("a"), join(contentType("forged"), data("a"))},
		"JMS's headers":  {value("a"), join(Fields(wire.Properties, "forged", []byte("forged"), nil, "forged", "forged", "forged", nil, nil, nil, nil, "forged"), value("a"))},
		"lower priority": {join(Fields(wire.Header, false, uint8(9)), value("a")), value("a")},
	} {
		t.Run(name, func(t *testing.T) {
			m := decode(t, c.real)
			properties, _ := openwire.Trailer(m)
			_, trailer := openwire.Trailer(decode(t, c.forged))
			openwire.SetTrailer(m, properties, trailer)
			sent := encode(m, EncodeOptions{})
			if text := Message(sent); strings.Contains(text, "forged") {
				t.Error(text)
			}
			got := decode(t, sent)
			gotProperties, _ := openwire.Trailer(got)
			want(t, []any{got.Content, got.Priority, gotProperties}, []any{m.Content, m.Priority, properties})
		})
	}
}

func TestChangesToANativeMessageThatIsSentOnReachTheConsumer(t *testing.T) {
	m := &openwire.Message{Destination: openwire.Queue("q")}
	want(t, (&Decoder{Native: true}).Decode(m, join(
		Fields(wire.Header, false, uint8(7)), Fields(wire.Properties, "first", nil, nil, "kind", "back", "c-1"),
		Describe(wire.ApplicationProperties, Map{"region", "us", "n", uint8(1), "unrepeated", true}), value("body")), 0), nil)
	openwire.DropTrailer(m)
	m.MessageID.TextView, m.Priority, m.Type = "second", defaultPriority, openwire.NullString{}
	m.CorrelationID, m.ReplyTo = openwire.NewString("c-2"), openwire.Topic("answers")
	want(t, m.SetProperties(map[string]any{propertyNative: true, "region": "eu", "n": int8(1)}), nil)
	want(t, Message(encode(m, EncodeOptions{})), "header[false 7] message-annotations{x-opt-jms-reply-to:1} "+
		"properties[first - - kind topic://answers c-2] application-properties{n:1 unrepeated:true region:eu} amqp-value=body")
}

func TestANewIDAndTimestampReachTheConsumer(t *testing.T) {
	sent := Fields(wire.Properties, uint64(7), nil, nil, nil, nil, nil, nil, nil, nil, Timestamp(5))
	m := decode(t, sent)
	m.MessageID.TextView = m.MessageID.String() // as a move or a replay leaves it
	want(t, encode(m, EncodeOptions{}), []byte(sent))
	m.MessageID.TextView, m.Timestamp = "ID:repeat-2", 6
	want(t, Message(encode(m, EncodeOptions{})), "properties[ID:repeat-2 - - - - - - - - 6]")
}

func TestAnotherOrderOfTheJMSFormChangesNothing(t *testing.T) {
	entries := Map{"z", uint8(1), "y", "two", "a", uint64(3)}
	sent := join(Describe(wire.MessageAnnotations, Map{Symbol("x-opt-delivery-delay"), 5}),
		Describe(wire.ApplicationProperties, slices.Concat(entries, Map{"list", List{}})), value(entries))
	m := decode(t, sent)
	properties, _ := m.Properties()
	body, _ := m.MapBody()
	want(t, m.SetProperties(properties), nil)
	want(t, m.SetMapBody(body), nil)
	want(t, encode(m, EncodeOptions{}), sent)
}

func TestLargeBinariesAreOnlyForAMQPConsumers(t *testing.T) {
	half := make([]byte, maxBinaryBytes/2+1)
	sent := Describe(wire.ApplicationProperties, Map{"a", half, "b", half, "c", []byte("c")})
	m := decode(t, sent)
	want(t, slices.Collect(openwire.PropertyNames(m)), []string{"a", "c"})
	want(t, encode(m, EncodeOptions{}), []byte(sent))
}
