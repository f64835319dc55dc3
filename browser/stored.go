package browser

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/amqd/amqd/selector"
)

// Keep names the fields whose columns cover the whole queue and never make way for others.
// The caller extends them ahead of any search, and may store their segments.
func (x *Index) Keep(names []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.kept = names
	x.deleteLocked(func(c *column) bool { return x.keepsLocked(c.field) && c.from > x.floor })
}

// Extend takes one bounded step towards covering a kept field up to a sequence. It returns the column's
// segments, which between them cover all that the queue holds as far as they go, and whether it has arrived.
func (x *Index) Extend(name string, upTo uint64) (segments []*Segment, done bool, err error) {
	c, err := x.reach(selector.Field{Name: name}, upTo, upTo)
	if c == nil {
		return nil, false, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if c.from > x.floor { // it is no longer kept
		return nil, true, nil
	}
	return c.segments, c.through >= upTo, err
}

// Restore gives a kept field the segments that Extend once returned, or the first so many of them.
func (x *Index) Restore(name string, segments []*Segment) {
	if len(segments) == 0 {
		return
	}
	c := &column{field: selector.Field{Name: name}, through: segments[len(segments)-1].through, segments: segments, bytes: bytesOf(segments)}
	if _, err := x.use(c.field, 0, 0); err == nil {
		x.offer(c)
	}
}

var errMalformed = errors.New("a stored segment of an index is malformed")

// MarshalBinary returns the bytes that docs/storage-format.md describes. It never fails.
func (s *Segment) MarshalBinary() ([]byte, error) {
	data := make([]byte, 0, s.size())
	for _, n := range []uint64{s.base, s.through, uint64(len(s.blocks))} {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	for _, b := range s.blocks {
		data = binary.BigEndian.AppendUint32(data, uint32(b.end))
		data = append(data, byte(len(b.first)), byte(len(b.last)))
		data = append(append(data, b.first...), b.last...)
	}
	for _, p := range s.postings {
		data = binary.BigEndian.AppendUint64(data, uint64(p))
	}
	return data, nil
}

// UnmarshalBinary undoes MarshalBinary, for a new Segment. It keeps no part of data.
func (s *Segment) UnmarshalBinary(data []byte) error {
	const headerBytes, blockHeaderBytes, postingBytes = 24, 6, 8
	if len(data) < headerBytes {
		return errMalformed
	}
	s.base, s.through = binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:])
	blocks, rest := binary.BigEndian.Uint64(data[16:]), data[headerBytes:]
	var previous block
	for range blocks {
		if len(rest) < blockHeaderBytes || len(rest) < blockHeaderBytes+int(rest[4])+int(rest[5]) {
			return errMalformed
		}
		keys, first, last := rest[blockHeaderBytes:], int(rest[4]), int(rest[5])
		b := block{selector.Key(keys[:first]), selector.Key(keys[first : first+last]), int(binary.BigEndian.Uint32(rest))}
		if b.end <= previous.end || b.first < previous.last || b.last < b.first {
			return errMalformed
		}
		s.blocks, previous, rest = append(s.blocks, b), b, keys[first+last:]
	}
	if len(rest)%postingBytes != 0 || len(rest)/postingBytes != previous.end {
		return errMalformed
	}
	s.postings = make([]posting, 0, previous.end)
	for each := range slices.Chunk(rest, postingBytes) {
		s.postings = append(s.postings, posting(binary.BigEndian.Uint64(each)))
	}
	return nil
}
