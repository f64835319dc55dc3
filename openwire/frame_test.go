package openwire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func unhex(text string) []byte { return must(hex.DecodeString(strings.ReplaceAll(text, " ", ""))) }

var (
	loose       = Format{Version: 12, StackTrace: true}
	tight       = Format{Version: 12, Tight: true}
	looseCached = Format{Version: 12, Cache: true, CacheSize: 100}
)

func TestMalformedFrames(t *testing.T) {
	const head = "00000000 00" // a loose command's
	for _, c := range []struct {
		want   string
		format Format
		frame  string
	}{
		{"ends in the middle", loose, ""},
		{"ends in the middle", loose, "0a 0000"},
		{"1 bytes follow", loose, "0a" + head + "00"},
		{"type 13 is unknown", loose, "0d"},
		{"needs OpenWire version 3", Format{Version: 2}, "13"},
		{"a length of 63", tight, "0a 3f"},
		{"a length of -1", tight, "0a 80ffff"},
		{"flag block ends", tight, "0a 00 00000000"},
		{"a length of 2147483647", loose, "3c 00000000 01 7fffffff"},
		{"not modified UTF-8", loose, "35 01 0001 80"},
		{"longer than 65535", loose, "35 01 9000" + strings.Repeat("00", 0x9000)},
		{"array of 32767 elements does not fit", loose, "21" + head + "00000000 01 7fff"},
		{"array of 32767 elements does not fit", tight, "21 01 02 00000000 00000000 7fff"},
		{"more than 65536 elements", loose, "21" + head + strings.Repeat("00000000 01 7fff 01 21"+head, 3) + strings.Repeat("00", 40_000)},
		{"nested more than 16", loose, strings.Repeat("20"+head+"00000000 01", 100_000)},
		{"more than 64 causes", loose, "10" + head + strings.Repeat("01 00 00 0000", 100_000)},
		{"type 100 is not allowed", loose, "04" + head + "01 64 00"},
		{"type 10 is not allowed", loose, "15" + head + "00 00 01 0a" + head + "00000000"},
		{"type 0 is not allowed", loose, "04" + head + "01 00"},
		{"slot 5 was never filled", looseCached, "04" + head + "00 0005"},
		{"slot -1 was never filled", looseCached, "04" + head + "00 ffff"},
		{"slot 100 is outside", looseCached, "04" + head + "01 0064 00"},
		{"type 120 is not allowed", looseCached, "07" + head + "01 0000 01 78 01 0001 63  00 0000  00"},
	} {
		_, err := newDecoder(c.format).Decode(unhex(c.frame))
		if wantError(t, err, c.want); !errors.Is(err, ErrMalformed) {
			t.Errorf("%v does not wrap ErrMalformed", err)
		}
	}
}

func TestPeersCacheIsBounded(t *testing.T) {
	d := newDecoder(Format{Version: 1, Cache: true})
	frame := append(unhex("0c 00000000 00 01 0000 01 78 01 ffff"), strings.Repeat("c", maxString)...)
	for range 200 { // replacing a slot's value frees the old one
		must(d.Decode(frame))
	}
	var err error
	for slot := 0; slot < 200 && err == nil; slot++ {
		frame[8] = byte(slot)
		_, err = d.Decode(frame)
	}
	wantError(t, err, "cache holds more than 8 MiB")
}

func TestDecodingNormalizes(t *testing.T) {
	sent := &Message{Destination: Queue(" a?x=1"), Priority: 200, Content: []byte{}, Type: NewString("")}
	want := &Message{Destination: Queue("a"), Content: []byte{}, Type: NewString("")}
	if got := must(DecodeMessage(must(AppendMessage(nil, sent)))); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	old := must(newDecoder(Format{Version: 4}).Decode(unhex("0c 00000000 00 00")))
	if got := old.(*RemoveInfo).LastDeliveredSequenceID; got != -2 {
		t.Errorf("before version 5 the last delivered id is %d, want -2 for unknown", got)
	}
}

