package broker_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

var budgetSeeds = flag.Uint64("budget.seeds", 3, "how many seeds TestBudgetsEqualWhatIsHeld plays")

var (
	newsTopic    = openwire.Topic("news")
	virtualTopic = openwire.Topic("VirtualTopic.events")
	// Each size lies on the other side of some threshold from its neighbours.
	bodySizes = []int{10, 10, 900, 3 << 10, 3 << 10, 20 << 10, 20 << 10, 150 << 10}
)

// A sent is one message, and a copy is its place in one backlog.
type (
	sent struct {
		number, size    int
		to              openwire.Destination
		persistent      bool
		expiration, due int64
	}
	copyOf struct {
		*sent
		order        int
		redeliveries int32
		msg          *openwire.Message // as last delivered
	}
)

// A backlog is what the model knows of a queue or a subscription.
type backlog struct {
	info    openwire.ConsumerInfo
	fedBy   openwire.Destination
	waiting []*copyOf // in order
	readers []*reader
}

func (b *backlog) isPlain() bool {
	return b.info.Destination.IsTopic() && b.info.SubscriptionName == ""
}

// A reader takes from its outbox only after a wake-up, as a real writer does.
type reader struct {
	*peer
	woken    *atomic.Bool
	from     *backlog
	consumer openwire.ConsumerID
	prefetch int
	holds    []*copyOf
}

type budgetModel struct {
	*rig
	t        *testing.T
	random   *rand.Rand
	producer *peer
	backlogs []*backlog
	dead     *backlog
	jobs     []*sent
	count    int
}

func TestBudgetsEqualWhatIsHeld(t *testing.T) {
	for seed := range *budgetSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newBudgetModel(t, seed, nil).play(160) })
		})
	}
	t.Run("with history", func(t *testing.T) {
		rules := withHistory(func(p *policy.Policy) { p.History.Keep = time.Second }).Rules
		synctest.Test(t, func(t *testing.T) { newBudgetModel(t, 1, rules).play(160) })
	})
}

func newBudgetModel(t *testing.T, seed uint64, rules []policy.Rule) *budgetModel {
	m := &budgetModel{t: t, random: rand.New(rand.NewPCG(seed, 2))}
	opts := policy.Set{
		Rules:         rules,
		Limits:        policy.Limits{Memory: []int64{16 << 10, 256 << 10, 2 << 20}[seed%3]},
		VirtualTopics: []policy.VirtualTopic{policy.DefaultVirtualTopic()},
	}
	for _, b := range [][2]openwire.Destination{
		{workQueue, workQueue}, {deadQueue, {}},
		{openwire.Queue("Consumer.a." + virtualTopic.Name), virtualTopic}, {openwire.Queue("Consumer.b." + virtualTopic.Name), virtualTopic},
	} {
		opts.Destinations = append(opts.Destinations, b[0])
		m.backlogs = append(m.backlogs, &backlog{info: openwire.ConsumerInfo{Destination: b[0]}, fedBy: b[1]})
	}
	m.dead, m.rig = m.backlogs[1], newRig(t, opts, storetest.NewDisk())
	m.producer = m.connect()
	for _, name := range []string{"first", "second", "", ""} {
		b := &backlog{info: openwire.ConsumerInfo{Destination: newsTopic, SubscriptionName: name}, fedBy: newsTopic}
		m.backlogs = append(m.backlogs, b)
		m.attach(b)
	}
	return m
}

func (m *budgetModel) play(steps int) {
	actions := []func(){
		m.sendSome, m.sendSome, m.sendSome, m.transact, m.join, m.join, m.leave, m.leave, m.passTime, m.browse,
		m.work, m.work, m.work, m.work, m.work,
	}
	for step := range steps {
		if step%70 == 69 {
			m.restart()
		} else {
			pick(m, actions)()
		}
		m.settle()
	}
	m.drain()
}

func pick[T any](m *budgetModel, from []T) T { return from[m.random.IntN(len(from))] }

func (m *budgetModel) oneIn(n int) bool { return m.random.IntN(n) == 0 }

func bodyOf(s *sent) []byte { return bytes.Repeat([]byte{byte(s.number)}, s.size) }

