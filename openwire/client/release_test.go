package client_test

import (
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestBrokerRelease(t *testing.T) {
	for name, mode := range map[string]client.AckMode{"ClientAck": client.ClientAck, "IndividualAck": client.IndividualAck} {
		t.Run(name, func(t *testing.T) {
			l := dial(t, client.Options{})
			l.send(l.queue, "a", "b", "c")
			consumer := l.consume(l.queue, client.ConsumerOptions{Ack: mode})
			a, b, c := l.expect(consumer, "a"), l.expect(consumer, "b"), l.expect(consumer, "c")
			b.SetText("changed by the caller")
			check(t, b.Release())
			check(t, b.Release())
			check(t, b.Ack())
			if mode == client.IndividualAck {
				check(t, a.Ack())
			}
			check(t, c.Ack())
			for want := int32(1); want <= 2; want++ {
				if b = l.expect(consumer, "b"); b.RedeliveryCounter != want {
					t.Errorf("redelivery counter is %d, want %d", b.RedeliveryCounter, want)
				}
				check(t, b.Release())
			}
			check(t, consumer.Close(l.ctx))
			check(t, l.Flush(l.ctx))
			l.expectBrowse("", "b")
			if d := l.expect(l.consume(l.queue, client.ConsumerOptions{}), "b"); d.RedeliveryCounter == 0 {
				t.Error("the next consumer is not told that it was delivered before")
			}
		})
	}
}

func TestBrokerReleaseInAHandlerUpToTheLimit(t *testing.T) {
	l := dialURL(t, sharedBroker(t)+"?jms.redeliveryPolicy.maximumRedeliveries=2", client.Options{})
	counts := make(chan int32, 10)
	l.consume(l.queue, client.ConsumerOptions{Ack: client.ClientAck, Handler: func(d client.Delivery) {
		counts <- d.RedeliveryCounter
		if err := d.Release(); err != nil {
			t.Error(err)
		}
	}})
	m := client.NewText("bad")
	m.CorrelationID = openwire.NewString(l.queue.Name)
	check(t, l.Send(l.ctx, l.queue, m))
	l.expect(l.consume(openwire.Queue("ActiveMQ.DLQ"), client.ConsumerOptions{Selector: "JMSCorrelationID = '" + l.queue.Name + "'"}), "bad")
	if len(counts) != 3 || <-counts != 0 || <-counts != 1 || <-counts != 2 {
		t.Error("it was not delivered three times, counted from 0")
	}
}

func TestAmqdGivesAReleasedMessageToAnotherConsumer(t *testing.T) {
	l := dial(t, client.Options{})
	if l.Provider().Name != "amqd" {
		t.Skip("only amqd takes one message back")
	}
	l.send(l.queue, "held", "released")
	first := l.consume(l.queue, client.ConsumerOptions{Ack: client.ClientAck, Pull: true})
	check(t, l.expect(first, "held", "released").Release())
	l.expect(l.consume(l.queue, client.ConsumerOptions{}), "released")
}

func TestBrokerReleaseOnATopic(t *testing.T) {
	for _, durable := range []string{"", "d"} {
		l := dial(t, client.Options{})
		topic := openwire.Topic(l.queue.Name)
		consumer := l.consume(topic, client.ConsumerOptions{Ack: client.IndividualAck, Durable: durable})
		l.send(topic, "a")
		for want := range int32(3) {
			d := l.expect(consumer, "a")
			if d.RedeliveryCounter != want {
				t.Errorf("with Durable %q the redelivery counter is %d, want %d", durable, d.RedeliveryCounter, want)
			}
			check(t, d.Release())
		}
	}
}
