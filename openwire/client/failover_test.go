package client_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	random "math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// flaky is a connection that reconnects through a proxy.
type flaky struct {
	live
	*proxy
	events chan error // of OnFailover
}

func dialFlaky(t *testing.T, target, query string, options client.Options) flaky {
	t.Helper()
	f := flaky{proxy: newProxy(t, target), events: make(chan error, 10_000)}
	options.OnFailover = func(lost error) { f.events <- lost }
	// Nothing can listen on port 0.
	f.live = dialURL(t, "failover:(tcp://127.0.0.1:0,tcp://"+f.address+")?maxReconnectDelay=50&"+query, options)
	return f
}

func (f flaky) failOver() {
	f.t.Helper()
	f.cut()
	if lost, back := <-f.events, <-f.events; lost == nil || back != nil {
		f.t.Fatalf("OnFailover was given %v and then %v", lost, back)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s gave %v, want %v", what, got, want)
	}
}

func TestBrokerFailoverRestoresConsumers(t *testing.T) {
	f := dialFlaky(t, sharedBroker(t), "jms.clientID="+rand.Text(), client.Options{})
	other := dial(t, client.Options{})
	topic, pulled, temporary := openwire.Topic(f.queue.Name), openwire.Queue(f.queue.Name+".pulled"), must(f.TempQueue(f.ctx))(t)
	consumers := map[*client.Consumer]bool{
		f.consume(f.queue, client.ConsumerOptions{}):           true,
		f.consume(pulled, client.ConsumerOptions{Pull: true}):  true,
		f.consume(topic, client.ConsumerOptions{}):             true,
		f.consume(topic, client.ConsumerOptions{Durable: "d"}): true,
		f.consume(temporary, client.ConsumerOptions{}):         true,
	}
	handled := make(chan error, 1)
	f.consume(topic, client.ConsumerOptions{Handler: func(client.Delivery) { handled <- f.Send(f.ctx, pulled, client.NewText("after")) }})
	check(t, f.consume(f.queue, client.ConsumerOptions{Priority: 9}).Close(f.ctx))

	f.failOver()
	for _, to := range []openwire.Destination{f.queue, topic, temporary} {
		other.send(to, "after")
	}
	for consumer := range consumers {
		f.expect(consumer, "after")
	}
	check(t, <-handled)
	check(t, must(f.Begin(f.ctx))(t).Commit(f.ctx)) // is not taken for a replay that has lost its work
	check(t, f.Flush(f.ctx))
}

func TestBrokerFailoverSendsEachMessageOnce(t *testing.T) {
	f, other := dialFlaky(t, sharedBroker(t), "", client.Options{}), dial(t, client.Options{})
	consumer := other.consume(f.queue, client.ConsumerOptions{})
	m := client.NewBytes(nil)
	sendAsync := func(text string) {
		m.SetText(text)
		check(t, f.SendAsync(f.ctx, f.queue, m))
		clear(m.Content)
	}
	f.loseAnswers()
	sendAsync("unconfirmed")
	sent := start(func() error { return f.Send(f.ctx, f.queue, client.NewText("awaited")) })
	other.expect(consumer, "unconfirmed", "awaited")
	f.loseRequests()
	sendAsync("lost 1")
	sendAsync("lost 2")
	f.failOver()
	check(t, errors.Join(<-sent, f.Flush(f.ctx)))
	f.send(f.queue, "last")
	other.expect(consumer, "lost 1", "lost 2", "last")
}

func TestBrokerFailoverHidesWhatWasAcknowledged(t *testing.T) {
	for name, o := range map[string]client.ConsumerOptions{
		"auto": {}, "client": {Ack: client.ClientAck}, "individual": {Ack: client.IndividualAck},
		"durable": {Ack: client.ClientAck, Durable: "d"},
	} {
		t.Run(name, func(t *testing.T) {
			f := dialFlaky(t, sharedBroker(t), "", client.Options{})
			from := f.queue
			if o.Durable != "" {
				from = openwire.Topic(from.Name)
			}
			consumer := f.consume(from, o)
			f.send(from, "ack lost", "acked late", "held", "prefetched")
			f.loseRequests()
			check(t, f.expect(consumer, "ack lost").Ack())
			late := f.expect(consumer, "acked late")
			f.expect(consumer, "held")
			f.failOver()
			check(t, late.Ack())
			if o.Ack != client.AutoAck {
				again := f.expect(consumer, "held")
				if again.RedeliveryCounter == 0 {
					t.Error("a message came again without a sign of that")
				}
				check(t, again.Ack())
				wantError(t, "Flush", f.Flush(f.ctx), client.ErrAcksInDoubt)
			}
			check(t, f.expect(consumer, "prefetched").Ack())
			check(t, errors.Join(consumer.Close(f.ctx), f.Flush(f.ctx)))
			consumer = f.consume(from, o)
			f.send(from, "last")
			f.expect(consumer, "last")
		})
	}
}

