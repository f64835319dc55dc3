package loadtest

import (
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/amqd/amqd/openwire"
)

// A fakeBroker is just enough of a broker for the workloads, and can be made to go wrong.
type fakeBroker struct {
	// tamper replaces the nth message sent, from 1, with those that it returns.
	tamper func(n int, m *openwire.Message) []*openwire.Message
	// intercept may answer a command itself, or leave it unanswered, and then returns true.
	intercept func(p *fakePeer, c openwire.Command) bool

	mu          sync.Mutex
	connections int
	sent        int
	consumers   []fakeConsumer
	stored      []*openwire.Message // those that found no consumer
	deleted     []openwire.Destination
}

type fakeConsumer struct {
	peer *fakePeer
	info *openwire.ConsumerInfo
}

type fakePeer struct {
	socket  net.Conn
	encoder *openwire.Encoder
}

// write ignores errors: the client decides when a connection ends.
func (p *fakePeer) write(c openwire.Command) {
	frame, _ := p.encoder.Append(nil, c)
	_, _ = p.socket.Write(frame)
}

func (b *fakeBroker) start(t *testing.T) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(socket)
		}
	}()
	return listener.Addr().String()
}

func (b *fakeBroker) serve(socket net.Conn) {
	defer socket.Close()
	format, reader := openwire.DefaultFormat(), openwire.NewReader(socket)
	_, _ = socket.Write(openwire.AppendHandshake(nil, openwire.NewWireFormatInfo(format, openwire.Provider{})))
	_, err := reader.Handshake()
	reader.SetFormat(format)
	peer := &fakePeer{socket, openwire.NewEncoder(format)}
	for err == nil {
		var c openwire.Command
		if c, err = reader.Read(); err == nil {
			b.handle(peer, c)
		}
	}
}

func (b *fakeBroker) handle(p *fakePeer, c openwire.Command) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.intercept != nil && b.intercept(p, c) {
		return
	}
	switch c := c.(type) {
	case *openwire.ConnectionInfo:
		b.connections++
	case *openwire.ConsumerInfo:
		if c.Browser {
			b.browse(fakeConsumer{p, c})
		} else {
			b.consumers = append(b.consumers, fakeConsumer{p, c})
		}
	case *openwire.Message:
		messages := []*openwire.Message{c}
		if b.sent++; b.tamper != nil {
			messages = b.tamper(b.sent, c)
		}
		for _, m := range messages {
			b.route(m)
		}
	case *openwire.DestinationInfo:
		b.deleted = append(b.deleted, c.Destination)
	case *openwire.ShutdownInfo:
		p.socket.Close()
	}
	if head := c.Head(); head.ResponseRequired {
		p.write(&openwire.Response{CorrelationID: head.CommandID})
	}
}

func (b *fakeBroker) route(m *openwire.Message) {
	takers := slices.DeleteFunc(slices.Clone(b.consumers), func(c fakeConsumer) bool { return c.info.Destination != m.Destination })
	switch {
	case len(takers) == 0:
		b.stored = append(b.stored, m)
	case m.Destination.IsQueue():
		takers[b.sent%len(takers)].deliver(m)
	default:
		for _, c := range takers {
			c.deliver(m)
		}
	}
}

func (b *fakeBroker) browse(c fakeConsumer) {
	property, value, _ := strings.Cut(strings.ReplaceAll(c.info.Selector, "'", ""), "=")
	for _, m := range b.stored {
		if got, _ := m.Property(property); property == "" || got == value {
			c.deliver(m)
		}
	}
	c.deliver(nil)
}

func (c fakeConsumer) deliver(m *openwire.Message) {
	c.peer.write(&openwire.MessageDispatch{ConsumerID: c.info.ConsumerID, Destination: c.info.Destination, Message: m})
}
