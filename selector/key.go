package selector

import (
	"encoding/binary"
	"hash/crc64"
	"slices"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// A Key is what an index knows of a value. Keys sort as strings, and so do their values: numbers by
// size whatever their type, and strings so that those with a common prefix are together.
//
// Keys are on users' disks, in stored indexes, and must never change.
type Key string

// A key's first byte.
const (
	boolKey   = 'b' // + 0 or 1
	numberKey = 'n' // + the rank of the nearest double
	stringKey = 's' // + the text, or the start of a longer one and a checksum of all of it
)

// maxKeyText is how much of a string is in its key.
const maxKeyText = 64

var textChecksum = crc64.MakeTable(crc64.ECMA)

// A Field is a property or header, as a selector reads it.
type Field struct {
	Name string
	// Converted says that a string which spells a number counts as that number, as under convertPrefix.
	Converted bool
}

// fixedHeaders has the type of each header that can be indexed: it stays the same while a message waits.
var fixedHeaders = map[string]kind{
	correlationID: kindString, "JMSMessageID": kindString, "JMSType": kindString, "JMSTimestamp": kindLong,
}

// Indexable reports whether name is an identifier of which an index can be kept.
func Indexable(name string) bool {
	s, err := Parse(name + " = 0")
	return err == nil && len(s.Conditions()) == 1 && s.Conditions()[0].Name == name
}

// Key returns the key of the field's value in m. It reports false if no Condition can accept that
// value, as when it is missing. The key shares no memory with m.
func (f Field) Key(m *openwire.Message) (Key, bool) {
	if read, ok := headers[f.Name]; ok {
		return f.keyOf(read(m))
	}
	return f.keyOf(readProperty(m, f.Name))
}

func (f Field) keyOf(v value) (Key, bool) {
	if f.Converted && v.kind == kindString {
		if number, ok := parseFloating(v.text, 64); ok {
			return keyOfNumber(number), true
		}
	}
	switch {
	case v.kind == kindString:
		return keyOfString(v.text), true
	case v.kind == kindBool:
		return keyOfBool(v.isTrue()), true
	case v.kind.isNumber():
		return keyOfNumber(v.double()), true
	}
	return "", false
}

func keyOfBool(b bool) Key { return Key([]byte{boolKey, byte(boolValue(b).bits)}) }

func keyOfNumber(f float64) Key {
	key := [9]byte{numberKey}
	binary.BigEndian.PutUint64(key[1:], uint64(totalOrder(f))^1<<63)
	return Key(key[:])
}

func keyOfString(text string) Key {
	if len(text) <= maxKeyText {
		return Key(string(stringKey) + text)
	}
	sum := binary.BigEndian.AppendUint64(nil, crc64.Checksum([]byte(text), textChecksum))
	return keyOfString(text[:maxKeyText]) + Key(sum)
}

// next returns the least key that is above k.
func (k Key) next() Key { return k + "\x00" }

// A Range is the keys from Low up to, and not including, High.
type Range struct{ Low, High Key }

var allNumbers = Range{Key(numberKey), Key(numberKey + 1)}

func only(k Key) Range {
	high := k.next()
	return Range{high[:len(k)], high}
}

// withPrefix returns the range of the strings that begin with prefix, which is valid UTF-8.
func withPrefix(prefix string) Range {
	low := keyOfString(prefix[:min(len(prefix), maxKeyText)])
	high := []byte(low)
	high[len(high)-1]++ // UTF-8 has no 0xFF
	return Range{low, Key(high)}
}

// IsSingle reports whether Low is the only key in the range.
func (r Range) IsSingle() bool {
	rest, found := strings.CutPrefix(string(r.High), string(r.Low))
	return found && rest == "\x00"
}

// union sorts ranges, in place, and joins those that touch.
func union(ranges []Range) []Range {
	slices.SortFunc(ranges, func(a, b Range) int { return strings.Compare(string(a.Low), string(b.Low)) })
	joined := ranges[:0]
	for _, r := range ranges {
		if last := len(joined) - 1; last >= 0 && r.Low <= joined[last].High {
			joined[last].High = max(joined[last].High, r.High)
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

// intersection takes and returns ranges that are sorted and apart.
func intersection(a, b []Range) (common []Range) {
	for len(a) > 0 && len(b) > 0 {
		if r := (Range{max(a[0].Low, b[0].Low), min(a[0].High, b[0].High)}); r.Low < r.High {
			common = append(common, r)
		}
		if a[0].High < b[0].High {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return common
}
