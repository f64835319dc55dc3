package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
	"github.com/amqd/amqd/selector"
)

// A sinkModel stands for Classic. Like Classic, it gives a topic's message to every subscription that matches.
type sinkModel struct {
	*model
	stored    []string // receipts, as JSON
	jobs      []*openwire.Message
	published int
	room      int // the most messages that a batch may have, if not zero
	copied    map[openwire.Destination]string
	refuses   string // the text of a message
	// losesJob has a job's commit store only the receipt, and Classic die.
	losesJob bool
}

func (m *sinkModel) survey(ctx context.Context) (*inventory, error) {
	inv, err := m.model.survey(ctx)
	own := *inv
	own.backlogs = slices.Clone(inv.backlogs)
	return &own, err
}

func (m *sinkModel) create(_ context.Context, b backlog) error {
	return m.step(func() {
		m.backlogs = slices.DeleteFunc(m.backlogs, func(old backlog) bool { return old.name() == b.name() })
		m.add(b)
	})
}

func (m *sinkModel) copies(_ context.Context, messages []*openwire.Message) (string, error) {
	return m.copied[messages[0].Destination], nil
}

func (m *sinkModel) jobBatches(context.Context) (map[string]bool, error) {
	batches := map[string]bool{}
	for _, j := range m.jobs {
		batches[string(j.MessageID.ProducerID.ConnectionID)] = true
	}
	return batches, nil
}

func (m *sinkModel) receipts(context.Context) (all []receipt, _ error) {
	err := json.Unmarshal([]byte("["+strings.Join(m.stored, ",")+"]"), &all)
	return all, err
}

func (m *sinkModel) store(r receipt) {
	encoded, _ := json.Marshal(r) // receipts would then fail
	m.stored = append(m.stored, string(encoded))
}

func textOf(m *openwire.Message) string {
	body, _ := m.Text()
	return body
}

func (m *sinkModel) commit(_ context.Context, messages []*openwire.Message, r receipt) error {
	switch {
	case m.room > 0 && len(messages) > m.room:
		return errNoRoom
	case slices.ContainsFunc(messages, func(msg *openwire.Message) bool { return textOf(msg) == m.refuses }):
		return refusedError{errors.New("not authorized")}
	case r.Job != nil && m.losesJob:
		m.store(r)
		m.losesJob, m.instance = false, "restarted"
		return errDead
	}
	return m.step(func() {
		m.store(r)
		if r.Job != nil {
			m.jobs = append(m.jobs, messages...)
			return
		}
		for _, msg := range messages {
			m.route(msg)
		}
	})
}

func (m *sinkModel) route(msg *openwire.Message) {
	m.published++
	for _, b := range m.backlogs {
		s := &subscriber{topics: b.destination.Members()}
		s.selector, _ = selector.Parse(b.selector) // the tests' are valid
		if b.isSubscription() == msg.Destination.IsTopic() && b.destination.Kind == msg.Destination.Kind && s.gets(msg) {
			m.messages[b] = append(m.messages[b], msg)
		}
	}
}

func (m *sinkModel) withdraw(_ context.Context, batch string, w withdrawal) (err error) {
	b := w.backlog()
	kept := slices.DeleteFunc(slices.Clone(m.messages[b]), func(msg *openwire.Message) bool {
		_, unwanted := w.Expirations[msg.MessageID.ProducerSequenceID]
		return unwanted && ofBatch(batch)(msg)
	})
	if len(m.messages[b])-len(kept) != len(w.Expirations) {
		return errNoDispatch
	}
	return m.step(func() {
		m.messages[b] = kept
		m.store(receipt{Batch: batch, Withdrawn: &w.subscriptionName})
	})
}

func (m *sinkModel) discardReceipts(context.Context) error {
	return m.step(func() { m.stored = nil })
}

func (m *sinkModel) finish(context.Context) ([]string, error) { return nil, nil }

// contents has the texts of each backlog that has any.
func (m *sinkModel) contents() map[string]string {
	all := map[string]string{}
	add := func(name string, messages []*openwire.Message) {
		for _, msg := range messages {
			all[name] = strings.TrimSpace(all[name] + " " + textOf(msg))
		}
	}
	for b, messages := range m.messages {
		add(b.String(), messages)
	}
	add("jobs", slices.SortedFunc(slices.Values(m.jobs), func(a, b *openwire.Message) int { return strings.Compare(textOf(a), textOf(b)) }))
	return all
}

// A returnRig is a real broker, and the model that it goes back to. One fuse fails both.
type returnRig struct {
	*rig
	to *sinkModel
}

