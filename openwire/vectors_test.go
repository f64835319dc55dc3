package openwire

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// The files in testdata hold bytes that ActiveMQ 5.17.2's marshallers wrote, each with the
// value it stands for. See testdata/README.md.

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode([]byte{}, text)
	return err
}

func loadVectors[T any](t testing.TB, name string) []T {
	t.Helper()
	file, err := os.Open(filepath.Join("testdata", name+".jsonl.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	var vectors []T
	for lines := json.NewDecoder(text); lines.More(); {
		var v T
		if err := lines.Decode(&v); err != nil {
			t.Fatalf("%s, line %d: %v", name, len(vectors)+1, err)
		}
		vectors = append(vectors, v)
	}
	if len(vectors) == 0 {
		t.Fatalf("%s holds no vectors", name)
	}
	return vectors
}

type frameVector struct {
	Name, Stream                         string
	Version, CacheSize                   int
	Tight, Cache, StackTrace, SizePrefix bool
	Hex                                  hexBytes
	Value                                any
}

func (v frameVector) format() Format {
	return Format{
		Version: v.Version, Tight: v.Tight, Cache: v.Cache, CacheSize: v.CacheSize,
		StackTrace: v.StackTrace, SizePrefixDisabled: !v.SizePrefix,
	}
}

func (v frameVector) unprefixed(frame []byte) []byte {
	if v.SizePrefix {
		return frame[sizePrefix:]
	}
	return frame
}

func frameFiles() []string {
	files := []string{"edge", "cache", "conversations"}
	for version := minVersion; version <= maxVersion; version++ {
		files = append(files, fmt.Sprintf("commands-v%02d", version))
	}
	return files
}

// Every frame must decode to its value, and encode to Java's very bytes. Two things are the
// writer's choice, and there the bytes must decode to the value again instead: cache slots,
// and null or empty in a field whose Go type has one value for both.
func TestFrameVectors(t *testing.T) {
	type stream struct {
		java, ours *decoder
		encoder    *Encoder
	}
	for _, file := range frameFiles() {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			streams := make(map[string]stream)
			vectors, exact := loadVectors[frameVector](t, file), 0
			for line, v := range vectors {
				where := fmt.Sprintf("line %d (%s%s)", line+1, v.Name, v.Stream)
				s, ok := streams[v.Stream]
				if !ok || v.Stream == "" || s.java.c.Format != v.format() {
					s = stream{newDecoder(v.format()), newDecoder(v.format()), NewEncoder(v.format())}
					streams[v.Stream] = s
				}
				got, err := s.java.Decode(v.unprefixed(v.Hex))
				if err != nil {
					t.Fatalf("%s: %v", where, err)
				}
				m := matcher{t: t}
				m.matchValue(where, got, v.Value)

				frame, err := s.encoder.Append(nil, got)
				if err != nil {
					t.Fatalf("%s: %v", where, err)
				}
				if again, err := s.ours.Decode(v.unprefixed(frame)); err != nil || !reflect.DeepEqual(again, got) {
					t.Errorf("%s: encoded and decoded again:\n got %+v, %v\nwant %+v", where, again, err, got)
				}
				if bytes.Equal(frame, v.Hex) {
					exact++
				} else if !v.Cache && !m.merged {
					t.Errorf("%s:\n got %.300x\nwant %.300x", where, frame, []byte(v.Hex))
				}
			}
			t.Logf("%d frames, %d of them encoded to the same bytes", len(vectors), exact)
		})
	}
}

// A matcher compares a decoded value with the JSON of a vector.
type matcher struct {
	t      testing.TB
	merged bool // it met a null that is encoded as empty, or the reverse
}

// neverNull lists the fields that are encoded as empty rather than null.
var neverNull = map[string]bool{
	"connectedBrokers": true, "reconnectTo": true, "globalTransactionId": true, "branchQualifier": true,
}

var goFieldNames = map[string]string{
	"physicalName":              "Name",
	"globalTransactionId":       "GlobalID",
	"jmsxGroupFirstForConsumer": "GroupFirstForConsumer",
}

func (m *matcher) matchValue(name string, got DataStructure, want any) {
	m.match(name, reflect.ValueOf(got), want)
}

