package broker_test

import (
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestSocketLostDuringTheReplayCostsNoRollback(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		const id = "ID:failover"
		tx := openwire.LocalTransactionID{ConnectionID: id, Value: 1}
		numbered := func(n int32) openwire.Header { return openwire.Header{CommandID: n} }
		connect := func(again bool) *peer {
			p := &peer{r: l.r, deferred: l.r.NewDeferred(), id: id, outbox: broker.NewOutbox(func() {}, func(error) {})}
			info := &openwire.ConnectionInfo{ConnectionID: id, ClientID: id, FaultTolerant: true, FailoverReconnect: again}
			var err error
			p.Connection, err = l.r.Connect(p.deferred, broker.ConnectOptions{Info: info, Outbox: p.outbox})
			p.must(err)
			return p
		}
		begin := func(p *peer) {
			p.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 1})
			p.NoteCommand(&openwire.TransactionInfo{Header: numbered(1), TransactionID: tx})
			p.must(p.Begin(tx))
			m := p.message(openwire.Queue("out"), nil)
			m.Header, m.TransactionID = numbered(2), tx
			p.NoteCommand(m)
			p.send(m)
		}
		first := connect(false)
		begin(first)
		first.NoteCommand(&openwire.FlushCommand{Header: numbered(3)}) // which is not replayed
		first.drop()
		connect(true).drop()

		last := connect(true)
		defer last.drop()
		begin(last)
		last.NoteCommand(&openwire.TransactionInfo{Header: numbered(4), TransactionID: tx, Type: openwire.TxCommitOnePhase})
		if err := last.await(func(done broker.Reply) { last.Commit(tx, true, done) }); err != nil {
			t.Error(err)
		}
	})
}
