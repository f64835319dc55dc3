package openwire_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A wire is a client that sends whatever the test says, and reads only when asked.
type wire struct {
	t       *testing.T
	conn    net.Conn
	reader  *openwire.Reader
	encoder *openwire.Encoder
}

func (s *stage) wire(format openwire.Format, provider openwire.Provider) *wire {
	w := &wire{t: s.t, conn: s.dial()}
	must(w.conn.Write(openwire.AppendHandshake(nil, openwire.NewWireFormatInfo(format, provider))))(s.t)
	w.reader = openwire.NewReader(w.conn)
	agreed := must(must(w.reader.Handshake())(s.t).Format())(s.t)
	w.reader.SetFormat(agreed)
	w.encoder = openwire.NewEncoder(agreed)
	expect[*openwire.BrokerInfo](w)
	return w
}

func (s *stage) login(id string) *wire {
	w := s.wire(openwire.DefaultFormat(), openwire.Provider{})
	w.succeed(&openwire.ConnectionInfo{ConnectionID: openwire.ConnectionID(id), ClientID: id})
	return w
}

func (w *wire) post(command openwire.Command) {
	w.t.Helper()
	must(w.conn.Write(must(w.encoder.Append(nil, command))(w.t)))(w.t)
}

func expect[T openwire.Command](w *wire) T {
	w.t.Helper()
	for {
		command := must(w.reader.Read())(w.t)
		if got, ok := command.(T); ok {
			return got
		}
		if _, ok := command.(*openwire.KeepAliveInfo); !ok {
			w.t.Fatalf("got %T %+v, want a %T", command, command, *new(T))
		}
	}
}

func (w *wire) succeed(command openwire.Command) {
	w.t.Helper()
	command.Head().ResponseRequired = true
	w.post(command)
	expect[*openwire.Response](w)
}

func (w *wire) refused(command openwire.Command, want string) {
	w.t.Helper()
	command.Head().ResponseRequired = true
	w.post(command)
	wantText(w.t, expect[*openwire.ExceptionResponse](w).Exception, want)
}

func (w *wire) expectEnd() {
	w.t.Helper()
	if command, err := w.reader.Read(); !errors.Is(err, io.EOF) {
		w.t.Fatalf("got %+v and %v, want the end", command, err)
	}
}

func wantText(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want one with %q", err, want)
	}
}

func (s *stage) wantLogged(want string) {
	s.t.Helper()
	synctest.Wait()
	var all strings.Builder
	for _, entry := range s.log.AllEntries() {
		fmt.Fprintln(&all, entry.Message, entry.Data)
	}
	wantText(s.t, errors.New(all.String()), want)
}

func (s *stage) wantServing() {
	s.t.Helper()
	check(s.t, s.connect(client.Options{}).Send(s.t.Context(), openwire.Queue("probe"), client.NewText("still here")))
}

func message(from string, n int64, to openwire.Destination) *openwire.Message {
	producer := openwire.ProducerID{ConnectionID: openwire.ConnectionID(from), SessionID: 1, Value: 1}
	return &openwire.Message{Destination: to, ProducerID: producer, MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: n}}
}

func consumer(id string, from openwire.Destination, prefetch int32) *openwire.ConsumerInfo {
	return &openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{ConnectionID: openwire.ConnectionID(id), SessionID: 1, Value: 1}, Destination: from, PrefetchSize: prefetch}
}

// staged runs a test on a broker in memory, with fake time.
func staged(t *testing.T, yaml string, test func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) { test(t, newStage(t, yaml)) })
}

func TestABadFrameCostsOnlyItsConnection(t *testing.T) {
	for name, c := range map[string]struct{ frame, cause string }{
		"negative size": {"\xff\xff\xff\xff", "its size is -1"},
		"huge size":     {"\x7f\xff\xff\x00", "too large"},
		"unknown type":  {"\x00\x00\x00\x02\xee\x00", "malformed"},
		"cut short":     {"\x00\x00\x00\x03\x03\x01\xff", "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, "memory: true", func(t *testing.T, s *stage) {
				w := s.login("ann")
				must(io.WriteString(w.conn, c.frame))(t)
				wantText(t, expect[*openwire.ConnectionError](w).Exception, c.cause)
				w.expectEnd()
				s.wantLogged(c.cause)
				s.wantServing()
			})
		})
	}
}

