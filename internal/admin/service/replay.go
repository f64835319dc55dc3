package service

import (
	"context"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/history"
)

// operator returns the means to make a change that history puts down to the caller.
func (inst *Instance) operator(ctx context.Context) broker.Operator {
	return inst.op.As(CallerOf(ctx).User)
}

// Replay sends past messages again. A dry run only reads, but is for administrators too.
func (inst *Instance) Replay(ctx context.Context, op broker.ReplayOp, progress *broker.Progress) (count broker.ReplayCount, err error) {
	fields := selectionFields(op.PastSelection)
	if !op.To.IsZero() {
		fields["to"] = op.To.String()
	}
	if len(op.Ends) > 0 {
		fields["ended"] = history.Names(op.Ends)
	}
	if op.Limit > 0 {
		fields["limit"] = op.Limit
	}
	r := &Request{Action: "replay", Object: op.Queue.String(), Details: fields, ReadOnly: op.DryRun}
	err = inst.node.Privileged(ctx, r, func() error {
		if op.DryRun {
			fields["dry_run"] = true
		} else {
			inst.node.record(ctx, r, audit.Begun, nil) // what it has done lasts, even if the broker dies
		}
		count, err = inst.operator(ctx).Replay(ctx, op, progress)
		fields["matched"], fields["messages"] = count.Matched, progress.Done.Load()
		return err
	})
	return count, err
}
