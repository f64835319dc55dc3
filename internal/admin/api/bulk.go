package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// ProgressType in a bulk operation's Accept header asks for an Outcome on a line of
// its own now and then while it runs, and a last one that is Finished.
const ProgressType = "application/x-ndjson"

const progressEvery = 500 * time.Millisecond

// Order is the body of a purge, move, copy or retry. Empty, it chooses every message.
type Order struct {
	Selector *string           `json:"selector,omitempty"`
	IDs      []string          `json:"ids,omitempty"`
	Position *browser.Position `json:"position,string,omitempty"`
	To       string            `json:"to,omitempty"`
	Limit    *int64            `json:"limit,omitempty"`
}

// Outcome is how far a bulk operation has come.
type Outcome struct {
	Done     int64  `json:"done"`
	InFlight int64  `json:"in_flight"`
	Stranded int64  `json:"stranded"`
	Finished bool   `json:"finished"`
	Created  bool   `json:"created,omitempty"` // the target of a move or copy did not exist before
	Error    string `json:"error,omitempty"`
}

func outcome(p *broker.Progress, finished bool) Outcome {
	return Outcome{Done: p.Done.Load(), InFlight: p.InFlight.Load(), Stranded: p.Stranded.Load(), Finished: finished}
}

func (c *call) readBulkOp() (broker.BulkOp, error) {
	var given Order
	queue, err := c.destination()
	if err := cmp.Or(err, ReadJSON(c.r, &given)); err != nil {
		return broker.BulkOp{}, err
	}
	op, err := given.bulkOp(broker.Action(c.verb()))
	op.Queue = queue
	return op, err
}

// bulkOp leaves the queue to its caller.
func (given Order) bulkOp(action broker.Action) (op broker.BulkOp, err error) {
	op.Action = action
	switch needsTarget := op.Action == broker.Move || op.Action == broker.Copy; {
	// An empty value would choose every message, and probably comes from a script that found none.
	case given.Selector != nil && strings.TrimSpace(*given.Selector) == "":
		return op, invalid("selector is empty; leave it out to choose every message")
	case given.Position != nil && *given.Position == 0:
		return op, invalid("position must come from a browse")
	case given.IDs != nil && len(given.IDs) == 0:
		return op, invalid("ids is empty; leave it out to choose every message")
	case given.Limit != nil && *given.Limit < 1:
		return op, invalid("limit must be at least 1; leave it out for none")
	case needsTarget && given.To == "":
		return op, invalid(`a %s needs "to"`, op.Action)
	case !needsTarget && given.To != "":
		return op, invalid(`a %s takes no "to"`, op.Action)
	case needsTarget:
		if op.To, err = parseDestination(given.To, openwire.KindQueue); err != nil {
			return op, err
		}
	}
	op.Selection, err = selection(orZero(given.Selector), given.IDs)
	op.At, op.Limit = orZero(given.Position), orZero(given.Limit)
	return op, err
}

func orZero[T any](p *T) T { return *cmp.Or(p, new(T)) }

func (c *call) bulkOp() (any, error) {
	op, err := c.readBulkOp()
	if err != nil {
		return nil, err
	}
	targetIsNew := !op.To.IsZero() && !c.exists(op.To)
	var progress broker.Progress
	result := make(chan error, 1)
	go func() { result <- c.Apply(c.r.Context(), op, &progress) }()

	var ticks <-chan time.Time
	if c.r.Header.Get("Accept") == ProgressType {
		ticks = time.Tick(progressEvery)
	}
	for streaming := false; ; streaming = true {
		select {
		case <-ticks:
			c.report(outcome(&progress, false))
		case err := <-result:
			last := outcome(&progress, true)
			last.Created = targetIsNew && c.exists(op.To)
			if err != nil && last.Done > 0 {
				err = fmt.Errorf("stopped after %d messages: %w", last.Done, err)
			}
			if !streaming {
				return last, err
			}
			if err != nil {
				last.Error = err.Error()
			}
			c.report(last)
			return answered{}, nil
		}
	}
}

// report ignores errors: a client that has gone ends the request's context, and so the operation.
func (c *call) report(o Outcome) {
	c.w.Header().Set("Content-Type", ProgressType)
	_ = json.NewEncoder(c.w).Encode(o)
	_ = http.NewResponseController(c.w).Flush()
}