func TestBrokerFailoverRollsATransactionBack(t *testing.T) {
	// Each begins a transaction, and fails over at some point before it acknowledges the input.
	for name, begin := range map[string]func(flaky, *client.Consumer) (*client.Tx, client.Delivery){
		"after its receive": func(f flaky, c *client.Consumer) (*client.Tx, client.Delivery) {
			tx, d := must(f.Begin(f.ctx))(f.t), f.expect(c, "in")
			f.failOver()
			return tx, d
		},
		"before its receive": func(f flaky, c *client.Consumer) (*client.Tx, client.Delivery) {
			tx := must(f.Begin(f.ctx))(f.t)
			f.failOver()
			return tx, f.expect(c, "in")
		},
		"before its beginning": func(f flaky, c *client.Consumer) (*client.Tx, client.Delivery) {
			d := f.expect(c, "in")
			f.failOver()
			return must(f.Begin(f.ctx))(f.t), d
		},
		"in an XA branch": func(f flaky, c *client.Consumer) (*client.Tx, client.Delivery) {
			tx, d := must(f.BeginXA(f.ctx, openwire.XATransactionID{GlobalID: rand.Text(), BranchQualifier: "b"}))(f.t), f.expect(c, "in")
			f.failOver()
			return tx, d
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := dialFlaky(t, sharedBroker(t), "", client.Options{})
			out := openwire.Queue(f.queue.Name + ".out")
			f.send(f.queue, "in")
			consumer := f.consume(f.queue, client.ConsumerOptions{Ack: client.ClientAck})
			tx, d := begin(f, consumer)
			check(t, errors.Join(tx.Send(f.ctx, out, client.NewText("dropped")), tx.Ack(d)))
			wantError(t, "Commit", tx.Commit(f.ctx), client.ErrRolledBack)

			tx = must(f.Begin(f.ctx))(t)
			check(t, errors.Join(tx.Send(f.ctx, out, client.NewText("kept")), tx.Ack(f.expect(consumer, "in")), tx.Commit(f.ctx)))
			f.expect(f.consume(out, client.ConsumerOptions{}), "kept")
			check(t, consumer.Close(f.ctx))
			f.expectBrowse("")
		})
	}
}

func TestBrokerFailoverDuringACommitLeavesItUnknown(t *testing.T) {
	f, other := dialFlaky(t, sharedBroker(t), "", client.Options{}), dial(t, client.Options{})
	tx := must(f.Begin(f.ctx))(t)
	check(t, tx.Send(f.ctx, f.queue, client.NewText("committed")))
	f.loseAnswers()
	committed := start(func() error { return tx.Commit(f.ctx) })
	other.expect(other.consume(f.queue, client.ConsumerOptions{}), "committed")
	f.failOver()
	wantError(t, "Commit", <-committed, client.ErrInterrupted)
	wantError(t, "a second Commit", tx.Commit(f.ctx), client.ErrTxDone)
}

func TestBrokerFailoverKeepsAPreparedBranch(t *testing.T) {
	f := dialFlaky(t, sharedBroker(t), "", client.Options{})
	tx, open := must(f.BeginXA(f.ctx, openwire.XATransactionID{GlobalID: rand.Text(), BranchQualifier: "b"}))(t), must(f.Begin(f.ctx))(t)
	check(t, tx.Send(f.ctx, f.queue, client.NewText("a")))
	must(tx.Prepare(f.ctx))(t)
	f.failOver()
	check(t, errors.Join(tx.Commit(f.ctx), open.Rollback(f.ctx)))
	f.expectBrowse("", "a")
}

