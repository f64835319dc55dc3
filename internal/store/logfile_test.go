package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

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
	if copy(padded, want); !bytes.HasPrefix(contents(t, vfs.Default, path), padded) {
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
	if got := contents(t, disk, "/1.log"); g.failure() == nil || len(got) > 0 {
		t.Errorf("the log has %d bytes after the failure %v", len(got), g.failure())
	}
}

// The crash model tears at 4 KiB. A real disk may keep any of a write's sectors,
// in a block that holds confirmed commits too.
func TestPowerCutBetweenTheSectorsOfARewrittenBlock(t *testing.T) {
	const sector = 512
	for seed := range storetest.Seeds() {
		synctest.Test(t, func(t *testing.T) {
			random, disk := rand.New(rand.NewPCG(seed, 0)), storetest.NewDisk()
			s := open(t, Options{Dir: testDir, FS: disk, MemTableBytes: 256 << 10})
			putQueues(t, s, "orders")
			var grown, overwritten int
			for n := uint64(1); n <= 60; n++ {
				synctest.Wait()
				cut, size := disk.LosePower(0), []int{20, 700, 5000, 70_000}[random.IntN(4)]
				do(t, s, func(b *Batch) { b.Add(message(n, size), plainRef(1, n)) })
				synctest.Wait()
				path := slices.Max(storeFiles(t, disk, logSuffix))
				if !slices.Contains(storeFiles(t, cut, logSuffix), path) {
					continue // the commit began another log
				}
				torn, written := contents(t, cut, path), contents(t, disk, path)
				if len(written) > len(torn) {
					grown++
				} else if size > s.disk.logStride { // so the log is a reused one
					overwritten++
				}
				torn = append(torn, make([]byte, len(written)-len(torn))...)
				for at := 0; at < len(torn); at += sector {
					if random.IntN(8) > 0 {
						copy(torn[at:], written[at:][:sector])
					}
				}
				writeFile(t, cut, path, string(torn))
				if items, err := readAll(cut); err != nil || uint64(len(items)) < n-1 {
					t.Fatalf("seed %d: got %d of %d confirmed messages, and error %v", seed, len(items), n-1, err)
				}
			}
			if grown == 0 || overwritten == 0 {
				t.Fatalf("seed %d tore %d growing logs and %d reused ones", seed, grown, overwritten)
			}
		})
	}
}
