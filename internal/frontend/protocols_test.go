package frontend_test

// Every protocol passes these tests. A new one adds its dialect to clients_test.go.

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sort"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/openwire"
)

const logins = `
security:
  populate_user_id: true
  users: [{name: ann, password: secret, groups: [staff]}]
  permissions: {destinations: [{queue: open, read: [staff], write: [staff], admin: [staff]}]}`

func TestWrongLoginIsRefusedSlowlyAndEndsTheConnection(t *testing.T) {
	forEachProtocol(t, logins, "", func(t *testing.T, s *stage) {
		c, began := s.dial(), time.Now()
		check(t, c.greet())
		c.wantRefusal(c.ask(append(c.login("ann", "guess"), c.send("open", nil)...)), "user name or password is invalid")
		if time.Since(began) == 0 {
			t.Error("the refusal came at once")
		}
		check(t, c.awaitEnd())
		if found := s.broker.Destinations(openwire.Queue("open")); len(found) > 0 {
			t.Error("the send that followed it was carried out")
		}
	})
}

func TestNothingIsDoneBeforeTheLogin(t *testing.T) {
	forEachProtocol(t, logins, "", func(t *testing.T, s *stage) {
		c := s.dial()
		check(t, c.greet())
		c.wantRefusal(c.ask(c.send("open", nil)), "")
		if found := s.broker.Destinations(openwire.Queue("open")); len(found) > 0 {
			t.Error("the send was carried out")
		}
	})
}

func TestLoginBringsItsRightsAndItsName(t *testing.T) {
	forEachProtocol(t, logins, "", func(t *testing.T, s *stage) {
		c := s.connect()
		c.wantRefusal(c.ask(c.send("shut", nil)), "not authorized")
		c.wantRefusal(c.ask(c.subscribe("shut")), "not authorized")
		check(t, c.ask(c.send("open", nil)))

		reader := s.connectWith("openwire")
		reader.post(reader.subscribe("open"))
		for {
			command, err := reader.dialect.(*openWireDialect).reader.Read()
			check(t, err)
			if d, ok := command.(*openwire.MessageDispatch); ok {
				if d.Message.UserID.String != "ann" {
					t.Errorf("JMSXUserID is %q", d.Message.UserID.String)
				}
				return
			}
		}
	})
}

func TestConnectionsHaveALimit(t *testing.T) {
	forEachProtocol(t, "limits: {connections: 1}", "", func(t *testing.T, s *stage) {
		first := s.connect()
		check(t, s.dial().awaitEnd())
		s.wantLogged("raise limits.connections")
		check(t, first.conn.Close())
		synctest.Wait()
		s.connect()
	})
}

func TestFrameOverTheLimitCostsOnlyItsConnection(t *testing.T) {
	forEachProtocol(t, "limits: {frame_size: 1MiB}", "", func(t *testing.T, s *stage) {
		c, bystander := s.connect(), s.connect()
		c.wantRefusal(c.ask(c.send("q", make([]byte, 2<<20))), "1048576")
		check(t, c.awaitEnd())
		s.wantLogged("1048576")
		check(t, bystander.ask(bystander.send("q", nil)))
	})
}

func TestGreetingHasATimeLimit(t *testing.T) {
	forEachProtocol(t, "", "", func(t *testing.T, s *stage) {
		c, began := s.dial(), time.Now()
		c.post([]byte{map[string]byte{"line": 'L', "amqp": 'A', "mqtt": 0x10, "stomp": 'C', "openwire": 0}[s.protocol]})
		_ = c.awaitEnd()
		if took := time.Since(began); took != 15*time.Second {
			t.Errorf("it was closed after %v", took)
		}
		s.wantLogged("came within 15s")
	})
}

func TestSilentClientIsDroppedAndItsMessagesReturn(t *testing.T) {
	forEachProtocol(t, "", "", func(t *testing.T, s *stage) {
		c := s.connect()
		check(t, c.ask(c.send("q", nil)))
		check(t, c.ask(c.subscribe("q")))
		ended := make(chan time.Time)
		go func() {
			_ = c.awaitEnd()
			ended <- time.Now()
		}()
		for range 20 {
			time.Sleep(15 * time.Second)
			c.post(c.keepAlive())
		}
		fellSilent := time.Now()
		if s.waiting("q") != 0 {
			t.Error("a client that keeps its promise has lost its message")
		}
		if took := (<-ended).Sub(fellSilent); took < 30*time.Second || took > 40*time.Second {
			t.Errorf("it was dropped after %v", took)
		}
		if s.waiting("q") != 1 {
			t.Error("the message has not returned")
		}
		s.wantLogged("silent")
	})
}

