package broker_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// A crashWorkload is a client that does a bit of everything, several commands
// at a time, and notes each state that the broker's store should pass through.
type crashWorkload struct {
	crashModel
	*crashClient
	random    *rand.Rand
	numbers   int
	states    []crashModel
	delivered map[crashCopy]bool
	sent      []crashSent // outside transactions, and stored

	consumers map[string]*crashConsumer
	open      [2]*crashTransaction // a local one and an XA branch
	prepared  map[openwire.XATransactionID]*crashTransaction

	mu        sync.Mutex
	confirmed int // index of the last state that must survive
}

type crashSent struct {
	message openwire.Message
	state   int
}

type crashConsumer struct {
	id      openwire.ConsumerID
	holder  string
	unacked []*openwire.Message
}

type crashTransaction struct {
	id    openwire.TransactionID
	sends []*openwire.Message
	acks  []crashAck
}

type crashAck struct {
	by      *crashConsumer
	message *openwire.Message
}

func newCrashWorkload(seed uint64) *crashWorkload {
	return &crashWorkload{
		crashModel: newCrashModel(), states: []crashModel{newCrashModel()}, random: rand.New(rand.NewPCG(seed, 2)),
		delivered: map[crashCopy]bool{}, prepared: map[openwire.XATransactionID]*crashTransaction{},
	}
}

// live plays one life of the broker, until its rounds are over or it fails.
func (w *crashWorkload) live(r *crashRig, rounds int) {
	w.crashClient, w.consumers, w.open = r.client("ann"), map[string]*crashConsumer{}, [2]*crashTransaction{}
	commands := []func(){
		w.sendAlone, w.sendAlone, w.sendAlone, w.repeat, w.ackAlone, w.ackAlone, w.poison, w.comeOrGo, w.resubscribe,
		w.sendWithin, w.sendWithin, w.ackWithin, w.ackWithin, w.endLocal, w.endBranch, w.endBranch, w.secondPhase,
	}
	for _, holder := range []string{crashBusy, "all", "eu"} {
		w.attach(holder)
	}
	for ; rounds > 0 && r.Err() == nil; rounds-- {
		for range 6 {
			commands[w.random.IntN(len(commands))]()
			w.deferred.Flush()
			w.collect(w.deliveries())
		}
		time.Sleep(10 * time.Millisecond) // after which even an ack is on disk
		if rounds == 4 {
			time.Sleep(10 * time.Second) // long enough for marks to be cleared and files to be swept
		}
		synctest.Wait()
		if w.collect(w.deliveries()); r.Err() == nil {
			w.reply(len(w.states)-1)(nil, nil)
		}
	}
}

func (w *crashWorkload) collect(deliveries []broker.Outgoing) {
	for _, d := range deliveries {
		info := d.Consumer.Info()
		holder := info.SubscriptionName
		if holder == "" {
			holder = info.Destination.Name
		}
		w.delivered[crashCopy{holder, crashNumber(d.Message)}] = true
		if c := w.consumers[holder]; c != nil && c.id == info.ConsumerID {
			c.unacked = append(c.unacked, d.Message)
		}
	}
}

// note records the model's state, and returns its index, or 0 if nothing changed.
func (w *crashWorkload) note() int {
	if reflect.DeepEqual(w.crashModel, w.states[len(w.states)-1]) {
		return 0
	}
	w.states = append(w.states, w.clone())
	return len(w.states) - 1
}

// reply takes a success as the promise that a state will survive.
func (w *crashWorkload) reply(state int) broker.Reply {
	tb := w.r.tb
	return func(_ *broker.Deferred, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if err == nil {
			w.confirmed = max(w.confirmed, state)
		} else if !errors.Is(err, broker.ErrUnknownOutcome) {
			tb.Errorf("a command was refused: %v", err)
		}
	}
}

func crashPick[T any](w *crashWorkload, among ...T) T { return among[w.random.IntN(len(among))] }

func (w *crashWorkload) newMessage(tx openwire.TransactionID) *openwire.Message {
	w.numbers++
	m := w.numbered(crashPick(w, openwire.Queue(crashBusy), openwire.Queue(crashBusy), openwire.Queue(crashIdle),
		openwire.Topic("prices.eu"), openwire.Topic("prices.us")), w.numbers, tx)
	m.Priority, m.Content = crashPick[uint8](w, 0, 4, 9), crashBody(w.numbers)
	return m
}

func crashBody(n int) []byte { return slices.Repeat([]byte{byte(n)}, n%3*1000+1) }

func (w *crashWorkload) sendAlone() {
	m := w.newMessage(nil)
	w.add(w.route(m.Destination, w.numbers)...)
	state := w.note()
	if state != 0 {
		w.sent = append(w.sent, crashSent{*m, state})
	}
	w.Send(m, w.reply(state))
}

func (w *crashWorkload) repeat() {
	if len(w.sent) > 0 {
		again := crashPick(w, w.sent[len(w.sent)-1], crashPick(w, w.sent...))
		w.Send(&again.message, w.reply(again.state))
	}
}

// anyUnacked takes a message off some consumer's list.
func (w *crashWorkload) anyUnacked(holders ...string) (crashAck, bool) {
	c := w.consumers[crashPick(w, holders...)]
	if c == nil || len(c.unacked) == 0 {
		return crashAck{}, false
	}
	i := w.random.IntN(len(c.unacked))
	a := crashAck{c, c.unacked[i]}
	c.unacked = slices.Delete(c.unacked, i, i+1)
	return a, true
}

