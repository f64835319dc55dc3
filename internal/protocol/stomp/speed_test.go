package stomp

import (
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
)

// BenchmarkFlow sends 1 KiB messages through a queue, and acknowledges each. The client's work is included.
func BenchmarkFlow(b *testing.B) {
	const batch = 100
	conn := newRig(b, rigOptions{}).dial()
	reader, acks := frame.NewReader(conn), frame.Builder{Version: frame.V12}
	sends := []byte(strings.Repeat(wire("SEND", strings.Repeat("x", 1024), "destination:/queue/q", "key:val", "content-length:1024"), batch))
	acks.Bytes = []byte(wire("CONNECT", "", "accept-version:1.2") + wire("SUBSCRIBE", "", "id:1", "destination:/queue/q", "ack:client-individual"))
	b.ReportAllocs()
	for sent := 0; sent < b.N; sent += batch {
		acks.Bytes = append(acks.Bytes, sends...)
		_, err := conn.Write(acks.Bytes)
		check(b, err)
		acks.Bytes = acks.Bytes[:0]
		for received := 0; received < batch; {
			f, err := reader.Read()
			if err != nil {
				b.Fatal(err)
			}
			if f.Command == "MESSAGE" {
				acks.Begin("ACK")
				acks.Header("id", f.Get("ack"))
				acks.EndText("")
				received++
			}
		}
	}
}
