// Package importer takes over, batch by batch, what another broker held.
//
// A batch is taken entirely or not at all, and never twice: it is stored in one commit
// with a receipt, which keeps it out if it is offered again. Reading the other broker
// is the concern of internal/migrate, and who may import is the caller's.
package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// ErrNeedsStore refuses an Import, after which its source would delete the only stored copy.
var ErrNeedsStore = errors.New("this amqd keeps messages in memory only, and would lose them when it stops; start it without --memory")

// An Import is a part of what another broker held. It is taken entirely or not
// at all, and what a receipt covers is not taken a second time.
//
// Messages go where they are told and stay as they are: no routing, scheduling
// or time stamping applies, since the other broker has done all that.
type Import struct {
	// Source names the other broker.
	Source string `json:"source"`

	// At most one of these four is set. The first two are created if need be.
	Destination  string           `json:"destination,omitempty"`
	Subscription *ImportedDurable `json:"subscription,omitempty"`
	Jobs         []ImportedJob    `json:"jobs,omitempty"`
	Branch       *ImportedBranch  `json:"branch,omitempty"`

	// Messages are for the queue or subscription, each as openwire.AppendMessage writes it.
	Messages [][]byte `json:"messages,omitempty"`

	// CheckedThrough says that the caller has left out what the receipts up to this position cover. See ReceiptList.
	CheckedThrough browser.Position `json:"checked_through,string,omitempty"`

	// Settled lists receipts to discard, as the source no longer has their messages.
	Settled []string `json:"settled,omitempty"`
	// Finished discards all of the source's receipts.
	Finished bool `json:"finished,omitempty"`
}

// ImportedDurable describes a durable subscription.
type ImportedDurable struct {
	ClientID string `json:"client_id"`
	Name     string `json:"name"`
	Topic    string `json:"topic"`
	Selector string `json:"selector"`
	NoLocal  bool   `json:"no_local"`
}

// holder names the subscription in a fingerprint.
func (s ImportedDurable) holder() string { return fmt.Sprintf("%q%q", s.ClientID, s.Name) }

// ImportedJob is a scheduled message. Its properties give its scheduledJobId, and how it repeats.
type ImportedJob struct {
	Message     []byte `json:"message"`
	DueMillis   int64  `json:"due_ms"`
	RepeatsLeft int64  `json:"repeats_left"`
}

// Imported is the outcome of an Import.
type Imported struct {
	Taken    int    `json:"taken"`
	Repeated int    `json:"repeated"` // left out, as a receipt covers them
	Receipt  string `json:"receipt"`  // for those taken, if any
}

// An Importer imports into one broker. Any goroutine may call it.
type Importer struct {
	op broker.Operator

	// mu is held throughout an import, before any lock of the broker's. A request
	// whose sender has died may still be under way when its repeat comes.
	mu sync.Mutex
}

// New returns an Importer, of which a broker must have only one.
func New(op broker.Operator) *Importer { return &Importer{op: op} }

// Import takes over a part of what another broker held.
func (im *Importer) Import(ctx context.Context, in Import) (Imported, error) {
	if err := checkImport(in); err != nil {
		return Imported{}, err
	}
	if !im.op.HasStore() {
		return Imported{}, invalid("%w", ErrNeedsStore)
	}
	im.mu.Lock()
	defer im.mu.Unlock()
	if err := im.settleReceipts(ctx, in); err != nil {
		return Imported{}, err
	}
	items, err := im.unpack(in)
	if err != nil || len(items) == 0 {
		return Imported{}, err
	}
	known, err := im.readReceipts(ctx, in.CheckedThrough, items)
	if err != nil {
		return Imported{}, err
	}
	fresh := slices.DeleteFunc(items, known.covers)
	out := Imported{Taken: len(fresh), Repeated: len(items) - len(fresh)}
	switch {
	case len(fresh) == 0:
	case in.Branch != nil:
		out.Receipt, err = im.storeBranch(in.Source, in.Branch, fresh)
	default:
		out.Receipt, err = im.store(in.Source, fresh)
	}
	return out, err
}

func checkImport(in Import) error {
	named, durable, scheduled := in.Destination != "", in.Subscription != nil, len(in.Jobs) > 0
	switch {
	case in.Source == "":
		return invalid("an import must name its source")
	case named && durable, (named || durable) && scheduled, (named || durable || scheduled) && in.Branch != nil:
		return invalid("an import is for a destination, a subscription, the scheduler or a branch, not for several")
	case len(in.Messages) > 0 && !named && !durable:
		return invalid("imported messages need a queue or a subscription")
	}
	return nil
}

