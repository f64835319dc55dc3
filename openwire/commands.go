package openwire

// BrokerInfo introduces a broker to a client or to another broker.
type BrokerInfo struct {
	Header
	BrokerID                   BrokerID
	BrokerURL                  string
	PeerBrokerInfos            []*BrokerInfo
	BrokerName                 string
	SlaveBroker                bool
	MasterBroker               bool
	FaultTolerantConfiguration bool
	DuplexConnection           bool
	NetworkConnection          bool
	ConnectionID               int64
	BrokerUploadURL            string
	NetworkProperties          string
}

// ConnectionInfo opens a connection.
type ConnectionInfo struct {
	Header
	ConnectionID          ConnectionID
	ClientID              string
	Password              string
	UserName              string
	BrokerPath            []BrokerID
	BrokerMasterConnector bool
	Manageable            bool
	ClientMaster          bool
	FaultTolerant         bool
	FailoverReconnect     bool
	ClientIP              string
}

// SessionInfo opens a session.
type SessionInfo struct {
	Header
	SessionID SessionID
}

// ConsumerInfo opens a consumer or a browser.
type ConsumerInfo struct {
	Header
	ConsumerID                 ConsumerID
	Browser                    bool
	Destination                Destination
	PrefetchSize               int32
	MaximumPendingMessageLimit int32
	DispatchAsync              bool
	Selector                   string
	ClientID                   string
	SubscriptionName           string // set for a durable subscription
	NoLocal                    bool
	Exclusive                  bool
	Retroactive                bool
	Priority                   int8
	BrokerPath                 []BrokerID
	AdditionalPredicate        *NetworkBridgeFilter
	NetworkSubscription        bool
	OptimizedAcknowledge       bool
	NoRangeAcks                bool
	NetworkConsumerPath        []ConsumerID
}

// ProducerInfo opens a producer.
type ProducerInfo struct {
	Header
	ProducerID    ProducerID
	Destination   Destination // zero if each message names its own
	BrokerPath    []BrokerID
	DispatchAsync bool
	WindowSize    int32 // bytes; if positive, each async send is owed a ProducerAck
}

// TransactionType is the step that a [TransactionInfo] takes.
type TransactionType uint8

// The steps of a transaction. Local ones use only TxBegin, TxCommitOnePhase and TxRollback.
const (
	TxBegin TransactionType = iota
	TxPrepare
	TxCommitOnePhase
	TxCommitTwoPhase
	TxRollback
	TxRecover
	TxForget
	TxEnd
)

// TransactionInfo begins, prepares or completes a transaction.
type TransactionInfo struct {
	Header
	ConnectionID  ConnectionID
	TransactionID TransactionID
	Type          TransactionType
}

// DestinationOperation is what a [DestinationInfo] does.
type DestinationOperation uint8

// The operations on a destination.
const (
	DestinationAdd DestinationOperation = iota
	DestinationRemove
)

// DestinationInfo creates or deletes a destination.
type DestinationInfo struct {
	Header
	ConnectionID  ConnectionID
	Destination   Destination
	OperationType DestinationOperation
	Timeout       int64
	BrokerPath    []BrokerID
}

// RemoveSubscriptionInfo deletes a durable subscription.
type RemoveSubscriptionInfo struct {
	Header
	ConnectionID     ConnectionID
	SubscriptionName string
	ClientID         string
}

// KeepAliveInfo shows that an idle peer is alive. If it requires a response,
// that is another KeepAliveInfo.
type KeepAliveInfo struct{ Header }

// ShutdownInfo is the last command before an orderly close.
type ShutdownInfo struct{ Header }

// RemoveInfo closes a connection, session, producer or consumer, and all within it.
type RemoveInfo struct {
	Header
	ObjectID DataStructure // a ConnectionID, SessionID, ProducerID or ConsumerID

	// LastDeliveredSequenceID is the BrokerSequenceID of the last message that the
	// application saw: -1 for none, -2 for unknown (so always before version 5).
	LastDeliveredSequenceID int64
}

// ControlCommand is obsolete. Never send one: it can end an old client's JVM.
type ControlCommand struct {
	Header
	Command string
}

// FlushCommand asks for nothing but its response.
type FlushCommand struct{ Header }

// ConnectionError reports a failure that no command is waiting to hear of.
type ConnectionError struct {
	Header
	Exception    *Throwable
	ConnectionID ConnectionID
}

