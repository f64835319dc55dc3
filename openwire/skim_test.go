package openwire

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// variedMessage has each form of every field that a skimmer must read or pass over.
func variedMessage(random *rand.Rand) *Message {
	text := func() string { return oneOf(random, "", "a", "é世😀\x00", strings.Repeat("long", 20)) }
	long := func() int64 { return oneOf[int64](random, 0, 7, 1<<20, 1<<40, -1) }
	nullable := func() NullString { return oneOf(random, NullString{}, NewString(text())) }
	producer := func() ProducerID {
		return oneOf(random, ProducerID{}, ProducerID{ConnectionID(text()), long(), long()})
	}
	destination := func() Destination { return oneOf(random, Destination{}, Queue("q"), Topic("é.>")) }
	transaction := func() TransactionID {
		return oneOf[TransactionID](random, nil, LocalTransactionID{ConnectionID(text()), long()}, XATransactionID{7, text(), text()})
	}
	return &Message{
		Header: Header{CommandID: random.Int32(), ResponseRequired: oneOf(random, false, true)},
		Kind:   MessageKind(random.IntN(int(BlobMessage) + 1)), Priority: uint8(random.IntN(10)), Persistent: oneOf(random, false, true),
		MessageID:  oneOf(random, MessageID{}, MessageID{text(), producer(), long(), long()}),
		ProducerID: producer(), Destination: destination(), OriginalDestination: destination(), ReplyTo: destination(),
		TransactionID: transaction(), OriginalTransactionID: transaction(),
		GroupID: nullable(), GroupSequence: random.Int32(), CorrelationID: nullable(), Type: nullable(), UserID: nullable(),
		Timestamp: long(), Expiration: long(),
		BrokerPath:           slices.Repeat([]BrokerID{"b"}, oneOf(random, 0, 1, 200, 700)), // for each size of the flag block
		Content:              oneOf(random, nil, []byte{}, []byte("body")),
		MarshalledProperties: oneOf(random, nil, must(appendMap(nil, map[string]any{"p": text()}, 1))),
	}
}

func TestSkimmingAgreesWithDecoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var got Message // used again, as a store does
	for range 2000 {
		data := must(AppendMessage(nil, variedMessage(random)))
		m := must(DecodeMessage(data))
		want := Message{
			MessageID: m.MessageID, CorrelationID: m.CorrelationID, Timestamp: m.Timestamp, Type: m.Type,
			MarshalledProperties: m.MarshalledProperties,
		}
		if err := SkimMessage(&got, data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("skimmed %+v (%v), and decoded %+v", got, err, m)
		}
	}
}

func TestSkimmingRefusesWhatEndsBeforeTheProperties(t *testing.T) {
	m := typicalMessage()
	data := must(AppendMessage(nil, m))
	end := strings.Index(string(data), string(m.MarshalledProperties)) + len(m.MarshalledProperties)
	for size := range end {
		if err := SkimMessage(new(Message), data[:size]); !errors.Is(err, ErrMalformed) {
			t.Fatalf("the first %d bytes of %d gave %v", size, end, err)
		}
	}
}

func BenchmarkStoredMessage(b *testing.B) {
	data := must(AppendMessage(nil, typicalMessage()))
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			must(DecodeMessage(data))
		}
	})
	b.Run("skim", func(b *testing.B) {
		for m := new(Message); b.Loop(); {
			must(m, SkimMessage(m, data))
		}
	})
}
