package broker_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// slack is what may pass through a broker whose small memory limit is reached.
	slack = 16 * mib
)

// A load is a client of a broker with a spill, which checks the budget as it goes.
type load struct {
	*peer
	peak int64
}

func withLoad(t *testing.T, opts policy.Set, run func(t *testing.T, l *load)) {
	synctest.Test(t, func(t *testing.T) { run(t, &load{peer: newRig(t, opts, storetest.NewDisk()).connect()}) })
}

func memoryLimit(bytes int64) policy.Set {
	return policy.Set{Limits: policy.Limits{Memory: bytes}}
}

func (l *load) sized(to openwire.Destination, size int, persistent bool) *openwire.Message {
	m := l.message(to, nil)
	m.Content, m.Persistent = make([]byte, size), persistent
	return m
}

func (l *load) fill(to openwire.Destination, count, size int, persistent bool) {
	l.r.tb.Helper()
	for range count {
		l.send(l.sized(to, size, persistent))
		l.measure()
	}
}

func (l *load) measure() { l.peak = max(l.peak, l.r.Usage().Memory+l.r.Passing()) }

// read takes all that p is sent, and acknowledges nothing.
func (l *load) read(p *peer) (messages []broker.Outgoing) {
	for {
		time.Sleep(20 * time.Millisecond)
		synctest.Wait()
		l.measure()
		batch := p.deliveries()
		if len(batch) == 0 {
			return messages
		}
		messages = append(messages, batch...)
	}
}

func (l *load) wantPeak(most int64) {
	l.r.tb.Helper()
	l.read(l.peer)
	l.r.check(l.r.AuditBudget())
	if l.peak > most {
		l.r.tb.Errorf("memory reached %d KiB, want at most %d", l.peak/kib, most/kib)
	}
}

func (l *load) offline(topic openwire.Destination, count int) {
	for i := range count {
		id := l.subscribe(openwire.ConsumerInfo{Destination: topic, SubscriptionName: fmt.Sprint(i)})
		l.must(l.RemoveConsumer(id, broker.NoneDelivered))
	}
}

// wantServed has a bystander send and receive.
func (l *load) wantServed() {
	l.r.tb.Helper()
	other, name := &load{peer: l.r.connect()}, openwire.Queue("bystander")
	other.fill(name, 3, 2*kib, true)
	other.subscribe(openwire.ConsumerInfo{Destination: name, PrefetchSize: 10})
	if got := len(other.read(other.peer)); got != 3 {
		l.r.tb.Errorf("a bystander received %d of 3 messages", got)
	}
}

func TestPrefetchCostsNoBodies(t *testing.T) {
	for name, c := range map[string]struct {
		to         openwire.Destination
		persistent bool
	}{"stored": {workQueue, true}, "spilled": {workQueue, false}, "published": {newsTopic, false}} {
		t.Run(name, func(t *testing.T) {
			withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
				l.subscribe(openwire.ConsumerInfo{Destination: c.to, PrefetchSize: 1000})
				l.fill(c.to, 100, 100*kib, c.persistent)
				if got := len(l.read(l.peer)); got != 100 {
					t.Errorf("%d of 100 messages were dispatched", got)
				}
				l.wantPeak(5 * mib)
			})
		})
	}
}

func TestClientsThatDoNotReadCannotTakeAllMemory(t *testing.T) {
	withLoad(t, memoryLimit(mib), func(_ *testing.T, l *load) {
		for i := range 20 {
			name := openwire.Queue(fmt.Sprint("files.", i))
			l.fill(name, 1, 2*mib, true)
			l.r.connect().subscribe(openwire.ConsumerInfo{Destination: name, PrefetchSize: 1000})
			l.read(l.peer)
		}
		l.wantServed()
		l.wantPeak(mib + slack + 5*mib)
	})
}

func TestConsumerThatNeverAcknowledgesGetsOnlyItsShare(t *testing.T) {
	withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
		const count = 12_000
		for range count {
			l.Send(l.sized(workQueue, kib, true), func(*broker.Deferred, error) {})
		}
		id := l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: count})
		got := l.read(l.peer)
		if len(got) == count {
			t.Fatal("the consumer was given everything")
		}
		l.wantServed()
		l.wantPeak(mib + slack + 2*mib)
		for _, d := range got {
			l.ack(id, openwire.AckStandard, d.Message, nil)
		}
		if rest := len(l.read(l.peer)); len(got)+rest != count {
			t.Errorf("it received %d and then %d of %d", len(got), rest, count)
		}
	})
}