func TestBrokerFailoverEndsABrowse(t *testing.T) {
	f := dialFlaky(t, sharedBroker(t), "", client.Options{})
	f.send(f.queue, "a", "b")
	var last error
	for _, last = range f.Browse(f.ctx, f.queue, "") {
		if last == nil {
			f.failOver()
		}
	}
	wantError(t, "Browse", last, client.ErrInterrupted)
}

func TestBrokerFailoverGivesUp(t *testing.T) {
	// Each has a send that the broker never got, and cannot reach it again.
	open := func(query string) *client.Conn {
		p := newProxy(t, sharedBroker(t))
		conn := must(client.Dial(t.Context(), "failover:(tcp://"+p.address+")?"+query, client.Options{}))(t)
		p.loseRequests()
		p.target.Store(nil)
		check(t, conn.SendAsync(t.Context(), orders, client.NewText("lost")))
		p.cut()
		return conn
	}
	conn := open("maxReconnectAttempts=2")
	<-conn.Done()
	for _, err := range []error{conn.Flush(t.Context()), conn.Send(t.Context(), orders, client.NewText("late")), conn.Close()} {
		if err == nil || !strings.Contains(err.Error(), "cannot reconnect") {
			t.Errorf("after the last attempt a call gave %v", err)
		}
	}
	conn = open("timeout=20&jms.closeTimeout=20")
	wantError(t, "Send", conn.Send(t.Context(), orders, client.NewText("late")), context.DeadlineExceeded)
	wantError(t, "Close", conn.Close(), context.DeadlineExceeded)
	wantError(t, "the connection", conn.Err(), client.ErrClosed)
}

func TestFailoverEndsWithWhatTheBrokerNowRefuses(t *testing.T) {
	startWith := func(yaml string) *string {
		file := filepath.Join(t.TempDir(), "amqd.yaml")
		check(t, os.WriteFile(file, []byte("memory: true\nlisten: {openwire: '127.0.0.1:0'}\n"+yaml), 0o600))
		log, _ := logtest.NewNullLogger()
		broker := must(amqd.Start(t.Context(), must(amqd.LoadConfig(file))(t), amqd.WithLogger(log)))(t)
		t.Cleanup(func() { _ = broker.Close() })
		return new(broker.Addr("openwire").String())
	}
	open, locked := startWith(""), startWith("security: {users: [{name: ann, password: other}]}")
	guarded := startWith("security: {users: [{name: ann, password: secret, groups: [g]}], permissions: {destinations: [{queue: other, read: [g]}]}}")
	moveTo := func(next *string, options client.ConsumerOptions) (*client.Conn, *client.Consumer) {
		p := newProxy(t, *open)
		conn := must(client.Dial(t.Context(), "failover:(tcp://"+p.address+")?jms.userName=ann&jms.password=secret", client.Options{}))(t)
		t.Cleanup(func() { _ = conn.Close() })
		consumer := must(conn.Consume(t.Context(), orders, options))(t)
		p.target.Store(next)
		p.cut()
		return conn, consumer
	}
	wantRefusal := func(what string, err error) {
		if refusal, ok := errors.AsType[*openwire.Throwable](err); !ok || refusal.Class != "java.lang.SecurityException" {
			t.Errorf("%s ended with %v", what, err)
		}
	}
	conn, _ := moveTo(locked, client.ConsumerOptions{})
	<-conn.Done()
	wantRefusal("a connection whose password has changed", conn.Err())

	conn, consumer := moveTo(guarded, client.ConsumerOptions{})
	_, err := consumer.Receive(t.Context())
	wantRefusal("a consumer that may no longer read", err)
	check(t, conn.Flush(t.Context()))

	conn, _ = moveTo(guarded, client.ConsumerOptions{Handler: func(client.Delivery) {}})
	<-conn.Done()
	wantRefusal("the connection of such a Handler", conn.Err())

	_, err = client.Dial(t.Context(), "failover:(tcp://"+*locked+")", client.Options{User: "ann", Password: "wrong"})
	wantRefusal("Dial", err)
}

