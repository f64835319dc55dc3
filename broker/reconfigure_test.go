package broker_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

// reconfigure expects these settings, and no others, to need a restart.
func (r *rig) reconfigure(set policy.Set, needRestart ...string) {
	r.tb.Helper()
	if got := r.Reconfigure(set); !slices.Equal(got, needRestart) {
		r.tb.Fatalf("%q need a restart, want %q", got, needRestart)
	}
	synctest.Wait()
}

func (r *rig) wantDepth(name openwire.Destination, want int64) {
	r.tb.Helper()
	synctest.Wait()
	if got := r.Destinations(name); len(got) != 1 || got[0].Size != want {
		r.tb.Fatalf("got %+v, want %s with %d messages", got, name, want)
	}
}

func TestReconfigureNamesAndKeepsWhatCannotChange(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		sendRising := func(to openwire.Destination) {
			for n := 1; n <= 2; n++ {
				m := c.numbered(to, n, nil)
				m.Priority = uint8(n)
				c.send(m)
			}
		}
		sendRising(openwire.Queue("a,b"))
		set := ruled(openwire.Queue(">"), func(p *policy.Policy) { p.Prioritized, p.GroupBuckets = true, 4 })
		set.Name, set.PathSeparator = "other", "/"
		for range 2 {
			r.reconfigure(set, "name", "path_separator", "group_buckets of queue://a and 1 more", "prioritized of queue://a and 1 more")
		}
		sendRising(openwire.Queue("new"))
		c.want(c.consume(openwire.Queue("a")), 1, 2)
		c.want(c.consume(openwire.Queue("new")), 2, 1)
		if r.Name() != "localhost" {
			r.tb.Errorf("the broker is named %s", r.Name())
		}
		r.reconfigure(policy.Set{}, "group_buckets of queue://new", "prioritized of queue://new")
	})
}

func TestReconfigureDecidesBlockedSends(t *testing.T) {
	ownLimit := func(p *policy.Policy) { p.StoreLimit = 1 }
	for name, c := range map[string]struct {
		before, after policy.Set
		want          error
	}{
		"the queue's limit goes":      {ruled(inbound, ownLimit), policy.Set{}, nil},
		"the broker's limit goes":     {policy.Set{Limits: policy.Limits{Store: 1}}, policy.Set{}, nil},
		"the queue's limit is raised": {ruled(inbound, ownLimit), ruled(inbound, func(p *policy.Policy) { p.StoreLimit = mib }), nil},
		"the queue fails at once": {
			ruled(inbound, ownLimit), ruled(inbound, func(p *policy.Policy) { p.StoreLimit, p.FailIfNoSpace = 1, true }), broker.ErrNoSpace,
		},
		"the broker fails at once": {
			policy.Set{Limits: policy.Limits{Store: 1}}, policy.Set{Limits: policy.Limits{Store: 1, FailIfNoSpace: true}}, broker.ErrNoSpace,
		},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				ann := r.client("ann")
				ann.put(inbound, nil, 1)
				r.reconfigure(c.before)
				result := make(chan error, 1)
				ann.Send(ann.numbered(inbound, 2, nil), func(_ *broker.Deferred, err error) { result <- err })
				ann.deferred.Flush()
				time.Sleep(time.Minute + time.Millisecond) // to be between two retries
				if len(result) > 0 {
					t.Fatalf("the send was not blocked: %v", <-result)
				}
				r.reconfigure(c.after)
				began := time.Now()
				if err := <-result; !errors.Is(err, c.want) || time.Since(began) > 100*time.Millisecond {
					t.Errorf("got %v after %v, want %v at once", err, time.Since(began), c.want)
				}
			})
		})
	}
}

func TestReconfigurePausesOnlyIfThatChanged(t *testing.T) {
	paused := ruled(inbound, func(p *policy.Policy) { p.Paused = true })
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		id := c.consume(inbound)
		r.reconfigure(paused)
		c.put(inbound, nil, 1)
		c.want(id)
		r.reconfigure(policy.Set{})
		c.want(id, 1)
		r.check(r.operator().SetPaused(inbound, true))
		r.reconfigure(policy.Set{})
		c.put(inbound, nil, 2)
		c.want(id)
	})
}

