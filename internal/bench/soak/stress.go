package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// sendTime ends the sends of a mix that a slow machine has not finished.
	sendTime = 30 * time.Second
	// A bystander is a client that uses a queue of its own beside the mix. longestWait is what its message may take.
	longestWait = 10 * time.Second

	bystanderServed = "bystander's round trips"
)

// A Group is one broker, or the nodes that replicate one. Kill and Terminate end
// the node that serves, and Start returns once one serves again.
type Group interface {
	Process
	// RestartFollower kills a node that does not serve, if there is one, and starts it again.
	RestartFollower(context.Context) error
	// Ports returns those of the node that serves.
	Ports() Ports
}

// A stress is the clients of one mix.
type stress struct {
	*traffic
	group      Group
	mix        *Mix
	bystanders *clientGroup
	sending    atomic.Int32 // senders that have not finished

	batchMu sync.Mutex // keeps a load's accounts in step, and guards taken
	issued  map[*load]int

	worstWait time.Duration // of a bystander; traffic.mu guards it
}

// Stress plays a mix against g, which must be serving with its limits' Config, and writes a
// report to out. It fails unless each confirmed message arrives and no other does, clients meet
// no error but a refusal, bystanders are served all along, and the broker ends holding nothing.
func Stress(ctx context.Context, g Group, mix *Mix, out io.Writer) error {
	s := &stress{
		traffic: &traffic{out: out, producers: newClientGroup(ctx), consumers: newClientGroup(ctx), events: map[string]int{}},
		group:   g, mix: mix, bystanders: newClientGroup(ctx), issued: map[*load]int{},
	}
	unfinished := s.run(ctx)
	s.bystanders.stop()
	s.stop()
	sum := s.accounts.total()
	fmt.Fprintf(out, "%8d copies confirmed: %d missing, %d wrong, %d repeated and flagged, %d non-persistent and gone at a stop\n",
		sum.confirmed, sum.missing, sum.wrong, sum.repeated, sum.excused)
	eventsErr := s.report(out, bystanderServed)
	fmt.Fprintf(out, "%8v the bystander's longest wait\n", s.worstWait.Round(time.Millisecond))
	if ctx.Err() != nil {
		return unfinished // and so the accounts cannot balance
	}
	if !slices.ContainsFunc(s.mix.loads, (*load).wasAnswered) {
		unfinished = errors.Join(unfinished, errors.New("none of the mix's sends was confirmed or refused"))
	}
	var stalled error
	if s.worstWait > longestWait {
		stalled = fmt.Errorf("a bystander waited %v", s.worstWait.Round(time.Millisecond))
	}
	return errors.Join(unfinished, eventsErr, stalled, s.accounts.firstFault())
}

func (s *stress) run(ctx context.Context) error {
	began := time.Now()
	for _, l := range s.mix.loads {
		if err := s.prepare(ctx, l); err != nil {
			return fmt.Errorf("subscribe for %s: %w", l.name, err)
		}
	}
	for name, transient := range map[string]bool{"bystander": false, "non-persistent-bystander": true} {
		l := &load{flow: flow{name: name, transient: transient}, fanOut: 1, size: 100, count: math.MaxInt, online: true}
		if err := s.prepare(ctx, l); err != nil {
			return fmt.Errorf("subscribe for %s: %w", l.name, err)
		}
		s.repeatClient(s.bystanders, l.name+" sender", "", func(ctx context.Context, c *openWireConn) error {
			return s.runBystander(ctx, c, l)
		})
	}
	for _, l := range s.mix.loads {
		s.startSenders(l)
	}
	if err := s.awaitSends(ctx, began); err != nil {
		return err
	}
	return s.drain(ctx)
}

// repeatClient connects a client again and again, to whichever node serves.
func (s *stress) repeatClient(c *clientGroup, name, clientID string, use func(context.Context, *openWireConn) error) {
	s.repeat(c, name, func(ctx context.Context) error { return s.withConn(ctx, clientID, use) })
}

func (s *stress) withConn(ctx context.Context, clientID string, use func(context.Context, *openWireConn) error) error {
	c, err := dialOpenWire(ctx, s.group.Ports().OpenWire, clientID)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(ctx, c)
}

