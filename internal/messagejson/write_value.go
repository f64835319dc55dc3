package messagejson

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/amqd/amqd/openwire"
)

// maxExact is the largest integer that no other rounds to as a double.
const maxExact = 1<<53 - 1

// The bits of Java's NaNs. Any other NaN is written as its own bits.
const floatNaN, doubleNaN = 0x7fc00000, 0x7ff8000000000000

func (e *encoder) value(value any) {
	typed := func(kind string, write func()) {
		e.raw(`{"` + kind + `":`)
		write()
		e.raw("}")
	}
	switch v := value.(type) {
	case nil:
		e.raw("null")
	case bool:
		e.raw(strconv.FormatBool(v))
	case string:
		e.text(v)
	case int8:
		typed("byte", func() { e.integer(int64(v)) })
	case int16:
		typed("short", func() { e.integer(int64(v)) })
	case int32:
		typed("int", func() { e.integer(int64(v)) })
	case int64:
		typed("long", func() { e.integer(v) })
	case float32:
		typed("float", func() { e.float(float64(v), 32, uint64(math.Float32bits(v)), floatNaN) })
	case float64:
		typed("double", func() { e.float(v, 64, math.Float64bits(v), doubleNaN) })
	case openwire.Char:
		typed("char", func() { e.char(rune(v)) })
	case []byte:
		typed("bytes", func() { e.base64(v) })
	case map[string]any:
		typed("map", func() { e.entries(v) })
	case []any:
		typed("list", func() { e.list(v) })
	}
}

func (e *encoder) entries(entries map[string]any) {
	e.raw("{")
	fields := &encoder{Writer: e.Writer}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		fields.name(name)
		fields.value(entries[name])
	}
	e.raw("}")
}

func (e *encoder) list(values []any) {
	e.raw("[")
	for i, v := range values {
		if i > 0 {
			e.raw(",")
		}
		e.value(v)
	}
	e.raw("]")
}

func (e *encoder) integer(n int64) {
	if n < -maxExact || n > maxExact {
		e.quoted(strconv.FormatInt(n, 10))
	} else {
		e.raw(strconv.FormatInt(n, 10))
	}
}

func (e *encoder) float(f float64, size int, bits, usualNaN uint64) {
	switch {
	case bits == usualNaN:
		e.quoted("NaN")
	case math.IsNaN(f):
		e.quoted(fmt.Sprintf("NaN:%x", bits))
	case math.IsInf(f, 1):
		e.quoted("Infinity")
	case math.IsInf(f, -1):
		e.quoted("-Infinity")
	case f == 0 && math.Signbit(f): // which JavaScript writes as 0
		e.quoted("-0")
	default:
		e.raw(strconv.FormatFloat(f, 'g', -1, size))
	}
}

func (e *encoder) char(r rune) {
	if utf8.ValidRune(r) {
		e.quoted(string(r))
	} else {
		e.integer(int64(r))
	}
}

func (e *encoder) base64(data []byte) {
	e.raw(`"`)
	w := base64.NewEncoder(base64.StdEncoding, e.Writer)
	_, _ = w.Write(data) // e.Writer keeps its first error
	_ = w.Close()
	e.raw(`"`)
}

// text writes a Java string. Go has each of its lone surrogates as three bytes that
// are not UTF-8. JSON could escape them, but most readers would then replace them.
func (e *encoder) text(s string) {
	if utf8.ValidString(s) {
		e.quoted(s)
		return
	}
	e.raw(`{"string":[`)
	start := 0
	for i := 0; i+2 < len(s); i++ {
		if s[i] == 0xed && s[i+1] >= 0xa0 {
			e.quoted(s[start:i])
			e.raw("," + strconv.Itoa(0xd000|int(s[i+1]&0x3f)<<6|int(s[i+2]&0x3f)) + ",")
			start = i + 3
		}
	}
	e.quoted(s[start:])
	e.raw("]}")
}

var shortEscapes = map[rune]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// needsEscape also covers what a terminal would act on, or an editor take for the end of a line.
func needsEscape(r rune) bool {
	if r < 0x7f {
		return r < ' ' || r == '"' || r == '\\'
	}
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029' || r == utf8.RuneError
}

// quoted writes a JSON string in pieces, where package json would first copy all of it.
func (e *encoder) quoted(s string) {
	e.raw(`"`)
	start := 0
	for i, r := range s {
		if !needsEscape(r) {
			continue
		}
		e.raw(s[start:i])
		if escape, isShort := shortEscapes[r]; isShort {
			e.raw(escape)
		} else {
			fmt.Fprintf(e.Writer, `\u%04x`, r)
		}
		_, size := utf8.DecodeRuneInString(s[i:])
		start = i + size
	}
	e.raw(s[start:])
	e.raw(`"`)
}

// hasFewEscapes reports whether text takes at most twice its size in JSON, which MaxLineBytes relies on.
func hasFewEscapes(text string) bool {
	extra := 0
	for _, r := range text {
		switch {
		case !needsEscape(r):
		case shortEscapes[r] != "":
			extra++
		default:
			extra += len("u0000")
		}
	}
	return extra <= len(text)
}

// hasUnicodeNames reports whether no map within value has a name with a lone surrogate.
func hasUnicodeNames(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		for name, each := range v {
			if !utf8.ValidString(name) || !hasUnicodeNames(each) {
				return false
			}
		}
	case []any:
		return !slices.ContainsFunc(v, func(each any) bool { return !hasUnicodeNames(each) })
	}
	return true
}

// isFlat reports whether values has no map or list, which JMS does not allow in a stream.
func isFlat(values []any) bool {
	return !slices.ContainsFunc(values, func(value any) bool {
		switch value.(type) {
		case map[string]any, []any:
			return true
		}
		return false
	})
}
