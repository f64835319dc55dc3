package replica

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
)

func TestLargeLogEntriesAreStoredInPieces(t *testing.T) {
	t.Parallel()
	log, err := openLog(store.Options{Dir: "data", FS: storetest.NewDisk()})
	check(t, err)
	defer log.Close()
	content := make([]byte, logPieceBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)

	// Each replaces a longer one, whose further pieces stay behind.
	for _, size := range []int{logPieceBytes + 1, logPieceBytes, logPieceBytes - 1, 10} {
		check(t, log.Write(logChange{First: 7, Entries: []logEntry{{content[:10], content[10:size]}}}))
		got, err := log.Entry(7)
		check(t, err)
		first, last, err := log.Bounds()
		check(t, err)
		if !bytes.Equal(got, content[:size]) || first != 7 || last != 7 {
			t.Errorf("%d bytes came back as %d, in a log from %d to %d", size, len(got), first, last)
		}
		if keys := countKeys(t, log); keys != 2 {
			t.Errorf("the log has %d keys, want 2", keys)
		}
	}
	check(t, log.Write(logChange{DeleteFrom: 7, DeleteTo: 8}))
	if keys := countKeys(t, log); keys != 0 {
		t.Errorf("%d pieces outlive their entry", keys)
	}
}

func countKeys(t *testing.T, log *diskLog) (n int) {
	it, err := log.db.Pebble().NewIter(nil)
	check(t, err)
	for ok := it.First(); ok; ok = it.Next() {
		n++
	}
	check(t, it.Close())
	return n
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
