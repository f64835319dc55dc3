package wire

import "fmt"

// Fields reads the fields of a described list in their order. One that is null or left out
// reads as zero. It remembers the first of the wrong type, so callers check Err once.
type Fields struct {
	Descriptor Descriptor
	rest       []byte
	read       int
	err        error
}

// Fields opens a described list. Null has the descriptor Unknown, and no fields.
func (v Value) Fields() Fields {
	descriptor, list := v.Open()
	f := Fields{Descriptor: descriptor, rest: list.dataOf(List)}
	if list.Kind() != List && !v.IsNull() {
		f.err = fmt.Errorf("%w: a described list is expected", ErrMalformed)
	}
	return f
}

// Err returns the first error.
func (f *Fields) Err() error { return f.err }

// Any returns the next field, of whatever type.
func (f *Fields) Any() (v Value) {
	f.read++
	if len(f.rest) > 0 {
		v, f.rest = Next(f.rest)
	}
	return v
}

// Skip passes over n fields.
func (f *Fields) Skip(n int) {
	for range n {
		f.Any()
	}
}

// Optional returns the next field, which is null or of a kind.
func (f *Fields) Optional(kind Kind) Value {
	v := f.Any()
	if v.Kind() == kind {
		return v
	}
	if !v.IsNull() {
		f.fail("has the wrong type")
	}
	return nil
}

// Required is Optional for a field that may not be null.
func (f *Fields) Required(kind Kind) Value {
	v := f.Optional(kind)
	if v == nil {
		f.fail("is missing")
	}
	return v
}

func (f *Fields) fail(problem string) {
	if f.err == nil {
		f.err = fmt.Errorf("%w: field %d of %v %s", ErrMalformed, f.read, f.Descriptor, problem)
	}
}

// Bool reads a boolean.
func (f *Fields) Bool() bool { return f.Optional(Bool).Bool() }

// Uint reads a uint that may not be null.
func (f *Fields) Uint() uint32 { return uint32(f.Required(Uint).Uint()) }

// UintOr reads a uint that has a default.
func (f *Fields) UintOr(fallback uint32) uint32 {
	if v := f.Optional(Uint); v != nil {
		return uint32(v.Uint())
	}
	return fallback
}
