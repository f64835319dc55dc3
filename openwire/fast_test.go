package openwire

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

// A traffic makes messages, dispatches and acks, most of which are usual ones.
type traffic struct{ *rand.Rand }

func pick[T any](g traffic, choices ...T) T { return choices[g.IntN(len(choices))] }

// rarely returns v once in forty times, and else the zero value.
func rarely[T any](g traffic, v T) (zero T) {
	if g.IntN(40) == 0 {
		return v
	}
	return zero
}

func (g traffic) bool() bool { return g.IntN(2) == 0 }

func (g traffic) long() int64 {
	return pick[int64](g, 0, 1, 1<<16-1, 1<<16, 1<<32-1, 1<<32, -1, g.Int64())
}

func (g traffic) header() Header { return Header{CommandID: g.Int32(), ResponseRequired: g.bool()} }

func (g traffic) connection() ConnectionID {
	return pick[ConnectionID](g, "ID:a-1", "ID:b-2") + rarely(g, ConnectionID(fmt.Sprint(g.IntN(500))))
}

func (g traffic) text() NullString {
	unusual := rarely(g, pick(g, "\x00", "é😀", strings.Repeat("x", 300), strings.Repeat("x", 1<<15), strings.Repeat("x", 1<<16)))
	return pick(g, NullString{}, NullString{}, NewString(""), NewString("text"+unusual))
}

func (g traffic) destination() Destination {
	name := "name" + rarely(g, pick(g, "?option", " ", "é", strings.Repeat("x", 300)))
	return pick(g, Destination{}, Queue(name), Topic(name), Destination{KindTempQueue, name}, rarely(g, Destination{Kind: KindQueue}))
}

func (g traffic) transaction() TransactionID {
	return pick[TransactionID](g, nil, nil, LocalTransactionID{g.connection(), 1}, XATransactionID{1, "global", pick(g, "a", "b")})
}

func (g traffic) messageID() MessageID {
	return pick(g, MessageID{}, MessageID{rarely(g, "ID:text"), ProducerID{g.connection(), 1, 2}, g.long(), g.long()})
}

func (g traffic) message() *Message {
	return &Message{
		Header: g.header(), Kind: MessageKind(g.IntN(int(BlobMessage))) + rarely(g, MessageKind(1)), Priority: uint8(g.IntN(256)),
		Persistent: g.bool(), Compressed: g.bool(), ReceivedByDFBridge: g.bool(), Droppable: g.bool(), GroupFirstForConsumer: g.bool(),
		GroupSequence: g.Int32(), RedeliveryCounter: g.Int32(), MessageID: g.messageID(), ProducerID: ProducerID{g.connection(), 1, 2},
		Destination: g.destination(), OriginalDestination: g.destination(), ReplyTo: g.destination(),
		TransactionID: g.transaction(), OriginalTransactionID: g.transaction(), TargetConsumerID: rarely(g, ConsumerID{g.connection(), 1, 2}),
		GroupID: g.text(), CorrelationID: g.text(), Type: g.text(), UserID: g.text(),
		Timestamp: g.long(), Expiration: g.long(), Arrival: g.long(), BrokerInTime: g.long(), BrokerOutTime: g.long(),
		BrokerPath: rarely(g, []BrokerID{"east"}), Cluster: rarely(g, []BrokerID{}), DataStructure: rarely[DataStructure](g, g.connection()),
		Content: pick(g, nil, []byte{}, []byte("body")), MarshalledProperties: pick(g, nil, []byte{}, []byte("properties")),
	}
}

func (g traffic) command() Command {
	consumer := ConsumerID{g.connection(), 1, 2}
	switch g.IntN(3) {
	case 0:
		return g.message()
	case 1:
		m := pick(g, g.message(), g.message(), nil)
		return &MessageDispatch{Header: g.header(), ConsumerID: consumer, Destination: g.destination(), Message: m, RedeliveryCounter: g.Int32()}
	}
	return &MessageAck{
		Header: g.header(), Destination: g.destination(), TransactionID: g.transaction(), ConsumerID: consumer, AckType: AckType(g.IntN(7)),
		FirstMessageID: g.messageID(), LastMessageID: g.messageID(), MessageCount: g.Int32(), PoisonCause: rarely(g, &Throwable{Class: "Error"}),
	}
}

// damage flips a bit of a frame, or changes its length.
func (g traffic) damage(frame []byte) []byte {
	frame = bytes.Clone(frame)
	switch g.IntN(8) {
	case 0:
		return frame[:g.IntN(len(frame))]
	case 1:
		return append(frame, 0)
	}
	frame[g.IntN(min(len(frame), 128))] ^= 1 << g.IntN(8)
	return frame
}

func TestFastPathsAgreeWithTheCodec(t *testing.T) {
	const frames = 2000
	for seed := range uint64(12) {
		g := traffic{rand.New(rand.NewPCG(seed, 0))}
		f := DefaultFormat()
		f.Version -= int(seed % 3)
		fastOut, generalOut, fastIn, generalIn := NewEncoder(f), NewEncoder(f), newDecoder(f), newDecoder(f)
		fastIn.ack = pick(g, nil, new(MessageAck))
		var fastWrites, fastReads int
		for i := range frames {
			v := g.command()
			if fastOut.c.encodeFast(v) {
				fastWrites++
			}
			fastOut.c.endEncoding()
			got, gotErr := fastOut.Append(nil, v)
			frame, err := generalOut.c.encode(nil, v, nil)
			if !bytes.Equal(got, frame) || fmt.Sprint(gotErr) != fmt.Sprint(err) {
				t.Fatalf("seed %d, frame %d: encoded as\n%x (%v), want\n%x (%v)", seed, i, got, gotErr, frame, err)
			}
			if err != nil {
				continue
			}
			frame = frame[sizePrefix:]
			// What the fast path accepts fills no slot, so it may be decoded any number of times.
			for _, variant := range [][]byte{frame, g.damage(frame), g.damage(frame), g.damage(frame)} {
				got := fastIn.c.decodeFast(variant, fastIn.ack)
				if got == nil {
					continue
				}
				fastReads++
				if want, err := generalIn.decodeAny(variant); !reflect.DeepEqual(got, want) {
					t.Fatalf("seed %d, frame %d: %x decoded as\n%+v, want\n%+v (%v)", seed, i, variant, got, want, err)
				}
			}
			if got, want := must(fastIn.Decode(frame)), must(generalIn.decodeAny(frame)); !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d, frame %d: decoded as\n%+v, want\n%+v", seed, i, got, want)
			}
		}
		if min(fastWrites, fastReads) < frames/4 {
			t.Errorf("seed %d: the fast paths wrote only %d frames and read %d", seed, fastWrites, fastReads)
		}
	}
}
