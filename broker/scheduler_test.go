package broker_test

import (
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var scheduledJobs = flag.Int("jobs", 200, "how many jobs TestJobsFireOnTimeAcrossACrash schedules; 20000 is its full size")

func (c *crashClient) putWith(to openwire.Destination, properties map[string]any) {
	c.r.tb.Helper()
	m := c.message(to, properties)
	m.Persistent = true
	c.send(m)
}

func TestJobsFireOnTimeAcrossACrash(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		const apart, tolerance = 100, 5 // milliseconds
		start, c := time.Now().UnixMilli(), r.client("ann")
		for n := *scheduledJobs; n > 0; n-- {
			c.putWith(workQueue, map[string]any{"n": int32(n), "AMQ_SCHEDULED_DELAY": int64(n * apart)})
		}
		half := time.Duration(*scheduledJobs*apart/2) * time.Millisecond
		time.Sleep(half + apart/2*time.Millisecond)
		r.cutPower()
		time.Sleep(half)

		c = r.client("ann")
		fired := c.received(c.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: int32(*scheduledJobs + 1)}))
		if len(fired) != *scheduledJobs {
			t.Fatalf("%d of %d jobs fired", len(fired), *scheduledJobs)
		}
		for i, m := range fired {
			if late := m.BrokerInTime - start - int64((i+1)*apart); crashNumber(m) != i+1 || late < 0 || late > tolerance {
				t.Fatalf("message %d is job %d, %d ms late", i+1, crashNumber(m), late)
			}
		}
	})
}

func TestRepeatingJobWaitsForSpaceAndLosesNoRepeat(t *testing.T) {
	const repeats = 20
	for name, limit := range map[string]int64{"its messages fill the store": 2000, "the job alone fills it": 1} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{Limits: policy.Limits{Store: limit}}, func(t *testing.T, r *crashRig) {
				c := r.client("ann")
				c.putWith(workQueue, map[string]any{"AMQ_SCHEDULED_PERIOD": int64(10), "AMQ_SCHEDULED_REPEAT": int32(repeats)})
				time.Sleep(5 * time.Second)
				if size := r.queue(workQueue.Name).Size; size == 0 || size > repeats/2 {
					t.Fatalf("the queue holds %d messages under a limit of %d bytes", size, limit)
				}
				consumer, total := c.consume(workQueue), 0
				for range 2 * repeats {
					for _, m := range c.received(consumer) {
						c.ack(consumer, openwire.AckIndividual, m, nil)
						total++
					}
					time.Sleep(time.Second)
				}
				if total != repeats+1 || r.Usage().Store != 0 {
					t.Errorf("received %d and %d bytes remain, want %d and none", total, r.Usage().Store, repeats+1)
				}
			})
		})
	}
}

func TestRetryComesOnceWhateverItsMessageSaysOfASchedule(t *testing.T) {
	chosen := policy.Default()
	chosen.Redelivery = &policy.Redelivery{MaxRedeliveries: 1, InitialDelay: time.Second}
	for name, value := range map[string]any{"AMQ_SCHEDULED_REPEAT": "often", "amqd.repeatsLeft": int64(3)} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{Rules: []policy.Rule{{Pattern: workQueue, Policy: chosen}}}, func(_ *testing.T, r *crashRig) {
				c := r.client("ann")
				consumer := c.consume(workQueue)
				c.putWith(workQueue, map[string]any{"n": int32(1), name: value})
				c.ack(consumer, openwire.AckPoison, c.want(consumer, 1)[0], nil)
				time.Sleep(time.Minute)
				c.want(consumer, -1)
			})
		})
	}
}

func TestRemovingAJobNeedsItsID(t *testing.T) {
	p := newRig(t, policy.Set{}, nil).connect()
	request := p.message(openwire.Topic("ActiveMQ.Scheduler.Management"), map[string]any{"AMQ_SCHEDULER_ACTION": "REMOVE"})
	if err := p.await(func(done broker.Reply) { p.Send(request, done) }); !errors.Is(err, broker.ErrInvalidMessage) {
		t.Errorf("got %v, want %v", err, broker.ErrInvalidMessage)
	}
}

func TestNonPersistentJobSurvivesACrashAndFiresAsItWasSent(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		c := r.client("ann")
		m := c.message(workQueue, map[string]any{"n": int32(1), "AMQ_SCHEDULED_DELAY": int64(60_000)})
		m.Persistent = false
		c.send(m)
		r.cutPower()
		time.Sleep(2 * time.Minute)

		c = r.client("ann")
		fired := c.want(c.consume(workQueue), 1)[0]
		if _, marked := fired.Lookup("amqd.nonPersistent"); marked || fired.Persistent {
			t.Errorf("the message is persistent: %v, and has the broker's property: %v", fired.Persistent, marked)
		}
	})
}

func (c *crashClient) nonPersistentJob(tx openwire.TransactionID) *openwire.Message {
	m := c.message(workQueue, map[string]any{"n": int32(1), "AMQ_SCHEDULED_DELAY": int64(60_000)})
	m.Persistent, m.TransactionID = false, tx
	return m
}

func TestNonPersistentJobThatIsSentAgainAfterACrashFiresOnce(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		failover := openwire.ConnectionInfo{ClientID: "ann", FaultTolerant: true}
		c := r.clientWith(failover)
		m := c.nonPersistentJob(nil)
		again := *m
		c.send(m)
		r.cutPower()
		r.clientWith(failover).send(&again)
		time.Sleep(2 * time.Minute)

		c = r.client("bob")
		c.want(c.consume(workQueue), 1)
	})
}

func TestNonPersistentJobOfAPreparedBranchSurvivesACrash(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		xid := openwire.XATransactionID{FormatID: 1, GlobalID: "job"}
		c := r.client("ann")
		c.must(c.Begin(xid))
		c.send(c.nonPersistentJob(xid))
		c.mustPrepare(xid)
		r.cutPower()
		c = r.client("ann")
		c.must(c.commit(xid, false))
		time.Sleep(2 * time.Minute)
		c.want(c.consume(workQueue), 1)
	})
}

func TestNonPersistentJobFiresOnAFullDisk(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		l.r.disk.SetCapacity(16 * mib)
		for _, persistent := range []bool{false, true} {
			m := l.message(workQueue, map[string]any{"AMQ_SCHEDULED_DELAY": (5 * time.Minute).Milliseconds()})
			m.Persistent = persistent
			l.send(m)
		}
		l.fillDisk(func() *openwire.Message { return l.sized(openwire.Queue("filler"), 50*kib, true) })
		l.r.disk.SetCapacity(14 * mib) // as if another program had taken the room for moves
		time.Sleep(6 * time.Minute)
		if found := l.r.Destinations(workQueue); len(found) != 1 || found[0].Size != 1 {
			t.Errorf("their queue is %+v, want only the non-persistent one there", found)
		}
	})
}
