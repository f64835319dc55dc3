package view

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/openwire"
)

func (t *Instance) change(ctx context.Context, action string, name openwire.Destination, do func() error) error {
	return t.node.Privileged(ctx, &Request{Action: action, Object: name.String()}, do)
}

// Create makes a destination, unless it exists.
func (t *Instance) Create(ctx context.Context, name openwire.Destination) error {
	return t.change(ctx, "create", name, func() error { return t.op.Create(name) })
}

// Delete removes a destination that has no consumer, with its messages.
func (t *Instance) Delete(ctx context.Context, name openwire.Destination) error {
	r := &Request{Action: "delete", Object: name.String()}
	return t.node.Privileged(ctx, r, func() error {
		if s, err := t.Stat(name); err == nil {
			r.Details = logrus.Fields{"messages": QueueSize(&s)}
		}
		return t.op.Delete(name)
	})
}

// ResetCounters zeroes those of one destination, or of all if name is zero.
func (t *Instance) ResetCounters(ctx context.Context, name openwire.Destination) error {
	return t.change(ctx, "reset", name, func() error { return t.op.ResetCounters(name) })
}

// SetPaused stops or resumes dispatch from the queues that name matches.
func (t *Instance) SetPaused(ctx context.Context, name openwire.Destination, paused bool) error {
	action := "resume"
	if paused {
		action = "pause"
	}
	return t.change(ctx, action, name, func() error {
		if t.Broker.SetPaused(name, paused) == 0 {
			return fmt.Errorf("%s: %w", name, broker.ErrNotFound)
		}
		return nil
	})
}

// ReserveSend waits until there is memory to read a large message for Send. It refuses
// a caller whom Send would refuse, so that such a one cannot keep clients waiting.
func (t *Instance) ReserveSend(ctx context.Context, to openwire.Destination, bytes int64) (release func(), err error) {
	if !CallerOf(ctx).Admin {
		return nil, t.node.Privileged(ctx, &Request{Action: "send", Object: to.String()}, nil)
	}
	return t.op.Reserve(ctx, bytes)
}

// Send sends m, with a time to live unless that is zero, and returns its JMSMessageID.
func (t *Instance) Send(ctx context.Context, m *openwire.Message, ttl time.Duration) (id string, err error) {
	r := &Request{Action: "send", Object: m.Destination.String()}
	err = t.node.Privileged(ctx, r, func() error {
		m.Timestamp = time.Now().UnixMilli()
		if ttl > 0 {
			m.Expiration = m.Timestamp + ttl.Milliseconds()
		}
		sent, err := t.op.Send(m)
		if err == nil {
			id = sent.String()
			r.Details = logrus.Fields{"message": id}
		}
		return err
	})
	return id, err
}

// Apply purges, moves, copies or retries messages.
func (t *Instance) Apply(ctx context.Context, order broker.BulkOp, progress *broker.Progress) error {
	fields := logrus.Fields{}
	if !order.To.IsZero() {
		fields["to"] = order.To.String()
	}
	if order.Selector != nil {
		fields["selector"] = order.Selector.String()
	}
	if len(order.IDs) > 0 {
		fields["ids"] = fmt.Sprint(order.IDs)
	}
	if order.At != 0 {
		fields["position"] = order.At
	}
	if order.Limit > 0 {
		fields["limit"] = order.Limit
	}
	r := &Request{Action: string(order.Action), Object: order.Queue.String(), Details: fields}
	return t.node.Privileged(ctx, r, func() error {
		// What it has done lasts, even if the broker dies before it can log the outcome.
		t.node.record(ctx, r, audit.Begun, nil)
		err := t.op.Apply(ctx, order, progress)
		fields["messages"] = progress.Done.Load()
		return err
	})
}

// Disconnect closes a client's connection.
func (t *Instance) Disconnect(ctx context.Context, id string) error {
	return t.node.Privileged(ctx, &Request{Action: "disconnect", Object: "connection://" + id}, func() error {
		return t.op.Disconnect(openwire.ConnectionID(id))
	})
}

// Unsubscribe deletes an offline durable subscription, with its messages.
func (t *Instance) Unsubscribe(ctx context.Context, clientID, name string) error {
	return t.node.Privileged(ctx, &Request{Action: "unsubscribe", Object: subscriptionObject(clientID, name)}, func() error {
		return t.op.Unsubscribe(clientID, name)
	})
}

func subscriptionObject(clientID, name string) string {
	return "subscription://" + clientID + ":" + name
}

// DeleteJob removes a scheduled message.
func (t *Instance) DeleteJob(ctx context.Context, id string) error {
	return t.node.Privileged(ctx, &Request{Action: "unschedule", Object: "job://" + id}, func() error { return t.op.DeleteJob(id) })
}

// Resolve commits or rolls back a prepared XA branch.
func (t *Instance) Resolve(ctx context.Context, id string, commit bool) error {
	action := "rollback"
	if commit {
		action = "commit"
	}
	return t.node.Privileged(ctx, &Request{Action: action, Object: "branch://" + id}, func() error { return t.op.Resolve(id, commit) })
}

// Backup writes an archive of the store as of now.
func (t *Instance) Backup(ctx context.Context, w io.Writer) error {
	r := &Request{Action: "backup", Object: "store", ReadOnly: true}
	return t.node.Privileged(ctx, r, func() error {
		if t.Store == nil {
			return fmt.Errorf("%w: this broker keeps its messages in memory only, so there is nothing to back up", broker.ErrInvalid)
		}
		t.node.record(ctx, r, audit.Begun, nil)
		return t.Store.Backup(ctx, w)
	})
}
