package loadtest

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A stamp opens each body, and says whose message it is and since when it has been on its way.
type stamp struct {
	producer int
	number   int64 // counts from 0 for each producer
	from     time.Duration
}

const (
	stampSize  = 16
	numberBits = 48
)

func (s stamp) put(body []byte) {
	binary.BigEndian.PutUint64(body, uint64(s.producer)<<numberBits|uint64(s.number))
	binary.BigEndian.PutUint64(body[8:], uint64(s.from))
}

func readStamp(body []byte) stamp {
	id := binary.BigEndian.Uint64(body)
	return stamp{
		producer: int(id >> numberBits),
		number:   int64(id & (1<<numberBits - 1)),
		from:     time.Duration(binary.BigEndian.Uint64(body[8:])),
	}
}

// A ledger records what has reached one recipient, which must get each message once: all the
// consumers of a queue together, or one subscriber of a topic.
type ledger struct {
	arrived atomic.Int64 // distinct messages

	mu   sync.Mutex
	seen []numberSet // by producer
}

func newLedger(producers int) *ledger {
	return &ledger{seen: make([]numberSet, producers)}
}

// enter returns how many distinct messages have arrived with this one, or 0 if it is a repeat.
func (l *ledger) enter(s stamp) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.seen[s.producer].add(s.number) {
		return 0
	}
	return l.arrived.Add(1)
}

// A numberSet keeps a bit for each number from its first gap on, so a sound run of any length
// takes a few words.
type numberSet struct {
	floor int64 // all numbers below it are in the set
	words []uint64
}

// add reports whether n is new.
func (s *numberSet) add(n int64) bool {
	if n < s.floor {
		return false
	}
	word, bit := int((n-s.floor)/64), uint64(1)<<((n-s.floor)%64)
	for word >= len(s.words) {
		s.words = append(s.words, 0)
	}
	if s.words[word]&bit != 0 {
		return false
	}
	s.words[word] |= bit
	for len(s.words) > 0 && s.words[0] == math.MaxUint64 {
		s.words = s.words[1:]
		s.floor += 64
	}
	return true
}
