package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

// roomTimeout is how long a send may wait for Classic's flow control.
const roomTimeout = 10 * time.Second

// A classicSink is a real Classic as a sink.
type classicSink struct {
	*Classic
	probeID       openwire.MessageID // one for all probes, so that Classic makes at most one dead letter of them
	probeWasKept  bool
	receiptReader *watcher
	// withdrawing has a consumer of each subscription that the last batch was withdrawn from.
	withdrawing map[backlog]*watcher
	owners      map[string]*conn // their connections, by client id
	producers   map[*conn]bool   // those on which a producer is open
}

func newClassicSink(c *Classic) *classicSink {
	c.searchedTopics = true // its own queues are of no interest
	return &classicSink{
		Classic: c, probeID: renumbered(new(openwire.Message), newBatchID(), 1).MessageID,
		withdrawing: map[backlog]*watcher{}, owners: map[string]*conn{}, producers: map[*conn]bool{},
	}
}

func (s *classicSink) create(ctx context.Context, b backlog) error {
	if !b.isSubscription() {
		_, err := s.main.Request(ctx, &openwire.DestinationInfo{ConnectionID: s.main.ID(), Destination: b.destination})
		return err
	}
	_, err := s.count(ctx, b) // which subscribes
	return err
}

// address makes m a send on a connection. Package client would also replace its id and its timestamp.
func (s *classicSink) address(ctx context.Context, on *conn, m *openwire.Message, tx openwire.TransactionID) error {
	const number = 1 << 20 // beyond those of package client
	m.ProducerID, m.TransactionID = openwire.ProducerID{ConnectionID: on.ID(), SessionID: 1, Value: number}, tx
	if s.producers[on] {
		return nil
	}
	s.producers[on] = true
	_, err := on.Request(ctx, &openwire.ProducerInfo{ProducerID: m.ProducerID})
	return err
}

// send waits for the answer, as a refusal that came later would not keep the transaction from committing.
func (s *classicSink) send(ctx context.Context, on *conn, m *openwire.Message, tx openwire.TransactionID) error {
	const bytesPerSecond = 256 << 10
	ctx, cancel := context.WithTimeout(ctx, roomTimeout+time.Duration(m.Size()/bytesPerSecond)*time.Second)
	defer cancel()
	err := s.address(ctx, on, m, tx)
	if err == nil {
		_, err = on.Request(ctx, m)
	}
	if errors.Is(err, context.DeadlineExceeded) || isRefusal(err, "ResourceAllocationException") {
		return errNoRoom
	}
	return err
}

// transact commits what fill does, unless that fails. It returns the error of each.
func transact(ctx context.Context, on *conn, fill func(openwire.TransactionID) error) (fillErr, err error) {
	tx, err := on.Begin(ctx)
	if err != nil {
		return nil, err
	}
	fillErr = fill(tx.ID())
	ctx, cancel := context.WithTimeout(ctx, 4*answerTimeout)
	defer cancel()
	if fillErr == nil {
		return nil, tx.Commit(ctx)
	}
	if err := tx.Rollback(ctx); err != nil {
		return nil, errors.Join(errors.New(fillErr.Error()), err)
	}
	return fillErr, nil
}

func receiptMessage(r receipt) (*openwire.Message, error) {
	encoded, err := json.Marshal(r)
	m := renumbered(&openwire.Message{Destination: returnQueue, Persistent: true}, newBatchID(), 1)
	m.MessageID.TextView = ""
	m.SetBytes(encoded)
	return m, err
}

func (s *classicSink) commit(ctx context.Context, messages []*openwire.Message, r receipt) error {
	s.watchOnly(r)
	done, err := receiptMessage(r)
	if err != nil {
		return err
	}
	refusal, err := transact(ctx, s.main, func(tx openwire.TransactionID) error {
		for _, m := range append(messages[:len(messages):len(messages)], done) {
			if err := s.send(ctx, s.main, m, tx); err != nil {
				return err
			}
		}
		return nil
	})
	_, answered := errors.AsType[*openwire.Throwable](err)
	switch {
	case errors.Is(refusal, errNoRoom):
		return refusal
	case refusal != nil:
		return refusedError{refusal}
	case answered && r.Job != nil: // the scheduler sees a job only as it is committed
		return refusedError{err}
	}
	return err
}

// copies sends a probe with each message's headers. As it has expired, no destination
// keeps it, but each one that it reaches raises an advisory.
func (s *classicSink) copies(ctx context.Context, messages []*openwire.Message) (other string, _ error) {
	const expired, deadLettered = openwire.AdvisoryPrefix + "Expired.", openwire.AdvisoryPrefix + "MessageDLQd."
	send := func() error {
		for _, m := range messages {
			probe := &openwire.Message{
				MessageID: s.probeID, Destination: m.Destination, Expiration: 1, Priority: m.Priority,
				Type: m.Type, CorrelationID: m.CorrelationID, GroupID: m.GroupID, MarshalledProperties: m.MarshalledProperties,
			}
			openwire.DropTrailer(probe)
			err := cmp.Or(changeProperties(probe, map[string]any{propertyProbe: m.Destination.String()}), keepUnscheduled(probe), s.address(ctx, s.main, probe, nil))
			if err := cmp.Or(err, s.main.Post(ctx, probe)); err != nil {
				return err
			}
		}
		return s.main.Flush(ctx)
	}
	err := s.main.collect(ctx, openwire.Topic(expired+">,"+deadLettered+">"), send, func(advisory *openwire.Message) {
		probe, _ := advisory.DataStructure.(*openwire.Message)
		if probe == nil || !probe.MessageID.Equal(s.probeID) {
			return
		}
		reached, hasExpired := strings.CutPrefix(advisory.Destination.Name, expired)
		kind, name, _ := strings.Cut(reached, ".")
		if reached = strings.ToLower(kind) + "://" + name; !hasExpired {
			s.probeWasKept = true
		} else if reached != text(probe, propertyProbe) {
			other = reached
		}
	})
	return other, err
}

