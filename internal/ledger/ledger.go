// Package ledger finds the lost and the repeated among numbered messages, for the load test and the soak.
//
// While messages arrive nearly in order, a ledger takes a few words however long the run. Numbers
// count from 0, and the caller checks that an arriving one was really sent.
package ledger

import "sync"

// A Ledger follows one sender's messages to one recipient, which must get each once: all the
// consumers of a queue together, or one subscriber of a topic. The zero value is empty, and it is
// safe for concurrent use.
type Ledger struct {
	mu                            sync.Mutex
	confirmed, withdrawn, excused numberSet
	arrived                       numberSet
	onlyFlagged                   map[int64]bool // those whose every arrival had the redelivered flag
}

// A Verdict says what one arrival of a message was.
type Verdict uint8

// The verdicts.
const (
	First       Verdict = iota
	Redelivered         // a repeat, of which all copies but one had the redelivered flag
	Duplicate           // a second copy without that flag
	Withdrawn           // it should never have arrived
)

// Arrive records an arrival.
func (l *Ledger) Arrive(number int64, redelivered bool) Verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	isNew := l.arrived.add(number)
	switch {
	case l.withdrawn.has(number):
		return Withdrawn
	case isNew && redelivered:
		if l.onlyFlagged == nil {
			l.onlyFlagged = map[int64]bool{}
		}
		l.onlyFlagged[number] = true
		return First
	case isNew:
		return First
	case redelivered:
		return Redelivered
	case l.onlyFlagged[number]: // two consumers have raced to record their copies
		delete(l.onlyFlagged, number)
		return Redelivered
	default:
		return Duplicate
	}
}

// HasArrived reports whether a message has arrived at least once.
func (l *Ledger) HasArrived(number int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arrived.has(number)
}

// Confirm records that the broker has confirmed a message, which must now arrive. Until then it may or may not.
func (l *Ledger) Confirm(number int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.confirmed.add(number)
}

// Withdraw records that a message was refused or rolled back, and so must not arrive. It reports whether it already has.
func (l *Ledger) Withdraw(number int64) (arrived bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.withdrawn.add(number)
	return l.arrived.has(number)
}

// Excuse records that a message may be lost even if it is confirmed, as a non-persistent one is when the broker stops.
func (l *Ledger) Excuse(number int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.excused.add(number)
}

// A Balance counts the confirmed messages, and those of them that have not arrived.
type Balance struct {
	Confirmed, Missing, Excused int
	FirstMissing                int64
}

// Balance takes time in proportion to the highest confirmed number.
func (l *Ledger) Balance() (b Balance) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for number := range l.confirmed.end() {
		if !l.confirmed.has(number) {
			continue
		}
		b.Confirmed++
		switch {
		case l.arrived.has(number):
		case l.excused.has(number):
			b.Excused++
		default:
			if b.Missing == 0 {
				b.FirstMissing = number
			}
			b.Missing++
		}
	}
	return b
}
