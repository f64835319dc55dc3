package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var errDead = errors.New("the process has died")

// A fuse lets so many steps happen, and fails all later ones.
type fuse struct{ left int }

// step can fail before its effect, or after it, as when an answer is lost.
func (f *fuse) step(effect func()) error {
	if f.left--; f.left >= 0 {
		effect()
	}
	if f.left--; f.left < 0 {
		return errDead
	}
	return nil
}

const sound = 1 << 30

// A model stands for Classic. It hands over two messages at a time.
type model struct {
	fuse
	inventory
	messages  map[backlog][]*openwire.Message
	scheduled []job
	hidden    int64
	onRelease func()
	fullFor   int // how many more checks find the memory full
	blind     bool
}

func newModel() *model {
	return &model{fuse: fuse{sound}, messages: map[backlog][]*openwire.Message{}}
}

// stock adds messages whose ids follow from their texts.
func (m *model) stock(b backlog, texts ...string) {
	m.add(b)
	for _, text := range texts {
		m.messages[b] = append(m.messages[b], message(b.destination, text))
	}
}

func message(to openwire.Destination, text string) *openwire.Message {
	m := client.NewText(text)
	m.Destination, m.MessageID, m.BrokerInTime = to, openwire.MessageID{TextView: text}, 1
	return m
}

func (m *model) schedule(to openwire.Destination, id string, due time.Time) {
	msg := message(to, id)
	_ = msg.SetProperties(map[string]any{propertyJobID: id, propertyDelay: 1}) // these are valid
	m.scheduled = append(m.scheduled, job{id: id, msg: msg, due: due.UnixMilli()})
}

func (m *model) name() string                          { return "model" }
func (m *model) connectionError(context.Context) error { return m.step(func() {}) }

func (m *model) survey(context.Context) (*inventory, error) {
	m.taken = time.Now()
	m.sourceClock = m.taken.UnixMilli() - 1
	return new(m.inventory), nil
}

func (m *model) isMemoryFull(context.Context) (bool, error) {
	m.blind = m.fullFor > 0
	m.fullFor--
	return m.blind, nil
}

func (m *model) count(_ context.Context, b backlog) (int64, error) {
	if m.blind {
		return 0, nil
	}
	return int64(len(m.messages[b])), nil
}

func (m *model) open(_ context.Context, b backlog) (reader, error) {
	return &modelReader{model: m, backlog: b}, nil
}

func (m *model) jobs(_ context.Context, visit func(job) error) error {
	for _, j := range slices.Clone(m.scheduled) {
		if err := visit(j); err != nil {
			return err
		}
	}
	return nil
}

func (m *model) removeJobs(_ context.Context, jobs []job) error {
	return m.step(func() {
		m.scheduled = slices.DeleteFunc(m.scheduled, func(j job) bool { return slices.Contains(jobs, j) })
	})
}

func (m *model) countJobs(context.Context) (shown, hidden int64, err error) {
	return int64(len(m.scheduled)), m.hidden, nil
}

type modelReader struct {
	*model
	backlog backlog
	handed  int
}

func (r *modelReader) close() {}

func (r *modelReader) next(context.Context) ([]*openwire.Message, error) {
	if r.blind {
		return nil, nil
	}
	r.handed = min(2, len(r.messages[r.backlog]))
	return r.messages[r.backlog][:r.handed], nil
}

func (r *modelReader) release(context.Context) error {
	return r.step(func() {
		if r.messages[r.backlog] = r.messages[r.backlog][r.handed:]; r.onRelease != nil {
			r.onRelease()
		}
	})
}

// A rig is a real broker, and the model that it takes over from. One fuse fails both.
type rig struct {
	t      *testing.T
	config amqd.Config
	server *amqd.Server
	from   *model
}

func newRig(t *testing.T, config amqd.Config) *rig {
	config.Listen = amqd.Listen{OpenWire: "127.0.0.1:0", HTTP: "127.0.0.1:0"}
	r := &rig{t: t, config: config, from: newModel()}
	r.start()
	t.Cleanup(func() { _ = r.server.Close() })
	return r
}

