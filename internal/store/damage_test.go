package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/storetest"
)

// locate returns the file, of those whose names contain part, and the offset at which a message's body lies.
func locate(t *testing.T, disk vfs.FS, part string, body []byte) (string, int64) {
	t.Helper()
	for _, path := range storeFiles(t, disk, part) {
		if at := bytes.Index(storetest.Contents(t, disk, path), body[:16]); at >= 0 {
			return path, int64(at)
		}
	}
	t.Fatalf("no %s file holds the message", part)
	return "", 0
}

const damageDepth = 120

// filled returns what a power cut leaves of a store with one queue, whose
// messages are in the log or else, after a clean stop, in tables and blobs.
func filled(t *testing.T, size int, cleanStop bool) *storetest.Disk {
	t.Helper()
	return filledTo(t, damageDepth, size, cleanStop)
}

func filledTo(t *testing.T, depth uint64, size int, cleanStop bool) *storetest.Disk {
	t.Helper()
	disk := storetest.NewDisk()
	s := open(t, Options{Dir: testDir, FS: disk})
	putQueues(t, s, "orders")
	for n := uint64(1); n <= depth; n++ {
		do(t, s, func(b *Batch) { b.Add(message(n, size), plainRef(1, n)) })
	}
	if cleanStop {
		check(t, s.Close())
	}
	return disk.LosePower(0)
}

func wantDamage(t *testing.T, err error, mentions ...string) (skipped []Ref) {
	t.Helper()
	if _, ok := errors.AsType[*engine.DamageError](err); !ok {
		t.Fatalf("got %v, want a report of damage", err)
	}
	wantMention(t, err, mentions...)
	if damage, ok := errors.AsType[*SkippedError](err); ok {
		return damage.Skipped
	}
	return nil
}

func TestTornTailIsTrimmed(t *testing.T) {
	disk := filled(t, 1024, false)
	path, at := locate(t, disk, logSuffix, message(damageDepth, 1024).Content)
	writeFile(t, disk, path, string(storetest.Contents(t, disk, path)[:at]))

	s := open(t, small(disk))
	if items := scan(t, s, whole(1)); len(items) != damageDepth-1 || recovered(t, s).Queues[0].Counts[4] != damageDepth-1 {
		t.Fatalf("got %d messages, want all but the torn one", len(items))
	}
	fill(t, s, 1, 1000, 1000)
	wantSequences(t, scan(t, s, Range{Queue: 1, Priorities: AllPriorities, After: damageDepth - 2, UpTo: 1000}), damageDepth-1, 1000)
}

func TestDamagedLogIsRefused(t *testing.T) {
	for _, c := range []struct {
		size             int
		commits, damaged uint64
	}{{1 << 10, 120, 4}, {1 << 10, 120, 80}, {16 << 10, 40, 30}, {100 << 10, 10, 5}, {100 << 10, 10, 9}} {
		t.Run(fmt.Sprintf("%d bytes, %d of %d", c.size, c.damaged, c.commits), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := filledTo(t, c.commits, c.size, false)
				path, at := locate(t, disk, logSuffix, message(c.damaged, c.size).Content)
				check(t, disk.Corrupt(path, at))
				for range 2 { // a refusal must not tidy the evidence away
					items, err := readAll(disk)
					if err == nil {
						t.Fatalf("the store opened with %d messages", len(items))
					}
					wantDamage(t, err, path, "the latest confirmed changes")
				}
			})
		})
	}
}

func TestDamagedBodyCostsOnlyItsBlock(t *testing.T) {
	disk := filled(t, 1024, true)
	path, at := locate(t, disk, ".blob", message(46, 1024).Content)
	check(t, disk.Corrupt(path, at))

	s := open(t, small(disk))
	var items []Item
	skipped := wantDamage(t, s.Scan(whole(1), collect(&items)), path, "queue://orders")
	if !slices.ContainsFunc(skipped, func(r Ref) bool { return r.Sequence == 46 }) ||
		len(skipped) > 32 || len(items)+len(skipped) != damageDepth {
		t.Fatalf("read %d messages and skipped %v", len(items), skipped)
	}
	do(t, s, func(b *Batch) {
		for _, r := range skipped {
			b.Remove(r)
		}
	})
	if got := scan(t, s, whole(1)); len(got) != len(items) {
		t.Fatalf("got %d messages once the damaged were removed, want %d", len(got), len(items))
	}
}