func (s *classicSink) jobBatches(ctx context.Context) (batches map[string]bool, _ error) {
	err := s.withScheduler(ctx, func(b *jobBrowser) error {
		batches = map[string]bool{}
		return b.browse(ctx, 0, math.MaxInt64, func(m *openwire.Message, _ bool) {
			if parts := sentJobID.FindStringSubmatch(text(m, propertyJobID)); parts != nil {
				batches[parts[1]] = true
			}
		})
	})
	return batches, err
}

// receipts knows that it has them all when one arrives that it has just sent.
func (s *classicSink) receipts(ctx context.Context) (all []receipt, _ error) {
	last := receipt{Batch: newBatchID()}
	end, err := receiptMessage(last)
	if err := cmp.Or(err, s.send(ctx, s.main, end, nil)); err != nil {
		return nil, fmt.Errorf("send to %s: %w", returnQueue, err)
	}
	ended := false
	s.receiptReader, err = watch(ctx, s.main, backlog{destination: returnQueue}, func(m *openwire.Message) bool {
		var r receipt
		if !ended && json.Unmarshal(m.Content, &r) == nil {
			all, ended = append(all, r), r.Batch == last.Batch
		}
		return true
	})
	if err == nil {
		err = s.receiptReader.await(func() bool { return ended })
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", returnQueue, err)
	}
	return all, nil
}

func (s *classicSink) discardReceipts(ctx context.Context) error {
	acks := s.receiptReader.take()
	if len(acks) == 0 {
		return nil
	}
	refusal, err := transact(ctx, s.main, func(tx openwire.TransactionID) error { return s.receiptReader.acknowledge(ctx, acks, tx) })
	return cmp.Or(refusal, err)
}

// watchOnly closes the consumers that a batch does not need, since Classic keeps in memory all that they hold.
// The others stay, so that they need not be sent their whole backlogs again.
func (s *classicSink) watchOnly(r receipt) {
	needed, owners := map[backlog]bool{}, map[string]bool{}
	for _, w := range r.Withdrawals {
		needed[w.backlog()], owners[w.ClientID] = true, true
	}
	for b, w := range s.withdrawing {
		if needed[b] {
			w.choose(ofBatch(r.Batch))
		} else {
			w.close()
			delete(s.withdrawing, b)
		}
	}
	for id, owner := range s.owners {
		if !owners[id] {
			_ = owner.Close() // all that matters has been answered
			delete(s.owners, id)
			delete(s.producers, owner)
		}
	}
}

func ofBatch(batch string) func(*openwire.Message) bool {
	return func(m *openwire.Message) bool { return string(m.MessageID.ProducerID.ConnectionID) == batch }
}

func (s *classicSink) watchSubscription(ctx context.Context, b backlog, batch string) (_ *watcher, err error) {
	if s.withdrawing[b] != nil {
		return s.withdrawing[b], nil
	}
	if s.owners[b.clientID] == nil {
		owner, err := s.connect(ctx, b.clientID)
		if err != nil {
			return nil, err
		}
		s.owners[b.clientID] = owner
	}
	w, err := watch(ctx, s.owners[b.clientID], b, ofBatch(batch))
	if err == nil {
		s.withdrawing[b] = w
	}
	return w, err
}

func (s *classicSink) withdraw(ctx context.Context, batch string, w withdrawal) error {
	from, err := s.watchSubscription(ctx, w.backlog(), batch)
	if err != nil {
		return err
	}
	err = from.await(func() bool {
		arrived := map[int64]bool{}
		for _, ack := range from.acks {
			arrived[ack.LastMessageID.ProducerSequenceID] = true
		}
		for number, expiration := range w.Expirations {
			if !arrived[number] && !hasExpired(expiration) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	var acks []*openwire.MessageAck
	for _, ack := range from.take() {
		if _, unwanted := w.Expirations[ack.LastMessageID.ProducerSequenceID]; unwanted {
			acks = append(acks, ack)
		}
	}
	done, err := receiptMessage(receipt{Batch: batch, Withdrawn: &w.subscriptionName})
	if err != nil {
		return err
	}
	refusal, err := transact(ctx, from.conn, func(tx openwire.TransactionID) error {
		return cmp.Or(from.acknowledge(ctx, acks, tx), s.send(ctx, from.conn, done, tx))
	})
	return cmp.Or(refusal, err)
}

func (s *classicSink) finish(ctx context.Context) (notes []string, _ error) {
	s.close()
	if s.probeWasKept {
		notes = append(notes, "Classic's policy has made a dead letter of a test message, which has no body and the property "+propertyProbe)
	}
	if err := s.main.DeleteDestination(ctx, returnQueue); err != nil {
		notes = append(notes, fmt.Sprintf("delete Classic's %s, which is no longer needed: %v", returnQueue, err))
	}
	return notes, s.main.Err()
}

func (s *classicSink) close() {
	s.watchOnly(receipt{})
	if s.receiptReader != nil {
		s.receiptReader.close()
		s.receiptReader = nil
	}
}
