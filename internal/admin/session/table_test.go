package session

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func goesOn() EndedError { return "" }

func newTable() *Table { return NewTable(func(string, EndedError) {}) }

func begin(t *Table, user string) Token {
	time.Sleep(time.Millisecond) // so that one is the idlest
	return t.Begin("", Login{Name: user}, goesOn)
}

func want(t *testing.T, table *Table, token Token, outcome error) {
	t.Helper()
	if _, err := table.Use(token.ID()); !errors.Is(err, outcome) {
		t.Errorf("got %v, want %v", err, outcome)
	}
}

func TestOnlyTheTokenOpensTheLogin(t *testing.T) {
	table, login := newTable(), Login{User: "ann", Password: "hunter2", Name: "ann"}
	token, other := table.Begin("node.1", login, goesOn), table.Begin("node.1", login, goesOn)
	encrypted, err := table.Use(token.ID())
	if err != nil || bytes.Contains(encrypted, []byte("hunter2")) {
		t.Fatalf("the table holds %q, %v", encrypted, err)
	}
	if got, err := token.Decrypt(encrypted); got != login || token.Node() != "node.1" {
		t.Errorf("got %v of node %q, %v", got, token.Node(), err)
	}
	if got, err := other.Decrypt(encrypted); err == nil {
		t.Errorf("another token has read %v", got)
	}
	want(t, table, token+"x", ErrUnknown)
	want(t, newTable(), token, ErrRestarted)
	if id := Token("." + strings.Repeat("x", 1<<20)).ID(); len(id.Run) > runLength {
		t.Errorf("a long token has an id of %d bytes", len(id.Run))
	}
}

func TestIdleTimeAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ends []string
		table := NewTable(func(user string, why EndedError) { ends = append(ends, fmt.Sprint(user, ": ", why)) })
		idle, busy, deadline := begin(table, "idle"), begin(table, "busy"), time.Now().Add(MaxAge)
		time.Sleep(MaxIdle - time.Second)
		want(t, table, busy, nil)
		time.Sleep(time.Second)
		table.Review()
		if len(ends) != 1 || len(table.sessions) != 1 {
			t.Errorf("the review has ended %q", ends)
		}
		want(t, table, idle, ErrIdle)
		for time.Now().Before(deadline) {
			want(t, table, busy, nil)
			time.Sleep(time.Minute)
		}
		want(t, table, busy, ErrTooOld)
		if got := strings.Join(ends, "\n"); got != fmt.Sprintf("idle: %v\nbusy: %v", ErrIdle, ErrTooOld) {
			t.Errorf("the ends were reported as %q", got)
		}
	})
}

func TestTheNumberIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := newTable()
		bob, used, unused := begin(table, "bob"), begin(table, "ann"), begin(table, "ann")
		for range MaxPerUser - 2 {
			begin(table, "ann")
		}
		want(t, table, used, nil)
		begin(table, "ann")
		want(t, table, unused, ErrTooMany)
		want(t, table, used, nil)
		want(t, table, bob, nil)

		for n := range 4 * MaxInAll {
			begin(table, fmt.Sprint("user", n))
		}
		if len(table.sessions) != MaxInAll || table.HasEnded(bob.ID()) {
			t.Errorf("it holds %d sessions, or all that have ended", len(table.sessions))
		}
		want(t, table, bob, ErrUnknown)
	})
}
