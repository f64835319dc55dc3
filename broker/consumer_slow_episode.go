package broker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/openwire"
)

// SlowRule names the rule that found a consumer slow.
type SlowRule string

// The rules.
const (
	SlowByRate     SlowRule = "rate"     // it acknowledges below SlowRate.Threshold
	SlowByPrefetch SlowRule = "prefetch" // its window is full and messages wait
	SlowBySilence  SlowRule = "ack"      // it holds messages beyond SlowRate.StalledAfter or AbortSlow.MaxTimeSinceAck
)

// SlowOutcome says how an episode has ended.
type SlowOutcome string

// The outcomes.
const (
	SlowRecovered    SlowOutcome = "recovered"    // the consumer keeps up, or has nothing left to do
	SlowClosed       SlowOutcome = "closed"       // it is gone
	SlowReconfigured SlowOutcome = "reconfigured" // the rules have changed
)

// A SlowEpisode is a period in which one rule finds a consumer slow at one destination.
// Its figures are those of the latest check that found it so.
type SlowEpisode struct {
	ID          int64 // later episodes have higher ones, after a restart too
	Began       time.Time
	Destination openwire.Destination
	Rule        SlowRule

	ConsumerID              openwire.ConsumerID // the latest, if the client opens one after another
	ClientID, User, Address string
	Subscription            string // if durable
	// Application is the client's name throughout the episode: the first ClientID,
	// or for a worker with successive consumers what its connections' ids have in common.
	Application string

	// Held counts the messages of the queue or subscription that the consumer has
	// not acknowledged, and Backlog those that wait there.
	Held, Backlog   int64
	Rate, Threshold float64       // messages a second, for SlowByRate
	Silence         time.Duration // for SlowBySilence
}

// slowEpisodes lists a broker's open episodes, and brings their events to the listeners in order.
// An episode begins on a timer's goroutine and may end on a client's, each of which emits only after it has unlocked the queue.
type slowEpisodes struct {
	mu       sync.Mutex
	open     map[int64]SlowConsumerEvent
	lastID   int64
	pending  []SlowConsumerEvent
	emitting bool
}

// SlowEpisodes returns the open episodes, oldest first.
func (b *Broker) SlowEpisodes() (all []SlowEpisode) {
	s := &b.slowEpisodes
	s.mu.Lock()
	for _, e := range s.open {
		all = append(all, e.SlowEpisode)
	}
	s.mu.Unlock()
	slices.SortFunc(all, func(a, b SlowEpisode) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// LatestSlowEvent returns an episode with its latest figures, if it is open.
func (b *Broker) LatestSlowEvent(id int64) (e SlowConsumerEvent, open bool) {
	s := &b.slowEpisodes
	s.mu.Lock()
	defer s.mu.Unlock()
	e, open = s.open[id]
	return e, open
}

func (s *slowEpisodes) newID(now time.Time) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID = max(s.lastID+1, now.UnixMicro())
	return s.lastID
}

// list adds episodes to the open ones, or renews their figures.
func (s *slowEpisodes) list(episodes openEpisodes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[int64]SlowConsumerEvent{}
	}
	for _, e := range episodes {
		s.open[e.ID] = e
	}
}

func (s *slowEpisodes) unlist(episodes openEpisodes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range episodes {
		delete(s.open, e.ID)
	}
}

// report emits events once the caller has released its locks, and after all that were reported before.
func (s *slowEpisodes) report(work *Deferred, events []SlowConsumerEvent) {
	if len(events) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, events...)
	work.later(s.emitPending)
}

// emitPending leaves the events to another goroutine that is emitting already.
func (s *slowEpisodes) emitPending(work *Deferred) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.emitting && len(s.pending) > 0 {
		events := s.pending
		s.pending, s.emitting = nil, true
		s.mu.Unlock()
		for _, e := range events {
			work.b.emit(work, e)
		}
		s.mu.Lock()
		s.emitting = false
	}
}

