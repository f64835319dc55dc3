package soak

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/amqd/amqd/internal/ledger"
)

// atRisk is how long before a stop a non-persistent message may have been sent, and be lost with
// it. Every consumer comes round sooner, so an older one was lost while the broker was up.
const atRisk = time.Minute

// An account is a flow's ledger for one recipient: a queue's consumers, or one subscriber. It adds
// the checks on a message's body and time, and keeps what went wrong for the report.
type account struct {
	name, flow string
	persistent bool
	refusable  bool // the broker may have no room for any of its messages
	ledger     ledger.Ledger

	mu              sync.Mutex // guards the fields below
	sentMs          []int64    // by number
	withdrawn       int
	repeated, wrong int
	firstWrong      error
}

// addSent enters count messages that are about to be sent, and returns the number of the first.
func (a *account) addSent(count int) (first int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first = len(a.sentMs)
	for range count {
		a.sentMs = append(a.sentMs, time.Now().UnixMilli())
	}
	return first
}

func (a *account) confirm(payloads []payload) {
	for _, l := range payloads {
		a.ledger.Confirm(int64(l.number))
	}
}

// withdraw is for messages that will be rolled back, or have been refused.
func (a *account) withdraw(payloads []payload) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.withdrawn += len(payloads)
	for _, l := range payloads {
		arrived := a.ledger.Withdraw(int64(l.number))
		if arrived {
			a.faultLocked(l.body(), "was refused")
		}
	}
}

// wasAnswered reports whether any of its messages was confirmed, refused or rolled back.
func (a *account) wasAnswered() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.withdrawn > 0 || a.ledger.Balance().Confirmed > 0
}

func (a *account) hasArrived(l payload) bool { return a.ledger.HasArrived(int64(l.number)) }

func (a *account) arrive(body string, redelivered bool) {
	l, ok := parsePayload(body)
	a.mu.Lock()
	defer a.mu.Unlock()
	if !ok || l.flow != a.flow || l.number >= len(a.sentMs) {
		a.faultLocked(body, "was never sent")
		return
	}
	verdict := a.ledger.Arrive(int64(l.number), redelivered)
	switch {
	case verdict == ledger.Withdrawn:
		a.faultLocked(body, "was rolled back or refused")
	case l.early():
		a.faultLocked(body, "came early")
	case verdict == ledger.Duplicate:
		a.faultLocked(body, "came twice without the redelivered flag")
	case verdict == ledger.Redelivered:
		a.repeated++
	}
}

// excuseSince lets the messages that were sent from a time on be lost.
func (a *account) excuseSince(since time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first, _ := slices.BinarySearch(a.sentMs, since.UnixMilli())
	for number := first; number < len(a.sentMs); number++ {
		a.ledger.Excuse(int64(number))
	}
}

func (a *account) faultLocked(body, fault string) {
	a.wrong++
	if a.firstWrong == nil {
		a.firstWrong = fmt.Errorf("%.40q %s", body, fault)
	}
}

// A balance counts an account's messages.
type balance struct {
	confirmed, missing, excused, repeated, wrong int
}

// balance also returns what is amiss if no more will arrive.
func (a *account) balance() (balance, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	counted := a.ledger.Balance()
	b := balance{confirmed: counted.Confirmed, missing: counted.Missing, excused: counted.Excused, repeated: a.repeated, wrong: a.wrong}
	switch {
	case b.missing > 0:
		return b, fmt.Errorf("%s: %d confirmed messages are lost, from number %d, sent at %s", a.name, b.missing,
			counted.FirstMissing, time.UnixMilli(a.sentMs[counted.FirstMissing]).Format(time.TimeOnly))
	case b.wrong > 0:
		return b, fmt.Errorf("%s: %d deliveries were wrong; the first, %w", a.name, b.wrong, a.firstWrong)
	case b.confirmed == 0 && !a.refusable:
		return b, fmt.Errorf("%s: no message was confirmed", a.name)
	}
	return b, nil
}

// accounts are judged together.
type accounts []*account

// brokerStopped excuses the non-persistent messages that a stop which began at that time may have lost.
func (all accounts) brokerStopped(at time.Time) {
	for _, a := range all {
		if !a.persistent {
			a.excuseSince(at.Add(-atRisk))
		}
	}
}

func (all accounts) total() (sum balance) {
	for _, a := range all {
		b, _ := a.balance() // report gives the verdict
		sum.confirmed += b.confirmed
		sum.missing += b.missing
		sum.excused += b.excused
		sum.repeated += b.repeated
		sum.wrong += b.wrong
	}
	return sum
}

// firstFault returns what is amiss with the first account that does not balance.
func (all accounts) firstFault() error {
	for _, a := range all {
		if _, err := a.balance(); err != nil {
			return err
		}
	}
	return nil
}

// report writes a table of the accounts, and fails for each that does not balance.
func (all accounts) report(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Messages\tconfirmed\tlost\twrong\trepeated, flagged\tnon-persistent, gone at a stop")
	line := func(name string, b balance) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\n", name, b.confirmed, b.missing, b.wrong, b.repeated, b.excused)
	}
	var faults []error
	for _, a := range all {
		b, err := a.balance()
		line(a.name, b)
		faults = append(faults, err)
	}
	line("all", all.total())
	return errors.Join(append(faults, table.Flush())...)
}