func TestSpillSharesBodies(t *testing.T) {
	withLoad(t, memoryLimit(64*kib), func(t *testing.T, l *load) {
		l.offline(newsTopic, 100)
		l.fill(newsTopic, 10, 100*kib, false)
		l.wantPeak(mib)
		if got := l.r.Usage().Spill; got < 900*kib || got > 1200*kib {
			t.Errorf("1000 KiB of bodies count as %d KiB of spill", got/kib)
		}
	})
}

func TestConsumerThatLagsHasAnEighthOfMemoryBeforeItsQueueSpills(t *testing.T) {
	withLoad(t, memoryLimit(320*mib), func(t *testing.T, l *load) {
		l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 1})
		l.fill(workQueue, 38, mib, false)
		if spilled := l.r.Usage().Spill; spilled != 0 {
			t.Errorf("%d MiB of a backlog of 37 MiB have spilled", spilled/mib)
		}
		l.fill(workQueue, 6, mib, false)
		if spilled := l.r.Usage().Spill; spilled < 2*mib {
			t.Errorf("%d MiB of a backlog of 43 MiB have spilled", spilled/mib)
		}
	})
}

func TestPlacesCountAgainstMemory(t *testing.T) {
	withLoad(t, memoryLimit(256*kib), func(t *testing.T, l *load) {
		l.offline(newsTopic, 100)
		l.fill(newsTopic, 50, 10, false)
		l.wantPeak(256 * kib)
		if l.r.Usage().Spill == 0 {
			t.Error("5,000 places have stayed in memory")
		}
	})
}

func TestPersistentSendWaitsForASubscriberThatCannotSpill(t *testing.T) {
	opts := policy.Set{Limits: policy.Limits{Memory: mib, FailIfNoSpace: true}, Rules: []policy.Rule{{Pattern: newsTopic, Policy: unspilled.Policy}}}
	withLoad(t, opts, func(t *testing.T, l *load) {
		l.subscribe(openwire.ConsumerInfo{Destination: newsTopic, PrefetchSize: 1})
		var err error
		for n := 0; n < 30 && err == nil; n++ {
			err = l.await(func(done broker.Reply) { l.Send(l.sized(newsTopic, 100*kib, true), done) })
		}
		crashWantError(t, err, "memory limit is reached")
	})
}

func TestExpiredBacklogIsMovedInBatches(t *testing.T) {
	withLoad(t, memoryLimit(64*mib), func(t *testing.T, l *load) {
		for range 300 {
			m := l.sized(workQueue, 100*kib, true)
			m.Expiration = time.Now().Add(time.Hour).UnixMilli()
			l.send(m)
		}
		r := l.r
		r.stop()
		time.Sleep(2 * time.Hour)
		r.start()
		l.peer = r.connect()
		written := r.disk.Written()
		r.storage.Store.Commit(new(store.Batch), func(error) { time.Sleep(time.Minute) }) // a disk that is behind
		l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 1000})
		l.read(l.peer)
		time.Sleep(2 * time.Minute)
		l.wantPeak(16 * mib)
		if letters, grown := r.queue(deadQueue.Name).Size, r.disk.Written()-written; letters != 300 || grown > 5*mib {
			t.Errorf("%d of 300 dead letters took %d KiB of writes, for bodies of 30,000 KiB", letters, grown/kib)
		}
	})
}

func TestExpirySweepDoesNotReadWhatConsumersHold(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		expiring := func(size int) {
			m := l.sized(workQueue, size, true)
			m.Expiration = time.Now().Add(time.Second).UnixMilli()
			l.send(m)
		}
		const inFlight = 2000
		l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: inFlight})
		for range inFlight {
			expiring(10)
		}
		l.read(l.peer)
		allocations := testing.AllocsPerRun(5, func() {
			expiring(10)
			time.Sleep(3 * time.Second)
		})
		if expired := l.r.queue(workQueue.Name).Expired; expired != 6 || allocations > inFlight/2 {
			t.Errorf("%d of 6 expired, at %.0f allocations each beside %d that are held", expired, allocations, inFlight)
		}
	})
}

