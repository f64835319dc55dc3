package kahadb

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	k "github.com/amqd/amqd/internal/kahadb/kahadbtest"
	"github.com/amqd/amqd/openwire"
)

var (
	orders, other = openwire.Queue("orders"), openwire.Queue("other")
	eu, us        = openwire.Topic("prices.eu"), openwire.Topic("prices.us")
)

// A reading is all that a directory holds, with a line for each backlog, branch and job.
type reading struct{ lines, losses, notes []string }

func read(tb testing.TB, path string, opts Options, name func(*openwire.Message) string) (reading, error) {
	d, err := Open(tb.Context(), path, opts)
	if err != nil {
		return reading{}, err
	}
	defer d.Close()
	r := reading{losses: d.Losses, notes: d.Notes}
	describe := func(m *openwire.Message, err error) string {
		if isFatal(err) {
			tb.Fatal(err)
		}
		if err != nil {
			r.losses = append(r.losses, err.Error())
			return " ?"
		}
		return " " + name(m)
	}
	for _, b := range d.Backlogs {
		line := strings.TrimSpace(b.ClientID+" "+b.Destination.Name) + ":"
		for m, err := range b.Messages() {
			line += describe(m, err)
		}
		r.lines = append(r.lines, line)
	}
	for _, b := range d.Branches {
		line := "branch " + b.XID.GlobalID + ":"
		for op, err := range b.Operations() {
			line += describe(op.Message, err) + map[bool]string{true: "<", false: ">"}[op.IsAck] + op.ClientID + op.Destination.Name
		}
		r.lines = append(r.lines, line)
	}
	for j, err := range d.Jobs() {
		r.lines = append(r.lines, fmt.Sprintf("job %s at %d, %d left:%s", j.ID, j.DueMillis, j.RepeatsLeft, describe(j.Message, err)))
	}
	return r, nil
}

func bodyOf(m *openwire.Message) string {
	text, _ := m.Text()
	if m.RedeliveryCounter > 0 {
		text += fmt.Sprint("*", m.RedeliveryCounter)
	}
	if _, isCron := m.Lookup(cronProperty); isCron {
		text += "(cron)"
	}
	return text
}

