package stomp

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/committest"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

func onSlowDisk(t *testing.T, test func(*testing.T, *rig, *committest.Slow)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := store.Open(store.Options{Dir: "data", FS: storetest.NewDisk(), MemTableBytes: 256 << 10})
		check(t, err)
		t.Cleanup(func() { check(t, s.Close()) })
		disk := &committest.Slow{Store: s}
		r := newRig(t, rigOptions{storage: broker.Storage{Store: s, Committer: disk}})
		defer disk.Release(nil)
		test(t, r, disk)
	})
}

func TestReceiptsWaitForTheDisk(t *testing.T) {
	onSlowDisk(t, func(t *testing.T, r *rig, disk *committest.Slow) {
		p := r.connect("client-id:ann")
		confirmedAfterSync := func(what string, frames ...string) {
			t.Log(what)
			disk.Hold()
			p.write(strings.Join(frames, ""))
			p.expectQuiet()
			disk.Release(nil)
			p.expect("RECEIPT")
		}
		stored := wire("SEND", "", "destination:q", "persistent:true")
		confirmedAfterSync("a send", wire("SEND", "", "destination:q", "persistent:true", "receipt:1"))
		confirmedAfterSync("a send that needs no disk, after one that does", stored, wire("SEND", "", "destination:other", "receipt:1"))
		confirmedAfterSync("any frame after a send", stored, wire("BEGIN", "", "transaction:t", "receipt:1"))
		confirmedAfterSync("a commit", wire("SEND", "", "destination:q", "persistent:true", "transaction:t"), wire("COMMIT", "", "transaction:t", "receipt:1"))
		confirmedAfterSync("a durable subscription", wire("SUBSCRIBE", "", "id:d", "destination:/topic/t", "activemq.subscriptionName:d", "receipt:1"))
		confirmedAfterSync("its end", wire("UNSUBSCRIBE", "", "id:d"), wire("UNSUBSCRIBE", "", "id:d", "activemq.subscriptionName:d", "receipt:1"))

		p.send("SUBSCRIBE", "", "id:1", "destination:q", "ack:client-individual")
		var acks []string
		for range 4 {
			acks = append(acks, "id:"+p.expect("MESSAGE").Get("ack"))
		}
		confirmedAfterSync("an ack", wire("ACK", "", acks[0], "receipt:1"))
		confirmedAfterSync("a nack", wire("NACK", "", acks[1], "receipt:1"))
		confirmedAfterSync("a disconnect", wire("ACK", "", acks[2]), wire("DISCONNECT", "", "receipt:1"))
		p.expectClosed()
	})
}

func TestUnknownOutcomeIsNoRefusal(t *testing.T) {
	onSlowDisk(t, func(_ *testing.T, r *rig, disk *committest.Slow) {
		p := r.connect()
		disk.Hold()
		p.send("SEND", "", "destination:q", "persistent:true", "receipt:1")
		p.expectQuiet()
		disk.Release(errors.New("the sync failed"))
		p.expectClosed()
	})
}

func TestStoppingConfirmsWhatWasRead(t *testing.T) {
	onSlowDisk(t, func(_ *testing.T, r *rig, disk *committest.Slow) {
		p := r.connect()
		disk.Hold()
		p.send("SEND", "", "destination:q", "persistent:true", "receipt:1")
		p.expectQuiet()
		r.stop()
		p.expectQuiet()
		disk.Release(nil)
		p.expect("RECEIPT")
		p.expectError("stopping")
		p.expectClosed()
	})
}

