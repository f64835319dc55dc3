package store

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/storetest"
)

func TestUnusableDirectoryIsRefusedUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		file, text string
		want       error
		mention    string
	}{
		"newer":          {formatFile, "amqd data format 3\n", ErrNewerFormat, "format 3"},
		"kahadb":         {"kahadb/db.data", "x", ErrForeignDirectory, `"kahadb"`},
		"another format": {formatFile, "3\n", ErrForeignDirectory, `reads "3"`},
		"bare spill":     {"spill/notes.txt", "x", ErrForeignDirectory, `"spill"`},
	} {
		t.Run(name, func(t *testing.T) {
			disk := storetest.NewDisk()
			writeFile(t, disk, disk.PathJoin(testDir, c.file), c.text)
			before := disk.Steps()
			_, lockErr := Lock(t.Context(), small(disk), nil)
			_, openErr := Open(small(disk))
			_, scratchErr := OpenScratch(small(disk))
			for _, err := range []error{lockErr, openErr, scratchErr} {
				if wantMention(t, err, testDir, c.mention); !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			}
			if steps := disk.Steps() - before; steps != 0 {
				t.Errorf("the disk was changed %d times", steps)
			}
		})
	}
}

func TestDirectoryAsPeopleLeaveItIsAccepted(t *testing.T) {
	for file, text := range map[string]string{"lost+found/x": "", ".DS_Store": "", formatFile: "\ufeffamqd data format 1 \r\n"} {
		disk := vfs.NewMem()
		writeFile(t, disk, disk.PathJoin(testDir, file), text)
		if file == formatFile {
			check(t, writeConfirmation(small(disk), confirmation{}))
		}
		putQueues(t, open(t, small(disk)), "q")
	}
}

func TestStandbyWaitsForTheLock(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	first, err := Lock(t.Context(), Options{Dir: dir}, func() { t.Error("the first broker had to wait") })
	check(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Lock(ctx, Options{Dir: dir + "/../data/"}, cancel); !errors.Is(err, context.Canceled) {
		t.Fatalf("a standby that was stopped got %v", err)
	}

	var freed io.Closer
	second, err := Lock(t.Context(), Options{Dir: dir}, func() {
		freed = first
		check(t, first.Close())
	})
	check(t, err)
	if check(t, second.Close()); freed == nil {
		t.Fatal("the standby took a lock that was held")
	}
}

func TestStoreOnARealDiskSurvivesARestart(t *testing.T) {
	opts := Options{Dir: t.TempDir()}
	s := open(t, opts)
	putQueues(t, s, "q")
	fill(t, s, 1, 1, 2)
	check(t, s.Close())
	wantSequences(t, scan(t, open(t, opts), whole(1)), 1, 2)

	format, err := os.ReadFile(filepath.Join(opts.Dir, formatFile))
	if check(t, err); string(format) != "amqd data format 1\n" {
		t.Fatalf("the format file reads %q", format)
	}
}

func TestScratchStoreNeverSyncsAndKeepsNothing(t *testing.T) {
	disk := storetest.NewDisk()
	open(t, small(disk))
	spill := disk.PathJoin(testDir, spillFolder)
	wantGone := func(when string) {
		t.Helper()
		if _, err := disk.Stat(spill); !errors.Is(err, os.ErrNotExist) {
			t.Fatalf("the spill folder exists %s (%v)", when, err)
		}
	}
	writeFile(t, disk, disk.PathJoin(spill, "000001.sst"), "left by a crash")
	before := disk.Syncs()

	s, err := OpenScratch(small(disk))
	check(t, err)
	do(t, s, func(*Batch) {})
	wantSequences(t, scan(t, s, whole(1)))
	wantGone("before the first write")
	putQueues(t, s, "q")
	fill(t, s, 1, 1, 300)
	if items := scan(t, s, whole(1)); len(items) != 300 {
		t.Fatalf("got %d messages, want 300", len(items))
	}
	check(t, s.Close())
	wantGone("after Close")
	if syncs := disk.Syncs() - before; syncs != 0 {
		t.Fatalf("it synced %d times", syncs)
	}
}
