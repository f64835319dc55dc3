package importer

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// A file's receipt is a message in broker.ReceiptQueue that has no body, and a FileImport's JSON
// in this property. Each part is stored with a new one, and the one before is then discarded.
const propertyFileImport = "amqdFileImport"

// keepFinished is how long the same file is not imported a second time.
const keepFinished = 30 * 24 * time.Hour

// A FileImport is how far the import of one file has come. It is stored, so its fields may not change.
type FileImport struct {
	Key      string    `json:"key"`
	File     string    `json:"file"`
	FirstID  string    `json:"first_id"` // of the file's first message, if that has one
	Messages int64     `json:"messages"`
	Digest   string    `json:"digest"` // of those messages
	Finished bool      `json:"finished"`
	Time     time.Time `json:"time"`
	// The last part began here. Its sender may have missed the answer, and offer it again.
	PartFirst  int64  `json:"part_first"`
	PartDigest string `json:"part_digest"`
}

// advance returns the import as it is after p, and those of p's lines that are new to it.
func (f FileImport) advance(p Part) (after FileImport, fresh []Line, _ error) {
	var digest Digest
	var known string
	switch p.First {
	case 0:
	case f.Messages:
		known = f.Digest
	case f.PartFirst:
		known = f.PartDigest
	default:
		return after, nil, broker.Refusef(broker.ErrInUse, "this import has taken %d messages, and cannot go on after %d; is it running twice?", f.Messages, p.First)
	}
	if _, err := hex.Decode(digest[:], []byte(known[:min(len(known), 2*len(digest))])); err != nil {
		return after, nil, err
	}
	after = FileImport{
		Key: p.Key, File: p.File, FirstID: f.FirstID, Messages: p.First + int64(len(p.Lines)), Finished: !p.More, Time: time.Now().UTC(),
		PartFirst: p.First, PartDigest: digest.String(),
	}
	repeated := f.Messages - p.First
	same := repeated == 0
	for i, l := range p.Lines {
		digest.Add(l.Record)
		same = same || int64(i+1) == repeated && digest.String() == f.Digest
	}
	if !same {
		return after, nil, broker.Refusef(broker.ErrInUse, "an import with this key has taken %d messages, and these are not the same; use another key", f.Messages)
	}
	if p.First == 0 && len(p.Lines) > 0 {
		after.FirstID = FirstID(p.Lines[0].Message)
	}
	after.Digest = digest.String()
	return after, p.Lines[repeated:], nil
}

// FirstID returns the FileImport.FirstID of a file that begins with m.
func FirstID(m *openwire.Message) string {
	if m.MessageID == (openwire.MessageID{}) {
		return ""
	}
	return m.MessageID.String()
}

func (f FileImport) message() (*openwire.Message, error) {
	encoded, err := json.Marshal(f)
	m := &openwire.Message{Destination: receiptQueue, Persistent: true, Timestamp: f.Time.UnixMilli()}
	return m, cmp.Or(err, m.SetProperties(map[string]any{propertyFileImport: string(encoded)}))
}

type fileReceipt struct {
	FileImport
	position browser.Position
	id       string
}

// fileReceipts returns them oldest first.
func (im *Importer) fileReceipts(ctx context.Context) (all []fileReceipt, _ error) {
	err := im.op.Browse(ctx, receiptQueue, browser.Selection{}, 0, func(found broker.Found) bool {
		r := fileReceipt{position: found.Position, id: found.Message.MessageID.String()}
		encoded, _ := found.Message.Lookup(propertyFileImport)
		if json.Unmarshal([]byte(encoded.Text()), &r.FileImport) == nil { // or else it is a migration's
			all = append(all, r)
		}
		return true
	})
	if errors.Is(err, broker.ErrNotFound) {
		return nil, nil
	}
	return all, err
}

func latest(receipts []fileReceipt) map[string]FileImport {
	byKey := map[string]FileImport{}
	for _, r := range receipts {
		byKey[r.Key] = r.FileImport
	}
	return byKey
}

// FileImports lists the imports that have a receipt, oldest first.
func (im *Importer) FileImports(ctx context.Context) ([]FileImport, error) {
	im.mu.Lock()
	defer im.mu.Unlock()
	receipts, err := im.fileReceipts(ctx)
	return slices.SortedFunc(maps.Values(latest(receipts)), func(a, b FileImport) int { return a.Time.Compare(b.Time) }), err
}

// discardReceipts deletes the earlier receipts of one import, and those of imports that finished long ago.
func (im *Importer) discardReceipts(ctx context.Context, receipts []fileReceipt, key string) {
	places := broker.Places{}
	for _, r := range receipts {
		if r.Key == key || r.Finished && time.Since(r.Time) > keepFinished {
			places[r.position] = r.id
		}
	}
	_ = im.op.Remove(ctx, broker.BacklogName{Queue: receiptQueue}, places, new(broker.Progress)) // the part is in, and the next one tries again
}
