package trouble

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// savePause is the least time between two writes, and so what a crash can lose.
const savePause = time.Second

// A Store keeps entries by slot. A broker.Operator is one.
type Store interface {
	Trouble() (map[uint64][]byte, error)
	MayPutTrouble() bool
	PutTrouble(map[uint64][]byte) error
}

// Load returns the record that a store holds. With an error it still returns
// a record, of what it could read: lost history is no reason to stop a broker.
func Load(from Store) (*Record, error) {
	r := NewRecord()
	stored, err := from.Trouble()
	for id, data := range stored {
		r.nextSlot = max(r.nextSlot, id+1)
		s := &slot{id: id}
		if unreadable := json.Unmarshal(data, &s.Entry); unreadable != nil {
			err = errors.Join(err, fmt.Errorf("entry %d of the record of trouble: %w", id, unreadable))
			continue
		}
		k := r.kindLocked(s.Kind) // nobody else has r yet
		k.slots = append(k.slots, s)
		r.number = max(r.number, s.Number)
	}
	return r, err
}

// Save writes each change to a store until ctx ends, and then what is left. While the store
// may not be written, changes wait in memory. A write that fails ends it, as it does the broker.
func (r *Record) Save(ctx context.Context, to Store) {
	for ctx.Err() == nil {
		select {
		case <-r.changed:
		case <-ctx.Done():
		}
		for ctx.Err() == nil && r.isUnsaved() {
			if err := r.saveChanges(to); err != nil {
				return
			}
			select {
			case <-time.After(savePause):
			case <-ctx.Done():
			}
		}
	}
	if r.isUnsaved() {
		_ = r.saveChanges(to) // the broker reports a store that fails
	}
}

func (r *Record) isUnsaved() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unsaved
}

func (r *Record) saveChanges(to Store) error {
	if !to.MayPutTrouble() {
		return nil
	}
	encoded := map[uint64][]byte{}
	for _, s := range r.takeUnsaved() {
		encoded[s.id], _ = json.Marshal(s.Entry) // fails only for a year beyond 9999
	}
	return to.PutTrouble(encoded)
}

func (r *Record) takeUnsaved() (copies []slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, k := range r.kinds {
		for _, s := range k.slots {
			if s.unsaved {
				copies = append(copies, *s)
				s.unsaved = false
			}
		}
	}
	r.unsaved = false
	return copies
}
