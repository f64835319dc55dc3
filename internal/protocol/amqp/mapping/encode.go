package mapping

import (
	"math"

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

	b       wire.Builder
	decoder Decoder // which says what JMS properties the sections stand for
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
		r := restorer{Encoding: e, m: m, opts: opts, native: native, complete: cameByAMQP}
		if restored := r.restore(o, encoded); restored {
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
	*e = Encoding{Parts: e.Parts[:0], b: wire.Builder{Bytes: e.b.Bytes[:0]}, decoder: e.decoder}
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

// remainingTTL returns the header's ttl, which each node on a message's way lowers, or 0 for none.
func remainingTTL(m *openwire.Message, now int64) uint32 {
	if m.Expiration <= 0 || m.Expiration-now > math.MaxUint32 {
		return 0
	}
	return uint32(max(m.Expiration-now, 1))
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
