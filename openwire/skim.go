package openwire

import "fmt"

// SkimMessage is [DecodeMessage] for those who look at many messages and keep none. It sets the
// MessageID, CorrelationID, Timestamp, Type and MarshalledProperties of m, and no other field.
// They share the memory of data. What follows the properties is not checked.
func SkimMessage(m *Message, data []byte) error {
	s := skimmer{cursor: cursor{data: data}}
	if t := wireType(s.u8()); t < typeMessage || t > typeBlobMessage {
		return fmt.Errorf("%w: type %d is not a message", ErrMalformed, t)
	}
	s.readFlags()
	s.u32()    // CommandID
	s.flag()   // ResponseRequired
	s.skipID() // ProducerID
	s.skipID() // Destination
	s.skipID() // TransactionID
	s.skipID() // OriginalDestination
	m.MessageID = s.messageID()
	s.skipID() // OriginalTransactionID
	s.text()   // GroupID
	s.u32()    // GroupSequence
	m.CorrelationID = s.nullString()
	s.flag()   // Persistent
	s.long()   // Expiration
	s.u8()     // Priority
	s.skipID() // ReplyTo
	m.Timestamp = s.long()
	m.Type = s.nullString()
	s.bytes() // Content
	m.MarshalledProperties = s.bytes()
	if s.err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, s.err)
	}
	return nil
}

// A skimmer reads storedFormat alone, which never changes.
type skimmer struct {
	cursor
	flags   []byte
	flagPos int
}

func (s *skimmer) readFlags() {
	size := int(s.u8())
	switch size {
	case 0xc0:
		size = int(s.u8())
	case 0x80:
		size = int(s.u16())
	}
	s.flags = s.take(size)
}

func (s *skimmer) flag() bool {
	index, shift := s.flagPos>>3, s.flagPos&7
	s.flagPos++
	if index >= len(s.flags) {
		s.fail(errNoFlags)
		return false
	}
	return s.flags[index]>>shift&1 != 0
}

func (s *skimmer) long() int64 {
	switch high, low := s.flag(), s.flag(); {
	case high && low:
		return int64(s.u64())
	case high:
		return int64(s.u32())
	case low:
		return int64(s.u16())
	}
	return 0
}

func (s *skimmer) bytes() []byte {
	if present := s.flag(); !present {
		return nil
	}
	return s.longBytes()
}

// text returns a string as it is encoded, or nil for null.
func (s *skimmer) text() []byte {
	if present := s.flag(); !present {
		return nil
	}
	s.flag() // "all ASCII"
	return s.shortBytes()
}

func (s *skimmer) nullString() NullString {
	text := s.text()
	if text == nil {
		return NullString{}
	}
	return NewString(Value{data: text}.Text())
}

// open reads the start of a nested object, and returns its type.
func (s *skimmer) open() wireType {
	if present := s.flag(); !present {
		return typeNull
	}
	return wireType(s.u8())
}

// skipID passes over a destination, or the id of a producer or a transaction.
func (s *skimmer) skipID() {
	switch s.open() {
	case typeNull:
	case typeProducerID:
		s.text()
		s.long()
		s.long()
	case typeLocalTransactionID:
		s.long()
		if connection := s.open(); connection != typeNull {
			s.text()
		}
	case typeXATransactionID:
		s.u32()
		s.bytes()
		s.bytes()
	default:
		s.text()
	}
}

func (s *skimmer) messageID() (id MessageID) {
	if t := s.open(); t == typeNull {
		return id
	}
	id.TextView = s.nullString().String
	if t := s.open(); t != typeNull {
		id.ProducerID.ConnectionID = ConnectionID(s.nullString().String)
		id.ProducerID.Value = s.long()
		id.ProducerID.SessionID = s.long()
	}
	id.ProducerSequenceID = s.long()
	id.BrokerSequenceID = s.long()
	return id
}
