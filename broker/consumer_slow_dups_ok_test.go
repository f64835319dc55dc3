package broker_test

import (
	"cmp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var news = openwire.Topic("news")

// A newsReader is a durable subscriber with the Java client's prefetch of 100, under a threshold of 10 a second.
type newsReader struct {
	*peer
	consumer openwire.ConsumerID
	held     []*openwire.Message
	reported []broker.SlowRule
}

func newNewsReader(t *testing.T, protocol string, givenPrefetch *int) *newsReader {
	r := newRig(t, ruled(news, func(p *policy.Policy) {
		p.SlowRate = &policy.SlowRate{Threshold: 10, CheckPeriod: 5 * time.Second, StalledAfter: time.Minute}
		p.Prefetch.Durable = givenPrefetch
	}), nil)
	p := &peer{r: r, deferred: r.NewDeferred(), id: "ID:reader", outbox: broker.NewOutbox(func() {}, func(error) {})}
	var err error
	p.Connection, err = r.Connect(p.deferred, broker.ConnectOptions{
		Info: &openwire.ConnectionInfo{ConnectionID: p.id, ClientID: "reader"}, Outbox: p.outbox, Protocol: protocol,
	})
	r.check(err)
	r.peers = append(r.peers, p)
	n := &newsReader{peer: p}
	n.open()
	return n
}

func (n *newsReader) open() {
	n.consumer = n.subscribe(openwire.ConsumerInfo{Destination: news, SubscriptionName: "news", PrefetchSize: 100})
}

func (n *newsReader) restart() {
	n.must(n.RemoveConsumer(n.consumer, broker.NoneDelivered))
	n.open()
}

func (n *newsReader) arrive(count int) {
	for range count {
		n.send(n.message(news, nil))
	}
	n.pass(0)
}

func (n *newsReader) acknowledge(kind openwire.AckType, count int) {
	n.must(n.Ack(&openwire.MessageAck{
		ConsumerID: n.consumer, AckType: kind,
		FirstMessageID: n.held[0].MessageID, LastMessageID: n.held[count-1].MessageID, MessageCount: int32(count),
	}))
	n.held = n.held[count:]
}

// pass lets time go by, and notes each rule that finds the subscriber slow.
func (n *newsReader) pass(length time.Duration) {
	for ; length >= 0; length -= time.Second {
		time.Sleep(min(length, time.Second))
		synctest.Wait()
		for _, d := range n.deliveries() {
			n.held = append(n.held, d.Message)
		}
		for _, episode := range n.r.SlowEpisodes() {
			if !slices.Contains(n.reported, episode.Rule) {
				n.reported = append(n.reported, episode.Rule)
			}
		}
	}
}

// dupsOK handles messages at once, and acknowledges as the Java client does in that mode.
func (n *newsReader) dupsOK(count int, apart time.Duration) {
	for range count {
		n.arrive(1)
		n.pass(apart)
		if len(n.held) == 50 {
			n.acknowledge(openwire.AckStandard, 50)
		}
	}
}

func (n *newsReader) begin() openwire.TransactionID {
	tx := openwire.LocalTransactionID{ConnectionID: n.id, Value: n.next()}
	n.must(n.Begin(tx))
	return tx
}

func TestSubscriberIsExcusedOnlyWhileDupsOKExplainsItsSilence(t *testing.T) {
	autoAck := func(n *newsReader, count int) {
		for range count {
			n.arrive(1)
			n.acknowledge(openwire.AckStandard, 1)
		}
	}
	stalled, both := []broker.SlowRule{broker.SlowBySilence}, []broker.SlowRule{broker.SlowByRate, broker.SlowBySilence}
	for name, c := range map[string]struct {
		protocol string
		prefetch *int
		play     func(n *newsReader)
		want     []broker.SlowRule
	}{
		"on a quiet topic":         {play: func(n *newsReader) { n.dupsOK(130, 10*time.Second) }},
		"on a busy topic":          {play: func(n *newsReader) { n.dupsOK(530, 50*time.Millisecond) }},
		"given a greater prefetch": {prefetch: new(1000), play: func(n *newsReader) { n.dupsOK(60, time.Second) }},
		"after a message has expired": {play: func(n *newsReader) {
			n.arrive(20)
			n.acknowledge(openwire.AckExpired, 1)
		}},
		"beside a producer's transactions": {play: func(n *newsReader) {
			n.arrive(20)
			for range 5 {
				tx := n.begin()
				n.pass(20 * time.Second)
				n.r.check(n.await(func(done broker.Reply) { n.Commit(tx, true, done) }))
			}
		}},
		"after a close has sent its one ack": {play: func(n *newsReader) {
			n.dupsOK(1, 10*time.Minute)
			n.acknowledge(openwire.AckStandard, 1)
			n.restart()
			n.arrive(20)
		}},

		"hung with half its prefetch": {want: both, play: func(n *newsReader) { n.arrive(50) }},
		"hung after a batch": {want: both, play: func(n *newsReader) {
			n.dupsOK(50, time.Second)
			n.arrive(50)
		}},
		"given too small a prefetch": {prefetch: new(5), want: stalled, play: func(n *newsReader) { n.arrive(5) }},
		"hung after one ack": {want: stalled, play: func(n *newsReader) {
			autoAck(n, 1)
			n.arrive(1)
		}},
		"hung at once after restarts": {want: stalled, play: func(n *newsReader) {
			autoAck(n, 2)
			n.restart()
			n.restart()
			n.arrive(1)
		}},
		"hung in its first transaction": {want: stalled, play: func(n *newsReader) {
			n.arrive(1)
			n.begin()
		}},
		"hung over STOMP": {protocol: "stomp", want: stalled, play: func(n *newsReader) { n.arrive(1) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNewsReader(t, cmp.Or(c.protocol, "openwire"), c.prefetch)
				c.play(n)
				n.pass(66 * time.Second)
				slices.Sort(n.reported)
				if want := slices.Sorted(slices.Values(c.want)); !slices.Equal(n.reported, want) {
					t.Errorf("it was reported by %v, want %v", n.reported, want)
				}
			})
		})
	}
}
