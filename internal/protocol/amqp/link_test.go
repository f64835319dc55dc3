package amqp

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	. "github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest" //nolint:revive // the frames are written in it
)

var (
	accepted = Fields(wire.Accepted)
	released = Fields(wire.Released)
)

func TestPersistentMessagesAreAcceptedTogetherAfterTheSync(t *testing.T) {
	inBubble(t, "", "amqp: {producer_credit: 4}", func(r *rig) {
		p := r.connect().produce(0, "q")
		r.disk.Hold()
		p.write(p.transferFrame(0, durable("a")), p.transferFrame(0, durable("b")))
		p.hears()
		r.disk.Release(nil)
		if got := strings.Join(p.take(), "\n"); !matches(got, "disposition true *1 true accepted[]\nflow 0 2 4 - false") {
			t.Error(got)
		}
	})
}

func TestCreditWaitsForSpace(t *testing.T) {
	inBubble(t, "memory: true\ndestinations: [{queue: q, memory_limit: 1KiB}]", "amqp: {producer_credit: 2}", func(r *rig) {
		p := r.connect().produce(0, "q")
		p.send(0, text(large(2000)), true)
		p.hears("flow 0 1 2 - false")
		p.send(0, text("b"), true)
		p.send(0, text("c"), true)
		p.hears()
		r.connect().consume(0, source("q"), 1).settle(0, 0, accepted)
		p.hears("flow 0 3 *")

		for range 3 {
			p.send(0, text(large(2000)), true)
		}
		if got := strings.Join(p.take(), "\n"); !strings.Contains(got, "amqp:link:transfer-limit-exceeded") {
			t.Error(got)
		}
	})
}

func TestBadMessageCostsOnlyItself(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		p := r.connect().produce(0, "q")
		p.send(0, []byte("junk"))
		p.hears("disposition true 0 0 true rejected[error[amqp:decode-error *")
		p.say(wire.Attach, "relay", 1, sender)
		p.hears("attach *target[*", "flow *")
		p.send(1, text("to nowhere"))
		p.hears("disposition true 1 1 true rejected[error[amqp:invalid-field *field to*")
		p.send(1, text("to nowhere"), true) // which can be refused only by ending its link
		p.hears("detach 1 true error[amqp:invalid-field *")
		p.send(1, text("on its way"))
		p.say(wire.Detach, 1, true)
		p.send(0, text("sound"))
		p.hears("disposition true 4 4 true accepted[]")
	})
}

func TestLinksThatAreRefused(t *testing.T) {
	selector := Map{Symbol("s"), Describe(wire.SelectorFilter, "a ==")}
	inBubble(t, "memory: true", "", func(r *rig) {
		p := r.connect()
		for want, asked := range map[string]any{
			"invalid-field *queue://orders": Fields(wire.Source),
			"invalid-field *a ==":           Fields(wire.Source, "q", nil, nil, nil, nil, nil, nil, selector),
			"invalid-field *consumer.fast":  source("q?consumer.fast=true"),
			"not-found *no durable":         nil,
		} {
			p.say(wire.Attach, "in", 0, receiver, nil, nil, asked)
			p.hears("attach in 0 false - - - - *", "detach 0 true error[amqp:"+want+"*")
			p.grant(0, 0, 1, true)
			p.say(wire.Detach, 0, true)
			p.hears()
		}
	})
}

func TestOnlyKnownFiltersAreEchoed(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		p := r.connect()
		filters := Map{Symbol("x"), Describe(99, "?"), Symbol("s"), Describe(wire.SelectorFilter, "a = 1")}
		p.say(wire.Attach, "in", 0, receiver, nil, nil, Fields(wire.Source, "q", nil, nil, nil, nil, nil, nil, filters))
		p.hears("attach * {s:selector-filter=a = 1} *")
	})
}

