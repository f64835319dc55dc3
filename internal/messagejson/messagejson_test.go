package messagejson

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/amqd/amqd/openwire"
)

const loneSurrogate = "a\xed\xa0\xbdb\xed\xb8\x80"

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func lines(records ...Record) []byte {
	var out bytes.Buffer
	w := bufio.NewWriter(&out)
	for _, r := range records {
		must(Write(w, r))
	}
	must(w.Flush())
	return out.Bytes()
}

func readAll(in io.Reader) (all []Record, _ error) {
	for r := NewReader(in, MaxLineBytes(0)); ; {
		record, err := r.Read()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, record)
	}
}

func flatValues() []any {
	return []any{
		nil, true, false, "", "é😀\x00\x1b\u2028\ufffd\"\\\\ud800\r\n", loneSurrogate, strings.Repeat("x", 9000), []byte{}, []byte{0, 0xff},
		int8(-128), int16(math.MaxInt16), int32(math.MinInt32), openwire.Char('x'), openwire.Char(0), openwire.Char('7'), openwire.Char(0xd800), openwire.Char(0xfffd),
		int64(0), int64(1e15), int64(1<<53 - 1), int64(1 << 53), int64(1<<53 + 1), int64(math.MaxInt64), int64(math.MinInt64),
		float32(0.1), float32(math.MaxFloat32), float32(math.SmallestNonzeroFloat32), math.Float32frombits(floatNaN), math.Float32frombits(0xffc00001),
		1.0, 0.1, 1e17, math.MaxFloat64, math.SmallestNonzeroFloat64, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN(), math.Float64frombits(doubleNaN),
	}
}

// samples has each kind of body, header and value, and each body that only its bytes can stand for.
func samples() (all []Record) {
	add := func(change func(*openwire.Message)) {
		id := ParseID(fmt.Sprint("ID:host-1-2:1:1:3:", len(all)))
		m := &openwire.Message{MessageID: id, ProducerID: id.ProducerID, Destination: openwire.Queue("orders")}
		change(m)
		all = append(all, Record{Message: m})
	}
	entries := map[string]any{"": "no name", "nested": map[string]any{"list": []any{int32(1), map[string]any{}, []any{}}}}
	for i, v := range flatValues() {
		entries[fmt.Sprint("é", i)] = v
	}
	for _, setBody := range []func(*openwire.Message){
		func(m *openwire.Message) { m.SetText("") },
		func(m *openwire.Message) { m.SetText("é😀\x00\n<a>") },
		func(m *openwire.Message) { m.SetText(loneSurrogate) },
		func(m *openwire.Message) { m.SetBytes([]byte{}) },
		func(m *openwire.Message) { m.SetBytes([]byte{0xff, 0}) },
		func(m *openwire.Message) { m.Kind, m.Content = openwire.ObjectMessage, []byte{0xac, 0xed, 0, 5} },
		func(m *openwire.Message) { must(m.SetMapBody(entries)) },
		func(m *openwire.Message) { m.Kind, m.Content = openwire.MapMessage, make([]byte, 4) },
		func(m *openwire.Message) { must(m.SetMapBody(map[string]any{loneSurrogate: true})) },
		func(m *openwire.Message) { must(m.SetStreamBody(flatValues())) },
		func(m *openwire.Message) { m.Kind, m.Content = openwire.TextMessage, []byte{0, 0, 0, 2, 0xff, 0xfe} },
		func(m *openwire.Message) { m.Kind, m.Content = openwire.TextMessage, []byte{0, 0, 0, 1, 'a', 'b'} },
	} {
		add(setBody)
		add(func(m *openwire.Message) {
			setBody(m)
			m.Compressed = true
			must(deflate(m))
		})
	}
	for kind := openwire.PlainMessage; kind < openwire.BlobMessage; kind++ {
		for _, content := range [][]byte{nil, {}, {0xff}, {0xff, 0xff, 0xff, 0xff}} {
			add(func(m *openwire.Message) { m.Kind, m.Content = kind, content })
			add(func(m *openwire.Message) { m.Kind, m.Content, m.Compressed = kind, content, true })
		}
	}
	add(func(m *openwire.Message) {
		m.Kind, m.Blob = openwire.BlobMessage, &openwire.Blob{RemoteBlobURL: "http://files/1", MimeType: "a/b", DeletedByBroker: true}
	})
	add(func(m *openwire.Message) { must(m.SetProperties(entries)) })
	add(func(m *openwire.Message) { must(m.SetProperties(map[string]any{loneSurrogate: true})) })
	add(func(m *openwire.Message) {
		m.MarshalledProperties = []byte{0, 0, 0, 2, 0, 1, 'a', 1, 1, 0, 1, 'a', 1, 0}
	})
	add(func(m *openwire.Message) {
		m.OriginalDestination, m.ReplyTo = openwire.Topic("a,queue://b"), openwire.Destination{Kind: openwire.KindTempQueue, Name: "ID:c:1"}
		m.CorrelationID, m.Type, m.GroupID, m.UserID = openwire.NewString(""), openwire.NewString(loneSurrogate), openwire.NewString("g"), openwire.NewString("ann")
		m.GroupSequence, m.Priority, m.Persistent, m.RedeliveryCounter = -1, 9, true, 3
		m.Timestamp, m.Expiration, m.BrokerInTime = 1800000000123, math.MaxInt64, -1
		m.BrokerPath, m.OriginalTransactionID = []openwire.BrokerID{"a", "b"}, openwire.XATransactionID{FormatID: -1, GlobalID: "\xff"}
	})
	add(func(m *openwire.Message) {
		m.MessageID, m.OriginalTransactionID = openwire.MessageID{TextView: "ID:AMQP_STRING:7"}, openwire.LocalTransactionID{ConnectionID: "ID:c:1", Value: 2}
	})
	add(func(m *openwire.Message) { openwire.SetTrailer(m, nil, []byte("A\xff")) })
	all[0].Position = math.MaxUint64
	all[1].Subscription = &Subscription{ClientID: "ann", Name: "all", Topic: "topic://a.>", Selector: "a = 'b'", NoLocal: true}
	all[2].Job = &Job{DueMillis: 1800000000123, RepeatsLeft: -1, Redelivery: true}
	return all
}

