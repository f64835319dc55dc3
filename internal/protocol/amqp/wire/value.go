// Package wire reads and writes the types and frames of AMQP 1.0.
//
// Nothing is decoded into memory of its own: [Cut] checks one value whole, in time that
// grows only with its bytes, and a [Value] is then a view of them. So no size or count that a
// peer states makes this package allocate. What the values mean is the caller's concern.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"unsafe"
)

// MaxDepth bounds how deeply lists, maps, arrays and descriptions may be nested.
const MaxDepth = 100

// ErrMalformed is wrapped by every error about bytes that are not AMQP.
var ErrMalformed = errors.New("malformed AMQP")

var (
	errTruncated = fmt.Errorf("%w: a value is longer than what holds it", ErrMalformed)
	errCount     = fmt.Errorf("%w: the count of a list, map or array does not match its size", ErrMalformed)
	errDepth     = fmt.Errorf("%w: values are nested more than %d deep", ErrMalformed, MaxDepth)
)

// A Kind is a type of value, whichever of its encodings is used.
type Kind uint8

// The kinds.
const (
	invalid Kind = iota
	Null
	Bool
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
)

// kinds has the kind of each format code.
var kinds = [256]Kind{
	0x00: Described, 0x40: Null, 0x41: Bool, 0x42: Bool, 0x56: Bool,
	0x50: Ubyte, 0x60: Ushort, 0x43: Uint, 0x52: Uint, 0x70: Uint, 0x44: Ulong, 0x53: Ulong, 0x80: Ulong,
	0x51: Byte, 0x61: Short, 0x54: Int, 0x71: Int, 0x55: Long, 0x81: Long,
	0x72: Float, 0x82: Double, 0x74: Decimal, 0x84: Decimal, 0x94: Decimal, 0x73: Char, 0x83: Timestamp, 0x98: UUID,
	0xa0: Binary, 0xb0: Binary, 0xa1: String, 0xb1: String, 0xa3: Symbol, 0xb3: Symbol,
	0x45: List, 0xc0: List, 0xd0: List, 0xc1: Map, 0xd1: Map, 0xe0: Array, 0xf0: Array,
}

// The high half of a format code gives the width of its value or, from firstSized on, that of its size.
var widths = [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

const (
	firstSized   = 0xa0
	firstCounted = 0xc0
	firstArray   = 0xe0
)

// unsigned reads a big-endian number of up to eight bytes.
func unsigned(b []byte) (n uint64) {
	for _, digit := range b {
		n = n<<8 | uint64(digit)
	}
	return n
}

// A Value is the bytes of one value that Cut has checked. Nil is null.
type Value []byte

// Cut checks the value at the start of b, and returns it and what follows it.
func Cut(b []byte) (v Value, rest []byte, err error) {
	if rest, err = check(b, 1); err != nil {
		return nil, nil, err
	}
	size := len(b) - len(rest)
	return b[:size:size], rest, nil
}

func check(b []byte, depth int) (rest []byte, err error) {
	code, b, err := checkConstructor(b, depth)
	if err != nil {
		return nil, err
	}
	return checkData(code, b, depth)
}

// checkConstructor passes over any descriptors, and returns the format code.
func checkConstructor(b []byte, depth int) (code byte, rest []byte, err error) {
	for ; err == nil; depth++ {
		switch {
		case depth > MaxDepth:
			return 0, nil, errDepth
		case len(b) == 0:
			return 0, nil, errTruncated
		case kinds[b[0]] == invalid:
			return 0, nil, fmt.Errorf("%w: %#02x is no format code", ErrMalformed, b[0])
		case kinds[b[0]] != Described:
			return b[0], b[1:], nil
		}
		b, err = check(b[1:], depth+1)
	}
	return 0, nil, err
}

func checkData(code byte, b []byte, depth int) (rest []byte, err error) {
	width := widths[code>>4]
	if len(b) < width {
		return nil, errTruncated
	}
	if code < firstSized {
		return b[width:], nil
	}
	size, b := unsigned(b[:width]), b[width:]
	if size > uint64(len(b)) {
		return nil, errTruncated
	}
	b, rest = b[:size], b[size:]
	switch {
	case code < firstCounted:
		return rest, nil
	case len(b) < width:
		return nil, errTruncated
	case code >= firstArray:
		return rest, checkArray(unsigned(b[:width]), b[width:], depth+1)
	}
	count, b := unsigned(b[:width]), b[width:]
	if kinds[code] == Map && count%2 != 0 {
		return nil, errCount
	}
	for ; count > 0 && err == nil; count-- {
		b, err = check(b, depth+1)
	}
	if err == nil && len(b) > 0 {
		err = errCount
	}
	return rest, err
}

func checkArray(count uint64, b []byte, depth int) error {
	if count == 0 && len(b) == 0 {
		return nil
	}
	code, b, err := checkConstructor(b, depth)
	if err == nil && code < firstSized { // no loop, since elements may take no bytes at all
		if count*uint64(widths[code>>4]) != uint64(len(b)) {
			return errCount
		}
		return nil
	}
	for ; count > 0 && err == nil; count-- {
		b, err = checkData(code, b, depth)
	}
	if err == nil && len(b) > 0 {
		err = errCount
	}
	return err
}

// Next is Cut for bytes that have been checked.
func Next(b []byte) (v Value, rest []byte) {
	rest = b
	for kinds[rest[0]] == Described {
		_, rest = Next(rest[1:])
	}
	code := rest[0]
	width := widths[code>>4]
	size := len(b) - len(rest) + 1 + width
	if code >= firstSized {
		size += int(unsigned(rest[1 : 1+width]))
	}
	return b[:size:size], b[size:]
}

// Kind returns the type of v.
func (v Value) Kind() Kind {
	if len(v) == 0 {
		return Null
	}
	return kinds[v[0]]
}

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return v.Kind() == Null }

