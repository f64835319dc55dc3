package frame

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/amqd/amqd/internal/readbuffer"
)

// readAll describes each frame, and then the error that ended the stream.
func readAll(source io.Reader, v Version, limit int64) (frames []string, err error) {
	r := NewReader(source)
	r.Version, r.Limit = v, limit
	for {
		f, err := r.Read()
		if err != nil {
			return frames, err
		}
		frames = append(frames, fmt.Sprintf("%s %q %q", f.Command, f.Headers, f.Body))
	}
}

var wellFormed = []struct {
	version     Version
	input, want string
}{
	{V12, "\r\n\n\x00 SEND \r\na:1\r\na:2:3\r\nb:\r\n\r\nx\r\n\x00\r\n", `SEND [{"a" "1"} {"a" "2:3"} {"b" ""}] "x\r\n"`},
	{V12, "SEND\ncontent-length: 3\ncontent-length:9\n\n\x00\n\x00\x00", `SEND [{"content-length" " 3"} {"content-length" "9"}] "\x00\n\x00"`},
	{V12, "SEND\n" + `a\c:\r\n\\n\t\` + "\n\n\x00", `SEND [{"a:" "\r\n\\n\\t\\"}] ""`},
	{V12, "ACK\ncontent-length:5\n\n\x00", `ACK [{"content-length" "5"}] ""`},
	{V11, "SEND\n" + `a: \r\n\c` + "\n\n\x00", `SEND [{"a" " \\r\n:"}] ""`},
	{V10, "SEND\n" + `a: C:\new ` + "\n\n\x00", `SEND [{"a" "C:\\new"}] ""`},
	{Unagreed, "STOMP\n" + `a: b\cc ` + "\n\n\x00", `STOMP [{"a" "b:c"}] ""`},
}

func TestRead(t *testing.T) {
	for _, c := range wellFormed {
		got, err := readAll(iotest.OneByteReader(strings.NewReader(c.input+c.input)), c.version, 0)
		if !slices.Equal(got, []string{c.want, c.want}) || !errors.Is(err, io.EOF) {
			t.Errorf("%q twice gives %s, %v; want %s", c.input, got, err, c.want)
		}
	}
}

var illFormed = map[string]string{
	"send":                           "in capitals",
	"\x16\x03\x01":                   `starts with "\x16"`,
	"SEND\na:1\n\x00":                "NUL byte comes before the blank line",
	"SEND\nsecret\n\n":               "header 1 is not of the form name:value",
	"SEND\n:1\n\n":                   "header 1 is not",
	"SEND\na:\xe9\n\n":               "not UTF-8",
	"SEND\ncontent-length:-1\n\n":    "not a number of bytes",
	"SEND\ncontent-length:1\n\nab":   "no NUL byte follows",
	"SEND\ncontent-length:20000\n\n": "limit of 20000 bytes",
	"SEND\ncontent-length:99999999999999999999\n\n": "limit of 20000 bytes",
	"A\n\n" + strings.Repeat("x", 19998):            "limit of 20000 bytes",
	"A\na:" + strings.Repeat("x", MaxLine-1):        "limit of 10240 bytes",
	"A\n" + strings.Repeat("a:1\n", MaxHeaders+1):   "limit of 1000 headers",
}

// None of the inputs ends, so each must be refused without waiting for more.
func TestMalformedFramesAreNamed(t *testing.T) {
	for input, want := range illFormed {
		if _, err := readAll(strings.NewReader(input), V12, 20000); !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", input, err, want)
		}
	}
}

func TestFramesAtTheLimitsAreRead(t *testing.T) {
	for _, input := range []string{
		"A\n\n" + strings.Repeat("x", 19997) + "\x00",
		"SEND\ncontent-length:19973\n\n" + strings.Repeat("x", 19973) + "\x00",
		"A\na:" + strings.Repeat("x", MaxLine-2) + "\r\n\n\x00",
		"A\n" + strings.Repeat("a:1\n", MaxHeaders) + "\n\x00",
	} {
		if got, err := readAll(strings.NewReader(input), V12, 20000); len(got) != 1 || !errors.Is(err, io.EOF) {
			t.Errorf("%.40q gives %d frames and %v", input, len(got), err)
		}
	}
}

func TestBufferFollowsTheBytesReceived(t *testing.T) {
	sizes := []int{10, readbuffer.IdleSize, readbuffer.BusySize - 30, readbuffer.BusySize, 10, 3 << 20, readbuffer.BusySize + 1, 0, 1 << 20, 5}
	var b Builder
	for i, size := range sizes {
		b.Begin("SEND")
		b.EndBytes(bytes.Repeat([]byte{byte(i)}, size))
	}
	r := NewReader(bytes.NewReader(append(b.Bytes, "SEND\ncontent-length:1000000000\n\nlittle"...)))
	for i, size := range sizes {
		if f, err := r.Read(); err != nil || !bytes.Equal(f.Body, bytes.Repeat([]byte{byte(i)}, size)) {
			t.Fatalf("frame %d is damaged: %v", i, err)
		}
	}
	if _, err := r.Read(); !errors.Is(err, io.ErrUnexpectedEOF) || r.buffer.Size() > readbuffer.BusySize {
		t.Errorf("a mere claim gives %v and a buffer of %d bytes", err, r.buffer.Size())
	}
}

func TestDropRepeats(t *testing.T) {
	var f Frame
	var want []Header
	for i := range 40 {
		h := Header{fmt.Sprint(i), "first"}
		f.Headers, want = append(f.Headers, h, Header{h.Name, "again"}, Header{fmt.Sprint(i / 2), "again"}), append(want, h)
	}
	if f.DropRepeats(); !slices.Equal(f.Headers, want) {
		t.Errorf("got %v", f.Headers)
	}
}

// FuzzReader checks that how a stream is cut up changes nothing of what is read.
func FuzzReader(f *testing.F) {
	for _, c := range wellFormed {
		f.Add(c.input, uint8(c.version), uint16(0))
	}
	for input := range illFormed {
		f.Add(input[:min(len(input), 100)], uint8(V12), uint16(50))
	}
	f.Fuzz(func(t *testing.T, input string, version uint8, limit uint16) {
		v := Version(version) % (V12 + 1)
		whole, err := readAll(strings.NewReader(input), v, int64(limit))
		cut, cutErr := readAll(iotest.OneByteReader(strings.NewReader(input)), v, int64(limit))
		if errors.Is(err, ErrMalformed) && errors.Is(cutErr, ErrMalformed) {
			cutErr = err // of two faults in one line, either may be named
		} else if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("got the errors %v and %v", err, cutErr)
		}
		if !slices.Equal(whole, cut) || !errors.Is(err, cutErr) {
			t.Fatalf("whole: %s, %v\nby the byte: %s, %v", whole, err, cut, cutErr)
		}
	})
}

// FuzzBuilder checks that nothing forges a header or a frame, and that 1.2 keeps all text but NUL.
func FuzzBuilder(f *testing.F) {
	for v := range V12 + 1 {
		f.Add("a:b\n", "c\r\n\n\x00SEND\nd:\\n", "e\x00\nSEND\n\n", uint8(v))
		f.Add("a:b\n", " c\r\n\\c:\r", "", uint8(v))
	}
	f.Fuzz(func(t *testing.T, name, value, body string, version uint8) {
		if len(name)+len(value) > MaxLine/4 {
			return
		}
		b, want := Builder{Version: Version(version) % (V12 + 1)}, Header{"x" + name, value}
		b.Begin("MESSAGE")
		b.Header(want.Name, want.Value)
		b.EndText(body)
		r := NewReader(bytes.NewReader(b.Bytes))
		r.Version = b.Version
		got, err := r.Read()
		if err != nil || string(got.Body) != body || len(got.Headers) != 1+min(1, strings.Count(body, "\x00")) {
			t.Fatalf("%q reads as %q, %v", b.Bytes, got, err)
		}
		if both := name + " " + value; b.Version == V12 && utf8.ValidString(both) && !strings.Contains(both, "\x00") && got.Headers[0] != want {
			t.Fatalf("%q reads as %q", want, got.Headers[0])
		}
		if extra, err := r.Read(); !errors.Is(err, io.EOF) {
			t.Fatalf("%q goes on with %q, %v", b.Bytes, extra, err)
		}
	})
}

func TestEachLargeFrameReservesItsOwnBuffer(t *testing.T) {
	const frames = 3
	body := strings.Repeat("x", 5*readbuffer.BusySize)
	r := NewReader(strings.NewReader(strings.Repeat("SEND\n\n"+body+"\x00", frames)))
	reserved := 0
	r.Reserve = func(buffer, _ int) error {
		reserved = buffer
		return nil
	}
	for i := range frames {
		reserved = 0
		if f, err := r.Read(); err != nil || string(f.Body) != body || reserved < len(body) {
			t.Fatalf("frame %d was read with %d bytes reserved: %v", i, reserved, err)
		}
		if r.DropBody(); r.buffer.Size() > readbuffer.BusySize {
			t.Fatalf("frame %d has left a buffer of %d bytes", i, r.buffer.Size())
		}
	}
}