func TestSilentClientIsDropped(t *testing.T) {
	for name, c := range map[string]struct {
		settings config.HeartBeat
		headers  []string
		limit    time.Duration
	}{
		"by its promise": {headers: []string{"heart-beat:1000,0"}, limit: 2 * time.Second},
		"with grace":     {config.HeartBeat{Grace: 1.5}, []string{"heart-beat:1000,0"}, 3 * time.Second},
		"by the default": {settings: config.HeartBeat{ClientSends: 4 * time.Second}, limit: 8 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, rigOptions{listener: config.Listener{HeartBeat: c.settings}}, func(t *testing.T, r *rig) {
				p := r.connect(c.headers...)
				for range 5 {
					time.Sleep(c.limit - time.Millisecond)
					p.write("\n")
				}
				began := time.Now()
				p.expectError("promised heart-beats")
				if p.expectClosed(); time.Since(began) != c.limit {
					t.Errorf("dropped after %v, want %v", time.Since(began), c.limit)
				}
			})
		})
	}
}

func TestIdleClientNeedsNoHeartBeats(t *testing.T) {
	inBubble(t, rigOptions{}, func(_ *testing.T, r *rig) {
		connected, mute := r.connect(), newPeer(r.t, r.dial())
		time.Sleep(time.Hour)
		connected.expectQuiet()
		mute.expectError("no CONNECT came within")
		mute.expectClosed()
	})
}

func TestBrokerKeepsItsHeartBeat(t *testing.T) {
	inBubble(t, rigOptions{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		_, err := io.WriteString(conn, wire("CONNECT", "", "accept-version:1.1", "heart-beat:0,1000"))
		check(t, err)
		in := bufio.NewReader(conn)
		_, err = in.ReadString(0)
		check(t, err)
		began := time.Now()
		for range 20 {
			check(t, conn.SetReadDeadline(time.Now().Add(time.Second)))
			if c, err := in.ReadByte(); c != '\n' {
				t.Fatalf("got %q, %v; want a heart-beat within a second", c, err)
			}
		}
		if took := time.Since(began); took < 10*time.Second {
			t.Errorf("20 heart-beats came in %v", took)
		}
	})
}

func TestFrameLimits(t *testing.T) {
	inBubble(t, rigOptions{listener: config.Listener{MaxFrameSize: 1 << 20}}, func(_ *testing.T, r *rig) {
		stranger := newPeer(r.t, r.dial())
		stranger.write("SEND\ncontent-length:100000\n\n")
		stranger.expectError("limit of 65536 bytes")

		p := r.connect()
		p.send("SEND", strings.Repeat("x", 1<<20-100), "destination:q", "receipt:1")
		p.expectError("raise max_frame_size") // it is read, but no OpenWire consumer could receive it
		p.send("SEND", strings.Repeat("x", 1<<20-2000), "destination:q", "receipt:2")
		p.expect("RECEIPT")
		p.write("SEND\ndestination:q\ncontent-length:1048576\n\n")
		p.expectError("limit of 1048576 bytes")
		p.expectClosed()
	})
}

func TestLoginsAndPermissions(t *testing.T) {
	staff := []string{"staff"}
	security := config.Security{
		Users:          []config.User{{Name: "ann", Password: "se:cret", Groups: staff}},
		PopulateUserID: true,
		Permissions: &config.Permissions{Destinations: []config.Permission{
			{Queue: "open", Grant: config.Grant{Read: staff, Write: staff, Admin: staff}},
		}},
	}
	inBubble(t, rigOptions{security: security}, func(t *testing.T, r *rig) {
		wrong := newPeer(t, r.dial())
		wrong.write(wire("CONNECT", "", "login:ann", "passcode:guess") + wire("SEND", "", "destination:open"))
		wrong.expectError("user name or password is invalid")
		wrong.expectClosed()
		r.connect("login:ann", `passcode:se\ccret`)

		p := r.connect("login:ann", "passcode:se:cret")
		p.send("SEND", "", "destination:shut")
		p.expectError("not authorized")
		p.send("SUBSCRIBE", "", "id:1", "destination:open,shut")
		p.expectError("not authorized")
		p.send("SEND", "first", "destination:open", "JMSXUserID:root")
		p.send("SUBSCRIBE", "", "id:1", "destination:open")
		if f := p.expect("MESSAGE"); f.Get("JMSXUserID") != "ann" || string(f.Body) != "first" {
			t.Errorf("got %q, want the first message, from ann", f)
		}
	})
}

