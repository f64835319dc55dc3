package openwire

// A DataStructure is any value that OpenWire can carry. Ids and destinations
// implement it as values, everything else as pointers.
type DataStructure interface {
	wireType() wireType
}

// A Command is a DataStructure that peers send as a frame of its own.
type Command interface {
	DataStructure
	Head() *Header
}

// Header starts every command.
type Header struct {
	CommandID        int32
	ResponseRequired bool // the sender waits for a response whose CorrelationID is CommandID
}

// Head returns h, which makes each struct that embeds a Header a [Command].
func (h *Header) Head() *Header { return h }

// NullString is a string that may be null.
type NullString struct {
	String string
	Valid  bool // false for null
}

// NewString returns s as a NullString that is not null.
func NewString(s string) NullString { return NullString{String: s, Valid: true} }

// wireType is the byte that names a type on the wire.
type wireType uint8

const (
	typeNull                        wireType = 0
	typeWireFormatInfo              wireType = 1
	typeBrokerInfo                  wireType = 2
	typeConnectionInfo              wireType = 3
	typeSessionInfo                 wireType = 4
	typeConsumerInfo                wireType = 5
	typeProducerInfo                wireType = 6
	typeTransactionInfo             wireType = 7
	typeDestinationInfo             wireType = 8
	typeRemoveSubscriptionInfo      wireType = 9
	typeKeepAliveInfo               wireType = 10
	typeShutdownInfo                wireType = 11
	typeRemoveInfo                  wireType = 12
	typeControlCommand              wireType = 14
	typeFlushCommand                wireType = 15
	typeConnectionError             wireType = 16
	typeConsumerControl             wireType = 17
	typeConnectionControl           wireType = 18
	typeProducerAck                 wireType = 19
	typeMessagePull                 wireType = 20
	typeMessageDispatch             wireType = 21
	typeMessageAck                  wireType = 22
	typeMessage                     wireType = 23 // plus the MessageKind
	typeBlobMessage                 wireType = 29
	typeResponse                    wireType = 30
	typeExceptionResponse           wireType = 31
	typeDataResponse                wireType = 32
	typeDataArrayResponse           wireType = 33
	typeIntegerResponse             wireType = 34
	typeDiscoveryEvent              wireType = 40
	typeJournalTopicAck             wireType = 50
	typeJournalQueueAck             wireType = 52
	typeJournalTrace                wireType = 53
	typeJournalTransaction          wireType = 54
	typeSubscriptionInfo            wireType = 55
	typePartialCommand              wireType = 60
	typeLastPartialCommand          wireType = 61
	typeReplayCommand               wireType = 65
	typeMessageDispatchNotification wireType = 90
	typeNetworkBridgeFilter         wireType = 91
	typeBrokerSubscriptionInfo      wireType = 92
	typeQueue                       wireType = 100 // the other kinds follow in order
	typeTempTopic                   wireType = 103
	typeMessageID                   wireType = 110
	typeLocalTransactionID          wireType = 111
	typeXATransactionID             wireType = 112
	typeConnectionID                wireType = 120
	typeSessionID                   wireType = 121
	typeConsumerID                  wireType = 122
	typeProducerID                  wireType = 123
	typeBrokerID                    wireType = 124
	typeInvalid                     wireType = 255
)

// since returns the first protocol version that has the type.
func (t wireType) since() int {
	switch t {
	case typeMessagePull:
		return 2
	case typeProducerAck, typeBlobMessage:
		return 3
	case typeBrokerSubscriptionInfo:
		return 12
	}
	return 1
}

func (t wireType) isMessage() bool { return t >= typeMessage && t <= typeBlobMessage }

// marshalAware reports whether the type has an extra flag when it is nested and tight.
func (t wireType) marshalAware() bool { return t.isMessage() || t == typeWireFormatInfo }

func (t wireType) isAtom() bool {
	return t >= typeQueue && t <= typeTempTopic ||
		t == typeLocalTransactionID || t == typeXATransactionID ||
		t >= typeConnectionID && t <= typeBrokerID
}

func (t wireType) nullOrIn(first, last wireType) bool {
	return t == typeNull || t >= first && t <= last
}

