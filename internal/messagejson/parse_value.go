package messagejson

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/amqd/amqd/openwire"
)

// maxDepth is as deep as openwire nests maps and lists. It also bounds how often a value is scanned.
const maxDepth = 32

// raw is one JSON value. Unlike json.RawMessage it is part of the input, which spares a large body a copy.
type raw []byte

// UnmarshalJSON may keep data, since json.Unmarshal hands out parts of what it was given.
func (r *raw) UnmarshalJSON(data []byte) error {
	*r = data
	return nil
}

func (r raw) isNull() bool { return string(r) == "null" }

func (r raw) begins(first byte) bool { return len(r) > 0 && r[0] == first }

// String shortens r to what fits an error.
func (r raw) String() string {
	const most = 40
	if len(r) > most {
		return strings.ToValidUTF8(string(r[:most]), "") + "..."
	}
	return string(r)
}

func parseObject(value raw) (fields map[string]raw, err error) {
	if !value.begins('{') {
		return nil, fmt.Errorf("%s is no JSON object", value)
	}
	if err := json.Unmarshal(value, &fields); err != nil {
		return nil, fmt.Errorf("it is not one JSON object: %w", err)
	}
	return fields, nil
}

func parseEach[T any](value raw, parse func(raw) (T, error)) (all []T, err error) {
	var items []raw
	if !value.begins('[') || json.Unmarshal(value, &items) != nil {
		return nil, fmt.Errorf("%s is no array", value)
	}
	all = make([]T, len(items))
	for i, item := range items {
		if all[i], err = parse(item); err != nil {
			return nil, fmt.Errorf("item %d: %w", i, err)
		}
	}
	return all, nil
}

func parseList(value raw, depth int) ([]any, error) {
	return parseEach(value, func(item raw) (any, error) { return parseValue(item, depth) })
}

func parseEntries(value raw, depth int) (map[string]any, error) {
	fields, err := parseObject(value)
	if err != nil {
		return nil, err
	}
	entries := make(map[string]any, len(fields))
	for name, field := range fields {
		if entries[name], err = parseValue(field, depth); err != nil {
			return nil, fmt.Errorf("%.50q: %w", name, err)
		}
	}
	return entries, nil
}

func parseValue(value raw, depth int) (any, error) {
	switch {
	case depth > maxDepth:
		return nil, fmt.Errorf("maps and lists are nested more than %d deep", maxDepth)
	case value.isNull():
		return nil, nil
	case value.begins('t'), value.begins('f'):
		return parseBool(value)
	case value.begins('"'):
		return parseText(value)
	case value.begins('['):
		return nil, errors.New(`write a list as in {"list":[...]}`)
	case !value.begins('{'): // a guess could break a consumer: Java reads no long as an int
		return nil, fmt.Errorf(`say which type %[1]s has, as in {"int":%[1]s}, {"long":%[1]s} or {"double":%[1]s}`, value)
	}
	typed, err := parseObject(value)
	if err != nil {
		return nil, err
	}
	if len(typed) == 1 {
		for kind, inner := range typed {
			if result, err := parseTyped(kind, inner, depth); !errors.Is(err, errNoType) {
				return result, err
			}
		}
	}
	return nil, fmt.Errorf("%s does not have one field out of byte, short, int, long, float, double, char, string, bytes, map and list", value)
}

var errNoType = errors.New("no such type")

func parseTyped(kind string, value raw, depth int) (any, error) {
	switch kind {
	case "byte":
		return parseInteger[int8](value)
	case "short":
		return parseInteger[int16](value)
	case "int":
		return parseInteger[int32](value)
	case "long":
		return parseInteger[int64](value)
	case "float":
		bits, err := parseFloatBits(value, 32)
		return math.Float32frombits(uint32(bits)), err
	case "double":
		bits, err := parseFloatBits(value, 64)
		return math.Float64frombits(bits), err
	case "char":
		return parseChar(value)
	case "string":
		return parseStringParts(value)
	case "bytes":
		return parseBytes(value)
	case "map":
		return parseEntries(value, depth+1)
	case "list":
		return parseList(value, depth+1)
	}
	return nil, errNoType
}

func parseBool(value raw) (bool, error) {
	if text := string(value); text != "true" && text != "false" {
		return false, fmt.Errorf("%s is not true or false", value)
	}
	return value.begins('t'), nil
}

// numberText returns a number, which may have been written as a string.
func numberText(value raw) string { return strings.TrimSpace(strings.Trim(string(value), `"`)) }

func parseInteger[T uint8 | int8 | uint16 | int16 | int32 | int64](value raw) (T, error) {
	n, err := strconv.ParseInt(numberText(value), 10, 64)
	if !value.begins('"') { // jq writes some whole numbers with an exponent
		var f float64
		if f, err = strconv.ParseFloat(string(value), 64); math.Abs(f) > maxExact {
			return 0, fmt.Errorf("%s may have been rounded, as a number that large often is; write it as a string", value)
		}
		if n = int64(f); float64(n) != f {
			err = strconv.ErrSyntax
		}
	}
	if err != nil {
		return 0, fmt.Errorf("%s is no whole number of 64 bits or fewer", value)
	}
	if int64(T(n)) != n {
		return 0, fmt.Errorf("%s is out of range", value)
	}
	return T(n), nil
}

// parseFloatBits returns bits, since a conversion may change a NaN's.
func parseFloatBits(value raw, size int) (uint64, error) {
	text := numberText(value)
	if bits, isNaN := strings.CutPrefix(text, "NaN:"); isNaN {
		return strconv.ParseUint(bits, 16, size)
	}
	f, err := strconv.ParseFloat(text, size)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s is no number of %d bits", value, size)
	case math.IsNaN(f) && size == 32:
		return floatNaN, nil
	case math.IsNaN(f):
		return doubleNaN, nil
	case size == 32:
		return uint64(math.Float32bits(float32(f))), nil
	}
	return math.Float64bits(f), nil
}

func parseChar(value raw) (openwire.Char, error) {
	if !value.begins('"') {
		unit, err := parseInteger[uint16](value)
		return openwire.Char(unit), err
	}
	text, err := parseText(value)
	r, size := utf8.DecodeRuneInString(text)
	if text == "" || size < len(text) || r > math.MaxUint16 {
		return 0, cmp.Or(err, fmt.Errorf("%s is not one Java char", value))
	}
	return openwire.Char(r), nil
}

func parseBytes(value raw) (data []byte, err error) {
	if !value.begins('"') || json.Unmarshal(value, &data) != nil {
		return nil, fmt.Errorf("%s is not base64", value)
	}
	return data, nil
}

// parseText takes a string, or {"string": parts}.
func parseText(value raw) (text string, err error) {
	if value.begins('"') {
		err = json.Unmarshal(value, &text)
		return text, err
	}
	if typed, _ := parseObject(value); len(typed) == 1 && typed["string"] != nil {
		return parseStringParts(typed["string"])
	}
	return "", fmt.Errorf("%s is no string", value)
}

// parseStringParts joins strings and lone surrogates, each of which becomes three bytes, as openwire has them.
func parseStringParts(value raw) (string, error) {
	if value.begins('"') {
		return parseText(value)
	}
	parts, err := parseEach(value, func(part raw) (string, error) {
		if part.begins('"') {
			return parseText(part)
		}
		unit, err := parseInteger[uint16](part)
		if !utf16.IsSurrogate(rune(unit)) {
			return string(rune(unit)), err
		}
		return string([]byte{0xed, 0x80 | byte(unit>>6)&0x3f, 0x80 | byte(unit)&0x3f}), nil
	})
	return strings.Join(parts, ""), err
}
