package service

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A sampled broker is made of its stats alone.
type sampled struct {
	sampler
	last reading
}

func (s *sampled) round(stats ...broker.DestinationStats) {
	var totals broker.DestinationStats
	for _, d := range stats {
		totals.AddCounters(d)
	}
	s.last = s.add(s.last, totals, stats)
	time.Sleep(samplePeriod)
}

func stat(d openwire.Destination, size, enqueued, dequeued int64) broker.DestinationStats {
	return broker.DestinationStats{Destination: d, Size: size, Enqueued: enqueued, Dequeued: dequeued}
}

func busyQueues(n int, count int64) []broker.DestinationStats {
	stats := make([]broker.DestinationStats, n)
	for i := range stats {
		stats[i] = stat(openwire.Queue(fmt.Sprint("q", i)), 1, count, count)
	}
	return stats
}

func wantSamples(t *testing.T, got Samples, want string) {
	t.Helper()
	var words []string
	for _, s := range got.Items {
		if s.EnqueueRate == nil {
			words = append(words, fmt.Sprint(s.Size))
		} else {
			words = append(words, fmt.Sprintf("%d+%v-%v", s.Size, *s.EnqueueRate, *s.DequeueRate))
		}
	}
	if got.Partial {
		words = append(words, "partial")
	}
	if text := strings.Join(words, " "); text != want {
		t.Errorf("got %q, want %q", text, want)
	}
}

func TestSamplesFollowResetsDeletionsAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sampled
		orders, news, late := openwire.Queue("orders"), openwire.Topic("orders"), openwire.Queue("late")
		s.round(stat(orders, 7, 7, 0))
		s.round(stat(orders, 37, 67, 30), stat(news, 5, 30, 0))
		wantSamples(t, s.ofBroker(), "7 37+3-1")
		s.round(stat(orders, 67, 30, 0), stat(late, 0, 90, 90)) // its counters were reset
		s.round(stat(late, 0, 90, 90))
		time.Sleep(10 * time.Minute)
		s.last = reading{} // of a new instance
		s.round(stat(orders, 3, 3, 0))
		wantSamples(t, s.ofDestination(orders), "7 37+2-1 67+1-0 0+0-0 3")
		wantSamples(t, s.ofDestination(news), "0 5+1-0 0+0-0 0+0-0 0")
		wantSamples(t, s.ofDestination(late), "0 0+0-0 0+3-3 0+0-0 0")
		if items := s.ofBroker().Items; items[4].Time.Sub(items[3].Time) < 10*time.Minute {
			t.Errorf("there is no gap in %v", items)
		}
	})
}

func TestSamplesLastAnHourAndIdleDestinationsHaveNoSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sampled
		orders, once := openwire.Queue("orders"), openwire.Queue("once")
		s.round(stat(openwire.Destination{Kind: openwire.KindTempQueue, Name: "t"}, 1, 1, 0))
		s.round(stat(once, 0, 30, 30))
		if len(s.series) != 1 {
			t.Errorf("there are %d series once the temporary queue has gone", len(s.series))
		}
		for n := range int64(300) {
			s.round(stat(orders, n, 0, 0), stat(once, 0, 30, 30))
		}
		items := s.ofDestination(orders).Items
		if len(items) != 120 || items[0].Size != 180 || items[119].Size != 299 || len(s.series) != 1 {
			t.Errorf("%d series, and orders has %v", len(s.series), items)
		}
		s.round(stat(once, 0, 60, 60))
		wantSamples(t, s.ofDestination(once), strings.Repeat("0+0-0 ", 119)+"0+1-1")
	})
}

func TestSamplesBeyondTheirBoundsAreMissingAndNotZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sampled
		const n = maxCounters + 10
		s.round()
		s.round(busyQueues(n, 30)...)
		s.round(busyQueues(n, 60)...)
		if len(s.series) != maxSeries || len(s.last.of) != maxCounters {
			t.Errorf("it holds %d series and %d counters", len(s.series), len(s.last.of))
		}
		wantSamples(t, s.ofDestination(openwire.Queue("q0")), "0 1+1-1 1+1-1")
		wantSamples(t, s.ofDestination(openwire.Queue(fmt.Sprint("q", maxSeries))), "0 partial")
		wantSamples(t, s.ofBroker(), fmt.Sprintf("0 %d+%[1]d-%[1]d %[1]d+%[1]d-%[1]d", n))

		// With room again, a queue whose counters were not kept does not show all of them as one round's.
		clear(s.series)
		last := openwire.Queue(fmt.Sprint("q", n-1))
		s.round(stat(last, 1, 90, 90))
		s.round(stat(last, 1, 120, 120))
		wantSamples(t, s.ofDestination(last), "0 1+1-1 partial")
	})
}

// attach gives n a broker in memory, with one message in each of some queues.
func attach(tb testing.TB, n *Node, queues int) (stop func()) {
	b, err := broker.New(broker.Options{})
	if err == nil {
		err = b.Start()
	}
	for i := 0; i < queues && err == nil; i++ {
		m := client.NewText("m")
		m.Destination = openwire.Queue(fmt.Sprint("q", i))
		_, err = b.Operator().Send(m)
	}
	if err != nil {
		tb.Fatal(err)
	}
	detach := n.Attach(Parts{Broker: b})
	return func() {
		detach()
		_ = b.Close() // it has no store that could fail
	}
}

func TestANodeSamplesEachOfItsInstances(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n Node
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stop := attach(t, &n, 2)
		go n.RecordSamples(ctx)
		time.Sleep(2*samplePeriod + time.Second/2)
		stop()
		time.Sleep(5 * time.Minute)
		defer attach(t, &n, 3)()
		time.Sleep(samplePeriod + time.Second)
		wantSamples(t, n.sampler.ofBroker(), "2 2+0-0 2+0-0 3 3+0-0")
		wantSamples(t, n.sampler.ofDestination(openwire.Queue("q2")), "0 0+0-0 0+0-0 1 1+0-0")
	})
}

// BenchmarkSampleRound times all of one round, in a broker with 10,000 queues.
func BenchmarkSampleRound(b *testing.B) {
	var n Node
	defer attach(b, &n, 10_000)()
	for b.Loop() {
		n.instance.Load().sample()
	}
}

// BenchmarkSamples reports the memory that the samples take when every queue is busy.
func BenchmarkSamples(b *testing.B) {
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / (1 << 20)
	}
	for _, n := range []int{100, 10_000, 100_000, 300_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			stats := busyQueues(n, 1)
			before, s := heap(), new(sampled)
			for b.Loop() {
				s.last = s.add(s.last, broker.DestinationStats{}, stats)
			}
			b.ReportMetric(heap()-before, "MiB")
			runtime.KeepAlive([]any{s, stats})
		})
	}
}