func (r *rig) start() {
	logger, _ := logtest.NewNullLogger()
	var err error
	r.server, err = amqd.Start(r.t.Context(), r.config, amqd.WithLogger(logger))
	r.check(err)
}

func (r *rig) restart() {
	r.check(r.server.Close())
	r.start()
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) call(method, path string, body []byte, result any) error {
	request, err := http.NewRequest(method, "http://"+r.server.Addr("http").String()+"/api/v1"+path, bytes.NewReader(body))
	r.check(err)
	response, err := http.DefaultClient.Do(request)
	r.check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	r.check(err)
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%d %s", response.StatusCode, answer)
	}
	return json.Unmarshal(answer, result)
}

func (r *rig) Import(_ context.Context, in importer.Import) (out importer.Imported, err error) {
	body, err := json.Marshal(in)
	r.check(err)
	dead := r.from.step(func() { err = r.call(http.MethodPost, "/import", body, &out) })
	return out, errors.Join(dead, err)
}

func (r *rig) Contents(context.Context) (Contents, error) {
	var queues struct {
		Items []struct {
			Name string
			Size int64
		}
	}
	var subscriptions struct{ Items []broker.SubscriptionView }
	held := Contents{Queues: map[string]int64{}}
	var totals struct {
		Jobs     int64
		InMemory bool `json:"in_memory"`
	}
	r.check(errors.Join(r.call(http.MethodGet, "/queues", nil, &queues), r.call(http.MethodGet, "/broker", nil, &totals),
		r.call(http.MethodGet, "/subscriptions", nil, &subscriptions)))
	for _, q := range queues.Items {
		held.Queues[q.Name] = q.Size
	}
	held.Subscriptions, held.Jobs, held.InMemory = subscriptions.Items, totals.Jobs, totals.InMemory
	return held, nil
}

// run expects the run to reach its end, and returns a line for each backlog and problem.
func (r *rig) run(opts Options) []string {
	r.t.Helper()
	r.from.left = sound
	report, err := runFrom(r.t.Context(), r.from, r, opts)
	r.check(err)
	var lines []string
	for _, l := range report.Lines {
		left := "?"
		if l.InSource != nil {
			left = fmt.Sprint(*l.InSource)
		}
		lines = append(lines, fmt.Sprintf("%s %s %d", l.Name, left, *l.InTarget))
	}
	return append(lines, report.Problems()...)
}

