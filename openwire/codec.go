package openwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// The bounds on one frame, besides its size.
const (
	maxDepth    = 16      // of objects within each other
	maxCauses   = 64      // in a Throwable's chain
	maxElements = 1 << 16 // in all arrays together, as a null one costs its sender a single bit
)

var (
	errDepth    = fmt.Errorf("objects are nested more than %d deep", maxDepth)
	errCauses   = fmt.Errorf("an exception has more than %d causes", maxCauses)
	errElements = fmt.Errorf("its arrays hold more than %d elements", maxElements)
	errNoFlags  = errors.New("the flag block ends before the fields do")
)

// A codec moves fields between structs and one frame at a time. Each type lists its
// fields once (fields.go), as pointers: the codec reads through them when encoding, and
// never writes, as others may be encoding the same value; when decoding it fills them,
// and expects them to be zero.
type codec struct {
	Format
	encoding bool

	cursor          // the frame being decoded; its err serves both directions
	flags    []byte // the tight encoding's block of bits
	flagPos  int
	depth    int
	elements int

	// Only for encoding.
	out      []byte    // the fields so far, less the payloads
	payloads []payload // borrowed until the frame is assembled
	limit    int       // of the frame's size
	relayed  bool      // refuse what must not be passed on to another client
	sent     sentCache

	// Only for decoding.
	ownsFrame    bool // a message may keep the frame's memory
	received     receivedCache
	names        recentNames
	transactions recentTransactions
}

// A payload is bytes that belong at an offset in codec.out. The flag block precedes the
// fields but is known only after them, so bodies are left out until then, and copied once.
type payload struct {
	offset int
	data   []byte
}

// flag encodes v, or decodes a flag. Either way it returns the flag.
func (c *codec) flag(v bool) bool {
	if !c.Tight {
		if c.encoding {
			c.out = append(c.out, bit(v))
			return v
		}
		return c.u8() != 0
	}
	index, shift := c.flagPos>>3, c.flagPos&7
	c.flagPos++
	if c.encoding {
		if shift == 0 {
			c.flags = append(c.flags, 0)
		}
		c.flags[index] |= bit(v) << shift
		return v
	}
	if index >= len(c.flags) {
		c.fail(errNoFlags)
		return false
	}
	return c.flags[index]>>shift&1 != 0
}

// readFlags starts on the flag block at the cursor.
func (c *codec) readFlags() {
	size := int(c.u8())
	switch size {
	case 0xc0:
		size = int(c.u8())
	case 0x80:
		size = int(int16(c.u16()))
	}
	c.flags, c.flagPos = c.take(size), 0
}

func appendFlagsHeader(dst []byte, size int) []byte {
	switch {
	case size < 64:
		return append(dst, byte(size))
	case size < 256:
		return append(dst, 0xc0, byte(size))
	}
	return append(dst, 0x80, byte(size>>8), byte(size))
}

func (c *codec) bool(v *bool) {
	if flag := c.flag(*v); !c.encoding {
		*v = flag
	}
}

func (c *codec) byte(v *uint8) {
	if c.encoding {
		c.out = append(c.out, *v)
	} else {
		*v = c.u8()
	}
}

func (c *codec) int8(v *int8) {
	if c.encoding {
		c.out = append(c.out, byte(*v))
	} else {
		*v = int8(c.u8())
	}
}

func (c *codec) int32(v *int32) {
	if c.encoding {
		c.out = binary.BigEndian.AppendUint32(c.out, uint32(*v))
	} else {
		*v = int32(c.u32())
	}
}

// long takes 0, 2, 4 or 8 bytes when tight, as two flags say. The short forms are unsigned.
func (c *codec) long(v *int64) {
	n := uint64(*v)
	high, low := true, true
	if c.Tight {
		high = c.flag(n > math.MaxUint16)
		low = c.flag(n > math.MaxUint32 || n != 0 && n <= math.MaxUint16)
	}
	switch {
	case c.encoding && high && low:
		c.out = binary.BigEndian.AppendUint64(c.out, n)
	case c.encoding && high:
		c.out = binary.BigEndian.AppendUint32(c.out, uint32(n))
	case c.encoding && low:
		c.out = binary.BigEndian.AppendUint16(c.out, uint16(n))
	case high && low:
		*v = int64(c.u64())
	case high:
		*v = int64(c.u32())
	case low:
		*v = int64(c.u16())
	}
}

// A recurrence says whether a string is likely to come again, and so worth remembering.
type recurrence bool

const (
	recurring recurrence = true
	unique    recurrence = false
)

// string moves a field in which empty stands for null.
func (c *codec) string(v *string) {
	if c.flag(*v != "") {
		c.characters(v, unique)
	}
}

// name is string for a value that is likely to come again.
func (c *codec) name(v *string) {
	if c.flag(*v != "") {
		c.characters(v, recurring)
	}
}

