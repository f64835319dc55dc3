package openwire

import "errors"

// Nearly every frame on a busy connection is a message, a dispatch or an ack, in the format that current
// clients agree on, with ids that the marshal cache holds already. The fast paths are straight-line
// code for just those frames. They change no cache, so that they can give up at any field and
// leave the frame to the codec, which alone reports errors. Tests check that both ways agree.

// errUnusual ends a fast path.
var errUnusual = errors.New("the frame needs the general codec")

// maxFastFlagBytes is the longest flag block that fits in a word together with an end mark.
const maxFastFlagBytes = 7

func (f *Format) hasFastPath() bool { return f.Tight && f.Cache && f.Version >= 10 }

type fastReader struct {
	cursor
	flags uint64 // the next is lowest, and a 1 marks their end
	c     *codec
}

// decodeFast returns nil unless frame is a usual one. An ack is decoded into reused, if that is not nil.
func (c *codec) decodeFast(frame []byte, reused *MessageAck) DataStructure {
	r := fastReader{cursor: cursor{data: frame}, c: c}
	var v DataStructure
	switch t := wireType(r.u8()); {
	case t == typeMessageAck:
		if reused == nil {
			reused = new(MessageAck)
		}
		r.readFlags()
		r.ack(reused)
		v = reused
	case t == typeMessageDispatch:
		r.readFlags()
		v = r.dispatch()
	case t.isMessage():
		r.readFlags()
		v = r.message(t)
	default:
		return nil
	}
	if r.err != nil || r.left() > 0 || r.flags == 0 {
		return nil
	}
	return v
}

func (r *fastReader) ack(a *MessageAck) {
	r.header(&a.Header)
	a.Destination = r.destination()
	a.TransactionID = r.transactionID()
	a.ConsumerID = r.consumerID()
	a.AckType = AckType(r.u8())
	r.messageID(&a.FirstMessageID)
	r.messageID(&a.LastMessageID)
	a.MessageCount = int32(r.u32())
	r.absent()
	a.PoisonCause = nil
}

func (r *fastReader) dispatch() *MessageDispatch {
	d := new(MessageDispatch)
	r.header(&d.Header)
	d.ConsumerID = r.consumerID()
	d.Destination = r.destination()
	if r.flag() {
		t := wireType(r.u8())
		r.absent() // an embedded frame
		d.Message = r.message(t)
	}
	d.RedeliveryCounter = int32(r.u32())
	return d
}

func (r *fastReader) message(t wireType) *Message {
	if !t.isMessage() || t == typeBlobMessage {
		r.fail(errUnusual)
		return nil
	}
	m := &Message{Kind: MessageKind(t - typeMessage)}
	r.header(&m.Header)
	m.ProducerID = r.producerID()
	m.Destination = r.destination()
	m.TransactionID = r.transactionID()
	m.OriginalDestination = r.destination()
	r.messageID(&m.MessageID)
	m.OriginalTransactionID = r.transactionID()
	r.nullString(&m.GroupID, recurring)
	m.GroupSequence = int32(r.u32())
	r.nullString(&m.CorrelationID, unique)
	m.Persistent = r.flag()
	m.Expiration = r.long()
	m.Priority = clampPriority(r.u8())
	if r.flag() {
		m.ReplyTo = r.nestedDestination()
	}
	m.Timestamp = r.long()
	r.nullString(&m.Type, recurring)
	content, properties := r.bytes(), r.bytes()
	r.absent() // DataStructure
	m.TargetConsumerID = r.consumerID()
	m.Compressed = r.flag()
	m.RedeliveryCounter = int32(r.u32())
	r.absent() // BrokerPath
	m.Arrival = r.long()
	r.nullString(&m.UserID, recurring)
	m.ReceivedByDFBridge = r.flag()
	m.Droppable = r.flag()
	r.absent() // Cluster
	m.BrokerInTime = r.long()
	m.BrokerOutTime = r.long()
	m.GroupFirstForConsumer = r.flag()
	if r.err == nil {
		m.Content, m.MarshalledProperties = r.c.keepPair(content, properties, len(r.data))
	}
	return m
}

func (r *fastReader) readFlags() {
	size := int(r.u8())
	if size > maxFastFlagBytes || size > r.left() {
		r.fail(errUnusual)
		return
	}
	r.flags = 1 << (8 * size)
	for i, b := range r.take(size) {
		r.flags |= uint64(b) << (8 * i)
	}
}

func (r *fastReader) flag() bool {
	set := r.flags&1 != 0
	r.flags >>= 1
	return set
}

// absent passes over a field that a usual frame does not have.
func (r *fastReader) absent() {
	if r.flag() {
		r.fail(errUnusual)
	}
}

func (r *fastReader) header(h *Header) {
	h.CommandID = int32(r.u32())
	h.ResponseRequired = r.flag()
}

func (r *fastReader) long() int64 {
	size := r.flags & 3
	r.flags >>= 2
	switch size {
	case 0b00:
		return 0
	case 0b10:
		return int64(r.u16())
	case 0b01:
		return int64(r.u32())
	}
	return int64(r.u64())
}

func (r *fastReader) bytes() []byte {
	if !r.flag() {
		return nil
	}
	return r.longBytes()
}

func (r *fastReader) nullString(v *NullString, recurs recurrence) {
	if r.flag() {
		r.flag() // "all ASCII"
		*v = NewString(r.c.readString(&r.cursor, recurs))
	}
}

func (r *fastReader) nestedDestination() Destination {
	a := atom{kind: wireType(r.u8())}
	var name NullString
	r.nullString(&name, recurring)
	if a.kind < typeQueue || a.kind > typeTempTopic {
		r.fail(errUnusual)
	}
	a.name = normalizeName(name.String)
	return a.destination()
}

var nullAtom atom

// cached returns what the slot that comes next holds: null, or an atom of a type from first to last.
func (r *fastReader) cached(first, last wireType) *atom {
	isNew := r.flag()
	a := r.c.received.at(int(int16(r.u16())))
	if isNew || a == nil || !a.kind.nullOrIn(first, last) {
		r.fail(errUnusual)
		return &nullAtom
	}
	return a
}

func (r *fastReader) destination() Destination {
	if a := r.cached(typeQueue, typeTempTopic); a.kind != typeNull {
		return a.destination()
	}
	return Destination{}
}

func (r *fastReader) producerID() ProducerID {
	a := r.cached(typeProducerID, typeProducerID)
	return ProducerID{ConnectionID(a.name), a.session, a.number}
}

func (r *fastReader) consumerID() ConsumerID {
	a := r.cached(typeConsumerID, typeConsumerID)
	return ConsumerID{ConnectionID(a.name), a.session, a.number}
}

func (r *fastReader) transactionID() TransactionID {
	if a := r.cached(typeLocalTransactionID, typeXATransactionID); a.kind != typeNull {
		return r.c.transactions.get(a, r.c)
	}
	return nil
}

func (r *fastReader) messageID(id *MessageID) {
	if !r.flag() {
		*id = MessageID{}
		return
	}
	if t := wireType(r.u8()); t != typeMessageID {
		r.fail(errUnusual)
	}
	r.absent()
	id.TextView = ""
	id.ProducerID = r.producerID()
	id.ProducerSequenceID = r.long()
	id.BrokerSequenceID = r.long()
}
