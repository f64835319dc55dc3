package packet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf8"
)

// A decoder reads the fields of one packet. After its first failure it reads zeros.
type decoder struct {
	rest    []byte
	version Version
	err     *Error
}

func (d *decoder) fail(reason Reason, format string, args ...any) {
	if d.err == nil {
		d.err = &Error{reason, fmt.Sprintf(format, args...)}
	}
	d.rest = nil
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail(Malformed, "it ends within a field")
		return nil
	}
	taken := d.rest[:n:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) number(size int) (n uint32) {
	for _, b := range d.take(size) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (d *decoder) byte() byte     { return byte(d.number(1)) }
func (d *decoder) uint16() uint16 { return uint16(d.number(2)) }
func (d *decoder) uint32() uint32 { return d.number(4) }
func (d *decoder) binary() []byte { return d.take(int(d.uint16())) }
func (d *decoder) string() string { return string(d.text()) }

func (d *decoder) varint() uint32 {
	value, n := binary.Uvarint(d.rest[:min(len(d.rest), 4)])
	if n <= 0 {
		d.fail(Malformed, "a length is cut off, or has more than four bytes")
		return 0
	}
	d.rest = d.rest[n:]
	return uint32(value)
}

func (d *decoder) text() []byte {
	text := d.binary()
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		d.fail(Malformed, "a string is not UTF-8, or has a NUL")
	}
	return text
}

func (d *decoder) id() uint16 {
	id := d.uint16()
	if id == 0 {
		d.fail(ProtocolError, "its packet id is 0")
	}
	return id
}

// packet reads into p, which has its Type, and as its Topic the last that was read.
func (d *decoder) packet(p *Packet, flags byte) {
	if d.version == V31 && p.Type != Publish && p.Type.fixedFlags() != 0 {
		flags &^= 8 // version 3.1 marks these as repeats too
	}
	if p.Type != Publish && flags != p.Type.fixedFlags() {
		d.fail(Malformed, "it has the flags %#x", flags)
	}
	switch p.Type {
	case Connect:
		d.login(p)
	case Connack:
		d.connack(p)
	case Publish:
		d.publish(p, flags)
	case Puback, Pubrec, Pubrel, Pubcomp:
		p.ID = d.id()
		d.reason(p)
	case Subscribe, Unsubscribe:
		d.filters(p)
	case Suback, Unsuback:
		p.ID = d.id()
		d.properties(&p.Properties, p.Type)
		for _, reason := range d.take(len(d.rest)) {
			p.Reasons = append(p.Reasons, Reason(reason))
		}
	case Disconnect, Auth:
		d.reason(p)
	case Pingreq, Pingresp:
	default:
		d.fail(Malformed, "no version has it")
	}
	if len(d.rest) > 0 {
		d.fail(Malformed, "it has %d bytes after its last field", len(d.rest))
	}
}

// reason reads a reason and properties, which may be left out.
func (d *decoder) reason(p *Packet) {
	if d.version == V5 && len(d.rest) > 0 {
		p.Reason = Reason(d.byte())
	}
	if len(d.rest) > 0 {
		d.properties(&p.Properties, p.Type)
	}
}

func (d *decoder) publish(p *Packet, flags byte) {
	p.Dup, p.QoS, p.Retain = flags&8 != 0, flags>>1&3, flags&1 != 0
	if p.QoS > 2 {
		d.fail(Malformed, "its QoS is 3")
	}
	if topic := d.text(); string(topic) != p.Topic {
		p.Topic = string(topic)
	}
	if p.QoS > 0 {
		p.ID = d.id()
	}
	d.properties(&p.Properties, Publish)
	p.Payload = d.take(len(d.rest))
}

func (d *decoder) filters(p *Packet) {
	p.ID = d.id()
	d.properties(&p.Properties, p.Type)
	if len(d.rest) == 0 {
		d.fail(ProtocolError, "it has no topic filter")
	}
	for len(d.rest) > 0 {
		f := Filter{Text: d.string()}
		if p.Type == Subscribe {
			f.Options = Options(d.byte())
		}
		switch o := f.Options; {
		case o >= 1<<6 || d.version < V5 && o > 2:
			d.fail(Malformed, "a filter has the options %#x", o)
		case o.QoS() > 2 || o.Has(RetainedIfNew) && o.Has(RetainedNever):
			d.fail(ProtocolError, "a filter has the options %#x", o)
		}
		p.Filters = append(p.Filters, f)
	}
}

func (d *decoder) connack(p *Packet) {
	p.SessionPresent, p.Reason = d.byte()&1 != 0, Reason(d.byte())
	if d.version < V5 {
		p.Reason = connectCodes[min(int(p.Reason), len(connectCodes)-1)]
	}
	d.properties(&p.Properties, Connack)
}

// login also sets the decoder's version, so that even a CONNECT that fails can be answered in it.
func (d *decoder) login(p *Packet) {
	const bridge = 0x80 // mosquitto's bridges set it to ask for no echo, and try without it when refused
	name, version := d.string(), Version(d.byte())
	switch {
	case name != "MQTT" && name != "MQIsdp":
		d.fail(Malformed, "it names the protocol %.20q", name)
	case version < V31 || version > V5 || name != protocolName(version):
		d.fail(UnsupportedVersion, "it asks for level %d of %s, and the broker speaks versions 3.1, 3.1.1 and 5", version&^bridge, name)
	}
	if d.err != nil {
		return
	}
	d.version = version
	flags := d.byte()
	hasUser, hasPassword, hasWill := flags&0x80 != 0, flags&0x40 != 0, flags&4 != 0
	l := &Login{Version: version, CleanStart: flags&2 != 0, KeepAlive: d.uint16()}
	p.Login = l
	willQoS := flags >> 3 & 3
	strayWill := !hasWill && flags&0x38 != 0 && version > V31
	if flags&1 != 0 || willQoS > 2 || strayWill || version == V311 && hasPassword && !hasUser {
		d.fail(Malformed, "it has the connect flags %#x", flags)
	}
	d.properties(&p.Properties, Connect)
	l.ClientID = d.string()
	if hasWill {
		l.Will = &Packet{Type: Publish, QoS: willQoS, Retain: flags&0x20 != 0}
		d.properties(&l.Will.Properties, will)
		l.Will.Topic, l.Will.Payload = d.string(), bytes.Clone(d.binary())
	}
	// Version 3.1 lets the length overrule these two flags.
	if hasUser && (version > V31 || len(d.rest) > 0) {
		l.User = d.string()
	}
	if hasPassword && (version > V31 || len(d.rest) > 0) {
		l.Password = string(d.binary())
	}
}
