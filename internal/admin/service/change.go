package service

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

func (inst *Instance) change(ctx context.Context, action string, name openwire.Destination, do func() error) error {
	return inst.node.Privileged(ctx, &Request{Action: action, Object: name.String()}, do)
}

// Create makes a destination, unless it exists.
func (inst *Instance) Create(ctx context.Context, name openwire.Destination) error {
	return inst.change(ctx, "create", name, func() error { return inst.op.Create(name) })
}

// Delete removes a destination that has no consumer, with its messages.
func (inst *Instance) Delete(ctx context.Context, name openwire.Destination) error {
	r := &Request{Action: "delete", Object: name.String()}
	return inst.node.Privileged(ctx, r, func() error {
		if s, err := inst.Stat(name); err == nil {
			r.Details = logrus.Fields{"messages": QueueSize(&s)}
		}
		return inst.op.Delete(name)
	})
}

// ResetCounters zeroes those of one destination, or of all if name is zero.
func (inst *Instance) ResetCounters(ctx context.Context, name openwire.Destination) error {
	return inst.change(ctx, "reset", name, func() error { return inst.op.ResetCounters(name) })
}

// SetPaused stops or resumes dispatch from the queues that name matches.
func (inst *Instance) SetPaused(ctx context.Context, name openwire.Destination, paused bool) error {
	return inst.change(ctx, pauseAction(paused), name, func() error { return inst.op.SetPaused(name, paused) })
}

// SetQueuePaused is SetPaused for one queue, whose own name may have a wildcard.
func (inst *Instance) SetQueuePaused(ctx context.Context, name openwire.Destination, paused bool) error {
	return inst.change(ctx, pauseAction(paused), name, func() error { return inst.op.SetQueuePaused(name, paused) })
}

func pauseAction(paused bool) string {
	if paused {
		return "pause"
	}
	return "resume"
}

// ReserveSend waits until there is memory to read a large message for Send. It refuses
// a caller whom Send would refuse, so that such a one cannot keep clients waiting.
func (inst *Instance) ReserveSend(ctx context.Context, to openwire.Destination, bytes int64) (release func(), err error) {
	if !CallerOf(ctx).Admin {
		return nil, inst.node.Privileged(ctx, &Request{Action: "send", Object: to.String()}, nil)
	}
	return inst.op.Reserve(ctx, bytes)
}

// Send sends m, with a time to live unless that is zero, and returns its JMSMessageID.
func (inst *Instance) Send(ctx context.Context, m *openwire.Message, ttl time.Duration) (id string, err error) {
	r := &Request{Action: "send", Object: m.Destination.String()}
	err = inst.node.Privileged(ctx, r, func() error {
		m.Timestamp = time.Now().UnixMilli()
		if ttl > 0 {
			m.Expiration = m.Timestamp + ttl.Milliseconds()
		}
		sent, err := inst.operator(ctx).Send(m)
		if err == nil {
			id = sent.String()
			r.Details = logrus.Fields{"message": id}
		}
		return err
	})
	return id, err
}

// Apply purges, moves, copies or retries messages.
func (inst *Instance) Apply(ctx context.Context, op broker.BulkOp, progress *broker.Progress) error {
	fields := logrus.Fields{}
	if !op.To.IsZero() {
		fields["to"] = op.To.String()
	}
	if op.Selector != nil {
		fields["selector"] = op.Selector.String()
	}
	if len(op.IDs) > 0 {
		fields["ids"] = fmt.Sprint(op.IDs)
	}
	if op.At != 0 {
		fields["position"] = op.At
	}
	if op.Limit > 0 {
		fields["limit"] = op.Limit
	}
	r := &Request{Action: string(op.Action), Object: op.Queue.String(), Details: fields}
	return inst.node.Privileged(ctx, r, func() error {
		// What it has done lasts, even if the broker dies before it can log the outcome.
		inst.node.record(ctx, r, audit.Begun, nil)
		err := inst.operator(ctx).Apply(ctx, op, progress)
		fields["messages"] = progress.Done.Load()
		return err
	})
}

// Disconnect closes a client's connection.
func (inst *Instance) Disconnect(ctx context.Context, id string) error {
	return inst.node.Privileged(ctx, &Request{Action: "disconnect", Object: "connection://" + id}, func() error {
		return inst.op.Disconnect(openwire.ConnectionID(id))
	})
}

// Unsubscribe deletes an offline durable subscription, with its messages.
func (inst *Instance) Unsubscribe(ctx context.Context, clientID, name string) error {
	return inst.node.Privileged(ctx, &Request{Action: "unsubscribe", Object: subscriptionObject(clientID, name)}, func() error {
		return inst.op.Unsubscribe(clientID, name)
	})
}

func subscriptionObject(clientID, name string) string {
	return "subscription://" + clientID + ":" + name
}

// DeleteJob removes a scheduled message.
func (inst *Instance) DeleteJob(ctx context.Context, id string) error {
	return inst.node.Privileged(ctx, &Request{Action: "unschedule", Object: "job://" + id}, func() error {
		return inst.operator(ctx).DeleteJob(id)
	})
}

// Resolve commits or rolls back a prepared XA branch.
func (inst *Instance) Resolve(ctx context.Context, id string, commit bool) error {
	action := "rollback"
	if commit {
		action = "commit"
	}
	return inst.node.Privileged(ctx, &Request{Action: action, Object: "branch://" + id}, func() error {
		return inst.op.Resolve(id, commit)
	})
}

// Backup writes an archive of the store as of now.
func (inst *Instance) Backup(ctx context.Context, w io.Writer) error {
	r := &Request{Action: "backup", Object: "store", ReadOnly: true}
	return inst.node.Privileged(ctx, r, func() error {
		if inst.Store == nil {
			return fmt.Errorf("%w: this broker keeps its messages in memory only, so there is nothing to back up",
				broker.ErrInvalid)
		}
		inst.node.record(ctx, r, audit.Begun, nil)
		return inst.Store.Backup(ctx, w)
	})
}
