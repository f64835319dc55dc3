package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/amqd/amqd"
)

func TestAStopHandsNoMessageToOtherSTOMPClients(t *testing.T) {
	e := embed(t, amqd.Config{Memory: true, Listen: amqd.Listen{STOMP: "127.0.0.1:0"}})
	subscribe := func(ack, await string) io.Reader {
		socket, err := net.Dial("tcp", e.Addr("stomp").String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = socket.Close() })
		_, err = fmt.Fprintf(socket, "CONNECT\n\n\x00SUBSCRIBE\ndestination:/queue/orders\nack:%s\nreceipt:r\n\n\x00", ack)
		in := bufio.NewReader(socket)
		for frame := ""; err == nil && !strings.Contains(frame, await); {
			frame, err = in.ReadString(0)
		}
		if err != nil {
			t.Fatal(err)
		}
		return in
	}
	var idle []io.Reader
	for range 10 {
		e.send("m")
	}
	subscribe("client", "MESSAGE")
	for range 30 {
		idle = append(idle, subscribe("auto", "RECEIPT"))
	}

	if err := e.Close(); err != nil {
		t.Fatal(err)
	}
	for _, in := range idle {
		if rest, err := io.ReadAll(in); err != nil || strings.Contains(string(rest), "MESSAGE") {
			t.Fatalf("an idle client read %q, %v", rest, err)
		}
	}
}
