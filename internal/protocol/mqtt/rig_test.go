package mqtt_test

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
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/advisory"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/mqtt"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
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

// A rig is a broker with an MQTT port, whose network, disk and clock are in memory.
type rig struct {
	t        *testing.T
	settings config.Config
	disk     *storetest.Disk
	commits  *committer
	broker   *broker.Broker
	realm    *auth.Realm
	listener *transporttest.Listener
	log      *logtest.Hook
	stop     func()
}

// A committer can hold commits back, and be a group with a node of the first release.
type committer struct {
	committest.Slow
	isMixed bool
}

func (c *committer) Writable() store.Format {
	if c.isMixed {
		return store.FormatFirst
	}
	return store.LatestFormat
}

func load(t *testing.T, settings, listener string) config.Config {
	file := filepath.Join(t.TempDir(), "amqd.yaml")
	yaml := fmt.Sprintf("listeners: [{protocol: mqtt, address: '127.0.0.1:1', %s}]\n%s", listener, settings)
	check(t, os.WriteFile(file, []byte(yaml), 0o600))
	loaded, report := config.Load(config.Inputs{Files: []string{file}})
	check(t, report.Err())
	return config.WithDefaults(loaded)
}

// run runs a test on a rig. settings are lines of YAML, and listener is more of the listener's.
func run(t *testing.T, settings, listener string, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, settings: load(t, settings, listener), disk: storetest.NewDisk()}
		r.start()
		defer func() { r.stop() }()
		test(r)
	})
}

func (r *rig) start() {
	t, c := r.t, r.settings
	var logger *logrus.Logger
	logger, r.log = logtest.NewNullLogger()
	data, err := store.Open(store.Options{Dir: "data", FS: r.disk, MemTableBytes: 1 << 20})
	check(t, err)
	r.commits = &committer{Slow: committest.Slow{Store: data}}
	r.broker, err = broker.New(broker.Options{Set: config.Policies(c), Logger: logger, Storage: broker.Storage{Store: data, Committer: r.commits}})
	check(t, err)
	advisory.New(r.broker, advisory.Options{})
	check(t, r.broker.Start())
	r.realm, err = auth.NewRealm(c.Security, logger)
	check(t, err)
	server := &frontend.Server{Broker: r.broker, Realm: r.realm, Logger: logger, Protocols: []frontend.Protocol{mqtt.Protocol(r.broker, logger)}}
	r.listener = transporttest.Loopback(1)
	port := transport.NewPort(r.listener, config.Endpoints(c)[0], nil, transport.NewQuota(0, "limits.connections"), logger)
	ctx, cancel := context.WithCancel(context.Background())
	var served sync.WaitGroup
	served.Go(func() { server.Serve(ctx, port) })
	r.stop = func() {
		r.commits.Release(nil)
		r.broker.StopDispatch()
		cancel()
		served.Wait()
		check(t, errors.Join(r.broker.Close(), data.Close()))
	}
}

// crash starts the broker again on what it has synced.
func (r *rig) crash() {
	synctest.Wait()
	synced := r.disk.LosePower(0)
	r.stop()
	r.disk = synced
	r.start()
}

// settle lets the writes that nobody waits for reach the disk.
func settle() {
	time.Sleep(50 * time.Millisecond)
	synctest.Wait()
}

func (r *rig) wantLogged(want string) {
	r.t.Helper()
	settle()
	var all strings.Builder
	for _, entry := range r.log.AllEntries() {
		fmt.Fprintln(&all, entry.Message, entry.Data)
	}
	if !strings.Contains(all.String(), want) {
		r.t.Errorf("the log lacks %q:\n%s", want, &all)
	}
}

// wantNothingStored requires that no session or subscription is left, after a crash either.
func (r *rig) wantNothingStored() {
	r.t.Helper()
	settle()
	state, err := r.commits.Recover()
	check(r.t, err)
	for _, q := range state.Queues {
		if q.Kind == store.KindSubscription || slices.Max(q.Counts[:]) > 0 {
			r.t.Errorf("the store still has %+v", q)
		}
	}
	if clients := r.broker.ClientsWithRecords(); len(clients) > 0 {
		r.t.Errorf("%q still have records", clients)
	}
}

// A client reads all that comes, and answers nothing by itself.
type client struct {
	t       *testing.T
	socket  net.Conn
	version packet.Version
	packets chan packet.Packet // closed at the end of the stream
	connack packet.Packet
	lastID  uint16
}

