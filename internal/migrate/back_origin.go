package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
)

// An API makes a request to a path under amqd's /api/v1, with a body as JSON unless that is nil.
// Its error for a 404 wraps broker.ErrNotFound.
type API func(ctx context.Context, method, path string, body any) (io.ReadCloser, error)

// An origin is the amqd that is left.
type origin struct{ request API }

// holdings are what amqd has, and who else uses it, at one moment.
type holdings struct {
	topics   []openwire.Destination
	backlogs []holding
	jobs     int64
	branches []broker.BranchView
	clients  []string
}

type holding struct {
	backlog
	size     int64
	whyInUse string
}

func (o origin) call(ctx context.Context, method, path string, body, result any) error {
	answer, err := o.request(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	return json.NewDecoder(answer).Decode(result)
}

// list reads every page, unless err is already set.
func list[T any](ctx context.Context, o origin, path string, err *error) (all []T) {
	for *err == nil {
		var page api.Page[T]
		*err = o.call(ctx, http.MethodGet, fmt.Sprintf("%s?limit=%d&offset=%d", path, api.MaxLimit, len(all)), nil, &page)
		if all = append(all, page.Items...); len(all) >= page.Total || len(page.Items) == 0 {
			break
		}
	}
	return all
}

func (o origin) holdings(ctx context.Context) (*holdings, error) {
	var state api.Broker
	err := o.call(ctx, http.MethodGet, "/broker", nil, &state)
	held := &holdings{branches: list[broker.BranchView](ctx, o, "/branches", &err)}
	if state.Totals != nil {
		held.jobs = state.Jobs
	}
	for _, t := range list[service.Destination](ctx, o, "/topics", &err) {
		if topic := openwire.Topic(t.Name); !t.Temporary && !openwire.IsAdvisory(topic) && !topic.IsWildcard() && !strings.HasPrefix(t.Name, jobManagement.Name) {
			held.topics = append(held.topics, topic)
		}
	}
	for _, q := range list[service.Destination](ctx, o, "/queues", &err) {
		if !q.Temporary && q.Name != broker.ReceiptQueue && q.Name != returnQueue.Name {
			held.add(backlog{destination: openwire.Queue(q.Name)}, q.Size, q.InFlight, q.Consumers > 0)
		}
	}
	for _, s := range list[broker.SubscriptionView](ctx, o, "/subscriptions", &err) {
		topic, _ := openwire.ParseDestination(s.Topic, openwire.KindTopic) // amqd has accepted it
		b := backlog{destination: topic, clientID: s.ClientID, subscription: s.Name, selector: s.Selector, noLocal: s.NoLocal}
		held.add(b, s.Pending+s.InFlight, s.InFlight, s.Active)
	}
	for _, c := range list[broker.ConnectionView](ctx, o, "/connections", &err) {
		held.clients = append(held.clients, fmt.Sprintf("client %s at %s", c.ClientID, c.Address))
	}
	return held, err
}

func (held *holdings) add(b backlog, size, inFlight int64, consumed bool) {
	h := holding{backlog: b, size: size}
	switch {
	case size == 0:
	case consumed:
		h.whyInUse = "a client or a bridge consumes it on amqd; stop it"
	case inFlight > 0:
		h.whyInUse = fmt.Sprintf("a transaction or a prepared XA branch holds %d of its messages; let that finish", inFlight)
	}
	held.backlogs = append(held.backlogs, h)
}

func pathOf(b broker.BacklogName) string {
	// A bare "." or ".." would be resolved away.
	escape := func(name string) string { return "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }
	switch {
	case b.IsScheduler():
		return "/jobs"
	case b.Queue.IsZero():
		return "/subscriptions" + escape(b.ClientID) + escape(b.Subscription)
	}
	return "/queues" + escape(b.Queue.String())
}

func (o origin) records(ctx context.Context, method, path string, body any) (all []messagejson.Record, _ error) {
	answer, err := o.request(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	for lines := messagejson.NewReader(answer, messagejson.MaxLineBytes(math.MaxInt32)); ; {
		record, err := lines.Read()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, fmt.Errorf("read amqd's messages: %w", err)
		}
		all = append(all, record)
	}
}

// export returns at least one message, if there is any beyond the position.
func (o origin) export(ctx context.Context, from broker.BacklogName, after uint64, limit, maxBytes int) ([]messagejson.Record, error) {
	return o.records(ctx, http.MethodGet, fmt.Sprintf("%s/export?after=%d&limit=%d&max_bytes=%d", pathOf(from), after, limit, maxBytes), nil)
}

// remove returns how many of the messages were still there.
func (o origin) remove(ctx context.Context, from broker.BacklogName, places broker.Places) (int64, error) {
	var out api.Outcome
	err := o.call(ctx, http.MethodPost, pathOf(from)+"/remove", api.Places{Messages: places}, &out)
	switch {
	case errors.Is(err, broker.ErrNotFound): // it has been deleted since an earlier run
		return 0, nil
	case err == nil && out.InFlight > 0:
		err = fmt.Errorf("a client of amqd holds %d messages that Classic has got; stop it", out.InFlight)
	}
	return out.Done, err
}

func (o origin) setJobsHeld(ctx context.Context, places broker.Places, held bool) ([]messagejson.Record, error) {
	path := "/jobs/release"
	if held {
		path = "/jobs/hold"
	}
	return o.records(ctx, http.MethodPost, path, api.Places{Messages: places})
}
