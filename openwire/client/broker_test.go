package client_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// must unwraps a result: must(f())(t).
func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// live is a connection to the broker, with a queue of its own.
type live struct {
	*client.Conn
	t     *testing.T
	ctx   context.Context
	queue openwire.Destination
}

func dial(t *testing.T, options client.Options) live {
	t.Helper()
	return dialURL(t, sharedBroker(t), options)
}

func dialURL(t *testing.T, address string, options client.Options) live {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	conn := must(client.Dial(ctx, address, options))(t)
	t.Cleanup(func() {
		cancel()
		check(t, conn.Close())
	})
	return live{conn, t, ctx, openwire.Queue("client.test." + rand.Text())}
}

func (l live) send(to openwire.Destination, texts ...string) {
	l.t.Helper()
	for _, text := range texts {
		check(l.t, l.Send(l.ctx, to, client.NewText(text)))
	}
}

func (l live) consume(from openwire.Destination, options client.ConsumerOptions) *client.Consumer {
	l.t.Helper()
	return must(l.Consume(l.ctx, from, options))(l.t)
}

// expect receives exactly these texts, and returns the last.
func (l live) expect(consumer *client.Consumer, texts ...string) (last client.Delivery) {
	l.t.Helper()
	for _, want := range texts {
		last = must(consumer.Receive(l.ctx))(l.t)
		if got := must(last.Text())(l.t); got != want {
			l.t.Fatalf("received %.50q, want %.50q", got, want)
		}
	}
	return last
}

func (l live) expectBrowse(selector string, want ...string) {
	l.t.Helper()
	var got []string
	for m, err := range l.Browse(l.ctx, l.queue, selector) {
		check(l.t, err)
		got = append(got, must(m.Text())(l.t))
	}
	if !slices.Equal(got, want) {
		l.t.Fatalf("browsed %q, want %q", got, want)
	}
}