// An option changes a CONNECT.
type option func(*packet.Packet)

func v311(p *packet.Packet) { p.Login.Version = packet.V311 }

// stored resumes a session, or begins one that never expires.
func stored(p *packet.Packet) { expiring(1<<32 - 1)(p) }

func expiring(seconds uint32) option {
	return func(p *packet.Packet) {
		p.Login.CleanStart, p.Properties.SessionExpiry = false, packet.Seconds{Value: seconds, Set: true}
	}
}

func as(user string) option {
	return func(p *packet.Packet) { p.Login.User, p.Login.Password = user, "secret" }
}

func withWill(topic string, delay uint32) option {
	return func(p *packet.Packet) {
		p.Login.Will = &packet.Packet{Topic: topic, Payload: []byte("gone"), QoS: 1}
		p.Login.Will.Properties.WillDelay = packet.Seconds{Value: delay, Set: true}
	}
}

func window(n uint16) option { return func(p *packet.Packet) { p.Properties.ReceiveMaximum = n } }

// dial sends a CONNECT, of version 5 and for a clean session unless the options say otherwise.
func (r *rig) dial(id string, options ...option) *client {
	p := packet.Packet{Type: packet.Connect, Login: &packet.Login{Version: packet.V5, CleanStart: true, ClientID: id}}
	for _, change := range options {
		change(&p)
	}
	c := &client{t: r.t, socket: r.listener.Dial(), version: p.Login.Version, packets: make(chan packet.Packet, 4096)}
	go c.read()
	c.write(p)
	return c
}

func (r *rig) connect(id string, options ...option) *client {
	r.t.Helper()
	c := r.dial(id, options...)
	c.connack = c.want(packet.Connack, packet.Success)
	return c
}

func (c *client) read() {
	defer close(c.packets)
	defer c.socket.Close()
	reader := packet.NewReader(c.socket)
	reader.Version = min(c.version, packet.V5)
	for {
		p, err := reader.Read()
		if fault, ok := errors.AsType[*packet.Error](err); ok {
			c.t.Errorf("the broker wrote a bad packet: %v", fault)
		}
		if err != nil {
			return
		}
		kept := *p
		kept.Payload = bytes.Clone(p.Payload)
		c.packets <- kept
	}
}

func (c *client) write(packets ...packet.Packet) {
	var data []byte
	for _, p := range packets {
		data = p.Append(data, c.version)
	}
	_, _ = c.socket.Write(data) // the next read shows if the broker has hung up
}

func (c *client) want(kind packet.Type, reason packet.Reason) packet.Packet {
	c.t.Helper()
	select {
	case p, open := <-c.packets:
		if !open || p.Type != kind || p.Reason != reason {
			c.t.Fatalf("got %v %+v (open: %v), want a %v with the reason %#x", p.Type, p, open, kind, reason)
		}
		return p
	case <-time.After(time.Second):
		c.t.Fatalf("no %v came", kind)
		return packet.Packet{}
	}
}

func (c *client) wantNothing() {
	c.t.Helper()
	settle()
	select {
	case p, open := <-c.packets:
		c.t.Fatalf("got %v %+v (open: %v), want nothing", p.Type, p, open)
	default:
	}
}

func (c *client) wantEnd() {
	c.t.Helper()
	select {
	case p, open := <-c.packets:
		if open {
			c.t.Fatalf("got %v %+v, want the end", p.Type, p)
		}
	case <-time.After(5 * time.Second):
		c.t.Fatal("the connection is still open")
	}
}

// drop hangs up without a DISCONNECT.
func (c *client) drop() {
	_ = c.socket.Close()
	settle()
}

func (c *client) leave() {
	c.t.Helper()
	c.write(packet.Packet{Type: packet.Disconnect})
	c.wantEnd()
}

func (c *client) nextID() uint16 {
	c.lastID++
	return c.lastID
}

func (c *client) trySubscribe(filter string, options packet.Options) packet.Reason {
	c.t.Helper()
	c.write(packet.Packet{Type: packet.Subscribe, ID: c.nextID(), Filters: []packet.Filter{{Text: filter, Options: options}}})
	return c.want(packet.Suback, packet.Success).Reasons[0]
}