func (m *budgetModel) send(size int, tx openwire.TransactionID) *sent {
	m.count++
	s := &sent{number: m.count, size: size, persistent: m.oneIn(2), to: pick(m, []openwire.Destination{workQueue, newsTopic, virtualTopic})}
	properties := map[string]any{"number": s.number}
	// Time passes by the hour, and things happen near the half hour: never during another step.
	later := time.Duration(1+m.random.IntN(3))*time.Hour - 30*time.Minute + time.Duration(s.number)*time.Second
	switch {
	case m.oneIn(8) && tx == nil:
		s.due, properties["AMQ_SCHEDULED_DELAY"] = time.Now().Add(later).UnixMilli(), later.Milliseconds()
	case m.oneIn(5) && (s.to != newsTopic || !s.persistent): // subscribers share their dead letters
		s.expiration = time.Now().Add(later).UnixMilli()
	}
	msg := m.producer.message(s.to, properties)
	msg.Content, msg.Persistent, msg.Expiration, msg.TransactionID = bodyOf(s), s.persistent, s.expiration, tx
	m.producer.send(msg)
	return s
}

func (m *budgetModel) arrive(s *sent) {
	if s.due > time.Now().UnixMilli() {
		m.jobs = append(m.jobs, s)
		return
	}
	for _, b := range m.backlogs {
		if b.fedBy == s.to && (!b.isPlain() || len(b.readers) > 0) {
			m.enqueue(b, s)
		}
	}
}

func (m *budgetModel) enqueue(b *backlog, s *sent) {
	m.count++
	b.waiting = append(b.waiting, &copyOf{sent: s, order: m.count})
}

func (m *budgetModel) sendSome() {
	for range 1 + m.random.IntN(10) {
		m.arrive(m.send(pick(m, bodySizes), nil))
	}
}

// transact sometimes sends more than a transaction keeps in memory, and acknowledges with it.
func (m *budgetModel) transact() {
	tx := openwire.LocalTransactionID{ConnectionID: m.producer.id, Value: m.producer.next()}
	m.producer.must(m.producer.Begin(tx))
	var sends []*sent
	for range 1 + m.random.IntN(8) {
		size := pick(m, bodySizes)
		if m.oneIn(60) {
			size = 4 << 20
		}
		sends = append(sends, m.send(size, tx))
	}
	m.audit()
	if m.oneIn(3) {
		m.check(m.producer.await(func(done broker.Reply) { m.producer.Rollback(tx, done) }))
		return
	}
	m.check(m.producer.await(func(done broker.Reply) { m.producer.Commit(tx, true, done) }))
	for _, s := range sends {
		m.arrive(s)
	}
}

func (m *budgetModel) join() {
	if b := pick(m, m.backlogs); len(b.readers) == 0 || len(b.readers) < 3 && b.info.Destination.IsQueue() {
		m.attach(b)
	}
}

func (m *budgetModel) attach(b *backlog) {
	r := &reader{from: b, woken: new(atomic.Bool), prefetch: pick(m, []int{1, 3, 20, 1000})}
	r.peer = m.connectAs(b.info.SubscriptionName, func() { r.woken.Store(true) })
	info := b.info
	info.PrefetchSize = int32(r.prefetch)
	r.consumer = r.subscribe(info)
	b.readers = append(b.readers, r)
}

func (m *budgetModel) anyReader() *reader {
	if b := pick(m, m.backlogs); len(b.readers) > 0 {
		return pick(m, b.readers)
	}
	return nil
}

func (m *budgetModel) leave() {
	if r := m.anyReader(); r != nil {
		m.dismiss(r, m.oneIn(2))
	}
}

func (m *budgetModel) dismiss(r *reader, abruptly bool) {
	if !abruptly {
		r.must(r.RemoveConsumer(r.consumer, broker.NoneDelivered))
	}
	r.drop()
	b := r.from
	for _, c := range r.holds {
		if abruptly {
			c.redeliveries++
		}
	}
	b.waiting = append(b.waiting, r.holds...)
	slices.SortFunc(b.waiting, func(a, b *copyOf) int { return cmp.Compare(a.order, b.order) })
	if b.isPlain() {
		b.waiting = nil
	}
	b.readers = slices.DeleteFunc(b.readers, func(other *reader) bool { return other == r })
	m.expire()
	time.Sleep(time.Second) // for the sweep of what came back too late
}

