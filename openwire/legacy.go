package openwire

// The types in this file belong to Classic's own journal, discovery, UDP transport and
// master-slave pairs. No client sends them, but OpenWire cannot skip a type it does not know.

// DiscoveryEvent announces a broker by multicast.
type DiscoveryEvent struct {
	ServiceName string
	BrokerName  string
}

// JournalTopicAck records a durable subscriber's acknowledgement.
type JournalTopicAck struct {
	Destination       Destination
	MessageID         MessageID
	MessageSequenceID int64
	SubscriptionName  string
	ClientID          string
	TransactionID     TransactionID
}

// JournalQueueAck records an acknowledgement on a queue.
type JournalQueueAck struct {
	Destination Destination
	MessageAck  *MessageAck
}

// JournalTrace records a remark.
type JournalTrace struct {
	Message string
}

// JournalTransaction records a step of a transaction.
type JournalTransaction struct {
	TransactionID TransactionID
	Type          uint8
	WasPrepared   bool
}

// SubscriptionInfo records a durable subscription.
type SubscriptionInfo struct {
	ClientID              string
	Destination           Destination
	Selector              string
	SubscriptionName      string
	SubscribedDestination Destination
	NoLocal               bool
}

// PartialCommand is a piece of a command too large for one datagram.
type PartialCommand struct {
	CommandID int32
	Data      []byte
}

// LastPartialCommand is the final piece of a command.
type LastPartialCommand PartialCommand

// ReplayCommand asks for lost datagrams again.
type ReplayCommand struct {
	Header
	FirstNakNumber int32
	LastNakNumber  int32
}

// MessageDispatchNotification tells a slave broker of a dispatch.
type MessageDispatchNotification struct {
	Header
	ConsumerID         ConsumerID
	Destination        Destination
	DeliverySequenceID int64
	MessageID          MessageID
}

func (v *DiscoveryEvent) fields(c *codec) {
	c.string(&v.ServiceName)
	c.string(&v.BrokerName)
}

func (v *JournalTopicAck) fields(c *codec) {
	c.destination(&v.Destination, nested)
	c.messageID(&v.MessageID)
	c.long(&v.MessageSequenceID)
	c.string(&v.SubscriptionName)
	c.string(&v.ClientID)
	c.transactionID(&v.TransactionID, nested)
}

func (v *JournalQueueAck) fields(c *codec) {
	c.destination(&v.Destination, nested)
	pointer(c, &v.MessageAck)
}

func (v *JournalTrace) fields(c *codec) { c.string(&v.Message) }

func (v *JournalTransaction) fields(c *codec) {
	c.transactionID(&v.TransactionID, nested)
	c.byte(&v.Type)
	c.bool(&v.WasPrepared)
}

func (v *SubscriptionInfo) fields(c *codec) {
	c.string(&v.ClientID)
	c.destination(&v.Destination, cached)
	c.string(&v.Selector)
	c.string(&v.SubscriptionName)
	if c.Version >= 3 {
		c.destination(&v.SubscribedDestination, nested)
	}
	if c.Version >= 11 {
		c.bool(&v.NoLocal)
	}
}

func (v *PartialCommand) fields(c *codec) {
	c.int32(&v.CommandID)
	c.bytes(&v.Data)
}

func (v *LastPartialCommand) fields(c *codec) { (*PartialCommand)(v).fields(c) }

func (v *ReplayCommand) fields(c *codec) {
	c.header(&v.Header)
	c.int32(&v.FirstNakNumber)
	c.int32(&v.LastNakNumber)
}

func (v *MessageDispatchNotification) fields(c *codec) {
	c.header(&v.Header)
	c.consumerID(&v.ConsumerID, cached)
	c.destination(&v.Destination, cached)
	c.long(&v.DeliverySequenceID)
	c.messageID(&v.MessageID)
}
