package broker

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A receipt is a message in ReceiptQueue. Its correlation id is its
// source. Its body has a line for each imported message: a fingerprint, and a
// big-endian due time that is zero but for a job. All of this is stored, and may not change.
//
// The memory of duplicates would not do in its place: that forgets after an
// hour, and would refuse a message that has been taken back and comes again.
const receiptLine = len(store.Fingerprint{}) + 8

var receiptQueue = openwire.Queue(ReceiptQueue)

// alwaysPaused reports whether a queue never dispatches. A consumer of a wildcard,
// or a bridge, that took a receipt would let its batch in a second time.
func alwaysPaused(name openwire.Destination) bool { return name == receiptQueue }

// messagePrint identifies one holder's copy of a message. The id is not enough,
// as the dead letters of one message share it.
func messagePrint(m *openwire.Message, holder string) store.Fingerprint {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %d", holder, m.MessageID, m.Destination, m.OriginalDestination, m.BrokerInTime))
	return store.Fingerprint(sum[:])
}

func jobPrint(id string) store.Fingerprint {
	sum := sha256.Sum256([]byte("job " + id))
	return store.Fingerprint(sum[:])
}

// receipts maps what has been imported to its due time.
type receipts map[store.Fingerprint]int64

// covers reports whether p has been imported. So has, in effect, a message that
// the source fired from a job after this broker had taken the job over.
func (r receipts) covers(p importedMessage) bool {
	if _, found := r[p.print]; found {
		return true
	}
	id, fired := p.msg.Lookup(propertyJobID)
	if !fired {
		return false
	}
	due, found := r[jobPrint(id.Text())]
	return found && p.msg.BrokerInTime >= due
}

func (o Operator) newReceipt(work *Deferred, source string, imported []importedMessage) (plan, error) {
	m := &openwire.Message{Kind: openwire.BytesMessage, Destination: receiptQueue, Persistent: true, CorrelationID: openwire.NewString(source), Timestamp: work.now()}
	for _, p := range imported {
		m.Content = binary.BigEndian.AppendUint64(append(m.Content, p.print[:]...), uint64(p.due))
	}
	if err := m.Validate(); err != nil {
		return plan{}, refuse(ErrInvalid, "the source's name is too long: %w", err)
	}
	d, err := o.b.obtain(work, receiptQueue, nil)
	if err != nil {
		return plan{}, err
	}
	o.b.stamp(work, m)
	return plan{msg: m, destinations: []*destination{d}}, nil
}

func (o Operator) eachReceipt(ctx context.Context, visit func(*openwire.Message)) error {
	err := o.Browse(ctx, receiptQueue, Selection{}, 0, func(found Found) bool {
		visit(found.Message)
		return true
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// readReceipts keeps only the lines that bear on the parcels, since those of jobs can run to millions.
func (o Operator) readReceipts(ctx context.Context, imported []importedMessage) (receipts, error) {
	wanted := map[store.Fingerprint]bool{}
	for _, p := range imported {
		wanted[p.print] = true
		if id, fired := p.msg.Lookup(propertyJobID); fired {
			wanted[jobPrint(id.Text())] = true
		}
	}
	found := receipts{}
	return found, o.eachReceipt(ctx, func(m *openwire.Message) {
		for rest := m.Content; len(rest) >= receiptLine; rest = rest[receiptLine:] {
			if key := store.Fingerprint(rest); wanted[key] {
				found[key] = int64(binary.BigEndian.Uint64(rest[receiptLine-8:]))
			}
		}
	})
}

// settleReceipts discards those that the import is done with, and at its finish the queue too, if that empties it.
func (o Operator) settleReceipts(ctx context.Context, in Import) error {
	var ids []string
	seen := 0
	err := o.eachReceipt(ctx, func(m *openwire.Message) {
		seen++
		if id := m.MessageID.String(); m.CorrelationID.String == in.Source && (in.Finished || slices.Contains(in.Settled, id)) {
			ids = append(ids, id)
		}
	})
	if err == nil && len(ids) > 0 {
		err = o.Apply(ctx, BulkOp{Action: Purge, Queue: receiptQueue, Selection: Selection{IDs: ids}}, new(Progress))
	}
	if err != nil || !in.Finished || seen > len(ids) {
		return err
	}
	if err = o.Delete(receiptQueue); errors.Is(err, ErrNotFound) || errors.Is(err, ErrInUse) {
		return nil // a wildcard's consumer keeps it, empty
	}
	return err
}