// work acknowledges a few messages in any order, and rejects some.
func (m *budgetModel) work() {
	r := m.anyReader()
	for n := m.random.IntN(12); r != nil && n > 0 && len(r.holds) > 0; n-- {
		i := m.random.IntN(len(r.holds))
		// Two dead letters may have one id, and an ack then means the first.
		i = slices.IndexFunc(r.holds, func(other *copyOf) bool { return other.sent == r.holds[i].sent })
		c, kind := r.holds[i], openwire.AckIndividual
		if r.from != m.dead && r.from.info.Destination.IsQueue() && m.oneIn(5) {
			kind = openwire.AckPoison
			m.deadLetter(c)
		}
		r.ack(r.consumer, kind, c.msg, nil)
		r.holds = slices.Delete(r.holds, i, i+1)
	}
}

func (m *budgetModel) deadLetter(c *copyOf) {
	if c.persistent {
		m.enqueue(m.dead, c.sent)
	}
}

func (m *budgetModel) passTime() {
	time.Sleep(time.Hour)
	m.expire()
	jobs := m.jobs
	m.jobs = nil
	slices.SortFunc(jobs, func(a, b *sent) int { return cmp.Compare(a.due, b.due) })
	for _, s := range jobs {
		m.arrive(s)
	}
}

func (m *budgetModel) expire() {
	for _, b := range m.backlogs {
		if b == m.dead {
			continue
		}
		var live []*copyOf
		for _, c := range b.waiting {
			if c.expiration != 0 && c.expiration < time.Now().UnixMilli() {
				m.deadLetter(c)
			} else {
				live = append(live, c)
			}
		}
		b.waiting = live
	}
}

func (m *budgetModel) dismissAll() {
	for _, b := range m.backlogs {
		for len(b.readers) > 0 {
			m.dismiss(b.readers[0], true)
			m.settle()
		}
	}
}

func (m *budgetModel) restart() {
	m.dismissAll()
	m.stop()
	m.start()
	m.producer = m.connect()
	for _, b := range m.backlogs {
		b.waiting = slices.DeleteFunc(b.waiting, func(c *copyOf) bool { return !c.persistent })
	}
}

// browse must show whole messages, those in flight too.
func (m *budgetModel) browse() {
	b, p := m.backlogs[0], m.connect()
	defer p.drop()
	want := slices.Clone(b.waiting)
	for _, r := range b.readers {
		want = append(want, r.holds...)
	}
	want = slices.DeleteFunc(want, func(c *copyOf) bool { return c.expiration != 0 && c.expiration < time.Now().UnixMilli() })
	slices.SortFunc(want, func(a, b *copyOf) int { return cmp.Compare(a.order, b.order) })
	p.subscribe(openwire.ConsumerInfo{Destination: workQueue, Browser: true, PrefetchSize: 10_000})
	var got []broker.Outgoing
	for len(got) == 0 || got[len(got)-1].Message != nil {
		synctest.Wait()
		batch := p.deliveries()
		if got = append(got, batch...); len(batch) == 0 {
			m.t.Fatalf("the browse stalled after %d messages", len(got))
		}
	}
	if len(got)-1 != len(want) {
		m.t.Fatalf("the browse shows %d messages, want %d", len(got)-1, len(want))
	}
	for i, c := range want {
		m.compare(c, got[i].Message)
	}
}

func (m *budgetModel) compare(c *copyOf, msg *openwire.Message) {
	number, _ := msg.Lookup("number")
	if int(number.Int()) != c.number || !bytes.Equal(msg.Content, bodyOf(c.sent)) || msg.RedeliveryCounter != c.redeliveries {
		m.t.Fatalf("got message %d with %d bytes and %d redeliveries, want %d with %d and %d",
			number.Int(), len(msg.Content), msg.RedeliveryCounter, c.number, c.size, c.redeliveries)
	}
}

