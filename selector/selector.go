// Package selector compiles and evaluates JMS message selectors.
//
// The language is ActiveMQ Classic's, with its header identifiers, its extensions
// and those of its quirks that live selectors depend on; docs/selectors.md lists
// them. A selector is compiled once and reads only the properties that it names,
// straight from their wire form. Its Conditions let an index of messages, or an Index
// of selectors, pass over what cannot match. What to do about an evaluation error is
// the caller's concern.
package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/amqd/amqd/openwire"
)

const (
	// maxLength is the longest selector, in bytes, that OpenWire can carry.
	maxLength = 1<<16 - 1
	// maxDepth bounds recursion in parsing and evaluation. A chain of AND or of OR
	// counts once however long it is.
	maxDepth = 500

	// convertPrefix makes comparisons read strings as numbers, for STOMP's sake.
	convertPrefix = "convert_string_expressions:"
)

// A Selector is a compiled selector. It is immutable and safe for concurrent use.
// The nil Selector matches every message.
type Selector struct {
	text       string
	root       node
	conditions *[]Condition // a pointer keeps Selector comparable
	wildcard   bool
}

// Parse compiles a selector. Blank text means no selector, and gives nil.
// Any error is a *SyntaxError.
func Parse(text string) (*Selector, error) {
	if len(text) > maxLength {
		return nil, newSyntaxError(text, maxLength, fmt.Sprintf("the selector is longer than %d bytes", maxLength))
	}
	if strings.Trim(text, whiteSpace) == "" {
		return nil, nil
	}
	root, wildcard, err := parse(text)
	if err != nil {
		return nil, err
	}
	settleEarly(root)
	return &Selector{text: text, root: root, conditions: new(rankedConditions(root)), wildcard: wildcard}, nil
}

// Match reports whether the selector is TRUE for m. An error, such as arithmetic
// on a string, concerns this message alone and comes with false.
func (s *Selector) Match(m *openwire.Message) (bool, error) {
	if s == nil {
		return true, nil
	}
	v, err := s.root.eval(m)
	return err == nil && v.isTrue(), err
}

// String returns the text that was parsed.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// A SyntaxError says where and why a selector was refused.
type SyntaxError struct {
	Offset       int // in bytes, from 0
	Line, Column int // in characters, from 1
	Reason       string
}

func newSyntaxError(text string, offset int, reason string) *SyntaxError {
	before := text[:offset]
	return &SyntaxError{
		Offset: offset,
		Line:   1 + strings.Count(before, "\n"),
		Column: 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]),
		Reason: reason,
	}
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("invalid selector at line %d, column %d: %s", e.Line, e.Column, e.Reason)
}
