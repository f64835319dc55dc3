package migrate

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
)

const (
	// returnBatchBytes is what a batch may take at first of Classic's memory, where it stays until its commit.
	returnBatchBytes = 1 << 20
	// maxReceiptEntries bounds the receipt of messages that many subscriptions share.
	maxReceiptEntries = 20_000
	// maxProbed bounds the kinds of message that are remembered as having no copies.
	maxProbed = 100_000
)

// returnQueue is where Classic keeps the receipts.
var returnQueue = openwire.Queue("amqd.return")

// A receipt says what remains to be done once Classic has a batch. A later run reads its JSON.
type receipt struct {
	// Batch is the connection id within the ids that the batch's messages have in Classic.
	Batch       string       `json:"batch"`
	Removals    []removal    `json:"removals,omitempty"`
	Withdrawals []withdrawal `json:"withdrawals,omitempty"`
	Job         *jobReceipt  `json:"job,omitempty"`
	// Withdrawn makes this the receipt of one of the batch's withdrawals.
	Withdrawn *subscriptionName `json:"withdrawn,omitempty"`
}

// A removal is what amqd must delete from one backlog.
type removal struct {
	Queue    string        `json:"queue,omitempty"`
	Messages broker.Places `json:"messages"`
	subscriptionName
}

// A withdrawal is what one of Classic's subscriptions gets of a batch, but must not keep.
type withdrawal struct {
	// Expirations has an entry for each message, under its number within the batch.
	Expirations map[int64]int64 `json:"expirations"`
	subscriptionName
}

type subscriptionName struct {
	ClientID string `json:"client_id,omitempty"`
	Name     string `json:"name,omitempty"`
	Topic    string `json:"topic,omitempty"`
	Selector string `json:"selector,omitempty"`
	NoLocal  bool   `json:"no_local,omitempty"`
}

func nameOf(b backlog) subscriptionName {
	return subscriptionName{b.clientID, b.subscription, b.destination.Name, b.selector, b.noLocal}
}

func (s subscriptionName) backlog() backlog {
	return backlog{destination: openwire.Topic(s.Topic), clientID: s.ClientID, subscription: s.Name, selector: s.Selector, noLocal: s.NoLocal}
}

func (r removal) backlog() backlog {
	if r.Queue != "" {
		return backlog{destination: openwire.Queue(r.Queue)}
	}
	return r.subscriptionName.backlog()
}

// A returned message is on its way to Classic.
type returned struct {
	msg      *openwire.Message
	from     map[backlog]uint64 // its position in each of amqd's backlogs that has it
	unwanted []backlog          // Classic's subscriptions that will get it too
}

func newBatchID() string { return "ID:amqd-return-" + rand.Text() }

// renumbered returns a copy of m that has the same JMSMessageID, but is a new send to Classic,
// which drops a message as a duplicate if it has had it before.
func renumbered(m *openwire.Message, batch string, number int64) *openwire.Message {
	c := new(*m)
	c.MessageID = openwire.MessageID{
		TextView: m.MessageID.String(), ProducerSequenceID: number,
		ProducerID: openwire.ProducerID{ConnectionID: openwire.ConnectionID(batch), SessionID: 1, Value: 1},
	}
	return c
}

