package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var orders = openwire.Queue("orders")

// A peer plays the broker's side by hand, in a bubble of fake time.
type peer struct {
	t       *testing.T
	conn    *client.Conn
	socket  net.Conn
	reader  *openwire.Reader
	encoder *openwire.Encoder
}

func withPeer(t *testing.T, test func(*testing.T, *peer)) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		f := openwire.DefaultFormat()
		p := &peer{t: t, socket: theirs, reader: openwire.NewReader(theirs), encoder: openwire.NewEncoder(f)}
		opened := start(func() (err error) {
			p.conn, err = client.New(t.Context(), ours, client.Options{User: "ann"})
			return err
		})
		must(theirs.Write(openwire.AppendHandshake(nil, openwire.NewWireFormatInfo(f, openwire.Provider{}))))(t)
		must(p.reader.Handshake())(t)
		p.reader.SetFormat(f)
		if info := expect[*openwire.ConnectionInfo](p); info.UserName != "ann" || info.ClientID == "" {
			t.Errorf("connected with %+v", info)
		}
		expect[*openwire.SessionInfo](p)
		check(t, <-opened)
		test(t, p)
		theirs.Close()
		<-p.conn.Done()
	})
}

func start(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func (p *peer) write(command openwire.Command) {
	must(p.socket.Write(must(p.encoder.Append(nil, command))(p.t)))(p.t)
}

// expect reads a command of type T, and answers it if the client waits for that.
func expect[T openwire.Command](p *peer) T {
	p.t.Helper()
	command := must(p.reader.Read())(p.t)
	v, ok := command.(T)
	if !ok {
		p.t.Fatalf("got %T, want %T", command, v)
	}
	if head := v.Head(); head.ResponseRequired {
		p.write(&openwire.Response{CorrelationID: head.CommandID})
	}
	return v
}

// consume starts a consumer and dispatches it the messages numbered 1 to count.
func (p *peer) consume(options client.ConsumerOptions, count int64) (consumer *client.Consumer) {
	started := start(func() (err error) {
		consumer, err = p.conn.Consume(p.t.Context(), orders, options)
		return err
	})
	id := expect[*openwire.ConsumerInfo](p).ConsumerID
	check(p.t, <-started)
	p.dispatch(id, count)
	return consumer
}

func (p *peer) dispatch(to openwire.ConsumerID, count int64) {
	for n := int64(1); n <= count; n++ {
		m := &openwire.Message{MessageID: openwire.MessageID{ProducerSequenceID: n, BrokerSequenceID: n}}
		p.write(&openwire.MessageDispatch{ConsumerID: to, Destination: orders, Message: m})
	}
}

func (p *peer) expectAcks(want ...string) {
	p.t.Helper()
	for _, want := range want {
		ack := expect[*openwire.MessageAck](p)
		got := fmt.Sprintf("%s %d-%d", []string{"delivered", "poison", "standard", "", "individual"}[ack.AckType],
			ack.FirstMessageID.ProducerSequenceID, ack.LastMessageID.ProducerSequenceID)
		if ack.TransactionID != nil {
			got += " in tx"
		}
		if span := ack.LastMessageID.ProducerSequenceID - ack.FirstMessageID.ProducerSequenceID + 1; got != want || span != int64(ack.MessageCount) {
			p.t.Fatalf("got ack %q of %d messages, want %q", got, ack.MessageCount, want)
		}
	}
}

func receive(t *testing.T, consumer *client.Consumer, count int) (all []client.Delivery) {
	for range count {
		all = append(all, must(consumer.Receive(t.Context()))(t))
	}
	return all
}

func TestKeepAliveAndSilence(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		for range 10 { // well past the limit on silence
			since := time.Now()
			if expect[*openwire.KeepAliveInfo](p); time.Since(since) >= 30*time.Second {
				t.Fatalf("the client was silent for %v", time.Since(since))
			}
			p.write(&openwire.KeepAliveInfo{})
		}
		since := time.Now()
		if <-p.conn.Done(); !errors.Is(p.conn.Err(), os.ErrDeadlineExceeded) || time.Since(since) != 40*time.Second {
			t.Errorf("after %v of silence: %v", time.Since(since), p.conn.Err())
		}
	})
}

func TestStalledBrokerBlocksSendsButNotClose(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		m, sent := client.NewBytes(make([]byte, 1024)), 0
		for sent < 10_000 && p.conn.SendAsync(ctx, orders, m) == nil {
			sent++
		}
		if sent < 200 || sent > 520 {
			t.Errorf("buffered %d KiB, want one or two buffers of 256", sent)
		}
		since := time.Now()
		if err := p.conn.Close(); err == nil || time.Since(since) != 5*time.Second {
			t.Errorf("Close returned %v after %v", err, time.Since(since))
		}
	})
}

func TestCloseSendsWhatIsBuffered(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		receive(t, p.consume(client.ConsumerOptions{Ack: client.ClientAck}, 3), 2)
		closed := start(func() error {
			m := client.NewBytes(make([]byte, 1024))
			for range 1000 {
				if err := p.conn.SendAsync(t.Context(), orders, m); err != nil {
					return err
				}
			}
			return p.conn.Close()
		})
		expect[*openwire.ProducerInfo](p)
		for n := range int64(1000) {
			if got := expect[*openwire.Message](p).MessageID.ProducerSequenceID; got != n+1 {
				t.Fatalf("got message %d, want %d", got, n+1)
			}
		}
		if got := expect[*openwire.RemoveInfo](p).LastDeliveredSequenceID; got != 2 {
			t.Errorf("last delivered is %d, want 2", got)
		}
		expect[*openwire.RemoveInfo](p)
		expect[*openwire.ShutdownInfo](p)
		check(t, <-closed)
		if err := p.conn.Send(t.Context(), orders, client.NewText("late")); !errors.Is(err, client.ErrClosed) {
			t.Errorf("a send after Close gave %v", err)
		}
	})
}