func TestDeadLetterOutlivesTheQueueThatItCameFrom(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		l.fill(workQueue, 1, 100*kib, true)
		id := l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 1})
		l.ack(id, openwire.AckPoison, l.read(l.peer)[0].Message, nil)
		l.must(l.RemoveConsumer(id, broker.NoneDelivered))
		l.read(l.peer)
		l.must(l.RemoveDestination(&openwire.DestinationInfo{Destination: workQueue}))
		l.r.stop()
		l.r.start()
		l.peer = l.r.connect()
		l.subscribe(openwire.ConsumerInfo{Destination: deadQueue, PrefetchSize: 1})
		if got := l.read(l.peer); len(got) != 1 || len(got[0].Message.Content) != 100*kib || !broker.IsDeadLetter(got[0].Message) {
			t.Errorf("the dead letters are %v", got)
		}
	})
}

// fillDisk sends until it is refused, and returns how many messages were confirmed.
func (l *load) fillDisk(next func() *openwire.Message) (confirmed int64) {
	for {
		err := l.await(func(done broker.Reply) { l.Send(next(), done) })
		if errors.Is(err, broker.ErrNoSpace) {
			return confirmed
		}
		l.r.check(err)
		confirmed++
	}
}

func (l *load) consumeAll(from string) (count int64) {
	id := l.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue(from), PrefetchSize: 1000})
	for quiet := 0; quiet < 20; quiet++ {
		time.Sleep(time.Second)
		for _, d := range l.read(l.peer) {
			l.ack(id, openwire.AckIndividual, d.Message, nil)
			count, quiet = count+1, 0
		}
	}
	return count
}

func TestNoWritePassesTheReserve(t *testing.T) {
	const capacity, reserve = 24 * mib, 3 * mib
	expire := func(m *openwire.Message) { m.Expiration = time.Now().Add(time.Hour).UnixMilli() }
	schedule := func(m *openwire.Message) {
		_ = m.SetProperties(map[string]any{"AMQ_SCHEDULED_DELAY": time.Hour.Milliseconds()})
	}
	for name, c := range map[string]struct {
		size    int
		prepare func(*openwire.Message)
	}{
		"expiry":       {50 * kib, expire},
		"small expiry": {2 * kib, expire},
		"jobs":         {50 * kib, schedule},
		"large sends":  {3 * mib, func(*openwire.Message) {}},
		"spill":        {100 * kib, func(m *openwire.Message) { m.Persistent = false }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := storetest.NewDisk()
				disk.SetCapacity(capacity)
				l := &load{peer: newRig(t, policy.Set{Limits: policy.Limits{Memory: mib, FailIfNoSpace: true}}, disk).connect()}
				confirmed := l.fillDisk(func() *openwire.Message {
					m := l.sized(workQueue, c.size, true)
					c.prepare(m)
					return m
				})
				time.Sleep(time.Hour + 10*time.Minute)
				if least := capacity - disk.Peak(); least < reserve || confirmed*int64(c.size) < capacity/4 {
					t.Errorf("%d messages left only %d KiB free", confirmed, least/kib)
				}
				if got := l.consumeAll("work,ActiveMQ.DLQ"); got != confirmed {
					t.Errorf("%d of %d messages were drained", got, confirmed)
				}
				l.r.check(l.r.Err())
			})
		})
	}
}

func TestExpiredBacklogDrainsFromADiskThatSomethingElseFilled(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		r := l.r
		r.disk.SetCapacity(64 * mib)
		for n := range 600 {
			m := l.sized(workQueue, 2*kib, true)
			if n < 590 {
				m.Expiration = time.Now().Add(time.Hour).UnixMilli()
			}
			l.send(m)
		}
		r.stop()
		hog, err := r.disk.Create("hog", vfs.WriteCategoryUnspecified)
		r.check(err)
		r.check(errors.Join(hog.Preallocate(0, 64*mib-r.disk.Used()), hog.Close()))
		time.Sleep(2 * time.Hour)
		r.start()
		l.peer = r.connect()
		if used, limits := r.Gauges(); used.Store != limits.Store || used.Spill != limits.Spill || used.Spill == 0 {
			t.Errorf("a full disk reads as %+v of %+v", used, limits)
		}
		if live, dead := l.consumeAll("work"), l.consumeAll(deadQueue.Name); live != 10 || dead != 590 {
			t.Errorf("%d of 10 live messages and %d of 590 dead letters were drained", live, dead)
		}
	})
}

