package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
)

// listFlags are the flags of every subcommand that prints a table.
type listFlags struct {
	Sort string `placeholder:"FIELD" help:"Sort by a field of --json; --sort=-FIELD reverses."`
	JSON bool   `name:"json" help:"Print JSON."`
	httpFlags
}

type searchArgument struct {
	Search string `arg:"" optional:"" help:"List only those that mention this text."`
}

func (a searchArgument) query() url.Values { return url.Values{"search": {a.Search}} }

func printList[T any](ctx context.Context, term *terminal, f *listFlags, path string, query url.Values, headings string, row func(T) []any) error {
	query.Set("sort", f.Sort)
	items, err := fetchAll[T](ctx, &f.httpFlags, path, query)
	switch {
	case err != nil:
		return err
	case f.JSON:
		return printJSON(term.out, items)
	}
	return printTable(term.out, headings, items, row)
}

// notes lists the words whose conditions hold.
func notes(words map[string]bool) string {
	maps.DeleteFunc(words, func(_ string, holds bool) bool { return !holds })
	return strings.Join(slices.Sorted(maps.Keys(words)), ", ")
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func age(since time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return max(time.Since(since), 0).Round(time.Second).String()
}

type queuesCommand struct {
	searchArgument
	listFlags
}

func (c *queuesCommand) Run(ctx context.Context, term *terminal) error {
	const headings = "QUEUE,SIZE,IN FLIGHT,CONSUMERS,ENQUEUED,DEQUEUED,EXPIRED,STORED,NOTES"
	return printList(ctx, term, &c.listFlags, "/queues", c.query(), headings, func(q service.Destination) []any {
		remarks := notes(map[string]bool{
			"paused":       q.Paused,
			"dead letters": q.Size > 0 && q.DeadLetters,
			"no consumer":  q.Size > 0 && !q.DeadLetters && q.Consumers == 0,
		})
		return []any{q.Name, q.Size, q.InFlight, q.Consumers, q.Enqueued, q.Dequeued, q.Expired, size(q.StoreBytes), remarks}
	})
}

type topicsCommand struct {
	searchArgument
	listFlags
}

func (c *topicsCommand) Run(ctx context.Context, term *terminal) error {
	const headings = "TOPIC,BACKLOG,CONSUMERS,ENQUEUED,DEQUEUED,DISCARDED"
	return printList(ctx, term, &c.listFlags, "/topics", c.query(), headings, func(t service.Destination) []any {
		return []any{t.Name, t.Size, t.Consumers, t.Enqueued, t.Dequeued, t.Discarded}
	})
}

type consumersCommand struct {
	Queue string `arg:"" optional:"" help:"List only those of this queue, or of topic://NAME."`
	Slow  bool   `help:"List only the slow ones."`
	listFlags
}

func (c *consumersCommand) Run(ctx context.Context, term *terminal) error {
	query := url.Values{"destination": {c.Queue}, "slow": {fmt.Sprint(c.Slow)}, "measure": {"true"}}
	const headings = "DESTINATION,CLIENT,RATE,IN FLIGHT,PREFETCH,ACKNOWLEDGED,SELECTOR,NOTES"
	return printList(ctx, term, &c.listFlags, "/consumers", query, headings, func(each broker.ConsumerView) []any {
		rate := "-"
		if each.Rate != nil {
			rate = fmt.Sprintf("%.1f/s", *each.Rate)
		}
		remarks := notes(map[string]bool{
			"slow by " + strings.Join(each.Slow, " and "): len(each.Slow) > 0,
			"durable": each.Subscription != "", "exclusive": each.Exclusive, "browser": each.Browser, "bridge": each.Bridge,
		})
		return []any{each.Destination, each.ClientID, rate, each.InFlight, each.Prefetch, each.Acknowledged, each.Selector, remarks}
	})
}

type producersCommand struct {
	searchArgument
	listFlags
}

func (c *producersCommand) Run(ctx context.Context, term *terminal) error {
	const headings = "DESTINATION,CLIENT,SENT,BLOCKED FOR,NOTES"
	return printList(ctx, term, &c.listFlags, "/producers", c.query(), headings, func(p broker.ProducerView) []any {
		remarks := notes(map[string]bool{"blocked": p.Blocked, "any destination": p.Destination == ""})
		return []any{cmp.Or(p.Destination, p.LastDestination, "-"), p.ClientID, p.Sent, time.Duration(p.BlockedMs) * time.Millisecond, remarks}
	})
}

type connectionsCommand struct {
	searchArgument
	listFlags
}

func (c *connectionsCommand) Run(ctx context.Context, term *terminal) error {
	const headings = "CLIENT,USER,ADDRESS,AGE,CONSUMERS,PRODUCERS,NOTES"
	return printList(ctx, term, &c.listFlags, "/connections", c.query(), headings, func(each broker.ConnectionView) []any {
		remarks := notes(map[string]bool{
			"bridge": each.Bridge, "in a transaction": each.Transactions > 0, "blocked": each.HeldSends > 0,
		})
		return []any{each.ClientID, each.User, each.Address, age(each.Since), each.Consumers, each.Producers, remarks}
	})
}

type subscriptionsCommand struct {
	searchArgument
	listFlags
}

func (c *subscriptionsCommand) Run(ctx context.Context, term *terminal) error {
	const headings = "CLIENT,NAME,TOPIC,PENDING,STORED,OFFLINE FOR,SELECTOR"
	return printList(ctx, term, &c.listFlags, "/subscriptions", c.query(), headings, func(s broker.SubscriptionView) []any {
		return []any{s.ClientID, s.Name, s.Topic, s.Pending, size(s.StoreBytes), age(s.OfflineSince), s.Selector}
	})
}

type bridgesCommand struct{ listFlags }

func (c *bridgesCommand) Run(ctx context.Context, term *terminal) error {
	const headings = "BRIDGE,URL,BROKER,FORWARDED,RECEIVED,UNCONFIRMED,NOTES"
	return printList(ctx, term, &c.listFlags, "/bridges", url.Values{}, headings, func(b service.Bridge) []any {
		remarks := notes(map[string]bool{
			strings.TrimSuffix("down: "+b.Error, ": "): !b.Connected, "duplex": b.Duplex, "inbound": b.Inbound,
		})
		return []any{b.Name, b.URL, b.RemoteName, b.Forwarded, b.Received, b.Unconfirmed, remarks}
	})
}

type spaceCommand struct{ listFlags }

func (c *spaceCommand) Run(ctx context.Context, term *terminal) error {
	const headings = "KIND,NAME,MESSAGES,STORED,SPILLED"
	return printList(ctx, term, &c.listFlags, "/space", url.Values{}, headings, func(h broker.SpaceUse) []any {
		return []any{h.Kind, h.Name, h.Messages, size(h.StoreBytes), size(h.SpillBytes)}
	})
}
