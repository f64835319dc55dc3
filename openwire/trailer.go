package openwire

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// A trailer is what another protocol keeps of a message beyond its JMS form. It lies behind the
// last of the MarshalledProperties, where no reader of properties looks, so that it
// is stored and bridged with them, and yet is shown to no application or selector:
//
//	count, properties | the protocol's letter, its data | trailerMark
const trailerMark = "\x00amqd"

// Trailer returns m's trailer, which is nil if it has none, and the encoded properties before it.
func Trailer(m *Message) (properties, trailer []byte) {
	data, marked := bytes.CutSuffix(m.MarshalledProperties, []byte(trailerMark))
	if marked {
		c := cursor{data: data}
		c.checkCollection(MapValue, 1)
		if c.err == nil && c.left() > 0 {
			return data[:c.pos:c.pos], data[c.pos:]
		}
	}
	return m.MarshalledProperties, nil
}

// SetTrailer gives m a copy of some encoded properties, and of a trailer that comes in parts.
func SetTrailer(m *Message, properties []byte, trailer ...[]byte) {
	if len(properties) == 0 {
		properties = []byte{0, 0, 0, 0}
	}
	size := len(properties) + len(trailerMark)
	for _, part := range trailer {
		size += len(part)
	}
	data := append(make([]byte, 0, size), properties...)
	for _, part := range trailer {
		data = append(data, part...)
	}
	m.MarshalledProperties = append(data, trailerMark...)
}

// DropTrailer leaves m with its properties alone.
func DropTrailer(m *Message) { m.MarshalledProperties, _ = Trailer(m) }

// AppendEntry adds an entry to encoded properties, or to the Content of a MapMessage,
// which may be empty at first. It takes the same values as [Message.SetProperties].
func AppendEntry(encoded []byte, name string, value any) ([]byte, error) {
	if len(encoded) == 0 {
		encoded = append(encoded, 0, 0, 0, 0)
	}
	longer, err := appendEntry(encoded, name, value, 1)
	if err != nil {
		return encoded, err
	}
	binary.BigEndian.PutUint32(longer, binary.BigEndian.Uint32(longer)+1)
	return longer, nil
}

// Entries lists encoded properties, or the body of a MapMessage, in their order. The names
// share memory with them. It fails if they cannot all be read.
func Entries(encoded []byte) (iter.Seq2[string, Value], error) {
	checked := cursor{data: encoded}
	if len(encoded) > 0 {
		checked.checkCollection(MapValue, 1)
	}
	return func(yield func(string, Value) bool) {
		c := cursor{data: encoded}
		for n := c.entries(); n > 0; n-- {
			if !yield(Value{data: c.shortBytes()}.Text(), c.value(1)) {
				return
			}
		}
	}, checked.err
}