func TestReconfigureReordersConsumers(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		gone, first, second := c.consume(inbound), c.consume(inbound), c.consume(inbound)
		c.must(c.RemoveConsumer(gone, broker.NoneDelivered))
		r.reconfigure(ruled(inbound, func(p *policy.Policy) { p.AllConsumersExclusive = true }))
		c.put(inbound, nil, 1, 2)
		c.want(first, 1, 2)
		r.reconfigure(policy.Set{})
		c.put(inbound, nil, 3, 4)
		c.want(first, 3)
		c.want(second, 4)

		low := c.consume(outbound)
		high := c.subscribe(openwire.ConsumerInfo{Destination: outbound, PrefetchSize: 10, Priority: 5})
		r.reconfigure(ruled(outbound, func(p *policy.Policy) { p.ConsumerPriority = false }))
		c.put(outbound, nil, 1, 2)
		c.want(low, 1)
		c.want(high, 2)
		r.reconfigure(policy.Set{})
		c.put(outbound, nil, 3, 4)
		c.want(high, 3, 4)
	})
}

func TestReconfigureEndsAWaitForConsumers(t *testing.T) {
	waiting := func(wait time.Duration) policy.Set {
		return ruled(inbound, func(p *policy.Policy) { p.DispatchStart.Wait = wait })
	}
	for _, wait := range []time.Duration{0, time.Second} {
		crashTest(t, waiting(time.Hour), func(_ *testing.T, r *crashRig) {
			c := r.client("ann")
			c.put(inbound, nil, 1)
			id := c.consume(inbound)
			c.want(id)
			r.reconfigure(waiting(wait))
			time.Sleep(wait)
			c.want(id, 1)
		})
	}
}

func TestReconfigureStopsAndStartsExpiry(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.connect().stock(inbound, 3, func(n int, m *openwire.Message) {
			m.Persistent = n > 0
			m.Expiration = time.Now().Add([]time.Duration{time.Second, time.Second, time.Hour}[n]).UnixMilli()
		})
		r.reconfigure(ruled(inbound, func(p *policy.Policy) { p.ExpirySweep = false }))
		time.Sleep(time.Minute)
		r.wantDepth(inbound, 3)
		r.reconfigure(ruled(inbound, func(p *policy.Policy) { p.DeadLetter.Destination = outbound }))
		time.Sleep(time.Second)
		r.wantDepth(inbound, 1)
		time.Sleep(time.Hour)
		r.wantDepth(outbound, 2)
	})
}

func TestReconfigureFollowsIdlenessAndConfiguredDestinations(t *testing.T) {
	crashTest(t, policy.Set{Destinations: []openwire.Destination{inbound}}, func(t *testing.T, r *crashRig) {
		set := ruled(openwire.Queue(">"), func(p *policy.Policy) { p.RemoveWhenIdle = time.Minute })
		set.Destinations = []openwire.Destination{outbound}
		r.reconfigure(set)
		time.Sleep(2 * time.Minute)
		if got := r.Destinations(openwire.Queue(">")); len(got) != 1 || got[0].Destination != outbound {
			t.Errorf("got %+v, want only %s", got, outbound)
		}
	})
}

func TestReconfigureCountsTheDestinationsThatExist(t *testing.T) {
	crashTest(t, policy.Set{Destinations: []openwire.Destination{inbound}}, func(t *testing.T, r *crashRig) {
		all := openwire.Queue(">")
		r.reconfigure(ruled(all, func(p *policy.Policy) { p.MaxDestinations = &policy.MaxDestinations{Count: 1, Among: all} }))
		if err := r.operator().Create(outbound); !errors.Is(err, broker.ErrTooManyDestinations) {
			t.Errorf("got %v, want too many destinations", err)
		}
		r.reconfigure(policy.Set{})
		r.check(r.operator().Create(outbound))
	})
}