// The consumer is the only one, so it must see each message once and in order, whatever fails.
func TestBrokerFailoverUnderLoad(t *testing.T) {
	const messages, senders, faults = 300, 3, 24
	broker := server{dir: t.TempDir()}
	check(t, broker.start())
	t.Cleanup(func() { broker.stop() })
	producer, receiver := dialFlaky(t, broker.address, "", client.Options{}), dialFlaky(t, broker.address, "", client.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer cancel()
	consumer := receiver.consume(producer.queue, client.ConsumerOptions{Ack: client.IndividualAck, Prefetch: 20})
	ahead := make(chan struct{}, 60) // keeps the senders at work until the end
	for sender := range senders {
		send := producer.SendAsync
		if sender == 0 {
			send = producer.Send
		}
		sending.Go(func() {
			for n := 0; n < messages && ctx.Err() == nil; {
				select {
				case ahead <- struct{}{}:
					if err := send(ctx, producer.queue, client.NewText(fmt.Sprint(sender, " ", n))); err != nil {
						t.Error(err)
						cancel()
					}
					n++
				case <-ctx.Done():
				}
			}
		})
	}
	dice := random.New(random.NewPCG(1, 1))
	next := map[string]int{}
	for i := range messages * senders {
		d := must(consumer.Receive(ctx))(t)
		sender, n, _ := strings.Cut(must(d.Text())(t), " ")
		if n != strconv.Itoa(next[sender]) {
			t.Fatalf("got message %s of sender %s, want %d", n, sender, next[sender])
		}
		next[sender]++
		switch {
		case i == messages || i == 2*messages:
			producer.target.Store(nil) // another program may get the port
			receiver.target.Store(nil)
			broker.stop()
			check(t, broker.start())
			producer.target.Store(new(broker.address))
			receiver.target.Store(new(broker.address))
		case dice.IntN(messages*senders) < faults:
			[]flaky{producer, receiver}[dice.IntN(2)].cut()
		}
		check(t, d.Ack())
		<-ahead
	}
	check(t, producer.Flush(ctx))
	check(t, producer.Send(ctx, producer.queue, client.NewText("last")))
	receiver.ctx = ctx
	receiver.expect(consumer, "last")
	t.Logf("%d failovers", (len(producer.events)+len(receiver.events))/2)
}

// A program may drop what it held at a failover, since all of that comes again.
func TestBrokerFailoverClientAckCoversNothingFromBefore(t *testing.T) {
	f := dialFlaky(t, sharedBroker(t), "", client.Options{})
	consumer := f.consume(f.queue, client.ConsumerOptions{Ack: client.ClientAck})
	f.send(f.queue, "released", "done", "dropped")
	f.expect(consumer, "released", "done", "dropped")
	f.failOver()
	released, done := f.expect(consumer, "released"), f.expect(consumer, "done")
	check(t, errors.Join(released.Release(), done.Ack()))
	wantError(t, "Flush", f.Flush(f.ctx), client.ErrAcksInDoubt)
	again := map[string]bool{}
	for range 2 {
		again[must(must(consumer.Receive(f.ctx))(t).Text())(t)] = true
	}
	if !again["released"] || !again["dropped"] {
		t.Errorf("these came again: %v", again)
	}
}

func TestBrokerFailoverTellsCopiesApart(t *testing.T) {
	f := dialFlaky(t, sharedBroker(t), "", client.Options{})
	name := "VirtualTopic." + rand.Text()
	for to, queues := range map[openwire.Destination][2]string{
		openwire.Topic(name):                       {"Consumer.A." + name, "Consumer.B." + name},
		openwire.Queue(name + ".a," + name + ".b"): {name + ".a", name + ".b"},
	} {
		first, second := f.consume(openwire.Queue(queues[0]), client.ConsumerOptions{}), f.consume(openwire.Queue(queues[1]), client.ConsumerOptions{})
		f.send(to, "copy")
		f.expect(first, "copy")
		f.failOver()
		f.send(to, "last")
		f.expect(second, "copy", "last")
	}
}

func TestBrokerCloseReportsASendThatWasGivenUp(t *testing.T) {
	p := newProxy(t, sharedBroker(t))
	p.cutsAt.Store(new([]byte("ends every socket")))
	conn := must(client.Dial(t.Context(), "failover:(tcp://"+p.address+")?maxReconnectDelay=10&jms.closeTimeout=120000", client.Options{}))(t)
	check(t, conn.SendAsync(t.Context(), orders, client.NewText("ends every socket")))
	wantError(t, "Close", conn.Close(), client.ErrInterrupted)
}
