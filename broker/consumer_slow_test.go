package broker_test

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var watchedQueue = openwire.Queue("watched")

// watched has a threshold of 10 a second checked each second.
func watched(change func(*policy.SlowRate)) policy.Set {
	p := policy.Default()
	p.SlowRate = &policy.SlowRate{Threshold: 10, CheckPeriod: time.Second}
	change(p.SlowRate)
	return policy.Set{Rules: []policy.Rule{{Pattern: watchedQueue, Policy: p}}}
}

func TestClosedConsumersAreRememberedOnlyInBoundedNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newRig(t, watched(func(*policy.SlowRate) {}), nil).connect()
		var closed []weak.Pointer[broker.Consumer]
		for i := range 3000 {
			id := p.subscribe(openwire.ConsumerInfo{Destination: watchedQueue, Selector: fmt.Sprint("request = ", i)})
			closed = append(closed, weak.Make(p.Consumers()[0]))
			p.must(p.RemoveConsumer(id, broker.NoneDelivered))
		}
		remembered := func() int {
			runtime.GC()
			closed = slices.DeleteFunc(closed, func(c weak.Pointer[broker.Consumer]) bool { return c.Value() == nil })
			return len(closed)
		}
		if got := remembered(); got != 1024 {
			t.Errorf("it remembers %d", got)
		}
		time.Sleep(3 * time.Second)
		synctest.Wait()
		if got := remembered(); got != 0 {
			t.Errorf("it still remembers %d", got)
		}
	})
}

func TestWorkerThatClosesBeforeItCommitsIsNotBlamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, watched(func(*policy.SlowRate) {}), nil)
		p := r.connect()
		for range 200 {
			p.send(p.message(watchedQueue, nil))
		}
		for range 100 {
			id := p.subscribe(openwire.ConsumerInfo{Destination: watchedQueue, PrefetchSize: 1})
			tx := openwire.LocalTransactionID{ConnectionID: p.id, Value: p.next()}
			p.must(p.Begin(tx))
			time.Sleep(49 * time.Millisecond)
			p.ack(id, openwire.AckStandard, p.deliveries()[0].Message, tx)
			p.must(p.RemoveConsumer(id, broker.NoneDelivered))
			r.check(p.await(func(done broker.Reply) { p.Commit(tx, true, done) }))
			if open := r.SlowEpisodes(); len(open) > 0 {
				t.Fatalf("it is blamed: %+v", open)
			}
		}
	})
}

// A slowLog is a Listener that takes a millisecond over the first report of each episode.
type slowLog struct {
	mu     sync.Mutex
	events []broker.SlowConsumerEvent
}

func (*slowLog) Interest(openwire.Destination, *policy.Policy) broker.EventMask { return 0 }

func (l *slowLog) Observe(_ *broker.Deferred, event broker.Event) {
	e, ok := event.(broker.SlowConsumerEvent)
	if !ok {
		return
	}
	if !e.Ended {
		time.Sleep(time.Millisecond)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
}

func TestEndOfAnEpisodeDoesNotOvertakeItsReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{tb: t}
		var log slowLog
		var err error
		r.Broker, err = broker.New(broker.Options{Set: watched(func(s *policy.SlowRate) { s.StalledAfter = time.Second })})
		r.check(err)
		r.Listen(&log)
		r.check(r.Start())
		defer r.stop()

		p := r.connect()
		p.send(p.message(watchedQueue, nil))
		id := p.subscribe(openwire.ConsumerInfo{Destination: watchedQueue, PrefetchSize: 1})
		time.Sleep(time.Second + time.Microsecond)
		p.must(p.RemoveConsumer(id, broker.NoneDelivered))
		time.Sleep(time.Second)

		log.mu.Lock()
		defer log.mu.Unlock()
		if got := log.events; len(got) != 2 || got[0].Ended || got[1].Outcome != broker.SlowClosed || got[0].ID != got[1].ID {
			t.Errorf("the events are %+v", got)
		}
	})
}
