package openwire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var errTruncated = errors.New("the data ends in the middle of a value")

// A cursor reads big-endian values and remembers its first failure, after which
// all it reads is zero. Callers therefore check err once, and in their loops.
type cursor struct {
	data []byte
	pos  int
	err  error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.pos = len(c.data)
}

func (c *cursor) failf(format string, args ...any) {
	if c.err == nil {
		c.fail(fmt.Errorf(format, args...))
	}
}

func (c *cursor) left() int { return len(c.data) - c.pos }

// take returns the next n bytes without copying them.
func (c *cursor) take(n int) []byte {
	if n < 0 || n > c.left() {
		c.failf("a length of %d does not fit the %d bytes left", n, c.left())
		return nil
	}
	c.pos += n
	return c.data[c.pos-n : c.pos : c.pos]
}

func (c *cursor) u8() uint8 {
	if c.left() < 1 {
		c.fail(errTruncated)
		return 0
	}
	c.pos++
	return c.data[c.pos-1]
}

func (c *cursor) u16() uint16 {
	if c.left() < 2 {
		c.fail(errTruncated)
		return 0
	}
	c.pos += 2
	return binary.BigEndian.Uint16(c.data[c.pos-2:])
}

func (c *cursor) u32() uint32 {
	if c.left() < 4 {
		c.fail(errTruncated)
		return 0
	}
	c.pos += 4
	return binary.BigEndian.Uint32(c.data[c.pos-4:])
}

func (c *cursor) u64() uint64 {
	if c.left() < 8 {
		c.fail(errTruncated)
		return 0
	}
	c.pos += 8
	return binary.BigEndian.Uint64(c.data[c.pos-8:])
}

// shortBytes and longBytes return bytes that follow their length of 16 or 32 bits.
func (c *cursor) shortBytes() []byte { return c.take(int(c.u16())) }
func (c *cursor) longBytes() []byte  { return c.take(int(int32(c.u32()))) }

// text converts modified UTF-8 that was taken from c.
func (c *cursor) text(b []byte) string {
	s, err := decodeMUTF8(b)
	if err != nil {
		c.fail(err)
	}
	return s
}
