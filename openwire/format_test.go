package openwire

import (
	"bytes"
	"testing"
	"time"
)

func TestJavaHandshake(t *testing.T) {
	first := loadVectors[frameVector](t, "conversations")[0]
	info := must(NewReader(bytes.NewReader(first.Hex)).Handshake())
	if got := must(info.Format()); got != DefaultFormat() {
		t.Errorf("got %+v, want %+v", got, DefaultFormat())
	}
	if got, want := info.Provider(), (Provider{"ActiveMQ", "5.17.2"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestNegotiate(t *testing.T) {
	with := func(change func(*Format)) Format {
		f := DefaultFormat()
		change(&f)
		return f
	}
	ours := with(func(f *Format) { f.MaxFrameSize = 1000 })
	for name, c := range map[string]struct{ theirs, want Format }{
		"defaults":        {DefaultFormat(), ours},
		"no options":      {Format{Version: 1}, Format{Version: 1, MaxFrameSize: 1000}},
		"newer peer":      {with(func(f *Format) { f.Version, f.MaxInactivity = 13, time.Hour }), ours},
		"no size prefix":  {with(func(f *Format) { f.SizePrefixDisabled = true }), ours},
		"smaller frames":  {with(func(f *Format) { f.MaxFrameSize = 9 }), with(func(f *Format) { f.MaxFrameSize = 9 })},
		"no cache size":   {Format{Version: 1, Cache: true}, Format{Version: 1, Cache: true, MaxFrameSize: 1000}},
		"cache too small": {Format{Version: 9, Cache: true, CacheSize: 99}, Format{Version: 9, CacheSize: 99, MaxFrameSize: 1000}},
	} {
		agreed := must(Negotiate(ours, c.theirs))
		if agreed != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, agreed, c.want)
		}
		// A server announces the result, from which the client must get the same.
		wire := AppendHandshake(nil, NewWireFormatInfo(agreed, Provider{}))
		announced := must(must(NewReader(bytes.NewReader(wire)).Handshake()).Format())
		if again := must(Negotiate(c.theirs, announced)); announced != agreed || again != agreed {
			t.Errorf("%s: announced %+v, from which the client gets %+v", name, announced, again)
		}
	}
	_, err := Negotiate(ours, Format{})
	wantError(t, err, "version 0 is not supported")
}

func TestHandshakeOptionOfWrongType(t *testing.T) {
	info := WireFormatInfo{MarshalledProperties: must(appendMap(nil, map[string]any{keyMaxFrameSize: int32(1)}, 1))}
	_, err := info.Format()
	wantError(t, err, "MaxFrameSize has type int32, not int64")
}
