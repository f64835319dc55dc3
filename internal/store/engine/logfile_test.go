package engine

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/storetest"
)

// This is the real disk, which refuses a direct write that is out of line.
func TestLogFileHoldsWhatWasSyncedAndThenZeros(t *testing.T) {
	for name, c := range map[string]struct{ old, skew int }{"new": {}, "reused": {old: 50_001}, "direct writes refused": {skew: 1}} {
		t.Run(name, func(t *testing.T) {
			path, source := filepath.Join(t.TempDir(), "1.log"), rand.NewChaCha8([32]byte{1})
			check(t, os.WriteFile(path+".old", bytes.Repeat([]byte{0xff}, c.old), 0o600))
			f, err := vfs.Default.ReuseForWrite(path+".old", path, logCategory)
			check(t, err)
			log, err := newLogFile(f, 4*logBlock)
			check(t, err)
			log.buffer = log.buffer[c.skew:][:3*logBlock]

			var want []byte
			random := rand.New(source)
			sizes := []int{0, 1, 100, logBlock - 1, logBlock, 4 * logBlock, 9*logBlock + 7}
			for range 40 {
				piece := make([]byte, sizes[random.IntN(len(sizes))])
				_, _ = source.Read(piece)
				_, err := log.Write(piece)
				check(t, err)
				if want = append(want, piece...); random.IntN(2) == 0 {
					check(t, log.SyncData())
					wantLog(t, path, want)
				}
			}
			check(t, log.Sync())
			check(t, log.Close())
			wantLog(t, path, want)
		})
	}
}

func wantLog(t *testing.T, path string, want []byte) {
	t.Helper()
	padded := make([]byte, wholeBlocks(len(want)))
	if copy(padded, want); !bytes.HasPrefix(storetest.Contents(t, vfs.Default, path), padded) {
		t.Fatalf("the log does not begin with its %d bytes, and zeros to the end of their block", len(want))
	}
}

func TestNothingReachesTheLogAfterAFailedWrite(t *testing.T) {
	disk := storetest.NewDisk()
	g := newGuard(disk, true)
	g.folder, g.logStride = "/", logBlock
	log, err := g.Create("/1.log", logCategory)
	check(t, err)
	_, err = log.Write([]byte("unconfirmed"))
	check(t, err)
	disk.FailOnly(disk.Steps())
	check(t, log.SyncData())
	check(t, log.Close())
	if got := storetest.Contents(t, disk, "/1.log"); g.failure() == nil || len(got) > 0 {
		t.Errorf("the log has %d bytes after the failure %v", len(got), g.failure())
	}
}
