package ledger

import "math"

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
	word, bit := s.locate(n)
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

func (s *numberSet) has(n int64) bool {
	if n < s.floor {
		return true
	}
	word, bit := s.locate(n)
	return word < len(s.words) && s.words[word]&bit != 0
}

// end returns a number above all that are in the set.
func (s *numberSet) end() int64 { return s.floor + 64*int64(len(s.words)) }

func (s *numberSet) locate(n int64) (word int, bit uint64) {
	offset := uint64(n - s.floor)
	return int(offset / 64), 1 << (offset % 64)
}
