package openwire

import (
	"bytes"
	"testing"
	"unsafe"
)

func typicalMessage() *Message {
	producer := ProducerID{"ID:producer-40001-1700000000000-1:1", 1, 1}
	m := &Message{
		Kind: BytesMessage, ProducerID: producer, MessageID: MessageID{"", producer, 70_000, 900_000},
		TransactionID: LocalTransactionID{producer.ConnectionID, 5}, Destination: Queue("orders.eu"),
		Type: NewString("order"), Persistent: true, Priority: 4, Timestamp: 1700000000000, Content: make([]byte, 1024),
	}
	m.MarshalledProperties = must(appendMap(nil, map[string]any{"count": 3, "key": "val", "region": "eu"}, 1))
	return m
}

func typicalDispatch() *MessageDispatch {
	m := typicalMessage()
	return &MessageDispatch{ConsumerID: ConsumerID{"ID:consumer-40002-1700000000000-1:1", 1, 1}, Destination: m.Destination, Message: m}
}

func typicalAck() *MessageAck {
	d := typicalDispatch()
	return &MessageAck{
		ConsumerID: d.ConsumerID, Destination: d.Destination, AckType: AckStandard,
		FirstMessageID: d.Message.MessageID, LastMessageID: d.Message.MessageID, MessageCount: 1,
	}
}

// hotPath is one step that a broker takes for every message, and the allocations it may cost.
type hotPath struct {
	name   string
	allocs float64
	run    func()
}

func hotPaths() []hotPath {
	m := typicalMessage()
	paths := []hotPath{
		{"lookup", 0, func() { v, _ := m.Lookup("region"); _ = v.Text() }},
		{"validate", 0, func() { _ = m.Validate() }},
	}
	for _, format := range []struct {
		name string
		Format
	}{{"default", DefaultFormat()}, {"uncached", tight}, {"loose", loose}} {
		for _, c := range []struct {
			name    string
			command Command
			allocs  float64
		}{{"message", m, 2}, {"dispatch", typicalDispatch(), 3}, {"ack", typicalAck(), 1}} {
			e, d := NewEncoder(format.Format), newDecoder(format.Format)
			buffer := must(e.Append(nil, c.command))
			must(d.Decode(buffer[sizePrefix:]))
			frame := must(e.Append(nil, c.command))[sizePrefix:]
			paths = append(paths,
				hotPath{"encode/" + c.name + "/" + format.name, 0, func() { must(e.Append(buffer[:0], c.command)) }},
				hotPath{"decode/" + c.name + "/" + format.name, c.allocs, func() { must(d.Decode(frame)) }})
		}
	}
	frame, stream := must(NewEncoder(tight).Append(nil, typicalAck())), new(bytes.Reader)
	r := readerOf(tight, stream)
	r.ReuseAcks()
	return append(paths, hotPath{"read/reused-ack", 0, func() { stream.Reset(frame); must(r.Read()) }})
}

func TestAllocations(t *testing.T) {
	for _, path := range hotPaths() {
		if got := testing.AllocsPerRun(100, path.run); got > path.allocs {
			t.Errorf("%s allocates %v times, want at most %v", path.name, got, path.allocs)
		}
	}
	if size := unsafe.Sizeof(Message{}); size > 512 {
		t.Errorf("a Message takes %d bytes, which is in the next size class", size)
	}
}

func BenchmarkCodec(b *testing.B) {
	m := typicalMessage()
	stored, buffer := must(AppendMessage(nil, m)), make([]byte, 0, 2048)
	for _, path := range append(hotPaths(),
		hotPath{name: "encode/message/stored", run: func() { must(AppendMessage(buffer, m)) }},
		hotPath{name: "decode/message/stored", run: func() { must(DecodeMessage(stored)) }},
	) {
		b.Run(path.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				path.run()
			}
		})
	}
}