func (m *matcher) match(path string, got reflect.Value, want any) {
	if got.Kind() == reflect.Interface {
		got = got.Elem()
	}
	if want == nil || !got.IsValid() {
		if want != nil || got.IsValid() && !got.IsZero() {
			m.t.Errorf("%s: got %+v, want %v", path, got, want)
		}
		return
	}
	switch want := want.(type) {
	case map[string]any:
		m.matchObject(path, got, want)
	case []any:
		if got.IsNil() || got.Len() != len(want) {
			m.t.Errorf("%s: got %+v, want %d elements", path, got, len(want))
			return
		}
		for i, element := range want {
			m.match(path+"["+strconv.Itoa(i)+"]", got.Index(i), element)
		}
	default:
		if s := scalar(got); s != want {
			m.t.Errorf("%s: got %.200v, want %.200v", path, s, want)
		}
	}
}

func (m *matcher) matchObject(path string, got reflect.Value, want map[string]any) {
	if v, ok := got.Interface().(DataStructure); ok && javaType(v) != want["$type"] {
		m.t.Errorf("%s: got a %s, want a %s", path, javaType(v), want["$type"])
		return
	}
	if got = reflect.Indirect(got); !got.IsValid() {
		m.t.Errorf("%s: got nil, want %v", path, want)
		return
	}
	if got.Type() == reflect.TypeFor[SessionID]() && got.IsZero() {
		m.merged = true // a new SessionInfo holds one of all zeros, which to us is null
	}
	for key, value := range want {
		if key == "$type" {
			continue
		}
		field := goField(got, key)
		if !field.IsValid() {
			m.t.Fatalf("%s: %s has no field for %s", path, got.Type(), key)
		}
		if field.Kind() == reflect.String {
			isThrowable := want["$type"] == nil && key != "file"
			if neverNull[key] || isThrowable {
				m.merged = m.merged || value == nil
			} else {
				m.merged = m.merged || value == ""
			}
			if got.Type() == reflect.TypeFor[XATransactionID]() {
				field = reflect.ValueOf(hex.EncodeToString([]byte(field.String())))
			}
		}
		m.match(path+"."+key, field, value)
	}
}

func goField(object reflect.Value, key string) reflect.Value {
	if object.Kind() == reflect.String { // a ConnectionID or BrokerID is its one field
		return object
	}
	for field, value := range object.Fields() {
		if strings.EqualFold(field.Name, key) || field.Name == goFieldNames[key] {
			return value
		}
	}
	for _, part := range []string{"Header", "Blob"} {
		if inner := reflect.Indirect(object.FieldByName(part)); inner.IsValid() {
			if field := goField(inner, key); field.IsValid() {
				return field
			}
		}
	}
	return reflect.Value{}
}

// scalar returns v in the form that the vectors' JSON gives it.
func scalar(v reflect.Value) any {
	switch v.Kind() {
	case reflect.Bool:
		return v.Bool()
	case reflect.Uint8:
		return float64(int8(v.Uint()))
	case reflect.Int8, reflect.Int32:
		return float64(v.Int())
	case reflect.Int64:
		return strconv.FormatInt(v.Int(), 10)
	case reflect.String:
		return jsonText(v.String())
	case reflect.Array:
		return fmt.Sprintf("%x", v.Interface())
	case reflect.Slice:
		if !v.IsNil() {
			return hex.EncodeToString(v.Bytes())
		}
	case reflect.Struct:
		if s := v.Interface().(NullString); s.Valid {
			return jsonText(s.String)
		}
	}
	return nil
}

// jsonText replaces lone surrogates as encoding/json does. TestStringVectors covers them.
func jsonText(s string) string {
	if isPlain(s) {
		return s
	}
	var runes []rune
	for s != "" {
		r, size := decodeWTF8(s)
		runes, s = append(runes, r), s[size:]
	}
	return string(runes)
}

func javaType(value DataStructure) string {
	switch v := value.(type) {
	case *Message:
		return "ActiveMQ" + strings.TrimPrefix(v.Kind.String(), "Plain")
	case Destination:
		return "ActiveMQ" + v.Kind.String()
	}
	return strings.Replace(reflect.Indirect(reflect.ValueOf(value)).Type().Name(), "ID", "Id", 1)
}
