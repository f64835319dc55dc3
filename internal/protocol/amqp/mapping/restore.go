package mapping

import (
	"bytes"
	"reflect"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// A restorer encodes a message from its original sections. Selectors and the other protocols see the
// JMS message, which the broker, an operator or a forwarding client may have changed, and any
// bridge or OpenWire client can make up sections. So where the two differ, the JMS message decides.
type restorer struct {
	*Encoding
	m    *openwire.Message
	opts EncodeOptions
	// native says that the sections are m's body.
	native bool
	// complete says that m was made of the sections, so that what it lacks has been removed. Otherwise
	// an application or Classic's raw transformer has wrapped them, and m may simply not repeat them.
	complete bool

	s   sections
	was openwire.Message // the JMS headers that s stands for
}

// restore reports false if the sections are malformed, or those of another message. properties are m's.
func (r *restorer) restore(o original, properties []byte) bool {
	s := &r.s
	if err := s.parse(o.sections); err != nil || s.body != nil && len(o.heads) > 0 {
		return false
	}
	applyProperties(&r.was, s)
	if !r.native && len(o.heads) == 0 && !r.hasSameBody() {
		return false
	}
	defer r.decoder.reset()
	r.decoder.addProperties(s, r.Format, r.native)
	if r.decoder.err != nil {
		return false
	}

	r.restoreHeader()
	r.add(s.deliveryAnnotations)
	r.restoreMessageAnnotations()
	r.restoreProperties()
	if bytes.Equal(properties, r.decoder.properties) && !hasBrokers(s.applicationProperties) {
		r.add(s.applicationProperties)
	} else {
		was, now := propertiesByName(r.decoder.properties), propertiesByName(properties)
		if r.complete && (!hasAMQPProperties(now, was) || !hasAMQPProperties(was, now)) {
			return false
		}
		r.mergeApplicationProperties(was, now, properties)
	}
	r.add(s.body)
	sound := len(o.heads) == 0 || r.restoreBody(o.heads)
	r.add(s.footer)
	return sound
}

// hasSameBody reports whether the body among the sections stands for the JMS body.
func (r *restorer) hasSameBody() bool {
	var was openwire.Message
	if converted := setBody(&was, &r.s); !converted || was.Kind != r.m.Kind {
		return false
	}
	content, err := r.m.Bytes()
	if same := bytes.Equal(content, was.Content); same || was.Kind != openwire.MapMessage {
		return same && err == nil
	}
	then, _ := was.MapBody() // an import may have changed the order
	now, err := r.m.MapBody()
	return err == nil && reflect.DeepEqual(then, now)
}

// replaces reports whether the JMS message's value of a header replaces the one in the sections.
func replaces[T comparable](r *restorer, now, was T) bool {
	var absent T
	return now != was && (r.complete || now != absent)
}

func (r *restorer) restoreHeader() {
	m, s, was := r.m, &r.s, &r.s.headerField
	ttl := remainingTTL(m, r.opts.Now)
	if was[fieldTTL].Int() == 0 && s.field[fieldExpiryTime].Int() != 0 {
		ttl = 0
	}
	redelivered := m.RedeliveryCounter != deliveryCountOf(s)
	newPriority := m.Priority != priorityOf(s) && (r.complete || m.Priority != defaultPriority)
	if m.Persistent == was[fieldDurable].Bool() && int64(ttl) == was[fieldTTL].Int() && !redelivered && !newPriority {
		r.add(s.header)
		return
	}
	b := &r.b
	defer r.addBuilt(len(b.Bytes))
	header := b.Fields(wire.Header)
	b.Bool(m.Persistent)
	if newPriority {
		b.Ubyte(m.Priority)
	} else {
		b.Value(was[fieldPriority])
	}
	buildOptionalUint(b, ttl)
	b.Bool(was[fieldFirstAcquirer].Bool() && !redelivered)
	b.Uint(uint32(max(m.RedeliveryCounter, 0)))
	b.End(header)
}

// restoreMessageAnnotations gives a new reply-to its kind, which Qpid JMS takes from an annotation.
func (r *restorer) restoreMessageAnnotations() {
	kind := slices.Index(destinationTypes, r.m.ReplyTo.Kind)
	if kind < 0 || !replaces(r, r.m.ReplyTo, r.was.ReplyTo) {
		r.add(r.s.messageAnnotations)
		return
	}
	b := &r.b
	defer r.addBuilt(len(b.Bytes))
	buildSection(b, wire.MessageAnnotations, func() {
		for key, value := range valueOf(r.s.messageAnnotations).Entries() {
			if key.Text() != annotationReplyTo {
				b.Value(key)
				b.Value(value)
			}
		}
		b.Symbol(annotationReplyTo)
		b.Byte(int8(kind))
	})
}

// changedFields says which fields of the properties section the JMS message replaces.
func (r *restorer) changedFields() (changed [propertiesFields]bool) {
	m, was := r.m, &r.was
	// Every JMS message has an id and a timestamp, so one that wraps the sections has its own.
	if id := was.MessageID; r.complete && id.TextView != "" && id.TextView != m.MessageID.TextView {
		changed[fieldMessageID] = id.String() != m.MessageID.String()
	}
	changed[fieldCreationTime] = r.complete && was.Timestamp != 0 && was.Timestamp != m.Timestamp
	changed[fieldExpiryTime] = was.Expiration != 0 && was.Expiration != m.Expiration // or a client would drop a dead letter
	changed[fieldUserID] = replaces(r, m.UserID, was.UserID) ||
		r.opts.OnlyStampedUserID && !m.UserID.Valid && !r.s.field[fieldUserID].IsNull()
	changed[fieldSubject] = replaces(r, m.Type, was.Type)
	changed[fieldReplyTo] = replaces(r, m.ReplyTo, was.ReplyTo)
	changed[fieldCorrelationID] = replaces(r, m.CorrelationID, was.CorrelationID)
	changed[fieldGroupID] = replaces(r, m.GroupID, was.GroupID)
	changed[fieldGroupSequence] = replaces(r, m.GroupSequence, was.GroupSequence)
	return changed
}

func (r *restorer) restoreProperties() {
	changed := r.changedFields()
	if !slices.Contains(changed[:], true) {
		r.add(r.s.properties)
		return
	}
	var composed wire.Builder
	buildProperties(&composed, r.m, r.m.Kind)
	var replacements [propertiesFields]wire.Value
	readFields(composed.Bytes, replacements[:])

	b := &r.b
	defer r.addBuilt(len(b.Bytes))
	properties := b.Fields(wire.Properties)
	for i, value := range r.s.field {
		if changed[i] {
			value = replacements[i]
		}
		b.Value(value)
	}
	b.End(properties)
}

func hasBrokers(applicationProperties wire.Value) bool {
	for key := range valueOf(applicationProperties).Entries() {
		if isBrokers(key.Text()) {
			return true
		}
	}
	return false
}

// propertiesByName keeps the first property of each name, as a selector does.
func propertiesByName(encoded []byte) map[string]openwire.Value {
	byName := map[string]openwire.Value{}
	entries, _ := openwire.Entries(encoded) // the broker accepts none that cannot be read
	for name, value := range entries {
		if _, seen := byName[name]; !seen {
			byName[name] = value
		}
	}
	return byName
}

func isSameScalar(a, b openwire.Value) bool {
	return a.Kind() == b.Kind() && a.Int() == b.Int() && a.Text() == b.Text()
}

// hasAMQPProperties reports whether properties has each of the others that stands for an annotation or a field.
func hasAMQPProperties(properties, others map[string]openwire.Value) bool {
	for name, other := range others {
		value, found := properties[name]
		if strings.HasPrefix(name, amqpPrefix) && (!found || !isSameScalar(value, other)) {
			return false
		}
	}
	return true
}

// mergeApplicationProperties keeps the entries whose JMS form is what it was, and adds the other JMS properties.
func (r *restorer) mergeApplicationProperties(was, now map[string]openwire.Value, properties []byte) {
	b := &r.b
	start := len(b.Bytes)
	b.Describe(wire.ApplicationProperties)
	merged := b.Map()
	written, changed := map[string]bool{}, false
	for key, value := range valueOf(r.s.applicationProperties).Entries() {
		name := key.Text()
		old, hadJMSForm := was[name]
		current, isPresent := now[name]
		var stays bool
		switch {
		case strings.HasPrefix(name, amqpPrefix): // which never became a property
			stays = true
		case isPresent:
			stays = hadJMSForm && isSameScalar(old, current)
		default:
			stays = !isBrokers(name) && !strings.HasPrefix(name, schedulePrefix) && (!hadJMSForm || !r.complete)
		}
		if stays && (!written[name] || !isName(key)) {
			written[name] = isName(key)
			b.Value(key)
			b.Value(value)
		} else {
			changed = true
		}
	}
	entries, _ := openwire.Entries(properties)
	for name, value := range entries {
		_, wasProperty := was[name]
		isAnnotation := strings.HasPrefix(name, amqpPrefix) || strings.HasPrefix(name, schedulePrefix) && !wasProperty
		if !written[name] && !isAnnotation {
			written[name], changed = true, true
			buildString(b, name)
			buildValue(b, value.Any())
		}
	}
	b.End(merged)
	if changed {
		r.addBuilt(start)
	} else {
		r.add(r.s.applicationProperties)
	}
}

// restoreBody fills the heads of the body's sections with the JMS body, and reports whether that fits them exactly.
func (r *restorer) restoreBody(heads []byte) bool {
	data, _, err := bodyData(r.m)
	for previous := wire.Unknown; len(heads) > 0; {
		head, rest, ok := wire.CutHead(heads)
		own := data[:min(head.DataSize, uint64(len(data)))]
		if !ok || !isBodyAfter(head, previous) || !holdsDataOf(head.Kind, r.m) || !head.Fits(own) {
			return false
		}
		r.add(head.Bytes)
		r.add(own)
		previous, heads, data = head.Descriptor, rest, data[len(own):]
	}
	return err == nil && len(data) == 0
}

// isBodyAfter reports whether a section may be the first of a body, or the next.
func isBodyAfter(head wire.Head, previous wire.Descriptor) bool {
	if head.Descriptor == wire.AMQPValue {
		return previous == wire.Unknown
	}
	repeatable := head.Descriptor == wire.Data && head.Kind == wire.Binary || head.Descriptor == wire.AMQPSequence && head.Kind == wire.List
	return repeatable && (previous == wire.Unknown || previous == head.Descriptor)
}
