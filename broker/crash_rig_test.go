package broker_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/requests"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

// A crashRig is a rig that outlives its disk's failures. It needs a synctest bubble.
type crashRig struct {
	rig
	log     *test.Hook
	clients int // over all of its lives, so that no message id returns
}

// hold keeps later commits from the disk until the returned function is called.
func (r *crashRig) hold() (release func()) {
	open := make(chan struct{})
	r.storage.Store.Commit(&store.Batch{}, func(error) { <-open })
	synctest.Wait()
	return func() {
		close(open)
		synctest.Wait()
	}
}

func newCrashRig(t *testing.T, opts policy.Set, disk *storetest.Disk) *crashRig {
	r := &crashRig{}
	logger, hook := test.NewNullLogger()
	r.log = hook
	r.rig = rig{tb: t, opts: broker.Options{Set: opts, Logger: logger}, disk: disk}
	t.Cleanup(func() { _ = r.shutDown() }) // tests that care stop it themselves
	return r
}

// crashTest runs a test beside a started broker.
func crashTest(t *testing.T, opts policy.Set, run func(t *testing.T, r *crashRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newCrashRig(t, opts, storetest.NewDisk())
		r.check(r.boot())
		run(t, r)
	})
}

func (r *crashRig) boot() error {
	s, err := store.Open(store.Options{Dir: "data", FS: r.disk, MemTableBytes: 64 << 10})
	if err != nil {
		return err
	}
	r.storage.Store = s
	r.opts.Storage = r.storage
	r.Broker, err = broker.New(r.opts)
	r.check(err)
	requests.Serve(r.Broker, requests.Options{Statistics: true})
	return r.Start()
}

func (r *crashRig) shutDown() error {
	if r.Broker == nil {
		return nil
	}
	for _, p := range r.peers {
		p.drop()
	}
	err := errors.Join(r.Close(), r.storage.Store.Close())
	r.Broker, r.peers = nil, nil
	return err
}

func (r *crashRig) restart() {
	r.tb.Helper()
	r.check(r.shutDown())
	r.check(r.boot())
}

// cutPower restarts the broker on what was synced.
func (r *crashRig) cutPower() {
	r.tb.Helper()
	r.disk = r.disk.LosePower(0)
	r.restart()
}

// A crashClient is a peer with a client id of its choice, which keeps what each consumer was sent.
type crashClient struct {
	*peer
	inbox map[openwire.ConsumerID][]*openwire.Message
}

func (r *crashRig) client(clientID string) *crashClient {
	return r.clientWith(openwire.ConnectionInfo{ClientID: clientID})
}

func (r *crashRig) clientWith(info openwire.ConnectionInfo) *crashClient {
	r.clients++
	p := &peer{r: &r.rig, deferred: r.NewDeferred(), id: openwire.ConnectionID(fmt.Sprint("ID:client-", r.clients))}
	p.outbox, info.ConnectionID = broker.NewOutbox(func() {}, func(error) {}), p.id
	var err error
	p.Connection, err = r.Connect(p.deferred, broker.ConnectOptions{Info: &info, Outbox: p.outbox})
	r.check(err)
	r.peers = append(r.peers, p)
	return &crashClient{p, map[openwire.ConsumerID][]*openwire.Message{}}
}

// numbered returns a persistent message with the property n.
func (c *crashClient) numbered(to openwire.Destination, n int, tx openwire.TransactionID) *openwire.Message {
	m := c.message(to, map[string]any{"n": int32(n)})
	m.Persistent, m.TransactionID = true, tx
	return m
}

func (c *crashClient) put(to openwire.Destination, tx openwire.TransactionID, numbers ...int) {
	c.r.tb.Helper()
	for _, n := range numbers {
		c.send(c.numbered(to, n, tx))
	}
}

func (c *crashClient) consume(from openwire.Destination) openwire.ConsumerID {
	return c.subscribe(openwire.ConsumerInfo{Destination: from, PrefetchSize: 1000})
}

// received returns what a consumer has been sent since it was last asked.
func (c *crashClient) received(id openwire.ConsumerID) []*openwire.Message {
	for more := true; more; {
		synctest.Wait()
		batch := c.deliveries()
		for _, d := range batch {
			to := d.Consumer.Info().ConsumerID
			c.inbox[to] = append(c.inbox[to], d.Message)
		}
		more = len(batch) > 0
	}
	defer delete(c.inbox, id)
	return c.inbox[id]
}

// want expects these numbers, and no more. A redelivered message's is negative.
func (c *crashClient) want(id openwire.ConsumerID, numbers ...int) []*openwire.Message {
	c.r.tb.Helper()
	messages := c.received(id)
	var got []int
	for _, m := range messages {
		if got = append(got, crashNumber(m)); m.RedeliveryCounter > 0 {
			got[len(got)-1] *= -1
		}
	}
	if !slices.Equal(got, numbers) {
		c.r.tb.Fatalf("received %v, want %v", got, numbers)
	}
	return messages
}

func crashNumber(m *openwire.Message) int {
	n, _ := m.Property("n")
	return int(n.(int32))
}

func (c *crashClient) prepare(xid openwire.XATransactionID, done broker.Reply) {
	c.Prepare(xid, func(work *broker.Deferred, _ bool, err error) { done(work, err) })
}

func (c *crashClient) commit(id openwire.TransactionID, onePhase bool) error {
	return c.await(func(done broker.Reply) { c.Commit(id, onePhase, done) })
}

func (c *crashClient) rollBack(id openwire.TransactionID) error {
	return c.await(func(done broker.Reply) { c.Rollback(id, done) })
}

// leave closes the connection in good order.
func (c *crashClient) leave(lastDelivered int64) {
	c.Close(lastDelivered)
	c.outbox.Abort(io.EOF)
	c.deferred.Flush()
}

func crashXID(n int) openwire.XATransactionID {
	return openwire.XATransactionID{FormatID: 7, GlobalID: fmt.Sprintf("%04d", n), BranchQualifier: "\x00\xff"}
}
