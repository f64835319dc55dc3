package openwire

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %.300v, want one with %q", err, text)
	}
}

// primitive is one map entry or list element of a vector.
type primitive struct {
	K, T, Bits string
	V          json.RawMessage
}

func unmarshal[T any](raw json.RawMessage) T {
	var v T
	err := json.Unmarshal(raw, &v)
	return must(v, err)
}

func (p primitive) value() any {
	switch p.T {
	case "null":
		return nil
	case "bool":
		return unmarshal[bool](p.V)
	case "byte":
		return unmarshal[int8](p.V)
	case "char":
		return unmarshal[Char](p.V)
	case "short":
		return unmarshal[int16](p.V)
	case "int":
		return unmarshal[int32](p.V)
	case "long":
		return must(strconv.ParseInt(unmarshal[string](p.V), 10, 64))
	case "float":
		return math.Float32frombits(uint32(must(strconv.ParseUint(p.Bits, 16, 32))))
	case "double":
		return math.Float64frombits(must(strconv.ParseUint(p.Bits, 16, 64)))
	case "string", "bigString":
		return unmarshal[string](p.V)
	case "bytes":
		return []byte(unmarshal[hexBytes](p.V))
	case "map":
		return vectorMap(p.V)
	case "list":
		return vectorList(p.V)
	}
	panic("unknown primitive " + p.T)
}

func vectorMap(raw json.RawMessage) map[string]any {
	m := map[string]any{}
	for _, p := range unmarshal[[]primitive](raw) {
		m[p.K] = p.value()
	}
	return m
}

func vectorList(raw json.RawMessage) []any {
	list := []any{}
	for _, p := range unmarshal[[]primitive](raw) {
		list = append(list, p.value())
	}
	return list
}

// describe prints each value with its type. Unlike DeepEqual, that equates NaNs and tells 0 from -0.
func describe(value any) string {
	switch v := value.(type) {
	case map[string]any:
		entries := map[string]string{}
		for key, entry := range v {
			entries[key] = describe(entry)
		}
		return fmt.Sprint(entries)
	case []any:
		var elements []string
		for _, element := range v {
			elements = append(elements, describe(element))
		}
		return fmt.Sprint(elements)
	}
	return fmt.Sprintf("%T(%v)", value, value)
}

func wantValue(t *testing.T, name string, got, want any) {
	t.Helper()
	if got, want := describe(got), describe(want); got != want {
		t.Errorf("%s:\n got %.300s\nwant %.300s", name, got, want)
	}
}

type valueVector struct {
	Name, Type, Text string
	Compressed       bool
	Hex              hexBytes
	Value            json.RawMessage
	UTF16            []uint16
}

func TestPropertyVectors(t *testing.T) {
	for _, v := range loadVectors[valueVector](t, "primitive-maps") {
		java, ours, want := &Message{MarshalledProperties: v.Hex}, new(Message), vectorMap(v.Value)
		if err := errors.Join(java.Validate(), ours.SetProperties(want)); err != nil {
			t.Fatalf("%s: %v", v.Name, err)
		}
		for _, m := range []*Message{java, ours} {
			wantValue(t, v.Name, must(m.Properties()), want)
			for key, value := range want {
				got, ok := m.Property(key)
				wantValue(t, v.Name+": "+key, []any{got, ok}, []any{value, true})
			}
			if _, ok := m.Lookup("absent"); ok {
				t.Errorf("%s: found a property that is not there", v.Name)
			}
		}
	}
}

func TestBodyVectors(t *testing.T) {
	for _, v := range loadVectors[valueVector](t, "bodies") {
		java, ours := &Message{Content: v.Hex, Compressed: v.Compressed}, new(Message)
		for javaType(java) != v.Type {
			java.Kind++
		}
		var err error
		switch java.Kind {
		case TextMessage:
			wantValue(t, v.Name, must(java.Text()), unmarshal[string](v.Value))
			if v.Hex != nil {
				ours.SetText(unmarshal[string](v.Value))
			}
		case MapMessage:
			wantValue(t, v.Name, must(java.MapBody()), vectorMap(v.Value))
			if err := ours.SetMapBody(vectorMap(v.Value)); err != nil {
				t.Fatal(err)
			}
			wantValue(t, v.Name, must(ours.MapBody()), vectorMap(v.Value))
			continue // the order of entries is the writer's choice
		case StreamMessage:
			wantValue(t, v.Name, must(java.StreamBody()), vectorList(v.Value))
			err = ours.SetStreamBody(vectorList(v.Value))
		default:
			ours.SetBytes(unmarshal[hexBytes](v.Value))
		}
		if want := must(java.Bytes()); err != nil || !reflect.DeepEqual(ours.Content, want) {
			t.Errorf("%s: encoded as %.100x (%v), want %.100x", v.Name, ours.Content, err, want)
		}
	}
}

