// Package packet reads and writes the packets of MQTT 3.1, 3.1.1 and 5, for a broker or a client.
//
// The reader refuses all that the specifications call malformed, and a peer pays for
// memory with bytes, never with a claimed length. What a packet means is the caller's concern.
package packet

import "fmt"

// A Version is the protocol level of a CONNECT.
type Version uint8

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// A Type is a kind of packet.
type Type uint8

// The types, as the specifications number them.
const (
	Connect Type = iota + 1
	Connack
	Publish
	Puback
	Pubrec
	Pubrel
	Pubcomp
	Subscribe
	Suback
	Unsubscribe
	Unsuback
	Pingreq
	Pingresp
	Disconnect
	Auth
)

func (t Type) String() string {
	return [...]string{
		"packet type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
		"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
	}[t&0xf]
}

// fixedFlags returns the low bits of the first byte, for any type but Publish.
func (t Type) fixedFlags() byte {
	if t == Pubrel || t == Subscribe || t == Unsubscribe {
		return 2
	}
	return 0
}

// A Reason is a reason code of version 5. An earlier version is written the nearest that it has.
type Reason uint8

// The reasons that amqd gives or heeds. In a SUBACK, 0 to 2 are the QoS that is granted.
const (
	Success               Reason = 0x00
	DisconnectWithWill    Reason = 0x04
	NoSubscriptionExisted Reason = 0x11
	Unspecified           Reason = 0x80
	Malformed             Reason = 0x81
	ProtocolError         Reason = 0x82
	ImplementationError   Reason = 0x83
	UnsupportedVersion    Reason = 0x84
	InvalidClientID       Reason = 0x85
	BadLogin              Reason = 0x86
	NotAuthorized         Reason = 0x87
	Unavailable           Reason = 0x88
	ShuttingDown          Reason = 0x8b
	BadAuthMethod         Reason = 0x8c
	KeepAliveTimeout      Reason = 0x8d
	TakenOver             Reason = 0x8e
	InvalidFilter         Reason = 0x8f
	InvalidTopic          Reason = 0x90
	IDNotFound            Reason = 0x92
	ReceiveMaximumReached Reason = 0x93
	InvalidAlias          Reason = 0x94
	TooLarge              Reason = 0x95
	QuotaExceeded         Reason = 0x97
	InvalidPayload        Reason = 0x99
)

// Failed reports whether r is a refusal.
func (r Reason) Failed() bool { return r >= Unspecified }

// connectCodes are the reasons that the return codes of a CONNACK stand for before version 5.
var connectCodes = [...]Reason{Success, UnsupportedVersion, InvalidClientID, Unavailable, BadLogin, NotAuthorized}

// An Error is a fault of the peer's, with the reason to give it.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an *Error.
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}

// A Packet is any packet. Each type uses the fields that it has on the wire.
type Packet struct {
	Type       Type
	ID         uint16
	Reason     Reason
	Properties Properties

	// Of a PUBLISH.
	Dup, Retain bool
	QoS         uint8
	Topic       string
	Payload     []byte

	Login          *Login   // of a CONNECT
	SessionPresent bool     // of a CONNACK
	Filters        []Filter // of a SUBSCRIBE or an UNSUBSCRIBE
	Reasons        []Reason // of a SUBACK or an UNSUBACK
}

// Login is what a CONNECT has besides its properties.
type Login struct {
	Version        Version
	CleanStart     bool
	KeepAlive      uint16 // seconds
	ClientID       string
	User, Password string
	Will           *Packet // as a PUBLISH
}

// A Filter is a topic filter, with the options of a SUBSCRIBE.
type Filter struct {
	Text    string
	Options Options
}

// Options are the byte that follows a filter. Before version 5 they are only a QoS.
type Options uint8

// The options besides the QoS. Without the last two, retained messages are sent at each SUBSCRIBE.
const (
	NoLocal           Options = 1 << 2
	RetainAsPublished Options = 1 << 3
	RetainedIfNew     Options = 1 << 4
	RetainedNever     Options = 1 << 5
)

// QoS returns the highest QoS that the subscriber asks for.
func (o Options) QoS() uint8 { return uint8(o & 3) }

// Has reports whether an option is set.
func (o Options) Has(option Options) bool { return o&option != 0 }
