package soak

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"text/tabwriter"
	"time"
)

// atRisk is how long before a stop a non-persistent message may have been sent, and be lost with
// it. Every consumer comes round sooner, so an older one was lost while the broker was up.
const atRisk = time.Minute

// An entry is what is known of one message.
type entry struct {
	sentMs    int64
	confirmed bool // otherwise it may arrive or not
	withdrawn bool // rolled back or refused, so it must not arrive
	excused   bool // non-persistent, and on its way when the broker stopped
	arrived   bool
	fresh     bool // it has arrived without the redelivered flag
}

// An account follows a flow's messages to one recipient: a queue's consumers, or one subscriber.
type account struct {
	name, flow string
	persistent bool
	refusable  bool // the broker may have no room for any of its messages

	mu              sync.Mutex
	entries         []entry // by number
	repeated, wrong int
	firstWrong      error
}

// open enters count messages that are about to be sent, and returns the number of the first.
func (a *account) open(count int) (first int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for range count {
		a.entries = append(a.entries, entry{sentMs: time.Now().UnixMilli()})
	}
	return len(a.entries) - count
}

func (a *account) confirm(letters []letter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, l := range letters {
		a.entries[l.number].confirmed = true
	}
}

// withdraw is for messages that will be rolled back, or have been refused.
func (a *account) withdraw(letters []letter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, l := range letters {
		e := &a.entries[l.number]
		e.withdrawn = true
		if e.arrived {
			a.faultLocked(l.body(), "was refused")
		}
	}
}

func (a *account) hasArrived(l letter) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.entries[l.number].arrived
}

func (a *account) arrive(body string, redelivered bool) {
	l, ok := readLetter(body)
	a.mu.Lock()
	defer a.mu.Unlock()
	if !ok || l.flow != a.flow || l.number >= len(a.entries) {
		a.faultLocked(body, "was never sent")
		return
	}
	e := &a.entries[l.number]
	switch {
	case e.withdrawn:
		a.faultLocked(body, "was rolled back or refused")
	case l.early():
		a.faultLocked(body, "came early")
	case e.fresh && !redelivered: // in any order, as two consumers race to enter their copies
		a.faultLocked(body, "came twice without the redelivered flag")
	case e.arrived:
		a.repeated++
	}
	e.arrived, e.fresh = true, e.fresh || !redelivered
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
	b, firstMissing := balance{repeated: a.repeated, wrong: a.wrong}, 0
	for number, e := range a.entries {
		if !e.confirmed {
			continue
		}
		b.confirmed++
		switch {
		case e.arrived:
		case e.excused:
			b.excused++
		default:
			b.missing++
			if b.missing == 1 {
				firstMissing = number
			}
		}
	}
	switch {
	case b.missing > 0:
		return b, fmt.Errorf("%s: %d confirmed messages are lost, from number %d, sent at %s", a.name, b.missing,
			firstMissing, time.UnixMilli(a.entries[firstMissing].sentMs).Format(time.TimeOnly))
	case b.wrong > 0:
		return b, fmt.Errorf("%s: %d deliveries were wrong; the first, %w", a.name, b.wrong, a.firstWrong)
	case b.confirmed == 0 && !a.refusable:
		return b, fmt.Errorf("%s: no message was confirmed", a.name)
	}
	return b, nil
}

// A ledger holds all the accounts.
type ledger []*account

// brokerStopped excuses the non-persistent messages that a stop which began at that time may have lost.
func (l ledger) brokerStopped(at time.Time) {
	since := at.Add(-atRisk).UnixMilli()
	for _, a := range l {
		a.mu.Lock()
		for i := len(a.entries) - 1; !a.persistent && i >= 0 && a.entries[i].sentMs >= since; i-- {
			a.entries[i].excused = true
		}
		a.mu.Unlock()
	}
}

func (l ledger) total() (sum balance) {
	for _, a := range l {
		b, _ := a.balance() // report gives the verdict
		sum = balance{sum.confirmed + b.confirmed, sum.missing + b.missing, sum.excused + b.excused, sum.repeated + b.repeated, sum.wrong + b.wrong}
	}
	return sum
}

// firstFault returns what is amiss with the first account that does not balance.
func (l ledger) firstFault() error {
	for _, a := range l {
		if _, err := a.balance(); err != nil {
			return err
		}
	}
	return nil
}

// report writes a table of the accounts, and fails for each that does not balance.
func (l ledger) report(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Messages\tconfirmed\tlost\twrong\trepeated, flagged\tnon-persistent, gone at a stop")
	line := func(name string, b balance) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\n", name, b.confirmed, b.missing, b.wrong, b.repeated, b.excused)
	}
	var faults []error
	for _, a := range l {
		b, err := a.balance()
		line(a.name, b)
		faults = append(faults, err)
	}
	line("all", l.total())
	return errors.Join(append(faults, table.Flush())...)
}
