package openwire

// The fields of each type in wire order, for every version and both directions.
// Those of ids and destinations are in atom.go. The fast paths repeat those of Message, MessageDispatch and MessageAck.

func (c *codec) header(h *Header) {
	c.int32(&h.CommandID)
	c.bool(&h.ResponseRequired)
}

func (m *Message) fields(c *codec) {
	c.header(&m.Header)
	c.producerID(&m.ProducerID, cached)
	c.destination(&m.Destination, cached)
	c.transactionID(&m.TransactionID, cached)
	c.destination(&m.OriginalDestination, cached)
	c.messageID(&m.MessageID)
	c.transactionID(&m.OriginalTransactionID, cached)
	c.nullString(&m.GroupID, recurring)
	c.int32(&m.GroupSequence)
	c.nullString(&m.CorrelationID, unique)
	c.bool(&m.Persistent)
	c.long(&m.Expiration)
	c.priority(&m.Priority)
	c.destination(&m.ReplyTo, nested)
	c.long(&m.Timestamp)
	c.nullString(&m.Type, recurring)
	c.bytePair(&m.Content, &m.MarshalledProperties)
	c.object(&m.DataStructure)
	c.consumerID(&m.TargetConsumerID, cached)
	c.bool(&m.Compressed)
	c.int32(&m.RedeliveryCounter)
	c.brokerIDs(&m.BrokerPath)
	c.long(&m.Arrival)
	c.nullString(&m.UserID, recurring)
	c.bool(&m.ReceivedByDFBridge)
	if c.Version >= 2 {
		c.bool(&m.Droppable)
	}
	if c.Version >= 3 {
		c.brokerIDs(&m.Cluster)
		c.long(&m.BrokerInTime)
		c.long(&m.BrokerOutTime)
	}
	if c.Version >= 10 {
		c.bool(&m.GroupFirstForConsumer)
	}
	if m.Kind == BlobMessage {
		c.blob(&m.Blob)
	}
}

// priority is brought within 0 to 9 on decoding, as in Java.
func (c *codec) priority(p *uint8) {
	c.byte(p)
	if !c.encoding {
		*p = clampPriority(*p)
	}
}

func clampPriority(p uint8) uint8 { return uint8(min(max(int8(p), 0), 9)) }

func (c *codec) blob(p **Blob) {
	b := *p
	if b == nil {
		b = new(Blob)
	}
	c.string(&b.RemoteBlobURL)
	c.string(&b.MimeType)
	c.bool(&b.DeletedByBroker)
	if !c.encoding {
		*p = b
	}
}

func (id *MessageID) fields(c *codec) {
	if c.Version >= 10 {
		c.string(&id.TextView)
	}
	c.producerID(&id.ProducerID, cached)
	c.long(&id.ProducerSequenceID)
	c.long(&id.BrokerSequenceID)
}

func (w *WireFormatInfo) fields(c *codec) {
	for i := range w.Magic {
		c.byte(&w.Magic[i])
	}
	c.int32(&w.Version)
	c.bytes(&w.MarshalledProperties)
}

func (v *BrokerInfo) fields(c *codec) {
	c.header(&v.Header)
	c.brokerID(&v.BrokerID, cached)
	c.string(&v.BrokerURL)
	array(c, &v.PeerBrokerInfos, pointer)
	c.string(&v.BrokerName)
	c.bool(&v.SlaveBroker)
	c.bool(&v.MasterBroker)
	c.bool(&v.FaultTolerantConfiguration)
	if c.Version >= 2 {
		c.bool(&v.DuplexConnection)
		c.bool(&v.NetworkConnection)
		c.long(&v.ConnectionID)
	}
	if c.Version >= 3 {
		c.string(&v.BrokerUploadURL)
		c.string(&v.NetworkProperties)
	}
}

func (v *ConnectionInfo) fields(c *codec) {
	c.header(&v.Header)
	c.connectionID(&v.ConnectionID, cached)
	c.string(&v.ClientID)
	c.string(&v.Password)
	c.string(&v.UserName)
	c.brokerIDs(&v.BrokerPath)
	c.bool(&v.BrokerMasterConnector)
	c.bool(&v.Manageable)
	if c.Version >= 2 {
		c.bool(&v.ClientMaster)
	}
	if c.Version >= 6 {
		c.bool(&v.FaultTolerant)
		c.bool(&v.FailoverReconnect)
	}
	if c.Version >= 8 {
		c.string(&v.ClientIP)
	}
}

func (v *SessionInfo) fields(c *codec) {
	c.header(&v.Header)
	c.sessionID(&v.SessionID, cached)
}

func (v *ConsumerInfo) fields(c *codec) {
	c.header(&v.Header)
	c.consumerID(&v.ConsumerID, cached)
	c.bool(&v.Browser)
	c.destination(&v.Destination, cached)
	c.int32(&v.PrefetchSize)
	c.int32(&v.MaximumPendingMessageLimit)
	c.bool(&v.DispatchAsync)
	c.string(&v.Selector)
	if c.Version >= 10 {
		c.string(&v.ClientID)
	}
	c.string(&v.SubscriptionName)
	c.bool(&v.NoLocal)
	c.bool(&v.Exclusive)
	c.bool(&v.Retroactive)
	c.int8(&v.Priority)
	c.brokerIDs(&v.BrokerPath)
	pointer(c, &v.AdditionalPredicate)
	c.bool(&v.NetworkSubscription)
	c.bool(&v.OptimizedAcknowledge)
	c.bool(&v.NoRangeAcks)
	if c.Version >= 4 {
		c.consumerIDs(&v.NetworkConsumerPath)
	}
}

