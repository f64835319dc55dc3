package packet

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
)

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func read(data []byte, v Version) (*Packet, error) {
	r := NewReader(iotest.OneByteReader(bytes.NewReader(data)))
	r.Version = v
	return r.Read()
}

// The bytes are worked out from the specifications' tables.
var examples = []struct {
	version Version
	bytes   string
	packet  Packet
}{
	{V31, "10 0f 0006 4d5149736470 03 02 000a 0001 61", Packet{Type: Connect, Login: &Login{Version: V31, CleanStart: true, KeepAlive: 10, ClientID: "a"}}},
	{V311, "10 19 0004 4d515454 04 ec 0000 0001 61 0001 74 0001 77 0001 75 0001 70", Packet{Type: Connect, Login: &Login{
		Version: V311, ClientID: "a", User: "u", Password: "p",
		Will: &Packet{Type: Publish, QoS: 1, Retain: true, Topic: "t", Payload: []byte("w")},
	}}},
	{V5, "10 15 0004 4d515454 05 02 000a 08 110000000a 210014 0000", Packet{
		Type: Connect, Login: &Login{Version: V5, CleanStart: true, KeepAlive: 10},
		Properties: Properties{SessionExpiry: Seconds{10, true}, ReceiveMaximum: 20},
	}},
	{V311, "20 02 00 05", Packet{Type: Connack, Reason: NotAuthorized}},
	{V5, "20 03 01 00 00", Packet{Type: Connack, SessionPresent: true}},
	{V311, "3b 08 0003 612f62 000a 78", Packet{Type: Publish, Dup: true, QoS: 1, Retain: true, Topic: "a/b", ID: 10, Payload: []byte("x")}},
	{V5, "30 16 0001 61 11 0101 090001ff 0b8001 260001 6b 0002 7676 78", Packet{Type: Publish, Topic: "a", Payload: []byte("x"), Properties: Properties{
		IsText: true, CorrelationData: []byte{0xff}, SubscriptionID: 128, User: []UserProperty{{"k", "vv"}},
	}}},
	{V5, "40 02 0001", Packet{Type: Puback, ID: 1}},
	{V5, "50 08 0001 87 04 1f0001 78", Packet{Type: Pubrec, ID: 1, Reason: NotAuthorized, Properties: Properties{ReasonString: "x"}}},
	{V311, "62 02 0100", Packet{Type: Pubrel, ID: 256}},
	{V5, "82 07 0001 00 0001 23 2d", Packet{Type: Subscribe, ID: 1, Filters: []Filter{{"#", 1 | NoLocal | RetainAsPublished | RetainedNever}}}},
	{V311, "90 04 0001 02 80", Packet{Type: Suback, ID: 1, Reasons: []Reason{2, Unspecified}}},
	{V311, "a2 05 0001 0001 23", Packet{Type: Unsubscribe, ID: 1, Filters: []Filter{{Text: "#"}}}},
	{V5, "b0 04 0001 00 11", Packet{Type: Unsuback, ID: 1, Reasons: []Reason{NoSubscriptionExisted}}},
	{V311, "c0 00", Packet{Type: Pingreq}},
	{V5, "e0 02 8e 00", Packet{Type: Disconnect, Reason: TakenOver}},
}

func TestPacketsHaveTheBytesOfTheSpecifications(t *testing.T) {
	for _, e := range examples {
		want := unhex(t, e.bytes)
		if got := e.packet.Append(nil, e.version); !bytes.Equal(got, want) {
			t.Errorf("%v is written as % x, want %s", e.packet.Type, got, e.bytes)
		}
		if got, err := read(want, e.version); err != nil || !reflect.DeepEqual(*got, e.packet) {
			t.Errorf("%s is read as %+v, %v", e.bytes, got, err)
		}
	}
}

