package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

func TestAcceptedLossOfALogCostsOnlyTheWritesFromTheDamageOn(t *testing.T) {
	disk := killedAfter(t, 20)
	path, at := locate(t, disk, logSuffix, message(15, 20).Content)
	check(t, disk.Corrupt(path, at))
	damaged := storetest.Contents(t, disk, path)

	report, kept, err := AcceptLoss(t.Context(), small(disk))
	check(t, err)
	wantDamage(t, errors.Join(report.Damage...), "stored 6 messages")
	items, err := readAll(disk)
	if err != nil || len(items) != 14 || report.Messages != 14 {
		t.Errorf("got %d messages, of which %d were reported, and the error %v; want 14", len(items), report.Messages, err)
	}
	if !bytes.Equal(storetest.Contents(t, disk, disk.PathJoin(kept, disk.PathBase(path))), damaged) {
		t.Error("the damaged log was not kept")
	}
}

func TestAcceptedLossOfATableBlockCostsOnlyThatBlock(t *testing.T) {
	const depth = 3000
	disk := storetest.NewDisk()
	s := open(t, Options{Dir: testDir, FS: disk})
	putQueues(t, s, "orders")
	xid := openwire.XATransactionID{FormatID: 1, GlobalID: "g"}
	do(t, s, func(b *Batch) {
		for n := uint64(1); n <= depth; n++ {
			b.Add(message(7*n, 20), plainRef(1, 7*n))
		}
		b.Stage(9, message(9, 1000))
		b.PutBranch(Branch{XID: xid, Sends: []StagedSend{{Body: 9, Refs: []Ref{plainRef(1, 0)}}}})
		b.Remember(Fingerprint{1})
		b.PutQueue(Queue{ID: 2, Kind: KindIndex, Destination: openwire.Queue("orders"), Selector: "id"})
		b.Add(message(1, 20), plainRef(2, 1))
	})
	check(t, s.Close())
	for _, n := range []uint64{1000, 2000} {
		path, at := locate(t, disk, tableSuffix, message(7*n, 20).Content)
		check(t, disk.Corrupt(path, at))
	}

	report, _, err := AcceptLoss(t.Context(), small(disk))
	check(t, err)
	s = open(t, small(disk))
	lost := depth - len(scan(t, s, whole(1)))
	if want := fmt.Sprintf(`"queue://orders": %d of 3000 messages cannot be read`, lost); lost > 400 || !slices.Equal(report.Losses, []string{want}) {
		t.Errorf("two blocks cost %d messages, and the report says %q", lost, report.Losses)
	}
	if state := recovered(t, s); len(state.Branches) != 1 || len(state.Branches[0].Sends) != 1 || len(state.Fingerprints) != 1 {
		t.Errorf("got the branches %v and the fingerprints %v, want one of each", state.Branches, state.Fingerprints)
	}
	if queues := recovered(t, s).Queues; len(queues) != 1 || report.Messages != int64(depth-lost) {
		t.Errorf("the index was kept or counted: there are the queues %v, and %d messages were reported", queues, report.Messages)
	}
	do(t, s, func(b *Batch) { b.Link(9, plainRef(1, 8*depth)) })
}

func TestMessagesOutliveTheRecordsOfTheirQueues(t *testing.T) {
	disk := filledTo(t, 5, 1024, true)
	removeAll(t, disk, storeFiles(t, disk, tableSuffix)[0])
	report, _, err := AcceptLoss(t.Context(), small(disk))
	check(t, err)
	s := open(t, small(disk))
	q := recovered(t, s).Queues[0]
	wantSequences(t, scan(t, s, whole(q.ID)), 1, 2, 3, 4, 5)
	if q.Destination.Name != "amqd.recovered.1" || !strings.Contains(strings.Join(report.Losses, "\n"), `amqd.recovered.1" takes 5 messages`) {
		t.Errorf("the messages are in %s, and the report says %q", q.describe(), report.Losses)
	}
}

func TestInterruptedAcceptLossCanBeRunAgain(t *testing.T) {
	for part, damaged := range map[string]*storetest.Disk{logSuffix: killedAfter(t, 40), blobSuffix: filledTo(t, 40, 1024, true)} {
		path, at := locate(t, damaged, part, message(20, 20).Content)
		check(t, damaged.Corrupt(path, at))
		undisturbed := killed(t, damaged)
		first := undisturbed.Steps()
		want, _, err := AcceptLoss(t.Context(), small(undisturbed))
		check(t, err)
		stride := 1 + (undisturbed.Steps()-first)/(8**damagePlaces)
		for step := first; step < undisturbed.Steps(); step += stride {
			disk := killed(t, damaged)
			disk.FailFrom(step)
			_, _, _ = AcceptLoss(t.Context(), small(disk)) // it fails, or is nearly done
			disk = killed(t, disk)
			_, _, err := AcceptLoss(t.Context(), small(disk))
			check(t, err)
			if items, err := readAll(disk); err != nil || int64(len(items)) != want.Messages {
				t.Fatalf("%s, step %d: got %d messages and the error %v, want %d", part, step-first, len(items), err, want.Messages)
			}
		}
	}
}

func TestAcceptedLossKeepsEachHeaderOfASharedBody(t *testing.T) {
	disk := storetest.NewDisk()
	s := open(t, small(disk))
	putQueues(t, s, "orders", "dead")
	original, moved := message(1, 1000), message(1, 1000)
	moved.Priority = 7
	first, second := plainRef(1, 1), plainRef(2, 2)
	first.Body, second.Body = 1, 1
	do(t, s, func(b *Batch) {
		b.Add(original, first)
		b.Move(1, moved, second)
	})
	check(t, s.Flush())
	fill(t, s, 1, 3, 3)
	check(t, s.Close())
	path, at := locate(t, disk, blobSuffix, message(3, 1024).Content)
	check(t, disk.Corrupt(path, at))

	_, _, err := AcceptLoss(t.Context(), small(disk))
	check(t, err)
	s = open(t, small(disk))
	for q, want := range map[QueueID]uint8{1: 0, 2: 7} {
		items := scan(t, s, whole(q))
		if len(items) != 1 || items[0].Message.Priority != want || !bytes.Equal(items[0].Message.Content, original.Content) {
			t.Errorf("queue %d has %+v, want the body with the priority %d", q, items, want)
		}
	}
	if bodies := countKeys(t, s, prefixBody); bodies != 1 {
		t.Errorf("%d bodies are stored, want 1", bodies)
	}
}
