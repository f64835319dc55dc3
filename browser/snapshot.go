// Package browser lists a queue's messages without consuming them.
//
// A Snapshot is the messages that were there when it was taken, in delivery order,
// less any consumed since. It reads them with a Cursor, in batches, so that a deep
// queue never stalls its producers, and an Index lets the cursor skip to the messages
// that a selector can match. A Search finds messages by selector, id or
// position. Where messages are kept is the Queue's concern, and who gets them the caller's.
//
// This package is a part of the broker, and is free to change in any release.
package browser

import (
	"errors"

	"github.com/amqd/amqd/selector"
)

// A Queue holds messages in lists, which it delivers one after the other. Each list is ordered by sequence.
type Queue interface {
	// Lists returns how many lists there are, which never changes.
	Lists() int
	// Tail returns the newest sequence in any list.
	Tail() uint64
	// IsQuick reports whether reading a list takes no disk and little time.
	IsQuick(list int) bool
	// Open begins to read those of a list's messages in (after, upTo] that sel matches.
	Open(list int, sel *selector.Selector, after, upTo uint64) (Cursor, Scan)
}

// A Scan knows what has become of the batch that its Cursor read last.
type Scan interface {
	// Visit calls visit, under the queue's lock, with each of the items that is still there, as it is now.
	Visit(items []Item, visit func(Item))
	// Close frees what the queue keeps for the scan.
	Close()
}

// A Snapshot reads ranges of lists, in the order in which they were added.
// The zero value is empty. One goroutine at a time may use it.
type Snapshot struct {
	Selector *selector.Selector // nil selects all

	ranges  []listRange
	scan    Scan // of ranges[0]; nil until that is opened
	cursor  Cursor
	matches []Item
}

type listRange struct {
	queue       Queue
	list        int
	after, upTo uint64
}

// Add includes the messages of a list with sequences in (after, upTo].
func (s *Snapshot) Add(q Queue, list int, after, upTo uint64) {
	s.ranges = append(s.ranges, listRange{q, list, after, upTo})
}

// Done reports whether everything has been read and visited.
func (s *Snapshot) Done() bool { return len(s.ranges) == 0 }

// HasMatch reports whether a message has been read that is yet to be visited.
func (s *Snapshot) HasMatch() bool { return len(s.matches) > 0 }

// NextReadIsQuick reports whether Read would take no disk and little time.
func (s *Snapshot) NextReadIsQuick() bool {
	if s.scan != nil && s.cursor.Done() {
		return true
	}
	maySkim := s.scan != nil && s.cursor.Index != nil // and so read the other lists too
	return !maySkim && s.ranges[0].queue.IsQuick(s.ranges[0].list)
}

// Read takes one bounded step: it reads a batch, which may have no match, or ends a
// range. Call it while the snapshot is not Done and has no match.
func (s *Snapshot) Read() (err error) {
	if r := s.ranges[0]; s.scan == nil {
		s.cursor, s.scan = r.queue.Open(r.list, s.Selector, r.after, r.upTo)
	}
	if s.cursor.Done() {
		s.Close()
		s.ranges = s.ranges[1:]
		return nil
	}
	s.matches, err = s.cursor.Next()
	return err
}

// VisitNext calls visit, under the queue's lock, with the next match, unless that has been consumed.
func (s *Snapshot) VisitNext(visit func(Item)) { s.visit(1, visit) }

func (s *Snapshot) visit(n int, visit func(Item)) {
	s.scan.Visit(s.matches[:n], visit)
	clear(s.matches[:n])
	s.matches = s.matches[n:]
}

// Close ends the scan that is open, if any. A caller that stops before Done must call it.
func (s *Snapshot) Close() {
	if s.scan != nil {
		s.scan.Close()
		s.scan = nil
	}
}

// ErrStop is what a pause returns to end a walk or a search early, and successfully.
var ErrStop = errors.New("enough")

// Walk calls visit, under the queue's lock, with each match. After each batch it
// calls pause without the lock, and goes on if that returns nil.
func (s *Snapshot) Walk(visit func(Item), pause func() error) error {
	defer s.Close()
	for !s.Done() {
		if err := s.Read(); err != nil {
			return err
		}
		if s.scan == nil { // a range has ended
			continue
		}
		s.visit(len(s.matches), visit)
		if err := pause(); errors.Is(err, ErrStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
