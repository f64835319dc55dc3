package amqp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	. "github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest" //nolint:revive // the frames are written in it
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/committest"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/internal/transport/transporttest"
	"github.com/amqd/amqd/openwire"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a broker with one AMQP port, whose network, disk and clock are in memory.
type rig struct {
	t        *testing.T
	broker   *broker.Broker
	disk     *committest.Slow
	listener *transporttest.Listener
	clients  int
}

// inBubble runs a test. settings are lines of YAML, and listener is more of the listener's.
func inBubble(t *testing.T, settings, listener string, test func(*rig)) {
	file := filepath.Join(t.TempDir(), "amqd.yaml")
	check(t, os.WriteFile(file, fmt.Appendf(nil, "listeners: [{protocol: amqp, address: '127.0.0.1:1', %s}]\n%s", listener, settings), 0o600))
	loaded, report := config.Load(config.Inputs{Files: []string{file}})
	check(t, report.Err())
	synctest.Test(t, func(t *testing.T) { test(newRig(t, config.WithDefaults(loaded))) })
}

func newRig(t *testing.T, c config.Config) *rig {
	log := logrus.New()
	log.SetOutput(io.Discard)
	r := &rig{t: t, listener: transporttest.Loopback(1)}
	opts := broker.Options{Set: config.Policies(c), Logger: log}
	var err error
	if !c.Memory {
		opts.Storage.Store, err = store.Open(store.Options{Dir: "data", FS: storetest.NewDisk(), MemTableBytes: 4 << 20})
		check(t, err)
		r.disk = &committest.Slow{Store: opts.Storage.Store}
		opts.Storage.Committer = r.disk
		t.Cleanup(func() { check(t, r.disk.Close()) })
	}
	r.broker, err = broker.New(opts)
	check(t, err)
	check(t, r.broker.Start())
	realm, err := auth.NewRealm(c.Security, log)
	check(t, err)
	server := &frontend.Server{Broker: r.broker, Realm: realm, Logger: log, Protocols: []frontend.Protocol{Protocol("test", "1")}}
	port := transport.NewPort(r.listener, config.Endpoints(c)[0], nil, new(transport.Quota), log)
	ctx, stop := context.WithCancel(context.Background())
	var served sync.WaitGroup
	served.Go(func() { server.Serve(ctx, port) })
	t.Cleanup(func() {
		stop()
		served.Wait()
		check(t, r.broker.Close())
	})
	return r
}

func (r *rig) queue(name string) broker.DestinationStats {
	synctest.Wait()
	return r.broker.Destinations(openwire.Queue(name))[0]
}

// A peer is a client that reads all the time, and keeps what it hears as text.
type peer struct {
	t     *testing.T
	conn  net.Conn
	heard chan string

	nextID int // of its deliveries on channel 0
}

func (r *rig) dial() *peer {
	p := &peer{t: r.t, conn: r.listener.Dial(), heard: make(chan string, 1<<12)}
	r.t.Cleanup(func() { _ = p.conn.Close() })
	go p.listen()
	return p
}

func (p *peer) listen() {
	reader := wire.NewReader(p.conn)
	header, err := reader.Header()
	for expectsHeader := false; err == nil; {
		if header != "" {
			p.heard <- fmt.Sprintf("%q", header)
		}
		if header = ""; expectsHeader {
			header, err = reader.Header()
			expectsHeader = false
			continue
		}
		var f *wire.Frame
		if f, err = reader.Frame(); err == nil {
			expectsHeader = f.Descriptor == wire.SASLOutcome
			p.heard <- describe(f)
		}
	}
	if errors.Is(err, io.EOF) {
		p.heard <- "hangs up"
	}
}

// describe prints a frame. Of a flow it leaves out the session's fields, and of a part of a message all but the size.
func describe(f *wire.Frame) string {
	if f.Descriptor == wire.Unknown {
		return "empty"
	}
	var fields []string
	for range 14 {
		fields = append(fields, Text(f.Any()))
	}
	if f.Descriptor == wire.Flow {
		fields = fields[4:]
	}
	if f.Descriptor == wire.Transfer {
		message := Message(f.Payload)
		if fields[5] == "true" || len(message) > 300 || strings.Contains(message, "malformed") {
			message = fmt.Sprintf("%d bytes", len(f.Payload))
		}
		fields = []string{fields[0], fields[1], message}
	}
	return strings.TrimRight(Name(f.Descriptor)+" "+strings.Join(fields, " "), "- ")
}

