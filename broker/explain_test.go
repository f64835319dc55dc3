package broker_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/admin/explain"
	"github.com/amqd/amqd/openwire"
)

func (p *peer) consumeIn(prefetch int32, selector string) openwire.ConsumerID {
	return p.subscribe(openwire.ConsumerInfo{Destination: inbound, PrefetchSize: prefetch, Selector: selector})
}

// demandIn has another broker, named far, ask for the queue's messages.
func (r *rig) demandIn() {
	p := &peer{r: r, deferred: r.NewDeferred(), outbox: broker.NewOutbox(func() {}, func(error) {})}
	var err error
	p.Connection, err = r.Connect(p.deferred, broker.ConnectOptions{Info: &openwire.ConnectionInfo{ConnectionID: "ID:bridge", ClientID: "bridge"}, Outbox: p.outbox, Bridge: true})
	r.check(err)
	r.peers = append(r.peers, p)
	forwarder, err := r.OpenForwarder("far", broker.ForwarderLink{Wake: func() {}})
	r.check(err)
	p.must(p.AddDemand(&openwire.ConsumerInfo{
		ConsumerID: openwire.ConsumerID{ConnectionID: "ID:bridge", SessionID: 1, Value: 1}, Destination: inbound, PrefetchSize: 100, NetworkSubscription: true,
		AdditionalPredicate: &openwire.NetworkBridgeFilter{NetworkBrokerID: "far", MessageTTL: 1},
	}, forwarder, nil))
}

var explainCases = []struct {
	name    string
	policy  func(*policy.Policy)
	arrange func(*peer)
	causes  []explain.Cause
	says    string
}{
	{"empty", nil, func(p *peer) { p.consumeIn(1, "") }, nil, "in is empty, and has 1 consumer."},
	{"no consumer", nil, func(p *peer) {
		p.stock(inbound, 3)
		time.Sleep(3 * time.Hour)
	}, []explain.Cause{explain.NoConsumer}, "in has 3 messages waiting and 0 in flight, with no consumers. The oldest has waited 3 hours."},
	{"paused", nil, func(p *peer) {
		p.consumeIn(10, "")
		p.r.check(p.r.operator().SetPaused(inbound, true))
		p.stock(inbound, 3)
	}, []explain.Cause{explain.Paused}, "amqd resume in"},
	{"selectors", nil, func(p *peer) {
		p.consumeIn(10, "n = '1'")
		p.consumeIn(10, "colour = 'red'")
		p.stock(inbound, 3)
	}, []explain.Cause{explain.NoMatch}, "has n = 0, odd = false colour = 'red' (1 consumer) matches nothing n = '1' (1 consumer) matches nothing"},
	{"selector and window", nil, func(p *peer) {
		p.consumeIn(1, "odd = TRUE")
		p.stock(inbound, 6)
	}, []explain.Cause{explain.NoMatch, explain.PrefetchFull}, "matches 3 of the 5 waiting messages"},
	{"window", nil, func(p *peer) {
		p.consumeIn(2, "")
		p.stock(inbound, 3)
	}, []explain.Cause{explain.PrefetchFull}, "holds 2 messages with a prefetch of 2"},
	{"no pull", nil, func(p *peer) {
		p.consumeIn(0, "")
		p.stock(inbound, 1)
	}, []explain.Cause{explain.PrefetchFull}, "is not asking"},
	{"socket", nil, func(p *peer) {
		p.consumeIn(100, "")
		p.stock(inbound, 2, func(_ int, m *openwire.Message) { m.SetBytes(make([]byte, 1<<20)) })
	}, []explain.Cause{explain.NotReading}, "has a full socket"},
	{"unacknowledged", nil, func(p *peer) {
		p.consumeIn(10, "")
		p.stock(inbound, 2)
		time.Sleep(5 * time.Minute)
	}, []explain.Cause{explain.Unacknowledged}, "holds 2 messages, the first of which arrived 5 minutes ago"},
	{"exclusive", nil, func(p *peer) {
		p.subscribe(openwire.ConsumerInfo{Destination: inbound, PrefetchSize: 10, Exclusive: true, Selector: "n > 5"})
		p.consumeIn(10, "")
		p.stock(inbound, 3)
	}, []explain.Cause{explain.ExclusiveOwner}, "ID:peer-0:1:1 is the owner, and its selector n > 5 matches no messages"},
	{"group", nil, func(p *peer) {
		p.consumeIn(1, "")
		p.consumeIn(10, "")
		p.stock(inbound, 3, func(_ int, m *openwire.Message) { m.GroupID = openwire.NewString("g7") })
	}, []explain.Cause{explain.GroupOwner, explain.PrefetchFull}, "ID:peer-0:1:1 owns the groups of 2 waiting messages, such as 'g7'"},
	{"transaction that sent", nil, func(p *peer) {
		tx := openwire.LocalTransactionID{ConnectionID: p.id, Value: 1}
		p.must(p.Begin(tx))
		p.stock(inbound, 2, func(_ int, m *openwire.Message) { m.TransactionID = tx })
		time.Sleep(10 * time.Minute)
	}, []explain.Cause{explain.OpenTransaction}, "open for 10 minutes, has sent 2 messages"},
	{"transaction that has named nothing yet", nil, func(p *peer) {
		p.consumeIn(10, "")
		p.stock(inbound, 2)
		p.must(p.Begin(openwire.LocalTransactionID{ConnectionID: p.id, Value: 1}))
	}, []explain.Cause{explain.OpenTransaction, explain.Unacknowledged}, "any of the 2 that its connection holds"},
	{"prepared", nil, func(p *peer) {
		xid := openwire.XATransactionID{FormatID: 7, GlobalID: "g", BranchQualifier: "b"}
		id := p.consumeIn(10, "")
		p.stock(inbound, 1)
		p.must(p.Begin(xid))
		p.ack(id, openwire.AckStandard, p.deliveries()[0].Message, xid)
		p.Prepare(xid, func(*broker.Deferred, bool, error) {})
		p.drop()
	}, []explain.Cause{explain.PreparedTransaction}, "Branch 7:67:62, open for under a second, has consumed 1 message"},
	{"flow control", func(p *policy.Policy) { p.MemoryLimit = 2000 }, func(p *peer) { p.stock(inbound, 5) },
		[]explain.Cause{explain.NoConsumer, explain.FlowControl}, "Held back now: 3 sends"},
	{"slow", func(p *policy.Policy) { p.SlowRate = &policy.SlowRate{Threshold: 10, CheckPeriod: time.Second} }, func(p *peer) {
		p.consumeIn(1, "")
		p.stock(inbound, 50)
		time.Sleep(3500 * time.Millisecond)
	}, []explain.Cause{explain.PrefetchFull, explain.SlowConsumer}, "below the threshold of 10 a second"},
	{"redistribution", func(p *policy.Policy) { p.RedistributionDelay = new(time.Minute) }, func(p *peer) {
		p.r.demandIn()
		p.stock(inbound, 2)
		time.Sleep(20 * time.Second)
	}, []explain.Cause{explain.Redistribution}, "go to another broker in 40 seconds"},
	{"hops used up", nil, func(p *peer) {
		p.r.demandIn()
		p.stock(inbound, 2, func(_ int, m *openwire.Message) { m.BrokerPath = []openwire.BrokerID{"other"} })
	}, []explain.Cause{explain.NotForwarded}, "could take 2 messages"},
	{"unconfirmed", nil, func(p *peer) {
		p.r.demandIn()
		p.stock(inbound, 2)
	}, []explain.Cause{explain.Unconfirmed}, "yet to confirm 2 messages"},
	{"dead letters", func(p *policy.Policy) { p.DeadLetter.Destination = inbound }, func(p *peer) {
		id := p.consumeIn(10, "")
		p.stock(openwire.Queue("in,other"), 1)
		m := p.deliveries()[0].Message
		p.must(p.SetPrefetch(id, 0))
		p.ack(id, openwire.AckPoison, m, nil)
		p.drop()
	}, []explain.Cause{explain.DeadLetters}, "amqd retry in"},
}

