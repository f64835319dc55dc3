package mapping

import (
	"hash/crc32"
	"iter"
	"math"
	"strings"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// An Encoding is one message as an AMQP consumer gets it. It may be used again after Reset.
type Encoding struct {
	// Parts are its bytes, of which many are the message's own.
	Parts [][]byte
	Size  int
	// Format is the transfer's message-format.
	Format uint32

	b wire.Builder
}

// EncodeOptions are what an encoding depends on beside the message.
type EncodeOptions struct {
	Now int64 // in epoch milliseconds
	// OnlyStampedUserID says that the broker decides each JMSXUserID, so a message without one may have no user-id.
	OnlyStampedUserID bool
}

// Encode encodes m, as it came if that was by AMQP.
func (e *Encoding) Encode(m *openwire.Message, opts EncodeOptions) {
	o, encoded, cameByAMQP := originalOf(m)
	properties, _ := openwire.Entries(encoded) // the broker accepts none that cannot be read
	native := false
	for name, value := range properties {
		switch name {
		case propertyMessageFormat:
			e.Format = uint32(value.Int())
		case propertyNative:
			native = value.Bool() && m.Kind == openwire.BytesMessage
		}
	}
	if native {
		o.heads = nil
		o.sections, _ = m.Bytes()
	}
	if cameByAMQP || native {
		changed := !cameByAMQP || o.checksum != crc32.ChecksumIEEE(encoded)
		if restored := e.restore(m, o, properties, changed, opts); restored {
			return
		}
		e.Reset()
	}
	e.compose(m, properties, opts.Now)
}

// Reset lets go of the message.
func (e *Encoding) Reset() {
	const spareParts = 64
	clear(e.Parts)
	*e = Encoding{Parts: e.Parts[:0], b: wire.Builder{Bytes: e.b.Bytes[:0]}}
	if cap(e.b.Bytes) > spareBytes || cap(e.Parts) > spareParts {
		*e = Encoding{}
	}
}

// add appends bytes that stay where they are.
func (e *Encoding) add(part []byte) {
	if len(part) > 0 {
		e.Parts = append(e.Parts, part)
		e.Size += len(part)
	}
}

// addBuilt appends what has been built since the builder had so many bytes.
func (e *Encoding) addBuilt(since int) { e.add(e.b.Bytes[since:]) }

// restore encodes the original sections, with what the broker has decided since. It reports false if they are not sound.
func (e *Encoding) restore(m *openwire.Message, o original, properties iter.Seq2[string, openwire.Value], changed bool, opts EncodeOptions) bool {
	var s sections
	if err := s.parse(o.sections); err != nil || s.body != nil && len(o.heads) > 0 {
		return false
	}
	e.restoreHeader(m, &s, opts.Now)
	e.add(s.deliveryAnnotations)
	e.add(s.messageAnnotations)
	e.restoreProperties(m, &s, opts.OnlyStampedUserID)
	if changed || hasBrokers(s.applicationProperties) {
		e.mergeApplicationProperties(&s, properties)
	} else {
		e.add(s.applicationProperties)
	}
	e.add(s.body)
	sound := len(o.heads) == 0 || e.restoreBody(m, o.heads)
	e.add(s.footer)
	return sound
}

// remainingTTL returns the header's ttl, which each node on a message's way lowers, or 0 for none.
func remainingTTL(m *openwire.Message, now int64) uint32 {
	if m.Expiration <= 0 || m.Expiration-now > math.MaxUint32 {
		return 0
	}
	return uint32(max(m.Expiration-now, 1))
}

func (e *Encoding) restoreHeader(m *openwire.Message, s *sections, now int64) {
	was := &s.headerField
	ttl := remainingTTL(m, now)
	if was[fieldTTL].Int() == 0 && s.field[fieldExpiryTime].Int() != 0 {
		ttl = 0
	}
	redelivered := m.RedeliveryCounter != deliveryCountOf(s)
	if m.Persistent == was[fieldDurable].Bool() && int64(ttl) == was[fieldTTL].Int() && !redelivered {
		e.add(s.header)
		return
	}
	b := &e.b
	defer e.addBuilt(len(b.Bytes))
	header := b.Fields(wire.Header)
	b.Bool(m.Persistent)
	b.Value(was[fieldPriority])
	buildOptionalUint(b, ttl)
	b.Bool(was[fieldFirstAcquirer].Bool() && !redelivered)
	b.Uint(uint32(max(m.RedeliveryCounter, 0)))
	b.End(header)
}

func buildOptionalUint(b *wire.Builder, n uint32) {
	if n == 0 {
		b.Null(1)
	} else {
		b.Uint(n)
	}
}

func buildTime(b *wire.Builder, millis int64) {
	if millis == 0 {
		b.Null(1)
	} else {
		b.Timestamp(millis)
	}
}

func buildUserID(b *wire.Builder, m *openwire.Message) {
	if m.UserID.Valid {
		b.Binary([]byte(m.UserID.String))
	} else {
		b.Null(1)
	}
}

// restoreProperties replaces a user-id that the broker has stamped, and an expiry time
// that it has changed. A client would drop a dead letter that still had its old one.
func (e *Encoding) restoreProperties(m *openwire.Message, s *sections, onlyStampedUserID bool) {
	user, expires := s.field[fieldUserID], s.field[fieldExpiryTime].Int()
	newUser := m.UserID.Valid && (user.Kind() != wire.Binary || string(user.Data()) != m.UserID.String) ||
		!m.UserID.Valid && onlyStampedUserID && !user.IsNull()
	newExpiry := expires != 0 && max(expires, 1) != m.Expiration
	if !newUser && !newExpiry {
		e.add(s.properties)
		return
	}
	b := &e.b
	defer e.addBuilt(len(b.Bytes))
	properties := b.Fields(wire.Properties)
	for i, value := range s.field {
		switch {
		case i == fieldUserID && newUser:
			buildUserID(b, m)
		case i == fieldExpiryTime && newExpiry:
			buildTime(b, m.Expiration)
		default:
			b.Value(value)
		}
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

// mergeApplicationProperties adds the properties that the broker has set, and leaves out a schedule that it has carried out.
func (e *Encoding) mergeApplicationProperties(s *sections, properties iter.Seq2[string, openwire.Value]) {
	b := &e.b
	start := len(b.Bytes)
	b.Describe(wire.ApplicationProperties)
	merged := b.Map()
	kept := map[string]bool{}
	for key, value := range valueOf(s.applicationProperties).Entries() {
		if name := key.Text(); !isBrokers(name) && !isReplacedOnTheWay(name) {
			kept[name] = true
			b.Value(key)
			b.Value(value)
		}
	}
	for name, value := range properties {
		if !kept[name] && !strings.HasPrefix(name, amqpPrefix) {
			buildString(b, name)
			buildValue(b, value.Any())
		}
	}
	isEmpty := b.Count() == 0
	b.End(merged)
	if !isEmpty || s.applicationProperties != nil {
		e.addBuilt(start)
	}
}

// isReplacedOnTheWay reports whether the broker may change or remove a property that a sender may set.
func isReplacedOnTheWay(name string) bool {
	return strings.HasPrefix(name, schedulePrefix) || name == "scheduledJobId" || name == "redeliveryDelay"
}

// restoreBody fills the heads of the body's sections with the JMS body, and reports whether that fits them exactly.
func (e *Encoding) restoreBody(m *openwire.Message, heads []byte) bool {
	data, _, err := bodyData(m)
	for previous := wire.Unknown; len(heads) > 0; {
		head, rest, ok := wire.CutHead(heads)
		own := data[:min(head.DataSize, uint64(len(data)))]
		if !ok || !isBodyAfter(head, previous) || !holdsDataOf(head.Kind, m) || !head.Fits(own) {
			return false
		}
		e.add(head.Bytes)
		e.add(own)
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
