package openwire

import (
	"errors"
	"math"
	"unicode/utf16"
	"unicode/utf8"
)

// Java writes strings in modified UTF-8: each UTF-16 unit on its own, and NUL in two bytes.

const (
	maxString       = math.MaxUint16    // bytes in a string field
	maxEchoedString = math.MaxInt16 - 1 // the most that Java's tight encoder can send back
)

var errMalformedString = errors.New("a string is not modified UTF-8")

// isPlain reports whether s holds only the bytes 01 to 7F, which need no conversion.
func isPlain[T string | []byte](s T) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(s) >= 8; s = s[8:] {
		if w := word(s); (w|(w-ones))&highs != 0 { // subtracting sets the high bit of a zero byte
			return false
		}
	}
	for i := range len(s) {
		if s[i] == 0 || s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// word returns the first eight bytes of s. It compiles to one load.
func word[T string | []byte](s T) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// fitsMUTF8 reports whether s takes at most limit bytes on the wire.
func fitsMUTF8(s string, limit int) bool {
	return 3*len(s) <= limit || len(s) <= limit && (isPlain(s) || len(appendMUTF8(nil, s)) <= limit)
}

// appendMUTF8 appends s as modified UTF-8. Bytes that are not WTF-8 become U+FFFD.
func appendMUTF8(dst []byte, s string) []byte {
	if isPlain(s) {
		return append(dst, s...)
	}
	for s != "" {
		r, size := decodeWTF8(s)
		s = s[size:]
		switch {
		case r == 0:
			dst = append(dst, 0xc0, 0x80)
		case r > math.MaxUint16:
			high, low := utf16.EncodeRune(r)
			dst = appendWTF8Rune(appendWTF8Rune(dst, high), low)
		default:
			dst = appendWTF8Rune(dst, r)
		}
	}
	return dst
}

// appendWTF8 appends s, with U+FFFD for the bytes that are not WTF-8.
func appendWTF8(dst []byte, s string) []byte {
	if utf8.ValidString(s) {
		return append(dst, s...)
	}
	for s != "" {
		r, size := decodeWTF8(s)
		dst, s = appendWTF8Rune(dst, r), s[size:]
	}
	return dst
}

// decodeWTF8 is [utf8.DecodeRuneInString] with surrogates allowed.
func decodeWTF8(s string) (r rune, size int) {
	if len(s) >= 3 && s[0] == 0xed && s[1]&0xe0 == 0xa0 && s[2]&0xc0 == 0x80 {
		return 0xd000 | rune(s[1]&0x3f)<<6 | rune(s[2]&0x3f), 3
	}
	return utf8.DecodeRuneInString(s)
}

// appendWTF8Rune is [utf8.AppendRune] with surrogates allowed.
func appendWTF8Rune(dst []byte, r rune) []byte {
	if utf16.IsSurrogate(r) {
		return append(dst, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
	}
	return utf8.AppendRune(dst, r)
}

// decodeMUTF8 converts modified UTF-8 to a string. It also takes UTF-8's four-byte
// form, which clients in other languages send and which can mean only one thing.
func decodeMUTF8(b []byte) (string, error) {
	if utf8.Valid(b) {
		return string(b), nil
	}
	text := make([]byte, 0, len(b))
	for len(b) > 0 {
		r, size := decodeUnit(b)
		if size == 0 {
			return "", errMalformedString
		}
		b = b[size:]
		if utf16.IsSurrogate(r) && len(b) > 0 {
			low, size := decodeUnit(b)
			if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
				r, b = pair, b[size:]
			}
		}
		text = appendWTF8Rune(text, r)
	}
	return string(text), nil
}

// validMUTF8 reports whether decodeMUTF8 accepts b.
func validMUTF8(b []byte) bool {
	if utf8.Valid(b) {
		return true
	}
	for len(b) > 0 {
		_, size := decodeUnit(b)
		if size == 0 {
			return false
		}
		b = b[size:]
	}
	return true
}

// decodeUnit decodes the start of b, which is not empty. Like Java, it takes
// overlong forms. The size is 0 if b is malformed.
func decodeUnit(b []byte) (r rune, size int) {
	switch {
	case b[0] < utf8.RuneSelf:
		return rune(b[0]), 1
	case b[0]&0xe0 == 0xc0 && len(b) >= 2 && b[1]&0xc0 == 0x80:
		return rune(b[0]&0x1f)<<6 | rune(b[1]&0x3f), 2
	case b[0]&0xf0 == 0xe0 && len(b) >= 3 && b[1]&0xc0 == 0x80 && b[2]&0xc0 == 0x80:
		return rune(b[0]&0x0f)<<12 | rune(b[1]&0x3f)<<6 | rune(b[2]&0x3f), 3
	}
	r, size = utf8.DecodeRune(b)
	if size == utf8.UTFMax {
		return r, size
	}
	return 0, 0
}
