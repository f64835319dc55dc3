package mapping

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
)

// A JMS id is a string, so one of these says what type an AMQP id has. They are Classic's.
const (
	uuidPrefix   = "AMQP_UUID:"
	ulongPrefix  = "AMQP_ULONG:"
	binaryPrefix = "AMQP_BINARY:"
	stringPrefix = "AMQP_STRING:" // for a string that begins with one of the four
)

// idText returns a message-id or a correlation-id as JMS has it.
func idText(id wire.Value) (text string, ok bool) {
	switch id.Kind() {
	case wire.UUID:
		return uuidPrefix + uuidText(id.Data()), true
	case wire.Ulong:
		return ulongPrefix + strconv.FormatUint(id.Uint(), 10), true
	case wire.Binary:
		return fmt.Sprintf("%s%X", binaryPrefix, id.Data()), true
	case wire.String:
		if prefix, _ := cutIDPrefix(id.Text()); prefix != "" {
			return stringPrefix + id.Text(), true
		}
		return strings.Clone(id.Text()), true
	}
	return "", false
}

func uuidText(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func cutIDPrefix(text string) (prefix, rest string) {
	for _, prefix := range [...]string{uuidPrefix, ulongPrefix, binaryPrefix, stringPrefix} {
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			return prefix, rest
		}
	}
	return "", text
}

// buildID reverses idText. An id that is not what its prefix says stays a string.
func buildID(b *wire.Builder, text string) {
	switch prefix, rest := cutIDPrefix(text); prefix {
	case uuidPrefix:
		if id, err := hex.DecodeString(strings.ReplaceAll(rest, "-", "")); err == nil && len(id) == 16 {
			b.UUID([16]byte(id))
			return
		}
	case ulongPrefix:
		if id, err := strconv.ParseUint(rest, 10, 64); err == nil {
			b.Ulong(id)
			return
		}
	case binaryPrefix:
		if id, err := hex.DecodeString(rest); err == nil {
			b.Binary(id)
			return
		}
	case stringPrefix:
		text = rest
	}
	buildString(b, text)
}
