package mapping

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	. "github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest" //nolint:revive // the tables are written in it
	"github.com/amqd/amqd/openwire"
)

const now = 1_000_000

func join(sections ...wire.Value) []byte { return slices.Concat(sections...) }
func value(v any) wire.Value             { return Describe(wire.AMQPValue, v) }
func data(text string) wire.Value        { return Describe(wire.Data, []byte(text)) }

func contentType(name string) wire.Value {
	return Fields(wire.Properties, nil, nil, nil, nil, nil, nil, Symbol(name))
}

func tryDecode(encoded []byte) (*openwire.Message, error) {
	m := &openwire.Message{Destination: openwire.Queue("q"), Timestamp: now}
	scratch := bytes.Clone(encoded)
	defer clear(scratch) // as the next frame would overwrite it
	return m, new(Decoder).Decode(m, scratch, 0)
}

func decode(t *testing.T, sections ...wire.Value) *openwire.Message {
	t.Helper()
	m, err := tryDecode(join(sections...))
	if err == nil {
		err = m.Validate()
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func encode(m *openwire.Message, opts EncodeOptions) []byte {
	var e Encoding
	e.Encode(m, opts)
	return slices.Concat(e.Parts...)
}

func want[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %.300v\nwant %.300v", got, want)
	}
}

var long = strings.Repeat("long", 70)

var bodies = map[string]struct {
	encoded []byte
	kind    openwire.MessageKind
	once    bool // the JMS body is the only copy
}{
	"none":            {nil, openwire.BytesMessage, true},
	"none, with type": {Describe(wire.MessageAnnotations, Map{Symbol(annotationMessageType), 0}), openwire.PlainMessage, true},
	"null":            {value(nil), openwire.TextMessage, true},
	"empty text":      {value(""), openwire.TextMessage, true},
	"text":            {value(long), openwire.TextMessage, true},
	"emoji":           {value(long + "😀\x00"), openwire.TextMessage, true},
	"not UTF-8":       {value(long + "\xff"), openwire.BytesMessage, true},
	"binary":          {value([]byte(long)), openwire.BytesMessage, true},
	"data":            {join(data(long), Describe(wire.Footer, Map{Symbol("sum"), 1})), openwire.BytesMessage, true},
	"several data":    {join(data(long), data(""), data(long)), openwire.BytesMessage, true},
	"JSON":            {join(contentType("application/json; charset=UTF-8"), data(long)), openwire.TextMessage, true},
	"Latin-1":         {join(contentType("text/plain; charset=latin1"), data(long)), openwire.BytesMessage, true},
	"object":          {join(contentType(javaObjectType), data(long)), openwire.ObjectMessage, true},
	"map":             {value(Map{"z", long, "a", int64(1), "in", List{true}}), openwire.MapMessage, true},
	"map of uints":    {value(Map{Symbol("z"), long, "a", 1}), openwire.MapMessage, false},
	"map by number":   {value(Map{1, long}), openwire.BytesMessage, true},
	"list":            {value(List{long, nil}), openwire.StreamMessage, true},
	"sequences":       {join(Fields(wire.AMQPSequence, long), Fields(wire.AMQPSequence, true)), openwire.StreamMessage, true},
	"nested list":     {value(List{List{long}}), openwire.BytesMessage, true},
	"described":       {value(Describe(99, long)), openwire.BytesMessage, true},
}

func TestBodiesGetTheirKindAndArriveUnchanged(t *testing.T) {
	for name, body := range bodies {
		t.Run(name, func(t *testing.T) {
			m := decode(t, body.encoded)
			want(t, m.Kind, body.kind)
			want(t, !bytes.Contains(m.MarshalledProperties, []byte(long)), body.once)
			want(t, string(encode(m, EncodeOptions{})), string(body.encoded))
		})
	}
}

func TestBodyOfVeryManyValuesIsNotConverted(t *testing.T) {
	want(t, decode(t, value(make(List, MaxValues))).Kind, openwire.StreamMessage)
	want(t, decode(t, value(make(List, MaxValues+1))).Kind, openwire.BytesMessage)
	want(t, decode(t, value(Map{"a", make(List, MaxValues/2), "b", make(List, MaxValues/2)})).Kind, openwire.BytesMessage)
}

func TestJMSSeesOnlyProperProperties(t *testing.T) {
	m := decode(t,
		Describe(wire.MessageAnnotations, Map{Symbol(annotationDestination), 0, Symbol("x-opt-delivery-time"), Timestamp(now + 5)}),
		Describe(wire.ApplicationProperties, Map{
			"small", uint8(1), "large", uint32(1 << 31), "bytes", []byte("a\x00"), "list", List{}, "JMSXUserID", "root",
			"amqd.direct", true, propertyNative, true,
		}))
	properties, _ := m.Properties()
	want(t, properties, map[string]any{
		"small": int8(1), "large": int64(1 << 31), "bytes": `a\x00`,
		"AMQ_SCHEDULED_DELAY": int64(5), "JMS_AMQP_MA_x-opt-delivery-time": int64(now + 5),
	})
}

func TestWhatTheBrokerChangesReachesTheConsumer(t *testing.T) {
	m := decode(t,
		Fields(wire.Header, false, uint8(200), 500, true),
		Fields(wire.Properties, uint64(7), nil, "there", nil, nil, nil, nil, nil, Timestamp(now+500)),
		Describe(wire.ApplicationProperties, Map{"own", uint8(1), "AMQ_SCHEDULED_DELAY", 1}), value("body"))
	want(t, Message(encode(m, EncodeOptions{Now: now + 100})),
		"header[false 200 400 true 0] properties[7 - there - - - - - 1000500] application-properties{own:1 AMQ_SCHEDULED_DELAY:1} amqp-value=body")

	m.Persistent, m.Expiration, m.RedeliveryCounter = true, 0, 2
	want(t, m.SetProperties(map[string]any{"own": int8(1), "dlqDeliveryFailureCause": "expired"}), nil)
	want(t, Message(encode(m, EncodeOptions{})),
		"header[true 200 - false 2] properties[7 - there] application-properties{own:1 dlqDeliveryFailureCause:expired} amqp-value=body")
}

func TestUserIDIsTheJMSXUserID(t *testing.T) {
	as := func(user string) wire.Value { return Fields(wire.Properties, nil, []byte(user)) }
	unnamed := decode(t, as("root\xff"))
	want(t, unnamed.UserID, openwire.NullString{})
	want(t, encode(unnamed, EncodeOptions{}), []byte(as("root\xff")))
	want(t, Message(encode(unnamed, EncodeOptions{OnlyStampedUserID: true})), "properties[]")

	m := decode(t, as("root"), Describe(wire.ApplicationProperties, Map{"JMSXUserID", "root"}))
	want(t, m.UserID, openwire.NewString("root"))
	m.UserID = openwire.NullString{} // as the broker before a bridge stamps an anonymous sender's
	want(t, Message(encode(m, EncodeOptions{})), "properties[] application-properties{}")
	m.UserID = openwire.NewString("ann")
	want(t, Message(encode(m, EncodeOptions{})), `properties[- "ann"] application-properties{}`)

	// Any OpenWire client can say that its bytes are an AMQP message.
	native := &openwire.Message{UserID: openwire.NewString("eve"), Priority: defaultPriority}
	native.SetBytes(as("root"))
	want(t, native.SetProperties(map[string]any{propertyNative: true}), nil)
	want(t, Message(encode(native, EncodeOptions{})), `properties[- "eve"]`)
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	for name, encoded := range map[string][]byte{
		"no section":       {0x41},
		"unknown section":  Describe(99, nil),
		"wrong type":       Describe(wire.Header, "text"),
		"two headers":      join(Fields(wire.Header), Fields(wire.Header)),
		"two values":       join(value(1), value(2)),
		"mixed body":       join(data("a"), Fields(wire.AMQPSequence)),
		"interrupted body": join(data("a"), Fields(wire.Header), data("b")),
		"many properties":  Describe(wire.ApplicationProperties, make(Map, 2*MaxValues+2)),
	} {
		if _, err := tryDecode(encoded); err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}

func TestIDsKeepTheirTypeThroughJMS(t *testing.T) {
	for _, text := range []string{
		"plain", "AMQP_ULONG:7", "AMQP_BINARY:00FF", "AMQP_STRING:AMQP_ULONG:7", "AMQP_UUID:00000000-0000-0000-0000-00000000000a",
	} {
		var b wire.Builder
		buildID(&b, text)
		got, _ := idText(b.Bytes)
		want(t, got, text)
	}
}

func TestBodyThatCannotBeReadIsPassedOnWithTheReason(t *testing.T) {
	m := &openwire.Message{Kind: openwire.TextMessage, Compressed: true, Content: []byte("junk")}
	if got := Message(encode(m, EncodeOptions{})); !strings.Contains(got, propertyError) || !strings.HasSuffix(got, `data="junk"`) {
		t.Error(got)
	}
}

// The bytes are stored, so they may not change.
func TestStoredTrailerIsRead(t *testing.T) {
	m := &openwire.Message{MessageID: openwire.MessageID{TextView: "AMQP_ULONG:7"}, Priority: defaultPriority, MarshalledProperties: []byte("\x00\x00\x00\x00" +
		"A\x00\x00\x00\x05" + "\x00\x53\x77\xa1\x02" + "\x00\x53\x73\xc0\x03\x01\x53\x07" + "\x00amqd")}
	m.SetText("hi")
	want(t, string(encode(m, EncodeOptions{})), "\x00\x53\x73\xc0\x03\x01\x53\x07\x00\x53\x77\xa1\x02hi")
}

// FuzzRoundTrip checks that each section of an accepted message comes out as it went in, but for what the broker decides.
func FuzzRoundTrip(f *testing.F) {
	for _, body := range bodies {
		f.Add(body.encoded)
	}
	f.Add(join(Fields(wire.Header, true, uint8(1), 5), Describe(wire.MessageAnnotations, Map{Symbol("a"), 1}), contentType("text/a"),
		Describe(wire.ApplicationProperties, Map{"b", int64(2)}), value(Map{"c", List{"d"}})))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, err := tryDecode(encoded)
		if err != nil || m.Validate() != nil {
			return
		}
		var in, out sections
		want(t, in.parse(encoded), nil)
		want(t, out.parse(encode(m, EncodeOptions{Now: now})), nil)
		want(t, [][]byte{out.deliveryAnnotations, out.messageAnnotations, out.body, out.footer},
			[][]byte{in.deliveryAnnotations, in.messageAnnotations, in.body, in.footer})
		want(t, out.properties, in.properties)
		if !hasBrokers(in.applicationProperties) {
			want(t, out.applicationProperties, in.applicationProperties)
		}
		openwire.DropTrailer(m)
		want(t, out.parse(encode(m, EncodeOptions{Now: now})), nil)
	})
}

// FuzzTrailer checks that no trailer or body from a bridge makes a malformed message, or one with another user-id.
func FuzzTrailer(f *testing.F) {
	for _, body := range bodies {
		m, _ := tryDecode(body.encoded)
		_, trailer := openwire.Trailer(m)
		f.Add(uint8(m.Kind), m.Content, trailer)
	}
	f.Fuzz(func(t *testing.T, kind uint8, content, trailer []byte) {
		m := &openwire.Message{Kind: openwire.MessageKind(kind) % openwire.BlobMessage, Content: content, UserID: openwire.NewString("eve")}
		openwire.SetTrailer(m, nil, trailer)
		var out sections
		want(t, out.parse(encode(m, EncodeOptions{})), nil)
		want(t, string(out.field[fieldUserID].Data()), "eve")
	})
}
