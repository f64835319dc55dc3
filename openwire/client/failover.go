package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

// ErrInterrupted is wrapped by the error of a call that a failover cut short, and that is not
// safe to repeat unasked. It may or may not have taken effect. The connection goes on.
var ErrInterrupted = errors.New("openwire client: interrupted by a failover")

const (
	// loginTimeout bounds a login, which may wait for a directory or for the last link's end.
	loginTimeout = 30 * time.Second
	// A link that ends before steadyTime counts as a failed attempt, for the length of the next pause.
	steadyTime = 5 * time.Second
)

// A failover gives a connection a new link whenever it has lost one. The connection keeps
// its id, by which a broker knows to close the old socket and to look for repeated sends.
type failover struct {
	conn    *Conn
	redial  redial
	sends   sends
	history history

	// These belong to Dial, and then to keepConnected.
	links int           // how many were tried since the first that opened
	delay time.Duration // before the next round through the list
	last  string        // the address of the latest link
}

func (f *failover) start(ctx context.Context) error {
	attempts := f.redial.startupAttempts
	if attempts < 0 {
		attempts = f.redial.attempts
	}
	if attempts == 0 {
		attempts = 1
	}
	if err := f.connect(ctx, attempts); err != nil {
		return err
	}
	go f.keepConnected()
	return nil
}

func (f *failover) keepConnected() {
	c := f.conn
	for c.Err() == nil {
		l, since := c.link.Load(), time.Now()
		select {
		case <-l.done:
		case <-c.Done():
		}
		if c.Err() != nil {
			break
		}
		f.notify(l.err)
		if time.Since(since) >= steadyTime {
			f.delay = 0
		}
		err := errors.New("maxReconnectAttempts is 0")
		if f.redial.attempts != 0 {
			f.pause(c.life)
			err = f.connect(c.life, f.redial.attempts)
		}
		if err != nil {
			c.end(fmt.Errorf("cannot reconnect (%s): %w", strings.TrimPrefix(l.err.Error(), ErrInterrupted.Error()+": "), err))
			break
		}
		close(l.replaced)
		f.notify(nil)
	}
	c.link.Load().fail(c.Err())
}

func (f *failover) notify(lost error) {
	if onFailover := f.conn.settings.OnFailover; onFailover != nil {
		f.conn.callbacks.later(func() { onFailover(lost) })
	}
}