func invalid(format string, args ...any) error {
	return broker.Refusef(broker.ErrInvalid, format, args...)
}

// An item is one message of an Import.
type item struct {
	broker.Insertion
	fingerprint  store.Fingerprint
	acknowledged bool // by the import's branch
}

// unpack creates what the import names, and decodes its messages.
func (im *Importer) unpack(in Import) ([]item, error) {
	switch {
	case in.Branch != nil:
		return im.unpackBranch(in.Branch)
	case in.Subscription != nil:
		return im.unpackForSubscription(*in.Subscription, in.Messages)
	case in.Destination != "":
		return im.unpackForDestination(in.Destination, in.Messages)
	}
	return unpackJobs(in.Jobs)
}

func (im *Importer) unpackForDestination(destination string, messages [][]byte) ([]item, error) {
	name, err := openwire.ParseDestination(destination, openwire.KindQueue)
	switch {
	case err != nil:
		return nil, invalid("%w", err)
	case name == receiptQueue:
		return nil, invalid("%s is one of the broker's own names", name)
	case name.IsTopic() && len(messages) > 0:
		return nil, invalid("%s holds no messages; import them into a subscription", name)
	}
	if err := im.op.CreateForInsert(name); err != nil {
		return nil, err
	}
	return unpackMessages(messages, broker.Insertion{Queue: name}, name.String())
}

func (im *Importer) unpackForSubscription(s ImportedDurable, messages [][]byte) ([]item, error) {
	topic, err := openwire.ParseDestination(s.Topic, openwire.KindTopic)
	if err != nil {
		return nil, invalid("%w", err)
	}
	err = im.op.Subscribe(&openwire.ConsumerInfo{
		ClientID: s.ClientID, SubscriptionName: s.Name, Destination: topic, Selector: s.Selector, NoLocal: s.NoLocal,
	})
	if err != nil {
		return nil, err
	}
	return unpackMessages(messages, broker.Insertion{ClientID: s.ClientID, Subscription: s.Name}, s.holder())
}

// unpackMessages gives each message the same place, whose name in a fingerprint is holder.
func unpackMessages(messages [][]byte, place broker.Insertion, holder string) ([]item, error) {
	items := make([]item, len(messages))
	for i, encoded := range messages {
		m, err := decode(encoded)
		if err != nil {
			return nil, err
		}
		place.Message = m
		items[i] = item{Insertion: place, fingerprint: messageFingerprint(m, holder)}
	}
	return items, nil
}

func unpackJobs(jobs []ImportedJob) ([]item, error) {
	items := make([]item, len(jobs))
	for i, job := range jobs {
		m, err := decode(job.Message)
		if err != nil {
			return nil, err
		}
		id, _ := m.Lookup(broker.JobIDProperty)
		if id.Text() == "" || job.DueMillis <= 0 || job.RepeatsLeft < -1 {
			return nil, invalid("job %s needs a %s, a due time, and repeats from -1 up", m.MessageID, broker.JobIDProperty)
		}
		items[i] = item{Insertion: broker.Insertion{Message: m, DueMillis: job.DueMillis, RepeatsLeft: job.RepeatsLeft}, fingerprint: jobFingerprint(id.Text())}
	}
	return items, nil
}

// decode also clears what belonged to the message's stay in the other broker.
func decode(encoded []byte) (*openwire.Message, error) {
	m, err := openwire.DecodeMessage(encoded)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", broker.ErrInvalidMessage, err)
	}
	m.Header = openwire.Header{}
	m.TransactionID = nil
	m.DataStructure = nil
	m.TargetConsumerID = openwire.ConsumerID{}
	m.GroupFirstForConsumer = false
	if m.MessageID.ProducerID == (openwire.ProducerID{}) && m.MessageID.TextView == "" {
		return nil, fmt.Errorf("%w: it has no message id", broker.ErrInvalidMessage)
	}
	if err := m.Validate(); err != nil {
		return nil, fmt.Errorf("%w %s: %w", broker.ErrInvalidMessage, m.MessageID, err)
	}
	return m, nil
}

// store commits the items with their receipt, and returns the receipt's id.
func (im *Importer) store(source string, items []item) (string, error) {
	receipt, err := newReceipt(source, items)
	if err != nil {
		return "", err
	}
	batch := make([]broker.Insertion, len(items))
	for i, each := range items {
		batch[i] = each.Insertion
	}
	id, err := im.op.Insert(batch, receipt)
	if err != nil {
		return "", err
	}
	return id.String(), nil
}
