package history

import (
	"encoding/binary"
	"slices"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A destination's past messages are numbered from 1, and each run of SegmentSize numbers has a Segment. It holds a
// posting for every property of every message, so nobody has to say in advance what will be searched. The
// postings are dealt into Parts by their hash, and a search reads one part of each segment.
const (
	SegmentSize = 4096
	Parts       = 8
)

const (
	// A posting is a hash (4 bytes), and the message's place in the segment (2 bytes), both big-endian.
	postingBytes = 6
	// A message with more than maxProperties gets anyHash in every part, which every search proposes.
	maxProperties = 64
	anyHash       = 0
)

// indexedHeaders are those that a selector's Conditions may name, but for JMSTimestamp, which is searched by range.
var indexedHeaders = []string{"JMSMessageID", "JMSCorrelationID", "JMSType"}

// SegmentStart returns the number after which the segment of a message begins.
func SegmentStart(number uint64) uint64 { return (number - 1) / SegmentSize * SegmentSize }

// A Segment is the postings of each part, in the order of their messages.
type Segment [Parts][]byte

// Add indexes the message that has a number. It needs only what [openwire.SkimMessage] reads.
func (s *Segment) Add(number uint64, m *openwire.Message) {
	for _, name := range indexedHeaders {
		s.addField(number, m, name)
	}
	count := 0
	for name := range openwire.PropertyNames(m) {
		count++
		if count > maxProperties {
			for part := range s {
				s.post(part, anyHash, number)
			}
			return
		}
		s.addField(number, m, name)
	}
}

func (s *Segment) addField(number uint64, m *openwire.Message, name string) {
	if key, ok := (selector.Field{Name: name}).Key(m); ok {
		part, hash := hashOf(name, key)
		s.post(part, hash, number)
	}
}

func (s *Segment) post(part int, hash uint32, number uint64) {
	s[part] = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(s[part], hash), uint16((number-1)%SegmentSize))
}

// hashOf is stored, and must never change. It is the 64-bit FNV-1a of name and key, with its halves XORed
// for the hash, and its top half modulo Parts for the part.
func hashOf(name string, key selector.Key) (part int, hash uint32) {
	h := uint64(14695981039346656037)
	for _, text := range [...]string{name, string(key)} {
		for i := range len(text) {
			h = (h ^ uint64(text[i])) * 1099511628211
		}
	}
	return int(h >> 32 % Parts), uint32(h>>32) ^ uint32(h)
}

// A Query is, for each part, the sorted hashes of which a matching message has at least one.
type Query [Parts][]uint32

// NewQuery returns nil unless the selector needs a property or an indexed header to equal one of some values.
func NewQuery(sel *selector.Selector) *Query {
	isRange := func(r selector.Range) bool { return !r.IsSingle() }
	for _, c := range sel.Conditions() {
		if c.Converted || c.Name == "JMSTimestamp" || len(c.Ranges) == 0 || slices.ContainsFunc(c.Ranges, isRange) {
			continue
		}
		q := new(Query)
		for _, r := range c.Ranges {
			part, hash := hashOf(c.Name, r.Low)
			q[part] = append(q[part], hash)
		}
		for _, hashes := range q {
			slices.Sort(hashes)
		}
		return q
	}
	return nil
}

// AppendCandidates appends the numbers of the messages that may match, from one part of the segment that begins after start.
func (q *Query) AppendCandidates(numbers []uint64, part int, start uint64, postings []byte) []uint64 {
	hashes := q[part]
	lowest, highest := hashes[0], hashes[len(hashes)-1]
	for ; len(postings) >= postingBytes; postings = postings[postingBytes:] {
		hash := binary.BigEndian.Uint32(postings)
		if hash-lowest > highest-lowest && hash != anyHash {
			continue
		}
		if _, found := slices.BinarySearch(hashes, hash); found || hash == anyHash {
			numbers = append(numbers, start+1+uint64(binary.BigEndian.Uint16(postings[4:])))
		}
	}
	return numbers
}