// begin adds an episode like e to open for each of the destinations that has none, and reports those.
func (s *slowEpisodes) begin(work *Deferred, open *openEpisodes, e SlowConsumerEvent, at []openwire.Destination) (begun []SlowConsumerEvent) {
	e.Began = time.Now()
	for _, name := range at {
		i, known := slices.BinarySearchFunc(*open, name, func(e SlowConsumerEvent, name openwire.Destination) int {
			return compareNames(e.Destination, name)
		})
		if !known && len(*open) < maxSlowTopics {
			e.ID, e.Destination = s.newID(e.Began), name
			*open = slices.Insert(*open, i, e)
			begun = append(begun, e)
		}
	}
	s.list(begun)
	s.report(work, begun)
	return begun
}

func compareNames(a, b openwire.Destination) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// openEpisodes are those of one consumer by one rule, in order of destination. Only a subscriber to several topics has more than one.
type openEpisodes []SlowConsumerEvent

// renew gives each episode the latest figures, and returns a copy of them all.
func (open openEpisodes) renew(latest SlowConsumerEvent) []SlowConsumerEvent {
	latest.Repeated = !latest.Ended
	for i, known := range open {
		open[i] = latest
		open[i].ID, open[i].Began, open[i].Destination = known.ID, known.Began, known.Destination
		open[i].Application = known.Application
	}
	return slices.Clone(open)
}

// A slowAction is what the policy does about a verdict.
type slowAction struct{ repeat, kill bool }

// reportLocked renews the open episodes with what a rule has found, and begins one at each further
// destination where qc is behind. It returns the events that it has reported.
func (qc *queueConsumer) reportLocked(work *Deferred, open *openEpisodes, found SlowEpisode, action slowAction) (reported []SlowConsumerEvent) {
	latest, all := qc.slowEventLocked(found), &qc.q.b.slowEpisodes
	latest.Killed = action.kill
	renewed := open.renew(latest)
	all.list(renewed)
	if action.repeat {
		reported = renewed
		all.report(work, renewed)
	}
	return append(reported, all.begin(work, open, latest, qc.behindAtLocked(found.Rule))...)
}

// endLocked ends the open episodes, if there are any.
func (qc *queueConsumer) endLocked(work *Deferred, open *openEpisodes, outcome SlowOutcome) {
	if len(*open) == 0 {
		return
	}
	latest, all := qc.slowEventLocked((*open)[0].SlowEpisode), &qc.q.b.slowEpisodes
	latest.Ended, latest.Outcome = true, outcome
	all.unlist(*open)
	all.report(work, open.renew(latest))
	*open = nil
}

// slowEventLocked adds to what a rule has found who the consumer is, and how far behind.
func (qc *queueConsumer) slowEventLocked(e SlowEpisode) SlowConsumerEvent {
	c, q := qc.c, qc.q
	e.ConsumerID, e.Subscription = c.info.ConsumerID, c.info.SubscriptionName
	e.ClientID, e.User, e.Address = c.conn.info.ClientID, c.conn.info.UserName, c.conn.opts.RemoteAddress
	e.Application = e.ClientID
	if s := qc.slow; s == nil || s.worker != nil && s.worker.rate.Successive() { // nil between two consumers
		e.Application = c.conn.application
	}
	e.Held, e.Backlog = c.countHeld(q), q.waiting
	return SlowConsumerEvent{SlowEpisode: e, Consumer: c, Policy: q.policy(), Consumers: len(q.consumers)}
}

// countHeld returns how many of q's messages c has not acknowledged.
func (c *Consumer) countHeld(q *queue) (n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queues) <= 1 {
		return c.outstanding.added - c.outstanding.removed
	}
	for e := c.outstanding.head; e != nil; e = e.next {
		if e.q == q {
			n++
		}
	}
	return n
}

func (qc *queueConsumer) logEntry(at openwire.Destination, reason SlowRule) *logrus.Entry {
	c := qc.c
	fields := logrus.Fields{
		"destination": at.String(), "reason": reason, "consumer": c.info.ConsumerID.String(),
		"client": c.conn.info.ClientID, "address": c.conn.opts.RemoteAddress,
	}
	if user := c.conn.info.UserName; user != "" {
		fields["user"] = user
	}
	return qc.q.b.log.WithFields(fields)
}
