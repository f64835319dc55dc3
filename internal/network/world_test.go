package network_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/advisory"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/explain"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/network"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/requests"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/internal/transport/transporttest"
	"github.com/amqd/amqd/openwire"
)

// latency is how long each write between two brokers takes, so that a fault can find something on its way.
const latency = time.Millisecond

const stall = 5 * time.Second

// A world is brokers whose network, disks and clock are in memory. Broker x listens at x:1.
type world struct {
	t *testing.T
	// foreign has the brokers take each other for Classic.
	foreign bool

	mu      sync.Mutex
	nodes   map[string]*node
	cables  []*cable
	severed map[[2]string]bool
}

func inWorld(t *testing.T, play func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		play(&world{t: t, nodes: map[string]*node{}, severed: map[[2]string]bool{}})
	})
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// pass lets time go by, and everything that it causes happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// settle is long enough for anything that waits for no timer.
func settle() { pass(100 * latency) }

// redial is long enough for any bridge to have dialled again.
func redial() { pass(34 * time.Second) }

// A cable is one connection. from is empty if a client made it.
type cable struct {
	from, to string
	ends     [2]*cableEnd
}

type cableEnd struct {
	net.Conn
	delay   time.Duration
	foreign bool
	mute    atomic.Bool // what is written here is lost

	stalled   atomic.Bool // each write takes stall
	abandoned atomic.Bool // the far end is not to notice its Close
}

// abandon ends a connection at its dialler's end only.
func (c *cable) abandon() {
	c.ends[0].abandoned.Store(true)
	c.ends[0].mute.Store(true)
	c.ends[1].mute.Store(true)
	_ = c.ends[0].SetReadDeadline(time.Now())
}

func (e *cableEnd) Close() error {
	if e.abandoned.Swap(false) {
		return nil
	}
	return e.Conn.Close()
}

func (e *cableEnd) Write(p []byte) (int, error) {
	if e.stalled.Load() {
		time.Sleep(stall)
	}
	if time.Sleep(e.delay); e.mute.Load() {
		return len(p), nil
	}
	if e.foreign { // the first write is the handshake
		p, e.foreign = bytes.Replace(p, []byte("amqd"), []byte("java"), 1), false
	}
	return e.Conn.Write(p)
}

func pair(a, b string) [2]string { return [2]string{min(a, b), max(a, b)} }

func (w *world) dial(from, to string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.nodes[to]
	if n == nil || w.severed[pair(from, to)] || from != "" && w.nodes[from] == nil {
		return nil, syscall.ECONNREFUSED
	}
	c := &cable{from: from, to: to}
	near, far := net.Pipe()
	for i, conn := range []net.Conn{near, far} {
		if c.ends[i] = (&cableEnd{Conn: conn}); from != "" {
			c.ends[i].delay, c.ends[i].foreign = latency, w.foreign
		}
	}
	w.cables = append(w.cables, c)
	n.listener.Offer(c.ends[1])
	return c.ends[0], nil
}

func (w *world) eachCable(visit func(*cable)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.cables {
		visit(c)
	}
}

func (c *cable) cut() {
	_ = c.ends[0].Close()
	_ = c.ends[1].Close()
}

// mute loses what one broker writes to another on their present connections.
func (w *world) mute(from, to string) {
	w.eachCable(func(c *cable) {
		if i := slices.Index([]string{c.from, c.to}, from); i >= 0 && pair(c.from, c.to) == pair(from, to) {
			c.ends[i].mute.Store(true)
		}
	})
}

// sever cuts two brokers off from each other until mend.
func (w *world) sever(a, b string) {
	w.mu.Lock()
	w.severed[pair(a, b)] = true
	w.mu.Unlock()
	w.eachCable(func(c *cable) {
		if pair(c.from, c.to) == pair(a, b) {
			c.cut()
		}
	})
}

func (w *world) mend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.severed)
}

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

// A node is one broker, over all its lives.
type node struct {
	w      *world
	name   string
	config config.Config
	disk   *storetest.Disk // nil if it keeps messages in memory
	logger *logrus.Logger
	log    *logtest.Hook

	broker   *broker.Broker
	realm    *auth.Realm
	network  *network.Network
	listener *transporttest.Listener
	stop     func()
}

// start starts a broker in memory. Each of settings is a line of YAML.
func (w *world) start(name string, settings ...string) *node { return w.startOn(nil, name, settings) }

func (w *world) startOnDisk(name string, settings ...string) *node {
	return w.startOn(storetest.NewDisk(), name, settings)
}

func (w *world) startOn(disk *storetest.Disk, name string, settings []string) *node {
	file := filepath.Join(w.t.TempDir(), "amqd.yaml")
	w.check(os.WriteFile(file, []byte("name: "+name+"\n"+strings.Join(settings, "\n")), 0o600))
	c, report := config.Load(config.Inputs{Files: []string{file}})
	w.check(report.Err())
	n := &node{w: w, name: name, config: config.WithDefaults(c), disk: disk}
	n.logger, n.log = logtest.NewNullLogger()
	n.start()
	w.t.Cleanup(func() { n.stop() })
	settle()
	return n
}

