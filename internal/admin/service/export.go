package service

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
)

func backlogObject(b broker.BacklogName) string {
	switch {
	case b.IsScheduler():
		return "scheduler"
	case b.Queue.IsZero():
		return subscriptionObject(b.ClientID, b.Subscription)
	}
	return b.Queue.String()
}

// Export calls visit with a backlog's messages until it returns false. It needs the right to browse them.
func (inst *Instance) Export(ctx context.Context, from broker.BacklogName, s browser.Search, visit func(messagejson.Record) bool) error {
	r := &Request{Action: "export", Object: backlogObject(from), ReadOnly: true, Details: logrus.Fields{}}
	if s.Selector != nil {
		r.Details["selector"] = s.Selector.String()
	}
	if err := checkBrowse(ctx, from.Queue); err != nil {
		return inst.node.Refuse(ctx, r, err)
	}
	subscription, err := inst.describeSubscription(from)
	if err != nil {
		return inst.node.recordOutcome(ctx, r, err)
	}
	inst.node.record(ctx, r, audit.Begun, nil) // messages leave long before the outcome is known
	shown := 0
	err = inst.op.Export(ctx, from, s, func(each broker.Exported) bool {
		record := recordOf(each)
		record.Subscription = subscription
		taken := visit(record)
		if taken {
			shown++
		}
		return taken
	})
	r.Details["messages"] = shown
	return inst.node.recordOutcome(ctx, r, err)
}

func (inst *Instance) describeSubscription(b broker.BacklogName) (*messagejson.Subscription, error) {
	if b.Subscription == "" {
		return nil, nil
	}
	info, err := inst.op.DescribeSubscription(b.ClientID, b.Subscription)
	if err != nil {
		return nil, err
	}
	return &messagejson.Subscription{
		ClientID: b.ClientID, Name: b.Subscription, Topic: info.Destination.String(), Selector: info.Selector, NoLocal: info.NoLocal,
	}, nil
}

func recordOf(each broker.Exported) messagejson.Record {
	record := messagejson.Record{Message: each.Message, Position: uint64(each.Position)}
	if each.DueMillis != 0 {
		record.Job = &messagejson.Job{DueMillis: each.DueMillis, RepeatsLeft: each.RepeatsLeft, Redelivery: each.Redelivery}
	}
	return record
}

// ReserveCopy waits until there is memory to write a large message. See broker.Operator.ReserveCopy.
func (inst *Instance) ReserveCopy(ctx context.Context, bytes int64, tooSlow func()) (release func(), err error) {
	return inst.op.ReserveCopy(ctx, bytes, tooSlow)
}

// MaxLineBytes returns the most that one of this broker's messages takes as JSON.
func (inst *Instance) MaxLineBytes() int64 { return messagejson.MaxLineBytes(inst.op.MaxFrameBytes()) }

// A Reserve waits until there is memory to read a large request.
type Reserve func(ctx context.Context, bytes int64) (release func(), err error)

// Replace swaps a message for its edited form, and returns where that went.
// The form may be large, so read is called only for a caller who has the right.
func (inst *Instance) Replace(
	ctx context.Context, queue openwire.Destination, read func(Reserve) (broker.Replacement, error),
) (to openwire.Destination, err error) {
	r := &Request{Action: "replace", Object: queue.String(), Details: logrus.Fields{}}
	err = inst.node.Privileged(ctx, r, func() error {
		edit, err := read(inst.op.Reserve)
		if err != nil {
			return err
		}
		edit.Queue = queue
		r.Details["message"] = edit.Message.MessageID.String()
		to, err = inst.operator(ctx).Replace(ctx, edit)
		r.Details["to"] = to.String()
		return err
	})
	return to, err
}

// ImportPart takes a part of a file. As for Replace, read is called only for a caller who has the right.
func (inst *Instance) ImportPart(ctx context.Context, read func(Reserve) (importer.Part, error)) (out importer.PartOutcome, err error) {
	r := &Request{Action: "import", Object: "store", Details: logrus.Fields{}}
	err = inst.node.Privileged(ctx, r, func() error {
		part, err := read(inst.op.Reserve)
		if err != nil {
			return err
		}
		r.Details["source"] = part.File
		if objects := objectsOf(part); len(objects) == 1 {
			r.Object = objects[0]
		} else {
			r.Details["to"] = fmt.Sprint(objects)
		}
		out, err = inst.importer.ImportPart(ctx, part)
		r.Details["messages"] = out.Taken
		return err
	})
	return out, err
}

// objectsOf names the backlogs that a part goes to.
func objectsOf(part importer.Part) (objects []string) {
	seen := map[broker.BacklogName]bool{}
	for _, l := range part.Lines {
		var b broker.BacklogName
		if s := l.Subscription; s != nil {
			b.ClientID, b.Subscription = s.ClientID, s.Name
		} else if l.Job == nil {
			b.Queue = l.Message.Destination
		}
		if !seen[b] {
			seen[b] = true
			objects = append(objects, backlogObject(b))
		}
	}
	return objects
}

// FileImports lists how far the imports of files have come.
func (inst *Instance) FileImports(ctx context.Context) (all []importer.FileImport, err error) {
	err = inst.node.Privileged(ctx, &Request{Action: "list imports", Object: "store", ReadOnly: true}, func() error {
		all, err = inst.importer.FileImports(ctx)
		return err
	})
	return all, err
}

// Remove deletes exactly the messages in those places.
func (inst *Instance) Remove(ctx context.Context, from broker.BacklogName, places broker.Places, progress *broker.Progress) error {
	r := &Request{Action: "remove", Object: backlogObject(from)}
	return inst.node.Privileged(ctx, r, func() error {
		err := inst.operator(ctx).Remove(ctx, from, places, progress)
		r.Details = logrus.Fields{"messages": progress.Done.Load()}
		return err
	})
}

// SetJobsHeld keeps jobs from firing, or lets them fire again. It returns them in their new places.
func (inst *Instance) SetJobsHeld(ctx context.Context, places broker.Places, held bool) (records []messagejson.Record, err error) {
	r := &Request{Action: "release", Object: backlogObject(broker.BacklogName{})}
	if held {
		r.Action = "hold"
	}
	err = inst.node.Privileged(ctx, r, func() error {
		jobs, err := inst.op.SetJobsHeld(ctx, places, held)
		for _, job := range jobs {
			records = append(records, recordOf(job))
		}
		r.Details = logrus.Fields{"messages": len(jobs)}
		return err
	})
	return records, err
}
