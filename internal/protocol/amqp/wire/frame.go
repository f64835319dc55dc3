package wire

import (
	"errors"
	"fmt"
	"io"

	"github.com/amqd/amqd/internal/readbuffer"
)

// What each side sends first, and again after SASL; and the frame that is only a sign of life.
const (
	AMQPHeader = "AMQP\x00\x01\x00\x00"
	SASLHeader = "AMQP\x03\x01\x00\x00"
	EmptyFrame = "\x00\x00\x00\x08\x02\x00\x00\x00"
)

// A Reader takes frames of up to MaxFrameSize. Every peer must take those of MinMaxFrameSize.
const (
	MaxFrameSize    = readbuffer.BusySize
	MinMaxFrameSize = 512
)

const (
	frameHeaderSize = 8
	amqpFrame       = 0
	saslFrame       = 1
)

// ErrFraming is wrapped by the error for a frame whose header is wrong.
var ErrFraming = errors.New("bad AMQP frame")

// A Frame is valid until its Reader is called again.
type Frame struct {
	SASL    bool
	Channel uint16
	// Fields are the performative's. An empty frame has the descriptor Unknown.
	Fields
	Payload []byte
}

// A Reader reads a stream's protocol headers and frames.
type Reader struct {
	source io.Reader
	buffer readbuffer.Buffer
	frame  Frame
}

// NewReader returns a Reader that reads from source only when it holds no whole frame.
func NewReader(source io.Reader) *Reader { return &Reader{source: source, buffer: readbuffer.New()} }

// peek returns the next n bytes, which are at most MaxFrameSize.
func (r *Reader) peek(n int) ([]byte, error) {
	for len(r.buffer.Unread()) < n {
		r.buffer.MakeRoom()
		if err := r.buffer.Fill(r.source, MaxFrameSize); err != nil {
			return nil, err
		}
	}
	return r.buffer.Unread()[:n], nil
}

// Header reads a protocol header, of whatever protocol.
func (r *Reader) Header() (string, error) {
	header, err := r.peek(len(AMQPHeader))
	r.buffer.Discard(len(header))
	return string(header), err
}

// Frame reads a frame, and checks its performative.
func (r *Reader) Frame() (*Frame, error) {
	header, err := r.peek(frameHeaderSize)
	if err != nil {
		return nil, err
	}
	size, offset, frameType := be.Uint32(header), 4*uint32(header[4]), header[5]
	switch {
	case size > MaxFrameSize:
		return nil, fmt.Errorf("%w: it has %d bytes, and may have %d", ErrFraming, size, MaxFrameSize)
	case offset < frameHeaderSize || offset > size:
		return nil, fmt.Errorf("%w: its body begins at byte %d of %d", ErrFraming, offset, size)
	case frameType > saslFrame:
		return nil, fmt.Errorf("%w: %d is no type of frame", ErrFraming, frameType)
	}
	f := &r.frame
	*f = Frame{SASL: frameType == saslFrame, Channel: be.Uint16(header[6:])}
	whole, err := r.peek(int(size))
	if err != nil {
		return nil, err
	}
	r.buffer.Discard(len(whole))
	if offset == size {
		return f, nil
	}
	performative, payload, err := Cut(whole[offset:])
	if err != nil {
		return nil, err
	}
	f.Fields, f.Payload = performative.Fields(), payload
	if f.Descriptor == Unknown {
		return nil, fmt.Errorf("%w: a frame does not begin with a performative", ErrMalformed)
	}
	return f, f.Err()
}