// connect goes through the list until the connection has a link, at most attempts times unless that is negative.
func (f *failover) connect(ctx context.Context, attempts int) error {
	failures := map[string]string{} // the latest, by address
	for round := 1; ctx.Err() == nil; round++ {
		for _, broker := range f.order() {
			err := f.try(ctx, broker)
			if err == nil || f.isFinal(err) {
				return err
			}
			if ctx.Err() == nil || failures[broker.address] == "" {
				failures[broker.address] = err.Error()
			}
		}
		if round == attempts {
			break
		}
		f.pause(ctx)
	}
	var causes []string
	for _, broker := range f.conn.settings.brokers {
		if cause := failures[broker.address]; cause != "" {
			causes = append(causes, cause)
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("no broker has answered: %w (%s)", ctx.Err(), strings.Join(causes, "; "))
	}
	return fmt.Errorf("no broker has answered: %s", strings.Join(causes, "; "))
}

// isFinal reports whether another attempt would be refused too, or might lock the user out.
// After a failover, a client id may be in use only because the broker still has the old socket.
func (f *failover) isFinal(err error) bool {
	refusal, refused := errors.AsType[*openwire.Throwable](err)
	return refused && (strings.HasSuffix(refusal.Class, "SecurityException") ||
		strings.HasSuffix(refusal.Class, "InvalidClientIDException") && f.links == 0)
}

// order puts the preferred brokers first, and of the others the one that has just failed last.
func (f *failover) order() []endpoint {
	all := f.conn.settings.brokers
	rank := func(e endpoint) int {
		preferred := strings.Contains(f.redial.priorityURIs, "//"+e.address) || f.redial.priorityURIs == "" && e.address == all[0].address
		switch {
		case f.redial.priorityBackup && preferred:
			return 0
		case e.address != f.last:
			return 1
		}
		return 2
	}
	brokers := slices.Clone(all)
	if f.redial.randomize {
		rand.Shuffle(len(brokers), func(i, j int) { brokers[i], brokers[j] = brokers[j], brokers[i] })
	}
	slices.SortStableFunc(brokers, func(a, b endpoint) int { return rank(a) - rank(b) })
	return brokers
}

func (f *failover) pause(ctx context.Context) {
	r := f.redial
	if r.exponential && r.multiplier > 1 {
		f.delay = time.Duration(min(float64(max(f.delay, 1))*r.multiplier, float64(r.maxDelay)))
	}
	f.delay = max(f.delay, r.initialDelay, time.Millisecond) // never a busy loop
	select {
	case <-time.After(f.delay):
	case <-ctx.Done():
	}
}

// try makes a link to one broker the connection's.
func (f *failover) try(ctx context.Context, broker endpoint) error {
	opening, cancel := context.WithTimeout(ctx, broker.timeout+loginTimeout)
	defer cancel()
	l, err := f.conn.openLink(opening, broker, nil, f.links)
	if err != nil {
		return err
	}
	f.links++
	f.last = broker.address
	if l.number > 0 {
		if err := f.restore(ctx, l); err != nil {
			l.fail(err)
			return err
		}
	}
	f.resendOver(l)
	return nil
}

// restore sets up on l what the connection had. A consumer that the broker now refuses ends.
func (f *failover) restore(ctx context.Context, l *link) error {
	c := f.conn
	for d := range c.temporaries.Range {
		if err := l.call(ctx, &openwire.DestinationInfo{ConnectionID: c.id, Destination: d.(openwire.Destination)}); err != nil {
			return err
		}
	}
	replies := map[*Consumer]reply{}
	for _, v := range c.consumers.Range {
		if consumer := v.(*Consumer); !consumer.info.Browser {
			if r, _ := consumer.subscribe(l); r != nil { // it has ended, or else l has
				replies[consumer] = r
			}
		}
	}
	// The Java client replays its open transactions here, so amqd would take the first for a replay.
	empty := Tx{conn: c, id: openwire.LocalTransactionID{ConnectionID: c.id, Value: c.lastID.Add(1)}}
	_ = l.post(empty.step(openwire.TxBegin)) // the call reports a failure
	if err := l.call(ctx, empty.step(openwire.TxRollback)); err != nil {
		return err
	}
	for consumer, r := range replies {
		_, err := l.await(ctx, r)
		if _, refused := errors.AsType[*openwire.Throwable](err); refused {
			err = fmt.Errorf("after a failover, the broker refuses the consumer of %v: %w", consumer.info.Destination, err)
			consumer.end(err)
			if consumer.handler != nil && consumer.started.Load() { // there is no Receive to report it
				c.end(err)
			}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// awaitLink returns the link to use, and waits for one while the connection reconnects.
func (c *Conn) awaitLink(ctx context.Context) (*link, error) {
	l := c.link.Load()
	if c.failover == nil || l.failure() == nil {
		return l, nil
	}
	timeout := c.failover.redial.timeout
	waiting, cancel := withOptionalTimeout(ctx, timeout)
	defer cancel()
	for ; l.failure() != nil; l = c.link.Load() {
		select {
		case <-l.replaced:
		case <-c.Done():
			return nil, c.Err()
		case <-waiting.Done():
			return nil, fmt.Errorf("waiting to reconnect: %w", waiting.Err())
		}
	}
	return l, nil
}

// repeat runs a step that is safe to repeat, on one link after another, until no failover interrupts it.
func (c *Conn) repeat(ctx context.Context, step func(*link) error) error {
	for ctx.Err() == nil {
		l, err := c.awaitLink(ctx)
		if err != nil {
			return err
		}
		if err := step(l); !errors.Is(err, ErrInterrupted) {
			return err
		}
	}
	return ctx.Err()
}

// await waits until ready is closed, through any failovers.
func (c *Conn) await(ctx context.Context, ready <-chan struct{}) error {
	err := c.repeat(ctx, func(l *link) error {
		select {
		case <-ready:
			return nil
		case <-l.done:
			return l.err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	select {
	case <-ready:
		return nil
	default:
		return err
	}
}

func unlessInterrupted(err error) error {
	if errors.Is(err, ErrInterrupted) {
		return nil
	}
	return err
}
