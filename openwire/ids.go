package openwire

import (
	"fmt"
	"strconv"
	"strings"
)

// ConnectionID names a connection. The client makes it up.
type ConnectionID string

func (id ConnectionID) String() string { return string(id) }

// BrokerID names a broker.
type BrokerID string

func (id BrokerID) String() string { return string(id) }

// SessionID names a session within its connection.
type SessionID struct {
	ConnectionID ConnectionID
	Value        int64
}

func (id SessionID) String() string { return joinID(id.ConnectionID, id.Value) }

// ConsumerID names a consumer within its session.
type ConsumerID struct {
	ConnectionID     ConnectionID
	SessionID, Value int64
}

func (id ConsumerID) String() string { return joinID(id.ConnectionID, id.SessionID, id.Value) }

// ProducerID names a producer within its session.
type ProducerID struct {
	ConnectionID     ConnectionID
	SessionID, Value int64
}

func (id ProducerID) String() string { return joinID(id.ConnectionID, id.SessionID, id.Value) }

// MessageID names a message. Compare two with [MessageID.Equal].
type MessageID struct {
	TextView           string // an id given by another protocol; lost before version 10
	ProducerID         ProducerID
	ProducerSequenceID int64
	BrokerSequenceID   int64 // 0 until a broker fills it in
}

// Equal reports whether both ids name one message: the same send of the same producer.
func (id MessageID) Equal(other MessageID) bool {
	return id.ProducerSequenceID == other.ProducerSequenceID && id.ProducerID == other.ProducerID
}

// String returns the JMSMessageID.
func (id MessageID) String() string {
	switch {
	case id.TextView == "":
		p := id.ProducerID
		return joinID(p.ConnectionID, p.SessionID, p.Value, id.ProducerSequenceID)
	case strings.HasPrefix(id.TextView, "ID:"):
		return id.TextView
	}
	return "ID:" + id.TextView
}

// A TransactionID is a [LocalTransactionID] or an [XATransactionID], and so may be a map key.
type TransactionID interface {
	DataStructure
	String() string
	isTransactionID()
}

// LocalTransactionID names a transaction within its connection.
type LocalTransactionID struct {
	ConnectionID ConnectionID
	Value        int64
}

func (id LocalTransactionID) String() string { return "TX:" + joinID(id.ConnectionID, id.Value) }

func (LocalTransactionID) isTransactionID() {}

// XATransactionID names a branch of a distributed transaction.
type XATransactionID struct {
	FormatID                  int32
	GlobalID, BranchQualifier string // raw bytes
}

// String returns the text that Classic shows. Different ids can share one.
func (id XATransactionID) String() string {
	return fmt.Sprintf("XID:[%d,globalId=%s,branchId=%s]", id.FormatID, javaHex(id.GlobalID), javaHex(id.BranchQualifier))
}

func (XATransactionID) isTransactionID() {}

// javaHex prints each byte sign-extended and unpadded.
func javaHex(raw string) []byte {
	var text []byte
	for i := range len(raw) {
		text = strconv.AppendUint(text, uint64(uint32(int8(raw[i]))), 16)
	}
	return text
}

func joinID(connection ConnectionID, numbers ...int64) string {
	text := append(make([]byte, 0, 128), connection...)
	for _, n := range numbers {
		text = strconv.AppendInt(append(text, ':'), n, 10)
	}
	return string(text)
}