func TestFaultsGetTheirReason(t *testing.T) {
	for name, c := range map[string]struct {
		version Version
		bytes   string
		reason  Reason
	}{
		"no CONNECT first":            {0, "c0 00", ProtocolError},
		"another protocol":            {0, "10 07 0004 48545450 04", Malformed},
		"version 6":                   {0, "10 07 0004 4d515454 06", UnsupportedVersion},
		"reserved connect flag":       {0, "10 0c 0004 4d515454 04 03 0000 0000", Malformed},
		"will QoS without a will":     {0, "10 0c 0004 4d515454 04 0a 0000 0000", Malformed},
		"password without a user":     {0, "10 0e 0004 4d515454 04 42 0000 0000 0000", Malformed},
		"huge CONNECT":                {0, "10 ffffff7f", TooLarge},
		"five bytes of length":        {V311, "30 ffffffff01", Malformed},
		"type 0":                      {V311, "00 00", Malformed},
		"QoS 3":                       {V311, "36 05 0001 61 0001", Malformed},
		"packet id 0":                 {V311, "32 05 0001 61 0000", ProtocolError},
		"topic longer than packet":    {V311, "30 03 ffff 61", Malformed},
		"NUL in a topic":              {V311, "30 03 0001 00", Malformed},
		"surrogate in a topic":        {V311, "30 05 0003 eda080", Malformed},
		"wrong flags":                 {V311, "80 06 0001 0001 61 00", Malformed},
		"no filter":                   {V311, "82 02 0001", ProtocolError},
		"options before version 5":    {V311, "82 06 0001 0001 61 04", Malformed},
		"retain handling 3":           {V5, "82 07 0001 00 0001 61 30", ProtocolError},
		"bytes after a PUBACK":        {V311, "40 03 0001 00", Malformed},
		"properties beyond the end":   {V5, "30 07 0001 61 ffffff7f", Malformed},
		"property twice":              {V5, "30 08 0001 61 04 0101 0101", ProtocolError},
		"property of another packet":  {V5, "30 07 0001 61 03 210001", Malformed},
		"property beyond 63":          {V5, "30 06 0001 61 02 4101", Malformed},
		"topic alias 0":               {V5, "30 07 0001 61 03 230000", InvalidAlias},
		"wildcard in response topic":  {V5, "30 08 0001 61 04 080001 23", ProtocolError},
		"receive maximum 0":           {0, "10 10 0004 4d515454 05 02 0000 03 210000 0000", ProtocolError},
		"too many of user properties": {V5, "30 922700016 18d27" + strings.Repeat("2600000000", MaxUserProperties+1), QuotaExceeded},
	} {
		_, err := read(unhex(t, c.bytes), c.version)
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Reason != c.reason {
			t.Errorf("%s: got %#v, want the reason %#x", name, err, c.reason)
		}
	}
}

func TestClaimedLengthCostsNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := read(append(unhex(t, "30 ffffff7f 0001 61"), make([]byte, 10_000)...), V311)
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.ErrUnexpectedEOF) || took > 1<<20 {
		t.Errorf("it allocated %d bytes, and ended with %v", took, err)
	}
}

func TestTakenPayloadsOutliveTheirPackets(t *testing.T) {
	var stream []byte
	sizes := []int{0, 127, 4096, MaxControlSize - 7, MaxControlSize - 6, 1 << 20, 3, 300_000, 300_000, 5}
	for i, size := range sizes {
		stream = (&Packet{Type: Publish, Topic: "t", Payload: bytes.Repeat([]byte{byte(i)}, size)}).Append(stream, V311)
	}
	r := NewReader(bytes.NewReader(stream))
	r.Version = V311
	var taken [][]byte
	for range sizes {
		if _, err := r.Read(); err != nil {
			t.Fatal(err)
		}
		taken = append(taken, r.TakePayload())
	}
	for i, size := range sizes {
		if !bytes.Equal(taken[i], bytes.Repeat([]byte{byte(i)}, size)) {
			t.Errorf("the payload of %d bytes has changed", size)
		}
	}
}

// FuzzReader requires that whatever is read is written in a form that is read, and written, the same again.
func FuzzReader(f *testing.F) {
	for _, e := range examples {
		f.Add(unhex(f, e.bytes), uint8(e.version-V31))
	}
	f.Fuzz(func(t *testing.T, data []byte, level uint8) {
		v := V31 + Version(level%3)
		ParseMessageProperties(data)
		p, err := read(data, v)
		if err != nil {
			return
		}
		written := p.Append(nil, v)
		again, err := read(written, v)
		if err != nil || !bytes.Equal(again.Append(nil, v), written) {
			t.Fatalf("% x is written as % x, which is read as %+v, %v", data, written, again, err)
		}
	})
}