func TestReconfigureTrimsWhatTopicsKeep(t *testing.T) {
	keeping := func(count int) policy.Set {
		return ruled(newsTopic, func(p *policy.Policy) {
			p.Retain.Count, p.PendingLimit = count, &policy.PendingLimit{Count: count}
		})
	}
	crashTest(t, ruled(newsTopic, func(p *policy.Policy) { p.Retain.Count = 5 }), func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		behind := c.subscribe(openwire.ConsumerInfo{Destination: newsTopic, PrefetchSize: 1})
		c.put(newsTopic, nil, 1, 2, 3, 4, 5)
		r.reconfigure(keeping(2))
		r.wantDepth(newsTopic, 5) // the reload itself evicts nothing
		c.put(newsTopic, nil, 6)  // but the backlog may not grow
		c.must(c.SetPrefetch(behind, 5))
		c.want(behind, 1, 3, 4, 5, 6)
		c.put(newsTopic, nil, 7, 8, 9) // and once it has caught up, the limit holds
		c.must(c.SetPrefetch(behind, 10))
		c.want(behind, 8, 9)
		r.reconfigure(keeping(5))
		c.want(c.subscribe(openwire.ConsumerInfo{Destination: newsTopic, PrefetchSize: 10, Retroactive: true}), 8, 9)
	})
}

func TestReconfigureLeavesASpilledBacklogWithoutALimit(t *testing.T) {
	withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
		id := l.subscribe(openwire.ConsumerInfo{Destination: newsTopic, PrefetchSize: 1})
		l.fill(newsTopic, 50, 100*kib, false)
		set := ruled(newsTopic, func(p *policy.Policy) { p.PendingLimit = &policy.PendingLimit{Count: 1} })
		set.Limits.Memory = mib
		l.r.reconfigure(set, "pending_limit of "+newsTopic.String())
		l.must(l.SetPrefetch(id, 100))
		if got := len(l.read(l.peer)); got != 50 {
			t.Errorf("%d of 50 messages were dispatched", got)
		}
	})
}

func TestReconfigureStartsAndStopsSlowConsumerChecks(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		p := r.connect()
		p.consumeIn(1, "")
		p.stock(inbound, 50)
		wantSlowLater := func(want ...string) {
			t.Helper()
			time.Sleep(time.Minute)
			synctest.Wait()
			if got := r.operator().Consumers()[0].Slow; !slices.Equal(got, want) || p.outbox.Err() != nil {
				t.Fatalf("it is slow by %v, want %v; its connection has the error %v", got, want, p.outbox.Err())
			}
		}
		r.reconfigure(ruled(inbound, func(p *policy.Policy) { p.SlowRate = &policy.SlowRate{Threshold: 10, CheckPeriod: time.Second} }))
		wantSlowLater("rate")
		aborting := func(period time.Duration) policy.Set {
			return ruled(inbound, func(p *policy.Policy) {
				p.AbortSlow = &policy.AbortSlow{CheckPeriod: period, MaxCount: 1, MaxTimeSinceAck: time.Second, Connection: true}
			})
		}
		r.reconfigure(aborting(time.Second))
		r.reconfigure(aborting(time.Hour))
		wantSlowLater()
		r.reconfigure(aborting(time.Second))
		time.Sleep(time.Second)
		synctest.Wait()
		if p.outbox.Err() == nil {
			t.Error("the consumer was not aborted")
		}
	})
}

func TestReconfigureReleasesMessagesToABridge(t *testing.T) {
	delayed := func(d time.Duration) policy.Set {
		return ruled(inbound, func(p *policy.Policy) { p.RedistributionDelay = &d })
	}
	rated := ruled(inbound, func(p *policy.Policy) { p.BridgeRate = policy.BridgeRate{Limit: 1, Period: time.Hour} })
	for name, c := range map[string]struct {
		before, after policy.Set
		taken         [3]int64 // before the change, at once, and a minute later
	}{
		"no delay":      {delayed(time.Hour), policy.Set{}, [3]int64{0, 3, 3}},
		"shorter delay": {delayed(time.Hour), delayed(time.Minute), [3]int64{0, 0, 3}},
		"longer delay":  {delayed(time.Minute), delayed(time.Hour), [3]int64{0, 0, 0}},
		"no rate":       {rated, policy.Set{}, [3]int64{1, 3, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, c.before, func(t *testing.T, r *crashRig) {
				r.demandIn()
				r.connect().stock(inbound, 3)
				var taken [3]int64
				for i, step := range []func(){func() { time.Sleep(time.Second) }, func() { r.reconfigure(c.after) }, func() { time.Sleep(time.Minute) }} {
					step()
					synctest.Wait()
					taken[i] = r.queue(inbound.Name).InFlight
				}
				if taken != c.taken {
					t.Errorf("the bridge has taken %v, want %v", taken, c.taken)
				}
			})
		})
	}
}