// newStructure returns an empty value of type t, or nil if t is not a structure.
func newStructure(t wireType) DataStructure {
	if t.isMessage() {
		return &Message{Kind: MessageKind(t - typeMessage)}
	}
	switch t {
	case typeWireFormatInfo:
		return new(WireFormatInfo)
	case typeBrokerInfo:
		return new(BrokerInfo)
	case typeConnectionInfo:
		return new(ConnectionInfo)
	case typeSessionInfo:
		return new(SessionInfo)
	case typeConsumerInfo:
		return new(ConsumerInfo)
	case typeProducerInfo:
		return new(ProducerInfo)
	case typeTransactionInfo:
		return new(TransactionInfo)
	case typeDestinationInfo:
		return new(DestinationInfo)
	case typeRemoveSubscriptionInfo:
		return new(RemoveSubscriptionInfo)
	case typeKeepAliveInfo:
		return new(KeepAliveInfo)
	case typeShutdownInfo:
		return new(ShutdownInfo)
	case typeRemoveInfo:
		return new(RemoveInfo)
	case typeControlCommand:
		return new(ControlCommand)
	case typeFlushCommand:
		return new(FlushCommand)
	case typeConnectionError:
		return new(ConnectionError)
	case typeConsumerControl:
		return new(ConsumerControl)
	case typeConnectionControl:
		return new(ConnectionControl)
	case typeProducerAck:
		return new(ProducerAck)
	case typeMessagePull:
		return new(MessagePull)
	case typeMessageDispatch:
		return new(MessageDispatch)
	case typeMessageAck:
		return new(MessageAck)
	case typeResponse:
		return new(Response)
	case typeExceptionResponse:
		return new(ExceptionResponse)
	case typeDataResponse:
		return new(DataResponse)
	case typeDataArrayResponse:
		return new(DataArrayResponse)
	case typeIntegerResponse:
		return new(IntegerResponse)
	case typeDiscoveryEvent:
		return new(DiscoveryEvent)
	case typeJournalTopicAck:
		return new(JournalTopicAck)
	case typeJournalQueueAck:
		return new(JournalQueueAck)
	case typeJournalTrace:
		return new(JournalTrace)
	case typeJournalTransaction:
		return new(JournalTransaction)
	case typeSubscriptionInfo:
		return new(SubscriptionInfo)
	case typePartialCommand:
		return new(PartialCommand)
	case typeLastPartialCommand:
		return new(LastPartialCommand)
	case typeReplayCommand:
		return new(ReplayCommand)
	case typeMessageDispatchNotification:
		return new(MessageDispatchNotification)
	case typeNetworkBridgeFilter:
		return new(NetworkBridgeFilter)
	case typeBrokerSubscriptionInfo:
		return new(BrokerSubscriptionInfo)
	}
	return nil
}

func (m *Message) wireType() wireType {
	if m.Kind > BlobMessage {
		return typeInvalid
	}
	return typeMessage + wireType(m.Kind)
}

func (d Destination) wireType() wireType {
	if !d.Kind.valid() {
		return typeInvalid
	}
	return typeQueue + wireType(d.Kind-KindQueue)
}

func (MessageID) wireType() wireType          { return typeMessageID }
func (LocalTransactionID) wireType() wireType { return typeLocalTransactionID }
func (XATransactionID) wireType() wireType    { return typeXATransactionID }
func (ConnectionID) wireType() wireType       { return typeConnectionID }
func (SessionID) wireType() wireType          { return typeSessionID }
func (ConsumerID) wireType() wireType         { return typeConsumerID }
func (ProducerID) wireType() wireType         { return typeProducerID }
func (BrokerID) wireType() wireType           { return typeBrokerID }

func (*WireFormatInfo) wireType() wireType              { return typeWireFormatInfo }
func (*BrokerInfo) wireType() wireType                  { return typeBrokerInfo }
func (*ConnectionInfo) wireType() wireType              { return typeConnectionInfo }
func (*SessionInfo) wireType() wireType                 { return typeSessionInfo }
func (*ConsumerInfo) wireType() wireType                { return typeConsumerInfo }
func (*ProducerInfo) wireType() wireType                { return typeProducerInfo }
func (*TransactionInfo) wireType() wireType             { return typeTransactionInfo }
func (*DestinationInfo) wireType() wireType             { return typeDestinationInfo }
func (*RemoveSubscriptionInfo) wireType() wireType      { return typeRemoveSubscriptionInfo }
func (*KeepAliveInfo) wireType() wireType               { return typeKeepAliveInfo }
func (*ShutdownInfo) wireType() wireType                { return typeShutdownInfo }
func (*RemoveInfo) wireType() wireType                  { return typeRemoveInfo }
func (*ControlCommand) wireType() wireType              { return typeControlCommand }
func (*FlushCommand) wireType() wireType                { return typeFlushCommand }
func (*ConnectionError) wireType() wireType             { return typeConnectionError }
func (*ConsumerControl) wireType() wireType             { return typeConsumerControl }
func (*ConnectionControl) wireType() wireType           { return typeConnectionControl }
func (*ProducerAck) wireType() wireType                 { return typeProducerAck }
func (*MessagePull) wireType() wireType                 { return typeMessagePull }
func (*MessageDispatch) wireType() wireType             { return typeMessageDispatch }
func (*MessageAck) wireType() wireType                  { return typeMessageAck }
func (*Response) wireType() wireType                    { return typeResponse }
func (*ExceptionResponse) wireType() wireType           { return typeExceptionResponse }
func (*DataResponse) wireType() wireType                { return typeDataResponse }
func (*DataArrayResponse) wireType() wireType           { return typeDataArrayResponse }
func (*IntegerResponse) wireType() wireType             { return typeIntegerResponse }
func (*DiscoveryEvent) wireType() wireType              { return typeDiscoveryEvent }
func (*JournalTopicAck) wireType() wireType             { return typeJournalTopicAck }
func (*JournalQueueAck) wireType() wireType             { return typeJournalQueueAck }
func (*JournalTrace) wireType() wireType                { return typeJournalTrace }
func (*JournalTransaction) wireType() wireType          { return typeJournalTransaction }
func (*SubscriptionInfo) wireType() wireType            { return typeSubscriptionInfo }
func (*PartialCommand) wireType() wireType              { return typePartialCommand }
func (*LastPartialCommand) wireType() wireType          { return typeLastPartialCommand }
func (*ReplayCommand) wireType() wireType               { return typeReplayCommand }
func (*MessageDispatchNotification) wireType() wireType { return typeMessageDispatchNotification }
func (*NetworkBridgeFilter) wireType() wireType         { return typeNetworkBridgeFilter }
func (*BrokerSubscriptionInfo) wireType() wireType      { return typeBrokerSubscriptionInfo }
