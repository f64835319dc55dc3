package mapping

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// spareBytes is the largest scratch buffer that is kept for the next message.
const spareBytes = 4 << 10

// A Decoder makes JMS messages of what one client sends.
type Decoder struct {
	// Native makes every message a BytesMessage that holds the encoded one.
	Native bool

	properties, heads []byte // scratch space
	err               error  // the first, of this message
}

// Decode fills m, which has its ids and the time of its arrival as Timestamp, and keeps
// nothing of encoded. If m has no destination, it gets the one that the message names.
func (d *Decoder) Decode(m *openwire.Message, encoded []byte, format uint32) error {
	var s sections
	if err := s.parse(encoded); err != nil {
		return err
	}
	defer d.reset()
	now := m.Timestamp
	if m.Destination.IsZero() {
		var err error
		if m.Destination, err = s.destination(fieldTo, annotationDestination); err != nil {
			return fmt.Errorf("%w: a message on a link without an address needs one in its field to: %w", broker.ErrInvalidDestination, err)
		}
	}
	applyHeader(m, &s)
	applyProperties(m, &s)
	hasJMSBody := !d.Native && setBody(m, &s)
	d.addProperties(&s, format, !hasJMSBody)
	d.addSchedule(valueOf(s.messageAnnotations), now)
	if !hasJMSBody {
		m.SetBytes(bytes.Clone(encoded))
		s = sections{}
	}
	d.keepOriginal(m, &s)
	return d.err
}

func (d *Decoder) reset() {
	d.properties, d.heads, d.err = d.properties[:0], d.heads[:0], nil
	if cap(d.properties)+cap(d.heads) > spareBytes {
		d.properties, d.heads = nil, nil
	}
}

// destination reads an address, whose kind a prefix gives, or else an annotation.
func (s *sections) destination(field int, annotation string) (openwire.Destination, error) {
	kind := pick(destinationTypes, valueOf(s.messageAnnotations).Get(annotation), openwire.KindQueue)
	return openwire.ParseDestination(strings.Clone(s.field[field].Text()), kind)
}

func priorityOf(s *sections) uint8 {
	if priority := s.headerField[fieldPriority]; !priority.IsNull() {
		return uint8(min(max(priority.Int(), 0), maxPriority))
	}
	return defaultPriority
}

func deliveryCountOf(s *sections) int32 {
	return int32(min(max(s.headerField[fieldDeliveryCount].Int(), 0), math.MaxInt16))
}

func applyHeader(m *openwire.Message, s *sections) {
	m.Persistent = s.headerField[fieldDurable].Bool()
	m.Priority = priorityOf(s)
	m.RedeliveryCounter = deliveryCountOf(s)
	if ttl := s.headerField[fieldTTL].Int(); ttl > 0 {
		m.Expiration = m.Timestamp + min(ttl, math.MaxUint32)
	}
}

func applyProperties(m *openwire.Message, s *sections) {
	m.MessageID.TextView, _ = idText(s.field[fieldMessageID])
	m.CorrelationID.String, m.CorrelationID.Valid = idText(s.field[fieldCorrelationID])
	m.Type = nullString(s.field[fieldSubject])
	m.GroupID = nullString(s.field[fieldGroupID])
	m.GroupSequence = int32(s.field[fieldGroupSequence].Int())
	if user := s.field[fieldUserID].Data(); len(user) > 0 && len(user) <= math.MaxInt16 && utf8.Valid(user) {
		m.UserID = openwire.NewString(string(user))
	}
	if !s.field[fieldReplyTo].IsNull() {
		m.ReplyTo, _ = s.destination(fieldReplyTo, annotationReplyTo) // or only AMQP clients see the address
	}
	if expires := s.field[fieldExpiryTime].Int(); expires != 0 {
		m.Expiration = max(expires, 1)
	}
	if created := s.field[fieldCreationTime].Int(); created != 0 {
		m.Timestamp = created
	}
}

