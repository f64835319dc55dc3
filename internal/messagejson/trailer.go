package messagejson

import (
	"bufio"
	"fmt"
	"hash/crc32"

	"github.com/amqd/amqd/openwire"
)

// A message that came by AMQP or MQTT has a trailer, which that protocol's consumers are given in
// place of the JMS form. It would hide an edit from them, so it is kept only if there has been none.

func (e *encoder) trailer(m *openwire.Message) {
	if _, trailer := openwire.Trailer(m); trailer != nil {
		e.object("as_sent", func(e *encoder) {
			e.textField("checksum", checksum(m))
			e.name("data")
			e.base64(trailer)
		})
	}
}

// trailer comes after all other fields.
func (f *fields) trailer(m *openwire.Message) {
	var sum string
	var data []byte
	read(f, "as_sent", &data, func(value raw) (data []byte, _ error) {
		f := readFields(value)
		read(f, "checksum", &sum, parseText)
		read(f, "data", &data, parseBytes)
		return data, f.done()
	})
	if len(data) > 0 && f.err == nil && sum == checksum(m) {
		openwire.SetTrailer(m, m.MarshalledProperties, data)
	}
}

// checksum covers all that a trailer may say too. It leaves out what the broker itself may change.
func checksum(m *openwire.Message) string {
	covered := &openwire.Message{
		MessageID: m.MessageID, ProducerID: m.ProducerID, ReplyTo: m.ReplyTo, CorrelationID: m.CorrelationID, Type: m.Type,
		GroupID: m.GroupID, GroupSequence: m.GroupSequence, Timestamp: m.Timestamp, Priority: m.Priority,
		Kind: m.Kind, Content: m.Content, Compressed: m.Compressed, Blob: m.Blob,
	}
	covered.MarshalledProperties, _ = openwire.Trailer(m)
	hash := crc32.NewIEEE()
	w := bufio.NewWriterSize(hash, 512)
	_ = Write(w, Record{Message: covered}) // a hash takes everything
	_ = w.Flush()
	return fmt.Sprintf("%08x", hash.Sum32())
}
