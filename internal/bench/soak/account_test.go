package soak

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAccounts(t *testing.T) {
	const fresh, flagged = false, true
	type books struct {
		accounts
		*account
		sent []payload // one, not yet confirmed
		body string
	}
	for name, c := range map[string]struct {
		flow flow
		play func(books)
		want string // in the error
	}{
		"delivered once":        {play: func(b books) { b.confirm(b.sent); b.arrive(b.body, fresh) }},
		"before its confirm":    {play: func(b books) { b.arrive(b.body, fresh); b.confirm(b.sent) }},
		"flagged repeat":        {play: func(b books) { b.confirm(b.sent); b.arrive(b.body, fresh); b.arrive(b.body, flagged) }},
		"repeat entered first":  {play: func(b books) { b.confirm(b.sent); b.arrive(b.body, flagged); b.arrive(b.body, fresh) }},
		"nothing confirmed":     {play: func(books) {}, want: "no message was confirmed"},
		"lost":                  {play: func(b books) { b.confirm(b.sent) }, want: "1 confirmed messages are lost"},
		"lost at a stop":        {play: func(b books) { b.confirm(b.sent); b.brokerStopped(time.Now()) }, want: "are lost"},
		"unflagged repeat":      {play: func(b books) { b.arrive(b.body, fresh); b.arrive(b.body, fresh) }, want: "came twice"},
		"rolled back":           {play: func(b books) { b.withdraw(b.sent); b.arrive(b.body, fresh) }, want: "was rolled back"},
		"refused after it came": {play: func(b books) { b.arrive(b.body, fresh); b.withdraw(b.sent) }, want: "was refused"},
		"cut short":             {play: func(b books) { b.arrive(b.body[:len(b.body)-1], fresh) }, want: "never sent"},
		"another flow's":        {play: func(b books) { b.arrive(payload{flow: "other"}.body(), fresh) }, want: "never sent"},
		"not yet sent":          {play: func(b books) { b.arrive(payload{flow: "f", number: 1}.body(), fresh) }, want: "never sent"},
		"early":                 {flow: flow{delay: time.Second}, play: func(b books) { b.arrive(b.body, fresh) }, want: "came early"},
		"non-persistent, gone at a stop": {
			flow: flow{transient: true},
			play: func(b books) { b.confirm(b.sent); b.brokerStopped(time.Now()) },
		},
		"non-persistent, lost long before a stop": {
			flow: flow{transient: true},
			play: func(b books) { b.confirm(b.sent); time.Sleep(atRisk + time.Second); b.brokerStopped(time.Now()) },
			want: "are lost",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.flow.name, c.flow.batch = "f", 1
				l := accounts(c.flow.openAccounts())
				sent := c.flow.nextBatch()
				c.play(books{l, l[0], sent, sent[0].body()})
				wantError(t, l.report(io.Discard), c.want)
			})
		})
	}
}

// wantError wants an error that holds text, or none if text is empty.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}
