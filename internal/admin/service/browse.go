package service

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// Browse calls visit with a queue's messages beyond a position, until it returns false.
func (inst *Instance) Browse(
	ctx context.Context, queue openwire.Destination, which browser.Selection, after browser.Position, visit func(broker.Found) bool,
) error {
	return inst.browse(ctx, queue.String(), queue, visit, func(visit func(broker.Found) bool) error {
		return inst.op.Browse(ctx, queue, which, after, visit)
	})
}

// BrowseSubscription is Browse for the backlog of a durable subscription.
func (inst *Instance) BrowseSubscription(
	ctx context.Context, clientID, name string, which browser.Selection, after browser.Position, visit func(broker.Found) bool,
) error {
	return inst.browse(ctx, subscriptionObject(clientID, name), openwire.Destination{}, visit, func(visit func(broker.Found) bool) error {
		return inst.op.BrowseSubscription(ctx, clientID, name, which, after, visit)
	})
}

// Count counts the chosen messages of a queue. A selector reveals what they hold, so it needs the right to browse.
func (inst *Instance) Count(ctx context.Context, queue openwire.Destination, which browser.Selection) (broker.MessageCount, error) {
	r := &Request{Action: "count", Object: queue.String(), ReadOnly: true}
	if err := checkBrowse(ctx, queue); err != nil {
		return broker.MessageCount{}, inst.node.Refuse(ctx, r, err)
	}
	n, err := inst.op.Count(ctx, queue, which)
	return n, inst.node.recordOutcome(ctx, r, err)
}

// browse authorizes and audits a walk. queue is zero unless that is what it reads.
func (inst *Instance) browse(
	ctx context.Context, object string, queue openwire.Destination, visit func(broker.Found) bool, walk func(func(broker.Found) bool) error,
) error {
	r := &Request{Action: "browse", Object: object, ReadOnly: true}
	if err := checkBrowse(ctx, queue); err != nil {
		return inst.node.Refuse(ctx, r, err)
	}
	shown := 0
	err := walk(func(found broker.Found) bool {
		taken := visit(found)
		if taken {
			shown++
		}
		return taken
	})
	if err := checkBrowse(ctx, queue); err != nil { // a reload may have taken the right meanwhile
		return inst.node.Refuse(ctx, r, err)
	}
	r.Details = logrus.Fields{"messages": shown}
	return inst.node.recordOutcome(ctx, r, err)
}

func checkBrowse(ctx context.Context, queue openwire.Destination) error {
	c := CallerOf(ctx)
	switch {
	case c.MayBrowse(queue):
		return nil
	case c.Permissions != nil && queue.IsQueue():
		return fmt.Errorf("%w: this broker has permissions, and user %q may not read %s", ErrForbidden, c.User, queue)
	}
	return fmt.Errorf("%w: this broker has permissions, so only an admin group may read these messages over HTTP, and user %q is in none",
		ErrForbidden, c.User)
}

// Groups returns the consumer that owns each of a queue's message groups. Their names come from the messages.
func (inst *Instance) Groups(ctx context.Context, queue openwire.Destination) (map[string]openwire.ConsumerID, error) {
	if err := checkBrowse(ctx, queue); err != nil {
		return nil, err
	}
	return inst.op.Groups(queue)
}

// Job returns a scheduled message.
func (inst *Instance) Job(ctx context.Context, id string) (broker.JobView, *openwire.Message, error) {
	r := &Request{Action: "browse", Object: "job://" + id, ReadOnly: true}
	if err := checkBrowse(ctx, openwire.Destination{}); err != nil {
		return broker.JobView{}, nil, inst.node.Refuse(ctx, r, err)
	}
	job, m, err := inst.op.FindJob(ctx, id)
	return job, m, inst.node.recordOutcome(ctx, r, err)
}
