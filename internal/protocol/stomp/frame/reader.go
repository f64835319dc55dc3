package frame

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/amqd/amqd/internal/readbuffer"
)

// The limits on a frame's head, which are Classic's.
const (
	MaxHeaders = 1000
	MaxLine    = 10 << 10 // bytes of a command, or of a header's name and value
)

// ErrMalformed is wrapped by the error for a frame that breaks the grammar or a limit.
var ErrMalformed = errors.New("malformed frame")

// A Reader takes frames from a stream. It waits with a small buffer, borrows a
// larger one while frames pour in, and grows past that only as bytes arrive.
type Reader struct {
	Version Version
	// Limit is the most bytes in a frame, head and body together. Zero is 2 GiB,
	// which is all that a message can hold.
	Limit int64
	// BodyLimit, if not zero, is the most bytes in a body.
	BodyLimit int64
	// Reserve, if set, is called before memory is taken for a large frame, and again
	// whenever more is. It may wait. Unless the frame states its size, that is zero.
	Reserve func(buffer, stated int) error

	source io.Reader
	frame  Frame
	stated int // the size of the frame being read, with its NUL; zero if unknown
	buffer readbuffer.Buffer
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: source, buffer: readbuffer.New()}
}

// Read returns the next frame, which is valid until the next call. At the end of
// the stream the error is [io.EOF], or [io.ErrUnexpectedEOF] within a frame.
// Nothing can be read after an error.
func (r *Reader) Read() (*Frame, error) {
	r.DropBody()
	clear(r.frame.Headers)
	r.frame, r.stated = Frame{Headers: r.frame.Headers[:0]}, 0
	if err := r.skipGap(); err != nil {
		return nil, err
	}
	headSize, err := r.findHead()
	if err != nil {
		return nil, err
	}
	if err := r.parseHead(string(r.unread()[:headSize])); err != nil {
		return nil, err
	}
	size, err := r.findEnd(headSize)
	if err != nil {
		return nil, err
	}
	r.frame.Body = r.unread()[headSize:size]
	r.buffer.Discard(size + 1)
	return &r.frame, nil
}

// DropBody lets go of the last frame's body, and of the memory that a large one took.
func (r *Reader) DropBody() {
	r.frame.Body = nil
	r.buffer.Shrink()
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

func (r *Reader) limit() int {
	if r.Limit <= 0 {
		return math.MaxInt32
	}
	return int(min(r.Limit, math.MaxInt32))
}

func (r *Reader) tooLarge() error {
	return malformed("it is larger than the limit of %d bytes", r.limit())
}

func (r *Reader) bodyTooLarge() error {
	return malformed("The maximum data length was exceeded: its body is larger than %d bytes", r.BodyLimit) // Classic's words first
}

// skipGap passes over heart-beats and whatever else blank lies between frames.
func (r *Reader) skipGap() error {
	for {
		for ; len(r.unread()) > 0; r.buffer.Discard(1) {
			switch c := r.unread()[0]; {
			case c >= 'A' && c <= 'Z':
				return nil
			case c != '\n' && c != '\r' && c != ' ' && c != '\t' && c != 0:
				// Judging by one byte spares another protocol's client a wait for more.
				return malformed("it starts with %q, and not with a STOMP command in capitals", []byte{c})
			}
		}
		if err := r.fill(); err != nil {
			return err
		}
	}
}

// findHead returns the size of the command, the headers and the blank line after them.
func (r *Reader) findHead() (int, error) {
	lineStart, lines := 0, 0
	for at := 0; ; {
		rest := r.unread()[at:]
		if len(rest) == 0 {
			if err := r.fill(); err != nil {
				return 0, err
			}
			continue
		}
		piece, _, whole := bytes.Cut(rest, []byte("\n"))
		at += len(piece)
		line := bytes.TrimSuffix(r.unread()[lineStart:at], []byte("\r"))
		switch nul := bytes.IndexByte(piece, 0); {
		case nul >= 0 && at-len(piece)+nul-lineStart <= MaxLine:
			return 0, malformed("a NUL byte comes before the blank line that ends its headers")
		case len(line) > MaxLine:
			return 0, malformed("a line of its head is longer than the limit of %d bytes", MaxLine)
		case at >= r.limit():
			return 0, r.tooLarge()
		case !whole:
			continue
		case len(line) == 0:
			return at + 1, nil
		case lines > MaxHeaders:
			return 0, malformed("it has more than the limit of %d headers", MaxHeaders)
		}
		at++
		lineStart, lines = at, lines+1
	}
}

func (r *Reader) parseHead(head string) error {
	if !utf8.ValidString(head) {
		return malformed("its headers are not UTF-8")
	}
	escaped := r.Version != V10 && strings.IndexByte(head, '\\') >= 0
	line, head := cutLine(head)
	r.frame.Command = strings.TrimSpace(line)
	for line, head = cutLine(head); line != ""; line, head = cutLine(head) {
		colon := strings.IndexByte(line, ':')
		if colon < 1 { // the line is not quoted, as it may be a password
			return malformed("header %d is not of the form name:value", len(r.frame.Headers)+1)
		}
		h := Header{line[:colon], line[colon+1:]}
		if r.Version <= V10 {
			h.Value = strings.Trim(h.Value, " \t")
		}
		if escaped {
			h = Header{unescape(h.Name, r.Version), unescape(h.Value, r.Version)}
		}
		r.frame.Headers = append(r.frame.Headers, h)
	}
	return nil
}

func cutLine(text string) (line, rest string) {
	end := strings.IndexByte(text, '\n')
	return strings.TrimSuffix(text[:end], "\r"), text[end+1:]
}

// unescape leaves an unknown escape as it is, like Classic: some clients escape nothing.
func unescape(text string, v Version) string {
	if strings.IndexByte(text, '\\') < 0 {
		return text
	}
	var plain strings.Builder
	plain.Grow(len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			if k := strings.IndexByte(`\ncr`, text[i+1]); k >= 0 && (text[i+1] != 'r' || v != V11) {
				c = "\\\n:\r"[k]
				i++
			}
		}
		plain.WriteByte(c)
	}
	return plain.String()
}