// prepare opens a load's accounts, and makes its queues and subscriptions.
func (s *stress) prepare(ctx context.Context, l *load) error {
	for i := range l.fanOut {
		name := fmt.Sprint(l.name, ", copy ", i)
		l.accounts = append(l.accounts, &account{name: name, flow: l.name, persistent: !l.transient, refusable: true})
	}
	s.accounts = append(s.accounts, l.accounts...)
	for first := range min(l.fanOut, maxConnections) {
		err := s.withConn(ctx, l.recipient(first).clientID, func(ctx context.Context, c *openWireConn) error {
			return l.open(ctx, c, first)
		})
		if err != nil {
			return err
		}
	}
	if l.online {
		s.startReceivers(l)
	}
	return nil
}

func (s *stress) startReceivers(l *load) {
	for first := range min(l.fanOut, maxConnections) {
		s.repeatClient(s.consumers, l.name+" receiver", l.recipient(first).clientID, func(ctx context.Context, c *openWireConn) error {
			if l.shape == toQueue && l.transaction > 0 && l.ttl == 0 {
				return l.receiveTransacted(ctx, c)
			}
			if err := l.open(ctx, c, first); err != nil {
				return err
			}
			return awaitEnd(ctx, c)
		})
	}
}

func (s *stress) startSenders(l *load) {
	for range l.nonAckers {
		s.repeatClient(s.producers, l.name+" hoarder", "", func(ctx context.Context, c *openWireConn) error {
			return consumeLoadWithoutAck(ctx, c, l)
		})
	}
	for range l.senders {
		s.sending.Add(1)
		s.repeatClient(s.producers, l.name+" sender", "", func(ctx context.Context, c *openWireConn) error {
			if err := s.sendLoad(ctx, c, l); err != nil {
				return err
			}
			s.sending.Add(-1)
			<-ctx.Done()
			return nil
		})
	}
}

// awaitSends also makes the mix's restart.
func (s *stress) awaitSends(ctx context.Context, began time.Time) error {
	sending, cancel := context.WithTimeout(ctx, sendTime)
	defer cancel()
	until := func(done func() bool) {
		for s.sending.Load() > 0 && sending.Err() == nil && !done() {
			sleep(sending, 10*time.Millisecond)
		}
	}
	var err error
	until(s.halfSent)
	switch s.mix.interruption {
	case killWhileSent:
		err = s.restart(ctx, s.group, true, began)
	case followerRestart:
		err = s.group.RestartFollower(ctx)
	}
	if err != nil {
		return err
	}
	until(func() bool { return false })
	if s.mix.interruption == killWhenFull || s.mix.interruption == stopWhenFull {
		err = s.restart(ctx, s.group, s.mix.interruption == killWhenFull, began)
	}
	// Messages expire, and jobs fall due, while the disk is at its fullest.
	var longest time.Duration
	for _, l := range s.mix.loads {
		longest = max(longest, l.ttl, l.delay)
	}
	sleep(ctx, longest+time.Second)
	return err
}

func (s *stress) halfSent() bool {
	l := s.mix.loads[0]
	return 2*accounts(l.accounts[:1]).total().confirmed >= l.count
}

// drain brings all the receivers that were away at once, and waits for the broker to hold nothing.
func (s *stress) drain(ctx context.Context) error {
	s.producers.stop()
	for _, l := range s.mix.loads {
		if !l.online {
			s.startReceivers(l)
		}
	}
	s.api = api(s.group.Ports().HTTP)
	if err := s.await(ctx, func(h brokerState) bool { return h.Jobs == 0 && s.accounts.total().missing == 0 }); err != nil {
		return fmt.Errorf("drain the broker: %w", err)
	}
	s.bystanders.stop()
	if err := s.await(ctx, func(h brokerState) bool { return h.backlog == backlog{} && h.Memory.Bytes == 0 }); err != nil {
		return fmt.Errorf("wait for the usage to return to zero: %w", err)
	}
	return nil
}

func (s *stress) noteWait(wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.worstWait = max(s.worstWait, wait)
}
