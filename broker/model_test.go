package broker_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

var modelSeeds = flag.Uint64("model.seeds", 12, "how many seeds TestEveryMessageEndsInOnePlace plays")

var (
	workQueue = openwire.Queue("work")
	deadQueue = openwire.Queue("ActiveMQ.DLQ")
	colours   = []string{"red", "green", "blue"}
)

type place string

const (
	waiting  place = "waiting"
	withUser place = "with a consumer"
	consumed place = "consumed"
	dead     place = "dead-lettered"
	vanished place = "vanished" // as only a non-persistent message may
)

// A modelMessage is what the model knows of one message.
type modelMessage struct {
	number     int
	colour     string
	group      string
	priority   uint8
	persistent bool
	expiration int64
	place      place
	seen       bool // an application may have had it
	msg        *openwire.Message
}

type worker struct {
	*peer
	consumer openwire.ConsumerID
	colour   string // its selector, if any
	prefetch int
	holds    []*modelMessage
}

// A model drives a broker at random, and knows where each message must be.
type model struct {
	*rig
	t           *testing.T
	random      *rand.Rand
	prioritized bool
	producer    *peer
	workers     []*worker
	messages    []*modelMessage
	counted     broker.DestinationStats // since the last start
}

func TestEveryMessageEndsInOnePlace(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newModel(t, seed).play(250) })
		})
	}
}

func newModel(t *testing.T, seed uint64) *model {
	chosen := policy.Default()
	chosen.Prioritized = seed%2 == 1
	chosen.StrictOrder = seed%5 == 4
	if seed%3 > 0 {
		chosen.MemoryLimit = 8 << 10 // a few messages, so that most are read back from disk
	}
	opts := policy.Set{Rules: []policy.Rule{{Pattern: workQueue, Policy: chosen}}, Destinations: []openwire.Destination{workQueue}}
	m := &model{rig: newRig(t, opts, storetest.NewDisk()), t: t, random: rand.New(rand.NewPCG(seed, 1)), prioritized: chosen.Prioritized}
	m.producer = m.connect()
	return m
}

func (m *model) play(steps int) {
	actions := []func(){
		m.sendSome, m.sendSome, m.sendSome, m.sendInTransaction, m.join, m.join, m.leave, m.passTime, m.browseAndCompare,
		m.work, m.work, m.work, m.work, m.work, m.work, m.workInTransaction, m.workInTransaction,
	}
	for step := range steps {
		if step%100 == 99 {
			m.restart()
		} else {
			actions[m.random.IntN(len(actions))]()
		}
		m.settle()
	}
	m.drain()
}

func (m *model) oneIn(n int) bool { return m.random.IntN(n) == 0 }

func (m *model) in(p place) []*modelMessage {
	return slices.DeleteFunc(slices.Clone(m.messages), func(each *modelMessage) bool { return each.place != p })
}

func (m *model) newMessage() *modelMessage {
	p := &modelMessage{
		number: len(m.messages), colour: colours[m.random.IntN(len(colours))],
		priority: uint8(m.random.IntN(10)), persistent: !m.oneIn(3), place: waiting,
	}
	msg := m.producer.message(workQueue, map[string]any{"number": p.number, "colour": p.colour})
	if m.oneIn(4) {
		p.group = fmt.Sprint(p.colour, m.random.IntN(2)) // of one colour, or a selector could strand part of it
		msg.GroupID = openwire.NewString(p.group)
	}
	if m.oneIn(6) {
		p.expiration = time.Now().Add(time.Duration(1+m.random.IntN(5))*time.Hour - 30*time.Minute).UnixMilli()
	}
	msg.Priority, msg.Persistent, msg.Expiration, p.msg = p.priority, p.persistent, p.expiration, msg
	m.messages = append(m.messages, p)
	return p
}

func (m *model) sendSome() {
	for range 1 + m.random.IntN(8) {
		m.producer.send(m.newMessage().msg)
		m.counted.Enqueued++
	}
}

func (m *model) sendInTransaction() {
	tx := openwire.LocalTransactionID{ConnectionID: m.producer.id, Value: m.producer.next()}
	m.producer.must(m.producer.Begin(tx))
	before := len(m.messages)
	for range 1 + m.random.IntN(5) {
		msg := m.newMessage().msg
		msg.TransactionID = tx
		m.producer.send(msg)
	}
	if m.oneIn(3) {
		m.check(m.producer.await(func(done broker.Reply) { m.producer.Rollback(tx, done) }))
		for _, p := range m.messages[before:] {
			p.place = vanished
		}
		return
	}
	m.check(m.producer.await(func(done broker.Reply) { m.producer.Commit(tx, true, done) }))
	m.counted.Enqueued += int64(len(m.messages) - before)
}