// addProperties makes the JMS properties of a message, but for its schedule.
func (d *Decoder) addProperties(s *sections, format uint32, native bool) {
	d.properties = append(d.properties, 0, 0, 0, 0) // a count of none
	for _, p := range fieldProperties {
		if value := s.field[p.field]; isName(value) {
			d.add(p.name, value.Text())
		}
	}
	d.addEntries("", s.applicationProperties)
	d.addEntries(messageAnnotationPrefix, s.messageAnnotations)
	d.addEntries(footerPrefix, s.footer)
	if format != 0 {
		d.add(propertyMessageFormat, int64(format))
	}
	if native {
		d.add(propertyNative, true)
	}
}

// fieldProperties are the fields that JMS has no header for.
var fieldProperties = [...]struct {
	field int
	name  string
}{{fieldContentType, propertyContentType}, {fieldContentEncoding, propertyContentEncoding}, {fieldReplyToGroupID, propertyReplyToGroupID}}

func nullString(v wire.Value) openwire.NullString {
	return openwire.NullString{String: strings.Clone(v.Text()), Valid: isName(v)}
}

func (d *Decoder) add(name string, value any) {
	if d.err == nil {
		d.properties, d.err = openwire.AppendEntry(d.properties, name, value)
	}
}

// maxBinaryBytes bounds the binaries of one section that become properties, whose text may be four times as long.
const maxBinaryBytes = 64 << 10

var errTooManyEntries = errors.New("a map of properties or annotations has too many entries")

// addEntries makes a property of each entry of a section that JMS can hold.
func (d *Decoder) addEntries(prefix string, section wire.Value) {
	entries := valueOf(section)
	if n := entries.Count() / 2; n > MaxValues {
		d.err = fmt.Errorf("%w: %d, where %d are allowed", errTooManyEntries, n, MaxValues)
		return
	}
	binaryLeft := maxBinaryBytes
	for key, value := range entries.Entries() {
		name := key.Text()
		hidden := prefix == "" && (isBrokers(name) || strings.HasPrefix(name, amqpPrefix)) ||
			prefix == messageAnnotationPrefix && strings.HasPrefix(name, jmsAnnotationPrefix)
		if hidden || !isName(key) {
			continue
		}
		if value.Kind() == wire.Binary {
			if len(value.Data()) > binaryLeft {
				continue
			}
			binaryLeft -= len(value.Data())
		}
		if converted, ok := propertyValue(value); ok {
			d.add(prefix+name, converted)
		}
	}
}

// addSchedule turns the annotations that ask for a later delivery into the scheduler's properties.
func (d *Decoder) addSchedule(annotations wire.Value, now int64) {
	for key, value := range annotations.Entries() {
		switch name, n := key.Text(), value.Int(); {
		case name == "x-opt-delivery-time" && n > now:
			d.add(broker.DelayProperty, n-now)
		case name == "x-opt-delivery-delay" && n > 0:
			d.add(broker.DelayProperty, n)
		case name == "x-opt-delivery-period" && n > 0:
			d.add(schedulePrefix+"PERIOD", n)
		case name == "x-opt-delivery-repeat" && n > 0:
			d.add(schedulePrefix+"REPEAT", int32(min(n, math.MaxInt32)))
		case name == "x-opt-delivery-cron" && value.Text() != "":
			d.add(schedulePrefix+"CRON", value.Text())
		}
	}
}

// keepOriginal gives m its properties, and the sections as their trailer.
func (d *Decoder) keepOriginal(m *openwire.Message, s *sections) {
	body := s.body
	if body != nil && givesSameBytes(m, s) {
		body = nil
		for section, value := range s.bodySections() {
			d.heads = append(d.heads, section[:len(section)-len(value.Data())]...)
		}
	}
	head := trailerHead(len(d.heads))
	openwire.SetTrailer(m, d.properties, head[:], d.heads,
		s.header, s.deliveryAnnotations, s.messageAnnotations, s.properties, s.applicationProperties, body, s.footer)
}
