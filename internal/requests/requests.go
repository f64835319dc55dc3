// Package requests answers the messages that clients send to Classic's request
// destinations: ActiveMQ.Statistics.* and ActiveMQ.Scheduler.Management.
//
// The answers have Classic's form, but a user learns only of the destinations that it
// may read, and removes only the jobs that it could have sent. Admitting a request and
// delivering its answers is the broker's concern.
package requests

import "github.com/amqd/amqd/broker"

// Options say what is answered.
type Options struct {
	// Statistics answers requests sent to ActiveMQ.Statistics.*.
	Statistics bool
	// Describe, if set, supplies what only the program knows for those answers:
	// dataDirectory, and the listeners' URLs by protocol.
	Describe func() map[string]string
}

// Serve has b answer requests. Call it before b starts.
func Serve(b *broker.Broker, opts Options) {
	b.Serve(broker.SchedulerName, scheduler{b.Operator()}.serve)
	if opts.Statistics {
		b.Serve(statisticsPrefix, statistics{b, opts.Describe}.serve)
	}
}
