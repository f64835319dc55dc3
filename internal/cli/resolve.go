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
	if err := c.confirm(ctx, term, "Close the connection of "+who+", and roll back its transactions?"); err != nil {
		return err
	}
	if err := c.call(ctx, http.MethodDelete, "/connections/"+pathSegment(all[i].ID), nil, nil); err != nil {
		return err
	}
	_, err = fmt.Fprintf(term.out, "Disconnected %s.\n", printable(who))
	return err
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
	question := fmt.Sprintf("If its transaction manager decided otherwise, the transaction will be half done. Really %s %s?",
		verb, c.Branch)
	if err := c.confirm(ctx, term, question); err != nil {
		return err
	}
	if err := c.call(ctx, http.MethodPost, "/branches/"+pathSegment(c.Branch)+"/"+verb, nil, nil); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out, "The %s is done.\n", verb)
	return err
}
