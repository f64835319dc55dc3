package openwire

import (
	"encoding/binary"
	"math"
)

// A fastWriter is the inverse of a fastReader.
type fastWriter struct {
	out     []byte
	flags   uint64 // the first is lowest
	count   uint   // of flags
	unusual bool
	c       *codec
}

// encodeFast leaves c as contents would, or else reports that v is not a usual frame.
func (c *codec) encodeFast(v DataStructure) bool {
	if !c.sent.nullSent {
		return false
	}
	w := fastWriter{out: c.out, c: c}
	switch v := v.(type) {
	case *MessageDispatch:
		w.dispatch(v)
	case *MessageAck:
		w.ack(v)
	case *Message:
		w.message(v)
	default:
		return false
	}
	if w.unusual {
		clear(c.payloads)
		c.payloads = c.payloads[:0]
		return false
	}
	c.out = w.out
	c.flags = binary.LittleEndian.AppendUint64(c.flags, w.flags)[:(w.count+7)/8]
	return true
}

func (w *fastWriter) ack(a *MessageAck) {
	w.header(a.Header)
	w.destination(a.Destination)
	w.transactionID(a.TransactionID)
	w.consumerID(a.ConsumerID)
	w.out = append(w.out, byte(a.AckType))
	w.messageID(&a.FirstMessageID)
	w.messageID(&a.LastMessageID)
	w.int32(a.MessageCount)
	w.absent(a.PoisonCause == nil)
}

func (w *fastWriter) dispatch(d *MessageDispatch) {
	w.header(d.Header)
	w.consumerID(d.ConsumerID)
	w.destination(d.Destination)
	w.flag(d.Message != nil)
	if d.Message != nil {
		w.out = append(w.out, byte(d.Message.wireType()))
		w.flag(false) // no embedded frame
		w.message(d.Message)
	}
	w.int32(d.RedeliveryCounter)
}

func (w *fastWriter) message(m *Message) {
	if m.Kind >= BlobMessage || m.DataStructure != nil || m.BrokerPath != nil || m.Cluster != nil {
		w.unusual = true
		return
	}
	w.header(m.Header)
	w.producerID(m.ProducerID)
	w.destination(m.Destination)
	w.transactionID(m.TransactionID)
	w.destination(m.OriginalDestination)
	w.messageID(&m.MessageID)
	w.transactionID(m.OriginalTransactionID)
	w.nullString(m.GroupID)
	w.int32(m.GroupSequence)
	w.nullString(m.CorrelationID)
	w.flag(m.Persistent)
	w.long(m.Expiration)
	w.out = append(w.out, m.Priority)
	w.nestedDestination(m.ReplyTo)
	w.long(m.Timestamp)
	w.nullString(m.Type)
	w.bytes(m.Content)
	w.bytes(m.MarshalledProperties)
	w.flag(false) // DataStructure
	w.consumerID(m.TargetConsumerID)
	w.flag(m.Compressed)
	w.int32(m.RedeliveryCounter)
	w.flag(false) // BrokerPath
	w.long(m.Arrival)
	w.nullString(m.UserID)
	w.flag(m.ReceivedByDFBridge)
	w.flag(m.Droppable)
	w.flag(false) // Cluster
	w.long(m.BrokerInTime)
	w.long(m.BrokerOutTime)
	w.flag(m.GroupFirstForConsumer)
}

func (w *fastWriter) flag(v bool) {
	w.flags |= uint64(bit(v)) << (w.count & 63)
	w.count++
}

// absent writes a field that a usual frame does not have.
func (w *fastWriter) absent(isAbsent bool) {
	w.unusual = w.unusual || !isAbsent
	w.count++
}

func (w *fastWriter) int32(v int32) { w.out = binary.BigEndian.AppendUint32(w.out, uint32(v)) }

func (w *fastWriter) header(h Header) {
	w.int32(h.CommandID)
	w.flag(h.ResponseRequired)
}

func (w *fastWriter) long(v int64) {
	var size uint64
	switch n := uint64(v); {
	case n == 0:
	case n <= math.MaxUint16:
		size = 0b10
		w.out = binary.BigEndian.AppendUint16(w.out, uint16(n))
	case n <= math.MaxUint32:
		size = 0b01
		w.out = binary.BigEndian.AppendUint32(w.out, uint32(n))
	default:
		size = 0b11
		w.out = binary.BigEndian.AppendUint64(w.out, n)
	}
	w.flags |= size << (w.count & 63)
	w.count += 2
}

func (w *fastWriter) bytes(v []byte) {
	w.flag(v != nil)
	if v != nil {
		w.int32(int32(len(v)))
		w.c.payloads = append(w.c.payloads, payload{len(w.out), v})
	}
}

func (w *fastWriter) nullString(v NullString) {
	w.flag(v.Valid)
	if v.Valid {
		w.characters(v.String)
	}
}

func (w *fastWriter) characters(s string) {
	if len(s) > math.MaxInt16 || !isPlain(s) {
		w.unusual = true
		return
	}
	w.flag(true) // "all ASCII"
	w.out = append(binary.BigEndian.AppendUint16(w.out, uint16(len(s))), s...)
}

func (w *fastWriter) nestedDestination(d Destination) {
	w.flag(!d.IsZero())
	if d.IsZero() {
		return
	}
	w.unusual = w.unusual || !d.Kind.valid()
	w.out = append(w.out, byte(d.wireType()))
	w.nullString(NullString{String: d.Name, Valid: d.Name != ""})
}

// slot refers to a value that the peer has in its cache.
func (w *fastWriter) slot(slot int) {
	w.absent(slot != noSlot)
	w.out = binary.BigEndian.AppendUint16(w.out, uint16(slot))
}

func (w *fastWriter) destination(d Destination) {
	if d.IsZero() {
		w.slot(nullSlot)
	} else {
		w.slot(w.c.sent.lookup(&atom{kind: d.wireType(), name: d.Name}))
	}
}

func (w *fastWriter) id(t wireType, name ConnectionID, session, number int64) {
	if name == "" && session == 0 && number == 0 {
		w.slot(nullSlot)
	} else {
		w.slot(w.c.sent.lookup(&atom{kind: t, name: string(name), session: session, number: number}))
	}
}

func (w *fastWriter) producerID(id ProducerID) {
	w.id(typeProducerID, id.ConnectionID, id.SessionID, id.Value)
}

func (w *fastWriter) consumerID(id ConsumerID) {
	w.id(typeConsumerID, id.ConnectionID, id.SessionID, id.Value)
}

func (w *fastWriter) transactionID(id TransactionID) {
	switch id.(type) {
	case nil:
		w.slot(nullSlot)
	case LocalTransactionID, XATransactionID:
		w.slot(w.c.sent.lookup(new(w.c.atomOf(id))))
	default:
		w.unusual = true
	}
}

func (w *fastWriter) messageID(id *MessageID) {
	isNull := *id == MessageID{}
	w.flag(!isNull)
	if isNull {
		return
	}
	w.out = append(w.out, byte(typeMessageID))
	w.absent(id.TextView == "")
	w.producerID(id.ProducerID)
	w.long(id.ProducerSequenceID)
	w.long(id.BrokerSequenceID)
}
