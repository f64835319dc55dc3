package broker

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// ReceiptQueue holds a receipt for each Import that its source may offer again.
// As a receipt is a message, it is stored, replicated and backed up with what it covers.
const ReceiptQueue = "amqd.migration"

// ErrImportNeedsStore refuses an Import, after which its source would delete the only stored copy.
var ErrImportNeedsStore = errors.New("this amqd keeps messages in memory only, and would lose them when it stops; start it without --memory")

// An Import is a part of what another broker held. It is taken entirely or not
// at all, and what a receipt covers is not taken a second time.
//
// Messages go where they are told and stay as they are: no routing, scheduling
// or time stamping applies, since the other broker has done all that.
type Import struct {
	// Source names the other broker.
	Source string `json:"source"`

	// At most one of these three is set. The first two are created if need be.
	Destination  string           `json:"destination,omitempty"`
	Subscription *ImportedDurable `json:"subscription,omitempty"`
	Jobs         []ImportedJob    `json:"jobs,omitempty"`

	// Messages are for the queue or subscription, each as openwire.AppendMessage writes it.
	Messages [][]byte `json:"messages,omitempty"`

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

// Import takes over a part of what another broker held.
func (o Operator) Import(ctx context.Context, in Import) (out Imported, err error) {
	if err := checkImport(in); err != nil {
		return out, err
	}
	if o.b.storage.Store == nil {
		return out, refusal{ErrInvalid, ErrImportNeedsStore}
	}
	// A request whose sender has died may still be under way when its repeat comes.
	o.b.importing.Lock()
	defer o.b.importing.Unlock()
	if err := o.settleReceipts(ctx, in); err != nil {
		return out, err
	}
	err = o.doAndSync(func(work *Deferred) error {
		imported, err := o.unpack(work, in)
		if err != nil || len(imported) == 0 {
			return err
		}
		known, err := o.readReceipts(ctx, imported)
		if err != nil {
			return err
		}
		fresh := slices.DeleteFunc(imported, known.covers)
		out = Imported{Taken: len(fresh), Repeated: len(imported) - len(fresh)}
		if len(fresh) > 0 {
			out.Receipt, err = o.storeImported(work, in.Source, fresh)
		}
		return err
	})
	return out, err
}

func checkImport(in Import) error {
	named, durable, scheduled := in.Destination != "", in.Subscription != nil, len(in.Jobs) > 0
	switch {
	case in.Source == "":
		return refuse(ErrInvalid, "an import must name its source")
	case named && durable, (named || durable) && scheduled:
		return refuse(ErrInvalid, "an import is for a destination, a subscription or the scheduler, not for several")
	case len(in.Messages) > 0 && !named && !durable:
		return refuse(ErrInvalid, "imported messages need a queue or a subscription")
	}
	return nil
}

// An importedMessage is an imported message and the one place that it goes to.
type importedMessage struct {
	plan
	subscription *queue // if set, the only one of the topic's that gets it
	fingerprint  store.Fingerprint
}

// unpack creates what the import names, and checks all its messages.
func (o Operator) unpack(work *Deferred, in Import) ([]importedMessage, error) {
	switch {
	case in.Subscription != nil:
		return o.unpackForSubscription(work, in)
	case in.Destination != "":
		return o.unpackForDestination(work, in)
	}
	return o.unpackJobs(in.Jobs)
}

func (o Operator) unpackForDestination(work *Deferred, in Import) ([]importedMessage, error) {
	name, err := openwire.ParseDestination(in.Destination, openwire.KindQueue)
	switch {
	case err != nil:
		return nil, refusal{ErrInvalid, err}
	case name == openwire.Queue(ReceiptQueue):
		return nil, refuse(ErrInvalid, "%s is one of the broker's own names", name)
	case name.IsTopic() && len(in.Messages) > 0:
		return nil, refuse(ErrInvalid, "%s holds no messages; import them into a subscription", name)
	}
	d, err := o.importedDestination(work, name)
	if err != nil {
		return nil, err
	}
	o.b.storeTopic(d)
	imported := make([]importedMessage, len(in.Messages))
	for i, encoded := range in.Messages {
		m, err := decodeImported(encoded)
		if err != nil {
			return nil, err
		}
		imported[i] = importedMessage{
			plan:        plan{msg: readdressed(m, name), destinations: []*destination{d}},
			fingerprint: importFingerprint(m, name.String()),
		}
	}
	return imported, nil
}

// importedDestination allows a queue with a wildcard in its name: a send to one,
// or a virtual topic's subscriber, gives it messages of its own.
func (o Operator) importedDestination(work *Deferred, name openwire.Destination) (*destination, error) {
	if name.Kind != openwire.KindQueue || !name.IsWildcard() || name.IsComposite() {
		if err := o.checkName(name); err != nil {
			return nil, err
		}
	}
	return o.b.getOrCreate(work, name, o.connection(work))
}

func (o Operator) unpackForSubscription(work *Deferred, in Import) ([]importedMessage, error) {
	q, err := o.importedSubscription(work, *in.Subscription)
	if err != nil {
		return nil, err
	}
	holder := fmt.Sprintf("%q%q", in.Subscription.ClientID, in.Subscription.Name)
	imported := make([]importedMessage, len(in.Messages))
	for i, encoded := range in.Messages {
		m, err := decodeImported(encoded)
		if err != nil {
			return nil, err
		}
		if !m.Destination.IsTopic() {
			return nil, refuse(ErrInvalid, "message %s is for %s, which is no topic", m.MessageID, m.Destination)
		}
		d, err := o.importedDestination(work, m.Destination)
		if err != nil {
			return nil, err
		}
		imported[i] = importedMessage{
			plan:         plan{msg: m, destinations: []*destination{d}},
			subscription: q,
			fingerprint:  importFingerprint(m, holder),
		}
	}
	return imported, nil
}

// importedSubscription returns an offline subscription, or the same one if it
// exists. Unlike a client it never replaces another, whose messages would be lost.
func (o Operator) importedSubscription(work *Deferred, s ImportedDurable) (*queue, error) {
	topic, err := openwire.ParseDestination(s.Topic, openwire.KindTopic)
	if err != nil {
		return nil, refusal{ErrInvalid, err}
	}
	if s.ClientID == "" || s.Name == "" {
		return nil, refuse(ErrInvalid, "a durable subscription needs a client id and a name")
	}
	sel, err := parseSelector(s.Selector)
	if err != nil {
		return nil, refusal{ErrInvalid, err}
	}
	for _, member := range topic.Members() {
		if member.Kind != openwire.KindTopic || openwire.IsAdvisory(member) {
			return nil, refuse(ErrInvalid, "%s cannot have a durable subscription", member)
		}
		if !member.IsWildcard() {
			if _, err := o.importedDestination(work, member); err != nil {
				return nil, err
			}
		}
	}
	asked := &durable{
		durableKey:   durableKey{s.ClientID, s.Name},
		selector:     strings.TrimSpace(s.Selector),
		noLocal:      s.NoLocal,
		offlineSince: work.now(),
	}
	o.b.mu.Lock()
	defer o.b.mu.Unlock()
	q := o.b.durables[asked.durableKey]
	if q == nil {
		q = o.b.newSubscription(store.QueueID(o.b.next()), topic, &filter{selector: sel}, asked)
		o.b.durables[asked.durableKey] = q
		q.save()
		o.b.subscriptions.add(q)
	}
	if old := q.sub.durable; !q.subscribesAs(topic, asked) {
		return nil, refuse(ErrInUse,
			"amqd already has this subscription, to %s with the selector %q and noLocal %t; unsubscribe it there first",
			q.name, old.selector, old.noLocal)
	}
	return q, nil
}

func (o Operator) unpackJobs(jobs []ImportedJob) ([]importedMessage, error) {
	imported := make([]importedMessage, len(jobs))
	for i, job := range jobs {
		m, err := decodeImported(job.Message)
		if err != nil {
			return nil, err
		}
		id, _ := m.Lookup(propertyJobID)
		if id.Text() == "" || job.DueMillis <= 0 || job.RepeatsLeft < -1 {
			return nil, refuse(ErrInvalid, "job %s needs a %s, a due time, and repeats from -1 up", m.MessageID, propertyJobID)
		}
		if err := m.Destination.Validate(); err != nil || m.Destination.IsTemporary() {
			return nil, refuse(ErrInvalid, "job %s is for %q, which cannot exist on this broker", id.Text(), m.Destination)
		}
		s, err := parseSchedule(m, math.MaxInt32)
		if err == nil && job.RepeatsLeft < 0 && s.repeat >= 0 {
			err = fmt.Errorf("only a %s of -1 repeats without end", propertyRepeat)
		}
		if err == nil {
			m, err = withProperties(m, map[string]any{propertyRepeatsLeft: job.RepeatsLeft}, propertyDirect)
		}
		if err != nil {
			return nil, refuse(ErrInvalid, "job %s: %w", id.Text(), err)
		}
		imported[i] = importedMessage{plan: o.b.jobPlan(m, job.DueMillis), fingerprint: jobFingerprint(id.Text())}
	}
	return imported, nil
}

// decodeImported also clears what belonged to the message's stay in the other broker.
func decodeImported(encoded []byte) (*openwire.Message, error) {
	m, err := openwire.DecodeMessage(encoded)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	m.Header = openwire.Header{}
	m.TransactionID = nil
	m.DataStructure = nil
	m.TargetConsumerID = openwire.ConsumerID{}
	m.GroupFirstForConsumer = false
	if m.MessageID.ProducerID == (openwire.ProducerID{}) && m.MessageID.TextView == "" {
		return nil, fmt.Errorf("%w: it has no message id", ErrInvalidMessage)
	}
	if err := m.Validate(); err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrInvalidMessage, m.MessageID, err)
	}
	return m, nil
}