// findEnd returns where the NUL that ends the frame is.
func (r *Reader) findEnd(headSize int) (int, error) {
	text, stated := r.frame.Lookup(ContentLength)
	// Some clients copy a message's headers, content-length too, into its ACK.
	if !stated || !hasBody(r.frame.Command) {
		return r.findNUL(headSize)
	}
	length, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, malformed("its content-length, %.40q, is not a number of bytes", text)
	case r.BodyLimit > 0 && length > uint64(r.BodyLimit):
		return 0, r.bodyTooLarge()
	case length > uint64(r.limit()-headSize):
		return 0, r.tooLarge()
	}
	size := headSize + int(length)
	r.stated = size + 1
	for len(r.unread()) <= size {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	if r.unread()[size] != 0 {
		return 0, malformed("no NUL byte follows the %d bytes of its content-length; count bytes, not characters", length)
	}
	return size, nil
}

func hasBody(command string) bool {
	return command == "SEND" || command == "MESSAGE" || command == "ERROR"
}

func (r *Reader) findNUL(headSize int) (int, error) {
	for at := headSize; ; {
		piece, _, found := bytes.Cut(r.unread()[at:], []byte{0})
		at += len(piece)
		switch {
		case r.BodyLimit > 0 && int64(at-headSize) > r.BodyLimit:
			return 0, r.bodyTooLarge()
		case at > r.limit():
			return 0, r.tooLarge()
		case found:
			return at, nil
		}
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
}

func (r *Reader) unread() []byte { return r.buffer.Unread() }

// fill reads once more. The unread bytes may move.
func (r *Reader) fill() error {
	if hasRoom := r.buffer.MakeRoom(); !hasRoom {
		size := int(min(4*int64(len(r.unread())), cmp.Or(int64(r.stated), int64(r.limit())+1)))
		if r.Reserve != nil {
			if err := r.Reserve(size, r.stated); err != nil {
				return err
			}
		}
		r.buffer.Grow(size)
	}
	if r.buffer.Size() == r.stated {
		return r.buffer.Fill(r.source, r.stated)
	}
	// What follows a large frame must fit a small buffer, or it would use the large one unreserved.
	return r.buffer.Fill(r.source, readbuffer.BusySize)
}