func TestAStrayResponseIsNoError(t *testing.T) {
	staged(t, "memory: true", func(_ *testing.T, s *stage) {
		w := s.login("ann")
		w.post(&openwire.Response{})
		w.succeed(&openwire.FlushCommand{})
	})
}

func TestFramesAreSmallUntilTheLogin(t *testing.T) {
	staged(t, "memory: true", func(t *testing.T, s *stage) {
		w := s.wire(openwire.DefaultFormat(), openwire.Provider{})
		w.refused(message("ann", 1, openwire.Queue("q")), "IllegalStateException")
		must(io.WriteString(w.conn, "\x00\x10\x00\x00"))(t)
		wantText(t, expect[*openwire.ConnectionError](w).Exception, "too large")
	})
}

func TestAHandshakeHasATimeLimit(t *testing.T) {
	staged(t, "memory: true", func(t *testing.T, s *stage) {
		began := time.Now()
		if _, err := s.dial().Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(began) != 15*time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		s.wantLogged("no OpenWire handshake came within 15s")
	})
}

func TestASilentClientIsKeptAliveAndThenDropped(t *testing.T) {
	staged(t, "memory: true", func(t *testing.T, s *stage) {
		w := s.login("ann")
		w.post(&openwire.KeepAliveInfo{Header: openwire.Header{ResponseRequired: true}})
		expect[*openwire.KeepAliveInfo](w)
		began, last := time.Now(), time.Now()
		for _, err := w.reader.Read(); err == nil; _, err = w.reader.Read() {
			if gap := time.Since(last); gap > 20*time.Second {
				t.Errorf("the broker was silent for %v", gap)
			}
			last = time.Now()
		}
		if took := time.Since(began); took < 30*time.Second || took > 40*time.Second {
			t.Errorf("dropped after %v, want 30 to 40s", took)
		}
		s.wantLogged("silent")
	})
}

func TestAProducerThatIsNoLongerReadIsNotTakenForDead(t *testing.T) {
	staged(t, "memory: true\nlimits: {memory: 1MiB}", func(t *testing.T, s *stage) {
		const count = 40 // of 1 MiB, well past what may be blocked
		ctx, queue, producer := t.Context(), openwire.Queue("full"), s.connect(client.Options{})
		sent := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < count && err == nil; i++ {
				err = producer.SendAsync(ctx, queue, client.NewBytes(make([]byte, 1<<20)))
			}
			sent <- errors.Join(err, producer.Flush(ctx))
		}()
		if time.Sleep(10 * time.Minute); len(sent) > 0 {
			t.Fatalf("the producer was not held back: %v", <-sent)
		}
		c := must(s.connect(client.Options{}).Consume(ctx, queue, client.ConsumerOptions{}))(t)
		for i := range int64(count) {
			if got := must(c.Receive(ctx))(t).MessageID.ProducerSequenceID; got != i+1 {
				t.Fatalf("got message %d, want %d", got, i+1)
			}
		}
		check(t, <-sent)
	})
}

func TestAClientThatNeverReadsHoldsUpNobody(t *testing.T) {
	staged(t, "memory: true", func(t *testing.T, s *stage) {
		ctx, queue := t.Context(), openwire.Queue("shared")
		s.login("deaf").succeed(consumer("deaf", queue, 1000))
		conn, began := s.connect(client.Options{}), time.Now()
		c := must(conn.Consume(ctx, queue, client.ConsumerOptions{}))(t)
		for range 200 {
			check(t, conn.Send(ctx, queue, client.NewBytes(make([]byte, 100<<10))))
		}
		for range 170 { // the deaf one is given no more than its outbox holds, twice
			must(c.Receive(ctx))(t)
		}
		if took := time.Since(began); took > 0 {
			t.Errorf("the others waited %v", took)
		}
	})
}

