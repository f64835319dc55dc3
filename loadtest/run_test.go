package loadtest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/amqd/amqd/openwire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// runFor makes a short run longer until it has done enough to judge, however slow the machine.
func runFor(t *testing.T, operations int64, o Options, broker func() *fakeBroker) (Report, *fakeBroker) {
	t.Helper()
	for o.Duration = cmp.Or(o.Duration, 30*time.Millisecond); o.Duration < 10*time.Second; o.Duration *= 3 {
		b := broker()
		o.Brokers = []string{b.start(t)}
		report, err := Run(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		if report.Operations >= operations {
			b.mu.Lock()
			t.Cleanup(b.mu.Unlock)
			return report, b
		}
	}
	t.Fatalf("%s never completed %d operations", o.Workload, operations)
	return Report{}, nil
}

func soundBroker() *fakeBroker { return new(fakeBroker) }

func TestSoundBrokerShowsNoFaults(t *testing.T) {
	for _, name := range Workloads() {
		if name == "stomp" || name == "mqtt" {
			continue // stomp_test.go has its broker, and internal/e2e runs the other
		}
		t.Run(name, func(t *testing.T) {
			o := Options{Workload: name}
			switch name {
			case "fanout":
				o.Rate = 1000 // a full window takes the fake broker seconds
			case "churn-crowded":
				o.Consumers = 200
			case "deep-browse":
				o.Depth, o.Size = 50, 100_000 // several transactions
			}
			report, b := runFor(t, 20, o, soundBroker)
			if report.Faults != (Faults{}) || report.Rate <= 0 || report.Latency.P50 <= 0 || report.Latency.Max < report.Latency.P99 {
				t.Errorf("got:\n%v", report)
			}
			if name != "deep-browse" && len(b.consumers) != report.Options.Consumers {
				t.Errorf("the broker saw %d consumers, want %d", len(b.consumers), report.Options.Consumers)
			}
			if own := report.Options.Destination == ""; own != (len(b.deleted) == 1) {
				t.Errorf("destination %q: deleted %v", report.Options.Destination, b.deleted)
			}
		})
	}
}

// atThird makes brokers that replace the third and fourth messages with what change returns.
func atThird(change func(third, fourth *openwire.Message) []*openwire.Message) func() *fakeBroker {
	return func() *fakeBroker {
		var third *openwire.Message
		return &fakeBroker{tamper: func(n int, m *openwire.Message) []*openwire.Message {
			switch n {
			case 3:
				third = m
				return nil
			case 4:
				return change(third, m)
			}
			return []*openwire.Message{m}
		}}
	}
}

// concurrently runs a case that mostly waits for a time-out. t.Parallel would allow only one a core.
func concurrently(t *testing.T, cases *sync.WaitGroup, name string, test func(*testing.T)) {
	cases.Go(func() { t.Run(name, test) })
}

func TestFaultsAreCounted(t *testing.T) {
	var cases sync.WaitGroup
	defer cases.Wait()
	type messages = []*openwire.Message
	lose := atThird(func(_, b *openwire.Message) messages { return messages{b} })
	repeat := atThird(func(a, b *openwire.Message) messages { return messages{a, b, a} })
	swap := atThird(func(a, b *openwire.Message) messages { return messages{b, a} })
	flip := func(at int) func() *fakeBroker {
		return atThird(func(a, b *openwire.Message) messages {
			a.Content[at] ^= 1
			return messages{a, b}
		})
	}
	truncate := atThird(func(a, b *openwire.Message) messages {
		a.Content = a.Content[:5]
		return messages{a, b}
	})
	for name, c := range map[string]struct {
		workload string
		broker   func() *fakeBroker
		want     Faults
	}{
		"loss":                    {"transient", lose, Faults{Lost: 1}},
		"loss among consumers":    {"persistent", lose, Faults{Lost: 1}},
		"loss to each subscriber": {"fanout", lose, Faults{Lost: 10}},
		"duplicate":               {"transient", repeat, Faults{Duplicated: 1}},
		"duplicates on a topic":   {"fanout", repeat, Faults{Duplicated: 10}},
		"reordering":              {"transient", swap, Faults{Reordered: 1}},
		"damaged body":            {"transient", flip(500), Faults{Lost: 1, Foreign: 1}},
		"unknown producer":        {"transient", flip(0), Faults{Lost: 1, Foreign: 1}},
		"number never sent":       {"transient", flip(2), Faults{Lost: 1, Foreign: 1}},
		"truncated body":          {"transient", truncate, Faults{Lost: 1, Foreign: 1}},
	} {
		concurrently(t, &cases, name, func(t *testing.T) {
			report, _ := runFor(t, 50, Options{Duration: 150 * time.Millisecond, Workload: c.workload, Rate: 500, Timeout: 2 * time.Second}, c.broker)
			if report.Faults != c.want {
				t.Errorf("faults: %v; want %v", report.Faults, c.want)
			}
		})
	}
}

func TestDuplicateToAnotherConsumerIsCounted(t *testing.T) {
	report, _ := runFor(t, 20, Options{Workload: "transient", Consumers: 2, Rate: 2000}, func() *fakeBroker {
		b := new(fakeBroker)
		b.tamper = func(n int, m *openwire.Message) []*openwire.Message {
			if n == 3 {
				b.consumers[0].deliver(m) // its turn belongs to the other
			}
			return []*openwire.Message{m}
		}
		return b
	})
	if want := (Faults{Duplicated: 1}); report.Faults != want {
		t.Errorf("faults: %v; want %v", report.Faults, want)
	}
}

func TestLookupsThatGoWrongAreCounted(t *testing.T) {
	for copies, fault := range map[int]func(Faults) int64{
		0: func(f Faults) int64 { return f.Missed },
		2: func(f Faults) int64 { return f.Duplicated },
	} {
		report, _ := runFor(t, 5, Options{Workload: "deep-browse", Depth: 10}, func() *fakeBroker {
			return &fakeBroker{tamper: func(_ int, m *openwire.Message) []*openwire.Message {
				return slices.Repeat([]*openwire.Message{m}, copies)
			}}
		})
		if fault(report.Faults) < report.Operations {
			t.Errorf("with %d copies stored, %d lookups gave: %v", copies, report.Operations, report.Faults)
		}
	}
}

func TestAQueueIsFilledOnlyOnce(t *testing.T) {
	o := Options{Workload: "deep-browse", Brokers: []string{soundBroker().start(t)}, Destination: "queue://kept", Depth: 5, Duration: time.Millisecond}
	if report, err := Run(t.Context(), o); err != nil || report.Options.Destination != "kept" {
		t.Fatalf("got %v, and the queue %q", err, report.Options.Destination)
	}
	if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), "queue://kept holds messages already") {
		t.Errorf("the second run gave %v", err)
	}
}