func TestLargeFramesTakeTurns(t *testing.T) {
	withLoad(t, memoryLimit(64*mib), func(t *testing.T, l *load) {
		l.r.check(l.ReserveFrame(50 * mib))
		second, medium := l.r.connect(), l.r.connect()
		admitted := make(chan error, 1)
		go func() { admitted <- second.ReserveFrame(50 * mib) }()
		l.r.check(medium.ReserveFrame(mib))
		time.Sleep(time.Minute)
		if len(admitted) > 0 || l.outbox.Err() != nil {
			t.Fatal("two large frames were admitted at once, or the first had no time")
		}
		time.Sleep(5 * time.Minute)
		crashWantError(t, l.outbox.Err(), "sent a frame of 50 MiB too slowly")
		l.drop()
		l.r.check(errors.Join(<-admitted, medium.outbox.Err()))
	})
}

func TestEveryWayInRefusesWhatCannotBeDelivered(t *testing.T) {
	withLoad(t, policy.Set{Limits: policy.Limits{FrameSize: mib}}, func(t *testing.T, l *load) {
		large := func() *openwire.Message { return l.sized(workQueue, mib-600, true) }
		encoded, err := openwire.AppendMessage(nil, large())
		l.r.check(err)
		_, sent := l.r.operator().Send(large())
		_, imported := importer.New(l.r.operator()).Import(t.Context(), importer.Import{Source: "old", Destination: "work", Messages: [][]byte{encoded}})
		for _, err := range []error{sent, imported, l.await(func(done broker.Reply) { l.Send(large(), done) })} {
			crashWantError(t, err, "raise max_frame_size")
		}

		l.fill(workQueue, 1, mib-2*kib, true)
		id := l.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue("work,ActiveMQ.DLQ"), PrefetchSize: 1})
		m := l.read(l.peer)[0].Message
		l.must(l.Ack(&openwire.MessageAck{
			ConsumerID: id, AckType: openwire.AckPoison, FirstMessageID: m.MessageID, LastMessageID: m.MessageID, MessageCount: 1,
			PoisonCause: &openwire.Throwable{Class: "E", Message: strings.Repeat("世", 8000)},
		}))
		letter := &openwire.MessageDispatch{ConsumerID: id, Destination: deadQueue, Message: l.read(l.peer)[0].Message}
		_, err = openwire.NewEncoder(openwire.Format{Version: 12, MaxFrameSize: mib}).Append(nil, letter)
		l.r.check(err)
	})
}

func TestRetroactiveSubscribersShareWhatATopicRetains(t *testing.T) {
	chosen := policy.Default()
	chosen.Retain.Count = 10
	opts := policy.Set{Limits: policy.Limits{Memory: 64 * mib}, Rules: []policy.Rule{{Pattern: newsTopic, Policy: chosen}}}
	withLoad(t, opts, func(t *testing.T, l *load) {
		l.fill(newsTopic, 10, 100*kib, false)
		for range 100 {
			l.subscribe(openwire.ConsumerInfo{Destination: newsTopic, Retroactive: true})
		}
		if l.wantPeak(2 * mib); l.r.Destinations(newsTopic)[0].Size != 1000 {
			t.Error("they did not get what was retained")
		}
	})
}

func TestMessageGroupsCountAgainstMemory(t *testing.T) {
	withLoad(t, memoryLimit(32*mib), func(_ *testing.T, l *load) {
		id := l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 1})
		for n := range 400 {
			m := l.sized(workQueue, 1, false)
			m.GroupID = openwire.NewString(fmt.Sprintf("%60000d", n))
			l.send(m)
			l.ack(id, openwire.AckStandard, l.read(l.peer)[0].Message, nil)
		}
		l.wantPeak(9 * mib)
	})
}

func TestFullDiskTakesOnlyAFewMoreDestinations(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		l.r.disk.SetCapacity(16 * mib)
		l.fillDisk(func() *openwire.Message { return l.sized(workQueue, 50*kib, true) })
		var err error
		created := -1
		for ; err == nil && created < 5000; created++ {
			err = l.AddDestination(&openwire.DestinationInfo{Destination: openwire.Queue(fmt.Sprint("new.", created))})
		}
		if !errors.Is(err, broker.ErrNoSpace) || created < 500 {
			t.Errorf("after %d destinations: %v", created, err)
		}
	})
}

