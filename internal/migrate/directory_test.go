package migrate

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/kahadb"
	k "github.com/amqd/amqd/internal/kahadb/kahadbtest"
	"github.com/amqd/amqd/openwire"
)

func (r *rig) Receipts(_ context.Context, after browser.Position) (list importer.ReceiptList, err error) {
	r.check(r.call(http.MethodGet, fmt.Sprint("/import/receipts?after=", after), nil, &list))
	return list, r.from.step(func() {})
}

// copyFrom returns for each line its name and its counts: in the directory, copied, and copied before. Then come the problems and losses.
func (r *rig) copyFrom(dir string, opts Options) ([]string, error) {
	r.t.Helper()
	from, err := kahadb.Open(r.t.Context(), dir, kahadb.Options{})
	r.check(err)
	defer from.Close()
	report, err := RunDirectory(r.t.Context(), from, r, opts)
	var lines []string
	for _, l := range report.Lines {
		held := "?"
		if l.InSource != nil {
			held = fmt.Sprint(*l.InSource)
		}
		lines = append(lines, fmt.Sprint(l.Name, " ", held, " ", l.Moved, " ", l.Repeated))
	}
	return append(append(lines, report.Problems()...), report.Losses...), err
}

func (r *rig) wantCopy(dir string, opts Options, want ...string) {
	r.t.Helper()
	r.from.left = sound
	lines, err := r.copyFrom(dir, opts)
	r.check(err)
	r.want(lines, want...)
}

func (r *rig) resolveBranches(outcome string, count int) {
	r.t.Helper()
	var branches struct{ Items []broker.BranchView }
	r.check(r.call(http.MethodGet, "/branches", nil, &branches))
	if len(branches.Items) != count {
		r.t.Fatalf("the branches are %v", branches.Items)
	}
	for _, b := range branches.Items {
		r.check(r.call(http.MethodPost, "/branches/"+b.ID+"/"+outcome, []byte("{}"), new(any)))
	}
}

// stored is a message that rig.receive accepts.
func stored(tx k.Tx, to openwire.Destination, text string) k.Record {
	m := k.Message(to, text, nil)
	m.MessageID.TextView = text
	return k.Add(tx, to, text, k.Marshal(12, m))
}

func storedJob(id string, to openwire.Destination) k.Record {
	return k.Schedule(id, k.Message(to, id, nil), "", 0, 0, int(tomorrow.UnixMilli()))
}

// writeDirectory has "held" acknowledged, and "sent" sent, by a prepared branch.
func writeDirectory(t *testing.T) string {
	dir, x := t.TempDir(), k.XA(1, "x")
	queue, topic := orders.destination, durable.destination
	k.Write(t, dir, 1, k.Subscribe(topic, "ann", topic.Name, ""),
		stored(nil, queue, "held"), stored(nil, queue, "a"), stored(nil, topic, "held"), stored(nil, topic, "a"),
		k.Ack(x, queue, "held", ""), k.Ack(x, topic, "held", "ann"), stored(x, queue, "sent"), stored(x, topic, "sent"), k.Prepare(x))
	k.Write(t, filepath.Join(dir, "scheduler"), 1, storedJob("job", queue))
	return dir
}

var durable = backlog{destination: openwire.Topic("prices"), clientID: "ann", subscription: "sub"}

func TestACopyMayDieAtAnyStep(t *testing.T) {
	dir := writeDirectory(t)
	for steps := 0; ; steps++ {
		r := newRig(t, amqd.Config{Data: t.TempDir()})
		r.from.left = steps
		lines, err := r.copyFrom(dir, Options{})
		r.wantCopy(dir, Options{}, "queue://orders 1", "subscription sub of ann 1", "prepared XA branches 1", "scheduled jobs 1")
		if steps%2 == 0 {
			r.restart()
		}
		r.receive(orders, "a")
		r.receive(durable, "a")
		outcome, text := "commit", "sent"
		if steps%4 < 2 {
			outcome, text = "rollback", "held"
		}
		r.resolveBranches(outcome, 1)
		r.receive(orders, text)
		r.receive(durable, text)

		r.wantCopy(dir, Options{}, "queue://orders 1 0 1", "subscription sub of ann 1 0 1", "prepared XA branches 1 0 1", "scheduled jobs 1 0 1")
		if held, _ := r.Contents(t.Context()); held.Queues["orders"] != 0 || held.Subscriptions[0].Pending != 0 || held.Jobs != 1 {
			t.Fatalf("after a death at step %d, amqd has %+v", steps, held)
		}
		r.check(r.server.Close())
		if err == nil && len(lines) == 4 {
			return
		}
	}
}

