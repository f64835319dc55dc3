package importer

import (
	"context"
	"errors"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A source that deletes nothing, such as a directory, needs its receipts kept. To read them all for each
// batch would take time by the square of its size. So its reader lists them once, leaves out what they
// cover, and says in each Import how far it has looked. The importer then reads only those that came later.

// maxListedBytes ends a ReceiptList.
const maxListedBytes = 1 << 20

// A ReceiptList says what some receipts cover.
type ReceiptList struct {
	// Fingerprints has 16 bytes for each message and job. It is empty at the end.
	Fingerprints []byte `json:"fingerprints"`
	// Through is the position of the last receipt that has been listed.
	Through browser.Position `json:"through,string"`
}

// Len returns the number of fingerprints.
func (l ReceiptList) Len() int { return len(l.Fingerprints) / len(store.Fingerprint{}) }

// Receipts lists the next receipts after a position.
func (im *Importer) Receipts(ctx context.Context, after browser.Position) (ReceiptList, error) {
	list := ReceiptList{Fingerprints: []byte{}, Through: after}
	err := im.op.Browse(ctx, receiptQueue, browser.Selection{}, after, func(found broker.Found) bool {
		for rest := found.Message.Content; len(rest) >= receiptRecordBytes; rest = rest[receiptRecordBytes:] {
			list.Fingerprints = append(list.Fingerprints, rest[:len(store.Fingerprint{})]...)
		}
		list.Through = found.Position
		return len(list.Fingerprints) < maxListedBytes
	})
	if errors.Is(err, broker.ErrNotFound) {
		err = nil
	}
	return list, err
}

// Covered is what the caller of Receipts has learned. The zero value covers nothing.
type Covered struct {
	// Through is for the next call of Receipts, and for Import.CheckedThrough.
	Through      browser.Position
	fingerprints map[store.Fingerprint]struct{}
}

// Add takes in a list.
func (c *Covered) Add(list ReceiptList) {
	if c.fingerprints == nil {
		c.fingerprints = map[store.Fingerprint]struct{}{}
	}
	const size = len(store.Fingerprint{})
	for rest := list.Fingerprints; len(rest) >= size; rest = rest[size:] {
		c.fingerprints[store.Fingerprint(rest)] = struct{}{}
	}
	c.Through = list.Through
}

// Message reports whether m has been imported for a subscription, or if that is nil, for a destination.
func (c *Covered) Message(m *openwire.Message, destination string, s *ImportedDurable) bool {
	if len(c.fingerprints) == 0 {
		return false
	}
	if s != nil { // which also has what a branch sent to its topic
		return c.has(messageFingerprint(m, s.holder())) || c.has(messageFingerprint(m, m.Destination.String()))
	}
	name, err := openwire.ParseDestination(destination, openwire.KindQueue)
	return err == nil && c.has(messageFingerprint(m, name.String()))
}

// Job reports whether the job of this id has been imported.
func (c *Covered) Job(id string) bool { return c.has(jobFingerprint(id)) }

func (c *Covered) has(f store.Fingerprint) bool {
	_, found := c.fingerprints[f]
	return found
}
