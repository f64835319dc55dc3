package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

// A batcher is a transacted consumer that, like the Java client, says nothing between its commits.
type batcher struct {
	*peer
	consumer openwire.ConsumerID
	held     []*openwire.Message
	tx       openwire.TransactionID // nil between transactions
	reported map[broker.SlowRule]time.Duration
	began    time.Time
}

// withBatcher runs test in fake time, under a threshold of 10 a second and the default periods.
func withBatcher(t *testing.T, prefetch int32, test func(t *testing.T, b *batcher)) {
	synctest.Test(t, func(t *testing.T) {
		b := &batcher{reported: map[broker.SlowRule]time.Duration{}, began: time.Now()}
		r := newRig(t, ruled(inbound, func(p *policy.Policy) {
			p.SlowRate = &policy.SlowRate{Threshold: 10, CheckPeriod: 5 * time.Second, StalledAfter: time.Minute}
		}), storetest.NewDisk())
		b.peer = r.connect()
		b.consumer = b.subscribe(openwire.ConsumerInfo{Destination: inbound, PrefetchSize: prefetch})
		test(t, b)
	})
}

// arrive sends messages, which the consumer takes into a transaction.
func (b *batcher) arrive(count int) {
	for range count {
		m := b.message(inbound, nil)
		m.Persistent = true
		b.send(m)
	}
	b.receive()
}

func (b *batcher) receive() {
	synctest.Wait()
	for _, d := range b.deliveries() {
		b.held = append(b.held, d.Message)
	}
	if b.tx == nil && len(b.held) > 0 {
		b.tx = openwire.LocalTransactionID{ConnectionID: b.id, Value: b.next()}
		b.must(b.Begin(b.tx))
	}
}

// commit acknowledges the oldest messages, and commits.
func (b *batcher) commit(count int) {
	b.must(b.Ack(&openwire.MessageAck{
		ConsumerID: b.consumer, AckType: openwire.AckStandard, TransactionID: b.tx,
		FirstMessageID: b.held[0].MessageID, LastMessageID: b.held[count-1].MessageID, MessageCount: int32(count),
	}))
	b.r.check(b.await(func(done broker.Reply) { b.Commit(b.tx, true, done) }))
	b.held, b.tx = b.held[count:], nil
	b.receive()
}

// pass lets time go by, and notes when each rule first finds the consumer slow.
func (b *batcher) pass(length time.Duration) {
	for step := 50 * time.Millisecond; length > 0; length -= step {
		time.Sleep(step)
		synctest.Wait()
		for _, episode := range b.r.SlowEpisodes() {
			if _, seen := b.reported[episode.Rule]; !seen {
				b.reported[episode.Rule] = episode.Began.Sub(b.began)
			}
		}
	}
}

func (b *batcher) wantHealthy(t *testing.T) {
	t.Helper()
	if len(b.reported) > 0 {
		t.Errorf("it was reported: %v", b.reported)
	}
}

func (b *batcher) wantSlowByRateAt(t *testing.T, want time.Duration) {
	t.Helper()
	if got := b.reported[broker.SlowByRate]; got != want {
		t.Errorf("its rate was reported after %v, want %v", got, want)
	}
}

func TestLongTransactionsOfAQuickConsumerAreNotBlamed(t *testing.T) {
	for name, prefetch := range map[string]int32{"with room": 1000, "with a full window": 200} {
		t.Run(name, func(t *testing.T) {
			withBatcher(t, prefetch, func(t *testing.T, b *batcher) {
				for range 3 {
					b.arrive(50)
					b.pass(29 * time.Second)
					b.arrive(150) // of which it has handled a third at the commit
					b.pass(time.Second)
					b.commit(100)
					b.pass(18 * time.Second)
					b.commit(100)
				}
				b.pass(2 * time.Minute)
				b.wantHealthy(t)
			})
		})
	}
}

func TestSlowBatchesAreReportedAtTheirCommit(t *testing.T) {
	withBatcher(t, 1000, func(t *testing.T, b *batcher) {
		b.arrive(300)
		for range 2 {
			b.pass(22 * time.Second)
			b.commit(44)
		}
		b.wantSlowByRateAt(t, 25*time.Second)
		if episodes := b.r.SlowEpisodes(); len(episodes) != 1 || episodes[0].Rate != 2 || episodes[0].Began.Sub(b.began) != 25*time.Second {
			t.Errorf("the episodes are %+v, want the first still, at 2 a second", episodes)
		}
	})
}

func TestSlowBatchesThatEmptyAFullWindowAreReported(t *testing.T) {
	withBatcher(t, 5, func(t *testing.T, b *batcher) {
		b.arrive(300)
		for range 5 {
			b.pass(2500 * time.Millisecond)
			b.commit(5)
		}
		b.wantSlowByRateAt(t, 5*time.Second)
	})
}

func TestSilenceIsExcusedOnlyWhileABatchCanExplainIt(t *testing.T) {
	for name, c := range map[string]struct {
		prefetch int32
		commits  []int
		want     time.Duration
	}{
		"in its first transaction":     {prefetch: 1000, want: time.Minute},
		"after a batch":                {prefetch: 1000, commits: []int{2, 1}, want: time.Minute},
		"after a single message":       {prefetch: 1000, commits: []int{1}, want: 5 * time.Second},
		"with 12 s of work to be done": {prefetch: 120, commits: []int{2}, want: 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withBatcher(t, c.prefetch, func(t *testing.T, b *batcher) {
				b.arrive(300)
				for _, count := range c.commits {
					b.commit(count)
				}
				b.pass(70 * time.Second)
				b.wantSlowByRateAt(t, c.want)
			})
		})
	}
}

func TestSingleAcksThatArriveTogetherAreNoBatch(t *testing.T) {
	withBatcher(t, 1000, func(t *testing.T, b *batcher) {
		b.arrive(300)
		var run broker.AckRun
		for _, m := range b.held[:10] {
			run.Add(&openwire.MessageAck{
				ConsumerID: b.consumer, AckType: openwire.AckIndividual, Destination: inbound, LastMessageID: m.MessageID, MessageCount: 1,
			})
		}
		b.must(b.AckAll(&run))
		b.pass(10 * time.Second)
		b.wantSlowByRateAt(t, 5*time.Second)
	})
}

func TestTheBrokersOwnDiskIsNotHeldAgainstAConsumer(t *testing.T) {
	for name, c := range map[string]struct {
		work time.Duration
		slow bool
	}{"quick": {50 * time.Millisecond, false}, "slow": {500 * time.Millisecond, true}} {
		t.Run(name, func(t *testing.T) {
			withBatcher(t, 1000, func(t *testing.T, b *batcher) {
				b.arrive(200)
				b.r.disk.SetSyncTime(700 * time.Millisecond)
				defer b.r.disk.SetSyncTime(0)
				for range 150 {
					b.pass(c.work)
					b.commit(1)
				}
				if took := time.Since(b.began); took < 100*time.Second {
					t.Fatalf("the commits took only %v, so the disk was not slow", took)
				}
				if slow := len(b.reported) > 0; slow != c.slow {
					t.Errorf("it was reported %v, want a report: %t", b.reported, c.slow)
				}
			})
		})
	}
}
