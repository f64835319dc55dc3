package openwire

import (
	"errors"
	"fmt"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

// An agreement, in the outbox, is the answer to the client's handshake.
type agreement struct {
	wire    *Wire
	version string
}

// writer is the part of a conn that belongs to its writer.
type writer struct {
	agreed *Wire // nil until the agreement has been appended

	// Scratch space that spares each delivery an allocation.
	dispatch openwire.MessageDispatch
	message  openwire.Message
}

// Append implements frontend.Handler.
func (c *conn) Append(dst []byte, out *broker.Outgoing) ([]byte, error) {
	if out.Kind == broker.Delivery {
		return c.appendDelivery(dst, out)
	}
	if a, ok := out.Frame.(*agreement); ok {
		c.agreed = a.wire
		info := openwire.NewWireFormatInfo(a.wire.Format, openwire.Provider{Name: ProviderName, Version: a.version})
		openwire.OfferRelease(info)
		return openwire.AppendHandshake(dst, info), nil
	}
	return c.agreed.Encoder.Append(dst, c.commandFor(out))
}

func (c *conn) commandFor(out *broker.Outgoing) openwire.Command {
	switch out.Kind {
	case broker.NoMessage:
		info := out.Consumer.Info()
		return &openwire.MessageDispatch{ConsumerID: info.ConsumerID, Destination: info.Destination}
	case broker.ConsumerClosed:
		return &openwire.ConsumerControl{ConsumerID: out.Consumer.Info().ConsumerID, Close: true}
	case broker.PrefetchChanged:
		info := out.Consumer.Info()
		return &openwire.ConsumerControl{ConsumerID: info.ConsumerID, Destination: info.Destination, Prefetch: out.Amount}
	case broker.ProducerCredit:
		return &openwire.ProducerAck{ProducerID: out.Producer.ProducerID, Size: out.Amount}
	}
	if _, ok := out.Frame.(frontend.KeepAlive); ok {
		ask := c.front.Port().Endpoint().WireFormat.KeepAliveResponse
		return &openwire.KeepAliveInfo{Header: openwire.Header{ResponseRequired: ask}}
	}
	return out.Frame.(openwire.Command)
}

func (c *conn) appendDelivery(dst []byte, out *broker.Outgoing) ([]byte, error) {
	w := c.front.Writer()
	m := &c.message
	*m = *out.Message
	m.BrokerOutTime = w.TakenAt().UnixMilli()
	m.GroupFirstForConsumer = out.FirstInGroup
	c.dispatch = openwire.MessageDispatch{
		ConsumerID: out.Consumer.Info().ConsumerID, Destination: out.Source(), Message: m, RedeliveryCounter: m.RedeliveryCounter,
	}
	// Only a large body is streamed, and only the writer's own goroutine is given those.
	dst, err := c.agreed.Encoder.Stream(dst, &c.dispatch, func(p []byte) error { return w.WriteParts(p) })
	m.Content, m.MarshalledProperties, m.DataStructure = nil, nil, nil // the outbox is about to stop counting them
	if err != nil {
		err = fmt.Errorf("message %s of %s cannot be sent to this client, and stays where it is: %w", m.MessageID, out.Source(), err)
	}
	return dst, err
}

// AppendLast implements frontend.Handler. A failover client would give up over
// an error, so it gets none where the end is no fault of its own.
func (c *conn) AppendLast(dst []byte, cause error) []byte {
	if c.agreed == nil || frontend.IsOrderly(cause) || errors.Is(cause, frontend.ErrSilent) {
		return dst
	}
	dst, _ = c.agreed.Encoder.Append(dst, &openwire.ConnectionError{Exception: c.agreed.Exception(cause)}) // or else nothing is said
	return dst
}