func TestIdleClientHearsFromTheBroker(t *testing.T) {
	forEachProtocol(t, "", "", func(t *testing.T, s *stage) {
		c := s.connect()
		for range 10 {
			c.post(c.keepAlive())
			check(t, c.conn.SetReadDeadline(time.Now().Add(11*time.Second)))
			_, err := c.conn.Read(make([]byte, 100))
			check(t, err)
		}
	})
}

func TestClientThatNeverReadsHoldsUpNobodyAndIsTimedOut(t *testing.T) {
	forEachProtocol(t, "", "write_timeout: 5s", func(t *testing.T, s *stage) {
		const count = 100
		deaf, producer := s.connect(), s.connect()
		check(t, deaf.ask(deaf.subscribe("q")))
		began := time.Now()
		for range count {
			check(t, producer.ask(producer.send("q", make([]byte, 100<<10))))
		}
		if left := s.waiting("q"); left < count-25 || time.Since(began) > time.Second {
			t.Errorf("it was given %d messages, where its outbox holds 11 twice over; the producer took %v", count-left, time.Since(began))
		}
		time.Sleep(6 * time.Second)
		if left := s.waiting("q"); left != count {
			t.Errorf("%d messages have returned", left)
		}
		s.wantLogged("write_timeout")
	})
}

func TestClientThatReadsNoRepliesIsDropped(t *testing.T) {
	forEachProtocol(t, logins, "", func(t *testing.T, s *stage) {
		c := s.connect()
		name := string(bytes.Repeat([]byte("x"), 900)) // which each refusal quotes
		for sent := 0; ; sent++ {
			if _, err := c.conn.Write(c.send(name, nil)); err != nil {
				break
			} else if sent > 300_000 {
				t.Fatal("the broker keeps reading")
			}
		}
		s.wantLogged("replies unread")
	})
}

func TestStopConfirmsWhatWasRead(t *testing.T) {
	forEachProtocol(t, "", "", func(t *testing.T, s *stage) {
		c := s.connect()
		s.disk.Hold()
		c.post(c.send("q", nil))
		s.stop()
		time.Sleep(100 * time.Millisecond)
		s.disk.Release(nil)
		_, err := c.await(confirmation)
		check(t, err)
		_ = c.awaitEnd()
	})
}

func TestStopWaitsForNoClient(t *testing.T) {
	forEachProtocol(t, "", "", func(t *testing.T, s *stage) {
		deaf := s.connect()
		check(t, deaf.ask(deaf.send("q", make([]byte, 1<<20))))
		deaf.post(deaf.subscribe("q"))
		s.dial()
		synctest.Wait()
		began := time.Now()
		s.stop()
		s.served.Wait()
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("the stop took %v", took)
		}
	})
}

func TestUnknownOutcomeIsNoRefusal(t *testing.T) {
	forEachProtocol(t, "", "", func(t *testing.T, s *stage) {
		c := s.connect()
		s.disk.Hold()
		c.post(c.send("q", nil))
		s.disk.Release(errors.New("the sync failed"))
		check(t, c.awaitEnd())
	})
}

func TestLargestMessageOfEachProtocolReachesEachOther(t *testing.T) {
	const limit = 1 << 20
	body := make([]byte, limit)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	forEachProtocol(t, "limits: {frame_size: 1MiB}", "", func(t *testing.T, s *stage) {
		for to := range dialects {
			queue := fmt.Sprint("to.", to)
			var accepted []int
			// A search for the first size that is refused sends the largest that is not.
			sort.Search(4096, func(n int) bool {
				size := limit - 4096 + n
				sender := s.connect()
				defer sender.conn.Close()
				err := sender.ask(sender.send(queue, body[:size]))
				if err == nil {
					accepted = append(accepted, size)
				} else {
					sender.wantRefusal(err, "1048576")
				}
				return err != nil
			})
			if len(accepted) == 0 {
				t.Fatal("nothing near the limit was accepted")
			}
			receiver := s.connectWith(to)
			receiver.post(receiver.subscribe(queue))
			for _, size := range accepted {
				got, err := receiver.await(delivery)
				if err != nil || !bytes.Equal(got, body[:size]) {
					t.Fatalf("%d bytes reached %s as %d, with the error %v", size, to, len(got), err)
				}
			}
		}
	})
}