// settle takes what the broker dispatches until it is at rest, and checks that.
func (m *budgetModel) settle() {
	before := map[*backlog][]*copyOf{}
	for _, b := range m.backlogs {
		before[b] = slices.Clone(b.waiting)
	}
	last := map[*reader]int{}
	for busy := true; busy; {
		m.audit()
		busy = false
		for _, b := range m.backlogs {
			for _, r := range b.readers {
				if !r.woken.Load() {
					continue
				}
				r.woken.Store(false)
				for _, d := range r.deliveries() {
					last[r] = m.receive(r, d.Message, last[r])
				}
				busy = true
			}
		}
	}
	for _, b := range m.backlogs {
		if taken := len(before[b]) - len(b.waiting); b != m.dead && !slices.Equal(before[b][taken:], b.waiting) {
			m.t.Fatalf("%s passed over message %d", b.info.Destination, b.waiting[0].number)
		}
		for _, r := range b.readers {
			if len(b.waiting) > 0 && len(r.holds) < r.prefetch {
				m.t.Fatalf("message %d waits in %s, though a consumer has room", b.waiting[0].number, b.info.Destination)
			}
		}
	}
	m.checkDisk()
}

func (m *budgetModel) audit() {
	time.Sleep(20 * time.Millisecond)
	synctest.Wait()
	m.check(m.AuditBudget())
}

// receive returns the message's place in the order of its backlog.
func (m *budgetModel) receive(r *reader, msg *openwire.Message, previous int) int {
	b := r.from
	number, _ := msg.Lookup("number")
	i := slices.IndexFunc(b.waiting, func(c *copyOf) bool {
		return c.number == int(number.Int()) && (b != m.dead || c.redeliveries == msg.RedeliveryCounter)
	})
	if i < 0 {
		m.t.Fatalf("%s delivered message %d, which does not wait there", b.info.Destination, number.Int())
	}
	c := b.waiting[i]
	m.compare(c, msg)
	_, hasCause := msg.Lookup("dlqDeliveryFailureCause")
	switch {
	case msg.Destination != b.info.Destination || hasCause != (b == m.dead):
		m.t.Fatalf("message %d came from %s with the headers of %s", c.number, b.info.Destination, msg.Destination)
	case b != m.dead && c.order < previous:
		m.t.Fatalf("%s delivered message %d out of order", b.info.Destination, c.number)
	}
	c.msg, r.holds, b.waiting = msg, append(r.holds, c), slices.Delete(b.waiting, i, i+1)
	return c.order
}

// checkDisk requires the store to count each live body at least once, and a large one only once.
func (m *budgetModel) checkDisk() {
	const perCopy = 1 << 10 // more than any headers here
	var least, most, spillable int64
	seen := map[*sent]bool{}
	note := func(s *sent, stored bool) {
		if !seen[s] {
			seen[s] = true
			spillable += int64(s.size)
			if stored {
				least += int64(s.size)
				most += int64(s.size)
			}
		} else if s.size < 16<<10 { // a small dead letter has a body of its own
			most += int64(s.size)
		}
		most += perCopy
		spillable += perCopy
	}
	for _, s := range m.jobs {
		note(s, true)
	}
	for _, b := range m.backlogs { // those that store come first
		all := slices.Clone(b.waiting)
		for _, r := range b.readers {
			all = append(all, r.holds...)
		}
		for _, c := range all {
			note(c.sent, c.persistent && !b.isPlain())
		}
	}
	if got := m.Usage(); got.Store < least || got.Store > most || got.Spill > spillable {
		m.t.Fatalf("the usage is %+v, want a store from %d to %d, and a spill up to %d", got, least, most, spillable)
	}
}

// drain consumes everything, after which every budget must be back at zero.
func (m *budgetModel) drain() {
	for range 3 {
		m.passTime()
		m.settle()
	}
	m.dismissAll()
	for _, b := range m.backlogs {
		m.attach(b)
		r := b.readers[0]
		for m.settle(); len(r.holds) > 0; m.settle() {
			for _, c := range r.holds {
				r.ack(r.consumer, openwire.AckIndividual, c.msg, nil)
			}
			r.holds = nil
		}
	}
	if got := m.Usage(); got != (broker.Usage{}) || m.Passing() != 0 {
		m.t.Errorf("the usage is %+v with %d bytes passing, want none", got, m.Passing())
	}
}