func wantRecords(t *testing.T, file []byte, want []Record) {
	t.Helper()
	got, err := readAll(bytes.NewReader(file))
	if err != nil || len(got) != len(want) {
		t.Fatalf("read %d of %d records: %v", len(got), len(want), err)
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("%.2000s came back as\n%.2000s", lines(want[i]), lines(got[i]))
		}
	}
}

func jq(t *testing.T, filter string, input []byte) []byte {
	t.Helper()
	command := exec.Command("jq", "-c", filter)
	command.Stdin = bytes.NewReader(input)
	out, err := command.Output()
	if err != nil {
		t.Fatalf("jq, which make tools installs: %v", err)
	}
	return out
}

func TestEveryMessageComesBackExactly(t *testing.T) {
	wantRecords(t, lines(samples()...), samples())
}

func TestEveryMessageSurvivesJq(t *testing.T) {
	wantRecords(t, jq(t, ".", lines(samples()...)), samples())
}

func TestAnEditOfACompressedBodyIsKept(t *testing.T) {
	m := &openwire.Message{}
	m.SetText("old text")
	m.Compressed = true
	must(deflate(m))
	got, err := Parse(jq(t, `.body |= sub("old"; "new") | .properties.n = {int: 2}`, lines(Record{Message: m})))
	must(err)
	text, _ := got.Message.Text()
	if n, _ := got.Message.Property("n"); text != "new text" || n != int32(2) || !got.Message.Compressed {
		t.Errorf("got %s", lines(got))
	}
}

func TestATrailerNeverHidesAnEdit(t *testing.T) {
	m := &openwire.Message{}
	m.SetText("old")
	must(m.SetProperties(map[string]any{"n": 1 << 60}))
	openwire.SetTrailer(m, m.MarshalledProperties, []byte("Aold"))
	for filter, kept := range map[string]bool{
		".": true, `.destination = "other" | del(.expires)`: true, `.body = "new"`: false, `.properties.n = "1"`: false, `.correlation_id = ""`: false,
	} {
		got, err := Parse(jq(t, filter, lines(Record{Message: m})))
		must(err)
		if _, trailer := openwire.Trailer(got.Message); (trailer != nil) != kept {
			t.Errorf("after %s the trailer is %q", filter, trailer)
		}
	}
}