// want compares by the start of each line.
func (r *rig) want(got []string, want ...string) {
	r.t.Helper()
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		r.t.Fatalf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func (r *rig) receive(b backlog, texts ...string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	conn, err := client.Dial(ctx, r.server.Addr("openwire").String(), client.Options{ClientID: b.clientID})
	r.check(err)
	defer conn.Close()
	consumer, err := conn.Consume(ctx, b.destination, client.ConsumerOptions{Durable: b.subscription, Selector: b.selector})
	r.check(err)
	for _, want := range texts {
		d, err := consumer.Receive(ctx)
		r.check(err)
		if got, _ := d.Text(); got != want || d.MessageID.TextView != want {
			r.t.Fatalf("%s delivered %q with the id %s, want %q", b, got, d.MessageID, want)
		}
	}
}

var (
	orders   = backlog{destination: openwire.Queue("orders")}
	prices   = backlog{destination: openwire.Topic("prices"), clientID: "ann", subscription: "all"}
	tomorrow = time.Now().Add(24 * time.Hour)
)

func TestARunMayDieAtAnyStep(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	for steps := 0; ; steps++ {
		r.from = newModel()
		r.from.stock(orders, "a", "b", "c")
		r.from.stock(prices, "a", "b", "c")
		r.from.schedule(orders.destination, fmt.Sprint("job", steps), tomorrow)
		r.from.left = steps
		_, err := runFrom(t.Context(), r.from, r, Options{})
		r.want(r.run(Options{}), "queue://orders 0 3", "subscription all of ann 0 3", fmt.Sprint("scheduled jobs 0 ", steps+1))
		r.receive(orders, "a", "b", "c")
		r.receive(prices, "a", "b", "c")
		if held, _ := r.Contents(t.Context()); len(held.Queues) != 1 {
			t.Fatalf("after a death at step %d, receipts are left: %v", steps, held.Queues)
		}
		if err == nil {
			return
		}
	}
}

func TestReceiptsAndSubscriptionsOutliveARestart(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	all := backlog{destination: openwire.Topic("prices.>"), clientID: "ann", subscription: "all", selector: "n = 1"}
	r.from.add(all, backlog{destination: openwire.Topic("prices.eu"), clientID: "bob", subscription: "eu"}, backlog{destination: openwire.Queue("empty")})
	r.from.messages[all] = []*openwire.Message{message(openwire.Topic("prices.eu"), "a"), message(openwire.Topic("prices.us"), "b")}
	r.from.left = 2 * 4 // three creations and one batch
	if report, err := runFrom(t.Context(), r.from, r, Options{}); !errors.Is(err, errDead) || report.moved != 2 || len(r.from.messages[all]) != 2 {
		t.Fatalf("the run ended with %v, and not with both brokers holding the batch", err)
	}
	r.restart()
	r.want(r.run(Options{}), "queue://empty 0 0", "subscription all of ann 0 2", "subscription eu of bob 0 0", "scheduled jobs 0 0")
	r.receive(all, "a", "b")
}

func TestAJobThatFiredAsItMovedFiresOnce(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	due := time.Now().Add(10 * time.Minute)
	r.from.schedule(orders.destination, "job", due)
	r.from.stock(orders, "fired before", "fired meanwhile")
	for i, m := range r.from.messages[orders] {
		m.BrokerInTime = due.UnixMilli() - 1 + int64(i)
		r.check(m.SetProperties(map[string]any{propertyJobID: "job"}))
	}
	r.want(r.run(Options{}), "queue://orders 0 1", "scheduled jobs 0 1")
	r.receive(orders, "fired before")
}

func TestWhatStaysIsNamed(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	r.from.stock(prices, "a")
	r.run(Options{})

	r.from = newModel()
	changed := prices
	changed.selector = "n = 1"
	r.from.stock(changed, "b")
	r.from.stock(backlog{destination: prices.destination, clientID: "busy", subscription: "live"}, "c")
	r.from.stock(backlog{destination: openwire.Queue("live.a")}, "d")
	r.from.stock(orders, "e")
	r.from.clients = map[openwire.ConnectionID]*openwire.ConnectionInfo{"c": {ClientID: "busy"}}
	r.from.consumers = []*openwire.ConsumerInfo{
		{ConsumerID: openwire.ConsumerID{ConnectionID: "c"}, Destination: openwire.Queue("other,live.>")},
		{ConsumerID: openwire.ConsumerID{ConnectionID: "c"}, Destination: orders.destination, Browser: true},
	}
	r.from.prepared = []openwire.TransactionID{openwire.XATransactionID{GlobalID: "\x01"}}
	r.from.schedule(openwire.Destination{Kind: openwire.KindTempQueue, Name: "c:1"}, "homeless", tomorrow)
	r.from.schedule(orders.destination, "fine", tomorrow)
	r.from.hidden = 1

	r.want(r.run(Options{DryRun: true}),
		"queue://live.a 1 0", "queue://orders 1 0", "subscription all of ann 1 1", "subscription live of busy ? 0", "scheduled jobs 3 0",
		"queue://live.a: client busy consumes it", "subscription all of ann: amqd already has", "subscription live of busy: client busy is connected",
		"scheduled jobs: Classic will not show 1", "XID:[0,globalId=1,")
	r.want(r.run(Options{}),
		"queue://live.a 1 0", "queue://orders 0 1", "subscription all of ann 1 1", "subscription live of busy ? 0", "scheduled jobs 2 1",
		"queue://live.a: client busy consumes it", "subscription all of ann: 409", "subscription live of busy: client busy is connected",
		`scheduled jobs: 400 {"error":"job homeless`, "XID:[0,globalId=1,")
}

func TestAFullSourceIsNotTakenForEmpty(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	r.from.stock(orders, "a")
	r.from.fullFor = sound
	r.want(r.run(Options{}), "queue://orders ? 0", "scheduled jobs 0 0", "every backlog with a ?: Classic's memory is full")
	r.want(r.run(Options{DryRun: true}), "queue://orders ? 0", "scheduled jobs 0 0")
	r.from.fullFor = 1
	r.want(r.run(Options{}), "queue://orders 0 1", "scheduled jobs 0 0")
}

func TestEndlessArrivalsEndTheRun(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	r.from.stock(orders, "first")
	sent := 0
	r.from.onRelease = func() {
		sent++
		r.from.stock(orders, fmt.Sprint(sent))
		r.from.messages[orders][0].BrokerInTime = time.Now().UnixMilli()
	}
	r.want(r.run(Options{}), "queue://orders 1", "scheduled jobs 0 0", "queue://orders: messages keep arriving")
}

func TestABadImportIsRefusedWhole(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	good, err := openwire.AppendMessage(nil, message(orders.destination, "a"))
	r.check(err)
	for want, in := range map[string]importer.Import{
		"need a queue":      {Messages: [][]byte{good}},
		"not for several":   {Destination: "orders", Subscription: prices.emptyImport().Subscription},
		"invalid message":   {Destination: "orders", Messages: [][]byte{good, good[:9]}},
		"holds no messages": {Destination: "topic://prices", Messages: [][]byte{good}},
		"own names":         {Destination: broker.ReceiptQueue},
		"is no topic":       {Subscription: prices.emptyImport().Subscription, Messages: [][]byte{good}},
		"needs a client id": {Subscription: &importer.ImportedDurable{Topic: "prices"}},
		"a due time":        {Jobs: []importer.ImportedJob{{Message: good}}},
	} {
		in.Source = "test"
		if _, err := r.Import(t.Context(), in); err == nil || !strings.HasPrefix(err.Error(), "400") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a 400 with %q", err, want)
		}
	}
	if held, _ := r.Contents(t.Context()); held.Queues["orders"] != 0 {
		t.Errorf("a part was taken: %v", held.Queues)
	}
}

