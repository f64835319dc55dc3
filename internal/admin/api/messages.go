package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// MaxRequestBytes bounds the body of any request but an import.
const MaxRequestBytes = 16 << 20

const (
	// browseTimeout bounds a browse, which may have to read a whole queue to fill its page.
	browseTimeout  = 5 * time.Minute
	defaultMaxBody = 4 << 10
	// A page of messages ends early once it has about maxPageBytes.
	maxPageBytes = 16 << 20
	// MaxBodyBytes is the most of one body that an answer shows.
	MaxBodyBytes = maxPageBytes
)

// BrowseRoute may be called by a user who has only the right to read its queue.
const BrowseRoute = "GET " + Prefix + "/queues/{name}/messages"

// A browseFunc is Instance.Browse, for one queue or subscription.
type browseFunc func(context.Context, browser.Selection, browser.Position, func(broker.Found) bool) error

func (c *call) browse() (any, error) {
	name, err := c.destination()
	if err != nil {
		return nil, err
	}
	return c.pageOfMessages(c.queueBrowser(name))
}

func (c *call) browseSubscription() (any, error) { return c.pageOfMessages(c.subscriptionBrowser()) }

func (c *call) queueBrowser(name openwire.Destination) browseFunc {
	return func(ctx context.Context, which browser.Selection, after browser.Position, visit func(broker.Found) bool) error {
		return c.Browse(ctx, name, which, after, visit)
	}
}

func (c *call) subscriptionBrowser() browseFunc {
	s := c.subscriptionName()
	return func(ctx context.Context, which browser.Selection, after browser.Position, visit func(broker.Found) bool) error {
		return c.BrowseSubscription(ctx, s.ClientID, s.Name, which, after, visit)
	}
}

func (c *call) countMessages() (any, error) {
	name, nameErr := c.destination()
	which, selectorErr := c.query.selection()
	if err := cmp.Or(nameErr, selectorErr, c.query.done()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), browseTimeout)
	defer cancel()
	return c.Count(ctx, name, which)
}

func (q *query) selection() (browser.Selection, error) {
	which, err := selection(q.text("selector"), q.all("id"))
	which.At = q.position("position")
	return which, err
}

func (q *query) maxBody() int { return q.number("max_body", defaultMaxBody, 0, MaxBodyBytes) }

func (c *call) pageOfMessages(browse browseFunc) (any, error) {
	which, selectorErr := c.query.selection()
	after := c.query.position("after")
	maxBody, withTypes, onlyInFlight := c.query.maxBody(), c.query.flag("types"), c.query.flag("in_flight")
	result := CursorPage[service.Message]{Items: []service.Message{}, limit: c.query.limit()}
	if err := cmp.Or(selectorErr, c.query.done()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), browseTimeout)
	defer cancel()
	bytes := 0
	err := browse(ctx, which, after, func(found broker.Found) bool {
		if onlyInFlight && !found.InFlight {
			return true
		}
		if result.isFull() {
			result.setNext()
			return false
		}
		m := service.Describe(found.Message, maxBody)
		m.Position, m.InFlight = found.Position, found.InFlight
		if withTypes {
			m.AddTypes(found.Message)
		}
		result.add(m, found.Position)
		bytes += min(m.BodyBytes, maxBody) + len(found.Message.MarshalledProperties)
		if bytes >= maxPageBytes {
			result.limit = len(result.Items)
		}
		return true
	})
	return result, err
}

func (c *call) deleteMessage() (any, error) {
	return c.withDestination(func(name openwire.Destination) error {
		var progress broker.Progress
		id := c.r.PathValue("id")
		err := c.Apply(c.r.Context(), broker.BulkOp{
			Action: broker.Purge, Queue: name, Selection: browser.Selection{IDs: []string{id}},
		}, &progress)
		switch {
		case err != nil, progress.Done.Load() > 0:
			return err
		case progress.InFlight.Load() > 0:
			return fmt.Errorf("message %.200s is %w: a consumer holds it", id, broker.ErrInUse)
		}
		return fmt.Errorf("message %.200s: %w in %s", id, broker.ErrNotFound, name)
	})
}
