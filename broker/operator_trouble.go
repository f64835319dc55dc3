package broker

import (
	"github.com/amqd/amqd/internal/store"
)

// Trouble returns the stored entries of the record of trouble, by slot. It may be called before Start.
func (o Operator) Trouble() (map[uint64][]byte, error) {
	if o.b.storage.Store == nil {
		return nil, nil
	}
	return o.b.storage.Store.Trouble()
}

// MayPutTrouble reports false while a disk is about to overflow, or a node of the group could not read the entries.
func (o Operator) MayPutTrouble() bool {
	s := o.b.storage
	return s.Store == nil || s.Committer.Writable() >= store.FormatMoves && s.Store.HasRoomForTrouble()
}

// PutTrouble replaces entries of the record of trouble, once MayPutTrouble allows it. They count against no limit.
func (o Operator) PutTrouble(entries map[uint64][]byte) error {
	if o.b.storage.Store == nil {
		return nil
	}
	batch := store.Batch{Lazy: true}
	for slot, entry := range entries {
		batch.PutTrouble(slot, entry)
	}
	return o.do(func(work *Deferred) error {
		return work.wait(func(done Reply) { o.b.write(&batch, done) })
	})
}