func TestEmbeddedFrame(t *testing.T) {
	inner := must(NewEncoder(tight).Append(nil, typicalMessage()))
	frame := append(append(unhex("15 01 18 00000000 18"), inner...), unhex("00000003")...)
	want := &MessageDispatch{Message: typicalMessage(), RedeliveryCounter: 3}
	if got := must(newDecoder(tight).Decode(frame)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRefusedFrameLeavesEncoderSound(t *testing.T) {
	f := DefaultFormat()
	f.Version, f.MaxFrameSize = 2, 100_000
	loop := typicalMessage()
	loop.DataStructure = loop
	for want, change := range map[string]func(*Message){
		"too large":                func(m *Message) { m.Content = make([]byte, 100_000) },
		"longer than 65535":        func(m *Message) { m.UserID = NewString(strings.Repeat("u", 1<<16)) },
		"array of 40000":           func(m *Message) { m.BrokerPath = make([]BrokerID, 40_000) },
		"needs OpenWire version 3": func(m *Message) { m.Kind = BlobMessage },
		"type 255":                 func(m *Message) { m.ReplyTo = Destination{Name: "kindless"} },
		"by value":                 func(m *Message) { m.TransactionID = &LocalTransactionID{} },
		"nested more than 16":      func(m *Message) { m.DataStructure = loop },
	} {
		e, bad := NewEncoder(f), typicalDispatch()
		change(bad.Message)
		dst, err := e.Append([]byte("kept"), bad)
		if wantError(t, err, want); string(dst) != "kept" {
			t.Errorf("%s: dst became %.20q", want, dst)
		}
		frame := must(e.Append(nil, typicalDispatch()))
		if got, err := newDecoder(f).Decode(frame[sizePrefix:]); !reflect.DeepEqual(got, typicalDispatch()) {
			t.Errorf("%s: the next frame is %+v, %v", want, got, err)
		}
	}
}

func TestLongErrorTextIsCut(t *testing.T) {
	sent := &ConnectionError{Exception: &Throwable{Message: strings.Repeat("€", 30_000)}}
	got := must(newDecoder(tight).Decode(must(NewEncoder(tight).Append(nil, sent))[sizePrefix:]))
	if text := got.(*ConnectionError).Exception.Message; text != strings.Repeat("€", 341)+"..." {
		t.Errorf("got %q", text)
	}
}

func TestCacheUnderChurn(t *testing.T) {
	for _, size := range []int{1, 17, 100, 1024} {
		f := Format{Version: 12, Tight: size > 17, Cache: true, CacheSize: size}
		e, d, random := NewEncoder(f), newDecoder(f), rand.New(rand.NewPCG(1, uint64(size)))
		for i := range 5000 {
			name := func() string { return strconv.Itoa(random.IntN(1 + i/10)) }
			sent := &TransactionInfo{ConnectionID: ConnectionID(name()), TransactionID: LocalTransactionID{ConnectionID(name()), 1}}
			if got, err := d.Decode(must(e.Append(nil, sent))[sizePrefix:]); !reflect.DeepEqual(got, sent) {
				t.Fatalf("%d slots, frame %d: got %+v, %v; want %+v", size, i, got, err, sent)
			}
		}
	}
}

func TestCachedFrameOmitsNames(t *testing.T) {
	e := NewEncoder(DefaultFormat())
	must(e.Append(nil, typicalDispatch()))
	if frame := must(e.Append(nil, typicalDispatch())); bytes.Contains(frame, []byte("ID:")) || bytes.Contains(frame, []byte("orders")) {
		t.Errorf("the second frame spells out an id: %q", frame)
	}
}

// The race detector sees any write to the shared value, whatever is written.
func TestEncodersShareValues(t *testing.T) {
	var shared []DataStructure
	for _, v := range loadVectors[frameVector](t, "commands-v12") {
		if !v.Cache {
			shared = append(shared, must(newDecoder(v.format()).Decode(v.unprefixed(v.Hex))))
		}
	}
	var encoders sync.WaitGroup
	for _, f := range []Format{DefaultFormat(), loose} {
		encoders.Go(func() {
			for _, v := range shared {
				if _, err := NewEncoder(f).Append(nil, v); err != nil {
					t.Error(err)
				}
			}
		})
	}
	encoders.Wait()
}

func TestStoredEncodingIsJavas(t *testing.T) {
	for _, v := range loadVectors[frameVector](t, "commands-v12") {
		if v.Name != "ActiveMQTextMessage/filled" || !v.Tight || v.Cache {
			continue
		}
		stored := bytes.Clone(v.Hex[sizePrefix:])
		m := must(DecodeMessage(stored))
		clear(stored) // which m must not notice
		if got := must(AppendMessage(nil, m)); !bytes.Equal(got, v.Hex[sizePrefix:]) {
			t.Errorf("got %x, want %x", got, v.Hex[sizePrefix:])
		}
		return
	}
	t.Fatal("the vector is missing")
}

// Whatever decodes must encode, or one peer could break another; and must then decode the same.
func FuzzDecode(f *testing.F) {
	for _, file := range []string{"commands-v01", "commands-v12"} {
		for _, v := range loadVectors[frameVector](f, file) {
			if len(v.Hex) < 1000 {
				f.Add(v.unprefixed(v.Hex), uint8(v.Version-1), v.Tight, v.Cache)
			}
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte, version uint8, tight, cache bool) {
		format := Format{Version: 1 + int(version)%maxVersion, Tight: tight, Cache: cache, StackTrace: true, SizePrefixDisabled: true}
		v, err := newDecoder(format).Decode(frame)
		if err != nil {
			return
		}
		e, d := NewEncoder(format), newDecoder(format)
		for range 2 { // the second time from the cache
			again, err := d.Decode(must(e.Append(nil, v)))
			if err != nil || !reflect.DeepEqual(again, v) {
				t.Fatalf("got %+v, %v; want %+v", again, err, v)
			}
		}
	})
}

func TestStreamWritesALargeBodyWithoutCopyingIt(t *testing.T) {
	format := Format{Version: 12, Tight: true}
	m := &Message{Kind: BytesMessage, Content: bytes.Repeat([]byte("body"), streamBytes), Type: NewString("before"), UserID: NewString("after")}
	var stream []byte
	shared := false
	rest := must(NewEncoder(format).Stream([]byte("earlier"), m, func(p []byte) error {
		stream, shared = append(stream, p...), shared || &p[0] == &m.Content[0]
		return nil
	}))
	if want := must(NewEncoder(format).Append([]byte("earlier"), m)); !shared || !bytes.Equal(append(stream, rest...), want) {
		t.Errorf("the frames differ, or the body was copied (%t)", !shared)
	}
}