// The reader waits for space that only this connection's writer can free.
func TestClientCanFloodItsOwnSubscription(t *testing.T) {
	inBubble(t, rigOptions{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		const count = 200
		go func() {
			p, body := peer{conn: conn}, strings.Repeat("x", 100<<10)
			p.write(wire("CONNECT", "") + wire("SUBSCRIBE", "", "destination:hard.q"))
			for i := range count {
				p.send("SEND", body, "destination:hard.q", "n:"+strconv.Itoa(i), "amq-msg-type:bytes")
			}
		}()
		synctest.Wait()
		p := newPeer(t, conn)
		p.expect("CONNECTED")
		for i := range count {
			if n := p.expect("MESSAGE").Get("n"); n != strconv.Itoa(i) {
				t.Fatalf("message %d is number %s", i, n)
			}
		}
	})
}

func TestHeldBackSendsOutliveADisconnect(t *testing.T) {
	inBubble(t, rigOptions{}, func(_ *testing.T, r *rig) {
		producer, consumer := r.connect(), r.connect()
		for range 6 {
			producer.send("SEND", strings.Repeat("x", 100<<10), "destination:hard.q")
		}
		producer.send("DISCONNECT", "", "receipt:1")
		time.Sleep(time.Minute)
		producer.expectQuiet()
		consumer.send("SUBSCRIBE", "", "id:1", "destination:hard.q")
		for range 6 {
			consumer.expect("MESSAGE")
		}
		producer.expect("RECEIPT")
	})
}

func TestAutoAckTakesOnlyWhatIsWritten(t *testing.T) {
	inBubble(t, rigOptions{}, func(t *testing.T, r *rig) {
		producer := r.connect()
		for i := range 10 {
			producer.send("SEND", strings.Repeat("x", frontend.FlushSize), "destination:q", "n:"+strconv.Itoa(i))
		}
		stalled := peer{conn: r.dial()}
		stalled.write(wire("CONNECT", "") + wire("SUBSCRIBE", "", "destination:q"))
		_, err := bufio.NewReaderSize(stalled.conn, 1000).ReadString(0)
		check(t, err)
		if depth := r.depth("q"); depth != 9 {
			t.Fatalf("%d messages are left beside a client that is stuck in the first, want 9", depth)
		}
		check(t, stalled.conn.Close())
		producer.send("SUBSCRIBE", "", "id:1", "destination:q")
		if f := producer.expect("MESSAGE"); f.Get("n") != "1" || f.Get("redelivered") != "" {
			t.Errorf("got %q, want the second message as new", f.Headers)
		}
	})
}

func TestConsumerBelowItsRateHearsWhyItIsClosed(t *testing.T) {
	inBubble(t, rigOptions{}, func(t *testing.T, r *rig) {
		watcher, slow := r.connect(), r.connect()
		watcher.send("SUBSCRIBE", "", "id:1", "destination:/topic/ActiveMQ.Advisory.SlowConsumer.>")
		slow.send("SUBSCRIBE", "", "id:1", "destination:killSlow.q", "ack:client", "activemq.prefetchSize:1")
		for range 20 {
			watcher.send("SEND", "", "destination:killSlow.q")
		}
		slow.expect("MESSAGE")
		slow.expectError("below the threshold of 2/s")
		slow.expectClosed()
		if f := watcher.expect("MESSAGE"); f.Get("reason") != "rate" || !strings.HasPrefix(string(f.Body), `{"ConsumerInfo":`) {
			t.Errorf("the advisory is %q", f)
		}
		if depth := r.depth("killSlow.q"); depth != 20 {
			t.Errorf("%d messages are left, want 20", depth)
		}
	})
}