func TestABranchHoldsItsAcksBehindADeepBacklog(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	earlier := t.TempDir()
	var records []k.Record
	var texts []string
	for i := range 4 * batchCount {
		texts = append(texts, fmt.Sprint(i, strings.Repeat(" ", 4000)))
		records = append(records, stored(nil, orders.destination, texts[i]))
	}
	k.Write(t, earlier, 1, records...)
	r.wantCopy(earlier, Options{}, "queue://orders 2000 2000 0", "scheduled jobs 0")
	r.wantCopy(writeDirectory(t), Options{}, "queue://orders 1 1", "subscription", "prepared XA branches 1 1", "scheduled jobs")
	r.resolveBranches("rollback", 1)
	r.receive(orders, append(texts, "held", "a")...)
}

func TestRolledBackMessagesReturnToTheirPlaces(t *testing.T) {
	for name, c := range map[string]struct {
		acks []string // each branch's, the oldest branch first
		want string
	}{
		"in the middle":               {[]string{"c"}, "abcdef"},
		"acknowledged out of order":   {[]string{"f", "dc", "a"}, "abcdef"},
		"others between move forward": {[]string{"be", "d"}, "abecdf"},
	} {
		t.Run(name, func(t *testing.T) {
			r, dir := newRig(t, amqd.Config{Data: t.TempDir()}), t.TempDir()
			queue, topic := orders.destination, durable.destination
			records := []k.Record{k.Subscribe(topic, "ann", topic.Name, "")}
			for text := range strings.SplitSeq("abcdef", "") {
				records = append(records, stored(nil, queue, text), stored(nil, topic, text))
			}
			for _, acks := range c.acks {
				x := k.XA(1, acks)
				for text := range strings.SplitSeq(acks, "") {
					records = append(records, k.Ack(x, queue, text, ""), k.Ack(x, topic, text, "ann"))
				}
				records = append(records, k.Prepare(x))
			}
			k.Write(t, dir, 1, records...)
			waiting := 6 - len(strings.Join(c.acks, ""))
			counts := fmt.Sprint(waiting, waiting, 0)
			r.wantCopy(dir, Options{}, "queue://orders "+counts, "subscription sub of ann "+counts, "prepared", "scheduled")
			r.resolveBranches("rollback", len(c.acks))
			r.receive(orders, strings.Split(c.want, "")...)
			r.receive(durable, strings.Split(c.want, "")...)
		})
	}
}

func TestOnlyWhatIsNewIsCopiedAgain(t *testing.T) {
	r, dir := newRig(t, amqd.Config{Data: t.TempDir()}), writeDirectory(t)
	r.wantCopy(dir, Options{DryRun: true}, "queue://orders 1 0 0", "subscription sub of ann 1 0 0", "prepared XA branches 1 0 0", "scheduled jobs 1 0 0")
	if held, _ := r.Contents(t.Context()); len(held.Queues)+len(held.Subscriptions) > 0 {
		t.Fatalf("a dry run left %+v", held)
	}
	r.wantCopy(dir, Options{}, "queue://orders 1 1 0", "subscription sub of ann 1 1 0", "prepared XA branches 1 1 0", "scheduled jobs 1 1 0")
	k.Write(t, dir, 2, k.Start(), k.Commit(k.XA(1, "x")), stored(nil, orders.destination, "b")) // Classic has run again
	r.wantCopy(dir, Options{}, "queue://orders 3 1 2", "subscription sub of ann 2 0 2", "scheduled jobs 1 0 1")
}

func TestTwoCopiesAtOnceRepeatNothing(t *testing.T) {
	r, dir := newRig(t, amqd.Config{Data: t.TempDir()}), writeDirectory(t)
	overtaken := false
	overtake := func(string, int64) { // once this run has listed the receipts
		if !overtaken {
			overtaken = true
			r.wantCopy(dir, Options{}, "queue://orders 1 1 0", "subscription", "prepared", "scheduled")
		}
	}
	r.wantCopy(dir, Options{Progress: overtake}, "queue://orders 1 0 1", "subscription sub of ann 1 0 1", "prepared XA branches 1 0 1", "scheduled jobs 1 0 1")
}

func TestWhatCannotBeCopiedIsNamed(t *testing.T) {
	r, dir := newRig(t, amqd.Config{Data: t.TempDir()}), t.TempDir()
	queue := orders.destination
	// Classic crashed after the job "fired" had sent its message, and before it had removed the job.
	fired := k.Message(queue, "fired", map[string]any{broker.JobIDProperty: "fired"})
	k.Write(t, dir, 1, k.Add(nil, queue, "odd", []byte("?")), k.Add(nil, queue, "fired", k.Marshal(12, fired)),
		k.Subscribe(durable.destination, "ann", "prices", "no selector"))
	k.Write(t, filepath.Join(dir, "scheduler"), 1, storedJob("fired", queue), storedJob("a", queue),
		storedJob("temporary", openwire.Destination{Kind: openwire.KindTempQueue, Name: "ID:x:1"}), storedJob("b", queue))
	r.wantCopy(dir, Options{}, "queue://orders 1 1 0", "subscription sub of ann ? 0 0", "scheduled jobs 3 2 0",
		"subscription sub of ann: 400", `scheduled jobs: 400 {"error":"job temporary is for`, "queue://orders has lost 1: odd cannot be decoded")
}