// write does not wait for more than the broker reads.
func (p *peer) write(frames ...[]byte) {
	go func() { _, _ = p.conn.Write(slices.Concat(frames...)) }()
	synctest.Wait()
}

func (p *peer) say(performative wire.Descriptor, fields ...any) {
	p.write(Frame(0, nil, performative, fields...))
}

// hears checks all that has come since the last call. In what it wants, a * stands for any text.
func (p *peer) hears(want ...string) {
	p.t.Helper()
	got := p.take()
	if !slices.EqualFunc(got, want, matches) {
		p.t.Fatalf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func (p *peer) take() (got []string) {
	synctest.Wait()
	for len(p.heard) > 0 {
		got = append(got, <-p.heard)
	}
	return got
}

func matches(text, pattern string) bool {
	before, after, hasStar := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, before)
	for i := 0; ok && hasStar && i <= len(text); i++ {
		if matches(text[i:], after) {
			return true
		}
	}
	return ok && !hasStar && text == ""
}

const (
	sender   = false
	receiver = true
	wideOpen = 1 << 30
)

func (r *rig) connect() *peer { return r.connectWith(wire.MaxFrameSize, wideOpen) }

// connectWith opens a connection, and a session on channel 0.
func (r *rig) connectWith(frameSize any, window int) *peer {
	p := r.dial()
	r.clients++
	p.write([]byte(wire.AMQPHeader), Frame(0, nil, wire.Open, fmt.Sprint("client-", r.clients), nil, frameSize), Frame(0, nil, wire.Begin, nil, 0, window, wideOpen))
	p.hears(`"AMQP*`, "open test *", "begin *")
	return p
}

func (p *peer) produce(handle int, address string) *peer {
	p.t.Helper()
	p.say(wire.Attach, "out", handle, sender, nil, nil, nil, Fields(wire.Target, address), nil, nil, 0)
	p.hears("attach *target["+address+" *", "flow *")
	return p
}

func (p *peer) consume(handle int, source wire.Value, credit int) *peer {
	p.t.Helper()
	p.say(wire.Attach, "in", handle, receiver, nil, nil, source)
	p.hears("attach in * source[*")
	p.grant(handle, 0, credit, false)
	return p
}

func source(address string) wire.Value { return Fields(wire.Source, address) }

func flowFrame(handle, count, credit int, more ...any) []byte {
	return Frame(0, nil, wire.Flow, append([]any{0, wideOpen, 0, wideOpen, handle, count, credit, nil}, more...)...)
}

func (p *peer) grant(handle, count, credit int, drain bool) {
	p.write(flowFrame(handle, count, credit, drain))
}

func text(body string) []byte { return Describe(wire.AMQPValue, body) }

func durable(body string) []byte { return slices.Concat(Fields(wire.Header, true), text(body)) }

// transferFrame begins a delivery. more are its fields from settled on.
func (p *peer) transferFrame(handle int, payload []byte, more ...any) []byte {
	p.nextID++
	return Frame(0, payload, wire.Transfer, append([]any{handle, p.nextID - 1, []byte{1}, 0}, more...)...)
}

func (p *peer) send(handle int, payload []byte, more ...any) {
	p.write(p.transferFrame(handle, payload, more...))
}

// sendInParts sends a message of any size.
func (p *peer) sendInParts(handle int, payload []byte) {
	frames := [][]byte{p.transferFrame(handle, nil, false, true)}
	for part := range slices.Chunk(payload, 100<<10) {
		frames = append(frames, partFrame(handle, part, true))
	}
	p.write(append(frames, partFrame(handle, nil, false))...)
}

func partFrame(handle int, part []byte, more bool) []byte {
	return Frame(0, part, wire.Transfer, handle, nil, nil, nil, nil, more)
}

func (p *peer) settle(first, last int, state wire.Value) {
	p.say(wire.Disposition, receiver, first, last, true, state)
}

// fill sends texts from a connection of its own.
func (r *rig) fill(address string, texts ...string) {
	p := r.connect().produce(0, address)
	for _, body := range texts {
		p.sendInParts(0, text(body))
		p.hears("disposition * accepted[]")
	}
}
