package mqtt

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

var errSlow = errors.New("a subscription was closed as a slow consumer")

var reasons = []struct {
	cause  error
	reason packet.Reason
}{
	{auth.ErrLogin, packet.BadLogin},
	{auth.ErrUnavailable, packet.Unavailable},
	{broker.ErrDenied, packet.NotAuthorized},
	{broker.ErrInvalidClientID, packet.InvalidClientID},
	{broker.ErrInvalidDestination, packet.InvalidTopic},
	{broker.ErrInvalidMessage, packet.ImplementationError},
	{broker.ErrNoSpace, packet.QuotaExceeded},
	{broker.ErrLimit, packet.QuotaExceeded},
	{broker.ErrTooManyDestinations, packet.QuotaExceeded},
	{broker.ErrReplaced, packet.TakenOver},
	{frontend.ErrStopping, packet.ShuttingDown},
	{frontend.ErrSilent, packet.KeepAliveTimeout},
	{errSlow, packet.QuotaExceeded},
}

// reasonOf returns the reason code nearest to an error, which may be nil.
func reasonOf(err error) packet.Reason {
	if err == nil {
		return packet.Success
	}
	if fault, ok := errors.AsType[*packet.Error](err); ok {
		return fault.Reason
	}
	for _, r := range reasons {
		if errors.Is(err, r.cause) {
			return r.reason
		}
	}
	return packet.Unspecified
}

var (
	anywhere = []packet.Reason{packet.ImplementationError, packet.NotAuthorized, packet.QuotaExceeded}
	inPuback = append(slices.Clip(anywhere), packet.InvalidTopic, packet.InvalidPayload)
	inLast   = append(slices.Clip(inPuback), packet.Malformed, packet.ProtocolError, packet.TooLarge)

	// allowedReasons are those of amqd's that each type of packet may have. Clients fail on any other.
	allowedReasons = map[packet.Type][]packet.Reason{
		packet.Puback: inPuback,
		packet.Pubrec: inPuback,
		packet.Suback: append(slices.Clip(anywhere), packet.InvalidFilter),
		packet.Connack: append(slices.Clip(inLast),
			packet.UnsupportedVersion, packet.InvalidClientID, packet.BadLogin, packet.Unavailable, packet.BadAuthMethod),
		packet.Disconnect: append(slices.Clip(inLast),
			packet.ShuttingDown, packet.KeepAliveTimeout, packet.TakenOver, packet.ReceiveMaximumReached, packet.InvalidAlias),
	}
)

// refusalIn returns the reason code for an error in one type of packet.
func refusalIn(t packet.Type, err error) packet.Reason {
	switch reason := reasonOf(err); {
	case slices.Contains(allowedReasons[t], reason):
		return reason
	case t == packet.Suback && reason == packet.InvalidTopic:
		return packet.InvalidFilter
	}
	return packet.Unspecified
}

// reasonString returns an error's text, short and without the control characters that strict clients refuse.
func reasonString(err error) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r <= 0x9f {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.1000s", err))
}

// refusedBy describes an ack with which a client refuses a message.
func refusedBy(p *packet.Packet) error {
	return fmt.Errorf("the subscriber refused the message with the reason code %#x: %s", uint8(p.Reason), p.Properties.ReasonString)
}

// causeOf returns what a dead letter records of an error.
func causeOf(err error) *openwire.Throwable {
	return &openwire.Throwable{Class: "java.io.IOException", Message: err.Error()}
}
