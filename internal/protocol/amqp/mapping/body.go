package mapping

import (
	"bytes"
	"encoding/binary"
	"mime"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// setBody gives m the JMS form of a body, and reports false if there is none.
func setBody(m *openwire.Message, s *sections) bool {
	contentType := s.field[fieldContentType].Text()
	value := valueOf(s.body) // of the first section
	switch {
	case value.IsNull():
		m.Kind = pick(messageTypes, valueOf(s.messageAnnotations).Get(annotationMessageType), emptyKind(s, contentType))
	case value.Kind() == wire.Binary:
		setData(m, s, contentType)
	case value.Kind() == wire.String && utf8.Valid(value.Data()):
		m.SetText(value.Text())
	case value.Kind() == wire.List:
		return setStream(m, s)
	case value.Kind() == wire.Map:
		return setMap(m, value)
	default:
		return false
	}
	return true
}

// emptyKind returns the kind of a message that has no body, and does not say.
func emptyKind(s *sections, contentType string) openwire.MessageKind {
	switch {
	case s.body != nil, isText(contentType):
		return openwire.TextMessage
	case contentType == javaObjectType:
		return openwire.ObjectMessage
	case contentType == "", contentType == "application/octet-stream":
		return openwire.BytesMessage
	}
	return openwire.PlainMessage
}

func setData(m *openwire.Message, s *sections, contentType string) {
	size := 0
	for _, value := range s.bodySections() {
		size += len(value.Data())
	}
	data := make([]byte, 0, size)
	for _, value := range s.bodySections() {
		data = append(data, value.Data()...)
	}
	m.SetBytes(data)
	switch {
	case contentType == javaObjectType:
		m.Kind = openwire.ObjectMessage
	case s.bodyType == wire.Data && isText(contentType) && utf8.Valid(data):
		m.SetText(unsafe.String(unsafe.SliceData(data), len(data)))
	}
}

// isText reports whether a content type is one of text in UTF-8.
func isText(contentType string) bool {
	if contentType == "" || contentType == "application/octet-stream" {
		return false
	}
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	if charset := parameters["charset"]; err != nil || charset != "" && !strings.EqualFold(charset, "utf-8") {
		return false
	}
	switch kind, subtype, _ := strings.Cut(mediaType, "/"); subtype {
	case "xml", "xml-dtd", "json", "javascript", "ecmascript":
		return kind == "text" || kind == "application"
	default:
		return kind == "text" || kind == "application" && (strings.HasSuffix(subtype, "+xml") || strings.HasSuffix(subtype, "+json"))
	}
}

func setStream(m *openwire.Message, s *sections) bool {
	left := allowance(MaxValues)
	var values []any
	for _, list := range s.bodySections() {
		if !left.take(list) {
			return false
		}
		for element := range list.Elements() {
			value, ok := scalar(element)
			if !ok {
				return false
			}
			values = append(values, value)
		}
	}
	return m.SetStreamBody(values) == nil
}

// setMap keeps the order of the entries, so that the same AMQP bytes can be made of them.
func setMap(m *openwire.Message, entries wire.Value) bool {
	left := allowance(MaxValues)
	if !left.take(entries) {
		return false
	}
	var content []byte
	for key, value := range entries.Entries() {
		converted, ok := left.mapValue(value)
		if !ok || !isName(key) {
			return false
		}
		var err error
		if content, err = openwire.AppendEntry(content, key.Text(), converted); err != nil {
			return false
		}
	}
	m.Kind, m.Content = openwire.MapMessage, bytes.Clone(content) // without the spare capacity
	return true
}

// bodyData returns m's body as the Data of an AMQP binary, string, map or list, and the count of the last two.
func bodyData(m *openwire.Message) (data []byte, count int, err error) {
	var b wire.Builder
	switch m.Kind {
	case openwire.TextMessage:
		if text, ok := storedText(m); ok {
			return text, 0, nil
		}
		text, err := m.Text()
		return []byte(validText(text)), 0, err
	case openwire.MapMessage:
		content, err := m.Bytes()
		if err != nil {
			return nil, 0, err
		}
		entries, err := openwire.Entries(content)
		if err != nil {
			return nil, 0, err
		}
		for name, value := range entries {
			buildString(&b, name)
			buildValue(&b, value.Any())
		}
	case openwire.StreamMessage:
		values, err := m.StreamBody()
		if err != nil {
			return nil, 0, err
		}
		for _, value := range values {
			buildValue(&b, value)
		}
	default:
		data, err = m.Bytes()
		return data, 0, err
	}
	return b.Bytes, b.Count(), nil
}

// storedText returns the text of a TextMessage if its content has that in UTF-8.
func storedText(m *openwire.Message) (text []byte, ok bool) {
	const lengthSize = 4
	if m.Compressed || len(m.Content) < lengthSize {
		return nil, false
	}
	text = m.Content[lengthSize:]
	return text, int(binary.BigEndian.Uint32(m.Content)) == len(text) && utf8.Valid(text)
}

// holdsDataOf reports whether an AMQP value of a kind may be filled with the bodyData of m.
func holdsDataOf(kind wire.Kind, m *openwire.Message) bool {
	switch m.Kind {
	case openwire.TextMessage:
		return kind == wire.String || kind == wire.Binary
	case openwire.MapMessage:
		return kind == wire.Map
	case openwire.StreamMessage:
		return kind == wire.List
	}
	return kind == wire.Binary
}

// givesSameBytes reports whether the data of the body that came can be made again from the JMS body that was made of it.
func givesSameBytes(m *openwire.Message, s *sections) bool {
	switch {
	case len(m.Content) == 0:
		return false // there is nothing to save
	case m.Kind != openwire.MapMessage && m.Kind != openwire.StreamMessage:
		return true
	}
	data, _, err := bodyData(m)
	same := err == nil
	for _, value := range s.bodySections() {
		if !same || len(value.Data()) == 0 { // an empty list may have no size to put in its head
			return false
		}
		data, same = bytes.CutPrefix(data, value.Data())
	}
	return same && len(data) == 0
}

// CopySize estimates the memory that it takes to encode m, beyond m's own.
func CopySize(m *openwire.Message) int {
	const inflation = 16 // more than is usual, by decompression or by decoding
	size := len(m.MarshalledProperties)
	switch {
	case m.Compressed, m.Kind == openwire.MapMessage, m.Kind == openwire.StreamMessage:
		return size + inflation*len(m.Content)
	case m.Kind == openwire.TextMessage && len(m.Content) > wire.MaxFrameSize:
		if _, stored := storedText(m); !stored {
			return size + 2*len(m.Content)
		}
	case m.Kind == openwire.BytesMessage && len(m.Content) > wire.MaxFrameSize:
		// Unless amqd has wrapped it, a native body may be all properties, which are then converted.
		_, _, cameByAMQP := originalOf(m)
		if _, native := m.Lookup(propertyNative); native && !cameByAMQP {
			return size + 2*len(m.Content)
		}
	}
	return size
}
