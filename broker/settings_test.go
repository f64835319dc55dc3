package broker_test

import (
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func ruleFor(pattern openwire.Destination, change func(*policy.Policy)) []policy.Rule {
	chosen := policy.Default()
	change(&chosen)
	return []policy.Rule{{Pattern: pattern, Policy: chosen}}
}

func TestDispatchWaitsAgainOnceEveryConsumerHasLeft(t *testing.T) {
	rules := ruleFor(workQueue, func(p *policy.Policy) { p.DispatchStart = policy.DispatchStart{Consumers: 2, Wait: time.Minute} })
	crashTest(t, policy.Set{Rules: rules}, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		c.put(workQueue, nil, 1)
		early := c.consume(workQueue)
		time.Sleep(40 * time.Second)
		c.must(c.RemoveConsumer(early, broker.NoneDelivered))

		late := c.consume(workQueue)
		time.Sleep(59 * time.Second)
		c.want(late)
		time.Sleep(time.Second)
		c.want(late, 1)
	})
}

func TestDestinationLimitSurvivesARestartAndSparesDeadLetters(t *testing.T) {
	all := openwire.Queue(">")
	rules := ruleFor(all, func(p *policy.Policy) { p.MaxDestinations = &policy.MaxDestinations{Count: 1, Among: all} })
	crashTest(t, policy.Set{Rules: rules}, func(t *testing.T, r *crashRig) {
		r.client("ann").put(workQueue, nil, 1)
		r.restart()
		c := r.client("ann")
		if err := c.AddDestination(&openwire.DestinationInfo{Destination: openwire.Queue("second")}); err == nil {
			t.Error("a second queue was created")
		}
		consumer := c.consume(workQueue)
		c.ack(consumer, openwire.AckPoison, c.want(consumer, 1)[0], nil)
		c.want(c.consume(openwire.Queue("ActiveMQ.DLQ")), 1)
	})
}

func TestForwardedMessageIsStoredIfItsTargetSaysSo(t *testing.T) {
	source := openwire.Topic("source")
	opts := policy.Set{
		Rules:      ruleFor(workQueue, func(p *policy.Policy) { p.Headers = &policy.Headers{Persistent: new(true)} }),
		Composites: []policy.Composite{{Source: source, Targets: []policy.CompositeTarget{{Destination: workQueue}}}},
	}
	crashTest(t, opts, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		m := c.numbered(source, 1, nil)
		m.Persistent = false
		c.send(m)
		r.cutPower()
		c = r.client("ann")
		c.want(c.consume(workQueue), 1)
	})
}

func TestRecoveredSubscriptionCollectsOnlyPersistentMessages(t *testing.T) {
	info := openwire.ConsumerInfo{Destination: openwire.Topic("news"), SubscriptionName: "s", PrefetchSize: 10}
	crashTest(t, policy.Set{OfflinePersistentOnly: true}, func(_ *testing.T, r *crashRig) {
		r.client("ann").subscribe(info)
		r.restart()
		c := r.client("ann")
		m := c.numbered(info.Destination, 1, nil)
		m.Persistent = false
		c.send(m)
		c.put(info.Destination, nil, 2)
		c.want(c.subscribe(info), 2)
	})
}

func TestStartLeavesNothingOfWhatItEnds(t *testing.T) {
	for name, c := range map[string]struct {
		opts policy.Set
		left []int
	}{
		"commit":    {policy.Set{RecoveredBranches: policy.CommitBranches}, []int{2}},
		"roll back": {policy.Set{RecoveredBranches: policy.RollBackBranches}, []int{-1}}, // redelivered
		"delete":    {policy.Set{DeleteOnStart: true}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, c.opts, func(t *testing.T, r *crashRig) {
				ann, xid := r.client("ann"), crashXID(1)
				ann.put(workQueue, nil, 1)
				consumer := ann.consume(workQueue)
				ann.must(ann.Begin(xid))
				ann.ack(consumer, openwire.AckStandard, ann.want(consumer, 1)[0], xid)
				ann.put(workQueue, xid, 2)
				ann.must(ann.await(func(done broker.Reply) { ann.prepare(xid, done) }))
				r.cutPower()

				r.opts.Set = policy.Set{}
				r.restart()
				if prepared := r.Prepared(); len(prepared) > 0 {
					t.Errorf("still prepared: %v", prepared)
				}
				ann = r.client("ann")
				ann.want(ann.consume(workQueue), c.left...)
			})
		})
	}
}

func TestMirrorOfATemporaryQueueGoesWithIt(t *testing.T) {
	crashTest(t, policy.Set{Mirror: &policy.Mirror{Prefix: "mirror.", Temporary: true}}, func(t *testing.T, r *crashRig) {
		c, mirrors := r.client("ann"), openwire.Topic("mirror.>")
		info := &openwire.DestinationInfo{Destination: openwire.Destination{Kind: openwire.KindTempQueue, Name: string(c.Info().ConnectionID) + ":1"}}
		c.must(c.AddDestination(info))
		c.put(info.Destination, nil, 1)
		before := len(r.Destinations(mirrors))
		c.must(c.RemoveDestination(info))
		if after := len(r.Destinations(mirrors)); before != 1 || after != 0 {
			t.Errorf("there were %d mirrors and then %d, want 1 and 0", before, after)
		}
	})
}
