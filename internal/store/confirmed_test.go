package store

import (
	"errors"
	"maps"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/storetest"
)

// killed returns what kill -9 leaves of a running store: all that it wrote, synced or not.
func killed(t *testing.T, disk *storetest.Disk) *storetest.Disk {
	t.Helper()
	left := storetest.NewDisk()
	_, err := vfs.Clone(disk, left, testDir, testDir, vfs.CloneSync)
	check(t, err)
	return left
}

// killedAfter sends small messages, each with a sync of its own, and kills the store.
func killedAfter(t *testing.T, count uint64) *storetest.Disk {
	t.Helper()
	disk := storetest.NewDisk()
	s := open(t, Options{Dir: testDir, FS: disk})
	putQueues(t, s, "orders")
	for n := uint64(1); n <= count; n++ {
		do(t, s, func(b *Batch) { b.Add(message(n, 20), plainRef(1, n)) })
	}
	return killed(t, disk)
}

// allFiles returns the contents of every file below dir, by path.
func allFiles(t *testing.T, disk vfs.FS, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	names, err := disk.List(dir)
	check(t, err)
	for _, name := range names {
		path := disk.PathJoin(dir, name)
		info, err := disk.Stat(path)
		check(t, err)
		if info.IsDir() {
			maps.Copy(files, allFiles(t, disk, path))
		} else {
			files[path] = string(storetest.Contents(t, disk, path))
		}
	}
	return files
}

func wantRefusedUntouched(t *testing.T, disk *storetest.Disk, mentions ...string) {
	t.Helper()
	before := allFiles(t, disk, testDir)
	_, err := readAll(disk)
	wantDamage(t, err, append(mentions, "amqd accept-loss --data "+testDir)...)
	if !maps.Equal(before, allFiles(t, disk, testDir)) {
		t.Error("the refusal changed the directory")
	}
}

func removeAll(t *testing.T, disk vfs.FS, paths ...string) {
	t.Helper()
	for _, path := range paths {
		check(t, disk.RemoveAll(path))
	}
}

func TestDamageAtTheEndOfTheLogIsRefusedUntilRepaired(t *testing.T) {
	for damaged, cost := range map[uint64]string{2: "stored 19 messages", 20: "stored 1 message "} {
		disk := killedAfter(t, 20)
		path, at := locate(t, disk, logSuffix, message(damaged, 20).Content)
		check(t, disk.Corrupt(path, at))
		wantRefusedUntouched(t, disk, path, cost)

		check(t, disk.Corrupt(path, at))
		items, err := readAll(disk)
		if err != nil || len(items) != 20 {
			t.Errorf("once repaired, the store has %d messages and the error %v", len(items), err)
		}
	}
}

func TestDeletedFilesAreRefused(t *testing.T) {
	const store, confirmed = testDir + "/" + storeFolder, testDir + "/" + confirmedFile
	for name, c := range map[string]struct {
		paths   func(disk vfs.FS) []string
		mention string
	}{
		"the logs":                 {func(disk vfs.FS) []string { return storeFiles(t, disk, logSuffix) }, "stored 20 messages"},
		"the logs and the record":  {func(disk vfs.FS) []string { return append(storeFiles(t, disk, logSuffix), confirmed) }, "logs are missing"},
		"all files of the store":   {func(disk vfs.FS) []string { return storeFiles(t, disk, "") }, "at least 20 messages"},
		"the store":                {func(vfs.FS) []string { return []string{store} }, "at least 20 messages"},
		"the store and the record": {func(vfs.FS) []string { return []string{store, confirmed} }, engine.WholeStore},
	} {
		t.Run(name, func(t *testing.T) {
			disk := killedAfter(t, 20)
			removeAll(t, disk, c.paths(disk)...)
			wantRefusedUntouched(t, disk, c.mention)
		})
	}
}

// A crash during a flush leaves two logs, and the later one has the latest write.
func TestDeletedEarlierLogIsRefused(t *testing.T) {
	disk := storetest.NewDisk()
	flushing := make(chan struct{})
	defer close(flushing)
	s := open(t, Options{Dir: testDir, FS: slowFlushDisk{disk, flushing}})
	putQueues(t, s, "orders")
	fill(t, s, 1, 1, 3)
	_, err := s.db.Pebble().AsyncFlush()
	check(t, err)
	fill(t, s, 1, 4, 5)

	disk = killed(t, disk)
	path, _ := locate(t, disk, logSuffix, message(1, 1024).Content)
	removeAll(t, disk, path)
	wantRefusedUntouched(t, disk, "stored 5 messages")
}