// randomPolicies may block, reorder and watch, but lose nothing.
func randomPolicies(random *rand.Rand) policy.Set {
	flip := func() bool { return random.IntN(2) == 0 }
	p := policy.Default()
	p.Spill, p.StrictOrder, p.ConsumerPriority, p.AllConsumersExclusive = flip(), flip(), flip(), flip()
	p.Paused, p.ExpirySweep, p.Prioritized, p.Advisories.SlowConsumer = flip(), flip(), flip(), flip()
	p.MemoryLimit, p.StoreLimit, p.Retain.Count = random.Int64N(3)*8*kib, random.Int64N(3)*8*kib, random.IntN(3)
	p.DispatchStart.Wait, p.RemoveWhenIdle = time.Duration(random.IntN(2))*time.Millisecond, time.Duration(random.IntN(2))*time.Hour
	if flip() {
		p.SlowRate, p.RedistributionDelay = &policy.SlowRate{Threshold: 1e6, CheckPeriod: time.Millisecond}, new(time.Millisecond)
	}
	if flip() {
		p.AbortSlow = &policy.AbortSlow{CheckPeriod: time.Millisecond, MaxDuration: time.Hour}
	}
	return policy.Set{Rules: []policy.Rule{{Pattern: inbound, Policy: p}, {Pattern: newsTopic, Policy: p}}}
}

func TestReconfigureUnderTrafficLosesAndRepeatsNothing(t *testing.T) {
	const count = 600
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, policy.Set{}, storetest.NewDisk())
		var (
			traffic  sync.WaitGroup
			mu       sync.Mutex
			received = map[string][]int{}
		)
		note := func(group string, messages ...*openwire.Message) (complete bool) {
			mu.Lock()
			defer mu.Unlock()
			received[group] = append(received[group], stockNumbers(messages)...)
			return len(received[group]) >= count
		}
		giveUp := time.Now().Add(time.Minute)
		for i, group := range []string{"queue", "queue", "queue", "topic", "durable"} {
			p, info := r.connect(), openwire.ConsumerInfo{Destination: inbound, PrefetchSize: 5, Priority: int8(i % 2)}
			if group != "queue" {
				info.Destination = newsTopic
			}
			if group == "durable" {
				info.SubscriptionName = group
			}
			id := p.subscribe(info)
			traffic.Go(func() {
				for !note(group) && time.Now().Before(giveUp) {
					for _, d := range p.deliveries() {
						note(group, d.Message)
						p.ack(id, openwire.AckIndividual, d.Message, nil)
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		for _, to := range []openwire.Destination{inbound, newsTopic} {
			p := r.connect()
			traffic.Go(func() {
				for n := range count {
					m := p.message(to, map[string]any{"n": n})
					m.Persistent, m.Content = n%3 == 0, make([]byte, kib)
					p.send(m)
				}
			})
		}
		done := make(chan struct{})
		var changes sync.WaitGroup
		changes.Go(func() {
			for random := rand.New(rand.NewPCG(1, 2)); ; {
				r.Reconfigure(randomPolicies(random))
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
				}
			}
		})
		traffic.Wait()
		close(done)
		changes.Wait()

		slices.Sort(received["queue"])
		for group, got := range received {
			if !slices.Equal(got, series(0, count, 1)) {
				t.Errorf("%s received %v", group, got)
			}
		}
		time.Sleep(time.Second) // the last acknowledgements are written lazily
		r.wantDepth(inbound, 0)
		r.check(r.AuditBudget())
	})
}
