package amqp

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// kindCapabilities say what an address without a prefix names.
var kindCapabilities = [...]string{
	openwire.KindQueue:     "queue",
	openwire.KindTopic:     "topic",
	openwire.KindTempQueue: "temporary-queue",
	openwire.KindTempTopic: "temporary-topic",
}

// A terminus is the source or the target that a client asks for. It is valid only while the attach frame is handled.
type terminus struct {
	address                  string
	durable, expiry, timeout wire.Value
	dynamic                  bool
	capabilities             wire.Value

	// Only a source has these.
	distribution, filters, defaultOutcome wire.Value
}

func readTerminus(v wire.Value, expected wire.Descriptor) (t terminus, err error) {
	f := v.Fields()
	if f.Descriptor != expected && v != nil { // rhea gives a link without an address no target at all
		return t, failure(invalidField, "the link needs an %v", expected)
	}
	t.address = f.Any().Text()
	t.durable, t.expiry, t.timeout = f.Optional(wire.Uint), f.Optional(wire.Symbol), f.Optional(wire.Uint)
	t.dynamic = f.Bool()
	f.Skip(1) // dynamic-node-properties
	if expected == wire.Source {
		t.distribution, t.filters, t.defaultOutcome = f.Optional(wire.Symbol), f.Optional(wire.Map), f.Any()
		f.Skip(1) // outcomes
	}
	t.capabilities = f.Any()
	return t, f.Err()
}

func (t *terminus) kind() openwire.DestinationKind {
	for kind := openwire.KindTempTopic; kind > openwire.KindQueue; kind-- {
		if t.capabilities.Has(kindCapabilities[kind]) {
			return kind
		}
	}
	return openwire.KindQueue
}

// resolve returns the destination that t names. For a dynamic one, it creates a temporary destination and gives t its address.
func (c *conn) resolve(l *link, t *terminus) (openwire.Destination, error) {
	if !t.dynamic {
		d, err := openwire.ParseDestination(strings.Clone(t.address), t.kind())
		if err != nil {
			return d, fmt.Errorf("%w: %w; give an address such as queue://orders or topic://news", broker.ErrInvalidDestination, err)
		}
		return d, nil
	}
	id := c.client.Info().ConnectionID
	d := openwire.Destination{Kind: openwire.KindTempQueue, Name: string(id) + ":" + strconv.FormatInt(c.nextSerial(), 10)}
	if (openwire.Destination{Kind: t.kind()}).IsTopic() {
		d.Kind = openwire.KindTempTopic
	}
	if err := c.client.AddDestination(&openwire.DestinationInfo{ConnectionID: id, Destination: d}); err != nil {
		return d, err
	}
	l.dynamic, t.address = d, d.String()
	return d, nil
}

// deleteDynamic leaves a destination that the user may no longer delete to the end of the connection.
func (c *conn) deleteDynamic(l *link) {
	if !l.dynamic.IsZero() {
		_ = c.client.RemoveDestination(&openwire.DestinationInfo{
			ConnectionID: c.client.Info().ConnectionID, Destination: l.dynamic, OperationType: openwire.DestinationRemove,
		})
		l.dynamic = openwire.Destination{}
	}
}

// begin builds the fields that a source and a target have in common.
func (t *terminus) begin(b *wire.Builder, kind wire.Descriptor) wire.Mark {
	fields := b.Fields(kind)
	if t.address == "" {
		b.Null(1)
	} else {
		b.String(t.address)
	}
	b.Value(t.durable)
	b.Value(t.expiry)
	b.Value(t.timeout)
	b.Bool(t.dynamic)
	if !t.dynamic {
		b.Null(1)
		return fields
	}
	properties := b.Map()
	b.Symbol("lifetime-policy")
	b.Empty(wire.DeleteOnClose)
	b.End(properties)
	return fields
}

// applyOptions takes the options of an address such as orders?consumer.exclusive=true.
func applyOptions(info *openwire.ConsumerInfo, address string) error {
	_, query, _ := strings.Cut(address, "?")
	options, err := url.ParseQuery(query)
	if err != nil {
		return failure(invalidField, "the options of the address %.200q: %w", address, err)
	}
	for name := range options {
		option, isConsumers := strings.CutPrefix(name, "consumer.")
		value := options.Get(name)
		var n int64
		switch {
		case !isConsumers, option == "prefetchSize", option == "dispatchAsync": // the link's credit decides
		case option == "exclusive":
			info.Exclusive, err = strconv.ParseBool(value)
		case option == "retroactive":
			info.Retroactive, err = strconv.ParseBool(value)
		case option == "priority":
			n, err = strconv.ParseInt(value, 10, 8)
			info.Priority = int8(n)
		case option == "maximumPendingMessageLimit":
			n, err = strconv.ParseInt(value, 10, 32)
			info.MaximumPendingMessageLimit = int32(n)
		default:
			return failure(invalidField, "%.100q is no option of an address", name)
		}
		if err != nil {
			return failure(invalidField, "the option %s cannot be %.40q", name, value)
		}
	}
	return nil
}
