package store

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/openwire"
)

const testDir = "data"

// The files that tests damage, as docs/storage-format.md names them.
const (
	tableSuffix    = ".sst"
	blobSuffix     = ".blob"
	logSuffix      = ".log"
	manifestPrefix = "MANIFEST-"
	syncedFile     = "SYNCED"
)

const (
	sweepInterval = 5 * time.Second  // how often the engine looks for garbage
	sweepPause    = 30 * time.Second // how long it stops after a failed compaction
)

// small reaches flushes, compactions and log reuse with little data.
func small(disk vfs.FS) Options {
	return Options{Dir: testDir, FS: disk, MemTableBytes: 64 << 10}
}

func open(t testing.TB, opts Options) *Store {
	t.Helper()
	s, err := Open(opts)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() }) // tests that care close it themselves
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func try(s *Store, fill func(*Batch)) error {
	var b Batch
	fill(&b)
	done := make(chan error, 1)
	s.Commit(&b, func(err error) { done <- err })
	return <-done
}

func do(t testing.TB, s *Store, fill func(*Batch)) {
	t.Helper()
	check(t, try(s, fill))
}

func putQueues(t testing.TB, s *Store, names ...string) {
	t.Helper()
	do(t, s, func(b *Batch) {
		for i, name := range names {
			b.PutQueue(Queue{ID: QueueID(i + 1), Destination: openwire.Queue(name)})
		}
	})
}

// message returns a message whose content follows from its number.
func message(n uint64, size int) *openwire.Message {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], n)
	m := &openwire.Message{Kind: openwire.BytesMessage, Destination: openwire.Queue("q"), Content: make([]byte, size)}
	_, _ = rand.NewChaCha8(seed).Read(m.Content) // never fails
	m.MessageID = openwire.MessageID{
		ProducerID:         openwire.ProducerID{ConnectionID: "ID:test-1", SessionID: 1, Value: 1},
		ProducerSequenceID: int64(n),
	}
	return m
}

func plainRef(q QueueID, sequence uint64) Ref {
	return Ref{Queue: q, Priority: 4, Sequence: sequence, Size: 1024}
}

// fill adds messages of 1 KiB with sequences from first to last, sixteen a commit.
func fill(t testing.TB, s *Store, q QueueID, first, last uint64) {
	t.Helper()
	for n := first; n <= last; {
		do(t, s, func(b *Batch) {
			for end := min(n+15, last); n <= end; n++ {
				b.Add(message(n, 1024), plainRef(q, n))
			}
		})
	}
}

func whole(q QueueID) Range { return Range{Queue: q, Priorities: AllPriorities, UpTo: math.MaxUint64} }

func collect(items *[]Item) func(Item) bool {
	return func(item Item) bool {
		*items = append(*items, item)
		return true
	}
}

func scan(t testing.TB, s *Store, r Range) (items []Item) {
	t.Helper()
	check(t, s.Scan(r, collect(&items)))
	return items
}

func wantSequences(t testing.TB, items []Item, want ...uint64) {
	t.Helper()
	var got []uint64
	for _, item := range items {
		got = append(got, item.Ref.Sequence)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got sequences %v, want %v", got, want)
	}
}

func recovered(t testing.TB, s *Store) State {
	t.Helper()
	state, err := s.Recover()
	check(t, err)
	return state
}

// countKeys counts the live keys under a prefix, to expose leaks.
func countKeys(t testing.TB, s *Store, prefix byte) (n int) {
	t.Helper()
	check(t, s.applier.each(prefix, func([]byte, *decoder) { n++ }))
	return n
}

// storeFiles returns the paths of the store's files whose names contain part, oldest first.
func storeFiles(t testing.TB, disk vfs.FS, part string) (paths []string) {
	t.Helper()
	dir := disk.PathJoin(testDir, storeFolder)
	names, err := disk.List(dir)
	check(t, err)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.Contains(name, part) {
			paths = append(paths, disk.PathJoin(dir, name))
		}
	}
	return paths
}

func writeFile(t testing.TB, disk vfs.FS, path, text string) {
	t.Helper()
	check(t, disk.MkdirAll(disk.PathDir(path), 0o750))
	f, err := disk.Create(path, vfs.WriteCategoryUnspecified)
	check(t, err)
	_, err = f.Write([]byte(text))
	check(t, err)
	check(t, f.Close())
}

func wantMention(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that mentions %q", err, part)
		}
	}
}
