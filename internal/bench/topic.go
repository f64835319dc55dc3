package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/amqd/amqd/loadtest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A topicShape says who listens to what.
type topicShape struct {
	listen  func(subscriber int) (topic, selector string)
	publish func(subscriber int) (topic string) // of a message meant for that subscriber
	// everyone gets each message, rather than only the subscriber that it is meant for.
	everyone bool
	// queue has them consume from a queue of that name instead.
	queue bool
}

var (
	plainTopic = topicShape{
		listen:   func(int) (string, string) { return "scale", "" },
		publish:  func(int) string { return "scale" },
		everyone: true,
	}
	selectiveTopic = topicShape{
		listen:  func(i int) (string, string) { return "scale", "id = " + strconv.Itoa(i) },
		publish: func(int) string { return "scale" },
	}
	rangeTopic = topicShape{
		listen:  func(i int) (string, string) { return "scale", fmt.Sprintf("id BETWEEN %d AND %[1]d", i) },
		publish: func(int) string { return "scale" },
	}
	listTopic = topicShape{
		listen:  func(i int) (string, string) { return "scale", fmt.Sprintf("name IN ('%d.a', '%[1]d.b', '%[1]d.c')", i) },
		publish: func(int) string { return "scale" },
	}
	prefixTopic = topicShape{
		listen:  func(i int) (string, string) { return "scale", fmt.Sprintf("name LIKE '%d.%%'", i) },
		publish: func(int) string { return "scale" },
	}
	selectiveQueue = topicShape{listen: selectiveTopic.listen, publish: selectiveTopic.publish, queue: true}
	wildcardTopic  = topicShape{
		listen:  func(i int) (string, string) { return fmt.Sprintf("scale.%d.>", i), "" },
		publish: func(i int) string { return fmt.Sprintf("scale.%d.price", i) },
	}
)

func (s topicShape) destination(name string) openwire.Destination {
	if s.queue {
		return openwire.Queue(name)
	}
	return openwire.Topic(name)
}

const (
	topicConnections = 10
	deliveriesAhead  = 5000
	// stride is a prime. Messages in the consumers' own order would each be for the first that a queue asks.
	stride = 7919
)

func (sc *scaleCommand) topic(shape topicShape) scaling {
	return func(ctx context.Context, c *cluster, count int) ([]cost, error) {
		all, err := connect(ctx, c.nodes[0].address, 1+topicConnections)
		if err != nil {
			return nil, err
		}
		defer all.close()
		var delivered deliveryCount
		subscribing, err := c.measureUsage(func() (err error) {
			for i := 0; i < count && err == nil; i++ {
				topic, selector := shape.listen(i)
				options := client.ConsumerOptions{Selector: selector, Handler: delivered.count}
				_, err = all[1+i%topicConnections].Consume(ctx, shape.destination(topic), options)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		messages, units := sc.Messages, sc.Messages
		if shape.everyone {
			messages = max(1, sc.Messages/count)
			units = messages * count
		}
		publishing, err := c.measureUsage(func() error { return shape.send(ctx, all[0], messages, count, &delivered) })
		return []cost{memoryCost(subscribing, count), cpuCost("CPU to add one", subscribing, count), cpuCost("CPU a delivery", publishing, units)}, err
	}
}

// send publishes messages, and checks that they cause just the deliveries that they should.
func (s topicShape) send(ctx context.Context, c *client.Conn, messages, subscribers int, delivered *deliveryCount) error {
	m := transientMessage()
	each := int64(1)
	if s.everyone {
		each = int64(subscribers)
	}
	for i := range messages {
		to := i * stride % subscribers
		err := errors.Join(
			delivered.await(ctx, int64(i)*each-deliveriesAhead),
			m.SetProperties(map[string]any{"id": int32(to), "name": strconv.Itoa(to) + ".b"}),
			c.SendAsync(ctx, s.destination(s.publish(to)), m))
		if err != nil {
			return err
		}
	}
	want := int64(messages) * each
	if err := errors.Join(c.Flush(ctx), delivered.await(ctx, want)); err != nil {
		return err
	}
	if got := delivered.Load(); got != want {
		return fmt.Errorf("%d deliveries came, not %d", got, want)
	}
	return nil
}

// stalled compares round trips beside a subscriber that reads with those beside one that does not.
func (sc *scaleCommand) stalled(ctx context.Context, r *rig, l *checklist) error {
	var runs [2]figures
	for i, stalls := range []bool{false, true} {
		err := r.withAmqd(ctx, func(c *cluster) (err error) {
			runs[i], err = sc.besideSubscriber(ctx, c, stalls)
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, m := range []metric{p50, p99} {
		reading, stalled := runs[0][m], runs[1][m]
		l.check("round trip beside a client that reads → never reads: "+m.label(),
			m.format(reading)+" → "+m.format(stalled), fmt.Sprintf("within %v×", levelGrowth), stalled <= levelGrowth*reading)
	}
	return nil
}

func (sc *scaleCommand) besideSubscriber(ctx context.Context, c *cluster, stalls bool) (figures, error) {
	const backlog = 24 << 20 // more than a socket's buffers hold
	all, err := connect(ctx, c.nodes[0].address, 2)
	if err != nil {
		return nil, err
	}
	defer all.close()
	ctx, cancel := context.WithTimeout(ctx, sc.Duration+2*stallLimit)
	defer cancel()

	topic := openwire.Topic("scale.ticker")
	m := transientMessage()
	_, err = all[0].Consume(ctx, topic, client.ConsumerOptions{Prefetch: 32767, Handler: func(client.Delivery) {
		if stalls {
			<-ctx.Done() // a handler holds up its connection's reader
		}
	}})
	for i := 0; i < backlog/bodySize && err == nil; i++ {
		err = all[1].SendAsync(ctx, topic, m)
	}
	if err := errors.Join(err, all[1].Flush(ctx)); err != nil {
		return nil, err
	}
	go func() {
		for {
			if err := all[1].SendAsync(ctx, topic, m); err != nil {
				return
			}
			sleep(ctx, 10*time.Millisecond)
		}
	}()
	f, err := measureFaultless(ctx, c, loadtest.Options{Workload: "round-trip", WarmUp: settleTime, Duration: sc.Duration})
	return f, errors.Join(err, all[1].Err())
}