func TestCreditCountsWhatIsOnItsWay(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		r.fill("q", "a", "b", "c", "d", "e")
		p := r.connect().consume(0, source("q"), 0)
		p.write(flowFrame(0, 0, 2), flowFrame(0, 0, 3))
		p.hears("transfer 0 0 amqp-value=a", "transfer 0 1 amqp-value=b", "transfer 0 2 amqp-value=c")
		p.write(flowFrame(0, 1, 2, false, true))
		p.hears("flow 0 3 0 - false")
		p.grant(0, 3, 1, true)
		p.hears("transfer 0 3 amqp-value=d", "flow 0 4 0 - true")
		p.grant(0, 4, 10, true)
		p.hears("transfer 0 4 amqp-value=e", "flow 0 14 0 - true")
		p.grant(0, 14, 0, true)
		p.hears("flow 0 14 0 - true")

		p.write(flowFrame(0, 14, 5), flowFrame(0, 14, 0), Frame(0, nil, wire.Disposition, receiver, 0, 0, true, released))
		p.hears()
		p.grant(0, 14, 1<<32-1, false)
		p.hears("transfer 0 5 amqp-value=a")
	})
}

func TestBrowserKeepsItsCreditUntilItDrains(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		r.fill("q", "a")
		p := r.connect().consume(0, Fields(wire.Source, "q", nil, nil, nil, nil, nil, Symbol("copy")), 5)
		p.hears("transfer 0 0 amqp-value=a")
		p.settle(0, 0, Fields(wire.Rejected))
		p.grant(0, 1, 4, true)
		p.hears("flow 0 5 0 - true")
		if r.queue("q").Size != 1 {
			t.Error("the message is gone")
		}
	})
}

func TestClosedWindowHoldsOnlyItsSession(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		r.fill("q", large(1000), "b")
		p := r.connectWith(512, 2)
		p.say(wire.Attach, "in", 0, receiver, nil, nil, source("q"))
		p.say(wire.Flow, 0, 2, 0, 1, 0, 0, 10)
		p.hears("attach *", "transfer 0 0 448 bytes", "transfer 0 0 448 bytes")
		r.fill("q", "c")
		if n := r.queue("q").InFlight; n != 2 {
			t.Errorf("%d messages are dispatched to a session that can take none", n)
		}
		p.say(wire.Flow, 2, 0, 0, 1, 0, 0, 10, nil, true)
		p.write(Frame(1, nil, wire.Begin, nil, 0, 1, 1))
		p.hears("begin 1 *")
		p.say(wire.Flow, 2, 2, 0, 1)
		p.hears("transfer 0 0 112 bytes", "transfer 0 1 amqp-value=b")
		p.say(wire.Flow, 4, 9, 0, 1)
		p.hears("transfer 0 2 amqp-value=c", "flow 0 10 0 - true")
	})
}

func TestHeldMessagesReturnUnmarked(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		r.fill("q", "written", "held")
		p := r.connectWith(nil, 1)
		p.say(wire.Attach, "in", 0, receiver, nil, nil, source("q"))
		p.say(wire.Flow, 0, 1, 0, 1, 0, 0, 10)
		p.say(wire.Detach, 0)
		p.say(wire.Flow, 1, 9, 0, 1)
		p.hears("attach *", "transfer 0 0 amqp-value=written", "detach 0 false")
		r.connect().consume(0, source("q"), 2).hears("transfer 0 0 header[false - - false 1] amqp-value=written", "transfer 0 1 amqp-value=held")
	})
}

func TestOutcomes(t *testing.T) {
	inBubble(t, "", "", func(r *rig) {
		p := r.connect().produce(1, "q")
		p.send(1, durable("a"))
		p.take()
		p.consume(0, source("q"), 100).hears("transfer 0 0 header[true] amqp-value=a")
		p.say(wire.Disposition, receiver, 0, 0, false, Fields(wire.Received, 0, uint64(0)))
		p.hears()
		p.settle(0, 0, nil)
		p.hears("transfer 0 1 header[true - - false 1] *")
		p.settle(2, 1, released) // every id there is
		p.hears("transfer 0 2 header[true - - false 1] *")
		p.settle(2, 2, Fields(wire.Rejected, Fields(wire.Error, Symbol("my:error"), "why")))
		letters := r.connect().consume(0, source("ActiveMQ.DLQ"), 1)
		letters.hears("transfer 0 0 header[true] application-properties{dlqDeliveryFailureCause:*my:error: why *} amqp-value=a")

		r.disk.Hold()
		letters.say(wire.Disposition, receiver, 0, 0, false, accepted)
		letters.hears()
		r.disk.Release(nil)
		letters.hears("disposition false 0 0 true accepted[]")
	})
}