func numbers(n int) (texts []string) {
	for i := range n {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

func TestBrokerInEachFormat(t *testing.T) {
	for _, f := range []openwire.Format{
		{Version: 12, Tight: true, Cache: true, CacheSize: 1024, StackTrace: true},
		{Version: 12, Cache: true, CacheSize: 100},
		{Version: 11, Tight: true},
		{Version: 9},
		{Version: 1, Tight: true, Cache: true},
		{Version: 12, Tight: true, Cache: true, CacheSize: 50},
	} {
		t.Run(fmt.Sprintf("v%d,tight=%t,cache=%d", f.Version, f.Tight, f.CacheSize), func(t *testing.T) {
			l := dial(t, client.Options{Format: f})
			consumer := l.consume(l.queue, client.ConsumerOptions{Selector: "face = '😀' AND n > 1"})
			properties := map[string]any{"face": "😀", "n": int32(2), "f": 1.5, "big": int64(1) << 40}
			for _, text := range []string{"é\x00😀", strings.Repeat("large", 100_000)} {
				m := client.NewText(text)
				m.CorrelationID = openwire.NewString("c😀")
				check(t, m.SetProperties(properties))
				check(t, l.Send(l.ctx, l.queue, m))
				d := l.expect(consumer, text)
				for name, want := range properties {
					if got, _ := d.Property(name); !reflect.DeepEqual(got, want) {
						t.Errorf("property %s is %#v, want %#v", name, got, want)
					}
				}
				if d.CorrelationID != m.CorrelationID || !d.MessageID.Equal(m.MessageID) {
					t.Errorf("got %v and %v, want %v and %v", d.CorrelationID, d.MessageID, m.CorrelationID, m.MessageID)
				}
			}
		})
	}
}

// Each transaction's id displaces something from the marshal cache.
func TestBrokerFollowsOurCache(t *testing.T) {
	l := dial(t, client.Options{})
	consumer := l.consume(l.queue, client.ConsumerOptions{})
	for _, text := range numbers(400) {
		tx := must(l.Begin(l.ctx))(t)
		m := client.NewText(text)
		m.Persistent = false
		check(t, tx.Send(l.ctx, l.queue, m))
		check(t, tx.Commit(l.ctx))
		l.expect(consumer, text)
	}
}

func TestBrokerBrowse(t *testing.T) {
	l := dial(t, client.Options{})
	for i, text := range numbers(4) {
		m := client.NewText(text)
		check(t, m.SetProperties(map[string]any{"odd": i%2 == 1}))
		check(t, l.Send(l.ctx, l.queue, m))
	}
	l.expectBrowse("odd = TRUE", "1", "3")
	l.expectBrowse("", numbers(4)...)
}

func TestBrokerBatchOutgrowsPrefetch(t *testing.T) {
	l := dial(t, client.Options{})
	for _, text := range numbers(31) {
		check(t, l.SendAsync(l.ctx, l.queue, client.NewText(text)))
	}
	check(t, l.Flush(l.ctx))
	consumer := l.consume(l.queue, client.ConsumerOptions{Ack: client.ClientAck, Prefetch: 4})
	check(t, l.expect(consumer, numbers(30)...).Ack())
	check(t, consumer.Close(l.ctx))
	check(t, l.Flush(l.ctx))
	if d := l.expect(l.consume(l.queue, client.ConsumerOptions{}), "30"); d.RedeliveryCounter != 0 {
		t.Errorf("a message that was only prefetched has been redelivered %d times", d.RedeliveryCounter)
	}
}

func TestBrokerIndividualAckAndPoison(t *testing.T) {
	l := dial(t, client.Options{})
	l.send(l.queue, "held", "acked", "poisoned", "last")
	consumer := l.consume(l.queue, client.ConsumerOptions{Ack: client.IndividualAck})
	check(t, l.expect(consumer, "held", "acked").Ack())
	check(t, l.expect(consumer, "poisoned").Poison("cannot parse"))
	check(t, consumer.Close(l.ctx))
	consumer = l.consume(l.queue, client.ConsumerOptions{})
	if d := l.expect(consumer, "held"); d.RedeliveryCounter != 1 {
		t.Errorf("redelivery counter is %d, want 1", d.RedeliveryCounter)
	}
	l.expect(consumer, "last")
	check(t, l.Flush(l.ctx))
}

func TestBrokerPull(t *testing.T) {
	l := dial(t, client.Options{})
	consumer := l.consume(l.queue, client.ConsumerOptions{Pull: true})
	soon, cancel := context.WithTimeout(l.ctx, 50*time.Millisecond)
	defer cancel()
	if _, err := consumer.Receive(soon); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Receive on an empty queue: %v", err)
	}
	l.send(l.queue, "a", "b", "c")
	l.expect(consumer, "a", "b")
	l.expect(l.consume(l.queue, client.ConsumerOptions{}), "c")
}

func TestBrokerLocalTransaction(t *testing.T) {
	l := dial(t, client.Options{})
	out := openwire.Queue(l.queue.Name + ".out")
	l.send(l.queue, "a", "b")
	consumer := l.consume(l.queue, client.ConsumerOptions{Ack: client.ClientAck})
	d := l.expect(consumer, "a", "b")
	for _, text := range []string{"dropped", "kept"} {
		tx := must(l.Begin(l.ctx))(t)
		check(t, tx.Ack(d))
		check(t, tx.Send(l.ctx, out, client.NewText(text)))
		if text == "kept" {
			check(t, tx.Commit(l.ctx))
		} else {
			check(t, tx.Rollback(l.ctx))
		}
	}
	check(t, consumer.Close(l.ctx))
	check(t, l.Flush(l.ctx))
	l.expectBrowse("")
	l.expect(l.consume(out, client.ConsumerOptions{}), "kept")
}

func TestBrokerXA(t *testing.T) {
	l := dial(t, client.Options{})
	xid := openwire.XATransactionID{FormatID: 7, GlobalID: rand.Text(), BranchQualifier: "\x00\xff"}
	tx := must(l.BeginXA(l.ctx, xid))(t)
	check(t, tx.Send(l.ctx, l.queue, client.NewText("a")))
	if must(tx.Prepare(l.ctx))(t) {
		t.Fatal("a branch with a send is read-only")
	}
	check(t, l.Close())

	other := dial(t, client.Options{})
	for _, branch := range must(other.Recover(l.ctx))(t) {
		if branch.ID() == xid {
			check(t, branch.Commit(l.ctx))
		}
	}
	other.expect(other.consume(l.queue, client.ConsumerOptions{}), "a")
}

func TestBrokerDurableSubscription(t *testing.T) {
	l := dial(t, client.Options{ClientID: rand.Text()})
	topic, options := openwire.Topic(l.queue.Name), client.ConsumerOptions{Durable: "d"}
	check(t, l.consume(topic, options).Close(l.ctx))
	l.send(topic, "while away")
	consumer := l.consume(topic, options)
	l.expect(consumer, "while away")
	check(t, consumer.Close(l.ctx))
	check(t, l.Unsubscribe(l.ctx, "d"))
	if _, ok := errors.AsType[*openwire.Throwable](l.Unsubscribe(l.ctx, "d")); !ok {
		t.Error("the subscription was deleted twice")
	}
}

func TestBrokerRequestReply(t *testing.T) {
	asker, answerer := dial(t, client.Options{}), dial(t, client.Options{})
	request := client.NewText("ping")
	request.ReplyTo = must(asker.TempQueue(asker.ctx))(t)
	replies := asker.consume(request.ReplyTo, client.ConsumerOptions{})
	check(t, asker.Send(asker.ctx, asker.queue, request))
	answerer.send(answerer.expect(answerer.consume(asker.queue, client.ConsumerOptions{}), "ping").ReplyTo, "pong")
	asker.expect(replies, "pong")
	check(t, replies.Close(asker.ctx))
	check(t, asker.DeleteDestination(asker.ctx, request.ReplyTo))
}

func TestBrokerNoLocal(t *testing.T) {
	l, other := dial(t, client.Options{}), dial(t, client.Options{})
	topic := openwire.Topic(l.queue.Name)
	consumer := l.consume(topic, client.ConsumerOptions{NoLocal: true})
	l.send(topic, "own")
	other.send(topic, "foreign")
	l.expect(consumer, "foreign")
}

func TestBrokerRefusesBadSelector(t *testing.T) {
	l := dial(t, client.Options{})
	_, err := l.Consume(l.ctx, l.queue, client.ConsumerOptions{Selector: "a = = 1"})
	if _, ok := errors.AsType[*openwire.Throwable](err); !ok {
		t.Fatalf("got %v, want the broker's exception", err)
	}
}