func TestAStalledAdvisorySubscriberLosesTheOldestOrItsConnection(t *testing.T) {
	staged(t, "memory: true\ndestinations: [{queue: q, advisories: {delivered: true}}]", func(t *testing.T, s *stage) {
		const count, bound = 33_000, 32_768
		casual, bridge, busy := s.login("casual"), s.login("bridge"), s.login("busy")
		casual.succeed(consumer("casual", openwire.Topic("ActiveMQ.Advisory.MessageDelivered.>"), 0))
		bridge.succeed(consumer("bridge", openwire.Topic("ActiveMQ.Advisory.Consumer.>"), 0))
		var frames []byte
		info := consumer("busy", openwire.Queue("other"), 1)
		for i := range int64(count / 2) {
			for _, command := range []openwire.Command{message("busy", 2*i, openwire.Queue("q")), message("busy", 2*i+1, openwire.Queue("q")), info, &openwire.RemoveInfo{ObjectID: info.ConsumerID}} {
				frames = must(busy.encoder.Append(frames, command))(t)
			}
		}
		must(busy.conn.Write(frames))(t)
		wantText(t, expect[*openwire.ConnectionError](bridge).Exception, "reconnect for a replay")
		busy.succeed(&openwire.FlushCommand{})
		for _, conn := range s.broker.Connections() {
			if conn.Info().ClientID != "casual" {
				continue
			}
			if got := conn.Consumers()[0].Stats(); got.Pending != bound || got.Discarded != count-bound {
				t.Errorf("%d advisories wait and %d were discarded", got.Pending, got.Discarded)
			}
		}
		casual.succeed(&openwire.FlushCommand{})
	})
}

func TestAClientIDPassesOnlyToItsOwnReconnection(t *testing.T) {
	staged(t, "memory: true", func(_ *testing.T, s *stage) {
		old := s.login("ann")
		other := s.wire(openwire.DefaultFormat(), openwire.Provider{Version: "6.1.0"})
		other.refused(&openwire.ConnectionInfo{ConnectionID: "other", ClientID: "ann"}, "jakarta.jms.InvalidClientIDException")
		again := s.login("ann")
		old.expectEnd()
		again.succeed(&openwire.RemoveInfo{ObjectID: openwire.ConnectionID("ann")})
		other.succeed(&openwire.ConnectionInfo{ConnectionID: "other", ClientID: "ann"})
		again.succeed(&openwire.ConnectionInfo{ConnectionID: "reused", ClientID: "reused"})
	})
}

func TestAClientCannotSpeakForAnother(t *testing.T) {
	staged(t, "memory: true", func(t *testing.T, s *stage) {
		ann, eve, info := s.login("ann"), s.login("eve"), consumer("ann", openwire.Queue("q"), 1)
		ann.succeed(info)
		eve.refused(info, `connection "ann" is not open on this socket`)
		eve.succeed(&openwire.RemoveInfo{ObjectID: info.ConsumerID})
		eve.succeed(&openwire.RemoveInfo{ObjectID: openwire.ConnectionID("ann")})
		if got := s.broker.ConsumerCount(info.Destination); got != 1 {
			t.Errorf("%d consumers, want ann's", got)
		}
	})
}

