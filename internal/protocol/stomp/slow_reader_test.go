package stomp

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
)

// readSlowly reads to the end of the stream, at one write of the broker's in each quarter of a second.
func readSlowly(conn net.Conn) string {
	var all strings.Builder
	for {
		if _, err := io.CopyN(&all, conn, frontend.FlushSize); err != nil {
			return all.String()
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func TestEndLosesNoMessageOfASlowReader(t *testing.T) {
	ends := map[string]func(*rig, *peer){
		"is stopping": func(r *rig, _ *peer) { r.stop() },
		"in capitals": func(_ *rig, p *peer) { p.write("junk") },
	}
	for reason, end := range ends {
		t.Run(reason, func(t *testing.T) {
			inBubble(t, rigOptions{}, func(t *testing.T, r *rig) {
				const count = 500
				r.connect().write(strings.Repeat(wire("SEND", strings.Repeat("x", 4000), "destination:q"), count))
				slow := &peer{conn: r.dial()}
				slow.write(wire("CONNECT", "") + wire("SUBSCRIBE", "", "destination:q"))
				synctest.Wait()
				end(r, slow)
				synctest.Wait()
				got := readSlowly(slow.conn)
				if received, left := int64(strings.Count(got, "x\x00")), r.depth("q"); received+left != count {
					t.Errorf("of %d messages, %d arrived and %d are left", count, received, left)
				}
				if !strings.Contains(got, reason) {
					t.Error("the client was not told why")
				}
			})
		})
	}
}

func TestClientStuckInALargeMessageDelaysNoAdvisory(t *testing.T) {
	inBubble(t, rigOptions{}, func(_ *testing.T, r *rig) {
		watcher := r.connect()
		watcher.send("SUBSCRIBE", "", "id:1", "destination:/topic/ActiveMQ.Advisory.MessageConsumed.Queue.watched.q")
		watcher.send("SEND", strings.Repeat("x", 1<<20), "destination:watched.q", "receipt:1")
		watcher.expect("RECEIPT")
		stuck := peer{conn: r.dial()}
		stuck.write(wire("CONNECT", "") + wire("SUBSCRIBE", "", "destination:watched.q"))
		_, _ = bufio.NewReaderSize(stuck.conn, 1000).ReadString(0)
		watcher.expect("MESSAGE")
	})
}

func TestHeartBeatsDoNotPileUpForAClientThatPauses(t *testing.T) {
	inBubble(t, rigOptions{}, func(t *testing.T, r *rig) {
		paused := peer{conn: r.dial()}
		paused.write(wire("CONNECT", "", "heart-beat:0,100"))
		time.Sleep(time.Minute)
		paused.send("DISCONNECT", "")
		_, after, _ := strings.Cut(readSlowly(paused.conn), "\x00")
		if len(after) > 3 {
			t.Errorf("%d heart-beats were waiting", len(after)-1)
		}
	})
}

func TestWriteTimeoutCoversTheEndOfAWebSocketMessage(t *testing.T) {
	port := rigOptions{listener: config.Listener{Protocol: config.ProtocolWebSocket, WriteTimeout: 5 * time.Second}}
	inBubble(t, port, func(t *testing.T, r *rig) {
		conn := r.dial()
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
			"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
		go func() { // reads until the body's last byte, and leaves what ends the message
			var read []byte
			for !bytes.HasSuffix(read, []byte("the end")) {
				next := make([]byte, 1)
				if _, err := conn.Read(next); err != nil {
					return
				}
				read = append(read, next[0])
			}
		}()
		frames := wire("CONNECT", "") + wire("SUBSCRIBE", "", "destination:q", "ack:client")
		const finalText, masked = 0x81, 0x80
		_, _ = conn.Write(append([]byte{finalText, masked | byte(len(frames)), 0, 0, 0, 0}, frames...))

		other, _, err := r.dialWebSocket("")
		check(t, err)
		defer func() { _ = other.CloseNow() }()
		other.SetReadLimit(-1)
		synctest.Wait()
		frames = wire("CONNECT", "") + wire("SEND", strings.Repeat("x", 200<<10)+"the end", "destination:q") + wire("SUBSCRIBE", "", "destination:q")
		check(t, other.Write(t.Context(), websocket.MessageText, []byte(frames)))
		time.AfterFunc(readTimeout, func() { _ = other.CloseNow() })
		for _, want := range []string{"CONNECTED", "redelivered:true"} {
			if _, data, err := other.Read(t.Context()); !bytes.Contains(data, []byte(want)) {
				t.Fatalf("got %.100q, %v; want %q", data, err, want)
			}
		}
	})
}