func newReturnRig(t *testing.T) *returnRig {
	r := newRig(t, amqd.Config{Memory: true})
	return &returnRig{r, &sinkModel{model: r.from}}
}

// load imports lines, in which ' stands for ".
func (r *returnRig) load(lines ...string) {
	r.t.Helper()
	file := strings.ReplaceAll(strings.Join(lines, "\n"), "'", `"`)
	r.check(r.call(http.MethodPost, "/imports/"+newBatchID(), []byte(file), new(importer.PartOutcome)))
}

// stockSubscription gives one of ann's subscriptions messages that are the same for all who have that text.
func (r *returnRig) stockSubscription(name, topic, texts string) {
	var lines []string
	for each := range strings.FieldsSeq(texts) {
		lines = append(lines, fmt.Sprintf(
			`{'id':'ID:%s','broker_in_time':1,'destination':'topic://prices','subscription':{'client_id':'ann','name':'%s','topic':'%s'},'body':'%[1]s'}`, each, name, topic))
	}
	r.load(lines...)
}

func (r *returnRig) request(ctx context.Context, method, path string, body any) (answer io.ReadCloser, err error) {
	do := func() {
		encoded, _ := json.Marshal(body) // the broker would refuse it
		request, _ := http.NewRequestWithContext(ctx, method, "http://"+r.server.Addr("http").String()+"/api/v1"+path, bytes.NewReader(encoded))
		response, failure := http.DefaultClient.Do(request)
		r.check(failure)
		defer response.Body.Close()
		content, failure := io.ReadAll(response.Body)
		r.check(failure)
		if answer = io.NopCloser(bytes.NewReader(content)); response.StatusCode != http.StatusOK {
			r.t.Fatalf("%s %s: %s", method, path, content)
		}
	}
	if method == http.MethodGet { // to die there is to die after the step before
		do()
		return answer, nil
	}
	err = r.to.step(do)
	return answer, err
}

// goBack expects the run to reach its end.
func (r *returnRig) goBack() *Report {
	r.t.Helper()
	r.to.left = sound
	report, err := returnTo(r.t.Context(), r.request, r.to, Options{})
	r.check(err)
	return report
}

func (r *returnRig) wantInClassic(want map[string]string) {
	r.t.Helper()
	if got := r.to.contents(); !maps.Equal(got, want) {
		r.t.Fatalf("Classic has %q, want %q", got, want)
	}
}

const farOff = `'job':{'due':'2090-01-01T00:00:00Z'}`

func TestGoingBackMayDieAtAnyStep(t *testing.T) {
	for steps := 0; ; steps++ {
		r := newReturnRig(t)
		r.to.room = 2
		r.to.stock(backlog{destination: openwire.Topic("prices"), clientID: "bob", subscription: "left"})
		r.load(`{'id':'ID:same','destination':'orders','body':'a'}`, `{'id':'ID:same','destination':'orders','body':'b'}`, `{'destination':'orders','body':'c'}`,
			`{'destination':'orders','body':'once',`+farOff+`}`,
			`{'destination':'orders','body':'cron','job':{'due':'2090-01-01T00:00:00Z','repeats_left':1},'properties':{'AMQ_SCHEDULED_CRON':'0 0 1 1 *','AMQ_SCHEDULED_REPEAT':{'int':5}}}`)
		r.stockSubscription("all", "prices", "1 2 3")
		r.stockSubscription("gaps", ">", "1 3")
		r.to.left = steps
		_, err := returnTo(t.Context(), r.request, r.to, Options{})
		r.want(r.goBack().Problems())
		r.wantInClassic(map[string]string{
			"queue://orders": "a b c", "subscription all of ann": "1 2 3", "subscription gaps of ann": "1 3", "jobs": "cron cron once",
		})
		r.check(r.server.Close())
		if err == nil {
			return
		}
	}
}

func TestEachSubscriptionKeepsItsOrder(t *testing.T) {
	for _, c := range []struct {
		a, b      string
		published int
	}{
		{"1 2 3 4", "3 4", 4}, {"3 4", "1 2 3 4", 4}, {"1 3 4 5 6", "2 3", 6}, {"1 2", "3 4", 4}, {"1 2", "2 1", 3}, {"1 1", "1", 2},
	} {
		r := newReturnRig(t)
		r.stockSubscription("a", "prices", c.a)
		r.stockSubscription("b", "prices", c.b)
		r.want(r.goBack().Problems())
		r.wantInClassic(map[string]string{"subscription a of ann": c.a, "subscription b of ann": c.b})
		if r.to.published != c.published {
			t.Errorf("%q and %q took %d sends, want %d", c.a, c.b, r.to.published, c.published)
		}
	}
}

