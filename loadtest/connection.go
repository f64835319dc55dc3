package loadtest

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/uri"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	topicPrefetch = 32767           // the Java client's; its default for queues is this client's too
	cleanUpTime   = 5 * time.Second // for the removal of a run's own destination
)

// connect opens a connection to each broker in turn. Its loss, or a refusal on it, fails the run.
func (r *run) connect() (*client.Conn, error) {
	address := r.Brokers[len(r.connections)%len(r.Brokers)]
	c, err := client.Dial(r.ctx, address, client.Options{User: r.User,
		Password: r.Password,
		OnCommand: func(command openwire.Command) {
			if refusal, ok := command.(*openwire.ConnectionError); ok {
				r.fail(fmt.Errorf("%s reported: %w", uri.Redact(address), refusal.Exception))
			}
		}})
	if err != nil {
		return nil, err
	}
	r.connections = append(r.connections, c)
	r.prepared.Add(1)
	go func() {
		<-c.Done()
		r.fail(c.Err())
	}()
	return c, nil
}

// consume acknowledges each message on its own, as the Java client does by default.
func (r *run) consume(c *client.Conn, from openwire.Destination, receive func(client.Delivery)) error {
	options := client.ConsumerOptions{Handler: receive}
	if from.IsTopic() {
		options.Prefetch = topicPrefetch
	}
	if _, err := c.Consume(r.ctx, from, options); err != nil {
		return fmt.Errorf("consume %v: %w", from, err)
	}
	r.prepared.Add(1)
	return nil
}

// flush takes in all that the brokers have sent so far, so that a last duplicate is counted and
// the last ack is on its way.
func (r *run) flush() error {
	for _, c := range r.connections {
		// Any request will do. Not Flush, whose command Artemis refuses.
		if _, err := c.Request(r.ctx, &openwire.SessionInfo{SessionID: openwire.SessionID{ConnectionID: c.ID(), Value: 2}}); err != nil {
			return err
		}
	}
	for _, c := range r.stompConnections {
		if err := c.Request("BEGIN", "transaction", "flush"); err != nil {
			return err
		}
	}
	for _, c := range r.mqttConnections {
		if err := c.Unsubscribe("flush"); err != nil {
			return err
		}
	}
	return nil
}

// watch fails the run when a STOMP or MQTT connection ends.
func (r *run) watch(done <-chan struct{}, cause func() error) {
	r.prepared.Add(1)
	go func() {
		<-done
		r.fail(cause())
	}()
}

// close ends the connections and removes the destination if the run made it. The outcome is
// settled by now, so a broker that fails at this changes nothing.
func (r *run) close() {
	r.fail(nil)
	var closing sync.WaitGroup
	for _, c := range r.connections {
		closing.Go(func() { _ = c.Close() })
	}
	for _, c := range r.stompConnections {
		c.Close()
	}
	for _, c := range r.mqttConnections {
		c.Close()
	}
	closing.Wait()
	if r.Destination != "" || len(r.connections) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), min(cleanUpTime, r.Timeout))
	defer cancel()
	if c, err := client.Dial(ctx, r.Brokers[0], client.Options{User: r.User, Password: r.Password}); err == nil {
		_ = c.DeleteDestination(ctx, r.destination)
		_ = c.Close()
	}
}
