package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/amqd/amqd/broker"
)

type disconnectCommand struct {
	Client string `arg:"" help:"The client's id, its connection's id, or the id of one of its consumers."`
	yesFlag
	httpFlags
}

func (c *disconnectCommand) Run(ctx context.Context, term *terminal) error {
	all, err := fetchAll[broker.ConnectionView](ctx, &c.httpFlags, "/connections", url.Values{})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(each broker.ConnectionView) bool { return each.ClientID == c.Client || each.ID == c.Client })
	if parts := strings.Split(c.Client, ":"); i < 0 && len(parts) > 2 { // a consumer's id adds two numbers
		i = slices.IndexFunc(all, func(each broker.ConnectionView) bool {
			return each.ID == strings.Join(parts[:len(parts)-2], ":")
		})
	}
	if i < 0 {
		return fmt.Errorf("no client %q is connected; amqd connections lists those that are", c.Client)
	}
	who := fmt.Sprintf("%s at %s", all[i].ClientID, all[i].Address)
	if err := c.ask(ctx, term, all[i].ID, who); err != nil {
		return err
	}
	if err := c.call(ctx, http.MethodDelete, "/connections/"+pathSegment(all[i].ID), nil, nil); err != nil {
		return err
	}
	_, err = fmt.Fprintf(term.out, "Disconnected %s.\n", printable(who))
	return err
}

// ask says what the end of the connection does to messages, and asks whether to go on.
func (c *disconnectCommand) ask(ctx context.Context, term *terminal, id, who string) error {
	if c.Yes {
		return nil
	}
	var n broker.ConnectionCount
	if err := c.call(ctx, http.MethodGet, "/connections/"+pathSegment(id)+"/count", nil, &n); err != nil {
		return err
	}
	if n == (broker.ConnectionCount{}) {
		fmt.Fprintln(term.err, "It holds no messages.")
	}
	for _, effect := range []struct {
		messages int64
		text     string
	}{
		{n.NonDurable, "%s for its non-durable topic subscribers will be lost.\n"},
		{n.Temporary, "%s in its temporary queues will be lost.\n"},
		{n.Uncommitted, "%s that it has sent and not committed will be rolled back.\n"},
		{n.Blocked, "%s that it has sent to full destinations will not arrive.\n"},
		{n.Unacknowledged, "%s that it has not acknowledged will be delivered again.\n"},
	} {
		if effect.messages > 0 {
			fmt.Fprintf(term.err, effect.text, count(int(effect.messages), "message"))
		}
	}
	return c.confirm(ctx, term, "Close the connection of "+who+", and roll back its transactions?")
}

type xaCommand struct {
	List     xaListCommand    `cmd:"" default:"withargs" help:"List the prepared XA branches."`
	Commit   xaResolveCommand `cmd:"" help:"Commit a prepared branch."`
	Rollback xaResolveCommand `cmd:"" help:"Roll a prepared branch back."`
}

type xaListCommand struct{ listFlags }

func (c *xaListCommand) Run(ctx context.Context, term *terminal) error {
	const headings = "BRANCH,AGE,SENT,CONSUMED,DESTINATIONS"
	return printList(ctx, term, &c.listFlags, "/branches", url.Values{}, headings, func(b broker.BranchView) []any {
		return []any{b.ID, age(b.Since), b.Sends, b.Acks, strings.Join(b.Destinations, " ")}
	})
}

type xaResolveCommand struct {
	Branch string `arg:"" help:"The branch, as amqd xa lists it."`
	yesFlag
	httpFlags
}

func (c *xaResolveCommand) Run(ctx context.Context, term *terminal, parsed *kong.Context) error {
	verb := parsed.Selected().Name
	if err := c.ask(ctx, term, verb); err != nil {
		return err
	}
	if err := c.call(ctx, http.MethodPost, "/branches/"+pathSegment(c.Branch)+"/"+verb, nil, nil); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out, "The %s is done.\n", verb)
	return err
}

// ask says what the decision does to the branch's messages, and asks whether to go on.
func (c *xaResolveCommand) ask(ctx context.Context, term *terminal, verb string) error {
	if c.Yes {
		return nil
	}
	all, err := fetchAll[broker.BranchView](ctx, &c.httpFlags, "/branches", url.Values{"search": {c.Branch}})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(b broker.BranchView) bool { return b.ID == c.Branch })
	if i < 0 {
		return fmt.Errorf("no prepared XA branch has the id %q; amqd xa lists those that there are", c.Branch)
	}
	effect := map[string]string{
		"commit":   "This delivers %s that the branch has sent, and removes %d that it has consumed.\n",
		"rollback": "This discards %s that the branch has sent, and returns %d that it has consumed.\n",
	}[verb]
	fmt.Fprintf(term.err, effect, count(all[i].Sends, "message"), all[i].Acks)
	return c.confirm(ctx, term, fmt.Sprintf("If its transaction manager decided otherwise, the transaction will be half done. Really %s %s?", verb, c.Branch))
}