func (m *model) join() {
	if len(m.workers) == 4 {
		return
	}
	w := &worker{peer: m.connect(), prefetch: 1 + m.random.IntN(6)}
	info := openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: int32(w.prefetch), Priority: int8(m.random.IntN(2))}
	if m.oneIn(2) {
		w.colour = colours[m.random.IntN(len(colours))]
		info.Selector = "colour = '" + w.colour + "'"
	}
	w.consumer = w.subscribe(info)
	m.workers = append(m.workers, w)
}

func (m *model) anyWorker() *worker {
	if len(m.workers) == 0 {
		return nil
	}
	return m.workers[m.random.IntN(len(m.workers))]
}

func (m *model) leave() {
	if w := m.anyWorker(); w != nil {
		m.dismiss(w, m.oneIn(2))
	}
}

func (m *model) dismiss(w *worker, abruptly bool) {
	if !abruptly {
		w.must(w.RemoveConsumer(w.consumer, broker.NoneDelivered))
	}
	w.drop()
	for _, p := range w.holds {
		p.place, p.seen = waiting, p.seen || abruptly
	}
	m.workers = slices.DeleteFunc(m.workers, func(other *worker) bool { return other == w })
	m.expire()
	time.Sleep(time.Second) // for the sweep of what came back too late
}

// work acknowledges or rejects one message, in any order.
func (m *model) work() {
	w := m.anyWorker()
	if w == nil || len(w.holds) == 0 {
		return
	}
	i := m.random.IntN(len(w.holds))
	p, kind := w.holds[i], openwire.AckIndividual
	if p.place = consumed; m.oneIn(8) {
		kind = openwire.AckPoison
		p.die()
	}
	w.ack(w.consumer, kind, p.msg, nil)
	w.holds = slices.Delete(w.holds, i, i+1)
	m.counted.Dequeued++
}

func (p *modelMessage) die() {
	if p.place = vanished; p.persistent {
		p.place = dead
	}
}

func (m *model) workInTransaction() {
	w := m.anyWorker()
	if w == nil || len(w.holds) == 0 {
		return
	}
	tx := openwire.LocalTransactionID{ConnectionID: w.id, Value: w.next()}
	w.must(w.Begin(tx))
	n := 1 + m.random.IntN(len(w.holds))
	for _, p := range w.holds[:n] {
		w.ack(w.consumer, openwire.AckStandard, p.msg, tx)
		p.seen = true
	}
	switch m.random.IntN(4) {
	case 0:
		m.check(w.await(func(done broker.Reply) { w.Rollback(tx, done) }))
	case 1:
		m.dismiss(w, m.oneIn(2))
	default:
		m.check(w.await(func(done broker.Reply) { w.Commit(tx, true, done) }))
		for _, p := range w.holds[:n] {
			p.place = consumed
		}
		w.holds = w.holds[n:]
		m.counted.Dequeued += int64(n)
	}
}

// passTime steps an hour, and messages expire near the half hour: never during another step.
func (m *model) passTime() {
	time.Sleep(time.Hour)
	m.expire()
	time.Sleep(time.Second)
}

func (m *model) expire() {
	for _, p := range m.in(waiting) {
		if p.expiration != 0 && p.expiration < time.Now().UnixMilli() {
			p.die()
			m.counted.Expired++
		}
	}
}

func (m *model) restart() {
	for len(m.workers) > 0 {
		m.dismiss(m.workers[0], true)
		m.settle()
	}
	m.stop()
	m.start()
	m.producer, m.counted = m.connect(), broker.DestinationStats{}
	for _, p := range m.in(waiting) {
		if !p.persistent {
			p.place = vanished
		}
	}
}

func (m *model) messageOf(msg *openwire.Message) *modelMessage {
	number, _ := msg.Lookup("number")
	return m.messages[number.Int()]
}

// settle waits for the broker, takes what it dispatched, and compares.
func (m *model) settle() {
	time.Sleep(20 * time.Millisecond)
	synctest.Wait()
	for _, w := range m.workers {
		for _, d := range w.deliveries() {
			m.receive(w, d.Message)
		}
	}
	m.checkNobodyStarves()
	got, want := m.queue(workQueue.Name), m.counted
	want.InFlight = int64(len(m.in(withUser)))
	want.Size = want.InFlight + int64(len(m.in(waiting)))
	if got.Size != want.Size || got.InFlight != want.InFlight || got.Enqueued != want.Enqueued || got.Dequeued != want.Dequeued ||
		got.Expired != want.Expired || got.Dispatched != want.Dispatched || got.Consumers != len(m.workers) {
		m.t.Fatalf("the counters are\n%+v, want\n%+v", got, want)
	}
	if got, want := m.queue(deadQueue.Name).Size, len(m.in(dead)); got != int64(want) {
		m.t.Fatalf("%d dead letters, want %d", got, want)
	}
}

