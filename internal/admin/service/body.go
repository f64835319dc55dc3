package service

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/amqd/amqd/openwire"
)

// WriteBody writes m's whole body: text as UTF-8, a map or a stream as JSON, a blob's URL, and any other
// kind as its bytes. Text and bytes are written as they are inflated, so that no size is too large.
func WriteBody(w io.Writer, m *openwire.Message) error {
	switch m.Kind {
	case openwire.MapMessage, openwire.StreamMessage, openwire.BlobMessage:
		var v Message
		if err := v.setBody(m, math.MaxInt); err != nil {
			return err
		}
		if url, ok := v.Body.(string); ok {
			_, err := io.WriteString(w, url)
			return err
		}
		return json.NewEncoder(w).Encode(v.Body)
	}
	if len(m.Content) == 0 {
		return nil
	}
	body, size, err := openBody(m)
	switch {
	case err != nil:
		return fmt.Errorf("the message's body cannot be read: %w", err)
	case m.Kind == openwire.TextMessage:
		return writeText(w, body, size)
	case size >= 0:
		_, err = io.CopyN(w, body, size)
	default: // hiding WriteTo keeps the writes small, and each has a time limit
		_, err = io.Copy(w, struct{ io.Reader }{body})
	}
	return err
}

// openBody returns m's content, inflated, and its size if that is stated and -1 if not.
func openBody(m *openwire.Message) (body io.Reader, size int64, err error) {
	body = bytes.NewReader(m.Content)
	stated := int32(-1)
	if m.Compressed && m.Kind == openwire.BytesMessage { // which Java pads before deflating
		err = binary.Read(body, binary.BigEndian, &stated)
	}
	if err == nil && m.Compressed {
		body, err = zlib.NewReader(body)
	}
	if err == nil && m.Kind == openwire.TextMessage {
		err = binary.Read(body, binary.BigEndian, &stated)
	}
	return body, int64(stated), err
}

// writeText turns Java's modified UTF-8 into UTF-8, a part at a time.
func writeText(w io.Writer, body io.Reader, size int64) error {
	const partBytes = 32 << 10
	source := bufio.NewReaderSize(body, partBytes)
	for left := size; left > 0; {
		part, err := source.Peek(int(min(left, partBytes)))
		if err != nil {
			return fmt.Errorf("the message's text is cut short: %w", err)
		}
		if int64(len(part)) < left {
			part = part[:lastCharacter(part)]
		}
		m := openwire.Message{Kind: openwire.TextMessage, Content: append(binary.BigEndian.AppendUint32(nil, uint32(len(part))), part...)}
		text, err := m.Text()
		if err != nil {
			return err
		}
		if _, err := io.WriteString(w, text); err != nil {
			return err
		}
		_, _ = source.Discard(len(part)) // it was peeked at
		left -= int64(len(part))
	}
	return nil
}

// lastCharacter returns where one of the last characters of a long part begins. It keeps a surrogate pair together.
func lastCharacter(part []byte) int {
	const longest = 6 // a pair
	for at := len(part) - 2; at > len(part)-2-longest; at-- {
		isLowSurrogate := part[at] == 0xED && part[at+1] >= 0xB0
		if utf8.RuneStart(part[at]) && !isLowSurrogate {
			return at
		}
	}
	return len(part)
}
