package service

import (
	"context"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// JobsByDueTime lists a part of the jobs. A selector reveals what their messages hold, so it needs the right to browse.
func (inst *Instance) JobsByDueTime(ctx context.Context, query broker.JobQuery) (jobs []broker.JobView, total int, err error) {
	if query.Selector == nil {
		return inst.op.JobsByDueTime(ctx, query)
	}
	r := &Request{Action: "count", Object: "job://*", ReadOnly: true}
	if err := checkBrowse(ctx, openwire.Destination{}); err != nil {
		return nil, 0, inst.node.Refuse(ctx, r, err)
	}
	jobs, total, err = inst.op.JobsByDueTime(ctx, query)
	return jobs, total, inst.node.recordOutcome(ctx, r, err)
}