func (c *client) subscribe(filter string, options packet.Options) *client {
	c.t.Helper()
	if got := c.trySubscribe(filter, options); got != packet.Reason(options.QoS()) {
		c.t.Fatalf("%s is granted %#x", filter, got)
	}
	return c
}

func (c *client) unsubscribe(filter string) []packet.Reason {
	c.t.Helper()
	c.write(packet.Packet{Type: packet.Unsubscribe, ID: c.nextID(), Filters: []packet.Filter{{Text: filter}}})
	return c.want(packet.Unsuback, packet.Success).Reasons
}

func (c *client) message(topic, payload string, qos uint8) packet.Packet {
	return packet.Packet{Type: packet.Publish, ID: c.nextID(), Topic: topic, Payload: []byte(payload), QoS: qos}
}

// send publishes p, and sees its exchange through.
func (c *client) send(p packet.Packet) {
	c.t.Helper()
	c.write(p)
	switch p.QoS {
	case 0:
		synctest.Wait()
	case 1:
		c.want(packet.Puback, packet.Success)
	default:
		c.want(packet.Pubrec, packet.Success)
		c.answer(packet.Pubrel, p.ID)
		c.want(packet.Pubcomp, packet.Success)
	}
}

func (c *client) publish(topic, payload string, qos uint8) {
	c.t.Helper()
	c.send(c.message(topic, payload, qos))
}

func (c *client) retain(topic, payload string, qos uint8) {
	c.t.Helper()
	p := c.message(topic, payload, qos)
	p.Retain = true
	c.send(p)
}

func (c *client) answer(kind packet.Type, id uint16) { c.write(packet.Packet{Type: kind, ID: id}) }

// receive requires a message, given as "topic payload QoS" and then "retained" or "dup" if it is.
func (c *client) receive(want string) packet.Packet {
	c.t.Helper()
	p := c.want(packet.Publish, packet.Success)
	got := fmt.Sprintf("%s %s %d", p.Topic, p.Payload, p.QoS)
	if p.Retain {
		got += " retained"
	}
	if p.Dup {
		got += " dup"
	}
	if got != want {
		c.t.Fatalf("got %.200q, want %.200q", got, want)
	}
	return p
}

// consume is receive that sees the exchange through.
func (c *client) consume(want string) packet.Packet {
	c.t.Helper()
	p := c.receive(want)
	switch p.QoS {
	case 1:
		c.answer(packet.Puback, p.ID)
	case 2:
		c.answer(packet.Pubrec, p.ID)
		c.want(packet.Pubrel, packet.Success)
		c.answer(packet.Pubcomp, p.ID)
	}
	return p
}

// A jms is a client of another protocol, which calls the broker directly.
type jms struct {
	t      *testing.T
	conn   *broker.Connection
	work   *broker.Deferred
	outbox *broker.Outbox
	serial int64
}

func (r *rig) jms() *jms {
	j := &jms{t: r.t, work: r.broker.NewDeferred(), outbox: broker.NewOutbox(func() {}, func(error) {})}
	var err error
	j.conn, err = r.broker.Connect(j.work, broker.ConnectOptions{Info: &openwire.ConnectionInfo{ConnectionID: "jms", ClientID: "jms"}, Outbox: j.outbox})
	check(r.t, err)
	return j
}

func (j *jms) send(m *openwire.Message) {
	j.serial++
	m.ProducerID.ConnectionID = "jms"
	m.MessageID = openwire.MessageID{ProducerID: m.ProducerID, ProducerSequenceID: j.serial}
	j.conn.Send(m, func(_ *broker.Deferred, err error) {
		if err != nil {
			j.t.Error(err)
		}
	})
	j.work.Flush()
	settle()
}

func (j *jms) subscribe(to openwire.Destination, selector string) *jms {
	j.serial++
	id := openwire.ConsumerID{ConnectionID: "jms", Value: j.serial}
	_, err := j.conn.AddConsumer(&openwire.ConsumerInfo{ConsumerID: id, Destination: to, Selector: selector, PrefetchSize: 1000}, nil)
	check(j.t, err)
	j.work.Flush()
	return j
}

func (j *jms) received(count int) (messages []*openwire.Message) {
	j.t.Helper()
	settle()
	for _, item := range j.outbox.Take(j.work, nil) {
		messages = append(messages, item.Message)
	}
	if len(messages) != count {
		j.t.Fatalf("JMS got %d messages, want %d", len(messages), count)
	}
	return messages
}
