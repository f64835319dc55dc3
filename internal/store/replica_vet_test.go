package store

import (
	"errors"
	"slices"
	"testing"

	"github.com/amqd/amqd/internal/store/storetest"
)

func openReplica(t *testing.T) *Store {
	t.Helper()
	s, err := OpenReplica(small(storetest.NewDisk()))
	check(t, err)
	t.Cleanup(func() { _ = s.Close() }) // some tests fail it
	return s
}

func entryOf(t *testing.T, fill func(*Batch)) []byte {
	t.Helper()
	var b Batch
	fill(&b)
	entry, err := b.MoveTo(nil)
	check(t, err)
	return entry
}

func TestVetPassesAllThatABrokerDoes(t *testing.T) {
	t.Parallel()
	s, w := openReplica(t), newWorkload(1)
	for index := range uint64(200) {
		entry := entryOf(t, w.fill)
		check(t, s.Vet(entry))
		check(t, s.Apply(index+1, entry))
	}
}

func TestVetRefusesWhatApplyWould(t *testing.T) {
	t.Parallel()
	staged := entryOf(t, func(b *Batch) { b.Stage(7, message(7, 10)) })
	for name, entry := range map[string][]byte{
		"a link to nothing": entryOf(t, func(b *Batch) { b.Link(7, plainRef(1, 1)) }),
		"a link too early":  append(entryOf(t, func(b *Batch) { b.Link(7, plainRef(1, 1)) }), staged[1:]...),
		"a torn entry":      staged[:len(staged)-1],
		"another version":   {batchVersion + 1},
		"a new operation":   {batchVersion, opSetApplied + 1}, // fails below once there is one: teach Vet
	} {
		s := openReplica(t)
		if err := s.Vet(entry); !errors.Is(err, ErrImpossible) || s.Err() != nil {
			t.Errorf("%s: Vet returned %v, and the store has the error %v", name, err, s.Err())
		}
		if s.Apply(1, entry) == nil {
			t.Errorf("%s can be applied", name)
		}
	}
	copies := entryOf(t, func(b *Batch) { b.Add(message(1, 1<<20), slices.Repeat([]Ref{plainRef(1, 1)}, 1<<10)...) })
	wantMention(t, openReplica(t).Vet(copies), "too much to replicate")
}