func TestAMessageThatCouldNotBeDeliveredIsRefused(t *testing.T) {
	staged(t, "memory: true\nlimits: {frame_size: 64KiB}", func(t *testing.T, s *stage) {
		w, queue := s.login("ann"), openwire.Queue("q")
		unreadable, nameless, brimming := message("ann", 1, queue), &openwire.Message{Destination: queue}, message("ann", 2, queue)
		unreadable.MarshalledProperties = []byte{0, 0, 0, 1, 0}
		brimming.SetBytes(make([]byte, 64<<10-200))
		w.refused(unreadable, "MessageFormatException")
		w.refused(nameless, "no message id")
		w.refused(message("ann", 3, openwire.Destination{}), "InvalidDestinationException")
		wordy := message("ann", 4, queue)
		wordy.CorrelationID = openwire.NewString(strings.Repeat("x", 1000))
		wordy.SetBytes(make([]byte, 64<<10-1200))
		w.refused(wordy, "raise max_frame_size")

		tx := openwire.LocalTransactionID{ConnectionID: "ann", Value: 1}
		w.post(&openwire.TransactionInfo{TransactionID: tx})
		brimming.TransactionID = tx
		w.post(brimming)
		wantText(t, expect[*openwire.ConnectionError](w).Exception, "raise max_frame_size")
		w.refused(&openwire.TransactionInfo{TransactionID: tx, Type: openwire.TxCommitOnePhase}, "TransactionRolledBackException")
	})
}

func TestAnAdvisoryAboutAVeryLongNameCanBeDelivered(t *testing.T) {
	staged(t, "memory: true", func(t *testing.T, s *stage) {
		long := openwire.Queue(strings.Repeat("a,", 4_000) + "b") // each member gets the advisory's prefix
		s.login("ann").succeed(consumer("ann", long, 1))
		watcher := s.login("bob")
		watcher.post(consumer("bob", openwire.Topic("ActiveMQ.Advisory.Consumer.>"), 1))
		m := expect[*openwire.MessageDispatch](watcher).Message
		check(t, m.Destination.Validate())
		if info, ok := m.DataStructure.(*openwire.ConsumerInfo); !ok || info.Destination != long {
			t.Errorf("the advisory is about %.200v, want ann's consumer", m.DataStructure)
		}
	})
}

func TestAnAckOutOfOrderConsumesNothingUnseen(t *testing.T) {
	for name, c := range map[string]struct {
		first, last int64
		count       int32
		refused     bool
		left        []int64
	}{
		"in order":          {1, 3, 3, false, []int64{4}},
		"two, with a gap":   {1, 3, 2, false, []int64{2, 4}},
		"two, reversed":     {4, 2, 2, false, []int64{1, 3}},
		"three, with a gap": {1, 4, 3, true, []int64{2, 3}},
		"three, reversed":   {4, 2, 3, true, []int64{1, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, "memory: true", func(t *testing.T, s *stage) {
				w, queue := s.login("ann"), openwire.Queue("q")
				info := consumer("ann", queue, 4)
				w.succeed(info)
				for n := range int64(4) {
					w.post(message("ann", n+1, queue))
					expect[*openwire.MessageDispatch](w)
				}
				ack := &openwire.MessageAck{
					ConsumerID: info.ConsumerID, AckType: openwire.AckStandard, MessageCount: c.count,
					FirstMessageID: message("ann", c.first, queue).MessageID, LastMessageID: message("ann", c.last, queue).MessageID,
				}
				if c.refused {
					w.refused(ack, "out of their order")
				} else {
					w.succeed(ack)
				}
				var left []int64
				for m, err := range s.connect(client.Options{}).Browse(t.Context(), queue, "") {
					left = append(left, must(m, err)(t).MessageID.ProducerSequenceID)
				}
				if !slices.Equal(left, c.left) {
					t.Errorf("the queue holds %v, want %v", left, c.left)
				}
			})
		})
	}
}

func TestAnUnknownOutcomeDropsTheClientAndIsNoRefusal(t *testing.T) {
	staged(t, "", func(t *testing.T, s *stage) {
		w, m := s.login("ann"), message("ann", 1, openwire.Queue("q"))
		m.Persistent = true
		w.succeed(m)
		s.disk.FailFrom(s.disk.Steps())
		m.MessageID.ProducerSequenceID++
		w.post(m)
		w.expectEnd()
		if s.broker.Err() == nil {
			t.Error("the broker does not ask to be rebuilt")
		}
	})
}