func (m *model) receive(w *worker, msg *openwire.Message) {
	p := m.messageOf(msg)
	switch {
	case p.place != waiting:
		m.t.Fatalf("message %d was dispatched, but is %s", p.number, p.place)
	case w.colour != "" && w.colour != p.colour:
		m.t.Fatalf("a consumer of %s got message %d, which is %s", w.colour, p.number, p.colour)
	case p.seen != (msg.RedeliveryCounter > 0):
		m.t.Fatalf("message %d has the redelivery count %d; seen before: %t", p.number, msg.RedeliveryCounter, p.seen)
	case len(w.holds) == w.prefetch:
		m.t.Fatalf("message %d exceeds the prefetch of %d", p.number, w.prefetch)
	}
	for _, other := range m.workers {
		if other != w && p.group != "" && slices.ContainsFunc(other.holds, func(held *modelMessage) bool { return held.group == p.group }) {
			m.t.Fatalf("group %s is with two consumers", p.group)
		}
	}
	p.place, p.msg, w.holds = withUser, msg, append(w.holds, p)
	m.counted.Dispatched++
}

func (m *model) checkNobodyStarves() {
	for _, w := range m.workers {
		for _, p := range m.in(waiting) {
			free := p.group == "" || len(m.workers) == 1
			if free && len(w.holds) < w.prefetch && (w.colour == "" || w.colour == p.colour) {
				m.t.Fatalf("message %d waits, though consumer %s has room and wants it", p.number, w.consumer)
			}
		}
	}
}

func (m *model) browse(queue openwire.Destination, selector string) (numbers []int) {
	p := m.connect()
	defer p.drop()
	id := p.subscribe(openwire.ConsumerInfo{Destination: queue, Browser: true, PrefetchSize: 7, Selector: selector})
	for {
		synctest.Wait()
		batch := p.deliveries()
		if len(batch) == 0 {
			m.t.Fatalf("the browse stalled after %v", numbers)
		}
		for _, d := range batch {
			if d.Message == nil {
				return numbers
			}
			numbers = append(numbers, m.messageOf(d.Message).number)
			p.ack(id, openwire.AckStandard, d.Message, nil)
		}
	}
}

func (m *model) browseAndCompare() {
	colour := colours[m.random.IntN(len(colours))]
	live := slices.DeleteFunc(slices.Concat(m.in(waiting), m.in(withUser)), func(p *modelMessage) bool {
		return p.colour != colour || p.expiration != 0 && p.expiration < time.Now().UnixMilli()
	})
	slices.SortFunc(live, func(a, b *modelMessage) int {
		if m.prioritized && a.priority != b.priority {
			return cmp.Compare(b.priority, a.priority)
		}
		return cmp.Compare(a.number, b.number)
	})
	if got, want := m.browse(workQueue, "colour = '"+colour+"'"), numbersOf(live); !slices.Equal(got, want) {
		m.t.Fatalf("a browse of %s shows\n%v, want\n%v", colour, got, want)
	}
}

func numbersOf(messages []*modelMessage) (numbers []int) {
	for _, p := range messages {
		numbers = append(numbers, p.number)
	}
	return numbers
}

// drain consumes what is left, after which the broker must hold nothing but dead letters.
func (m *model) drain() {
	for len(m.workers) > 0 {
		m.dismiss(m.workers[0], false)
		m.settle()
	}
	w := &worker{peer: m.connect(), prefetch: 5}
	w.consumer, m.workers = w.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 5}), []*worker{w}
	for m.settle(); len(w.holds) > 0; m.settle() {
		m.work()
	}
	got := m.browse(deadQueue, "")
	if slices.Sort(got); !slices.Equal(got, numbersOf(m.in(dead))) {
		m.t.Errorf("the dead letters are\n%v, want\n%v", got, numbersOf(m.in(dead)))
	}
	letters := m.queue(deadQueue.Name)
	if got, want := m.Usage(), (broker.Usage{Memory: letters.MemoryBytes, Store: letters.StoreBytes}); got != want {
		m.t.Errorf("the usage is %+v, want that of the dead letters, %+v", got, want)
	}
}