func (a crashAck) copy() crashCopy { return crashCopy{a.by.holder, crashNumber(a.message)} }

func (w *crashWorkload) ackAlone() {
	if a, ok := w.anyUnacked(crashBusy, "all", "eu"); ok {
		w.remove(a.copy())
		w.note()
		w.ack(a.by.id, openwire.AckStandard, a.message, nil)
	}
}

func (w *crashWorkload) poison() {
	if a, ok := w.anyUnacked(crashBusy); ok {
		w.remove(a.copy())
		w.add(crashCopy{crashDeadLetters, crashNumber(a.message)})
		w.note()
		w.ack(a.by.id, openwire.AckPoison, a.message, nil)
	}
}

func crashConsumerInfo(holder, selector string) openwire.ConsumerInfo {
	info := openwire.ConsumerInfo{Destination: openwire.Queue(holder), PrefetchSize: 1000}
	if topic, ok := crashTopics[holder]; ok {
		info.Destination, info.SubscriptionName, info.Selector = openwire.Topic(topic), holder, selector
	}
	return info
}

func (w *crashWorkload) attach(holder string) {
	selector, exists := w.selectors[holder]
	if !exists && holder != crashBusy {
		selector = crashPick(w, "", "", crashEven, crashOdd)
		w.selectors[holder] = selector
		w.note()
	}
	w.consumers[holder] = &crashConsumer{id: w.subscribe(crashConsumerInfo(holder, selector)), holder: holder}
}

func (w *crashWorkload) detach(holder string) {
	if c := w.consumers[holder]; c != nil {
		w.must(w.RemoveConsumer(c.id, broker.UnknownDelivered))
		delete(w.consumers, holder)
	}
}

func (w *crashWorkload) comeOrGo() {
	if holder := crashPick(w, crashBusy, "all", "eu"); w.consumers[holder] == nil {
		w.attach(holder)
	} else {
		w.detach(holder)
	}
}

// resubscribe ends a subscription, by unsubscribing or with another selector.
func (w *crashWorkload) resubscribe() {
	const name = "eu"
	old, exists := w.selectors[name]
	if !exists {
		w.attach(name)
		return
	}
	w.detach(name)
	w.unsubscribe(name)
	state := w.note()
	if old == crashEven {
		w.must(w.Unsubscribe(name))
		w.Sync(w.reply(state))
		return
	}
	w.selectors[name] = crashEven
	w.note()
	w.attach(name)
}

func (w *crashWorkload) anyTransaction() *crashTransaction {
	kind := w.random.IntN(2)
	if w.open[kind] == nil {
		w.numbers++
		ids := [...]openwire.TransactionID{openwire.LocalTransactionID{ConnectionID: w.id, Value: int64(w.numbers)}, crashXID(w.numbers)}
		w.open[kind] = &crashTransaction{id: ids[kind]}
		w.must(w.Begin(ids[kind]))
	}
	return w.open[kind]
}

func (w *crashWorkload) sendWithin() {
	tx := w.anyTransaction()
	m := w.newMessage(tx.id)
	tx.sends = append(tx.sends, new(*m))
	w.Send(m, w.reply(0))
}

func (w *crashWorkload) ackWithin() {
	if a, ok := w.anyUnacked(crashBusy, crashBusy, "all", "eu"); ok {
		tx := w.anyTransaction()
		tx.acks = append(tx.acks, a)
		w.ack(a.by.id, openwire.AckIndividual, a.message, tx.id)
	}
}

func (w *crashWorkload) work(tx *crashTransaction) (pending crashWork) {
	for _, m := range tx.sends {
		pending.sends = append(pending.sends, w.route(m.Destination, crashNumber(m))...)
	}
	for _, a := range tx.acks {
		if c := a.copy(); slices.Contains(w.holders[c.holder], c.n) { // its subscription may have gone
			pending.acks = append(pending.acks, c)
		}
	}
	return pending
}

func (w *crashWorkload) finish(tx *crashTransaction, pending crashWork, onePhase bool) {
	if w.random.IntN(3) > 0 {
		w.add(pending.sends...)
		w.remove(pending.acks...)
		w.Commit(tx.id, onePhase, w.reply(w.note()))
		return
	}
	for _, a := range tx.acks {
		a.by.unacked = append(a.by.unacked, a.message) // a client redelivers them itself
	}
	w.Rollback(tx.id, w.reply(w.note()))
}

func (w *crashWorkload) endLocal() {
	if tx := w.open[0]; tx != nil {
		w.open[0] = nil
		w.finish(tx, w.work(tx), true)
	}
}

func (w *crashWorkload) endBranch() {
	tx := w.open[1]
	if w.open[1] = nil; tx == nil {
		return
	}
	if w.End(tx.id, w.reply(0)); w.random.IntN(4) == 0 {
		w.finish(tx, w.work(tx), true)
		return
	}
	xid := tx.id.(openwire.XATransactionID)
	w.branches[xid], w.prepared[xid] = w.work(tx), tx
	w.prepare(xid, w.reply(w.note()))
}

// secondPhase leaves some branches in doubt for long.
func (w *crashWorkload) secondPhase() {
	if len(w.prepared) < 2 {
		return
	}
	xid := crashPick(w, crashSorted(slices.Collect(maps.Keys(w.prepared)))...)
	tx, pending := w.prepared[xid], w.branches[xid]
	delete(w.prepared, xid)
	delete(w.branches, xid)
	w.finish(tx, pending, false)
}