func TestExplainFindsEachCauseAndNoOther(t *testing.T) {
	for _, c := range explainCases {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var opts policy.Set
				if c.policy != nil {
					opts = ruled(inbound, c.policy)
				}
				r := newRig(t, opts, nil)
				c.arrange(r.connect())
				synctest.Wait()
				facts, err := explain.Gather(t.Context(), r.operator(), inbound)
				r.check(err)

				e := explain.Of(facts, true)
				var causes []explain.Cause
				text := e.Summary
				for _, f := range e.Findings {
					causes, text = append(causes, f.Cause), fmt.Sprintln(text, f.Text, strings.Join(f.Details, " "), f.Remedy)
				}
				if !slices.Equal(causes, c.causes) || !strings.Contains(text, c.says) {
					t.Errorf("found %v, want %v and %q in:\n%s", causes, c.causes, c.says, text)
				}
			})
		})
	}
}

func TestExplainAdmitsWhatItHasNotSeen(t *testing.T) {
	r := newRig(t, policy.Set{}, nil)
	p := r.connect()
	p.stock(inbound, 300)
	p.consumeIn(1, "n < 0")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	facts, err := explain.Gather(ended, r.operator(), inbound)
	r.check(err)
	if got := explain.Of(facts, false).Findings[0]; !strings.Contains(got.Text, "256 of the first 256") || strings.Contains(fmt.Sprint(got), "odd") {
		t.Errorf("got %+v", got)
	}
	if got := explain.Of(facts, false).Summary; !strings.Contains(got, "time to look at the first 256") {
		t.Errorf("the summary is %q", got)
	}
}
