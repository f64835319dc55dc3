package advisory_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"testing"

	"github.com/amqd/amqd/advisory"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

var allConsumers = openwire.Topic("ActiveMQ.Advisory.Consumer.>")

func check(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Error(err)
	}
}

func start(tb testing.TB) (*broker.Broker, *advisory.AdvisoryBroker) {
	return startWith(tb, broker.Options{})
}

func startWith(tb testing.TB, opts broker.Options) (*broker.Broker, *advisory.AdvisoryBroker) {
	b, err := broker.New(opts)
	check(tb, err)
	a := advisory.New(b, advisory.Options{})
	check(tb, b.Start())
	tb.Cleanup(func() { check(tb, b.Close()) })
	return b, a
}

type peer struct {
	*broker.Connection
	tb     testing.TB
	work   *broker.Deferred
	outbox *broker.Outbox
	serial int64
}

func connect(tb testing.TB, b *broker.Broker, name string) *peer {
	p := &peer{tb: tb, work: b.NewDeferred(), outbox: broker.NewOutbox(func() {}, func(err error) { tb.Error(err) })}
	var err error
	p.Connection, err = b.Connect(p.work, broker.ConnectOptions{
		Info: &openwire.ConnectionInfo{ConnectionID: openwire.ConnectionID(name), ClientID: name}, Outbox: p.outbox,
	})
	check(tb, err)
	return p
}

func (p *peer) open(d openwire.Destination) openwire.ConsumerID {
	p.serial++
	id := openwire.ConsumerID{ConnectionID: p.Info().ConnectionID, SessionID: 1, Value: p.serial}
	_, err := p.AddConsumer(&openwire.ConsumerInfo{ConsumerID: id, Destination: d, PrefetchSize: 1 << 30}, nil)
	check(p.tb, err)
	p.work.Flush()
	return id
}

func (p *peer) close(id openwire.ConsumerID) {
	check(p.tb, p.RemoveConsumer(id, broker.NoneDelivered))
	p.work.Flush()
}

func (p *peer) heard() (all []*openwire.Message) {
	for batch := p.outbox.Take(p.work, nil); len(batch) > 0; batch = p.outbox.Take(p.work, nil) {
		for _, item := range batch {
			all = append(all, item.Message)
		}
	}
	return all
}

// follow plays advisories in order. It returns every consumer announced, and those still open.
func follow(t *testing.T, advisories []*openwire.Message) (announced []openwire.ConsumerID, open map[openwire.ConsumerID]bool) {
	open = map[openwire.ConsumerID]bool{}
	for _, m := range advisories {
		switch subject := m.DataStructure.(type) {
		case *openwire.ConsumerInfo:
			if open[subject.ConsumerID] {
				t.Fatalf("consumer %s was announced twice", subject.ConsumerID)
			}
			open[subject.ConsumerID], announced = true, append(announced, subject.ConsumerID)
		case *openwire.RemoveInfo:
			id := subject.ObjectID.(openwire.ConsumerID)
			if !open[id] {
				t.Fatalf("consumer %s was removed without having been announced", id)
			}
			delete(open, id)
		}
	}
	return announced, open
}

