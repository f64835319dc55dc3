package importer

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A receipt is a message in broker.ReceiptQueue. Its correlation id is its
// source. Its body has a record for each imported message: a fingerprint, and a
// big-endian due time that is zero but for a job. All of this is stored, and may not change.
//
// The duplicate filter would not do in its place: that forgets after an
// hour, and would refuse a message that has been taken back and comes again.
const receiptRecordBytes = len(store.Fingerprint{}) + 8

var receiptQueue = openwire.Queue(broker.ReceiptQueue)

// messageFingerprint identifies one queue's or subscription's copy of a message. The id is not enough,
// as the dead letters of one message share it.
func messageFingerprint(m *openwire.Message, holder string) store.Fingerprint {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %d", holder, m.MessageID, m.Destination, m.OriginalDestination, m.BrokerInTime))
	return store.Fingerprint(sum[:])
}

func jobFingerprint(id string) store.Fingerprint {
	sum := sha256.Sum256([]byte("job " + id))
	return store.Fingerprint(sum[:])
}

// receipts maps what has been imported to its due time.
type receipts map[store.Fingerprint]int64

// covers reports whether it has been imported. So has, in effect, a message that
// the source fired from a job after this broker had taken the job over.
func (r receipts) covers(it item) bool {
	if _, found := r[it.fingerprint]; found {
		return true
	}
	id, fired := it.Message.Lookup(broker.JobIDProperty)
	if !fired {
		return false
	}
	due, found := r[jobFingerprint(id.Text())]
	return found && it.Message.BrokerInTime >= due
}

func newReceipt(source string, items []item) (*openwire.Message, error) {
	m := &openwire.Message{
		Kind:          openwire.BytesMessage,
		Destination:   receiptQueue,
		Persistent:    true,
		CorrelationID: openwire.NewString(source),
		Timestamp:     time.Now().UnixMilli(),
	}
	for _, it := range items {
		m.Content = binary.BigEndian.AppendUint64(append(m.Content, it.fingerprint[:]...), uint64(it.DueMillis))
	}
	if err := m.Validate(); err != nil {
		return nil, invalid("the source's name is too long: %w", err)
	}
	return m, nil
}

func (im *Importer) eachReceipt(ctx context.Context, after browser.Position, visit func(*openwire.Message)) error {
	err := im.op.Browse(ctx, receiptQueue, browser.Selection{}, after, func(found broker.Found) bool {
		visit(found.Message)
		return true
	})
	if errors.Is(err, broker.ErrNotFound) {
		return nil
	}
	return err
}

// readReceipts keeps only the records that concern these messages, since those of jobs can run to millions.
func (im *Importer) readReceipts(ctx context.Context, after browser.Position, items []item) (receipts, error) {
	wanted := map[store.Fingerprint]bool{}
	for _, it := range items {
		wanted[it.fingerprint] = true
		if id, fired := it.Message.Lookup(broker.JobIDProperty); fired {
			wanted[jobFingerprint(id.Text())] = true
		}
	}
	found := receipts{}
	return found, im.eachReceipt(ctx, after, func(m *openwire.Message) {
		for rest := m.Content; len(rest) >= receiptRecordBytes; rest = rest[receiptRecordBytes:] {
			if key := store.Fingerprint(rest); wanted[key] {
				found[key] = int64(binary.BigEndian.Uint64(rest[receiptRecordBytes-8:]))
			}
		}
	})
}

// settleReceipts discards the receipts that the source has settled. When the source
// has finished, it also deletes the queue, if no other receipt is left.
func (im *Importer) settleReceipts(ctx context.Context, in Import) error {
	if len(in.Settled) == 0 && !in.Finished {
		return nil
	}
	var ids []string
	seen := 0
	err := im.eachReceipt(ctx, 0, func(m *openwire.Message) {
		seen++
		if id := m.MessageID.String(); m.CorrelationID.String == in.Source && (in.Finished || slices.Contains(in.Settled, id)) {
			ids = append(ids, id)
		}
	})
	if err == nil && len(ids) > 0 {
		err = im.op.Apply(ctx, broker.BulkOp{Action: broker.Purge, Queue: receiptQueue, Selection: browser.Selection{IDs: ids}}, new(broker.Progress))
	}
	if err != nil || !in.Finished || seen > len(ids) {
		return err
	}
	if err = im.op.Delete(receiptQueue); errors.Is(err, broker.ErrNotFound) || errors.Is(err, broker.ErrInUse) {
		return nil // a wildcard's consumer keeps it, empty
	}
	return err
}
