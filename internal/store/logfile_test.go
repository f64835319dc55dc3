package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// This is the real disk, which refuses a direct write that is out of line.
func TestLogFileHoldsWhatWasSyncedAndThenZeros(t *testing.T) {
	for name, old := range map[string]int{"new": 0, "reused": 50_001} {
		t.Run(name, func(t *testing.T) {
			path, source := filepath.Join(t.TempDir(), "1.log"), rand.NewChaCha8([32]byte{1})
			check(t, os.WriteFile(path+".old", bytes.Repeat([]byte{0xff}, old), 0o600))
			f, err := vfs.Default.ReuseForWrite(path+".old", path, logCategory)
			check(t, err)
			log, err := newLogFile(f, 4*logBlock)
			check(t, err)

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
			_, err = log.Write([]byte("end"))
			check(t, err)
			check(t, log.Close())
			wantLog(t, path, append(want, "end"...))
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
