package ledger

import (
	"slices"
	"testing"
)

func TestOnlyOneCopyMayLackTheRedeliveredFlag(t *testing.T) {
	const plain, flagged = false, true
	for _, c := range []struct {
		copies []bool
		want   []Verdict
	}{
		{[]bool{plain, plain}, []Verdict{First, Duplicate}},
		{[]bool{plain, flagged, flagged, plain}, []Verdict{First, Redelivered, Redelivered, Duplicate}},
		{[]bool{flagged, flagged, plain, plain}, []Verdict{First, Redelivered, Redelivered, Duplicate}},
	} {
		var l Ledger
		var got []Verdict
		for _, redelivered := range c.copies {
			got = append(got, l.Arrive(70, redelivered))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("the flags %v gave %v, want %v", c.copies, got, c.want)
		}
	}
}

func TestBalanceCountsOnlyWhatWasConfirmed(t *testing.T) {
	var l Ledger
	for number := range int64(200) {
		if number != 5 {
			l.Confirm(number)
		}
		if number != 5 && number != 64 && number < 198 {
			l.Arrive(number, false)
		}
	}
	l.Excuse(0)
	l.Excuse(199)
	if got, want := l.Balance(), (Balance{Confirmed: 199, Missing: 2, Excused: 1, FirstMissing: 64}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
