package openwire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/readbuffer"
)

func readerOf(f Format, stream io.Reader) *Reader {
	r := NewReader(stream)
	r.SetFormat(f)
	return r
}

// choppy gives its bytes in pieces of any size, with deadlines between.
type choppy struct {
	io.Reader
	random *rand.Rand
}

func (c choppy) Read(p []byte) (int, error) {
	if c.random.IntN(4) == 0 {
		return 0, os.ErrDeadlineExceeded
	}
	return c.Reader.Read(p[:min(len(p), 1<<c.random.IntN(20))])
}

func TestReaderAcrossBufferSizes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noise := make([]byte, 2<<20)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	var sent, got []Command
	var stream []byte
	e := NewEncoder(DefaultFormat())
	for i := range 150 {
		m := typicalMessage()
		m.Content = noise[i:][:random.IntN(1<<random.IntN(21))]
		if i%3 == 0 {
			m.Content = noise[i:][:readbuffer.BusySize-150+i] // frames either side of the boundary
		}
		sent, stream = append(sent, m), must(e.Append(must(e.Append(stream, m)), nil))
	}
	r := readerOf(DefaultFormat(), choppy{bytes.NewReader(stream), random})
	for {
		command, err := r.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err == nil {
			got = append(got, command)
		} else if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(got, sent) { // only now, in case a later read overwrote an earlier body
		t.Errorf("the %d messages read differ from the %d sent", len(got), len(sent))
	}
	if r.buffer.Size() != readbuffer.IdleSize {
		t.Errorf("the idle reader holds %d bytes", r.buffer.Size())
	}
}

func TestBuffered(t *testing.T) {
	const keepAlive, null = "00000006 0a 00000000 00", "00000001 00"
	r := readerOf(loose, bytes.NewReader(unhex(keepAlive+null+keepAlive+null+"00000006 0a")))
	for i, want := range []bool{true, false} {
		if must(r.Read()); r.Buffered() != want {
			t.Errorf("after command %d, Buffered is %t", i+1, !want)
		}
	}
	if _, err := r.Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a truncated frame gave %v", err)
	}
}

func TestReaderRefuses(t *testing.T) {
	for want, stream := range map[string][]byte{
		"its size is 0":                     unhex("00000000"),
		"its size is -1":                    unhex("ffffffff"),
		"513 bytes, where the limit is 512": unhex("00000201"),
		"WireFormatInfo is not a command":   AppendHandshake(nil, NewWireFormatInfo(loose, Provider{})),
		"ConnectionID is not a command":     unhex("00000002 78 00"),
	} {
		r := readerOf(loose, bytes.NewReader(stream))
		r.SetLimit(512)
		for range 2 {
			_, err := r.Read()
			wantError(t, err, want)
		}
	}
	if _, err := readerOf(Format{MaxFrameSize: 9}, bytes.NewReader(unhex("0000000a"))).Read(); !errors.Is(err, ErrFrameTooLarge) {
		t.Errorf("a frame over the agreed size gave %v", err)
	}
	for stream, want := range map[string]string{
		"GET / HTTP/1.1\r\n":           `began with "GET / HT"`,
		"\x16\x03\x01\x02":             "speaks TLS",
		"\x00\x00\x00\x20\x01ActiveXX": "no OpenWire handshake",
	} {
		_, err := NewReader(strings.NewReader(stream)).Handshake()
		wantError(t, err, want)
	}
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestReaderMemoryFollowsBytesReceived(t *testing.T) {
	for received, most := range map[int]uint64{100: 32 << 10, 1 << 20: 12 << 20} {
		claim := append(unhex("7f000000"), make([]byte, received)...)
		if got := allocatedBy(func() { _, _ = readerOf(loose, bytes.NewReader(claim)).Read() }); got > most {
			t.Errorf("%d bytes of a frame said to be 2 GB cost %d", received, got)
		}
	}
	frame := must(NewEncoder(loose).Append(nil, &Message{Content: make([]byte, 8<<20)}))
	if got := allocatedBy(func() { must(readerOf(loose, bytes.NewReader(frame)).Read()) }); got > 10<<20 {
		t.Errorf("a body of 8 MiB cost %d bytes", got)
	}
}

func FuzzReader(f *testing.F) {
	streams := map[string][]byte{}
	for _, v := range loadVectors[frameVector](f, "conversations") {
		streams[v.Stream] = append(streams[v.Stream], v.Hex...)
	}
	for _, stream := range streams {
		f.Add(stream[:min(len(stream), 2000)])
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		r := NewReader(bytes.NewReader(stream))
		info, err := r.Handshake()
		if err != nil {
			return
		}
		theirs, _ := info.Format() // after an error this is version 0, which is refused next
		agreed, err := Negotiate(DefaultFormat(), theirs)
		r.SetFormat(agreed)
		for err == nil {
			var command Command
			if command, err = r.Read(); (command == nil) == (err == nil) {
				t.Fatalf("Read returned %v and %v", command, err)
			}
		}
	})
}
