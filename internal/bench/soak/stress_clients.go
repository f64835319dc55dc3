package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	refusals  = "sends or commits refused"
	rollbacks = "rollbacks"
)

func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*openwire.Throwable](err)
	if !ok {
		return false
	}
	return strings.HasSuffix(refusal.Class, "ResourceAllocationException") ||
		strings.HasSuffix(refusal.Class, "TransactionRolledBackException")
}

// nextBatch enters the next payloads in the accounts, up to count, and none once the load has been sent.
func (s *stress) nextBatch(l *load, count int) []payload {
	s.batchMu.Lock()
	defer s.batchMu.Unlock()
	payloads := make([]payload, min(count, l.count-s.issued[l]))
	first := 0
	s.issued[l] += len(payloads)
	for _, a := range l.accounts {
		first = a.addSent(len(payloads))
	}
	for i := range payloads {
		payloads[i] = payload{flow: l.name, number: first + i, length: l.size}
		if l.delay > 0 {
			payloads[i].dueMs = time.Now().Add(l.delay).UnixMilli()
		}
	}
	return payloads
}

// reissue has others sent in place of payloads that a restart cut off, so that the load keeps its size.
func (s *stress) reissue(l *load, count int) {
	s.batchMu.Lock()
	defer s.batchMu.Unlock()
	s.issued[l] -= count
}

func (l *load) withdraw(payloads []payload) {
	for _, a := range l.accounts {
		a.withdraw(payloads)
	}
}

func (l *load) wasAnswered() bool {
	return len(l.accounts) > 0 && l.accounts[0].wasAnswered()
}

// recordAnswer enters the broker's answer in the accounts, and returns it.
func (l *load) recordAnswer(payloads []payload, answer error) error {
	if answer == nil {
		l.confirm(payloads)
	} else if isRefusal(answer) {
		l.withdraw(payloads)
	}
	return answer
}

// sendLoad sends until the load has been sent, or the broker refuses.
func (s *stress) sendLoad(ctx context.Context, c *openWireConn, l *load) error {
	const batchBytes, batchCount = 1 << 20, 100
	for batch := 1; ; batch++ {
		payloads := s.nextBatch(l, cmp.Or(l.transaction, min(max(batchBytes/l.size, 1), batchCount)))
		var err error
		switch {
		case len(payloads) == 0:
			return nil
		case l.transaction == 0:
			err = sendEach(ctx, c, l, payloads)
		default:
			err = s.sendTransacted(ctx, c, l, payloads, batch%5 == 0)
		}
		if isRefusal(err) {
			s.countEvent(refusals)
			return nil
		}
		if err != nil {
			s.reissue(l, len(payloads))
			return err
		}
	}
}

func sendEach(ctx context.Context, c *openWireConn, l *load, payloads []payload) error {
	errs := make([]error, len(payloads))
	var sending sync.WaitGroup
	for i, each := range payloads { // side by side, to share a sync
		sending.Go(func() { errs[i] = l.recordAnswer(payloads[i:i+1], c.Send(ctx, l.sentTo(), l.message(each))) })
	}
	sending.Wait()
	return cmp.Or(errs...)
}

func (s *stress) sendTransacted(ctx context.Context, c *openWireConn, l *load, payloads []payload, rollBack bool) error {
	tx, err := c.Begin(ctx)
	if err != nil {
		return err
	}
	for _, each := range payloads {
		if err := tx.Send(ctx, l.sentTo(), l.message(each)); err != nil {
			return err
		}
	}
	if rollBack {
		s.countEvent(rollbacks)
		l.withdraw(payloads)
		return tx.Rollback(ctx)
	}
	return l.recordAnswer(payloads, tx.Commit(ctx))
}

// consumeLoadWithoutAck takes a load's messages and acknowledges none. At a topic it is a plain subscriber.
func consumeLoadWithoutAck(ctx context.Context, c *openWireConn, l *load) error {
	options := client.ConsumerOptions{Ack: client.ClientAck, Prefetch: l.prefetch, Handler: func(client.Delivery) {}}
	_, err := c.Consume(ctx, l.sentTo(), options)
	if err != nil {
		return err
	}
	return awaitEnd(ctx, c)
}

func awaitEnd(ctx context.Context, c *openWireConn) error {
	select {
	case <-c.Done():
		return c.Err()
	case <-ctx.Done():
		return nil
	}
}

func record(a *account, d client.Delivery) {
	body, _ := d.Text() // the account finds an empty one wrong
	a.arrive(body, d.RedeliveryCounter > 0)
}

// open attaches the recipients that share the connection of recipient first, and their dead letters.
func (l *load) open(ctx context.Context, c *openWireConn, first int) error {
	for i := first; i < l.fanOut; i += maxConnections {
		a := l.recipient(i)
		options := client.ConsumerOptions{Ack: client.IndividualAck, Prefetch: l.prefetch, Durable: a.durable}
		options.Handler = func(d client.Delivery) {
			record(l.accounts[i], d)
			_ = d.Ack() // it fails with the connection, and the message comes again
		}
		if _, err := c.Consume(ctx, a.from, options); err != nil {
			return err
		}
		if l.ttl == 0 {
			continue
		}
		options.Durable = ""
		if _, err := c.Consume(ctx, a.deadLetters, options); err != nil {
			return err
		}
	}
	if first > 0 || l.ttl == 0 || l.shape == toQueue {
		return nil
	}
	// What expired as it waited for a plain subscriber is in no account.
	deadLetters := openwire.Queue("ActiveMQ.DLQ.Topic." + l.sentTo().Name)
	_, err := c.Consume(ctx, deadLetters, client.ConsumerOptions{Handler: func(client.Delivery) {}})
	return err
}

// receiveTransacted acknowledges a queue's messages in transactions, each of which ends early when no more come.
func (l *load) receiveTransacted(ctx context.Context, c *openWireConn) error {
	const lull, mostAcks = 100 * time.Millisecond, 1000
	consumer, err := c.Consume(ctx, l.sentTo(), client.ConsumerOptions{Ack: client.IndividualAck, Prefetch: l.prefetch})
	if err != nil {
		return err
	}
	for {
		tx, err := c.Begin(ctx)
		if err != nil {
			return err
		}
		gathering, cancel := context.WithTimeout(ctx, lull)
		for n := 0; n < min(l.transaction, mostAcks) && err == nil; n++ {
			var d client.Delivery
			d, err = consumer.Receive(gathering)
			if err == nil {
				record(l.accounts[0], d)
				err = tx.Ack(d)
			}
		}
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if err := tx.Commit(ctx); err != nil {
			return err
		}
	}
}

// runBystander sends one message at a time to a queue that has nothing to do with the mix, and times its way.
func (s *stress) runBystander(ctx context.Context, c *openWireConn, l *load) error {
	for ; ctx.Err() == nil; sleep(ctx, 50*time.Millisecond) {
		began := time.Now()
		outages := s.outages.Load()
		payloads := s.nextBatch(l, 1)
		err := sendEach(ctx, c, l, payloads)
		for err == nil && !l.accounts[0].hasArrived(payloads[0]) {
			sleep(ctx, 5*time.Millisecond)
			err = cmp.Or(ctx.Err(), c.Err())
		}
		if s.outages.Load() == outages {
			s.noteWait(time.Since(began))
		}
		switch {
		case err == nil:
			s.countEvent(bystanderServed)
		case !isRefusal(err):
			return err
		case s.mix.hasRoom():
			return fmt.Errorf("refused, though the mix takes under a quarter of the disk: %w", err)
		default:
			s.countEvent("bystander's sends refused")
		}
	}
	return nil
}
