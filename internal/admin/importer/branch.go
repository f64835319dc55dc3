package importer

import (
	"math"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// ImportedBranch is a prepared XA branch.
type ImportedBranch struct {
	FormatID        int32  `json:"format_id"`
	GlobalID        []byte `json:"global_id"`
	BranchQualifier []byte `json:"branch_qualifier"`
	// Sends go to their queues and topics if the branch is committed.
	Sends []ImportedPart `json:"sends,omitempty"`
	// Acks go to their queues and subscriptions if it is rolled back.
	Acks []ImportedPart `json:"acks,omitempty"`
}

// ImportedPart is messages for one place, with the fields of an Import.
type ImportedPart struct {
	Destination  string           `json:"destination,omitempty"`
	Subscription *ImportedDurable `json:"subscription,omitempty"`
	Messages     [][]byte         `json:"messages"`
}

func (im *Importer) unpackBranch(b *ImportedBranch) ([]item, error) {
	if max(len(b.GlobalID), len(b.BranchQualifier)) > math.MaxUint16 { // no client could be told of it
		return nil, invalid("each part of a branch's id may have %d bytes", math.MaxUint16)
	}
	var items []item
	for _, part := range b.Sends {
		sent, err := unpackSends(part)
		if err != nil {
			return nil, err
		}
		items = append(items, sent...)
	}
	for _, part := range b.Acks {
		if (part.Destination == "") == (part.Subscription == nil) {
			return nil, invalid("a branch's acks are for either a queue or a subscription")
		}
		acked, err := im.unpack(Import{Destination: part.Destination, Subscription: part.Subscription, Messages: part.Messages})
		if err != nil {
			return nil, err
		}
		for _, it := range acked {
			it.acknowledged = true
			items = append(items, it)
		}
	}
	return items, nil
}

func unpackSends(part ImportedPart) ([]item, error) {
	name, err := openwire.ParseDestination(part.Destination, openwire.KindQueue)
	if err != nil || part.Subscription != nil || name == receiptQueue {
		return nil, invalid("a branch cannot send to %q", part.Destination)
	}
	return unpackMessages(part.Messages, broker.Insertion{Queue: name}, name.String())
}

func (im *Importer) storeBranch(source string, b *ImportedBranch, items []item) (string, error) {
	receipt, err := newReceipt(source, items)
	if err != nil {
		return "", err
	}
	var sends, acks []broker.Insertion
	for _, it := range items {
		if it.acknowledged {
			acks = append(acks, it.Insertion)
		} else {
			sends = append(sends, it.Insertion)
		}
	}
	xid := openwire.XATransactionID{FormatID: b.FormatID, GlobalID: string(b.GlobalID), BranchQualifier: string(b.BranchQualifier)}
	id, err := im.op.InsertPrepared(xid, sends, acks, receipt)
	if err != nil {
		return "", err
	}
	return id.String(), nil
}
