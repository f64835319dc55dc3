package main

import (
	"slices"

	"github.com/amqd/amqd/loadtest"
)

// javaWorkloads are the sizes of the workloads that only the Java client plays. amqd.bench.Flows has what each does.
var javaWorkloads = map[string]struct{ producers, consumers, size int }{
	"one-producer":  {1, 1, 1 << 10},
	"transacted":    {1, 1, 1 << 10},
	"request-reply": {4, 4, 1 << 10},
	"unpooled":      {4, 1, 1 << 10},
	"durable":       {4, 10, 1 << 10},
	"virtual-topic": {4, 10, 1 << 10},
	"large":         {1, 1, 100 << 10},
	amqp:            {1, 1, 1 << 10},
	overTLS:         {1, 1, 1 << 10},
}

// withDefaults fills in the sizes of a workload of either kind.
func withDefaults(o loadtest.Options) (loadtest.Options, error) {
	w, ok := javaWorkloads[o.Workload]
	if !ok {
		return o.WithDefaults()
	}
	o.Connections, o.Consumers, o.Size = w.producers, w.consumers, w.size
	return o, nil
}

// clientsOf returns the clients that play a workload against a product, which may be none.
func (cc *compareCommand) clientsOf(product, workload string) []string {
	_, javaOnly := javaWorkloads[workload]
	_, hasCeiling := natsGoals[workload]
	switch {
	case product == nats && hasCeiling:
		return []string{natsClient}
	case product == nats, product == artemis && (workload == stomp || workload == amqp || workload == mqtt): // Artemis runs with OpenWire alone
		return nil
	case workload == stomp || workload == mqtt:
		return []string{goClient}
	case javaOnly && slices.Contains(cc.Clients, javaClient):
		return []string{javaClient}
	case javaOnly:
		return nil
	case product == amqd && hasCeiling && slices.Contains(cc.Brokers, nats) && !slices.Contains(cc.Clients, goClient):
		return append(slices.Clone(cc.Clients), goClient) // only a Go client's row compares with the ceiling
	}
	return cc.Clients
}