// storeImported stores the messages and their receipt in one change, and returns the receipt's id.
func (o Operator) storeImported(work *Deferred, source string, imported []importedMessage) (string, error) {
	var size int64
	for _, p := range imported {
		if err := o.b.checkSize(p.msg, 0); err != nil {
			return "", fmt.Errorf("message %s: %w", p.msg.MessageID, err)
		}
		if limitErr := o.b.checkLimits(p.plan, nil); limitErr != nil {
			return "", limitErr
		}
		size += int64(diskSize(p.msg))
	}
	settle, err := o.b.reserveLarge(size)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	defer settle()
	receipt, err := o.newReceipt(work, source, imported)
	if err != nil {
		return "", err
	}
	id := receipt.msg.MessageID.String()
	ch := &change{b: o.b, atomic: true}
	for _, p := range imported {
		p.msg.MessageID.BrokerSequenceID = int64(o.b.next())
		if p.subscription == nil {
			ch.add(work, p.plan)
			continue
		}
		entries := []*entry{newEntry(p.subscription, p.destinations[0], p.msg)}
		setTiers(entries, p.msg)
		if refs := ch.enqueue(work, nil, entries, p.msg, p.msg.Destination); len(refs) > 0 {
			ch.batch.Add(p.msg, refs...)
		}
	}
	ch.add(work, receipt)
	return id, work.wait(func(done Reply) { ch.commit(work, done) })
}