func mustRead(t *testing.T, path string) reading {
	t.Helper()
	r, err := read(t, path, Options{}, bodyOf)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// wantMentions checks that each line contains its part.
func wantMentions(t *testing.T, got []string, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(got, parts, strings.Contains) {
		t.Errorf("got %q, want lines with %q", got, parts)
	}
}

func send(to openwire.Destination, name string) k.Record { return k.Send(nil, to, name, nil) }

func TestJournals(t *testing.T) {
	t1, t2, x, y := k.Local("1"), k.Local("2"), k.XA(1, "x"), k.XA(1, "y")
	cron := k.Message(orders, "m", map[string]any{cronProperty: "0 * * * *"})
	for name, c := range map[string]struct {
		files map[string][]k.Record
		want  []string
	}{
		"acks, repeats and updates": {map[string][]k.Record{"db-1.log": {
			send(orders, "a"), send(orders, "b"), send(orders, "c"), send(orders, "a"), k.Ack(nil, orders, "b", ""), k.Update(orders, "a", 2), send(orders, "b"),
		}}, []string{"orders: a*2 c b"}},
		"a transaction's messages arrive at its commit": {map[string][]k.Record{"db-1.log": {
			k.Send(t1, orders, "a", nil), send(orders, "b"), k.Send(t2, orders, "rolled back", nil), k.Ack(t2, orders, "b", ""), k.Commit(t1), k.Rollback(t2),
			k.Send(x, orders, "open", nil), k.Ack(x, orders, "a", ""),
		}}, []string{"orders: b a"}},
		"a branch that is begun again after a restart": {map[string][]k.Record{"db-1.log": {
			k.Send(x, orders, "forgotten", nil), k.Send(y, orders, "b", nil), k.Prepare(y), k.Start(), k.Send(x, orders, "a", nil), k.Commit(x), k.Commit(y),
		}}, []string{"orders: a b"}},
		"a prepared branch holds its acks, a wildcard subscription's too": {map[string][]k.Record{"db-1.log": {
			k.Subscribe(eu, "ann", "prices.>", ""), k.Subscribe(eu, "bob", "prices.eu", ""), send(eu, "p"), send(orders, "a"), send(orders, "b"),
			k.Ack(x, orders, "b", ""), k.Ack(x, eu, "p", "ann"), k.Send(x, us, "q", nil), k.Prepare(x),
		}}, []string{"orders: a", "ann prices.>:", "bob prices.eu: p", "branch x: q>prices.us b<orders p<annprices.eu"}},
		"subscriptions": {map[string][]k.Record{"db-1.log": {
			send(eu, "early"), k.Subscribe(eu, "ann", "prices.>", ""), k.Subscribe(us, "ann", "prices.>", ""), k.Subscribe(eu, "bob", "prices.eu", ""),
			k.Subscribe(eu, "cy", "prices.eu", ""), send(us, "u"), send(eu, "a"), k.Unsubscribe(eu, "bob"), k.Unsubscribe(eu, "cy"),
			k.Subscribe(eu, "bob", "prices.eu", "n > 1"), k.Send(nil, eu, "b", map[string]any{"n": int32(2)}), send(eu, "c"),
			k.Ack(nil, eu, "b", "ann"), k.Subscribe(eu, "ann", "prices.>", ""),
		}}, []string{"ann prices.>: a c u", "bob prices.eu: b"}},
		"removed destinations": {map[string][]k.Record{"db-1.log": {
			send(orders, "a"), send(other, "b"), k.Send(t1, other, "c", nil), k.RemoveDestination(orders), k.RemoveDestination(other), k.Commit(t1), send(orders, "d"),
		}}, []string{"orders: d"}},
		"copied acks keep their place before the commit, and before a second send": {map[string][]k.Record{
			"db-1.log":  {send(orders, "a"), send(orders, "b"), send(orders, "c"), send(orders, "d")},
			"db-3.log":  {k.Commit(t1), send(orders, "b")},
			"db-10.log": {k.CopiedFrom(2), k.Ack(t1, orders, "a", ""), k.Ack(nil, orders, "b", ""), k.Start(), k.Ack(nil, orders, "c", "")},
		}, []string{"orders: d b"}},
		"copies of a file that is still there": {map[string][]k.Record{
			"db-1.log": {send(orders, "a"), k.Ack(nil, orders, "a", ""), send(orders, "a")},
			"db-2.log": {k.CopiedFrom(1), k.Ack(nil, orders, "a", "")},
		}, []string{"orders: a"}},
		"mKahaDB's transactions": {map[string][]k.Record{
			"txStore/db-1.log": {k.Start(), k.Prepare(k.XA(localFormatID, "decided"))},
			"#210/db-1.log": {
				k.Send(k.XA(localFormatID, "decided"), other, "a", nil), k.Prepare(k.XA(localFormatID, "decided")),
				k.Send(k.XA(localFormatID, "not"), other, "b", nil), k.Prepare(k.XA(localFormatID, "not")), k.Send(x, other, "c", nil), k.Prepare(x),
			},
			"queue#3a#2f#2forders/db-1.log": {k.Send(x, orders, "d", nil), k.Prepare(x)},
		}, []string{"orders:", "other: a", "branch x: c>other d>orders"}},
		"jobs": {map[string][]k.Record{"db-1.log": {k.Start()}, "broker/scheduler/db-1.log": {
			k.Schedule("cron", cron, "0 * * * *", 7, 3, 100), k.Schedule("series", cron, "", 7, 5, 107), k.Reschedule("cron", 100, 900, 1),
			k.Reschedule("series", 107, 200, 1), k.Reschedule("series", 300, 400, 3), k.Schedule("endless", cron, "", 0, -1, 50), k.Reschedule("endless", 50, 60, 1),
			k.Schedule("removed", cron, "", 0, 0, 70), k.RemoveJob("removed"), k.Schedule("in range", cron, "", 0, 0, 500), k.RemoveJobs(401, 500),
		}}, []string{"job endless at 60, -1 left: m", "job series at 400, 2 left: m", "job cron at 907, 3 left: m(cron)"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for path, records := range c.files {
				k.WriteFile(t, filepath.Join(dir, path), k.File(true, records...))
			}
			got := mustRead(t, dir)
			wantLines(t, got.lines, c.want...)
			wantLines(t, got.losses)
		})
	}
}

func TestEveryOpenWireVersionInOneStore(t *testing.T) {
	dir, want := t.TempDir(), "orders:"
	var records []k.Record
	for i := range 12 * 12 { // each after each
		for _, version := range []int{1 + i/12, 1 + i%12} {
			name := fmt.Sprint(len(records))
			records, want = append(records, k.Add(nil, orders, name, k.Marshal(version, k.Message(orders, name, nil)))), want+" "+name
		}
	}
	k.Write(t, dir, 1, append(records, k.Add(nil, orders, "odd", []byte("\x00\x00\x00\x01?")), send(orders, "last"))...)
	got := mustRead(t, dir)
	wantLines(t, got.lines, want+" ? last")
	wantMentions(t, got.losses, "odd cannot be decoded")
}

func TestAWriteMayBeCutShortAnywhere(t *testing.T) {
	for _, checksums := range []bool{true, false} {
		before, after := k.File(checksums, send(orders, "a")), k.File(checksums, send(orders, "a"), send(orders, "b"))
		for cut := len(before) - len(endMark); cut < len(after)-len(endMark)-1; cut++ { // the record's last byte is zero
			for _, preallocated := range []string{"", strings.Repeat("\x00", 500) + endMark} {
				dir := t.TempDir()
				file := slices.Concat(after[:cut], before[min(cut, len(before)):], []byte(preallocated))
				k.WriteFile(t, filepath.Join(dir, "db-1.log"), file)
				if got := mustRead(t, dir); !slices.Equal(got.lines, []string{"orders: a"}) || got.losses != nil {
					t.Fatalf("cut at %d, with checksums %t and %d bytes to spare: %q", cut, checksums, len(preallocated), got)
				}
			}
		}
	}
}

func TestBatchesMayFollowUnusedSpace(t *testing.T) {
	dir := t.TempDir()
	k.WriteFile(t, filepath.Join(dir, "db-1.log"), slices.Concat(k.File(true), make([]byte, 100_000), k.File(true), k.File(true, send(orders, "a"))))
	got := mustRead(t, dir)
	wantLines(t, got.lines, "orders: a")
	wantLines(t, got.losses)
}

func TestDamageCostsOnlyItsBatch(t *testing.T) {
	// A message may itself hold a journal.
	inner := k.Message(orders, "b", map[string]any{"file": k.File(true, send(orders, "inner"))})
	file := k.File(true, send(orders, "a"), k.Add(nil, orders, "b", k.Marshal(12, inner)), send(orders, "c"))
	start := len(k.File(true, send(orders, "a"))) - len(endMark)
	file[start+100] ^= 1
	dir := t.TempDir()
	k.WriteFile(t, filepath.Join(dir, "db-1.log"), file)
	got := mustRead(t, dir)
	wantLines(t, got.lines, "orders: a c")
	wantMentions(t, got.losses, fmt.Sprintf("db-1.log is damaged from byte %d to", start))
	wantMentions(t, got.losses, "it seems to have held: send b orders")

	file[start+100] ^= 1
	file[len(file)-20] ^= 1 // the last write was whole once, so this is no crash's doing
	k.WriteFile(t, filepath.Join(dir, "db-1.log"), file)
	got = mustRead(t, dir)
	wantLines(t, got.lines, "orders: a b")
	wantMentions(t, got.losses, "it seems to have held: send c orders")
}

func TestALocalTransactionOfUnknownOutcomeStaysPrepared(t *testing.T) {
	dir, tx := t.TempDir(), k.XA(localFormatID, "x")
	k.Write(t, filepath.Join(dir, "#210"), 1, k.Send(tx, orders, "a", nil), k.Prepare(tx))
	outcomes := k.File(true, k.Prepare(tx))
	outcomes[40] ^= 1
	k.WriteFile(t, filepath.Join(dir, "txStore", "db-1.log"), outcomes)
	got := mustRead(t, dir)
	wantLines(t, got.lines, "orders:", "branch x: a>orders")
	wantMentions(t, got.losses, "txStore is damaged")
}

func FuzzJournal(f *testing.F) {
	x := k.XA(1, "x")
	f.Add(k.File(false, k.Subscribe(eu, "ann", "prices.>", "n > 1"), send(eu, "a"), k.Ack(x, eu, "a", "ann"), k.Send(x, orders, "b", nil), k.Prepare(x), k.Update(orders, "c", 1)))
	f.Add(k.File(false, k.CopiedFrom(1), k.Commit(x), k.Schedule("j", k.Message(orders, "m", nil), "", 1, 2, 3), k.Reschedule("j", 3, 4, 1), k.RemoveJobs(0, 1)))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, file []byte) {
		k.WriteFile(t, filepath.Join(dir, "db-2.log"), file)
		k.WriteFile(t, filepath.Join(dir, "scheduler", "db-2.log"), file)
		mustRead(t, dir)
	})
}
