package service

import (
	"context"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/importer"
)

// Import takes a part of what another broker held. It may be large, so read is
// called only for a caller who has the right.
func (inst *Instance) Import(ctx context.Context, read func(*importer.Import) error) (out importer.Imported, err error) {
	r := &Request{Action: "import", Object: "store", Details: logrus.Fields{}}
	err = inst.node.Privileged(ctx, r, func() error {
		var in importer.Import
		if err := read(&in); err != nil {
			return err
		}
		r.Details["source"] = in.Source
		if in.Destination != "" {
			r.Object = in.Destination
		} else if s := in.Subscription; s != nil {
			r.Object = subscriptionObject(s.ClientID, s.Name)
		}
		out, err = inst.importer.Import(ctx, in)
		r.Details["messages"] = out.Taken
		return err
	})
	return out, err
}

// Receipts lists what has been imported. It is for those who may import.
func (inst *Instance) Receipts(ctx context.Context, after browser.Position) (list importer.ReceiptList, err error) {
	err = inst.node.Privileged(ctx, &Request{Action: "list receipts", Object: "store"}, func() error {
		list, err = inst.importer.Receipts(ctx, after)
		return err
	})
	return list, err
}
