package service

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/openwire"
)

// Limits returns the broker's.
func (inst *Instance) Limits() policy.Limits { return inst.op.Limits() }

// ConnectionsEver counts the connections since the start, or since all counters were reset.
func (inst *Instance) ConnectionsEver() int64 { return inst.op.ConnectionsEver() }

// CountConnection counts the messages that depend on a connection.
func (inst *Instance) CountConnection(id string) (broker.ConnectionCount, error) {
	return inst.op.CountConnection(openwire.ConnectionID(id))
}

// ResetProducer zeroes a producer's counters.
func (inst *Instance) ResetProducer(ctx context.Context, p broker.ProducerView) error {
	return inst.node.Privileged(ctx, &Request{Action: "reset", Object: "producer://" + p.ID}, func() error {
		return inst.op.ResetProducer(openwire.ConnectionID(p.ConnectionID), p.Info.ProducerID)
	})
}

// ResetConsumer zeroes a consumer's counters.
func (inst *Instance) ResetConsumer(ctx context.Context, c broker.ConsumerView) error {
	return inst.node.Privileged(ctx, &Request{Action: "reset", Object: "consumer://" + c.ID}, func() error {
		return inst.op.ResetConsumer(openwire.ConnectionID(c.ConnectionID), c.Info.ConsumerID)
	})
}

// Subscribe creates a durable subscription that is offline, unless the same one exists.
func (inst *Instance) Subscribe(ctx context.Context, info *openwire.ConsumerInfo) error {
	r := &Request{
		Action: "subscribe", Object: subscriptionObject(info.ClientID, info.SubscriptionName),
		Details: logrus.Fields{"topic": info.Destination.String()},
	}
	return inst.node.Privileged(ctx, r, func() error { return inst.op.Subscribe(info) })
}

// RemoveFromSubscription deletes one message from a durable subscription's backlog.
func (inst *Instance) RemoveFromSubscription(ctx context.Context, clientID, name, id string, progress *broker.Progress) error {
	r := &Request{Action: string(broker.Purge), Object: subscriptionObject(clientID, name), Details: logrus.Fields{"ids": id}}
	return inst.node.Privileged(ctx, r, func() error {
		err := inst.operator(ctx).PurgeSubscription(ctx, clientID, name, browser.Selection{IDs: []string{id}}, progress)
		r.Details["messages"] = progress.Done.Load()
		return err
	})
}

// ForgetGroup frees a message group from its consumer.
func (inst *Instance) ForgetGroup(ctx context.Context, queue openwire.Destination, id string) error {
	r := &Request{Action: "ungroup", Object: queue.String(), Details: logrus.Fields{"group": id}}
	return inst.node.Privileged(ctx, r, func() error { return inst.op.ForgetGroup(queue, id) })
}

// ForgetGroups frees all of a queue's message groups from their consumers.
func (inst *Instance) ForgetGroups(ctx context.Context, queue openwire.Destination) error {
	return inst.change(ctx, "ungroup", queue, func() error { return inst.op.ForgetGroups(queue) })
}

// A Period is the time from From until just before Until. A zero end is open.
type Period struct{ From, Until time.Time }

// Contains reports whether t is in the period.
func (p Period) Contains(t time.Time) bool {
	return !t.Before(p.From) && (p.Until.IsZero() || t.Before(p.Until))
}

// DeleteJobs removes the scheduled messages that are next due in a period, and counts them.
func (inst *Instance) DeleteJobs(ctx context.Context, due Period) (deleted int64, err error) {
	r := &Request{Action: "unschedule", Object: "job://*", Details: logrus.Fields{}}
	for name, end := range map[string]time.Time{"from": due.From, "until": due.Until} {
		if !end.IsZero() {
			r.Details[name] = end.Format(time.RFC3339)
		}
	}
	err = inst.node.Privileged(ctx, r, func() error {
		inst.node.record(ctx, r, audit.Begun, nil)
		err := inst.op.DeleteJobs(nil, func(job broker.Job) bool {
			chosen := due.Contains(time.UnixMilli(job.DueMillis))
			if chosen {
				deleted++
			}
			return chosen
		})
		r.Details["messages"] = deleted
		return err
	})
	return deleted, err
}