func TestASubscriberThatJoinsDuringChurnSeesEachLiveConsumerOnceInArrivalOrder(t *testing.T) {
	const churners, steps = 4, 150
	for seed := range uint64(10) {
		b, _ := start(t)
		witness := connect(t, b, "witness") // hears everything live, and so knows the true order
		witness.open(allConsumers)
		live := make([][]openwire.ConsumerID, churners)
		joiners := make([]*peer, churners)
		var work sync.WaitGroup
		for i := range churners {
			work.Go(func() {
				random := rand.New(rand.NewPCG(seed, uint64(i)))
				p, joinAt := connect(t, b, fmt.Sprint("churner", i)), random.IntN(steps)
				for step := range steps {
					if n := len(live[i]); n > 0 && random.IntN(5) < 2 {
						k := random.IntN(n)
						p.close(live[i][k])
						live[i] = slices.Delete(live[i], k, k+1)
					} else {
						live[i] = append(live[i], p.open(openwire.Queue(fmt.Sprint("q", random.IntN(8)))))
					}
					if runtime.Gosched(); step == joinAt {
						joiners[i] = connect(t, b, fmt.Sprint("joiner", i))
						joiners[i].open(allConsumers)
					}
				}
			})
		}
		work.Wait()

		order, _ := follow(t, witness.heard())
		want := slices.Concat(live...)
		for _, joiner := range joiners {
			announced, open := follow(t, joiner.heard())
			if len(open) != len(want) || slices.ContainsFunc(want, func(id openwire.ConsumerID) bool { return !open[id] }) {
				t.Fatalf("seed %d: a joiner believes in %v, want %v", seed, open, want)
			}
			rest := order
			for _, id := range announced {
				i := slices.Index(rest, id)
				if i < 0 {
					t.Fatalf("seed %d: a joiner heard of %s out of its order of arrival", seed, id)
				}
				rest = rest[i+1:]
			}
		}
	}
}

func TestUnwatchedAdvisoriesLeaveNothingBehind(t *testing.T) {
	b, a := start(t)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const rounds = 10_000
	before := heap()
	for i := range rounds {
		name := fmt.Sprint("client", i)
		p := connect(t, b, name)
		temporary := openwire.Destination{Kind: openwire.KindTempQueue, Name: name + ":1"}
		check(t, p.AddDestination(&openwire.DestinationInfo{Destination: temporary}))
		check(t, p.AddProducer(&openwire.ProducerInfo{ProducerID: openwire.ProducerID{ConnectionID: p.Info().ConnectionID}, Destination: temporary}))
		p.open(temporary)
		p.open(openwire.Topic("ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic"))
		p.Close(broker.UnknownDelivered)
		p.work.Flush()
	}
	if grown := heap() - before; grown > 16*rounds {
		t.Errorf("the heap grew by %d bytes a connection", grown/rounds)
	}
	if left := b.Destinations(openwire.Destination{}); len(left) > 0 || len(a.Alarms()) > 0 {
		t.Errorf("left behind: %v, %v", left, a.Alarms())
	}
}

func TestAlarmsAreCountedWithoutASubscriber(t *testing.T) {
	b, a := start(t)
	p, queue := connect(t, b, "client"), openwire.Queue("quotes")
	p.open(queue)
	for i := range int64(3) {
		id := openwire.MessageID{ProducerID: openwire.ProducerID{ConnectionID: "client"}, ProducerSequenceID: i}
		p.Send(&openwire.Message{MessageID: id, Destination: queue, Expiration: 1}, func(_ *broker.Deferred, err error) { check(t, err) })
	}
	if got := a.Alarms(); len(got) != 1 || got[openwire.Topic("ActiveMQ.Advisory.Expired.Queue.quotes")] != 3 {
		t.Errorf("the alarms are %v, want 3 expiries", got)
	}
}

// BenchmarkConsumerChurn is AMQ-4853: one add and remove must cost the same in any crowd.
func BenchmarkConsumerChurn(b *testing.B) {
	for _, crowd := range []int{100, 1_000_000} {
		b.Run(fmt.Sprint("beside=", crowd), func(b *testing.B) {
			brk, _ := start(b)
			p, queue := connect(b, brk, "client"), openwire.Queue("test")
			for range crowd {
				p.open(queue)
			}
			// Until the collector has come round, garbage goes to pages that are touched for the first time.
			runtime.GC()
			for end := collections() + 2; collections() < end; {
				for range 1000 {
					p.close(p.open(queue))
				}
			}
			b.ReportAllocs()
			for b.Loop() {
				p.close(p.open(queue))
			}
		})
	}
}

func collections() uint64 {
	sample := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
