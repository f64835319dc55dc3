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
	return ok && (strings.HasSuffix(refusal.Class, "ResourceAllocationException") || strings.HasSuffix(refusal.Class, "TransactionRolledBackException"))
}

// take enters the next letters in the accounts, up to count, and none once the load has been sent.
func (s *stress) take(l *load, count int) []letter {
	s.taking.Lock()
	defer s.taking.Unlock()
	letters, first := make([]letter, min(count, l.count-s.taken[l])), 0
	s.taken[l] += len(letters)
	for _, a := range l.accounts {
		first = a.open(len(letters))
	}
	for i := range letters {
		letters[i] = letter{flow: l.name, number: first + i, length: l.size}
		if l.delay > 0 {
			letters[i].dueMs = time.Now().Add(l.delay).UnixMilli()
		}
	}
	return letters
}

// giveBack has others sent in place of letters that a restart cut off, so that the load keeps its size.
func (s *stress) giveBack(l *load, count int) {
	s.taking.Lock()
	defer s.taking.Unlock()
	s.taken[l] -= count
}

func (l *load) withdraw(letters []letter) {
	for _, a := range l.accounts {
		a.withdraw(letters)
	}
}

func (l *load) wasAnswered() bool {
	return len(l.accounts) > 0 && l.accounts[0].wasAnswered()
}

// settle enters the broker's answer in the accounts, and returns it.
func (l *load) settle(letters []letter, answer error) error {
	if answer == nil {
		l.confirm(letters)
	} else if isRefusal(answer) {
		l.withdraw(letters)
	}
	return answer
}

// offer sends until the load has been sent, or the broker refuses.
func (s *stress) offer(ctx context.Context, c *wireConn, l *load) error {
	const batchBytes, batchCount = 1 << 20, 100
	for batch := 1; ; batch++ {
		letters := s.take(l, cmp.Or(l.transaction, min(max(batchBytes/l.size, 1), batchCount)))
		var err error
		switch {
		case len(letters) == 0:
			return nil
		case l.transaction == 0:
			err = sendEach(ctx, c, l, letters)
		default:
			err = s.sendTogether(ctx, c, l, letters, batch%5 == 0)
		}
		if isRefusal(err) {
			s.note(refusals)
			return nil
		}
		if err != nil {
			s.giveBack(l, len(letters))
			return err
		}
	}
}

func sendEach(ctx context.Context, c *wireConn, l *load, letters []letter) error {
	errs := make([]error, len(letters))
	var sending sync.WaitGroup
	for i, each := range letters { // side by side, to share a sync
		sending.Go(func() { errs[i] = l.settle(letters[i:i+1], c.Send(ctx, l.sentTo(), l.message(each))) })
	}
	sending.Wait()
	return cmp.Or(errs...)
}

func (s *stress) sendTogether(ctx context.Context, c *wireConn, l *load, letters []letter, rollBack bool) error {
	tx, err := c.Begin(ctx)
	if err != nil {
		return err
	}
	for _, each := range letters {
		if err := tx.Send(ctx, l.sentTo(), l.message(each)); err != nil {
			return err
		}
	}
	if rollBack {
		s.note(rollbacks)
		l.withdraw(letters)
		return tx.Rollback(ctx)
	}
	return l.settle(letters, tx.Commit(ctx))
}

// hoardLoad takes a load's messages and acknowledges none. At a topic it is a plain subscriber.
func hoardLoad(ctx context.Context, c *wireConn, l *load) error {
	_, err := c.Consume(ctx, l.sentTo(), client.ConsumerOptions{Ack: client.ClientAck, Prefetch: l.prefetch, Handler: func(client.Delivery) {}})
	if err != nil {
		return err
	}
	return stay(ctx, c)
}

func stay(ctx context.Context, c *wireConn) error {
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
func (l *load) open(ctx context.Context, c *wireConn, first int) error {
	for i := first; i < l.fanOut; i += maxConnections {
		a := l.recipient(i)
		options := client.ConsumerOptions{Ack: client.IndividualAck, Prefetch: l.prefetch, Durable: a.durable, Handler: func(d client.Delivery) {
			record(l.accounts[i], d)
			_ = d.Ack() // it fails with the connection, and the message comes again
		}}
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
	_, err := c.Consume(ctx, openwire.Queue("ActiveMQ.DLQ.Topic."+l.sentTo().Name), client.ConsumerOptions{Handler: func(client.Delivery) {}})
	return err
}

// receiveTogether acknowledges a queue's messages in transactions, each of which ends early when no more come.
func (l *load) receiveTogether(ctx context.Context, c *wireConn) error {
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
			if d, err = consumer.Receive(gathering); err == nil {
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

// standBy sends one message at a time to a queue that has nothing to do with the mix, and times its way.
func (s *stress) standBy(ctx context.Context, c *wireConn, l *load) error {
	for ; ctx.Err() == nil; pause(ctx, 50*time.Millisecond) {
		began, outages := time.Now(), s.outages.Load()
		letters := s.take(l, 1)
		err := sendEach(ctx, c, l, letters)
		for err == nil && !l.accounts[0].hasArrived(letters[0]) {
			pause(ctx, 5*time.Millisecond)
			err = cmp.Or(ctx.Err(), c.Err())
		}
		if s.outages.Load() == outages {
			s.noteWait(time.Since(began))
		}
		switch {
		case err == nil:
			s.note(bystanderServed)
		case !isRefusal(err):
			return err
		case s.mix.hasRoom():
			return fmt.Errorf("refused, though the mix takes under a quarter of the disk: %w", err)
		default:
			s.note("bystander's sends refused")
		}
	}
	return nil
}
