package store

import (
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestScanSelectsBySequenceAndPriority(t *testing.T) {
	s := open(t, small(vfs.NewMem()))
	putQueues(t, s, "q", "other")
	do(t, s, func(b *Batch) {
		for n := uint64(1); n <= 9; n++ {
			b.Add(message(n, 10), Ref{Queue: 1, Priority: uint8(n % 3), Sequence: n}, Ref{Queue: 2, Sequence: n + 10})
		}
	})
	wantSequences(t, scan(t, s, Range{Queue: 1, Priorities: AllPriorities, After: 2, UpTo: 6}), 3, 4, 5, 6)
	wantSequences(t, scan(t, s, Range{Queue: 1, Priorities: 1<<0 | 1<<2, UpTo: 20}), 2, 3, 5, 6, 8, 9)
	wantSequences(t, scan(t, s, Range{Queue: 1, Priorities: AllPriorities, After: 6, UpTo: 6}))
	wantSequences(t, scan(t, s, whole(3)))
}

func TestDueYieldsByDeadlineAndReturnsTheNext(t *testing.T) {
	s := open(t, small(vfs.NewMem()))
	putQueues(t, s, "q")
	do(t, s, func(b *Batch) {
		for i, deadline := range []int64{30, 0, 10, 40, 10} {
			b.Add(message(1, 10), Ref{Queue: 1, Priority: uint8(i), Sequence: uint64(i + 1), Deadline: deadline})
		}
	})
	var due []Item
	next, err := s.Due(Period{Queue: 1, To: 30}, collect(&due))
	check(t, err)
	if wantSequences(t, due, 3, 5, 1); next != 40 {
		t.Fatalf("the next deadline is %d, want 40", next)
	}
}

func TestScanStartsBeyondWhatWasConsumed(t *testing.T) {
	disk := vfs.NewMem()
	s := open(t, small(disk))
	wantStart := func(want uint64) {
		t.Helper()
		_, cursors := s.catalog.plan(Range{Queue: 1, Priorities: AllPriorities, UpTo: 1000}, nil)
		s.catalog.endProbe(cursors[0].keyRange, position{})
		if got := cursors[0].from; got != want {
			t.Fatalf("a scan would seek from %d, want %d", got, want)
		}
	}
	putQueues(t, s, "q")
	fill(t, s, 1, 1, 100)
	drain(t, s, 1, 1, 98, nil)
	wantSequences(t, scan(t, s, whole(1)), 99, 100)
	wantStart(99)

	drain(t, s, 1, 100, 100, nil)
	check(t, s.Close())
	s = open(t, small(disk))
	wantStart(99)

	fill(t, s, 1, 50, 50)
	wantSequences(t, scan(t, s, whole(1)), 50, 99)
}

// Scans raise a key range's low-water mark while commits lower it.
func TestScansNeverHideAConcurrentCommit(t *testing.T) {
	s := open(t, small(vfs.NewMem()))
	putQueues(t, s, "q")
	fill(t, s, 1, 1000, 1000)
	var readers sync.WaitGroup
	defer readers.Wait()
	for range 2 {
		readers.Go(func() {
			for range 300 {
				if err := s.Scan(whole(1), func(Item) bool { return false }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for n := uint64(80); n > 0; n-- {
		fill(t, s, 1, n, n)
		wantSequences(t, scan(t, s, whole(1)), n, 1000)
		drain(t, s, 1, n, n, nil)
	}
}