// A receipt is a message in ReceiptQueue. Its correlation id is its
// source. Its body has a record for each imported message: a fingerprint, and a
// big-endian due time that is zero but for a job. All of this is stored, and may not change.
//
// The duplicate filter would not do in its place: that forgets after an
// hour, and would refuse a message that has been taken back and comes again.
const receiptRecordBytes = len(store.Fingerprint{}) + 8

var receiptQueue = openwire.Queue(ReceiptQueue)

// alwaysPaused reports whether a queue never dispatches. A consumer of a wildcard,
// or a bridge, that took a receipt would let its batch in a second time.
func alwaysPaused(name openwire.Destination) bool { return name == receiptQueue }

// importFingerprint identifies one queue's or subscription's copy of a message. The id is not enough,
// as the dead letters of one message share it.
func importFingerprint(m *openwire.Message, holder string) store.Fingerprint {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %d", holder, m.MessageID, m.Destination, m.OriginalDestination, m.BrokerInTime))
	return store.Fingerprint(sum[:])
}

func jobFingerprint(id string) store.Fingerprint {
	sum := sha256.Sum256([]byte("job " + id))
	return store.Fingerprint(sum[:])
}

// receipts maps what has been imported to its due time.
type receipts map[store.Fingerprint]int64

// covers reports whether p has been imported. So has, in effect, a message that
// the source fired from a job after this broker had taken the job over.
func (r receipts) covers(p importedMessage) bool {
	if _, found := r[p.fingerprint]; found {
		return true
	}
	id, fired := p.msg.Lookup(propertyJobID)
	if !fired {
		return false
	}
	due, found := r[jobFingerprint(id.Text())]
	return found && p.msg.BrokerInTime >= due
}

