package packet

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"

	"github.com/amqd/amqd/internal/readbuffer"
)

// MaxControlSize bounds every packet but a PUBLISH, and so all that comes before the login.
const MaxControlSize = readbuffer.BusySize

// A Reader reads the packets of one stream.
type Reader struct {
	// Version is set by the first CONNECT. A client sets it itself. While it is zero, only a CONNECT is read.
	Version Version
	// Limit, if not zero, is the size of the largest packet.
	Limit int64
	// Reserve, if set, is called before a packet beyond MaxControlSize is read.
	Reserve func(size int) error

	source io.Reader
	buffer readbuffer.Buffer
	packet Packet
	owned  bool // the packet has memory of its own
}

// NewReader returns a reader that calls source only when it has no whole packet.
func NewReader(source io.Reader) *Reader { return &Reader{source: source, buffer: readbuffer.New()} }

// Read returns the next packet, which with its Payload is valid until the next call. A fault of the peer's is an *Error.
func (r *Reader) Read() (*Packet, error) {
	p := &r.packet
	*p = Packet{Topic: p.Topic}
	headSize, size, err := r.readHead()
	if err == nil {
		err = r.fill(size)
	}
	if err != nil {
		return nil, err
	}
	whole := r.buffer.Unread()[:size]
	r.buffer.Discard(size)
	r.owned = r.buffer.Size() > readbuffer.BusySize
	if r.owned {
		r.buffer.Shrink()
	}
	p.Type = Type(whole[0] >> 4)
	d := decoder{rest: whole[headSize:], version: r.Version}
	d.packet(p, whole[0]&0xf)
	if r.Version == 0 {
		r.Version = d.version
	}
	if d.err != nil {
		return nil, Errorf(d.err.Reason, "a %v cannot be read: %s", p.Type, d.err.Text)
	}
	return p, nil
}

// TakePayload returns the last packet's payload for the caller to keep. It copies only a small one.
func (r *Reader) TakePayload() []byte {
	payload := r.packet.Payload
	r.packet.Payload = nil
	if r.owned {
		return payload
	}
	return bytes.Clone(payload)
}

// readHead reads a packet's type and length, and checks them against the limits.
func (r *Reader) readHead() (headSize, size int, err error) {
	const longest = 5
	for headSize = 2; headSize <= longest; headSize++ {
		if err := r.fill(headSize); err != nil {
			return 0, 0, err
		}
		head := r.buffer.Unread()[:headSize]
		if length, n := binary.Uvarint(head[1:]); n > 0 {
			size = headSize + int(length)
			return headSize, size, r.check(Type(head[0]>>4), size)
		}
	}
	return 0, 0, Errorf(Malformed, "a packet's length has more than four bytes")
}

func (r *Reader) check(t Type, size int) error {
	switch {
	case r.Version == 0 && t != Connect:
		return Errorf(ProtocolError, "a %v came before CONNECT", t)
	case r.Limit > 0 && int64(size) > r.Limit:
		return Errorf(TooLarge, "a %v has %d bytes, and a frame may have %d; raise max_frame_size", t, size, r.Limit)
	case size <= MaxControlSize:
		return nil
	case t != Publish:
		return Errorf(TooLarge, "a %v has %d bytes, and may have %d", t, size, MaxControlSize)
	case r.Reserve != nil:
		return r.Reserve(size)
	}
	return nil
}

// fill reads until size bytes are unread. A large packet's buffer doubles as its bytes arrive, and ends where it does.
func (r *Reader) fill(size int) error {
	for len(r.buffer.Unread()) < size {
		if !r.buffer.MakeRoom() {
			r.buffer.Grow(min(size, 2*r.buffer.Size()))
		}
		if err := r.buffer.Fill(r.source, math.MaxInt); err != nil {
			return err
		}
	}
	return nil
}