func TestRefusalsAreThrowables(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		full := &openwire.Throwable{Class: "javax.jms.ResourceAllocationException", Message: "full"}
		wantFull := func(what string, err error) {
			if got, ok := errors.AsType[*openwire.Throwable](err); !ok || got.Error() != full.Error() {
				t.Errorf("%s gave %v, want %v", what, err, full)
			}
		}
		sent := start(func() error { return p.conn.Send(t.Context(), orders, client.NewText("a")) })
		expect[*openwire.ProducerInfo](p)
		p.write(&openwire.ExceptionResponse{CorrelationID: must(p.reader.Read())(t).Head().CommandID, Exception: full})
		wantFull("Send", <-sent)

		p.write(&openwire.ConnectionError{Exception: full})
		flushed := start(func() error { return p.conn.Flush(t.Context()) })
		expect[*openwire.SessionInfo](p)
		wantFull("Flush", <-flushed)

		consumer := p.consume(client.ConsumerOptions{}, 0)
		p.write(&openwire.ConnectionError{Exception: full})
		p.socket.Close()
		_, err := consumer.Receive(t.Context())
		wantFull("being dropped", err)
	})
}

func TestAckModes(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		receive(t, p.consume(client.ConsumerOptions{}, 3), 2)
		p.expectAcks("standard 1-1", "standard 2-2")

		d := receive(t, p.consume(client.ConsumerOptions{Ack: client.ClientAck, Prefetch: 4}, 4), 4)
		check(t, errors.Join(d[2].Ack(), d[0].Ack(), d[3].Poison("bad")))
		p.expectAcks("delivered 1-2", "standard 1-3", "poison 4-4")

		d = receive(t, p.consume(client.ConsumerOptions{Ack: client.IndividualAck}, 2), 2)
		check(t, errors.Join(d[1].Ack(), d[1].Ack(), d[0].Ack()))
		p.expectAcks("individual 2-2", "individual 1-1")

		p.consume(client.ConsumerOptions{Handler: func(d client.Delivery) { d.MessageID = openwire.MessageID{} }}, 2)
		p.expectAcks("standard 1-1", "standard 2-2")
	})
}

func TestRollbackUndoesAcks(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		d := receive(t, p.consume(client.ConsumerOptions{Ack: client.ClientAck}, 3), 3)
		tx := must(p.conn.Begin(t.Context()))(t)
		check(t, errors.Join(tx.Ack(d[0]), tx.Ack(d[2])))
		ended := start(func() error { return tx.Rollback(t.Context()) })
		expect[*openwire.TransactionInfo](p)
		p.expectAcks("standard 1-1 in tx", "standard 2-3 in tx")
		if step := expect[*openwire.TransactionInfo](p).Type; step != openwire.TxRollback {
			t.Errorf("got step %d", step)
		}
		check(t, errors.Join(<-ended, d[2].Ack()))
		p.expectAcks("standard 1-3")
		if err := tx.Commit(t.Context()); !errors.Is(err, client.ErrTxDone) {
			t.Errorf("Commit after Rollback gave %v", err)
		}
	})
}

func TestPullIsRepeatedAfterAnEmptyAnswer(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		consumer := p.consume(client.ConsumerOptions{Pull: true}, 0)
		received := start(func() error {
			_, err := consumer.Receive(t.Context())
			return err
		})
		expect[*openwire.MessagePull](p)
		p.write(&openwire.MessageDispatch{ConsumerID: consumer.ID()})
		p.dispatch(expect[*openwire.MessagePull](p).ConsumerID, 1)
		check(t, <-received)
	})
}

func TestBrowseEnds(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		var got []int64
		browsed := start(func() error {
			for m, err := range p.conn.Browse(t.Context(), orders, "") {
				if err != nil {
					return err
				}
				got = append(got, m.MessageID.ProducerSequenceID)
			}
			return nil
		})
		id := expect[*openwire.ConsumerInfo](p).ConsumerID
		p.dispatch(id, 2)
		p.write(&openwire.MessageDispatch{ConsumerID: id})
		p.expectAcks("standard 1-1", "standard 2-2")
		expect[*openwire.RemoveInfo](p)
		if err := <-browsed; err != nil || !slices.Equal(got, []int64{1, 2}) {
			t.Errorf("browsed %v, %v", got, err)
		}
	})
}

func TestBrowseCutShortIsAnError(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		browsed := start(func() (last error) {
			for _, err := range p.conn.Browse(t.Context(), orders, "") {
				last = err
			}
			return last
		})
		expect[*openwire.ConsumerInfo](p)
		p.socket.Close()
		if <-browsed == nil {
			t.Error("the browse seemed complete")
		}
	})
}

func TestOpeningFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		silent, _ := net.Pipe()
		if _, err := client.New(ctx, silent, client.Options{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a silent peer gave %v", err)
		}
		if _, err := client.Dial(ctx, "stomp://127.0.0.1:0", client.Options{}); err == nil || !strings.Contains(err.Error(), "use host:port") {
			t.Errorf("a STOMP URL gave %v", err)
		}
	})
}
