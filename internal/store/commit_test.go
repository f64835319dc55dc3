package store

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/storetest"
)

func TestCommitsThatWaitShareOneSyncAndEndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		s := open(t, Options{Dir: testDir, FS: disk})
		putQueues(t, s, "q")
		busy := make(chan struct{})
		s.Commit(&Batch{}, func(error) { <-busy })
		synctest.Wait()

		before := disk.Syncs()
		var want, ended []uint64
		for n := uint64(1); n <= 50; n++ {
			var b Batch
			b.Add(message(n, 100), plainRef(1, n))
			s.Commit(&b, func(err error) {
				if err == nil && disk.Syncs() > before {
					ended = append(ended, n)
				}
			})
			want = append(want, n)
		}
		if s.Backlog() < 50*100 {
			t.Errorf("backlog is %d bytes, want that of 50 messages", s.Backlog())
		}
		close(busy)
		synctest.Wait()
		if syncs := disk.Syncs() - before; syncs != 1 || !slices.Equal(ended, want) || s.Backlog() != 0 {
			t.Fatalf("got %d syncs, a backlog of %d and these confirmed after a sync: %v", syncs, s.Backlog(), ended)
		}
	})
}

func TestLazyBatchIsSyncedWithinTenMilliseconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		s := open(t, small(disk))
		putQueues(t, s, "q")
		fill(t, s, 1, 1, 3)
		before := disk.Syncs()
		for n := range uint64(2) {
			b := Batch{Lazy: true}
			b.Remove(plainRef(1, n+1))
			s.Commit(&b, nil)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(8 * time.Millisecond)
		if syncs := disk.Syncs() - before; syncs != 1 {
			t.Errorf("two lazy batches took %d syncs, want 1", syncs)
		}
		wantSequences(t, scan(t, open(t, small(disk.LosePower(0))), whole(1)), 3)
	})
}

func TestIdleStoreLeavesTheDiskAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		s := open(t, small(disk))
		putQueues(t, s, "q")
		time.Sleep(confirmedSyncInterval)
		synctest.Wait()
		before := disk.Steps()
		check(t, try(s, func(*Batch) {}))
		time.Sleep(time.Hour)
		if steps := disk.Steps() - before; steps != 0 {
			t.Fatalf("a barrier and an idle hour took %d steps", steps)
		}
	})
}

func TestFailureEndsEveryLaterCommitAndRead(t *testing.T) {
	disk := storetest.NewDisk()
	s := open(t, Options{Dir: testDir, FS: disk})
	putQueues(t, s, "q")
	disk.FailOnly(disk.Steps())
	for name, err := range map[string]error{
		"commit":  try(s, func(b *Batch) { b.Add(message(1, 10), plainRef(1, 1)) }),
		"barrier": try(s, func(*Batch) {}),
		"scan":    s.Scan(whole(1), nil),
		"close":   s.Close(),
	} {
		if !errors.Is(err, syscall.EIO) {
			t.Errorf("%s: got %v, want the disk's error", name, err)
		}
	}
}

func TestCloseFinishesAcceptedCommitsAndRefusesLaterOnes(t *testing.T) {
	disk := storetest.NewDisk()
	s := open(t, small(disk))
	putQueues(t, s, "q")
	b := Batch{Lazy: true}
	b.Add(message(1, 10), plainRef(1, 1))
	s.Commit(&b, nil)
	check(t, s.Close())
	if err := try(s, func(b *Batch) { b.Add(message(2, 10), plainRef(1, 2)) }); !errors.Is(err, engine.ErrClosed) {
		t.Errorf("a commit after Close ended with %v", err)
	}
	if err := s.Scan(whole(1), nil); !errors.Is(err, engine.ErrClosed) {
		t.Errorf("a scan after Close ended with %v", err)
	}
	wantSequences(t, scan(t, open(t, small(disk.LosePower(0))), whole(1)), 1)
}

type logCounter struct {
	vfs.FS
	created, reused atomic.Int32
}

func (c *logCounter) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasSuffix(name, ".log") {
		c.created.Add(1)
	}
	return c.FS.Create(name, category)
}

func (c *logCounter) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	c.reused.Add(1)
	return c.FS.ReuseForWrite(oldName, name, category)
}

// A sync of a file that does not grow costs half as much.
func TestLogFilesAreReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &logCounter{FS: vfs.NewMem()}
		s := open(t, small(disk))
		putQueues(t, s, "q")
		for n := uint64(1); n < 1000; n += 16 {
			fill(t, s, 1, n, n+15)
			synctest.Wait()
		}
		const memTables = 3 // at most, each with a log
		if created, reused := disk.created.Load(), disk.reused.Load(); created > memTables+1 || reused < 10 {
			t.Fatalf("%d logs were created and %d reused", created, reused)
		}
	})
}

func TestFingerprintsAreBoundedInCountAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, Options{Dir: testDir, FS: vfs.NewMem()})
		numbered := func(n int) Fingerprint { return Fingerprint{byte(n), byte(n >> 8), byte(n >> 16)} }
		const total = RememberCount + 2*trimEvery
		for n := 0; n < total; {
			do(t, s, func(b *Batch) {
				for end := n + trimEvery; n < end; n++ {
					b.Remember(numbered(n))
				}
			})
		}
		got := recovered(t, s).Fingerprints
		if len(got) != RememberCount || got[0].Fingerprint != numbered(total-RememberCount) {
			t.Errorf("got %d fingerprints from %v, want the last %d", len(got), got[0], RememberCount)
		}
		if records := countKeys(t, s, prefixFingerprints); records*fingerprintsPerRecord >= total {
			t.Errorf("all %d records are still stored", records)
		}
		time.Sleep(RememberFor + time.Second)
		if got := recovered(t, s).Fingerprints; len(got) != 0 {
			t.Errorf("%d fingerprints outlived their time", len(got))
		}
	})
}
