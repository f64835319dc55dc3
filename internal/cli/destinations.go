package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
)

func isTopic(name string) bool { return strings.HasPrefix(name, "topic://") }

// destinationPath returns the API's path for a queue, or for topic://NAME.
func destinationPath(name string) string {
	if isTopic(name) {
		return "/topics/" + pathSegment(name)
	}
	return "/queues/" + pathSegment(name)
}

type createCommand struct {
	Queue string `arg:"" help:"The queue, or topic://NAME."`
	httpFlags
}

func (c *createCommand) Run(ctx context.Context, term *terminal) error {
	outcome := "Created %s.\n"
	if err := c.call(ctx, http.MethodGet, destinationPath(c.Queue), nil, nil); err == nil {
		outcome = "%s exists already.\n"
	}
	// Even then: a topic that was created automatically is stored from now on.
	if err := c.call(ctx, http.MethodPut, destinationPath(c.Queue), nil, nil); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out, outcome, printable(c.Queue))
	return err
}

type deleteCommand struct {
	Queue string `arg:"" help:"The queue, or topic://NAME. It is never a pattern."`
	yesFlag
	httpFlags
}

func (c *deleteCommand) Run(ctx context.Context, term *terminal) error {
	var d service.Destination
	if err := c.call(ctx, http.MethodGet, destinationPath(c.Queue), nil, &d); err != nil {
		return err
	}
	question := fmt.Sprintf("%s holds %s. Delete it?", d.Name, count(int(d.Size), "message"))
	if isTopic(c.Queue) {
		question = fmt.Sprintf("The subscriptions of %s hold %s. Delete it, with its durable subscriptions?", c.Queue, count(int(d.Size), "message"))
	}
	if err := c.confirm(ctx, term, question); err != nil {
		return err
	}
	if err := c.call(ctx, http.MethodDelete, destinationPath(c.Queue), nil, nil); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out, "Deleted %s.\n", printable(c.Queue))
	return err
}

// subscriptionArguments name one durable subscription.
type subscriptionArguments struct {
	Client string `arg:"" help:"The client's id, as amqd subscriptions lists it."`
	Name   string `arg:"" help:"The subscription's name."`
}

func (a subscriptionArguments) path() string {
	return "/subscriptions/" + pathSegment(a.Client) + "/" + pathSegment(a.Name)
}

type unsubscribeCommand struct {
	subscriptionArguments
	yesFlag
	httpFlags
}

func (c *unsubscribeCommand) Run(ctx context.Context, term *terminal) error {
	all, err := fetchAll[broker.SubscriptionView](ctx, &c.httpFlags, "/subscriptions", url.Values{"search": {c.Name}})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(s broker.SubscriptionView) bool { return s.ClientID == c.Client && s.Name == c.Name })
	if i < 0 {
		return fmt.Errorf("client %q has no durable subscription named %q; amqd subscriptions lists those that there are", c.Client, c.Name)
	}
	s := all[i]
	question := fmt.Sprintf("The subscription %s of %s to %s holds %s. Delete it?",
		s.Name, s.ClientID, s.Topic, count(int(s.Pending+s.InFlight), "message"))
	if err := c.confirm(ctx, term, question); err != nil {
		return err
	}
	if err := c.call(ctx, http.MethodPost, "/unsubscribe", api.SubscriptionName{ClientID: c.Client, Name: c.Name}, nil); err != nil {
		return err
	}
	_, err = fmt.Fprintf(term.out, "Deleted the subscription %s of %s.\n", printable(s.Name), printable(s.ClientID))
	return err
}