// fillMany leaves messages on disk in the queues many.0 and so on.
func (l *load) fillMany(queues, count, size int) {
	for i := range queues {
		l.fill(openwire.Queue(fmt.Sprint("many.", i)), count, size, true)
	}
}

func TestQueuesThatAConsumerHasLeftGiveUpWhatTheyReadAhead(t *testing.T) {
	withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
		l.fillMany(20, 5, 100*kib)
		for i := range 20 {
			id := l.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue(fmt.Sprint("many.", i)), PrefetchSize: 1})
			l.read(l.peer)
			l.must(l.RemoveConsumer(id, broker.NoneDelivered))
		}
		l.wantPeak(3 * mib)
		if got := l.consumeAll("many.>"); got != 100 {
			t.Errorf("%d of 100 messages were delivered", got)
		}
	})
}

func TestWildcardConsumerDoesNotHaveEveryQueueReadAhead(t *testing.T) {
	withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
		l.fillMany(30, 1, 2*mib)
		l.must(l.SetPrefetch(l.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue("many.>")}), 1))
		l.wantPeak(mib + slack + 5*mib)

		other := &load{peer: l.r.connect()}
		other.fill(workQueue, 1, 2*mib, true)
		if got := other.consumeAll(workQueue.Name); got != 1 {
			t.Error("what it has not asked for keeps another's message on disk")
		}
	})
}

func TestClientsThatDoNotReadAreDroppedOnceOthersWait(t *testing.T) {
	withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
		l.fillMany(2, 1, 9*mib)
		stuck := []*peer{l.r.connect(), l.r.connect()}
		for i, p := range stuck {
			p.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue(fmt.Sprint("many.", i)), PrefetchSize: 1})
		}
		time.Sleep(10 * time.Minute)
		l.r.check(errors.Join(stuck[0].outbox.Err(), stuck[1].outbox.Err()))

		l.fill(workQueue, 1, 9*mib, true)
		if got := l.consumeAll(workQueue.Name); got != 1 {
			t.Error("they keep another's message on disk")
		}
		crashWantError(t, stuck[0].outbox.Err(), "read its messages too slowly")
	})
}

func TestHeldSendsDoNotKeepOtherFramesWaiting(t *testing.T) {
	chosen := policy.Default()
	chosen.StoreLimit = 1
	opts := policy.Set{Limits: policy.Limits{Memory: mib}, Rules: []policy.Rule{{Pattern: workQueue, Policy: chosen}}}
	withLoad(t, opts, func(t *testing.T, l *load) {
		const senders, size = 12, 4 * mib
		sent := make(chan error, senders)
		for n := range senders {
			p := &load{peer: l.r.connect()}
			m := p.sized(workQueue, size, true)
			m.Content[size-1] = byte(n)
			go func() {
				if err := p.ReserveFrame(size); err == nil {
					p.Send(m, func(_ *broker.Deferred, err error) { sent <- err })
				}
				p.ReleaseFrame()
			}()
			time.Sleep(time.Second)
		}
		timeout := time.AfterFunc(time.Minute, func() { l.outbox.Abort(errors.New("a bystander's frame is kept waiting")) })
		l.r.check(l.ReserveFrame(size))
		timeout.Stop()
		l.wantPeak(33 * mib)

		id := l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 1})
		seen := map[byte]bool{}
		for range 10 * senders {
			for _, d := range l.read(l.peer) {
				seen[d.Message.Content[size-1]] = true
				l.ack(id, openwire.AckStandard, d.Message, nil)
				l.r.check(<-sent)
			}
		}
		if len(seen) != senders || l.r.Usage() != (broker.Usage{}) || l.r.Passing() != 0 {
			t.Errorf("%d arrived, and left %+v and %d bytes passing", len(seen), l.r.Usage(), l.r.Passing())
		}
	})
}

