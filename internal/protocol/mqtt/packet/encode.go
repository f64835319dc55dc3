package packet

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxSize is the largest packet that the length field can describe.
const MaxSize = 1 + 4 + 1<<28 - 1

// IsString reports whether text may be written where MQTT has a string.
func IsString(text string) bool {
	return len(text) <= math.MaxUint16 && utf8.ValidString(text) && strings.IndexByte(text, 0) < 0
}

// Append appends p. Its strings must pass IsString, and it must be within MaxSize.
func (p *Packet) Append(dst []byte, v Version) []byte {
	return append(p.AppendHead(dst, v), p.Payload...)
}

// AppendHead appends all of p but its payload.
func (p *Packet) AppendHead(dst []byte, v Version) []byte {
	first := byte(p.Type)<<4 | p.Type.fixedFlags()
	if p.Type == Publish {
		first |= bit(p.Dup, 3) | p.QoS<<1 | bit(p.Retain, 0)
	}
	start := len(dst) + 1
	dst = p.appendFields(append(dst, first, 0), v)
	return setLength(dst, start, len(dst)-start-1+len(p.Payload))
}

func (p *Packet) appendFields(dst []byte, v Version) []byte {
	switch p.Type {
	case Connect:
		return p.appendLogin(dst)
	case Connack:
		dst = append(dst, bit(p.SessionPresent && v > V31, 0), connectCode(p.Reason, v))
		return p.appendProperties(dst, v)
	case Publish:
		dst = appendString(dst, p.Topic)
		if p.QoS > 0 {
			dst = binary.BigEndian.AppendUint16(dst, p.ID)
		}
		return p.appendProperties(dst, v)
	case Puback, Pubrec, Pubrel, Pubcomp:
		return p.appendReason(binary.BigEndian.AppendUint16(dst, p.ID), v)
	case Subscribe, Unsubscribe:
		dst = p.appendProperties(binary.BigEndian.AppendUint16(dst, p.ID), v)
		for _, f := range p.Filters {
			dst = appendString(dst, f.Text)
			if p.Type == Subscribe {
				dst = append(dst, byte(f.Options))
			}
		}
	case Suback, Unsuback:
		dst = p.appendProperties(binary.BigEndian.AppendUint16(dst, p.ID), v)
		for _, reason := range p.Reasons {
			if v == V5 {
				dst = append(dst, byte(reason))
			} else if p.Type == Suback {
				dst = append(dst, byte(min(reason, Unspecified)))
			}
		}
	case Disconnect, Auth:
		return p.appendReason(dst, v)
	}
	return dst
}

func (p *Packet) appendProperties(dst []byte, v Version) []byte {
	if v < V5 {
		return dst
	}
	return p.Properties.Append(dst)
}

// appendReason appends a reason and properties, as far as they say anything.
func (p *Packet) appendReason(dst []byte, v Version) []byte {
	if v < V5 {
		return dst
	}
	whole := p.Properties.Append(append(dst, byte(p.Reason)))
	if p.Reason == Success && len(whole) == len(dst)+2 {
		return dst
	}
	return whole
}

func connectCode(reason Reason, v Version) byte {
	if v == V5 {
		return byte(reason)
	}
	if !slices.Contains(connectCodes[:], reason) {
		reason = Unavailable
	}
	return byte(slices.Index(connectCodes[:], reason))
}

func (p *Packet) appendLogin(dst []byte) []byte {
	l := p.Login
	hasUser := l.User != "" || l.Password != "" && l.Version < V5
	flags := bit(hasUser, 7) | bit(l.Password != "", 6) | bit(l.CleanStart, 1)
	if l.Will != nil {
		flags |= bit(l.Will.Retain, 5) | l.Will.QoS<<3 | bit(true, 2)
	}
	dst = append(appendString(dst, protocolName(l.Version)), byte(l.Version), flags)
	dst = p.appendProperties(binary.BigEndian.AppendUint16(dst, l.KeepAlive), l.Version)
	dst = appendString(dst, l.ClientID)
	if l.Will != nil {
		dst = appendString(appendString(l.Will.appendProperties(dst, l.Version), l.Will.Topic), l.Will.Payload)
	}
	if hasUser {
		dst = appendString(dst, l.User)
	}
	if l.Password != "" {
		dst = appendString(dst, l.Password)
	}
	return dst
}

func protocolName(v Version) string {
	if v == V31 {
		return "MQIsdp"
	}
	return "MQTT"
}

func appendString[S string | []byte](dst []byte, s S) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(s))), s...)
}

// setLength writes a length where one byte was left for it, and moves what follows if it takes more.
func setLength(dst []byte, at, length int) []byte {
	if length < 0x80 {
		dst[at] = byte(length)
		return dst
	}
	var encoded [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(encoded[:], uint64(length))
	return slices.Replace(dst, at, at+1, encoded[:n]...)
}

func bit(set bool, position int) byte {
	if set {
		return 1 << position
	}
	return 0
}