func TestClientThatReadsNoRepliesIsDropped(t *testing.T) {
	inBubble(t, rigOptions{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		_, err := io.WriteString(conn, wire("CONNECT", ""))
		asking := wire("SEND", "", "destination:/topic/t", "receipt:"+strings.Repeat("x", 10_000))
		for sent := 0; err == nil; sent += len(asking) {
			if _, err = io.WriteString(conn, asking); sent > 32<<20 {
				t.Fatal("the broker keeps reading")
			}
		}
	})
}

// Only OpenWire clients can send these.
func TestMessagesOfEveryKindAreDelivered(t *testing.T) {
	withProperties := new(openwire.Message)
	withProperties.SetText("a\x00b")
	check(t, withProperties.SetProperties(map[string]any{
		"destination": "/queue/forged", "content-length": int32(1), "ack": "x", "priority": "high", "nul": "a\x00b", "big": 1e10,
	}))
	halfPair := new(openwire.Message)
	halfPair.SetText("a\xed\xa0\x80")
	for name, c := range map[string]struct {
		message *openwire.Message
		body    string
		headers map[string]string
	}{
		"properties": {withProperties, "a\x00b", map[string]string{
			"destination": "/topic/t", "content-length": "3", "ack": "", "priority": "high", "nul": "a\uFFFDb", "big": "1.0E10",
		}},
		"half a pair": {halfPair, "a\uFFFD", nil},
		"no body":     {new(openwire.Message), "", map[string]string{"content-length": ""}},
		"object":      {&openwire.Message{Kind: openwire.ObjectMessage, Content: []byte("\xac\xed")}, "\xac\xed", map[string]string{"content-length": "2"}},
		"blob":        {&openwire.Message{Kind: openwire.BlobMessage, Blob: &openwire.Blob{RemoteBlobURL: "ftp://x"}}, "ftp://x", nil},
		"damaged": {&openwire.Message{Kind: openwire.TextMessage, Compressed: true, Content: []byte("junk")}, "junk",
			map[string]string{"transformation-error": `compressed message body\c zlib\c invalid header`}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, rigOptions{}, func(t *testing.T, r *rig) {
				p := r.connect()
				p.send("SUBSCRIBE", "", "id:1", "destination:/topic/t", "receipt:1")
				p.expect("RECEIPT")
				work := r.Broker.NewDeferred()
				c.message.Destination = openwire.Topic("t")
				r.Broker.Publish(work, broker.SystemMessage{Message: c.message})
				work.Flush()
				f := p.expect("MESSAGE")
				count := len(f.Headers)
				if f.DropRepeats(); len(f.Headers) != count || string(f.Body) != c.body {
					t.Errorf("got %q from %d headers, want no repeats and the body %q", f, count, c.body)
				}
				for name, want := range c.headers {
					if f.Get(name) != want {
						t.Errorf("%s is %q, want %q", name, f.Get(name), want)
					}
				}
			})
		})
	}
}

func TestSlowReadersOfLargeMessagesDelayNobody(t *testing.T) {
	inBubble(t, rigOptions{limits: policy.Limits{Memory: 64 << 20}}, func(t *testing.T, r *rig) {
		for range 3 {
			slow := peer{conn: r.dial()}
			slow.write(wire("CONNECT", "") + wire("SUBSCRIBE", "", "destination:/topic/t"))
			_, err := bufio.NewReader(slow.conn).ReadString(0)
			check(t, err)
		}
		quick := r.connect()
		quick.send("SUBSCRIBE", "", "id:1", "destination:/topic/t")
		synctest.Wait()
		text := strings.Repeat("é", 3<<19)
		for _, c := range []struct{ body, kind string }{{text, "text"}, {text + "\x00\xff", "bytes"}} {
			quick.send("SEND", c.body, "destination:/topic/t", "amq-msg-type:"+c.kind, "content-length:"+strconv.Itoa(len(c.body)))
			f := quick.expect("MESSAGE")
			if _, stated := f.Lookup("content-length"); string(f.Body) != c.body || stated != (c.kind == "bytes") {
				t.Errorf("%d bytes of %s came as %d, with %q", len(c.body), c.kind, len(f.Body), f.Headers)
			}
		}
	})
}
