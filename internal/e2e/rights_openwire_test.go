package e2e

import (
	"cmp"
	"errors"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// An attempt is one thing that a client may try.
type attempt func(*vault, *client.Conn) error

func sending(to openwire.Destination) attempt { return sendingWith(to, "plain", true) }

func sendingWith(to openwire.Destination, property string, value any) attempt {
	return func(v *vault, c *client.Conn) error { return c.Send(v.ctx, to, v.message(property, value)) }
}

func committing(to openwire.Destination, xid *openwire.XATransactionID) attempt {
	return func(v *vault, c *client.Conn) error {
		tx, err := c.Begin(v.ctx)
		if xid != nil {
			tx, err = c.BeginXA(v.ctx, *xid)
		}
		if err != nil {
			return err
		}
		return errors.Join(tx.Send(v.ctx, to, client.NewText("m")), c.Flush(v.ctx), tx.Commit(v.ctx))
	}
}

func consuming(from openwire.Destination, options client.ConsumerOptions) attempt {
	return func(v *vault, c *client.Conn) error {
		_, err := c.Consume(v.ctx, from, options)
		return err
	}
}

func browsing(queue openwire.Destination) attempt {
	return func(v *vault, c *client.Conn) error {
		for _, err := range c.Browse(v.ctx, queue, "") {
			return err
		}
		return nil
	}
}

func deleting(d openwire.Destination) attempt {
	return func(v *vault, c *client.Conn) error { return c.DeleteDestination(v.ctx, d) }
}

func requesting(command func(openwire.ConnectionID) openwire.Command) attempt {
	return func(v *vault, c *client.Conn) error {
		_, err := c.Request(v.ctx, command(c.ID()))
		return err
	}
}

// asEve logs in beforehand, and leaves the attempt for later.
func asEve(try attempt) func(*vault) func() error {
	return func(v *vault) func() error {
		eve, err := v.eve()
		if err != nil {
			return failing(err)
		}
		return func() error {
			err := try(v, eve)
			if _, thrown := errors.AsType[*openwire.Throwable](err); thrown {
				v.throws("SecurityException", err)
			}
			return err
		}
	}
}

// receiving is the way of a consumer that is open when eve's rights change.
func receiving(name string, from openwire.Destination, options client.ConsumerOptions, to func(string) openwire.Destination) way {
	return way{name: "go on receiving " + name, protocol: "openwire", typical: true, prepare: func(v *vault) func() error {
		eve, err := v.eve()
		var consumer *client.Consumer
		if err == nil {
			consumer, err = eve.Consume(v.ctx, from, options)
		}
		if err != nil {
			return failing(err)
		}
		return func() error {
			v.ok(v.send(v.root, to("secret.live")))
			_, err := consumer.Receive(v.ctx)
			return err
		}
	}}
}

func openWireWays() (ways []way) {
	queue, topic, plain := openwire.Queue, openwire.Topic, client.ConsumerOptions{}
	secret := queue("secret.q")
	for name, try := range map[string]attempt{
		"send to a queue":            sending(secret),
		"send to a topic":            sending(secretTopic),
		"send to a composite":        sending(queue("open.q,secret.q")),
		"send to a mixed composite":  sending(queue("open.q,topic://secret.t")),
		"send to a wildcard":         sending(queue("*.q")),
		"send to a virtual topic":    sending(topic("VirtualTopic.t")),
		"send to a forwarding queue": sending(queue("relay")),
		"send in a transaction":      committing(secret, nil),
		"send in an XA branch":       committing(secret, &openwire.XATransactionID{FormatID: 1, GlobalID: "g", BranchQualifier: "b"}),
		"send without waiting": func(v *vault, c *client.Conn) error {
			return cmp.Or(c.SendAsync(v.ctx, secret, client.NewText("m")), c.Flush(v.ctx))
		},
		"open a producer": requesting(func(id openwire.ConnectionID) openwire.Command {
			return &openwire.ProducerInfo{ProducerID: openwire.ProducerID{ConnectionID: id, SessionID: 9, Value: 9}, Destination: secret}
		}),

		"consume a queue":                   consuming(secret, plain),
		"consume a topic":                   consuming(secretTopic, plain),
		"consume by pulling":                consuming(secret, client.ConsumerOptions{Pull: true}),
		"consume a composite":               consuming(queue("open.q,secret.q"), plain),
		"consume a mixed composite":         consuming(queue("open.q,topic://secret.t"), plain),
		"consume every queue":               consuming(queue(">"), plain),
		"consume a partly granted wildcard": consuming(queue("*.q"), plain),
		"consume every topic":               consuming(topic(">"), plain),
		"consume a virtual topic's queue":   consuming(queue("Consumer.a.VirtualTopic.t"), plain),
		"consume a mirror":                  consuming(topic("mirror.secret.q"), plain),
		"consume dead letters":              consuming(queue("ActiveMQ.DLQ"), plain),
		"consume as a bridge": requesting(func(id openwire.ConnectionID) openwire.Command {
			return &openwire.ConsumerInfo{
				ConsumerID: openwire.ConsumerID{ConnectionID: id, SessionID: 9, Value: 9}, Destination: secret,
				NetworkSubscription: true, BrokerPath: []openwire.BrokerID{"elsewhere"},
			}
		}),
		"browse a queue":     browsing(secret),
		"browse a composite": browsing(queue("open.q,secret.q")),
		"browse a wildcard":  browsing(queue("*.q")),

		"subscribe durably":              consuming(secretTopic, client.ConsumerOptions{Durable: "new"}),
		"resume another's subscription":  consuming(secretTopic, client.ConsumerOptions{Durable: "kept"}),
		"replace another's subscription": consuming(topic("open.t"), client.ConsumerOptions{Durable: "kept"}),
		"delete another's subscription":  func(v *vault, c *client.Conn) error { return c.Unsubscribe(v.ctx, "kept") },
		"create by sending":              sending(queue("fixed.new")),
		"create by scheduling":           sendingWith(queue("fixed.new"), "AMQ_SCHEDULED_DELAY", int64(1)),
		"create by consuming":            consuming(queue("fixed.new"), plain),
		"create outright": requesting(func(id openwire.ConnectionID) openwire.Command {
			return &openwire.DestinationInfo{ConnectionID: id, Destination: queue("fixed.new")}
		}),
		"delete a queue":           deleting(queue("fixed.q")),
		"delete a composite":       deleting(queue("open.q,secret.q")),
		"delete what is not there": deleting(queue("secret.missing")),
		"delete by wildcard":       deleting(queue("secret.>")),

		"create a temporary queue":  func(v *vault, c *client.Conn) error { _, err := c.TempQueue(v.ctx); return err },
		"create a temporary topic":  func(v *vault, c *client.Conn) error { _, err := c.TempTopic(v.ctx); return err },
		"send to a temporary queue": func(v *vault, c *client.Conn) error { return v.send(c, v.temporary) },

		"hear an advisory":    consuming(topic("ActiveMQ.Advisory.Connection"), plain),
		"hear every advisory": consuming(topic("ActiveMQ.Advisory.>"), plain),
		"forge an advisory":   sending(topic("ActiveMQ.Advisory.Connection")),

		"schedule a message": sendingWith(secret, "AMQ_SCHEDULED_DELAY", int64(1)),
	} {
		ways = append(ways, way{name: name, protocol: "openwire", typical: name == "send to a queue", prepare: asEve(try)})
	}
	return append(ways,
		receiving("from a queue", queue("secret.live"), plain, queue),
		receiving("by pulling", queue("secret.live"), client.ConsumerOptions{Pull: true}, queue),
		receiving("by wildcard", queue("*.live"), plain, queue),
		receiving("from a topic", topic("secret.live"), plain, topic),
		receiving("durably", topic("secret.live"), client.ConsumerOptions{Durable: "live"}, topic),
		receiving("from a mirror", topic("mirror.secret.live"), plain, queue),
		way{name: "roll back another's prepared branch", protocol: "openwire", typical: true, prepare: func(v *vault) func() error {
			tx, err := v.root.BeginXA(v.ctx, openwire.XATransactionID{FormatID: 1, GlobalID: "g", BranchQualifier: "b"})
			v.ok(err)
			v.ok(tx.Send(v.ctx, secret, client.NewText("m")))
			_, err = tx.Prepare(v.ctx)
			v.ok(err)
			return asEve(requesting(func(id openwire.ConnectionID) openwire.Command {
				return &openwire.TransactionInfo{ConnectionID: id, TransactionID: tx.ID(), Type: openwire.TxRollback}
			}))(v)
		}},
	)
}
