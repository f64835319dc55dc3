package store

import (
	"cmp"
	"encoding/binary"
	"math"
)

// A key's first byte says what it holds. Capitals are bookkeeping, which changes
// with every commit and is kept in tables apart from the messages.
const (
	prefixApplied      = 'A' // in a replica, the index of the last log entry applied
	prefixCounters     = 'C' // + queue id
	prefixDropped      = 'D' // + key prefix
	prefixFingerprints = 'F' // + number of the record's first fingerprint
	prefixHead         = 'H'
	prefixQueue        = 'Q' // + queue id
	prefixRefCount     = 'R' // + body id
	prefixStaged       = 'S' // + body id
	prefixTrouble      = 'T' // + slot
	prefixBranch       = 'X' // + XID
	bookkeepingEnd     = 'a'
	prefixBody         = 'b' // + body id
	prefixMessages     = 'm' // + key prefix + key range + position
)

// A keyPrefix is the number with which the keys of one queue's messages begin. The store assigns
// these itself and never reuses one, so a dropped queue's keys can be cleared in the background.
type keyPrefix uint64

// A queue's key ranges 0 to 9 hold the refs of each priority; this one indexes them by deadline.
const deadlineKeyRange = priorities

// The last byte of a key in a priority's key range. A changed redelivery count has a
// key of its own, so that a ref is written only once; it sorts first, so that a
// scan has seen it by the time it meets the ref.
const (
	suffixRedeliveries = 0
	suffixRef          = 1
)

const (
	keyRangeStartLen = 1 + 8 + 1
	refKeyLen        = keyRangeStartLen + 8 + 1
	deadlineKeyLen   = keyRangeStartLen + 8 + 8
)

// A position orders the entries of a key range. Its deadline is 0 in a priority's key range.
type position struct {
	deadline int64
	sequence uint64
}

// maxPosition comes after every entry.
var maxPosition = position{math.MaxInt64, math.MaxUint64}

func (p position) before(o position) bool {
	return cmp.Or(cmp.Compare(p.deadline, o.deadline), cmp.Compare(p.sequence, o.sequence)) < 0
}

func earlier(a, b position) position {
	if b.before(a) {
		return b
	}
	return a
}

func numberKey[N ~uint64](dst []byte, prefix byte, n N) []byte {
	return binary.BigEndian.AppendUint64(append(dst, prefix), uint64(n))
}

// keyNumber undoes numberKey. A short key, as a table's bounds may be, reads as
// if padded with zeros.
func keyNumber(key []byte) uint64 { return numberAt(key, 1) }

func numberAt(key []byte, offset int) uint64 {
	var n [8]byte
	copy(n[:], key[min(offset, len(key)):])
	return binary.BigEndian.Uint64(n[:])
}

func keyRangeStart(dst []byte, prefix keyPrefix, id uint8) []byte {
	return append(numberKey(dst, prefixMessages, prefix), id)
}

func refKey(dst []byte, prefix keyPrefix, priority uint8, sequence uint64, suffix byte) []byte {
	return append(binary.BigEndian.AppendUint64(keyRangeStart(dst, prefix, priority), sequence), suffix)
}

func refSequence(key []byte) uint64 { return numberAt(key, keyRangeStartLen) }

func isRefKey(key []byte) bool { return len(key) == refKeyLen && key[refKeyLen-1] == suffixRef }

// signBit, flipped, makes signed numbers sort as their bytes do.
const signBit = 1 << 63

func deadlineKey(dst []byte, prefix keyPrefix, p position) []byte {
	dst = binary.BigEndian.AppendUint64(keyRangeStart(dst, prefix, deadlineKeyRange), uint64(p.deadline)^signBit)
	return binary.BigEndian.AppendUint64(dst, p.sequence)
}

func deadlinePosition(key []byte) position {
	return position{int64(numberAt(key, keyRangeStartLen) ^ signBit), numberAt(key, keyRangeStartLen+8)}
}
