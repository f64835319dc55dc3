package packet

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// MaxUserProperties bounds those of one packet, as each takes far more memory than its five bytes.
const MaxUserProperties = 1000

// Properties are those of version 5 that amqd uses. A zero value is not written.
type Properties struct {
	// Of a message.
	IsText          bool // the payload format indicator
	MessageExpiry   Seconds
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte
	SubscriptionID  uint32
	TopicAlias      uint16
	WillDelay       Seconds

	// Of a connection.
	SessionExpiry     Seconds
	AssignedClientID  string
	ServerKeepAlive   uint16
	AuthMethod        string
	NoProblemInfo     bool // Request Problem Information is 0
	ReceiveMaximum    uint16
	TopicAliasMaximum uint16
	MaximumPacketSize uint32

	ReasonString string
	User         []UserProperty
}

// Seconds is an interval, for which zero differs from none.
type Seconds struct {
	Value uint32
	Set   bool
}

// A UserProperty is a name with a value. A name may be repeated, and the order matters.
type UserProperty struct{ Name, Value string }

const (
	idPayloadFormat     = 0x01
	idMessageExpiry     = 0x02
	idContentType       = 0x03
	idResponseTopic     = 0x08
	idCorrelationData   = 0x09
	idSubscriptionID    = 0x0b
	idSessionExpiry     = 0x11
	idAssignedClientID  = 0x12
	idServerKeepAlive   = 0x13
	idAuthMethod        = 0x15
	idAuthData          = 0x16
	idProblemInfo       = 0x17
	idWillDelay         = 0x18
	idAskResponseInfo   = 0x19
	idResponseInfo      = 0x1a
	idServerReference   = 0x1c
	idReasonString      = 0x1f
	idReceiveMaximum    = 0x21
	idTopicAliasMaximum = 0x22
	idTopicAlias        = 0x23
	idMaximumQoS        = 0x24
	idRetainAvailable   = 0x25
	idUser              = 0x26
	idMaximumPacketSize = 0x27
	idWildcardAvailable = 0x28
	idIDsAvailable      = 0x29
	idSharedAvailable   = 0x2a
)

// will stands for the properties of a will, where a Type is wanted.
const will Type = 0

const (
	ofMessage = 1<<idPayloadFormat | 1<<idMessageExpiry | 1<<idContentType | 1<<idResponseTopic | 1<<idCorrelationData | 1<<idUser
	ofAck     = 1<<idReasonString | 1<<idUser
	ofLogin   = 1<<idSessionExpiry | 1<<idAuthMethod | 1<<idAuthData | 1<<idReceiveMaximum | 1<<idTopicAliasMaximum |
		1<<idMaximumPacketSize | 1<<idUser
)

// allowedProperties has a bit for each property that a type of packet may have.
var allowedProperties = [16]uint64{
	will:    ofMessage | 1<<idWillDelay,
	Connect: ofLogin | 1<<idProblemInfo | 1<<idAskResponseInfo,
	Connack: ofLogin | ofAck | 1<<idAssignedClientID | 1<<idServerKeepAlive | 1<<idResponseInfo | 1<<idServerReference |
		1<<idMaximumQoS | 1<<idRetainAvailable | 1<<idWildcardAvailable | 1<<idIDsAvailable | 1<<idSharedAvailable,
	Publish: ofMessage | 1<<idSubscriptionID | 1<<idTopicAlias,
	Puback:  ofAck, Pubrec: ofAck, Pubrel: ofAck, Pubcomp: ofAck, Suback: ofAck, Unsuback: ofAck,
	Subscribe:   1<<idSubscriptionID | 1<<idUser,
	Unsubscribe: 1 << idUser,
	Disconnect:  ofAck | 1<<idSessionExpiry | 1<<idServerReference,
	Auth:        ofAck | 1<<idAuthMethod | 1<<idAuthData,
}

// properties reads a list of them, which only version 5 has. It keeps none of the packet's bytes.
func (d *decoder) properties(p *Properties, of Type) {
	if d.version < V5 {
		return
	}
	list := d.take(int(d.varint()))
	after := d.rest
	d.rest = list
	var seen uint64
	for len(d.rest) > 0 {
		id := d.byte()
		bit := uint64(1) << id
		switch {
		case allowedProperties[of]&bit == 0:
			d.fail(Malformed, "it has the property %#x, which is unknown or belongs elsewhere", id)
		case seen&bit != 0 && id != idUser:
			d.fail(ProtocolError, "it has the property %#x twice", id)
		default:
			d.property(p, id)
		}
		seen |= bit
	}
	if d.err == nil {
		d.rest = after
	}
}