func TestMessageCountsUntilItIsWrittenThoughAcknowledged(t *testing.T) {
	withLoad(t, memoryLimit(64*mib), func(t *testing.T, l *load) {
		l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 1})
		l.fill(workQueue, 1, mib, false)
		taken := l.outbox.Take(l.deferred, nil)[0]
		l.r.check(taken.Consumer.Settle(l.deferred, broker.Settlement{Tag: taken.Tag}))
		writing := l.r.Passing()
		l.deliveries()
		if written := l.r.Passing(); writing < mib || written != 0 {
			t.Errorf("it counts for %d bytes while it is written, and %d after", writing, written)
		}
	})
}

func TestConsumersThatAcknowledgeInBatchesDoNotAllWait(t *testing.T) {
	withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
		const consumers, batch = 4, 3000
		name := func(n int) openwire.Destination { return openwire.Queue(fmt.Sprint("many.", n%consumers)) }
		for n := range consumers * batch {
			l.Send(l.sized(name(n), kib, true), func(*broker.Deferred, error) {})
		}
		l.r.check(l.await(l.Sync))
		for n := range consumers {
			l.subscribe(openwire.ConsumerInfo{Destination: name(n), PrefetchSize: 2 * batch})
		}
		received, complete := map[*broker.Consumer]int{}, 0
		for range 20 {
			for _, d := range l.read(l.peer) {
				received[d.Consumer]++
				if received[d.Consumer] == batch {
					complete++
					l.r.check(d.Consumer.Settle(l.deferred, broker.Settlement{Tag: d.Tag, Cumulative: true}))
				}
			}
			time.Sleep(time.Second)
		}
		if complete != consumers {
			t.Errorf("%d of %d consumers got their batch", complete, consumers)
		}
	})
}

func TestLargeReadsTakeTurns(t *testing.T) {
	withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
		l.fill(workQueue, 2, 5*mib, true)
		end, err := l.r.Decode(5 * mib)
		l.r.check(err)
		l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 2})
		l.wantServed()
		early := len(l.read(l.peer))
		end()
		if later := len(l.read(l.peer)); early != 0 || later != 2 {
			t.Errorf("%d messages were read beside another, and %d after it", early, later)
		}
	})
}

func TestHeldSendsDoNotSlowOtherQueues(t *testing.T) {
	full := policy.Rule{Pattern: openwire.Queue("full"), Policy: policy.Default()}
	full.Policy.MemoryLimit = 1
	synctest.Test(t, func(t *testing.T) {
		const producers = 200
		l := &load{peer: newRig(t, policy.Set{Rules: []policy.Rule{full}}, nil).connect()}
		for range producers {
			p := l.r.connect()
			p.Send(p.message(full.Pattern, nil), func(*broker.Deferred, error) {})
		}
		id := l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 1})
		roundTrip := func() {
			l.fill(workQueue, 1, 10, false)
			l.ack(id, openwire.AckStandard, l.deliveries()[0].Message, nil)
			synctest.Wait()
		}
		for range 20 {
			roundTrip()
		}
		if allocations := testing.AllocsPerRun(20, roundTrip); allocations > producers/2 {
			t.Errorf("a round trip takes %.0f allocations beside %d held sends", allocations, producers)
		}
		id = l.subscribe(openwire.ConsumerInfo{Destination: full.Pattern, PrefetchSize: 1})
		l.ack(id, openwire.AckStandard, l.deliveries()[0].Message, nil)
		time.Sleep(100 * time.Millisecond)
		if got := len(l.deliveries()); got != 1 {
			t.Errorf("%d held sends took the room that was made", got)
		}
	})
}

func TestMessagesThatGaveUpTheirBodiesPassToAWaitingConsumer(t *testing.T) {
	withLoad(t, memoryLimit(16*kib), func(t *testing.T, l *load) {
		first := l.r.connect()
		first.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 4})
		l.fill(workQueue, 2, 100*kib, true)
		l.fill(workQueue, 2, 100*kib, false)
		l.read(first)
		l.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 10, Selector: "unwanted IS NULL"})
		l.send(l.message(workQueue, map[string]any{"unwanted": true})) // the second consumer looks past the others
		l.read(l.peer)
		first.drop()
		var sizes []int
		for _, d := range l.read(l.peer) {
			sizes = append(sizes, len(d.Message.Content)*int(d.Message.RedeliveryCounter)/kib)
		}
		if want := []int{100, 100, 100, 100}; !slices.Equal(sizes, want) {
			t.Errorf("it got redeliveries of %v KiB, want %v", sizes, want)
		}
	})
}