// Data returns what follows the format code, the size and the count. A null or a described value has none.
func (v Value) Data() []byte {
	if len(v) == 0 || v.Kind() == Described {
		return nil
	}
	return v[headSize(v[0]):]
}

func headSize(code byte) int {
	switch {
	case code >= firstCounted:
		return 1 + 2*widths[code>>4]
	case code >= firstSized:
		return 1 + widths[code>>4]
	}
	return 1
}

// Text returns a string or a symbol, or else "". It shares v's memory.
func (v Value) Text() string {
	if kind := v.Kind(); kind != String && kind != Symbol {
		return ""
	}
	data := v.Data()
	return unsafe.String(unsafe.SliceData(data), len(data))
}

// Bool reports whether v is true.
func (v Value) Bool() bool { return v.Kind() == Bool && (v[0] == 0x41 || unsigned(v.Data()) != 0) }

// Uint returns an unsigned integer or a character.
func (v Value) Uint() uint64 { return unsigned(v.Data()) }

// Int returns an integer of any kind or a timestamp, or else 0. The largest ulongs wrap around.
func (v Value) Int() int64 {
	switch v.Kind() {
	case Ubyte, Ushort, Uint, Ulong:
		return int64(v.Uint())
	case Byte, Short, Int, Long, Timestamp:
		unused := 64 - 8*len(v.Data())
		return int64(v.Uint()) << unused >> unused
	}
	return 0
}

// Float returns a float or a double, or the double that is nearest to a decimal.
func (v Value) Float() float64 {
	switch v.Kind() {
	case Float:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data())))
	case Decimal:
		return decimal(v.Data())
	}
	return math.Float64frombits(v.Uint())
}

// Count returns the number of elements of a list or an array, or that of a map's keys and values together.
func (v Value) Count() int {
	if len(v) == 0 || v[0] < firstCounted {
		return 0
	}
	width := widths[v[0]>>4]
	return int(min(unsigned(v[1+width:1+2*width]), math.MaxInt32))
}

// Elements lists a list's.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := v.dataOf(List); len(rest) > 0; {
			var element Value
			element, rest = Next(rest)
			if !yield(element) {
				return
			}
		}
	}
}

// Entries lists a map's keys and values.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(_, _ Value) bool) {
		for rest := v.dataOf(Map); len(rest) > 0; {
			var key, value Value
			key, rest = Next(rest)
			value, rest = Next(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

func (v Value) dataOf(kind Kind) []byte {
	if v.Kind() != kind {
		return nil
	}
	return v.Data()
}

// Get returns the value that a map has for a string or a symbol, or null.
func (v Value) Get(name string) Value {
	for key, value := range v.Entries() {
		if key.Text() == name {
			return value
		}
	}
	return nil
}

// Has reports whether a field of several symbols, which is an array or a single one, holds a symbol.
func (v Value) Has(symbol string) bool {
	array := v.dataOf(Array)
	if len(array) == 0 || kinds[array[0]] != Symbol {
		return v.Text() == symbol
	}
	width := widths[array[0]>>4]
	for rest := array[1:]; len(rest) > 0; {
		end := width + int(unsigned(rest[:width]))
		if string(rest[width:end]) == symbol {
			return true
		}
		rest = rest[end:]
	}
	return false
}

// Open returns the descriptor of a described value, and the value that it describes. Any other value is Unknown.
func (v Value) Open() (Descriptor, Value) {
	if v.Kind() != Described {
		return Unknown, nil
	}
	descriptor, rest := Next(v[1:])
	return descriptorOf(descriptor), rest
}

// A Head is a described binary, string, list or map without its Data.
type Head struct {
	Bytes      []byte
	Descriptor Descriptor
	Kind       Kind
	DataSize   uint64
	Count      uint64 // of a list or a map
}

// Fits reports whether data, which for a list or a map is whole values, completes h.
func (h Head) Fits(data []byte) bool {
	var count uint64
	var err error
	for rest := data; (h.Kind == List || h.Kind == Map) && len(rest) > 0 && err == nil; count++ {
		rest, err = check(rest, 1)
	}
	return err == nil && count == h.Count && uint64(len(data)) == h.DataSize
}

// CutHead reads the Head at the start of b.
func CutHead(b []byte) (h Head, rest []byte, ok bool) {
	if len(b) == 0 || kinds[b[0]] != Described {
		return h, nil, false
	}
	descriptor, v, err := Cut(b[1:])
	if err != nil || len(v) == 0 || v[0] < firstSized || len(v) < headSize(v[0]) {
		return h, nil, false
	}
	width, rest := widths[v[0]>>4], v[headSize(v[0]):]
	h = Head{Bytes: b[:len(b)-len(rest)], Descriptor: descriptorOf(descriptor), Kind: kinds[v[0]], DataSize: unsigned(v[1 : 1+width])}
	if v[0] >= firstCounted {
		h.DataSize -= uint64(width) // which wraps around to a size that nothing has
		h.Count = unsigned(v[1+width : 1+2*width])
	}
	return h, rest, true
}
