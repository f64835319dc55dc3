package wire

import (
	"encoding/binary"
	"math"
)

var be = binary.BigEndian

// A Builder appends values, and counts them for the list or map that it is in.
type Builder struct {
	Bytes []byte
	count uint32
}

// A Mark is where a list or a map began.
type Mark struct {
	sizeAt     int
	outerCount uint32
}

func (b *Builder) put(encoded ...byte) {
	b.Bytes = append(b.Bytes, encoded...)
	b.count++
}

// Value appends a value that is encoded already.
func (b *Builder) Value(v Value) {
	if len(v) == 0 {
		b.Null(1)
	} else {
		b.put(v...)
	}
}

// Null appends n nulls.
func (b *Builder) Null(n int) {
	for range n {
		b.put(0x40)
	}
}

// Bool appends a boolean.
func (b *Builder) Bool(v bool) {
	if v {
		b.put(0x41)
	} else {
		b.put(0x42)
	}
}

func (b *Builder) put16(code byte, n uint16) { b.put(code, byte(n>>8), byte(n)) }

func (b *Builder) put32(code byte, n uint32) {
	b.put(code)
	b.Bytes = be.AppendUint32(b.Bytes, n)
}

func (b *Builder) put64(code byte, n uint64) {
	b.put(code)
	b.Bytes = be.AppendUint64(b.Bytes, n)
}

// Ubyte appends a ubyte.
func (b *Builder) Ubyte(n uint8) { b.put(0x50, n) }

// Ushort appends a ushort.
func (b *Builder) Ushort(n uint16) { b.put16(0x60, n) }

// Uint appends a uint, in its shortest form.
func (b *Builder) Uint(n uint32) {
	switch {
	case n == 0:
		b.put(0x43)
	case n <= math.MaxUint8:
		b.put(0x52, byte(n))
	default:
		b.put32(0x70, n)
	}
}

// Ulong appends a ulong.
func (b *Builder) Ulong(n uint64) {
	if n <= math.MaxUint8 {
		b.put(0x53, byte(n))
	} else {
		b.put64(0x80, n)
	}
}

// Byte appends a byte.
func (b *Builder) Byte(n int8) { b.put(0x51, byte(n)) }

// Short appends a short.
func (b *Builder) Short(n int16) { b.put16(0x61, uint16(n)) }

// Int appends an int, in its shortest form.
func (b *Builder) Int(n int32) {
	if n == int32(int8(n)) {
		b.put(0x54, byte(n))
	} else {
		b.put32(0x71, uint32(n))
	}
}

// Long appends a long, in its shortest form.
func (b *Builder) Long(n int64) {
	if n == int64(int8(n)) {
		b.put(0x55, byte(n))
	} else {
		b.put64(0x81, uint64(n))
	}
}

// Float appends a float.
func (b *Builder) Float(f float32) { b.put32(0x72, math.Float32bits(f)) }

// Double appends a double.
func (b *Builder) Double(f float64) { b.put64(0x82, math.Float64bits(f)) }

// Char appends a character.
func (b *Builder) Char(r rune) { b.put32(0x73, uint32(r)) }

// Timestamp appends a time in epoch milliseconds.
func (b *Builder) Timestamp(millis int64) { b.put64(0x83, uint64(millis)) }

// UUID appends a UUID.
func (b *Builder) UUID(id [16]byte) {
	b.put(0x98)
	b.Bytes = append(b.Bytes, id[:]...)
}

// Head appends the start of a binary, a string or a symbol. Its size bytes must follow.
func (b *Builder) Head(kind Kind, size int) {
	code := [...]byte{Binary: 0xa0, String: 0xa1, Symbol: 0xa3}[kind]
	if size <= math.MaxUint8 {
		b.put(code, byte(size))
	} else {
		b.put32(code+0x10, uint32(size))
	}
}

// CollectionHead appends the start of a list or a map. Its count values must follow, in size bytes.
func (b *Builder) CollectionHead(kind Kind, size, count int) {
	b.put64([...]byte{List: 0xd0, Map: 0xd1}[kind], uint64(size+4)<<32|uint64(count))
}

// Binary appends bytes.
func (b *Builder) Binary(data []byte) {
	b.Head(Binary, len(data))
	b.Bytes = append(b.Bytes, data...)
}

// String appends a string, which must be UTF-8.
func (b *Builder) String(s string) {
	b.Head(String, len(s))
	b.Bytes = append(b.Bytes, s...)
}

// Symbol appends a symbol.
func (b *Builder) Symbol(s string) {
	b.Head(Symbol, len(s))
	b.Bytes = append(b.Bytes, s...)
}

// Symbols appends an array of short symbols, or null for none.
func (b *Builder) Symbols(symbols ...string) {
	if len(symbols) == 0 {
		b.Null(1)
		return
	}
	array := b.begin(0xf0)
	b.Bytes = append(b.Bytes, 0xa3)
	for _, s := range symbols {
		b.put(byte(len(s)))
		b.Bytes = append(b.Bytes, s...)
	}
	b.End(array)
}

// Describe gives the next value a descriptor.
func (b *Builder) Describe(d Descriptor) {
	b.Bytes = append(b.Bytes, 0x00)
	b.Ulong(uint64(d))
	b.count--
}

// Fields begins a described list.
func (b *Builder) Fields(d Descriptor) Mark {
	b.Describe(d)
	return b.List()
}

// Empty appends a described list that has no fields.
func (b *Builder) Empty(d Descriptor) {
	b.Describe(d)
	b.put(0x45)
}

// List begins a list.
func (b *Builder) List() Mark { return b.begin(0xd0) }

// Map begins a map, whose keys and values follow in turn.
func (b *Builder) Map() Mark { return b.begin(0xd1) }

func (b *Builder) begin(code byte) Mark {
	b.put64(code, 0)
	m := Mark{sizeAt: len(b.Bytes) - 8, outerCount: b.count}
	b.count = 0
	return m
}

// Count returns how many values the innermost list or map has so far.
func (b *Builder) Count() int { return int(b.count) }

// End ends the list or map that began at m.
func (b *Builder) End(m Mark) {
	be.PutUint32(b.Bytes[m.sizeAt:], uint32(len(b.Bytes)-m.sizeAt-4))
	be.PutUint32(b.Bytes[m.sizeAt+4:], b.count)
	b.count = m.outerCount
}

// A FrameMark is where a frame began.
type FrameMark struct {
	start  int
	fields Mark
}

// Frame begins a frame, and the fields of its performative.
func (b *Builder) Frame(channel uint16, performative Descriptor) FrameMark {
	start, frameType := len(b.Bytes), byte(amqpFrame)
	if performative >= SASLMechanisms && performative <= SASLOutcome {
		frameType = saslFrame
	}
	b.Bytes = be.AppendUint16(append(b.Bytes, 0, 0, 0, 0, frameHeaderSize/4, frameType), channel)
	return FrameMark{start, b.Fields(performative)}
}

// EndFrame ends the frame that began at m. The caller then appends a payload of that size.
func (b *Builder) EndFrame(m FrameMark, payloadSize int) {
	b.End(m.fields)
	be.PutUint32(b.Bytes[m.start:], uint32(len(b.Bytes)-m.start+payloadSize))
}