func TestAnyBodyMeansTheSameAfterwards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		content := rapid.SliceOf(rapid.SampledFrom([]byte{0, 1, 2, 9, 11, 12, 'a', 0x80, 0xa0, 0xb0, 0xc0, 0xed, 0xff})).Draw(t, "content")
		m := &openwire.Message{Kind: openwire.MessageKind(rapid.IntRange(0, 5).Draw(t, "kind")), Content: content}
		if m.Kind == openwire.TextMessage {
			m.Content = append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
		}
		line := lines(Record{Message: m})
		got, err := Parse(line)
		if err != nil || !bytes.Equal(lines(got), line) {
			t.Fatalf("%s came back as %v, %v", line, got.Message, err)
		}
	})
}

func TestALargeBodyNeverTakesMoreThanTwiceItsSize(t *testing.T) {
	text, stream := new(openwire.Message), &openwire.Message{Kind: openwire.StreamMessage, Content: make([]byte, maxOpenedBytes+1)}
	text.SetText(strings.Repeat("\x01", maxOpenedBytes))
	for _, m := range []*openwire.Message{text, stream} {
		line := lines(Record{Message: m})
		if len(line) > 2*len(m.Content) {
			t.Errorf("a %v of %d bytes takes %d", m.Kind, len(m.Content), len(line))
		}
		wantRecords(t, line, []Record{{Message: m}})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := string(lines(samples()...))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(err)
	for name, file := range map[string]string{
		"BOM": "\ufeff" + clean, "UTF-16": utf16, "no last line end": strings.TrimSpace(clean),
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"blank lines": "\n" + strings.ReplaceAll(clean, "\n", " \n\t\n"), "joined": strings.ReplaceAll(clean, "\n", "\n\ufeff"),
	} {
		t.Run(name, func(t *testing.T) { wantRecords(t, []byte(file), samples()) })
	}
}

func TestTimesAsPeopleWriteThem(t *testing.T) {
	for _, written := range []string{`"1970-01-01T00:00:01.5Z"`, `"1970-01-01 01:00:01.500+01:00"`, `"1970-01-01T01:00:01.5+0100"`, `1500`, `1.5e3`} {
		if got, err := Parse([]byte(`{"expires":` + written + "}")); err != nil || got.Message.Expiration != 1500 {
			t.Errorf("%s: got %v, %v", written, got.Message, err)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		`{"body":"cut`:                   "not one JSON object",
		`{} {}`:                          "not one JSON object",
		`{`:                              "as jq -c writes it",
		`"text"`:                         "no JSON object",
		`{"Body":"x"}`:                   `no field "Body"`,
		"{\"body\":\"\xe9\"}":            "not UTF-8",
		`{"body":"\ud83d!"}`:             `["before",55357,"after"]`,
		`{"body":{"a":1}}`:               "body: {\"a\":1} is no string",
		`{"body":"x","raw_body":"AA=="}`: "delete the one",
		`{"kind":"bytes","body":"a b"}`:  "not base64",
		`{"kind":"plain","body":"x"}`:    "has none",
		`{"kind":"blob"}`:                "needs a body",
		`{"kind":"xml"}`:                 "none of plain",
		`{"raw_properties":"AQ=="}`:      "message properties",
		`{"expires":"01/02/2027"}`:       "is no time",
		`{"destination":"a?b"}`:          "contains '?'",
		`{"job":{}}`:                     `needs a "due"`,
		`{"subscription":{"name":"a"}}`:  `needs a "client_id"`,

		`{"properties":{"n":5}}`:                         `properties: "n": say which type 5 has`,
		`{"properties":{"n":{"byte":128}}}`:              "out of range",
		`{"properties":{"n":{"int":1.5}}}`:               "no whole number",
		`{"properties":{"n":{"float":1e39}}}`:            "no number of 32 bits",
		`{"properties":{"n":{"char":"😀"}}}`:              "not one Java char",
		`{"properties":{"n":{"integer":1}}}`:             "does not have one field",
		`{"properties":{"n":{"long":9007199254740992}}}`: "write it as a string",

		`{"properties":{"n":` + strings.Repeat(`{"list":[`, 40) + strings.Repeat("]}", 40) + "}}": "nested more than",
	} {
		got, err := readAll(iotest.OneByteReader(strings.NewReader("{}\r\n\r\n" + line + "\r\n")))
		if len(got) != 1 || err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, and want %q", line, err, want)
		}
	}
}