func (v *ProducerInfo) fields(c *codec) {
	c.header(&v.Header)
	c.producerID(&v.ProducerID, cached)
	c.destination(&v.Destination, cached)
	c.brokerIDs(&v.BrokerPath)
	if c.Version >= 2 {
		c.bool(&v.DispatchAsync)
	}
	if c.Version >= 3 {
		c.int32(&v.WindowSize)
	}
}

func (v *TransactionInfo) fields(c *codec) {
	c.header(&v.Header)
	c.connectionID(&v.ConnectionID, cached)
	c.transactionID(&v.TransactionID, cached)
	c.byte((*uint8)(&v.Type))
}

func (v *DestinationInfo) fields(c *codec) {
	c.header(&v.Header)
	c.connectionID(&v.ConnectionID, cached)
	c.destination(&v.Destination, cached)
	c.byte((*uint8)(&v.OperationType))
	c.long(&v.Timeout)
	c.brokerIDs(&v.BrokerPath)
}

func (v *RemoveSubscriptionInfo) fields(c *codec) {
	c.header(&v.Header)
	c.connectionID(&v.ConnectionID, cached)
	c.string(&v.SubscriptionName)
	c.string(&v.ClientID)
}

func (v *KeepAliveInfo) fields(c *codec) { c.header(&v.Header) }

func (v *ShutdownInfo) fields(c *codec) { c.header(&v.Header) }

func (v *RemoveInfo) fields(c *codec) {
	c.header(&v.Header)
	c.objectID(&v.ObjectID)
	if c.Version >= 5 {
		c.long(&v.LastDeliveredSequenceID)
	} else if !c.encoding {
		v.LastDeliveredSequenceID = -2
	}
}

func (v *ControlCommand) fields(c *codec) {
	c.header(&v.Header)
	c.string(&v.Command)
}

func (v *FlushCommand) fields(c *codec) { c.header(&v.Header) }

func (v *ConnectionError) fields(c *codec) {
	c.header(&v.Header)
	c.throwable(&v.Exception)
	c.connectionID(&v.ConnectionID, nested)
}

func (v *ConsumerControl) fields(c *codec) {
	c.header(&v.Header)
	if c.Version >= 6 {
		c.destination(&v.Destination, nested)
	}
	c.bool(&v.Close)
	c.consumerID(&v.ConsumerID, nested)
	c.int32(&v.Prefetch)
	if c.Version >= 2 {
		c.bool(&v.Flush)
		c.bool(&v.Start)
		c.bool(&v.Stop)
	}
}

func (v *ConnectionControl) fields(c *codec) {
	c.header(&v.Header)
	c.bool(&v.Close)
	c.bool(&v.Exit)
	c.bool(&v.FaultTolerant)
	c.bool(&v.Resume)
	c.bool(&v.Suspend)
	if c.Version >= 6 {
		c.nonNullString(&v.ConnectedBrokers)
		c.nonNullString(&v.ReconnectTo)
		c.bool(&v.RebalanceConnection)
	}
	if c.Version >= 8 {
		c.bytes(&v.Token)
	}
}

func (v *ProducerAck) fields(c *codec) {
	c.header(&v.Header)
	c.producerID(&v.ProducerID, nested)
	c.int32(&v.Size)
}

func (v *MessagePull) fields(c *codec) {
	c.header(&v.Header)
	c.consumerID(&v.ConsumerID, cached)
	c.destination(&v.Destination, cached)
	c.long(&v.Timeout)
	if c.Version >= 3 {
		c.string(&v.CorrelationID)
		c.messageID(&v.MessageID)
	}
}

func (v *MessageDispatch) fields(c *codec) {
	c.header(&v.Header)
	c.consumerID(&v.ConsumerID, cached)
	c.destination(&v.Destination, cached)
	pointer(c, &v.Message)
	c.int32(&v.RedeliveryCounter)
}

func (v *MessageAck) fields(c *codec) {
	c.header(&v.Header)
	c.destination(&v.Destination, cached)
	c.transactionID(&v.TransactionID, cached)
	c.consumerID(&v.ConsumerID, cached)
	c.byte((*uint8)(&v.AckType))
	c.messageID(&v.FirstMessageID)
	c.messageID(&v.LastMessageID)
	c.int32(&v.MessageCount)
	if c.Version >= 7 {
		c.throwable(&v.PoisonCause)
	}
}

func (v *Response) fields(c *codec) {
	c.header(&v.Header)
	c.int32(&v.CorrelationID)
}

func (v *ExceptionResponse) fields(c *codec) {
	c.header(&v.Header)
	c.int32(&v.CorrelationID)
	c.throwable(&v.Exception)
}

func (v *DataResponse) fields(c *codec) {
	c.header(&v.Header)
	c.int32(&v.CorrelationID)
	c.object(&v.Data)
}

func (v *DataArrayResponse) fields(c *codec) {
	c.header(&v.Header)
	c.int32(&v.CorrelationID)
	array(c, &v.Data, (*codec).object)
}

func (v *IntegerResponse) fields(c *codec) {
	c.header(&v.Header)
	c.int32(&v.CorrelationID)
	c.int32(&v.Result)
}

func (v *NetworkBridgeFilter) fields(c *codec) {
	if c.Version <= 9 {
		c.int32(&v.NetworkTTL)
	}
	c.brokerID(&v.NetworkBrokerID, cached)
	if c.Version >= 10 {
		c.int32(&v.MessageTTL)
		c.int32(&v.ConsumerTTL)
	}
}

func (v *BrokerSubscriptionInfo) fields(c *codec) {
	c.header(&v.Header)
	c.brokerID(&v.BrokerID, nested)
	c.string(&v.BrokerName)
	array(c, &v.SubscriptionInfos, pointer)
}