func (o Operator) newReceipt(work *Deferred, source string, imported []importedMessage) (plan, error) {
	m := &openwire.Message{
		Kind:          openwire.BytesMessage,
		Destination:   receiptQueue,
		Persistent:    true,
		CorrelationID: openwire.NewString(source),
		Timestamp:     work.now(),
	}
	for _, p := range imported {
		m.Content = binary.BigEndian.AppendUint64(append(m.Content, p.fingerprint[:]...), uint64(p.due))
	}
	if err := m.Validate(); err != nil {
		return plan{}, refuse(ErrInvalid, "the source's name is too long: %w", err)
	}
	d, err := o.b.getOrCreate(work, receiptQueue, nil)
	if err != nil {
		return plan{}, err
	}
	o.b.stamp(work, m)
	return plan{msg: m, destinations: []*destination{d}}, nil
}

func (o Operator) eachReceipt(ctx context.Context, visit func(*openwire.Message)) error {
	err := o.Browse(ctx, receiptQueue, browser.Selection{}, 0, func(found Found) bool {
		visit(found.Message)
		return true
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// readReceipts keeps only the records that concern these messages, since those of jobs can run to millions.
func (o Operator) readReceipts(ctx context.Context, imported []importedMessage) (receipts, error) {
	wanted := map[store.Fingerprint]bool{}
	for _, p := range imported {
		wanted[p.fingerprint] = true
		if id, fired := p.msg.Lookup(propertyJobID); fired {
			wanted[jobFingerprint(id.Text())] = true
		}
	}
	found := receipts{}
	return found, o.eachReceipt(ctx, func(m *openwire.Message) {
		for rest := m.Content; len(rest) >= receiptRecordBytes; rest = rest[receiptRecordBytes:] {
			if key := store.Fingerprint(rest); wanted[key] {
				found[key] = int64(binary.BigEndian.Uint64(rest[receiptRecordBytes-8:]))
			}
		}
	})
}

// settleReceipts discards the receipts that the source has settled. When the source
// has finished, it also deletes the queue, if no other receipt is left.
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
		err = o.Apply(ctx, BulkOp{Action: Purge, Queue: receiptQueue, Selection: browser.Selection{IDs: ids}}, new(Progress))
	}
	if err != nil || !in.Finished || seen > len(ids) {
		return err
	}
	if err = o.Delete(receiptQueue); errors.Is(err, ErrNotFound) || errors.Is(err, ErrInUse) {
		return nil // a wildcard's consumer keeps it, empty
	}
	return err
}