// deliver moves the messages in order, and returns how many have moved.
func (r *returnRun) deliver(ctx context.Context, items []returned) (moved int, _ error) {
	for moved < len(items) {
		if err := context.Cause(r.stop); err != nil {
			return moved, err
		}
		messages, done, err := r.pack(items[moved:])
		if err == nil {
			err = r.to.commit(ctx, messages, done)
		}
		switch {
		case errors.Is(err, errNoRoom) && len(messages) > 1: // the batch itself may be what has filled it
			r.batchBytes /= 4
			continue
		case errors.Is(err, errNoRoom):
			return moved, refusedError{err}
		case err != nil:
			return moved, err
		}
		for _, each := range items[moved : moved+len(messages)] {
			r.countDeliveryMode(each.msg)
		}
		moved += len(messages)
		if err := r.settle(ctx, done, false); err != nil {
			return moved, err
		}
		if err := r.to.discardReceipts(ctx); err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func (r *returnRun) countDeliveryMode(m *openwire.Message) {
	switch {
	case m.Persistent:
	case m.Destination.IsTopic():
		r.madePersistent++
	default:
		r.nonPersistent++
	}
}

// pack makes a batch of the first messages.
func (r *returnRun) pack(items []returned) (messages []*openwire.Message, _ receipt, _ error) {
	done := receipt{Batch: newBatchID()}
	removals, withdrawals := map[backlog]broker.Places{}, map[backlog]map[int64]int64{}
	bytes, entries := 0, 0
	for i, each := range items {
		bytes += each.msg.Size()
		entries += len(each.from) + len(each.unwanted)
		if i > 0 && (bytes > r.batchBytes || entries > maxReceiptEntries) {
			break
		}
		m := renumbered(each.msg, done.Batch, int64(i+1))
		m.Persistent = m.Persistent || m.Destination.IsTopic()
		if err := keepUnscheduled(m); err != nil {
			return nil, done, refusedError{err}
		}
		messages = append(messages, m)
		for b, position := range each.from {
			if removals[b] == nil {
				removals[b] = broker.Places{}
				done.Removals = append(done.Removals, newRemoval(b, removals[b]))
			}
			removals[b][browser.Position(position)] = each.msg.MessageID.String()
		}
		for _, b := range each.unwanted {
			if withdrawals[b] == nil {
				withdrawals[b] = map[int64]int64{}
				done.Withdrawals = append(done.Withdrawals, withdrawal{withdrawals[b], nameOf(b)})
			}
			withdrawals[b][m.MessageID.ProducerSequenceID] = m.Expiration
		}
	}
	return messages, done, nil
}

func newRemoval(b backlog, places broker.Places) removal {
	if b.isSubscription() {
		return removal{Messages: places, subscriptionName: nameOf(b)}
	}
	return removal{Queue: b.destination.Name, Messages: places}
}

// keepUnscheduled keeps Classic from making a job of a message that has a schedule but was no job in amqd.
func keepUnscheduled(m *openwire.Message) error {
	if text(m, propertyJobID) != "" || text(m, propertyDelay)+text(m, propertyPeriod)+text(m, propertyCron) == "" {
		return nil
	}
	return changeProperties(m, map[string]any{propertyJobID: m.MessageID.String()})
}

// changeProperties removes those that are nil, and sets the others.
func changeProperties(m *openwire.Message, changes map[string]any) error {
	properties, err := m.Properties()
	if err != nil {
		return err
	}
	for name, value := range changes {
		if properties[name] = value; value == nil {
			delete(properties, name)
		}
	}
	return m.SetProperties(properties)
}

// settle does what a batch's receipt describes. An earlier run may have done some of it.
func (r *returnRun) settle(ctx context.Context, done receipt, earlier bool) error {
	for _, each := range done.Removals {
		b := each.backlog()
		removed, err := r.from.remove(ctx, b.name(), each.Messages)
		if err != nil {
			return err
		}
		r.count(b, removed, earlier)
		if gone := int64(len(each.Messages)) - removed; gone > 0 && !earlier {
			r.report.Obstacles = append(r.report.Obstacles, fmt.Sprintf(
				"%s: %d messages were consumed or expired in amqd as they moved, and Classic has them too; stop amqd's clients", b, gone))
		}
	}
	for _, w := range done.Withdrawals {
		err := r.to.withdraw(ctx, done.Batch, w)
		if errors.Is(err, errNoDispatch) || errors.Is(err, errNoRoom) {
			err = errors.New("it shows no more of that backlog than fits its memory; restart it with a higher memoryUsage and memoryLimit")
		}
		if err != nil {
			return fmt.Errorf("Classic's %s has got %d messages of other subscriptions, which must be taken out again before its client returns: %w", //nolint:staticcheck // a name
				w.backlog(), len(w.Expirations), err)
		}
	}
	return nil
}

func (r *returnRun) count(b backlog, n int64, earlier bool) {
	line := r.report.line(b)
	if earlier {
		line.Repeated += n
		r.report.repeated += n
	} else {
		line.Moved += n
		r.report.moved += n
	}
	if r.Progress != nil {
		r.Progress(line.Name, r.report.moved)
	}
}

// recover finishes the batches of earlier runs.
func (r *returnRun) recover(ctx context.Context) error {
	receipts, err := r.to.receipts(ctx)
	if err != nil {
		return err
	}
	for _, each := range receipts {
		each.Withdrawals = slices.DeleteFunc(each.Withdrawals, func(w withdrawal) bool {
			withdrawn := func(other receipt) bool {
				return other.Batch == each.Batch && other.Withdrawn != nil && *other.Withdrawn == w.subscriptionName
			}
			// To open a subscription that has gone or changed would create or replace it.
			return slices.ContainsFunc(receipts, withdrawn) || !slices.Contains(r.classic.backlogs, w.backlog())
		})
		if err := r.settle(ctx, each, true); err != nil {
			return err
		}
	}
	if err := r.recoverJobs(ctx, receipts); err != nil {
		return err
	}
	return r.to.discardReceipts(ctx)
}

// A probeKey stands for what a composite destination's selector is likely to ask of a message.
type probeKey [sha256.Size]byte

// checkCopies refuses messages that Classic would copy to other destinations, which have had their copies.
func (r *returnRun) checkCopies(ctx context.Context, records []messagejson.Record) error {
	if len(r.probed) > maxProbed {
		clear(r.probed)
	}
	var probes []*openwire.Message
	keys := map[probeKey]bool{}
	for _, record := range records {
		m := record.Message
		key := sha256.Sum256(fmt.Appendf(nil, "%q %v %v %v %d %x", m.Destination, m.Type, m.CorrelationID, m.GroupID, m.Priority, m.MarshalledProperties))
		if !r.probed[key] && !keys[key] {
			keys[key] = true
			probes = append(probes, m)
		}
	}
	if len(probes) == 0 {
		return nil
	}
	other, err := r.to.copies(ctx, probes)
	switch {
	case err != nil:
		return refusedError{err}
	case other != "":
		return refusedError{fmt.Errorf(`its messages would also reach %s; for the next run, start Classic with no destinationInterceptors, useVirtualTopics="false" and schedulerSupport="false"`, other)}
	}
	for key := range keys {
		r.probed[key] = true
	}
	return nil
}

func hasExpired(expiration int64) bool { return expiration > 0 && expiration < time.Now().UnixMilli() }
