package kahadb

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	k "github.com/amqd/amqd/internal/kahadb/kahadbtest"
)

// BenchmarkRead reads a journal of waiting messages of about 500 bytes, and reports the memory that is kept for each.
func BenchmarkRead(b *testing.B) {
	for _, messages := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(messages), func(b *testing.B) {
			dir := b.TempDir()
			writeBacklog(b, dir, messages)
			for b.Loop() {
				before := heapBytes()
				d, err := Open(b.Context(), dir, Options{})
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric((heapBytes()-before)/float64(messages), "kept-B/message")
				found := 0
				for _, err := range d.Backlogs[0].Messages() {
					if err == nil {
						found++
					}
				}
				d.Close()
				if found != messages {
					b.Fatalf("read %d messages", found)
				}
			}
		})
	}
}

func writeBacklog(tb testing.TB, dir string, messages int) {
	const perFile = 50_000
	m := k.Message(orders, "ID:host-41733-1798772870364-1:1", map[string]any{"filler": strings.Repeat("x", 200)})
	for file := range messages / perFile {
		records := make([]k.Record, perFile)
		for i := range records {
			m.MessageID.ProducerSequenceID++
			records[i] = k.Add(nil, orders, m.MessageID.String(), k.Marshal(12, m))
		}
		k.Write(tb, dir, file+1, records...)
	}
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