// A slowFlushDisk creates no table until done is closed.
type slowFlushDisk struct {
	vfs.FS
	done chan struct{}
}

func (d slowFlushDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == "pebble-memtable-flush" {
		<-d.done
	}
	return d.FS.Create(name, category)
}

func TestOlderCopyOfTheStoreIsRefused(t *testing.T) {
	disk, older := killedAfter(t, 20), killedAfter(t, 15)
	dir := disk.PathJoin(testDir, storeFolder)
	removeAll(t, disk, dir)
	_, err := vfs.Clone(older, disk, dir, dir)
	check(t, err)
	wantRefusedUntouched(t, disk, "stored 5 messages")
}

func TestWholeStoreOpensWithoutItsRecordAndSaysSo(t *testing.T) {
	disk := killedAfter(t, 20)
	check(t, disk.Corrupt(disk.PathJoin(testDir, confirmedFile), 18))
	opts, hook := logged(small(disk))
	if items := scan(t, open(t, opts), whole(1)); len(items) != 20 {
		t.Errorf("got %d messages, want 20", len(items))
	}
	wantLoggedOnce(t, hook, confirmedFile)
	c, known, err := readConfirmation(opts)
	if !known || c.added != 20 {
		t.Errorf("the new record is %+v (%v)", c, err)
	}
}

func TestCommitCostsOneSyncAndItsRecordSurvivesAPowerCutSoonAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		s := open(t, Options{Dir: testDir, FS: disk})
		putQueues(t, s, "orders")
		synctest.Wait()
		before := disk.Syncs()
		for n := uint64(1); n <= 10; n++ {
			fill(t, s, 1, n, n)
		}
		if syncs := disk.Syncs() - before; syncs != 10 {
			t.Errorf("10 commits took %d syncs", syncs)
		}
		time.Sleep(confirmedSyncInterval + time.Millisecond)
		disk = disk.LosePower(0)
		removeAll(t, disk, storeFiles(t, disk, logSuffix)...)
		wantRefusedUntouched(t, disk, "stored 10 messages")
	})
}

// A noRecordDisk has no room for the record.
type noRecordDisk struct{ vfs.FS }

func (d noRecordDisk) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	if d.PathBase(name) == confirmedFile {
		return nil, syscall.ENOSPC
	}
	return d.FS.OpenReadWrite(name, category, opts...)
}

func TestStoreServesOnADiskTooFullForItsRecord(t *testing.T) {
	disk := killedAfter(t, 1)
	removeAll(t, disk, disk.PathJoin(testDir, confirmedFile))
	opts, hook := logged(small(noRecordDisk{disk}))
	s := open(t, opts)
	fill(t, s, 1, 2, 2)
	fill(t, s, 1, 3, 3)
	wantSequences(t, scan(t, s, whole(1)), 1, 2, 3)
	if entries := hook.AllEntries(); len(entries) != 2 || !errors.Is(hook.LastEntry().Data["error"].(error), syscall.ENOSPC) {
		t.Errorf("got %d log entries, the last %v; want one on the missing record and one on the disk", len(entries), hook.LastEntry())
	}
}

// The first release keeps no record, and drops the numbers of the writes.
func TestStoreOpensAfterTheFirstReleaseHasWrittenToIt(t *testing.T) {
	disk := killedAfter(t, 20)
	s := open(t, small(disk))
	h := s.applier.head
	firstHead := appendUints(nil, h.lastSequence, uint64(h.lastBody), uint64(h.lastKeyPrefix), h.firstFingerprint, h.nextFingerprint, 0)
	check(t, s.db.Pebble().Set([]byte{prefixHead}, firstHead, pebble.Sync))
	disk = killed(t, disk)

	opts, hook := logged(small(disk))
	fill(t, open(t, opts), 1, 21, 22)
	wantLoggedOnce(t, hook, "an older amqd")
	disk = killed(t, disk)
	if items, err := readAll(killed(t, disk)); err != nil || len(items) != 22 {
		t.Errorf("got %d messages and the error %v, want 22", len(items), err)
	}
	removeAll(t, disk, storeFiles(t, disk, logSuffix)...)
	wantRefusedUntouched(t, disk, "stored 2 messages")
}
