package openwire_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/openwire/client"
)

// churn starts threads that open a consumer for each message, as Spring does. With pool they take turns
// on several connections, with template they work on a message after closing its consumer, and with overlap
// they open the next consumer just before they close the last.
func (s *scene) churn(who, from string, st step) {
	a, options, destination := s.actor(who), s.consumerOptions(st), s.destination(from)
	options.Ack, a.pace = client.IndividualAck, must(time.ParseDuration(st.options["every"]))(s.t)
	pool := []*actor{a}
	if st.has("pool") {
		pool = nil
		for i := range s.number(st, "pool", 1) { // the client ids of one ActiveMQConnectionFactory
			pool = append(pool, s.actor(fmt.Sprintf("%s-1700000000000-0:%d", who, i+1)))
		}
	}
	var turn atomic.Int64
	ctx, stop := context.WithCancel(s.t.Context())
	a.stop = stop
	work := func() {
		s.mu.Lock()
		pace := a.pace
		s.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-time.After(pace):
		}
	}
	receive := func(consumer *client.Consumer) {
		timeout, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if d, err := consumer.Receive(timeout); err == nil {
			if !st.has("template") {
				work()
			}
			_ = d.Ack() // if the connection has ended, so does the thread
		}
	}
	for range s.number(st, "threads", 1) {
		go func() {
			var last *client.Consumer
			closeLast := func() {
				if last != nil {
					_ = last.Close(s.t.Context())
				}
				last = nil
			}
			defer closeLast()
			for ctx.Err() == nil {
				consumer, err := pool[int(turn.Add(1))%len(pool)].Consume(s.t.Context(), destination, options)
				if err != nil {
					return
				}
				closeLast()
				last = consumer
				receive(consumer)
				if !st.has("overlap") {
					closeLast()
				}
				if st.has("template") {
					work()
				}
			}
		}()
	}
}