// nonNullString moves a field in which Java expects "" rather than null.
func (c *codec) nonNullString(v *string) {
	if c.flag(true) {
		c.characters(v, unique)
	}
}

func (c *codec) nullString(v *NullString, r recurrence) {
	c.bool(&v.Valid)
	if v.Valid {
		c.characters(&v.String, r)
	}
}

// characters moves a string that is not null.
func (c *codec) characters(v *string, r recurrence) {
	if c.encoding {
		c.writeCharacters(*v)
		return
	}
	if c.Tight {
		c.flag(false) // "all ASCII", which changes none of the bytes
	}
	*v = c.readString(&c.cursor, r)
}

func (c *codec) readString(from *cursor, r recurrence) string {
	b := from.shortBytes()
	if r == recurring && len(b) <= maxRememberedName {
		return c.names.get(b, from)
	}
	s := from.text(b)
	if !fitsMUTF8(s, maxString) {
		from.failString(s) // it came in a form shorter than the one we would pass on
	}
	return s
}

func (c *codec) writeCharacters(s string) {
	if c.err != nil {
		return
	}
	plain := isPlain(s)
	if c.Tight {
		c.flag(plain && len(s) <= math.MaxInt16) // with this flag, Java reads the length as signed
	}
	start := len(c.out)
	c.out = append(c.out, 0, 0)
	if plain {
		c.out = append(c.out, s...)
	} else {
		c.out = appendMUTF8(c.out, s)
	}
	size := len(c.out) - start - 2
	binary.BigEndian.PutUint16(c.out[start:], uint16(size))
	if size > maxString {
		c.failString(s)
	} else if len(c.out) > c.limit {
		c.fail(frameTooLarge(len(c.out), c.limit))
	}
}

func (c *cursor) failString(s string) {
	c.failf("the string %.40q... is longer than %d bytes", s, maxString)
}

// borrowedBytes moves a byte array. Decoded, it is still part of the frame.
func (c *codec) borrowedBytes(v *[]byte) {
	switch {
	case !c.flag(*v != nil):
	case c.encoding:
		c.out = binary.BigEndian.AppendUint32(c.out, uint32(len(*v)))
		c.payloads = append(c.payloads, payload{len(c.out), *v})
	default:
		*v = c.longBytes()
	}
}

func (c *codec) bytes(v *[]byte) {
	c.borrowedBytes(v)
	if !c.encoding {
		*v = bytes.Clone(*v)
	}
}

// bytePair moves two adjacent byte arrays. Decoded, they share one allocation.
func (c *codec) bytePair(first, second *[]byte) {
	c.borrowedBytes(first)
	c.borrowedBytes(second)
	if !c.encoding {
		*first, *second = c.keepPair(*first, *second, len(c.data))
	}
}

// keepPair copies two parts of a frame, unless they are most of a frame that may be kept.
func (c *codec) keepPair(first, second []byte, frameSize int) (_, _ []byte) {
	split, size := len(first), len(first)+len(second)
	if c.ownsFrame && frameSize-size <= size/8 {
		return first, second
	}
	both := bytes.Join([][]byte{first, second}, nil) // the one way to allocate without zeroing
	if first != nil {
		first = both[:split:split]
	}
	if second != nil {
		second = both[split:size:size]
	}
	return first, second
}

// rawString moves a byte array that is kept as a string and is never null.
func (c *codec) rawString(v *string) {
	switch {
	case !c.flag(true):
	case len(*v) > maxString:
		c.failString(*v)
	case c.encoding:
		c.out = append(binary.BigEndian.AppendUint32(c.out, uint32(len(*v))), *v...)
	default:
		b := c.longBytes()
		if len(b) > maxString {
			c.failf("a transaction id of %d bytes is longer than %d", len(b), maxString)
			return
		}
		*v = string(b)
	}
}

// count moves the length of an array, and returns it.
func (c *codec) count(n int) int {
	if c.encoding {
		c.out = binary.BigEndian.AppendUint16(c.out, uint16(n))
	} else {
		n = int(c.u16())
	}
	c.elements += n
	switch {
	case n > math.MaxInt16:
		c.failf("an array of %d elements is longer than %d", n, math.MaxInt16)
	case c.elements > maxElements:
		c.fail(errElements)
	case c.encoding:
	case c.Tight && n > 8*len(c.flags)-c.flagPos, !c.Tight && n > c.left():
		c.failf("an array of %d elements does not fit in what is left", n)
	}
	if c.err != nil {
		return 0
	}
	return n
}

// array moves a slice that may be null.
func array[T any](c *codec, v *[]T, element func(*codec, *T)) {
	if c.flag(*v != nil) {
		elements(c, v, element)
	}
}

func elements[T any](c *codec, v *[]T, element func(*codec, *T)) {
	n := c.count(len(*v))
	if !c.encoding {
		*v = make([]T, n)
	}
	for i := 0; i < n && c.err == nil; i++ {
		element(c, &(*v)[i])
	}
}
