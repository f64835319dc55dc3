package wire_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest"
)

func fromHex(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

var values = map[string]string{
	"40": "-", "41": "true", "56 00": "false", "56 01": "true",
	"50 ff": "255", "60 ffff": "65535", "43": "0", "52 ff": "255", "70 ffffffff": "4294967295", "44": "0",
	"51 ff": "-1", "61 fffe": "-2", "54 80": "-128", "71 80000000": "-2147483648", "55 ff": "-1", "83 0000000000000005": "5",
	"72 3f000000": "0.5", "82 3fe0000000000000": "0.5",
	"74 3200000f": "1.5", "74 eca00000": "-8.388608e+06", "74 78000000": "+Inf", "84 318000000000007b": "1.23",
	"94 303e000000000000 000000000000000f": "1.5",
	"a1 02 6869":                           "hi", "b3 00000002 6869": "hi", "a0 01 00": `"\x00"`,
	"45": "[]", "c0 03 02 41 42": "[true false]", "d1 00000008 00000002 a10161 43": "{a:0}",
	"00 53 24 45": "accepted[]", "00 a3 12" + hex.EncodeToString([]byte("amqp:accepted:list")) + "45": "accepted[]",
	"f0 00000005 ffffffff 40": `"@"`, // four billion nulls
}

func TestValuesAreRead(t *testing.T) {
	for encoded, want := range values {
		v, rest, err := wire.Cut(fromHex(encoded + "40"))
		if got := wiretest.Text(v); err != nil || len(rest) != 1 || got != want {
			t.Errorf("%s is %s, with %d bytes left and the error %v; want %s", encoded, got, len(rest), err, want)
		}
	}
}

var malformed = []string{
	"", "01", "70 0000", "a1 05 68", "b0 ffffffff", "00", "00 53 24",
	"c0 00", "c0 01 01", "c0 03 01 41 41", "c1 02 01 41", "d0 00000004 ffffffff",
	"e0 03 02 50 01", "f0 00000005 ffffffff a1", "e0 02 01 01",
}

func TestMalformedValuesAreRefused(t *testing.T) {
	for _, encoded := range malformed {
		if _, _, err := wire.Cut(fromHex(encoded)); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%q gives %v", encoded, err)
		}
	}
}

func TestNestingHasALimit(t *testing.T) {
	nest := func(depth int) []byte {
		var value any
		for range depth - 1 {
			value = wiretest.List{value}
		}
		return wiretest.Describe(wire.AMQPValue, value)[3:]
	}
	if _, _, err := wire.Cut(nest(wire.MaxDepth)); err != nil {
		t.Error(err)
	}
	for name, deep := range map[string][]byte{
		"lists": nest(wire.MaxDepth + 1), "descriptors": make([]byte, 1<<20), "descriptions": bytes.Repeat([]byte{0, 0x44}, 1<<20),
	} {
		if _, _, err := wire.Cut(deep); err == nil || !strings.Contains(err.Error(), "nested") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestStatedSizesAllocateNothing(t *testing.T) {
	for _, encoded := range []string{"b0 ffffffff", "d0 00000004 ffffffff", "f0 00000005 ffffffff 40"} {
		b := fromHex(encoded)
		if n := testing.AllocsPerRun(10, func() { _, _, _ = wire.Cut(b) }); n > 0 {
			t.Errorf("%s takes %v allocations", encoded, n)
		}
	}
}

func TestSymbolsAreFoundAloneOrInAnArray(t *testing.T) {
	var b wire.Builder
	b.Symbols("queue", "shared")
	for _, v := range []wire.Value{b.Bytes, fromHex("a3 06 736861726564"), fromHex("e0 0c 01 b3 00000006 736861726564")} {
		if !v.Has("shared") || v.Has("share") {
			t.Errorf("% x", v)
		}
	}
}

func TestFramesAreReadByteByByte(t *testing.T) {
	payload := make([]byte, wire.MaxFrameSize-100)
	stream := wire.AMQPHeader + wire.EmptyFrame + string(wiretest.Frame(7, payload, wire.Transfer, 1, "two"))
	r := wire.NewReader(iotest.OneByteReader(strings.NewReader(stream)))
	if header, err := r.Header(); header != wire.AMQPHeader {
		t.Fatal(header, err)
	}
	if f, err := r.Frame(); err != nil || f.Descriptor != wire.Unknown {
		t.Fatal(f, err)
	}
	f, err := r.Frame()
	if err != nil || f.Channel != 7 || f.Uint() != 1 || len(f.Payload) != len(payload) {
		t.Fatal(err)
	}
	if f.Uint(); f.Err() == nil || !strings.Contains(f.Err().Error(), "field 2 of amqp:transfer:list") {
		t.Errorf("a string read as a uint gives %v", f.Err())
	}
	if _, err := r.Frame(); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

// FuzzCut checks that no accessor fails on a value that Cut has passed.
func FuzzCut(f *testing.F) {
	for encoded := range values {
		f.Add(fromHex(encoded))
	}
	for _, encoded := range malformed {
		f.Add(fromHex(encoded))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		wire.CutHead(b)
		v, rest, err := wire.Cut(b)
		if err != nil {
			return
		}
		if again, _ := wire.Next(b); len(again) != len(v) || len(v)+len(rest) != len(b) {
			t.Fatalf("Cut takes %d bytes, and Next %d", len(v), len(again))
		}
		wiretest.Text(v)
		v.Has("a")
		v.Count()
	})
}