// ConsumerControl closes a consumer or changes its prefetch.
type ConsumerControl struct {
	Header
	Destination Destination
	Close       bool
	ConsumerID  ConsumerID
	Prefetch    int32
	Flush       bool
	Start       bool
	Stop        bool
}

// ConnectionControl steers a failover client.
type ConnectionControl struct {
	Header
	Close               bool
	Exit                bool
	FaultTolerant       bool
	Resume              bool
	Suspend             bool
	ConnectedBrokers    string // comma-separated URIs
	ReconnectTo         string
	RebalanceConnection bool
	Token               []byte
}

// ProducerAck gives a producer back Size bytes of its window.
type ProducerAck struct {
	Header
	ProducerID ProducerID
	Size       int32
}

// MessagePull asks for one message for a consumer whose prefetch is 0.
type MessagePull struct {
	Header
	ConsumerID    ConsumerID
	Destination   Destination
	Timeout       int64 // milliseconds; 0 waits for ever, -1 not at all
	CorrelationID string
	MessageID     MessageID
}

// MessageDispatch hands a message to a consumer.
type MessageDispatch struct {
	Header
	ConsumerID        ConsumerID
	Destination       Destination
	Message           *Message // nil ends a browse or a pull
	RedeliveryCounter int32    // overrides the message's own
}

// AckType is what a [MessageAck] says of its messages.
type AckType uint8

// The kinds of acknowledgement.
const (
	AckDelivered   AckType = iota // the application has them; they stop counting against the prefetch
	AckPoison                     // they cannot be processed
	AckStandard                   // they are consumed
	AckRedelivered                // the client is redelivering them from its own memory
	AckIndividual                 // the last one alone is consumed
	AckUnmatched                  // a subscription does not want them
	AckExpired                    // the client found them expired
)

// MessageAck acknowledges a range of messages, in the order they were dispatched.
type MessageAck struct {
	Header
	Destination    Destination
	TransactionID  TransactionID
	ConsumerID     ConsumerID
	AckType        AckType
	FirstMessageID MessageID // zero: from the oldest outstanding
	LastMessageID  MessageID
	MessageCount   int32
	PoisonCause    *Throwable
}

// Response says that the command with CorrelationID as its id succeeded.
type Response struct {
	Header
	CorrelationID int32
}

// ExceptionResponse says that a command failed.
type ExceptionResponse struct {
	Header
	CorrelationID int32
	Exception     *Throwable
}

// DataResponse answers a command with a value.
type DataResponse struct {
	Header
	CorrelationID int32
	Data          DataStructure
}

// DataArrayResponse answers TxRecover with the prepared transactions' ids.
type DataArrayResponse struct {
	Header
	CorrelationID int32
	Data          []DataStructure // Java's XA recovery fails on nil: make it empty
}

// IntegerResponse answers TxPrepare with a vote: 0 for prepared, 3 for read-only.
type IntegerResponse struct {
	Header
	CorrelationID int32
	Result        int32
}

// NetworkBridgeFilter limits the hops of messages and consumers in a network of brokers.
type NetworkBridgeFilter struct {
	NetworkTTL      int32 // up to version 9
	NetworkBrokerID BrokerID
	MessageTTL      int32 // from version 10
	ConsumerTTL     int32 // from version 10
}

// BrokerSubscriptionInfo lists a broker's durable subscriptions for a bridge.
type BrokerSubscriptionInfo struct {
	Header
	BrokerID          BrokerID
	BrokerName        string
	SubscriptionInfos []*ConsumerInfo
}

// A Throwable is a Java exception. A Java peer constructs the class it names.
type Throwable struct {
	Class   string // such as "javax.jms.InvalidSelectorException"
	Message string
	Stack   []StackFrame // sent only if the Format has StackTrace
	Cause   *Throwable   // likewise
}

// StackFrame is one line of a Java stack trace.
type StackFrame struct {
	Class, Method, File string
	Line                int32
}

// Error returns the class and the message, as Java prints them.
func (t *Throwable) Error() string {
	if t.Message == "" {
		return t.Class
	}
	return t.Class + ": " + t.Message
}

// Unwrap returns the cause, if there is one.
func (t *Throwable) Unwrap() error {
	if t.Cause == nil {
		return nil
	}
	return t.Cause
}