func TestBackupReportsDamageUntilTheMessagesAreRemoved(t *testing.T) {
	disk := filled(t, 1024, true)
	path, at := locate(t, disk, ".blob", message(46, 1024).Content)
	check(t, disk.Corrupt(path, at))
	s := open(t, small(disk))
	wantDamage(t, s.Backup(t.Context(), io.Discard), path)
	wantDamage(t, errors.Join(s.Damage()...), path)

	var items []Item
	skipped := wantDamage(t, s.Scan(whole(1), collect(&items)))
	do(t, s, func(b *Batch) {
		for _, r := range skipped {
			b.Remove(r)
		}
	})
	var archive bytes.Buffer
	check(t, s.Backup(t.Context(), &archive))
	restored := small(storetest.NewDisk())
	check(t, Restore(t.Context(), restored, &archive))
	if got := scan(t, open(t, restored), whole(1)); len(got) != len(items) {
		t.Errorf("the backup has %d messages, want %d", len(got), len(items))
	}
}

func TestDamagedTableEndsTheReadAndNamesTheQueue(t *testing.T) {
	disk := filled(t, 20, true)
	path, at := locate(t, disk, ".sst", message(50, 20).Content)
	check(t, disk.Corrupt(path, at))
	var items []Item
	wantDamage(t, open(t, small(disk)).Scan(whole(1), collect(&items)), path, `"queue://orders" from sequence 1 to 120`)
}

func TestOtherQueuesGoOnBesideADamagedTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := filledTo(t, 3, 20, true)
		path, at := locate(t, disk, ".sst", message(2, 20).Content)
		check(t, disk.Corrupt(path, at))
		opts, hook := logged(small(disk))
		s := open(t, opts)
		putQueues(t, s, "orders", "other")
		fill(t, s, 2, 101, 150)
		drain(t, s, 2, 101, 149, nil)
		time.Sleep(2 * sweepPause)
		wantSequences(t, scan(t, s, whole(2)), 150)
		wantLoggedOnce(t, hook, path)
	})
}

func TestMissingFileIsReported(t *testing.T) {
	for _, part := range []string{".sst", ".blob", manifestPrefix, "marker.manifest", "marker.format"} {
		t.Run(part, func(t *testing.T) {
			disk := filled(t, 1024, true)
			for _, path := range storeFiles(t, disk, part) {
				check(t, disk.Remove(path))
			}
			_, err := readAll(disk)
			wantDamage(t, err)
		})
	}
}

func logged(opts Options) (Options, *test.Hook) {
	logger, hook := test.NewNullLogger()
	opts.Logger = logger
	return opts, hook
}

func wantLoggedOnce(t *testing.T, hook *test.Hook, mention string) {
	t.Helper()
	if entries := hook.AllEntries(); len(entries) != 1 || !strings.Contains(entries[0].Message, mention) {
		t.Fatalf("got %d log entries, the last %+v; want one that mentions %q", len(entries), hook.LastEntry(), mention)
	}
}

func TestDamagedBlobIsNotRewritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := filled(t, 1024, true)
		path, at := locate(t, disk, blobSuffix, message(50, 1024).Content)
		check(t, disk.Corrupt(path, at))
		opts, hook := logged(small(disk))
		s := open(t, opts)
		drain(t, s, 1, 1, damageDepth, func(n uint64) bool { return n%50 == 0 })
		time.Sleep(2 * sweepPause)
		wantLoggedOnce(t, hook, path)
		var items []Item
		wantDamage(t, s.Scan(whole(1), collect(&items)), "from sequence 50 to 50")
		wantSequences(t, items, 100)
	})
}