func (d *decoder) property(p *Properties, id byte) {
	switch id {
	case idPayloadFormat:
		p.IsText = d.flag(id)
	case idMessageExpiry:
		p.MessageExpiry = Seconds{d.uint32(), true}
	case idContentType:
		p.ContentType = d.string()
	case idResponseTopic:
		p.ResponseTopic = d.string()
		if p.ResponseTopic == "" || strings.ContainsAny(p.ResponseTopic, "+#") {
			d.fail(ProtocolError, "its response topic is empty, or has a wildcard")
		}
	case idCorrelationData:
		p.CorrelationData = bytes.Clone(d.binary())
	case idSubscriptionID:
		p.SubscriptionID = nonZero(d, id, d.varint())
	case idTopicAlias:
		p.TopicAlias = d.uint16()
		if p.TopicAlias == 0 {
			d.fail(InvalidAlias, "its topic alias is 0")
		}
	case idWillDelay:
		p.WillDelay = Seconds{d.uint32(), true}
	case idSessionExpiry:
		p.SessionExpiry = Seconds{d.uint32(), true}
	case idAssignedClientID:
		p.AssignedClientID = d.string()
	case idServerKeepAlive:
		p.ServerKeepAlive = d.uint16()
	case idAuthMethod:
		p.AuthMethod = d.string()
	case idProblemInfo:
		p.NoProblemInfo = !d.flag(id)
	case idReceiveMaximum:
		p.ReceiveMaximum = nonZero(d, id, d.uint16())
	case idTopicAliasMaximum:
		p.TopicAliasMaximum = d.uint16()
	case idMaximumPacketSize:
		p.MaximumPacketSize = nonZero(d, id, d.uint32())
	case idReasonString:
		p.ReasonString = d.string()
	case idUser:
		if len(p.User) == MaxUserProperties {
			d.fail(QuotaExceeded, "it has more than %d user properties", MaxUserProperties)
		}
		p.User = append(p.User, UserProperty{d.string(), d.string()})
	case idAuthData:
		d.binary()
	case idResponseInfo, idServerReference:
		d.text()
	default:
		d.flag(id)
	}
}

func (d *decoder) flag(id byte) bool {
	value := d.byte()
	if value > 1 {
		d.fail(ProtocolError, "its property %#x is %d, but must be 0 or 1", id, value)
	}
	return value == 1
}

func nonZero[N uint16 | uint32](d *decoder, id byte, n N) N {
	if n == 0 {
		d.fail(ProtocolError, "its property %#x is 0", id)
	}
	return n
}

// ParseMessageProperties reads what Properties.Append wrote of a message. It reports false if that is malformed.
func ParseMessageProperties(encoded []byte) (p Properties, ok bool) {
	d := decoder{rest: encoded, version: V5}
	d.properties(&p, Publish)
	return p, d.err == nil && len(d.rest) == 0
}

// Append appends the properties, behind their length.
func (p *Properties) Append(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, 0)
	if p.IsText {
		dst = append(dst, idPayloadFormat, 1)
	}
	dst = p.MessageExpiry.append(dst, idMessageExpiry)
	dst = appendStringProperty(dst, idContentType, p.ContentType)
	dst = appendStringProperty(dst, idResponseTopic, p.ResponseTopic)
	if p.CorrelationData != nil {
		dst = appendString(append(dst, idCorrelationData), p.CorrelationData)
	}
	if p.SubscriptionID != 0 {
		dst = binary.AppendUvarint(append(dst, idSubscriptionID), uint64(p.SubscriptionID))
	}
	dst = appendShortProperty(dst, idTopicAlias, p.TopicAlias)
	dst = p.WillDelay.append(dst, idWillDelay)
	dst = p.SessionExpiry.append(dst, idSessionExpiry)
	dst = appendStringProperty(dst, idAssignedClientID, p.AssignedClientID)
	dst = appendShortProperty(dst, idServerKeepAlive, p.ServerKeepAlive)
	dst = appendStringProperty(dst, idAuthMethod, p.AuthMethod)
	if p.NoProblemInfo {
		dst = append(dst, idProblemInfo, 0)
	}
	dst = appendShortProperty(dst, idReceiveMaximum, p.ReceiveMaximum)
	dst = appendShortProperty(dst, idTopicAliasMaximum, p.TopicAliasMaximum)
	if p.MaximumPacketSize != 0 {
		dst = binary.BigEndian.AppendUint32(append(dst, idMaximumPacketSize), p.MaximumPacketSize)
	}
	dst = appendStringProperty(dst, idReasonString, p.ReasonString)
	for _, u := range p.User {
		dst = appendString(appendString(append(dst, idUser), u.Name), u.Value)
	}
	return setLength(dst, start, len(dst)-start-1)
}

func (s Seconds) append(dst []byte, id byte) []byte {
	if !s.Set {
		return dst
	}
	return binary.BigEndian.AppendUint32(append(dst, id), s.Value)
}

func appendStringProperty(dst []byte, id byte, value string) []byte {
	if value == "" {
		return dst
	}
	return appendString(append(dst, id), value)
}

func appendShortProperty(dst []byte, id byte, value uint16) []byte {
	if value == 0 {
		return dst
	}
	return binary.BigEndian.AppendUint16(append(dst, id), value)
}
