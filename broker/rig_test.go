package broker_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/requests"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

// A rig is a broker that tests call directly, on a disk in memory or on none.
type rig struct {
	*broker.Broker
	tb      testing.TB
	opts    broker.Options
	disk    *storetest.Disk
	storage broker.Storage
	peers   []*peer
}

func newRig(tb testing.TB, opts policy.Set, disk *storetest.Disk) *rig {
	log := logrus.New()
	log.SetOutput(io.Discard)
	r := &rig{tb: tb, opts: broker.Options{Set: opts, Logger: log}, disk: disk}
	r.start()
	tb.Cleanup(r.stop)
	return r
}

func (r *rig) check(err error) {
	r.tb.Helper()
	if err != nil {
		r.tb.Fatal(err)
	}
}

func (r *rig) start() {
	var err error
	if r.disk != nil {
		opts := store.Options{Dir: "data", FS: r.disk, MemTableBytes: 256 << 10}
		r.storage.Store, err = store.Open(opts)
		r.check(err)
		r.storage.Spill, err = store.OpenScratch(opts)
		r.check(err)
	}
	r.opts.Storage = r.storage
	r.Broker, err = broker.New(r.opts)
	r.check(err)
	requests.Serve(r.Broker, requests.Options{Statistics: true})
	r.check(r.Start())
}

func (r *rig) stop() {
	for _, p := range r.peers {
		p.drop()
	}
	r.check(r.Close())
	if r.disk != nil {
		r.check(errors.Join(r.storage.Spill.Close(), r.storage.Store.Close()))
	}
}

func (r *rig) queue(name string) broker.DestinationStats {
	if all := r.Destinations(openwire.Queue(name)); len(all) > 0 {
		return all[0]
	}
	return broker.DestinationStats{}
}

// A peer is one client, whose writer is the test.
type peer struct {
	*broker.Connection
	r        *rig
	deferred *broker.Deferred
	outbox   *broker.Outbox
	id       openwire.ConnectionID
	serial   int64
}

func (r *rig) connect() *peer { return r.connectAs("", func() {}) }

// connectAs takes a client id, if any, and what wakes the writer.
func (r *rig) connectAs(clientID string, wake func()) *peer {
	p := &peer{r: r, deferred: r.NewDeferred(), id: openwire.ConnectionID(fmt.Sprint("ID:peer-", len(r.peers)))}
	p.outbox = broker.NewOutbox(wake, func(error) {})
	var err error
	p.Connection, err = r.Connect(p.deferred, broker.ConnectOptions{
		Info: &openwire.ConnectionInfo{ConnectionID: p.id, ClientID: cmp.Or(clientID, string(p.id))}, Outbox: p.outbox,
	})
	r.check(err)
	r.peers = append(r.peers, p)
	return p
}

func (p *peer) next() int64 {
	p.serial++
	return p.serial
}

// must flushes the deferred work of a command that has to succeed.
func (p *peer) must(err error) {
	p.r.tb.Helper()
	p.deferred.Flush()
	p.r.check(err)
}

func (p *peer) await(start func(broker.Reply)) error {
	result := make(chan error, 1)
	start(func(_ *broker.Deferred, err error) { result <- err })
	p.deferred.Flush()
	return <-result
}

func (p *peer) message(to openwire.Destination, properties map[string]any) *openwire.Message {
	producer := openwire.ProducerID{ConnectionID: p.id, SessionID: 1, Value: 1}
	m := &openwire.Message{
		Destination: to, ProducerID: producer, Priority: 4,
		MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: p.next()},
	}
	p.r.check(m.SetProperties(properties))
	return m
}

func (p *peer) send(m *openwire.Message) {
	p.r.tb.Helper()
	p.r.check(p.await(func(done broker.Reply) { p.Send(m, done) }))
}

func (p *peer) subscribe(info openwire.ConsumerInfo) openwire.ConsumerID {
	p.r.tb.Helper()
	info.ConsumerID = openwire.ConsumerID{ConnectionID: p.id, SessionID: 1, Value: p.next()}
	_, err := p.AddConsumer(&info, nil)
	p.must(err)
	return info.ConsumerID
}

// deliveries empties the outbox.
func (p *peer) deliveries() (all []broker.Outgoing) {
	for {
		batch := p.outbox.Take(p.deferred, nil)
		if p.deferred.Flush(); len(batch) == 0 {
			return all
		}
		for _, item := range batch {
			if item.Kind == broker.Delivery || item.Kind == broker.NoMessage {
				all = append(all, item)
			}
		}
	}
}

func (p *peer) ack(consumer openwire.ConsumerID, kind openwire.AckType, m *openwire.Message, tx openwire.TransactionID) {
	p.r.tb.Helper()
	p.must(p.Ack(&openwire.MessageAck{
		ConsumerID: consumer, AckType: kind, TransactionID: tx,
		FirstMessageID: m.MessageID, LastMessageID: m.MessageID, MessageCount: 1,
	}))
}

// drop ends the connection as a broken socket does.
func (p *peer) drop() {
	p.outbox.Abort(io.EOF)
	p.Close(broker.UnknownDelivered)
	p.deferred.Flush()
}

func (r *rig) operator() broker.Operator { return r.Operator() }