func TestSubscriberGetsALargeMessageThatItHasReleased(t *testing.T) {
	inBubble(t, "memory: true\nlimits: {memory: 64MiB}", "", func(r *rig) {
		p := r.connect().consume(0, source("topic://t"), 2)
		r.fill("topic://t", large(8<<20))
		first := strings.Join(p.take(), "\n")
		p.settle(0, 0, released)
		p.hears(strings.Split(strings.ReplaceAll(first, "transfer 0 0", "transfer 0 1"), "\n")...)
	})
}

func TestMessageBeyondTheLinksSizeStaysInItsQueue(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		r.fill("q", large(200))
		p := r.connect()
		p.say(wire.Attach, "in", 0, receiver, nil, nil, source("q"), nil, nil, nil, nil, uint64(100))
		p.grant(0, 0, 1, false)
		p.hears("attach *", "detach 0 true error[amqp:link:message-size-exceeded *")
		p.say(wire.Detach, 0, true)
		r.connect().consume(0, source("q"), 1).hears("transfer 0 0 amqp-value=x*")
	})
}

func TestUnsettledDeliveriesHaveALimit(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		producer, p := r.connect().produce(0, "q"), r.connect().consume(0, source("q"), wideOpen)
		const batch = 500
		got := 0
		for range broker.MaxUnsettled/batch + 1 {
			frames := make([][]byte, batch)
			for i := range frames {
				frames[i] = producer.transferFrame(0, nil, true)
			}
			producer.write(frames...)
			got += len(p.take())
		}
		p.settle(0, 0, accepted)
		if more := len(p.take()); got != broker.MaxUnsettled || more != 1 {
			t.Errorf("it got %d messages, and %d more for one that it settled", got, more)
		}
		p.grant(0, got+1, 1, true)
		p.hears("flow 0 100002 0 - true")
	})
}

func TestSlowSubscriberLosesItsLinkAndKeepsItsSubscription(t *testing.T) {
	const settings = "destinations: [{topic: t, slow_consumer: {threshold: 2/s, check_period: 2s, policy: kill}}]"
	inBubble(t, settings, "amqp: {idle_timeout: 0s}", func(r *rig) {
		p := r.connect().consume(0, Fields(wire.Source, "topic://t", 2), 2)
		r.fill("topic://t", slices.Repeat([]string{"a"}, 20)...)
		time.Sleep(time.Minute)
		p.hears("transfer *", "transfer *", "close error[*slow consumer*", "hangs up")
	})
	inBubble(t, "destinations: [{topic: t, abort_slow_consumer: {check_period: 1s, max_duration: 2s}}]", "", func(r *rig) {
		p := r.connect().consume(0, Fields(wire.Source, "topic://t", 2), 2)
		r.fill("topic://t", "a", "b", "c")
		time.Sleep(10 * time.Second)
		p.hears("transfer *", "transfer *", "detach 0 false error[amqp:link:detach-forced *slow consumer]")
		p.say(wire.Detach, 0, true)
		p.consume(0, nil, 1).hears("transfer 0 2 * amqp-value=a")
	})
}