func TestABrokerInMemoryServesOnlyADryRun(t *testing.T) {
	r := newRig(t, amqd.Config{Memory: true})
	r.from.stock(orders, "a")
	r.want(r.run(Options{DryRun: true}), "queue://orders 1 0", "scheduled jobs 0 0")
	if _, err := runFrom(t.Context(), r.from, r, Options{}); !errors.Is(err, importer.ErrNeedsStore) || len(r.from.messages[orders]) != 1 {
		t.Errorf("the run ended with %v, and left %d of 1 messages", err, len(r.from.messages[orders]))
	}
	// The broker may have been restarted in memory since the run looked.
	if _, err := r.Import(t.Context(), importer.Import{Source: "test", Destination: "orders"}); err == nil || !strings.Contains(err.Error(), "without --memory") {
		t.Errorf("an import ended with %v", err)
	}
}

func TestNoConsumerTakesAReceipt(t *testing.T) {
	r := newRig(t, amqd.Config{Data: t.TempDir()})
	encoded, err := openwire.AppendMessage(nil, message(orders.destination, "a"))
	r.check(err)
	in := importer.Import{Source: "test", Destination: "orders", Messages: [][]byte{encoded}}
	r.from.left = sound
	_, err = r.Import(t.Context(), in)
	r.check(err)
	r.restart()
	path := "/queues/" + broker.ReceiptQueue
	for _, resume := range []bool{false, true} {
		if resume {
			r.check(r.call(http.MethodPost, path+"/resume", nil, nil))
		}
		var receipts struct {
			Paused bool
			Size   int
		}
		r.check(r.call(http.MethodGet, path, nil, &receipts))
		if !receipts.Paused || receipts.Size != 1 {
			t.Errorf("after a restart, resumed %t, the receipts are %+v", resume, receipts)
		}
	}
	r.receive(backlog{destination: openwire.Queue(">")}, "a")
	out, err := r.Import(t.Context(), in)
	if err != nil || out.Repeated != 1 {
		t.Errorf("the batch, offered again, ended with %+v, %v", out, err)
	}
}
