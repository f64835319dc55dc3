//go:build unix

package store

import (
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/engine"
)

var benchDepth = flag.Uint64("store.depth", 200_000, "how many 1 KiB messages the deep benchmarks queue")

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func reportCPU(b *testing.B, unit string, count uint64, work func()) {
	before := cpuTime(b)
	work()
	b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(count), "cpu-µs/"+unit)
}

func heapMiB() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc) / (1 << 20)
}

// A sender commits as a broker does: a batch for each message, and one wait for several.
type sender struct {
	*Store
	last uint64
}

// send commits groups of messages until count are stored, acknowledging each
// with the next group if asked. It runs in the committer's callbacks, so that
// every group is exactly one sync.
func (s *sender) send(b *testing.B, count, group uint64, ack bool) {
	m, done := message(1, 1024), make(chan error, 1)
	var next func(error)
	next = func(err error) {
		if err != nil || s.last >= count {
			done <- err
			return
		}
		for range group {
			if s.last++; ack && s.last > group {
				s.ack(s.last - group)
			}
			var batch Batch
			batch.Add(m, plainRef(1, s.last))
			batch.Remember(Fingerprint{byte(s.last)})
			s.Commit(&batch, nil)
		}
		s.Commit(&Batch{}, next)
	}
	s.Commit(&Batch{}, next)
	check(b, <-done)
}

func (s *sender) ack(n uint64) {
	batch := Batch{Lazy: true}
	batch.Remove(plainRef(1, n))
	s.Commit(&batch, nil)
}

func newSender(b *testing.B, opts Options) *sender {
	s := &sender{Store: open(b, opts)}
	putQueues(b, s.Store, "q")
	return s
}

// BenchmarkSendAndAck is a queue whose consumers keep up.
func BenchmarkSendAndAck(b *testing.B) {
	for _, group := range []uint64{1, 16, 256} {
		b.Run(fmt.Sprint("group=", group), func(b *testing.B) {
			s := newSender(b, Options{Dir: b.TempDir()})
			b.ReportAllocs()
			b.ResetTimer()
			reportCPU(b, "op", uint64(b.N), func() { s.send(b, uint64(b.N), group, true) })
		})
	}
}

// BenchmarkBareLog is the floor for BenchmarkSendAndAck/group=16: the same syncs of a reused file, and nothing else.
func BenchmarkBareLog(b *testing.B) {
	const group, size = 16, 1200
	f, err := vfs.Default.OpenReadWrite(filepath.Join(b.TempDir(), "log"), vfs.WriteCategoryUnspecified)
	check(b, err)
	defer f.Close()
	record := make([]byte, group*size)
	write := func(n int) {
		_, err := f.WriteAt(record, int64(n*len(record)%engine.DefaultMemTableBytes))
		check(b, err)
	}
	for n := range engine.DefaultMemTableBytes / len(record) {
		write(n)
	}
	check(b, f.Sync())
	b.ResetTimer()
	reportCPU(b, "op", uint64(b.N), func() {
		for n := range b.N / group {
			write(n)
			check(b, f.SyncData())
		}
	})
}

// BenchmarkOpenEmpty is the store's share of a first start.
func BenchmarkOpenEmpty(b *testing.B) {
	for b.Loop() {
		s, err := Open(Options{Dir: b.TempDir()})
		check(b, err)
		b.StopTimer()
		b.ReportMetric(heapMiB(), "heap-MiB")
		check(b, s.Close())
		b.StartTimer()
	}
}

// BenchmarkDeepQueue fills a queue, restarts, and drains it but for one message in 32 MB.
// With cgo, Pebble's memory is outside the heap: set CGO_ENABLED=0.
func BenchmarkDeepQueue(b *testing.B) {
	depth := *benchDepth
	for b.Loop() {
		opts := Options{Dir: b.TempDir()}
		s := newSender(b, opts)
		reportCPU(b, "send", depth, func() { s.send(b, depth, 250, false) })
		b.ReportMetric(heapMiB(), "heap-MiB")
		check(b, s.Close())

		start := time.Now()
		s.Store = open(b, opts)
		recovered(b, s.Store)
		check(b, s.Scan(whole(1), func(Item) bool { return false }))
		b.ReportMetric(time.Since(start).Seconds()*1000, "restart-ms")

		reportCPU(b, "early-ack", depth/2, func() { s.consume(b, 0, depth/2) })
		reportCPU(b, "late-ack", depth/2, func() { s.consume(b, depth/2, depth) })
		time.Sleep(3 * sweepInterval)
		b.ReportMetric(float64(s.DiskUsage())/(1<<20), "disk-MiB")
		check(b, s.Close())
	}
}

func (s *sender) consume(b *testing.B, after, upTo uint64) {
	const page, keepEvery = 256, 32 << 10
	for ; after < upTo; after += page {
		check(b, s.Scan(Range{Queue: 1, Priorities: AllPriorities, After: after, UpTo: min(after+page, upTo)}, func(item Item) bool {
			if item.Ref.Sequence%keepEvery != 0 {
				s.ack(item.Ref.Sequence)
			}
			return true
		}))
	}
	do(b, s.Store, func(*Batch) {})
}