func TestWhatCannotGoBackStaysAndIsNamed(t *testing.T) {
	r := newReturnRig(t)
	r.load(`{'destination':'free','body':'free'}`, `{'destination':'guarded','body':'secret'}`, `{'destination':'live'}`, `{'destination':'relay'}`,
		`{'destination':'free','body':'secret',`+farOff+`}`, `{'destination':'free','body':'job',`+farOff+`}`,
		`{'subscription':{'client_id':'cat','name':'edited','topic':'news','selector':'n > 1'}}`)
	r.stockSubscription("all", "prices", "1")
	r.to.refuses, r.to.copied = "secret", map[openwire.Destination]string{openwire.Queue("relay"): "queue://relayed"}
	r.to.stock(backlog{destination: openwire.Topic("prices"), clientID: "bob", subscription: "busy"})
	r.to.clients = map[openwire.ConnectionID]*openwire.ConnectionInfo{"b": {ClientID: "bob"}}

	conn, err := client.Dial(t.Context(), r.server.Addr("openwire").String(), client.Options{})
	r.check(err)
	defer conn.Close()
	_, err = conn.Consume(t.Context(), openwire.Queue("live"), client.ConsumerOptions{Ack: client.ClientAck})
	r.check(err)
	tx, err := conn.BeginXA(t.Context(), openwire.XATransactionID{GlobalID: "\x01", BranchQualifier: "\x02"})
	r.check(err)
	r.check(tx.Send(t.Context(), openwire.Queue("free"), client.NewText("in doubt")))
	_, err = tx.Prepare(t.Context())
	r.check(err)

	r.want(r.goBack().Problems(), "queue://guarded: not authorized", "queue://live: a client or a bridge consumes it",
		"queue://relay: its messages would also reach queue://relayed",
		"subscription all of ann: it shares topic://prices with subscription busy of bob", "subscription edited of cat: Classic would not give",
		"scheduled jobs: job ID:", "XID:[0,globalId=1,branchId=2]: this XA branch is prepared on amqd")
	r.wantInClassic(map[string]string{"queue://free": "free", "jobs": "job"})
	var jobs struct{ Items []broker.JobView }
	r.check(r.call(http.MethodGet, "/jobs", nil, &jobs))
	if len(jobs.Items) != 1 || jobs.Items[0].Due.UTC().Year() != 2090 {
		t.Errorf("the refused job is not as it was: %+v", jobs.Items)
	}
}

func TestAJobThatClassicDiedBeforeSchedulingIsSentAgain(t *testing.T) {
	r := newReturnRig(t)
	r.load(`{'destination':'orders','body':'job',` + farOff + `}`)
	r.to.losesJob = true
	if _, err := returnTo(t.Context(), r.request, r.to, Options{}); !errors.Is(err, errDead) {
		t.Fatal(err)
	}
	r.want(r.goBack().Problems())
	r.wantInClassic(map[string]string{"jobs": "job"})
}

func TestWhatClassicIsAskedToSchedule(t *testing.T) {
	due := time.Now().Add(time.Hour).UnixMilli()
	for _, c := range []struct {
		job    messagejson.Job
		asCron bool
		want   map[string]any
	}{
		{messagejson.Job{DueMillis: due, RepeatsLeft: 5}, true, map[string]any{propertyCron: "0 * * * *", propertyPeriod: "10", propertyRepeat: "5"}},
		{messagejson.Job{DueMillis: due, RepeatsLeft: 2}, false, map[string]any{propertyPeriod: "10", propertyRepeat: int32(2)}},
		{messagejson.Job{DueMillis: due, Redelivery: true}, false, map[string]any{}},
	} {
		m := &openwire.Message{Timestamp: 1000, Expiration: 1500}
		err := m.SetProperties(map[string]any{propertyJobID: "old", propertyCron: "0 * * * *", propertyPeriod: "10", propertyRepeat: "5"})
		before := time.Now().UnixMilli()
		_, scheduleErr := reschedule(m, c.job, c.asCron)
		got, _ := m.Properties()
		delay, delayed := got[propertyDelay].(int64)
		delete(got, propertyDelay)
		onTime := due-time.Now().UnixMilli() <= delay && delay <= due-before
		if err := errors.Join(err, scheduleErr); err != nil || !reflect.DeepEqual(got, c.want) || delayed == c.asCron || delayed && !onTime || m.Expiration != due+500 {
			t.Errorf("%+v became %v after %d ms, to expire at %d: %v", c.job, got, delay, m.Expiration, err)
		}
	}
}
