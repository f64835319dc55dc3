package soak

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var requests = openwire.Queue("requests")

// churn is a short-lived client that makes one of everything under a new name, and leaves it for the
// broker to clear up.
func (t *traffic) churn(ctx context.Context, c *openWireConn) error {
	name := "churn." + rand.Text()
	if err := requestReply(ctx, c, name); err != nil {
		return fmt.Errorf("request and reply: %w", err)
	}
	t.countEvent(replies)
	for _, d := range []openwire.Destination{openwire.Queue(name), openwire.Topic(name)} {
		if _, err := c.Consume(ctx, d, client.ConsumerOptions{Selector: "name = '" + name + "'"}); err != nil {
			return err
		}
	}
	durable, err := c.Consume(ctx, openwire.Topic(name), client.ConsumerOptions{Durable: name})
	if err != nil {
		return err
	}
	if err := errors.Join(durable.Close(ctx), c.Unsubscribe(ctx, name)); err != nil {
		return err
	}
	unfinished, err := c.Begin(ctx)
	if err != nil {
		return err
	}
	return errors.Join(unfinished.Send(ctx, openwire.Queue(name), client.NewText(name)), c.Flush(ctx))
}

// requestReply sends a request, and waits for its echo on a temporary queue.
func requestReply(ctx context.Context, c *openWireConn, text string) error {
	request := client.NewText(text)
	request.Persistent = false
	var err error
	request.ReplyTo, err = c.TempQueue(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(c.subscribe(ctx, request.ReplyTo, ""), c.Send(ctx, requests, request)); err != nil {
		return err
	}
	reply, err := c.receive(ctx)
	if err == nil && reply.body != text {
		err = fmt.Errorf("the reply to %q is %.40q", text, reply.body)
	}
	return err
}

// echoRequests echoes requests, over a connection that lasts as long as the broker.
func (t *traffic) echoRequests(ctx context.Context, c *openWireConn) error {
	if err := c.subscribe(ctx, requests, ""); err != nil {
		return err
	}
	for {
		d, err := c.consumer.Receive(ctx)
		if err != nil {
			return err
		}
		body, _ := d.Text() // the asker checks it
		reply := client.NewText(body)
		reply.Persistent = false
		if err := errors.Join(c.Send(ctx, d.ReplyTo, reply), d.Ack()); err != nil {
			return err
		}
	}
}

// churnSTOMP is a short-lived client that leaves a temporary queue with a message, and a transaction.
func (t *traffic) churnSTOMP(ctx context.Context, dial func(context.Context, string, string) (*stompConn, error), address string) error {
	awaitTick(ctx)
	c, err := dial(ctx, address, "")
	if err != nil {
		return err
	}
	defer c.disconnect()
	c.Post("SUBSCRIBE", "id", "1", "destination", "/temp-queue/own", "ack", "client")
	c.SendText("unread", "destination", "/temp-queue/own")
	c.Post("BEGIN", "transaction", "unfinished")
	return c.SendTextAndWait("unsent", "destination", "/temp-queue/own", "transaction", "unfinished")
}

// listen counts the advisories of some kinds, such as "Consumer.>", until ctx or the connection ends.
func (t *traffic) listen(ctx context.Context, c *openWireConn, kinds ...string) error {
	const prefix = "ActiveMQ.Advisory."
	for _, kind := range kinds {
		what := strings.TrimSuffix(kind, ".>") + " advisories"
		options := client.ConsumerOptions{Handler: func(client.Delivery) { t.countEvent(what) }}
		if _, err := c.Consume(ctx, openwire.Topic(prefix+kind), options); err != nil {
			return err
		}
	}
	select {
	case <-c.Done():
		return c.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
