package store

import (
	"bytes"
	"fmt"
)

// PutTrouble stores an entry of the record of trouble, in place of the one in its slot. The caller
// bounds the record by reusing slots, and the store does not look into the entry. It needs [FormatMoves].
func (b *Batch) PutTrouble(slot uint64, entry []byte) {
	l := b.begin(opPutTrouble, slot, uint64(len(entry)))
	l.bytes = append(l.bytes, entry...)
}

func (a *applier) putTrouble(slot uint64, entry []byte) {
	a.head.format = max(a.head.format, FormatMoves)
	a.set(numberKey(a.key, prefixTrouble, slot), entry)
}

// Trouble returns the entries of the record of trouble, by slot.
func (s *Store) Trouble() (map[uint64][]byte, error) {
	if err := s.db.Acquire(); err != nil {
		return nil, err
	}
	defer s.db.Release()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	entries := map[uint64][]byte{}
	err := s.applier.each(prefixTrouble, func(key []byte, d *decoder) { entries[keyNumber(key)] = bytes.Clone(d.rest) })
	if err != nil {
		return nil, fmt.Errorf("read the record of trouble in %s: %w", s.opts.Dir, s.db.Explain(err))
	}
	return entries, nil
}

// HasRoomForTrouble reports whether the record of trouble may be written. It is small and
// matters most on a full disk, so it may use the reserve, short of what the next flush needs.
func (s *Store) HasRoomForTrouble() bool {
	w := &s.space
	w.refresh()
	reserve := w.reserve.Load()
	return w.room()+headroom(reserve)+reserve >= w.floor()/2
}
