package openwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/amqd/amqd/internal/readbuffer"
)

const maxHandshakeSize = 8 << 10

// A Reader takes frames from a stream: first [Reader.Handshake], then, after
// [Reader.SetFormat], commands. It is not safe for concurrent use.
//
// It waits with a 4 KiB buffer, borrows 128 KiB while more than that is arriving, and
// reads a still larger frame into memory that grows with the bytes received.
type Reader struct {
	source  io.Reader
	decoder decoder
	limit   int
	reserve func(size int) error
	broken  error // once set, nothing more can be read
	buffer  readbuffer.Buffer
}

// NewReader returns a Reader that is ready for the handshake.
func NewReader(source io.Reader) *Reader {
	r := &Reader{source: source, limit: frameLimit(0), buffer: readbuffer.New()}
	r.SetFormat(Format{Version: minVersion})
	return r
}

// SetFormat applies f, with an empty marshal cache, to all later frames.
func (r *Reader) SetFormat(f Format) {
	r.decoder.c = codec{Format: f}
	if f.SizePrefixDisabled {
		r.broken = errors.New("OpenWire frames without a size prefix cannot be read from a stream")
	}
}

// SetLimit refuses frames of more than size bytes; 0 lifts the limit.
// The format's MaxFrameSize applies as well.
func (r *Reader) SetLimit(size int64) { r.limit = frameLimit(size) }

// BeforeLargeFrame has reserve called before memory is taken for a frame of more
// than 128 KiB. It may wait, and its error ends the stream.
func (r *Reader) BeforeLargeFrame(reserve func(size int) error) { r.reserve = reserve }

// ReuseAcks makes Read return the same *MessageAck each time, valid until the next Read.
func (r *Reader) ReuseAcks() { r.decoder.ack = new(MessageAck) }

// Handshake reads the peer's first frame.
func (r *Reader) Handshake() (*WireFormatInfo, error) {
	// Judging by the size alone first spares another protocol's client a wait for more.
	if err := r.fill(sizePrefix); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(r.unread())
	if size <= uint32(len(magic)) || size > maxHandshakeSize {
		return nil, r.notOpenWire()
	}
	if err := r.fill(sizePrefix + 1 + len(magic)); err != nil {
		return nil, err
	}
	if frame := r.unread()[sizePrefix:]; wireType(frame[0]) != typeWireFormatInfo || !bytes.HasPrefix(frame[1:], magic[:]) {
		return nil, r.notOpenWire()
	}
	v, err := r.next()
	info, _ := v.(*WireFormatInfo)
	return info, err
}

func (r *Reader) notOpenWire() error {
	first := r.unread()[:min(len(r.unread()), 8)] // too few to show a password
	if len(first) >= 2 && first[0] >= 0x15 && first[0] <= 0x16 && first[1] == 3 {
		r.broken = fmt.Errorf("%w: the peer speaks TLS, and this side does not", ErrMalformed)
	} else {
		r.broken = fmt.Errorf("%w: the peer began with %q, which is no OpenWire handshake", ErrMalformed, first)
	}
	return r.broken
}

// Read returns the next command. At the end of the stream the error is [io.EOF], or
// [io.ErrUnexpectedEOF] within a frame. After an error of the source, such as a
// deadline, Read may be called again; after a bad frame it keeps failing.
func (r *Reader) Read() (Command, error) {
	for {
		v, err := r.next()
		if err != nil {
			return nil, err
		}
		if command, ok := v.(Command); ok {
			return command, nil
		}
		if v != nil {
			r.broken = fmt.Errorf("%w: %T is not a command", ErrMalformed, v)
		}
	}
}

// Buffered reports whether a whole frame has arrived, so that Read will not block.
func (r *Reader) Buffered() bool {
	const nullCommand = "\x00\x00\x00\x01\x00" // Read would pass over it, and then block
	for bytes.HasPrefix(r.unread(), []byte(nullCommand)) {
		r.buffer.Discard(len(nullCommand))
	}
	unread := r.unread()
	return len(unread) >= sizePrefix && int64(binary.BigEndian.Uint32(unread)) <= int64(len(unread)-sizePrefix)
}

func (r *Reader) unread() []byte { return r.buffer.Unread() }

func (r *Reader) next() (v DataStructure, err error) {
	if r.broken != nil {
		return nil, r.broken
	}
	if err := r.fill(sizePrefix); err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(r.unread())))
	if size < 1 {
		r.broken = fmt.Errorf("%w: its size is %d", ErrMalformed, size)
	} else if limit := min(r.limit, frameLimit(r.decoder.c.MaxFrameSize)); size > limit {
		r.broken = frameTooLarge(size, limit)
	} else if size > readbuffer.BusySize && r.reserve != nil {
		r.broken = r.reserve(size)
	}
	if r.broken != nil {
		return nil, r.broken
	}
	size += sizePrefix
	if err := r.fill(size); err != nil {
		return nil, err
	}
	r.decoder.c.ownsFrame = size > readbuffer.BusySize
	v, r.broken = r.decoder.Decode(r.unread()[sizePrefix:size])
	r.buffer.Discard(size)
	r.buffer.Shrink()
	return v, r.broken
}

// fill reads until need bytes are unread.
func (r *Reader) fill(need int) error {
	for len(r.unread()) < need {
		if hasRoom := r.buffer.MakeRoom(); !hasRoom {
			// Steps of eight that end exactly at need copy a seventh of the frame in all.
			size := need
			for size/8 > r.buffer.Size() {
				size /= 8
			}
			r.buffer.Grow(size)
		}
		if err := r.buffer.Fill(r.source, r.buffer.Size()); err != nil {
			return err
		}
	}
	return nil
}
