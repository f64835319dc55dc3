package selector

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/amqd/amqd/openwire"
)

const (
	noEscape rune = -1
	anyRune  rune = -2 // an unescaped _

	// maxGappedRunes bounds a stretch of a pattern that lies between two % and has
	// a _ in it. That keeps the search for it to a few machine words a character.
	maxGappedRunes = 256
)

type like struct {
	operand node
	pattern likePattern
}

func (n *like) eval(m *openwire.Message) (value, error) {
	v, err := n.operand.eval(m)
	if err != nil || v.kind == kindNull {
		return null, err
	}
	return boolValue(v.kind == kindString && n.pattern.match(v.text)), nil
}

// A likePattern is a pattern cut at each %. The head and tail are anchored, and
// each stretch between is taken where it first occurs, so nothing backtracks.
type likePattern struct {
	head, tail []rune
	middle     []stretch
	open       bool // there is a %; otherwise the head is all
}

// A stretch is found in a text by cut, which returns what follows it.
type stretch interface {
	cut(text string) (rest string, found bool)
}

func compileLike(pattern string, escape rune) (likePattern, error) {
	parts := splitLike([]rune(pattern), escape)
	if len(parts) == 1 {
		return likePattern{head: parts[0]}, nil
	}
	p := likePattern{head: parts[0], tail: parts[len(parts)-1], open: true}
	for _, part := range parts[1 : len(parts)-1] {
		switch {
		case !slices.Contains(part, anyRune):
			p.middle = append(p.middle, solidStretch(part))
		case len(part) <= maxGappedRunes:
			p.middle = append(p.middle, newGappedStretch(part))
		default:
			return p, fmt.Errorf("a LIKE pattern has a _ among more than %d characters between two %%", maxGappedRunes)
		}
	}
	return p, nil
}

func splitLike(pattern []rune, escape rune) [][]rune {
	var parts [][]rune
	var part []rune
	for i := 0; i < len(pattern); i++ {
		switch r := pattern[i]; {
		case r == escape && i+1 < len(pattern) && slices.Contains([]rune{'%', '_', escape}, pattern[i+1]):
			i++
			part = append(part, pattern[i])
		case r == '%':
			parts, part = append(parts, part), nil
		case r == '_':
			part = append(part, anyRune)
		default:
			part = append(part, r)
		}
	}
	return append(parts, part)
}

func (p *likePattern) match(text string) bool {
	for _, want := range p.head {
		r, size := utf8.DecodeRuneInString(text)
		if size == 0 || want != r && want != anyRune {
			return false
		}
		text = text[size:]
	}
	for _, want := range slices.Backward(p.tail) {
		r, size := utf8.DecodeLastRuneInString(text)
		if size == 0 || want != r && want != anyRune {
			return false
		}
		text = text[:len(text)-size]
	}
	for _, s := range p.middle {
		var found bool
		text, found = s.cut(text)
		if !found {
			return false
		}
	}
	return p.open || text == ""
}

type solidStretch string

func (s solidStretch) cut(text string) (string, bool) {
	_, rest, found := strings.Cut(text, string(s))
	return rest, found
}

// positions has one bit for each character of a gappedStretch.
type positions [maxGappedRunes / 64]uint64

// A gappedStretch is searched for by the shift-and method: one pass over the text,
// with a bit for each prefix of the stretch that ends at the current character.
type gappedStretch struct {
	letters map[rune]positions
	gaps    positions
	last    int
}

func newGappedStretch(part []rune) *gappedStretch {
	s := &gappedStretch{letters: map[rune]positions{}, last: len(part) - 1}
	for i, r := range part {
		at := s.letters[r]
		at[i/64] |= 1 << (i % 64)
		s.letters[r] = at
	}
	s.gaps = s.letters[anyRune]
	return s
}

func (s *gappedStretch) cut(text string) (string, bool) {
	var alive positions
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		text = text[size:]
		fits, carry := s.letters[r], uint64(1)
		for i, word := range alive {
			alive[i], carry = (word<<1|carry)&(fits[i]|s.gaps[i]), word>>63
		}
		if alive[s.last/64]>>(s.last%64)&1 != 0 {
			return text, true
		}
	}
	return "", false
}

// HasWildcard reports whether a LIKE pattern in the selector has a % or _ that is not escaped.
func (s *Selector) HasWildcard() bool { return s != nil && s.wildcard }

func (p *likePattern) hasWildcard() bool { return p.open || slices.Contains(p.head, anyRune) }
