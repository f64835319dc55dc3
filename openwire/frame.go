package openwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
)

// A frame is laid out as
//
//	int32 size | type | flag block, if tight | fields
//
// where the size counts all that follows it.
const sizePrefix = 4

var (
	// ErrFrameTooLarge is wrapped by the error for a frame beyond the size limit.
	ErrFrameTooLarge = errors.New("OpenWire frame is too large")

	// ErrMalformed is wrapped by the error for bytes that are not valid OpenWire.
	ErrMalformed = errors.New("malformed OpenWire frame")
)

func frameTooLarge(size, limit int) error {
	return fmt.Errorf("%w: %d bytes, where the limit is %d", ErrFrameTooLarge, size, limit)
}

// frameLimit returns a limit in bytes that the size prefix can express; 0 stands for none.
func frameLimit(limit int64) int {
	const most = math.MaxInt32 - sizePrefix
	if limit <= 0 {
		return most
	}
	return int(min(limit, most))
}

// An Encoder writes the frames of one direction of one connection. They must be sent in
// the order they were encoded, and all of them. It is not safe for concurrent use.
type Encoder struct{ c codec }

// NewEncoder returns an Encoder with an empty marshal cache.
func NewEncoder(f Format) *Encoder {
	return &Encoder{codec{Format: f, encoding: true, limit: frameLimit(f.MaxFrameSize)}}
}

// Append appends v to dst as one frame. It neither changes nor keeps v, so many Encoders
// may share one. After an error, dst is returned as it was and the Encoder is still usable.
func (e *Encoder) Append(dst []byte, v DataStructure) ([]byte, error) { return e.Stream(dst, v, nil) }

// streamBytes is the size from which a body is worth a write of its own.
const streamBytes = 64 << 10

// Stream is Append without a copy of a large body. It calls write, unless that is nil, with
// dst and the frame so far, and then with the body, and returns only what is yet to be written.
// After an error of write's, nothing more can be sent.
func (e *Encoder) Stream(dst []byte, v DataStructure, write func([]byte) error) ([]byte, error) {
	c := &e.c
	if !c.hasFastPath() {
		return c.encode(dst, v, write)
	}
	if done := c.encodeFast(v); !done {
		return c.encode(dst, v, write)
	}
	return c.assemble(dst, v, write)
}

func (c *codec) encode(dst []byte, v DataStructure, write func([]byte) error) ([]byte, error) {
	if t := typeOf(v); t != typeNull {
		c.contents(t, &v)
	}
	return c.assemble(dst, v, write)
}

// assemble makes a frame of the flags, fields and payloads that v has left in c.
func (c *codec) assemble(dst []byte, v DataStructure, write func([]byte) error) ([]byte, error) {
	defer c.endEncoding()
	t := typeOf(v)
	var buffer [4]byte
	head := append(buffer[:0], byte(t))
	if c.Tight && t != typeNull {
		head = appendFlagsHeader(head, len(c.flags))
	}
	size := len(head) + len(c.flags) + len(c.out)
	for _, p := range c.payloads {
		size += len(p.data)
	}
	if size > c.limit {
		c.fail(frameTooLarge(size, c.limit))
	} else if len(c.flags) > math.MaxInt16 {
		c.failf("it has more than %d fields", 8*math.MaxInt16)
	}
	if c.err != nil {
		c.sent.forget()
		return dst, fmt.Errorf("encode %T: %w", v, c.err)
	}

	if write == nil {
		dst = slices.Grow(dst, sizePrefix+size)
	}
	if !c.SizePrefixDisabled {
		dst = binary.BigEndian.AppendUint32(dst, uint32(size))
	}
	dst = append(append(dst, head...), c.flags...)
	done := 0
	for _, p := range c.payloads {
		dst, done = append(dst, c.out[done:p.offset]...), p.offset
		if write == nil || len(p.data) < streamBytes {
			dst = append(dst, p.data...)
			continue
		}
		for _, part := range [...][]byte{dst, p.data} {
			if err := write(part); err != nil {
				return nil, err
			}
		}
		dst = dst[:0]
	}
	return append(dst, c.out[done:]...), nil
}