func TestSharedSubscriptionTakesOnlyConsumersThatAgree(t *testing.T) {
	for _, durability := range []int{0, 2} {
		inBubble(t, "", "", func(r *rig) {
			shared := func(topic string) wire.Value {
				return Fields(wire.Source, topic, durability, nil, nil, nil, nil, nil, nil, nil, nil, []string{"topic", "shared", "global"})
			}
			first, second := r.connect().consume(0, shared("t"), 1), r.connect().consume(0, shared("t"), 2)
			second.say(wire.Attach, "in|2", 1, receiver, nil, nil, shared("other"))
			second.hears("attach *", "detach 1 true error[amqp:resource-locked *")
			r.fill("topic://t", "a", "b")
			first.hears("transfer 0 0 amqp-value=*")
			second.hears("transfer 0 0 amqp-value=*")
			check(t, first.conn.Close())
			second.hears("transfer 0 1 header[false - - false 1] *")
		})
	}
}

func transactionBytes(id int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

func inTransaction(id int, outcome wire.Value) wire.Value {
	return Fields(wire.TransactionalState, transactionBytes(id), outcome)
}

func discharge(id int, fail bool) []byte {
	return Describe(wire.AMQPValue, Fields(wire.Discharge, transactionBytes(id), fail))
}

func (p *peer) coordinate(handle int) *peer {
	p.say(wire.Attach, "tx", handle, sender, nil, nil, nil, Fields(wire.Coordinator))
	p.hears("attach *coordinator[*local-transactions*", "flow *")
	return p
}

// declare begins a transaction on the link 2, and expects it to get an id.
func (p *peer) declare(id int) {
	p.t.Helper()
	p.send(2, Describe(wire.AMQPValue, Fields(wire.Declare)))
	p.hears(fmt.Sprintf("disposition * declared[%q]", transactionBytes(id)))
}

func TestRollbackLeavesWhatIsUnsettledWithTheClient(t *testing.T) {
	inBubble(t, "", "", func(r *rig) {
		r.fill("q", "a", "b")
		p := r.connect().produce(0, "out").coordinate(2).consume(1, source("q"), 9)
		p.take()
		p.declare(5)
		p.say(wire.Disposition, receiver, 0, 1, false, inTransaction(5, accepted))
		p.settle(1, 1, nil)
		p.send(2, discharge(5, true))
		p.hears("transfer 1 2 header[false - - false 1] amqp-value=b", "disposition * accepted[]")

		p.declare(6)
		p.say(wire.Disposition, receiver, 0, 0, false, inTransaction(6, accepted))
		p.settle(2, 2, inTransaction(6, released))
		p.send(0, durable("c"), false, false, nil, inTransaction(6, nil))
		p.hears("disposition true 3 3 true transactional-state[* accepted[]]")
		r.disk.Hold()
		p.send(2, discharge(6, false))
		p.hears()
		r.disk.Release(nil)
		p.hears("disposition false 0 0 true accepted[]", "disposition true 4 4 true accepted[]", "transfer 1 3 * amqp-value=b")
		if r.queue("q").Size != 1 || r.queue("out").Size != 1 {
			t.Error("the commit has not moved one message")
		}
	})
}

func TestTransactionsThatCannotCommit(t *testing.T) {
	inBubble(t, "", "", func(r *rig) {
		r.fill("q", "a")
		p := r.connect().produce(0, "out").coordinate(2).consume(1, source("q"), 9)
		p.take()
		p.declare(5)
		p.settle(0, 0, inTransaction(5, accepted))
		p.send(0, []byte("junk"), false, false, nil, inTransaction(5, nil))
		p.send(2, discharge(5, false))
		p.hears("disposition * transactional-state[* rejected[*", "disposition * rejected[error[amqp:transaction:rollback *", "transfer 1 1 *")

		p.declare(6)
		p.settle(1, 1, inTransaction(6, accepted))
		p.say(wire.Detach, 2, true)
		p.hears("transfer 1 2 *", "detach 2 true")
		p.coordinate(2).send(2, discharge(6, false))
		p.hears("disposition * rejected[error[amqp:transaction:unknown-id *")
		p.send(2, Describe(wire.AMQPValue, Fields(wire.Declare, []byte("xid"))))
		p.hears("disposition * rejected[error[amqp:not-implemented *")
	})
}