func TestFailedCheckpointLeavesTheStoreRunning(t *testing.T) {
	disk := storetest.NewDisk()
	s := open(t, small(disk))
	putQueues(t, s, "q")
	folder := disk.PathJoin(testDir, checkpointsFolder, "1")
	check(t, s.db.Pebble().Flush())
	check(t, s.db.Pebble().Checkpoint(folder))
	check(t, s.Close())

	synctest.Test(t, func(t *testing.T) {
		s := open(t, small(disk))
		if _, err := disk.Stat(folder); err == nil {
			t.Error("Open left a checkpoint behind")
		}
		synctest.Wait()
		disk.FailOnly(disk.Steps())
		if err := s.db.Pebble().Checkpoint(folder); err == nil {
			t.Error("the checkpoint did not fail")
		}
		fill(t, s, 1, 1, 1)
	})
}

func readAll(disk vfs.FS) (items []Item, err error) {
	s, err := Open(small(disk))
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if _, err := s.Recover(); err != nil {
		return nil, err
	}
	err = s.Scan(whole(1), collect(&items))
	return items, err
}

func TestFlippedBitIsHarmlessOrReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const depth = 3 // Pebble searches a damaged block for the bit, in quadratic time
		sound := filledTo(t, depth, 300, true)
		for _, part := range []string{".sst", ".blob", manifestPrefix, syncedFile} {
			for _, path := range storeFiles(t, sound, part) {
				size := len(storetest.Contents(t, sound, path))
				for at := size - 1; at >= 0; at -= 1 + size/4 {
					disk := sound.LosePower(0)
					check(t, disk.Corrupt(path, int64(at)))
					items, err := readAll(disk)
					_, reported := errors.AsType[*engine.DamageError](err)
					if !reported && (err != nil || len(items) != depth) {
						t.Errorf("%s at %d of %d: got %d messages and error %v", path, at, size, len(items), err)
					}
					for _, item := range items {
						if !bytes.Equal(item.Message.Content, message(item.Ref.Sequence, 300).Content) {
							t.Fatalf("%s at %d: message %d was read with a wrong body", path, at, item.Ref.Sequence)
						}
					}
				}
			}
		}
	})
}

// Pebble's own search of such a block would take minutes.
func TestDamagedLargeBodyIsFoundBeforePebbleSeesIt(t *testing.T) {
	disk := filledTo(t, 3, 1<<20, true)
	path, at := locate(t, disk, blobSuffix, message(2, 1<<20).Content)
	check(t, disk.Corrupt(path, at+900<<10))
	items, err := readAll(disk)
	wantDamage(t, err, path, "its checksum is wrong")
	wantSequences(t, items, 1, 3)
}

func TestDamagedFileIsListedUntilItIsRepaired(t *testing.T) {
	for part, size := range map[string]int{blobSuffix: 1024, tableSuffix: 20} {
		for _, place := range []string{"body", "footer"} {
			t.Run(part+" "+place, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					disk := filledTo(t, 3, size, true)
					path, at := locate(t, disk, part, message(2, size).Content)
					sound := string(storetest.Contents(t, disk, path))
					if place == "footer" {
						at = int64(len(sound) - 20)
					}
					check(t, disk.Corrupt(path, at))
					s := open(t, small(disk))
					wantDamage(t, s.Scan(whole(1), collect(new([]Item))), path)
					time.Sleep(time.Minute)
					synctest.Wait() // a retry falls due now, and a read would share its failure
					wantDamage(t, errors.Join(s.Damage()...), path, "amqd accept-loss")

					writeFile(t, disk, "copy", sound)
					check(t, disk.Rename("copy", path))
					wantSequences(t, scan(t, s, whole(1)), 1, 2, 3)
					time.Sleep(time.Minute)
					check(t, errors.Join(s.Damage()...))
				})
			})
		}
	}
}
