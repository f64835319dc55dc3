package store

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/amqd/amqd/internal/store/storetest"
)

// The crash model tears at 4 KiB. A real disk may keep any of a write's sectors,
// in a block that holds confirmed commits too.
func TestPowerCutBetweenTheSectorsOfARewrittenBlock(t *testing.T) {
	const (
		sector        = 512
		memTableBytes = 256 << 10
		logStride     = memTableBytes / 32 // by which a new log grows
	)
	for seed := range storetest.Seeds() {
		synctest.Test(t, func(t *testing.T) {
			random, disk := rand.New(rand.NewPCG(seed, 0)), storetest.NewDisk()
			s := open(t, Options{Dir: testDir, FS: disk, MemTableBytes: memTableBytes})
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
				torn, written := storetest.Contents(t, cut, path), storetest.Contents(t, disk, path)
				if len(written) > len(torn) {
					grown++
				} else if size > logStride { // so the log is a reused one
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
