package loadtest

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
)

// A fakeSTOMPBroker passes each message to its one subscriber, but the third as thirdTo says.
type fakeSTOMPBroker struct {
	thirdTo []string // the commands that it becomes
	acks    atomic.Int64

	mu         sync.Mutex
	sent       int
	subscriber net.Conn
}

func (b *fakeSTOMPBroker) serve(socket net.Conn) {
	defer socket.Close()
	reader := frame.NewReader(socket)
	for f, err := reader.Read(); err == nil; f, err = reader.Read() {
		if f.Command == "ACK" {
			b.acks.Add(1)
		} else {
			b.handle(socket, f)
		}
	}
}

func (b *fakeSTOMPBroker) handle(socket net.Conn, f *frame.Frame) {
	b.mu.Lock()
	defer b.mu.Unlock()
	commands := []string{"RECEIPT"}
	switch f.Command {
	case "SUBSCRIBE":
		b.subscriber = socket
	case "SEND":
		socket, commands = b.subscriber, []string{"MESSAGE"}
		if b.sent++; b.sent == 3 {
			commands = b.thirdTo
		}
	}
	for _, command := range commands {
		var out frame.Builder
		out.Begin(command)
		out.Header("message", "it is the third")
		out.EndBytes(f.Body)
		_, _ = socket.Write(out.Bytes)
	}
}

func runSTOMP(t *testing.T, b *fakeSTOMPBroker) (Report, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go b.serve(socket)
		}
	}()
	// Progress runs on the goroutine that keeps the time, so a slow machine gets as long as it needs.
	untilThird := func(p Progress) {
		for began := time.Now(); p.Phase == Measuring && b.acks.Load() < 3 && time.Since(began) < 5*time.Second; {
			time.Sleep(time.Millisecond)
		}
	}
	return Run(t.Context(), Options{Workload: "stomp", Brokers: []string{listener.Addr().String()}, Size: 64, Duration: 50 * time.Millisecond, Progress: untilThird})
}

func TestSTOMPMessagesAreAcknowledgedAndChecked(t *testing.T) {
	b := &fakeSTOMPBroker{thirdTo: []string{"MESSAGE", "MESSAGE"}}
	report, err := runSTOMP(t, b)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil || report.Faults != (Faults{Duplicated: 1}) || b.acks.Load() < int64(b.sent) {
		t.Errorf("got %v, %v, and %d acks for %d messages; want one duplicate", report.Faults, err, b.acks.Load(), b.sent)
	}
}

func TestSTOMPErrorEndsTheRun(t *testing.T) {
	if _, err := runSTOMP(t, &fakeSTOMPBroker{thirdTo: []string{"MESSAGE", "ERROR"}}); err == nil || !strings.Contains(err.Error(), "it is the third") {
		t.Errorf("got %v", err)
	}
}