// bridgeTo returns the setting for one connector with the given options.
func bridgeTo(peers string, options ...string) string {
	uris := "tcp://" + strings.ReplaceAll(peers, " ", ":1,tcp://") + ":1"
	return fmt.Sprintf("network: [{%s}]", strings.Join(append(options, fmt.Sprintf("to: 'static:(%s)'", uris)), ", "))
}

const duplex = "duplex: true"

func (n *node) start() {
	w, opts := n.w, broker.Options{Set: config.Policies(n.config)}
	opts.Logger = n.logger
	var err error
	var storage broker.Storage
	if n.disk != nil {
		storage.Store, err = store.Open(store.Options{Dir: "data", FS: n.disk, MemTableBytes: 256 << 10})
		w.check(err)
	}
	opts.Storage = storage
	n.broker, err = broker.New(opts)
	w.check(err)
	requests.Serve(n.broker, requests.Options{Statistics: n.config.Statistics})
	switches := n.config.Advisories
	advisories := advisory.New(n.broker, advisory.Options{VirtualConsumers: switches.VirtualConsumers, VirtualConsumersOnCreation: switches.VirtualConsumersOnCreation})
	w.check(n.broker.Start())
	realm, err := auth.NewRealm(n.config.Security, n.logger)
	w.check(err)
	n.realm = realm

	n.listener = transporttest.NewListener(address(n.name + ":1"))
	port := transport.NewPort(n.listener, config.Endpoints(n.config)[0], nil, new(transport.Quota), n.logger)
	var connectors []network.Connector
	for _, plan := range config.Bridges(n.config) {
		connectors = append(connectors, network.Connector{BridgePlan: plan})
	}
	n.network = network.New(network.Options{
		Broker: n.broker, Advisories: advisories, Realm: realm, Logger: n.logger, Connectors: connectors, URL: port.URL,
		Dial: func(_ context.Context, address string) (net.Conn, error) {
			return w.dial(n.name, strings.TrimSuffix(address, ":1"))
		},
	})
	w.mu.Lock()
	w.nodes[n.name] = n
	w.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	var work sync.WaitGroup
	protocols := []frontend.Protocol{protocol.Protocol(protocol.Options{Broker: n.broker, Bridges: n.network})}
	server := &frontend.Server{Broker: n.broker, Realm: realm, Logger: n.logger, Protocols: protocols}
	work.Go(func() { server.Serve(ctx, port) })
	work.Go(func() { n.network.Run(ctx) })
	n.stop = sync.OnceFunc(func() {
		n.vanish()
		cancel()
		work.Wait()
		n.unplug()
		err := n.broker.Close()
		if storage.Store != nil {
			err = errors.Join(err, storage.Store.Close())
		}
		w.check(err)
	})
}

func (n *node) vanish() {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	delete(n.w.nodes, n.name)
}

func (n *node) unplug() {
	n.w.eachCable(func(c *cable) {
		if c.from == n.name || c.to == n.name {
			c.cut()
		}
	})
}

// crash cuts the power: the broker says no more, and its disk keeps what was synced.
func (n *node) crash() {
	n.vanish()
	n.w.eachCable(func(c *cable) {
		if i := slices.Index([]string{c.from, c.to}, n.name); i >= 0 {
			c.ends[i].mute.Store(true)
		}
	})
	n.disk = n.disk.LosePower(0)
	n.unplug()
	n.stop()
}

// logged returns the log's lines that mention text, fields included.
func (n *node) logged(text string) (lines []string) {
	for _, entry := range n.log.AllEntries() {
		if line := fmt.Sprint(entry.Message, " ", entry.Data); strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (n *node) wantLogged(times int, text string) {
	n.w.t.Helper()
	if got := n.logged(text); len(got) != times {
		n.w.t.Fatalf("%s logged %q %d times, not %d, in:\n%s", n.name, text, len(got), times, strings.Join(n.logged(""), "\n"))
	}
}

func (n *node) totals() (sum network.Status) {
	for _, s := range n.network.Status() {
		sum.Forwarded += s.Forwarded
		sum.Demands += s.Demands
		sum.Unconfirmed += s.Unconfirmed
	}
	return sum
}

func (n *node) wantDemands(want int) {
	n.w.t.Helper()
	if got := n.totals().Demands; got != want {
		n.w.t.Fatalf("%s has %d subscriptions for its peers, not %d", n.name, got, want)
	}
}

func (n *node) wantForwarded(want int64) {
	n.w.t.Helper()
	if got := n.totals().Forwarded; got != want {
		n.w.t.Fatalf("%s has forwarded %d messages, not %d", n.name, got, want)
	}
}

func (n *node) facts(queue openwire.Destination) explain.Facts {
	facts, err := explain.Gather(context.Background(), n.broker.Operator(), queue)
	n.w.check(err)
	return facts
}