func TestStringVectors(t *testing.T) {
	for _, v := range loadVectors[valueVector](t, "strings") {
		got := must(decodeMUTF8(v.Hex))
		if want := string(utf16.Decode(v.UTF16)); jsonText(got) != want {
			t.Errorf("%x decoded as %q, want %q", v.Hex, got, want)
		}
		if again := appendMUTF8(nil, got); !bytes.Equal(again, v.Hex) {
			t.Errorf("%x came back as %x", v.Hex, again)
		}
	}
}

func TestMapStringsAreStandardUTF8(t *testing.T) {
	var m Message
	if err := m.SetProperties(map[string]any{"😀": "😀\xff"}); err != nil {
		t.Fatal(err)
	}
	const want = "00000001" + "0006eda0bdedb880" + "090007f09f9880efbfbd"
	if got := hex.EncodeToString(m.MarshalledProperties); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSettersRefuse(t *testing.T) {
	loop := map[string]any{}
	loop["self"] = loop
	m := &Message{MarshalledProperties: []byte{0, 0, 0, 0}}
	wantError(t, m.SetProperties(map[string]any{"n": uint(1)}), `"n": a uint has no Java counterpart`)
	wantError(t, m.SetProperties(map[string]any{strings.Repeat("k", 1<<16): 1}), "longer than 65535")
	wantError(t, m.SetMapBody(loop), "nested more than 32 deep")
	wantError(t, m.SetStreamBody([]any{1, []any{}}), "stream value 1")
	if !reflect.DeepEqual(m, &Message{MarshalledProperties: []byte{0, 0, 0, 0}}) {
		t.Errorf("the message changed: %+v", m)
	}
	_, err := m.Text()
	wantError(t, err, "is a PlainMessage, not a TextMessage")
}

func TestValidate(t *testing.T) {
	properties := func(text string) *Message { return &Message{MarshalledProperties: unhex(text)} }
	for want, m := range map[string]*Message{
		"a count of 2147483647":    properties("7fffffff"),
		"a length of 9":            properties("00000001 0001 61 09 0009 62"),
		"unknown value type 14":    properties("00000001 0001 61 0e"),
		"not modified UTF-8":       properties("00000001 0001 61 09 0001 ff"),
		"nested more than 32 deep": properties("00000001 0000" + strings.Repeat("0c00000001", 100_000)),
		"name is empty":            {ReplyTo: Queue(" ")},
		"JMSCorrelationID":         {CorrelationID: NewString(strings.Repeat("\x00", 40_000))},
		"JMSMessageID":             {MessageID: MessageID{TextView: strings.Repeat("x", 40_000)}},
		"holds an exception":       {DataStructure: &DataResponse{Data: &ConnectionError{Exception: &Throwable{Class: "x"}}}},
		"contains '?'":             {DataStructure: &DestinationInfo{Destination: Topic("a?b")}},
	} {
		wantError(t, m.Validate(), want)
	}
	advisory := typicalMessage()
	advisory.DataStructure = &ConsumerInfo{Destination: Queue("a,topic://b")}
	if err := advisory.Validate(); err != nil {
		t.Error(err)
	}
}

func TestInflationIsBounded(t *testing.T) {
	var deflated bytes.Buffer
	deflater := zlib.NewWriter(&deflated)
	must(deflater.Write(make([]byte, 1000)))
	deflater.Close()
	text := &Message{Kind: TextMessage, Compressed: true, Content: deflated.Bytes()}
	if _, err := text.inflate(999); !errors.Is(err, ErrBodyTooLarge) || len(must(text.inflate(1000))) != 1000 {
		t.Errorf("one byte over the limit gave %v", err)
	}
	claim := &Message{Kind: BytesMessage, Compressed: true, Content: unhex("04000001 789c")}
	if _, err := claim.Bytes(); !errors.Is(err, ErrBodyTooLarge) {
		t.Errorf("a stated length of 64 MiB and a byte gave %v", err)
	}
	_, err := (&Message{Kind: BytesMessage, Compressed: true, Content: unhex("00000009 789c63606060000000040001")}).Bytes()
	wantError(t, err, "ends in the middle")
}

func FuzzMessageContents(f *testing.F) {
	for _, file := range []string{"primitive-maps", "bodies"} {
		for _, v := range loadVectors[valueVector](f, file) {
			f.Add([]byte(v.Hex[:min(len(v.Hex), 1000)]), v.Compressed)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, compressed bool) {
		m := &Message{MarshalledProperties: data, Content: data, Compressed: compressed}
		for m.Kind = range BlobMessage {
			_, _ = m.Bytes() // these may fail, but not panic
			_, _ = m.Text()
			_, _ = m.MapBody()
			_, _ = m.StreamBody()
		}
		properties, err := m.Properties()
		if invalid := m.Validate(); (err == nil) != (invalid == nil) {
			t.Fatalf("Properties says %v, but Validate says %v", err, invalid)
		}
		if err == nil && len(data) < maxString/3 {
			if err := m.SetProperties(properties); err != nil {
				t.Fatal(err)
			}
			wantValue(t, "encoded again", must(m.Properties()), properties)
		}
	})
}
