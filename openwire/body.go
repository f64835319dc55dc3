package openwire

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
)

// maxInflatedSize bounds what a compressed body may expand to.
const maxInflatedSize = 64 << 20

// ErrBodyTooLarge is wrapped by the error for a compressed body of over 64 MiB.
var ErrBodyTooLarge = fmt.Errorf("it inflates to more than %d MiB", maxInflatedSize>>20)

// Bytes returns the body of a BytesMessage, or the encoded body of any other kind,
// inflated if need be. The result may be Content itself, and is nil for no body.
func (m *Message) Bytes() ([]byte, error) {
	if !m.Compressed || len(m.Content) == 0 {
		return m.Content, nil
	}
	body, err := m.inflate(maxInflatedSize)
	if err != nil {
		return nil, fmt.Errorf("compressed message body: %w", err)
	}
	return body, nil
}

func (m *Message) inflate(most int) ([]byte, error) {
	c := cursor{data: m.Content}
	limit := int64(most) + 1
	if m.Kind == BytesMessage {
		// Java pads these before deflating: only the stated length is the body.
		limit = int64(c.u32())
		if limit > int64(most) {
			return nil, ErrBodyTooLarge
		}
	}
	inflater, err := zlib.NewReader(bytes.NewReader(c.take(c.left())))
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(inflater, limit))
	switch {
	case err != nil:
		return nil, err
	case len(body) > most:
		return nil, ErrBodyTooLarge
	case m.Kind == BytesMessage && int64(len(body)) < limit:
		return nil, errTruncated
	}
	return body, nil
}

// body is Bytes for a message that must be of the given kind.
func (m *Message) body(kind MessageKind) ([]byte, error) {
	if m.Kind != kind {
		return nil, fmt.Errorf("the message is a %v, not a %v", m.Kind, kind)
	}
	return m.Bytes()
}

func (m *Message) setBody(kind MessageKind, content []byte) {
	m.Kind, m.Content, m.Compressed, m.Blob = kind, content, false, nil
}

// SetBytes makes m a BytesMessage. It keeps body, which must not change afterwards.
func (m *Message) SetBytes(body []byte) { m.setBody(BytesMessage, body) }

// Text returns the body of a TextMessage. A null text, whose Content is nil, gives "".
func (m *Message) Text() (string, error) {
	body, err := m.body(TextMessage)
	if len(body) == 0 {
		return "", err
	}
	c := cursor{data: body}
	size := int(int32(c.u32()))
	if size == -1 { // another way to write null
		return "", nil
	}
	text := c.text(c.take(size))
	if c.err != nil {
		return "", fmt.Errorf("text body: %w", c.err)
	}
	return text, nil
}

// SetText makes m a TextMessage. Bytes that are not UTF-8 become U+FFFD.
func (m *Message) SetText(text string) {
	content := appendMUTF8(make([]byte, 4, 4+len(text)), text)
	binary.BigEndian.PutUint32(content, uint32(len(content)-4))
	m.setBody(TextMessage, content)
}

// MapBody returns the entries of a MapMessage, or nil if it has none.
func (m *Message) MapBody() (map[string]any, error) {
	body, err := m.body(MapMessage)
	if err != nil {
		return nil, err
	}
	entries, err := decodeMap(body)
	if err != nil {
		return nil, fmt.Errorf("map body: %w", err)
	}
	return entries, nil
}

// SetMapBody makes m a MapMessage, with values as for [Message.SetProperties].
func (m *Message) SetMapBody(entries map[string]any) (err error) {
	var content []byte
	if len(entries) > 0 {
		if content, err = appendMap(nil, entries, 1); err != nil {
			return fmt.Errorf("map entry %w", err)
		}
	}
	m.setBody(MapMessage, content)
	return nil
}

// StreamBody returns the values of a StreamMessage.
func (m *Message) StreamBody() ([]any, error) {
	body, err := m.body(StreamMessage)
	if err != nil {
		return nil, err
	}
	var values []any
	c := cursor{data: body}
	for c.left() > 0 {
		values = append(values, c.materialize(c.value(1)))
	}
	if c.err != nil {
		return nil, fmt.Errorf("stream body: %w", c.err)
	}
	return values, nil
}

// SetStreamBody makes m a StreamMessage. It takes the same values as
// [Message.SetProperties], but no maps or lists.
func (m *Message) SetStreamBody(values []any) (err error) {
	var content []byte
	for i, value := range values {
		switch v := value.(type) {
		case map[string]any, []any:
			return fmt.Errorf("stream value %d: a stream cannot hold a map or a list", i)
		case string: // unlike a map's, these are read as modified UTF-8
			content = appendStringValue(content, appendMUTF8(nil, v))
		default:
			if content, err = appendValue(content, v, 1); err != nil {
				return fmt.Errorf("stream value %d: %w", i, err)
			}
		}
	}
	m.setBody(StreamMessage, content)
	return nil
}