func TestProducersStayWithinTheWindow(t *testing.T) {
	t.Parallel()
	b := &fakeBroker{tamper: func(int, *openwire.Message) []*openwire.Message { return nil }}
	report, err := Run(t.Context(), Options{
		Workload: "round-trip", Brokers: []string{b.start(t)}, Connections: 3, Duration: 500 * time.Millisecond, Timeout: 2 * time.Second,
	})
	if want := (Faults{Lost: 1}); err != nil || report.Faults != want {
		t.Errorf("got %v and faults %v; want %v", err, report.Faults, want)
	}
}

func TestChurnSpreadsOverBrokers(t *testing.T) {
	east, west := soundBroker(), soundBroker()
	var phases []Phase
	_, err := Run(t.Context(), Options{
		Workload: "churn", Brokers: []string{east.start(t), west.start(t)}, WarmUp: time.Millisecond, Duration: time.Millisecond,
		Progress: func(p Progress) {
			if p.Elapsed == 0 {
				phases = append(phases, p.Phase)
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range []*fakeBroker{east, west} {
		b.mu.Lock()
		if b.connections != 40 {
			t.Errorf("a broker got %d connections, want 40", b.connections)
		}
		b.mu.Unlock()
	}
	if want := []Phase{Preparing, WarmingUp, Measuring, Draining}; !slices.Equal(phases, want) {
		t.Errorf("phases %v, want %v", phases, want)
	}
}

func TestFailingBrokerEndsTheRun(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, c := range map[string]struct {
		workload string
		atSend   func(*fakePeer)
		duration time.Duration
		want     string
	}{
		"silence": {"persistent", func(*fakePeer) {}, 300 * time.Millisecond, "has not answered for 2s"},
		"hang-up": {"transient", func(p *fakePeer) { p.socket.Close() }, time.Hour, "127.0.0.1"},
		"refusal": {"transient", func(p *fakePeer) {
			p.write(&openwire.ConnectionError{Exception: &openwire.Throwable{Class: "java.lang.SecurityException", Message: "not allowed"}})
		}, time.Hour, "not allowed"},
	} {
		concurrently(t, &cases, name, func(t *testing.T) {
			b := &fakeBroker{intercept: func(p *fakePeer, command openwire.Command) bool {
				_, isSend := command.(*openwire.Message)
				if isSend {
					c.atSend(p)
				}
				return isSend
			}}
			_, err := Run(t.Context(), Options{Workload: c.workload, Brokers: []string{b.start(t)}, Duration: c.duration, Timeout: 2 * time.Second})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}

func TestCancelEndsTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Run(ctx, Options{Workload: "fanout", Brokers: []string{soundBroker().start(t)}, Duration: time.Hour, Progress: func(p Progress) {
		if p.Phase == Measuring {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	one := []string{"unused"}
	for want, o := range map[string]Options{
		"choose from transient": {Workload: "idle", Brokers: one},
		"no broker":             {Workload: "churn"},
		"size 15":               {Workload: "transient", Brokers: one, Size: 15},
		"connections 65536":     {Workload: "transient", Brokers: one, Connections: 1 << 16},
		"rate NaN":              {Workload: "transient", Brokers: one, Rate: math.NaN()},
		"rate -1":               {Workload: "transient", Brokers: one, Rate: -1},
		"cannot be negative":    {Workload: "transient", Brokers: one, Duration: -1},
		"for deep-browse":       {Workload: "transient", Brokers: one, Depth: 5},
		"set a rate instead":    {Workload: "transient", Brokers: one, Pause: 5},
		`"a.>" stands for`:      {Workload: "transient", Brokers: one, Destination: "a.>"},
		`"a,b" stands for`:      {Workload: "stomp", Brokers: one, Destination: "a,b"},
		"name topic://a":        {Workload: "fanout", Brokers: one, Destination: "queue://a"},
		"needs the destination": {Workload: " Deep-Browse ", Brokers: one, Filled: true},
	} {
		if _, err := o.WithDefaults(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", o, err, want)
		}
	}
}
