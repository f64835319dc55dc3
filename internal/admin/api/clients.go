package api

import (
	"cmp"
	"slices"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

func (c *call) listBridges() (any, error)  { return page(c.query, c.Network, "name") }
func (c *call) listBranches() (any, error) { return page(c.query, c.Branches, "since") }
func (c *call) listSpace() (any, error)    { return page(c.query, c.Space, "-store_bytes") }

func (c *call) listConnections() (any, error) {
	blocked := c.query.flag("blocked")
	return page(c.query, func() []broker.ConnectionView {
		return slices.DeleteFunc(c.Connections(), func(each broker.ConnectionView) bool { return blocked && each.HeldSends == 0 })
	}, "client_id")
}

func (c *call) getConnection() (any, error) {
	if err := c.query.done(); err != nil {
		return nil, err
	}
	return c.Connection(c.r.PathValue("id"))
}

func (c *call) listProducers() (any, error) {
	connection, name := c.query.text("connection"), c.destinationFilter()
	return page(c.query, func() []broker.ProducerView {
		return slices.DeleteFunc(c.Producers(), func(each broker.ProducerView) bool {
			sendsThere := name.IsZero() || slices.Contains(each.Info.Destination.Members(), name) || each.LastDestination == name.String()
			return !sendsThere || each.ConnectionID != cmp.Or(connection, each.ConnectionID)
		})
	}, "destination")
}

func (c *call) listSubscriptions() (any, error) {
	name := c.destinationFilter()
	return page(c.query, func() []broker.SubscriptionView {
		return slices.DeleteFunc(c.Subscriptions(c.r.Context()), func(each broker.SubscriptionView) bool {
			return !name.IsZero() && !service.ConsumesFrom(&openwire.ConsumerInfo{Destination: openwire.Topic(each.Topic)}, name)
		})
	}, "client_id")
}

func (c *call) getSubscription() (any, error) {
	s := c.subscriptionName()
	if err := c.query.done(); err != nil {
		return nil, err
	}
	for _, each := range c.Subscriptions(c.r.Context()) {
		if each.ClientID == s.ClientID && each.Name == s.Name {
			return each, nil
		}
	}
	return nil, broker.Refusef(broker.ErrNotFound, "client %q has no durable subscription named %q", s.ClientID, s.Name)
}

// subscriptionName reads the names in the path or, under /subscription, in the query, which can hold any name.
func (c *call) subscriptionName() SubscriptionName {
	if client := c.r.PathValue("client"); client != "" {
		return SubscriptionName{client, c.r.PathValue("name")}
	}
	return SubscriptionName{c.query.text("client_id"), c.query.text("name")}
}

func (c *call) listTrouble() (any, error) {
	name := c.destinationFilter()
	return page(c.query, func() []trouble.Entry { return c.TroubleOf(name) }, "-time")
}

// destinationFilter returns the destination that a list is to be narrowed to, or zero for none.
func (c *call) destinationFilter() openwire.Destination {
	text := c.query.text("destination")
	if text == "" {
		return openwire.Destination{}
	}
	name, err := parseDestination(text, openwire.KindQueue)
	c.query.fail(err)
	return name
}

func (c *call) listConsumers() (any, error) {
	measure, slow, advisory := c.query.flag("measure"), c.query.flag("slow"), c.query.flag("advisory")
	connection, name := c.query.text("connection"), c.destinationFilter()
	return page(c.query, func() []broker.ConsumerView {
		return slices.DeleteFunc(c.RatedConsumers(c.r.Context(), measure), func(each broker.ConsumerView) bool {
			if slow && len(each.Slow) == 0 || each.ConnectionID != cmp.Or(connection, each.ConnectionID) {
				return true
			}
			if name.IsZero() {
				// Every Java connection has an advisory consumer, and those would crowd out the rest.
				return !advisory && openwire.IsAdvisory(each.Info.Destination)
			}
			return !service.ConsumesFrom(each.Info, name)
		})
	}, "destination")
}

func (c *call) disconnect() (any, error) {
	return nil, c.Disconnect(c.r.Context(), c.r.PathValue("id"))
}

func (c *call) countConnection() (any, error) { return c.CountConnection(c.r.PathValue("id")) }

func (c *call) unsubscribe() (any, error) {
	return nil, c.Unsubscribe(c.r.Context(), c.r.PathValue("client"), c.r.PathValue("name"))
}

// SubscriptionName names a durable subscription in a body. A browser cannot put a name such as ".." in a path.
type SubscriptionName struct {
	ClientID string `json:"client_id"`
	Name     string `json:"name"`
}

func (c *call) unsubscribeByBody() (any, error) {
	var given SubscriptionName
	if err := ReadJSON(c.r, &given); err != nil {
		return nil, err
	}
	return nil, c.Unsubscribe(c.r.Context(), given.ClientID, given.Name)
}

func (c *call) resolve() (any, error) {
	return nil, c.Resolve(c.r.Context(), c.r.PathValue("id"), c.verb() == "commit")
}