// endEncoding readies c for the next frame, and lets go of what an unusual one made it grow.
func (c *codec) endEncoding() {
	const maxKept = 4 << 10
	clear(c.payloads)
	c.out, c.flags, c.payloads = c.out[:0], c.flags[:0], c.payloads[:0]
	if cap(c.out)+cap(c.flags) > maxKept {
		c.out, c.flags, c.payloads = nil, nil, nil
	}
	c.flagPos, c.elements, c.err = 0, 0, nil
}

// AppendHandshake appends info in the encoding that a connection starts with.
func AppendHandshake(dst []byte, info *WireFormatInfo) []byte {
	dst, _ = NewEncoder(Format{Version: minVersion}).Append(dst, info) // no field of it can be refused
	return dst
}

// checkRelayed reports why m could not be encoded for some consumer.
func checkRelayed(m *Message) error {
	const maxFields = 1 << 20 // cache references let a small frame stand for far more
	c := codec{Format: storedFormat, encoding: true, relayed: true, limit: maxFields}
	c.depth = maxDepth / 2 // leaves room for the dispatches and advisories that may wrap it
	m.fields(&c)
	if len(c.flags) > math.MaxInt16/2 || c.elements > maxElements/2 {
		c.failf("it has too many fields")
	}
	return c.err
}

// A decoder reads the frames of one direction of one connection, all of them and in
// order. It is not safe for concurrent use.
type decoder struct {
	c   codec
	ack *MessageAck // if set, each top-level ack is decoded into it
}

// newDecoder returns a decoder with an empty marshal cache.
func newDecoder(f Format) *decoder { return &decoder{c: codec{Format: f}} }

// Decode decodes one frame, given without its size prefix. The result shares no memory
// with it, and is nil for the null command. After an error the marshal cache may be out
// of step with the peer's, so the connection must end.
func (d *decoder) Decode(frame []byte) (DataStructure, error) {
	if d.c.hasFastPath() {
		if v := d.c.decodeFast(frame, d.ack); v != nil {
			return v, nil
		}
	}
	return d.decodeAny(frame)
}

func (d *decoder) decodeAny(frame []byte) (DataStructure, error) {
	c := &d.c
	c.cursor, c.elements = cursor{data: frame}, 0
	var v DataStructure
	t := wireType(c.u8())
	if t == typeMessageAck && d.ack != nil {
		*d.ack = MessageAck{}
		v = d.ack
	}
	if t != typeNull {
		if c.Tight {
			c.readFlags()
		}
		c.contents(t, &v)
	}
	if c.left() > 0 {
		c.failf("%d bytes follow its last field", c.left())
	}
	c.data, c.flags = nil, nil
	if c.err != nil {
		return nil, fmt.Errorf("%w of type %d: %w", ErrMalformed, t, c.err)
	}
	return v, nil
}

// storedFormat is on users' disks, and must never change.
var storedFormat = Format{Version: 12, Tight: true, StackTrace: true, SizePrefixDisabled: true}

var (
	storedEncoders = sync.Pool{New: func() any { return NewEncoder(storedFormat) }}
	storedDecoders = sync.Pool{New: func() any { return newDecoder(storedFormat) }}
)

// AppendMessage appends m in one fixed encoding that depends on no connection, for storage:
// a version 12 tight frame without cache or size prefix. It is safe for concurrent use.
func AppendMessage(dst []byte, m *Message) ([]byte, error) {
	e := storedEncoders.Get().(*Encoder)
	defer storedEncoders.Put(e)
	return e.Append(dst, m)
}

// DecodeMessage is the inverse of [AppendMessage]. The result shares no memory with data.
func DecodeMessage(data []byte) (*Message, error) {
	d := storedDecoders.Get().(*decoder)
	defer storedDecoders.Put(d)
	v, err := d.Decode(data)
	if err != nil {
		return nil, err
	}
	m, ok := v.(*Message)
	if !ok {
		return nil, fmt.Errorf("%w: type %d is not a message", ErrMalformed, typeOf(v))
	}
	return m, nil
}
