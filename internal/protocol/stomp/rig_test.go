package stomp

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/advisory"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/internal/transport/transporttest"
	"github.com/amqd/amqd/openwire"
)

const (
	readTimeout = 20 * time.Second       // for what must come
	quietTime   = 300 * time.Millisecond // for what must not
)

// A rig is a broker with one port, which clients reach in memory.
type rig struct {
	Broker   *broker.Broker
	t        testing.TB
	listener *transporttest.Listener
	stop     func()
	work     sync.WaitGroup
}

type rigOptions struct {
	listener config.Listener
	security config.Security
	storage  broker.Storage
	limits   policy.Limits
}

// inBubble runs a test on a fake clock.
func inBubble(t *testing.T, opts rigOptions, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, opts)) })
}

func newRig(t testing.TB, opts rigOptions) *rig {
	log := logrus.New()
	log.SetOutput(io.Discard)
	b, err := broker.New(broker.Options{Logger: log, Set: policy.Set{Rules: rules(), Limits: opts.limits}, Storage: opts.storage})
	check(t, err)
	advisory.New(b, advisory.Options{URL: func() string { return "tcp://here" }})
	check(t, b.Start())
	realm, err := auth.NewRealm(opts.security, log)
	check(t, err)

	if opts.listener.Address = "127.0.0.1:0"; opts.listener.Protocol == "" {
		opts.listener.Protocol = config.ProtocolSTOMP
	}
	endpoint := config.Endpoints(config.Config{Listeners: []config.Listener{opts.listener}})[0]
	r := &rig{t: t, Broker: b, listener: transporttest.Loopback(61613)}
	server := &frontend.Server{Broker: b, Realm: realm, Logger: log, Protocols: []frontend.Protocol{Protocol("test")}}
	port := transport.NewPort(r.listener, endpoint, nil, new(transport.Quota), log)
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	r.work.Go(func() { server.Serve(ctx, port) })
	t.Cleanup(func() {
		r.stop()
		r.work.Wait()
		check(t, b.Close())
	})
	return r
}

// rules are those of the interop tests' shared.xml that the scenarios rely on.
func rules() []policy.Rule {
	rule := func(pattern openwire.Destination, adjust func(*policy.Policy)) policy.Rule {
		chosen := policy.Default()
		adjust(&chosen)
		return policy.Rule{Pattern: pattern, Policy: chosen}
	}
	return []policy.Rule{
		rule(openwire.Queue("individual.>"), func(p *policy.Policy) { p.DeadLetter.Strategy = policy.DeadLetterIndividual }),
		rule(openwire.Queue("prefetch3.>"), func(p *policy.Policy) { p.Prefetch.Queue = new(3) }),
		rule(openwire.Queue("hard.>"), func(p *policy.Policy) { p.MemoryLimit, p.Spill = 256<<10, false }),
		rule(openwire.Queue("retried.>"), func(p *policy.Policy) {
			p.Redelivery = &policy.Redelivery{MaxRedeliveries: 2, InitialDelay: time.Second, Multiplier: 2}
		}),
		rule(openwire.Queue("killSlow.>"), func(p *policy.Policy) {
			p.SlowRate = &policy.SlowRate{Threshold: 2, CheckPeriod: 2 * time.Second, Kill: true}
		}),
		rule(openwire.Queue("watched.>"), func(p *policy.Policy) { p.Advisories.Consumed = true }),
		rule(openwire.Topic("lastImage.>"), func(p *policy.Policy) { p.Retain.Count = 1 }),
		rule(openwire.Topic("flagged.>"), func(p *policy.Policy) { p.Advisories.SlowConsumer = true }),
		rule(openwire.Topic("abortSlow.>"), func(p *policy.Policy) {
			p.AbortSlow = &policy.AbortSlow{CheckPeriod: 250 * time.Millisecond, MaxDuration: 500 * time.Millisecond}
		}),
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dial returns a connection that buffers nothing.
func (r *rig) dial() net.Conn {
	near := r.listener.Dial()
	r.t.Cleanup(func() { near.Close() })
	return near
}

func (r *rig) connect(headers ...string) *peer {
	p := newPeer(r.t, r.dial())
	p.login(headers...)
	return p
}

func (r *rig) depth(queue string) int64 {
	synctest.Wait()
	return r.Broker.Destinations(openwire.Queue(queue))[0].Size
}

// A peer is a client that sees headers as they are on the wire, escapes and all.
type peer struct {
	t      testing.TB
	conn   net.Conn
	frames chan *frame.Frame // closed with the connection
}

func newPeer(t testing.TB, conn net.Conn) *peer {
	p := &peer{t: t, conn: conn, frames: make(chan *frame.Frame, 1000)}
	go func() {
		defer close(p.frames)
		reader := frame.NewReader(conn)
		reader.Version = frame.V10
		for f, err := reader.Read(); err == nil; f, err = reader.Read() {
			p.frames <- &frame.Frame{Command: f.Command, Headers: append([]frame.Header{}, f.Headers...), Body: append([]byte{}, f.Body...)}
		}
	}()
	return p
}

func wire(command, body string, headers ...string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

// write ignores errors: a test finds a closed connection by reading.
func (p *peer) write(text string) { _, _ = io.WriteString(p.conn, text) }

func (p *peer) send(command, body string, headers ...string) {
	p.write(wire(command, body, headers...))
}

func (p *peer) login(headers ...string) {
	p.t.Helper()
	p.send("CONNECT", "", append(headers, "accept-version:1.2")...)
	p.expect("CONNECTED")
}

// next returns nil once the connection is closed.
func (p *peer) next(within time.Duration) (f *frame.Frame, came bool) {
	select {
	case f := <-p.frames:
		return f, true
	case <-time.After(within):
		return nil, false
	}
}

func (p *peer) expect(command string) *frame.Frame {
	p.t.Helper()
	f, came := p.next(readTimeout)
	if f == nil || f.Command != command {
		p.t.Fatalf("got %q (closed: %t), want %s", f, came && f == nil, command)
	}
	return f
}

func (p *peer) expectError(text string) {
	p.t.Helper()
	if f := p.expect("ERROR"); !strings.Contains(string(f.Body), text) {
		p.t.Fatalf("the error is %q, want one with %q", f.Body, text)
	}
}

func (p *peer) expectQuiet() {
	p.t.Helper()
	if f, came := p.next(quietTime); came {
		p.t.Fatalf("got %q (nil is a close), want nothing", f)
	}
}

func (p *peer) expectClosed() {
	p.t.Helper()
	if f, came := p.next(readTimeout); f != nil || !came {
		p.t.Fatalf("got %q, want the connection closed", f)
	}
}
