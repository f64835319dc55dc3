package store

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/storetest"
)

// drain removes the messages from first to last that are not to be kept, as a consumer would.
func drain(t testing.TB, s *Store, q QueueID, first, last uint64, keep func(uint64) bool) {
	t.Helper()
	for n := first; n <= last; {
		do(t, s, func(b *Batch) {
			for end := min(n+255, last); n <= end; n++ {
				if keep == nil || !keep(n) {
					b.Remove(plainRef(q, n))
				}
			}
		})
	}
}

func cramped() (*storetest.Disk, Options) {
	disk := storetest.NewDisk()
	disk.SetCapacity(8 << 20)
	opts := small(disk)
	opts.ReserveBytes = 2 << 20
	return disk, opts
}

func TestFullDiskIsReportedAndClearsAsMessagesAreConsumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, opts := cramped()
		s := open(t, opts)
		putQueues(t, s, "q")
		var last uint64
		for ; s.Full() == nil; last += 16 {
			fill(t, s, 1, last+1, last+16)
			time.Sleep(spaceCheckInterval)
		}
		if wantMention(t, s.Full(), testDir, "reserve of 2.0 MiB"); !errors.Is(s.Full(), ErrDiskFull) || last < 500 {
			t.Fatalf("got %v after %d messages", s.Full(), last)
		}
		drain(t, s, 1, 1, last-1, nil)
		time.Sleep(2 * sweepInterval)
		check(t, s.Full())
		wantSequences(t, scan(t, s, whole(1)), last)
	})
}

func TestWhatALogHasYetToFlushIsNoRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, opts := cramped()
		s, log := open(t, opts), open(t, small(storetest.NewDisk())).db
		room := func() int64 {
			time.Sleep(2 * spaceCheckInterval)
			bytes, _ := s.Room()
			return bytes
		}
		room() // by which the ballast is written
		alone := room()
		s.ShareDiskWithLog(log)
		if less, want := alone-room(), log.UnflushedBytes(); less != want || want == 0 {
			t.Errorf("the room is %d bytes less, want %d", less, want)
		}
	})
}

func TestDiskFilledBySomethingElseCanBeDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, opts := cramped()
		s := open(t, opts)
		putQueues(t, s, "q")
		fill(t, s, 1, 1, 200)
		synctest.Wait()
		free, _, err := s.FreeSpace()
		check(t, err)
		writeFile(t, disk, "hog", strings.Repeat("x", int(free)))

		// Too soon for the store to have looked: it fails, and opens again on the ballast's space.
		if err := try(s, func(b *Batch) { b.Add(message(201, 200<<10), plainRef(1, 201)) }); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("a write to a full disk ended with %v", err)
		}
		_ = s.Close() // repeats the error
		s = open(t, opts)
		if !errors.Is(s.Full(), ErrDiskFull) {
			t.Fatalf("got %v from Full", s.Full())
		}
		drain(t, s, 1, 1, 199, nil)
		wantSequences(t, scan(t, s, whole(1)), 200)

		check(t, disk.Remove("hog"))
		time.Sleep(2 * spaceCheckInterval)
		check(t, s.Full())
		_, err = disk.Stat(disk.PathJoin(testDir, ballastFile))
		check(t, err)
	})
}

func TestOldMessagesDoNotPinTheirNeighbours(t *testing.T) {
	for name, restart := range map[string]bool{"running": false, "restarted before the sweep": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := storetest.NewDisk()
				s := open(t, small(disk))
				putQueues(t, s, "q")
				const depth, every = 600, 20
				fill(t, s, 1, 1, depth)
				drain(t, s, 1, 1, depth, func(n uint64) bool { return n%every == 0 })
				if restart {
					check(t, s.Close())
					s = open(t, small(disk))
				}
				time.Sleep(3 * sweepInterval)
				const live = depth / every * 1024
				if used := bytesIn(t, disk, ".blob") + bytesIn(t, disk, ".sst"); used > 2*live {
					t.Errorf("%d bytes of messages take %d on disk", live, used)
				}
				if items := scan(t, s, whole(1)); len(items) != depth/every {
					t.Errorf("got %d messages, want %d", len(items), depth/every)
				}
			})
		})
	}
}

func bytesIn(t *testing.T, disk vfs.FS, part string) (total int) {
	t.Helper()
	for _, path := range storeFiles(t, disk, part) {
		total += len(storetest.Contents(t, disk, path))
	}
	return total
}

func TestSharedBodyIsStoredOnceAndFreedWithItsLastRef(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		s := open(t, small(disk))
		putQueues(t, s, "a", "b", "c")
		const depth = 2*refsPerCleanup + 1
		shared := func(q QueueID, n uint64) Ref { return Ref{Queue: q, Sequence: n, Size: 300, Body: BodyID(n)} }
		do(t, s, func(b *Batch) {
			for n := uint64(1); n <= depth; n++ {
				b.Add(message(n, 1000), shared(1, n), shared(2, n), shared(3, n))
			}
		})
		do(t, s, func(b *Batch) { b.DropQueue(1) })
		check(t, s.Close()) // perhaps in the middle of clearing the queue
		if used := bytesIn(t, disk, ".blob"); used < depth*1000 || used > depth*1300 {
			t.Errorf("%d bodies of 1000 bytes take %d", depth, used)
		}

		s = open(t, small(disk))
		if used := s.DiskUsage(); used < depth*1000 || used > 3*depth*1000 {
			t.Errorf("DiskUsage is %d after a restart", used)
		}
		do(t, s, func(b *Batch) {
			b.DropQueue(2)
			for n := uint64(1); n < depth; n++ {
				b.Remove(shared(3, n))
			}
		})
		synctest.Wait()
		if wantSequences(t, scan(t, s, whole(3)), depth); countKeys(t, s, prefixBody) != 1 {
			t.Errorf("%d bodies are left for one ref", countKeys(t, s, prefixBody))
		}
	})
}
