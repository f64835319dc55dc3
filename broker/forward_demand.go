package broker

import (
	"container/list"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// AddDemand opens a bridge's consumer of queues, which stands for consumers on
// another broker. Its messages go to forwarder, not to the outbox, and need no
// acknowledgement. info names the peer and the hop limit in its
// AdditionalPredicate. See AddConsumer for accept.
func (c *Connection) AddDemand(info *openwire.ConsumerInfo, forwarder *Forwarder, accept func(*openwire.Message) bool) error {
	return c.do(func(work *Deferred) error {
		if !c.opts.Bridge || info.AdditionalPredicate == nil || !info.Destination.IsQueue() {
			return fmt.Errorf("%w: demand for %s takes a bridge, a queue and a hop limit", ErrInvalidDestination, info.Destination)
		}
		consumer, err := c.newConsumer(info, ConsumerOptions{Accept: accept})
		if err != nil {
			return err
		}
		consumer.filter.demand = &demand{
			forwarder: forwarder,
			native:    forwarder.isNative(),
			peer:      info.AdditionalPredicate.NetworkBrokerID,
			hopLimit:  int(info.AdditionalPredicate.MessageTTL),
			distance:  len(info.BrokerPath),
			static:    len(info.NetworkConsumerPath) < len(info.BrokerPath),
		}
		if err := c.start(work, consumer, consumer.prefetch); err != nil {
			consumer.detachAll(work, NoneDelivered, false)
			return err
		}
		return nil
	})
}

// A demand describes the route to another broker's consumers.
type demand struct {
	forwarder *Forwarder
	native    bool // the peer is an amqd
	peer      openwire.BrokerID
	hopLimit  int  // negative is unlimited
	distance  int  // in hops
	static    bool // the bridge's configuration asks for the messages, not a consumer
}

// mayForward is Classic's rule: a message stays within the hop limit, and visits no broker twice.
func (d *demand) mayForward(m *openwire.Message) bool {
	return (d.hopLimit < 0 || len(m.BrokerPath) < d.hopLimit) && !slices.Contains(m.BrokerPath, d.peer)
}

// mayReplay reports whether m may break the rule of mayForward once no local consumer
// wants it: to go back to a broker it came through, or to follow consumers that have moved.
func (d *demand) mayReplay(m *openwire.Message, p *policy.Policy) bool {
	byDefault := d.native && (p.RedistributionDelay != nil || !isSecondCopyFor(d.peer, m))
	if d.static || !byDefault && !p.Replay.WhenNoConsumers {
		return false
	}
	return hasArrived(m) || p.RedistributionDelay != nil || slices.Contains(m.BrokerPath, d.peer)
}

// hasArrived reports whether m has been at a broker whose own consumers asked
// for it. The hop limit has then done its work, and must not strand m if they
// leave. The mark is a field that is stored and relayed, and that Classic has
// long ceased to use.
func hasArrived(m *openwire.Message) bool { return m.ReceivedByDFBridge && len(m.BrokerPath) > 0 }

// arrives reports whether hasArrived is to be true of m at the peer.
func (d *demand) arrives(m *openwire.Message) bool {
	peerHasConsumer := !d.static && d.distance == 1
	return hasArrived(m) || peerHasConsumer || !d.mayForward(m)
}

// DurableConsumers describes each durable subscription, online or not, as its consumer would.
func (b *Broker) DurableConsumers() (all []*openwire.ConsumerInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, q := range b.durables {
		all = append(all, &openwire.ConsumerInfo{
			Destination: q.name, ClientID: key.clientID, SubscriptionName: key.name, Selector: q.sub.durable.selector,
		})
	}
	return all
}

const (
	// replayDelay stands in for a RedistributionDelay where a message would go
	// back, so that a listener that closes its consumer after each receive does
	// not send its whole backlog to and fro.
	replayDelay = 500 * time.Millisecond
	// maxExpiringClaims bounds the claims of departed consumers, which may each have had a selector of their own.
	maxExpiringClaims = 1024
	// nothingKept is queueConsumer.firstKept while no message is kept back from that bridge.
	nothingKept = math.MaxUint64
)

// redistribution decides which of a queue's messages may leave for another
// broker. A queue gets one with its first bridge consumer, or with its first
// consumer of any kind if it has a RedistributionDelay. The queue's mu guards it.
//
// A local consumer claims the messages that its selector matches, and the claim
// expires a delay after the consumer has closed. With a RedistributionDelay, no claimed
// message leaves. Without one, claims keep only those that need a replay (see mayReplay).
type redistribution struct {
	q         *queue
	delay     time.Duration
	bridges   []*queueConsumer
	windows   map[*Forwarder]*forwardWindow
	exclusive exclusive // among the bridges only, where they may not exclude local consumers

	claims   map[string]*claim // by selector
	expiring list.List         // of *claim without a consumer, the first to expire in front
	// unclaimedFreeAt is when messages that no consumer has ever claimed may leave. It is
	// zero until the first of them starts the delay.
	unclaimedFreeAt time.Time

	timer   *time.Timer
	due     time.Time // of the timer; zero if none runs
	recheck time.Time // when the next kept message becomes old enough to leave
}

// A claim stands for the local consumers that have, or recently had, one selector.
type claim struct {
	text      string
	selector  *selector.Selector
	consumers int
	expires   time.Time
	element   *list.Element // in redistribution.expiring
}

func (q *queue) redistributionLocked() *redistribution {
	if q.redistribution != nil {
		return q.redistribution
	}
	r := &redistribution{q: q, delay: replayDelay, windows: map[*Forwarder]*forwardWindow{}, claims: map[string]*claim{}}
	q.redistribution = r
	if q.policy().RedistributionDelay != nil {
		r.delay = *q.policy().RedistributionDelay
	}
	for _, qc := range q.consumers {
		r.claim(qc.filter.selector)
	}
	if q.policy().RedistributionDelay == nil {
		// A consumer may have closed just before claims were tracked, so claim everything for one delay.
		r.claim(nil)
		r.unclaim(nil)
	}
	return r
}

// restartRedistributionLocked follows a change of the policy's RedistributionDelay or
// Replay. The delays that are running end as if they had begun with the new length.
func (q *queue) restartRedistributionLocked() {
	configured := q.policy().RedistributionDelay
	if q.redistribution == nil {
		if configured != nil && q.sub == nil && len(q.consumers) > 0 {
			q.redistributionLocked()
		}
		return
	}
	r, delay := q.redistribution, replayDelay
	if configured != nil {
		delay = *configured
	}
	longer := delay - r.delay
	r.delay = delay
	for place := r.expiring.Front(); place != nil; place = place.Next() {
		c := place.Value.(*claim)
		c.expires = c.expires.Add(longer)
	}
	if !r.unclaimedFreeAt.IsZero() {
		r.unclaimedFreeAt = r.unclaimedFreeAt.Add(longer)
	}
	for _, qc := range r.bridges { // they look again even at what the old policy kept from them for good
		qc.rewindLocked(0)
		qc.firstKept = nothingKept
	}
	r.wakeAt(time.Now())
}

// joinLocked updates the redistribution for a consumer that is about to join q.consumers.
func (q *queue) joinLocked(qc *queueConsumer) {
	d := qc.filter.demand
	if q.sub != nil {
		return
	}
	if d == nil && q.redistribution == nil && q.policy().RedistributionDelay == nil {
		return
	}
	r := q.redistributionLocked()
	if d == nil {
		r.claim(qc.filter.selector)
		return
	}
	qc.window = q.forwardWindowLocked(d.forwarder)
	qc.firstKept = nothingKept
	qc.window.consumers++
	r.bridges = append(r.bridges, qc)
}

// leaveLocked updates the redistribution for a consumer that has left q.consumers.
func (q *queue) leaveLocked(work *Deferred, qc *queueConsumer) {
	r := q.redistribution
	if qc.window == nil {
		r.unclaim(qc.filter.selector)
		if r.delay == 0 {
			work.later(r.review)
		}
		if owner := q.exclusive.owner; owner != nil && owner.window != nil {
			r.recheckAt(time.Now().Add(r.delay)) // it may have been the last standby
		}
		return
	}
	qc.window.consumers--
	qc.window.deleteIfIdleLocked()
	r.exclusive.remove(qc)
	r.bridges = slices.DeleteFunc(r.bridges, func(other *queueConsumer) bool { return other == qc })
	if len(r.bridges) > 0 {
		// It may have been the nearest, or the exclusive one.
		r.recheck = time.Now()
		work.later(r.review)
	}
}

func (r *redistribution) claim(sel *selector.Selector) {
	text := sel.String()
	c := r.claims[text]
	if c == nil {
		c = &claim{text: text, selector: sel}
		r.claims[text] = c
	}
	c.consumers++
	if c.element != nil {
		r.expiring.Remove(c.element)
		c.element = nil
	}
}

func (r *redistribution) unclaim(sel *selector.Selector) {
	c := r.claims[sel.String()]
	c.consumers--
	if c.consumers > 0 {
		return
	}
	c.expires = time.Now().Add(r.delay)
	c.element = r.expiring.PushBack(c)
	if sel == nil && r.unclaimedFreeAt.IsZero() {
		r.unclaimedFreeAt = c.expires
	}
	if r.expiring.Len() > maxExpiringClaims {
		r.expire(r.expiring.Front().Value.(*claim))
		r.recheckAt(c.expires)
	}
	if r.delay > 0 {
		r.wakeAt(c.expires)
	}
}

func (r *redistribution) expire(c *claim) {
	r.expiring.Remove(c.element)
	delete(r.claims, c.text)
}

func (r *redistribution) wakeAt(at time.Time) {
	if r.due.IsZero() || at.Before(r.due) {
		stopTimer(r.timer)
		r.due = at
		r.timer = r.q.b.after(time.Until(at), r.review)
	}
}

func (r *redistribution) recheckAt(at time.Time) {
	if r.recheck.IsZero() || at.Before(r.recheck) {
		r.recheck = at
		r.wakeAt(at)
	}
}

// review removes the expired claims. If any expired, or a recheck is due, it offers
// the kept messages to the bridges again.
func (r *redistribution) review(work *Deferred) {
	q := r.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped {
		return
	}
	stopTimer(r.timer)
	now := time.Now()
	freed := false
	r.due = time.Time{}
	for r.expiring.Len() > 0 {
		c := r.expiring.Front().Value.(*claim)
		if c.expires.After(now) {
			r.wakeAt(c.expires)
			break
		}
		r.expire(c)
		freed = true
	}
	if r.recheck.After(now) {
		r.wakeAt(r.recheck)
	} else if !r.recheck.IsZero() {
		r.recheck = time.Time{}
		freed = true
	}
	if !freed {
		return
	}
	for _, qc := range r.bridges {
		if qc.firstKept != nothingKept {
			qc.rewindLocked(qc.firstKept - 1)
			qc.firstKept = nothingKept
		}
	}
	q.dispatchLocked(work)
}

// isBlocked reports, without looking at any message, that a bridge can be given none.
func (r *redistribution) isBlocked(qc *queueConsumer) bool {
	if !qc.window.hasRoomLocked(qc.c) {
		return true
	}
	allClaimed := r.claims[""] != nil
	return r.q.policy().RedistributionDelay != nil && (allClaimed || r.exclusive.excludes(qc))
}

// admit decides whether e, which a bridge's selector matches, may leave over that bridge
// now. If it may only leave later, admit arranges for review to offer it again.
func (r *redistribution) admit(qc *queueConsumer, e *entry) bool {
	d, m, p := qc.filter.demand, e.msg, r.q.policy()
	delayed, onward := p.RedistributionDelay != nil, d.mayForward(m)
	switch {
	case onward && !delayed:
		return true
	case delayed && m.GroupID.Valid, !onward && !d.mayReplay(m, p):
		return false
	}
	bySelector := delayed || d.native || p.Replay.SelectorAware
	if r.isClaimed(m, bySelector) && !r.excludesLocalConsumers(qc) {
		qc.keepBack(e)
		return false
	}
	if delayed {
		r.startUnclaimedDelay(m)
		if time.Now().Before(r.unclaimedFreeAt) {
			r.recheckAt(r.unclaimedFreeAt)
			qc.keepBack(e)
			return false
		}
	}
	if onward {
		return true
	}
	if !r.isNearest(d, m) {
		qc.keepBack(e)
		return false
	}
	replayAt := time.UnixMilli(m.BrokerInTime).Add(p.Replay.Delay)
	if time.Now().Before(replayAt) {
		r.recheckAt(replayAt)
		qc.keepBack(e)
		return false
	}
	return true
}

// keepBack notes that e was kept from a bridge, so that review rewinds the bridge to it.
func (qc *queueConsumer) keepBack(e *entry) {
	qc.firstKept = min(qc.firstKept, e.seq)
}

func (r *redistribution) isClaimed(m *openwire.Message, bySelector bool) bool {
	for _, c := range r.claims {
		if !bySelector || r.q.b.selects(c.selector, m) {
			return true
		}
	}
	return false
}

// excludesLocalConsumers reports whether qc stands for a remote exclusive consumer that no
// local one is waiting to succeed. The local consumers' claims would then strand messages.
func (r *redistribution) excludesLocalConsumers(qc *queueConsumer) bool {
	if r.q.exclusive.owner != qc {
		return false
	}
	for standby := range r.q.exclusive.places {
		if standby.window == nil {
			return false
		}
	}
	return true
}

// startUnclaimedDelay starts, once, the delay for messages that nobody has claimed. It runs from the
// arrival of the first, or from the broker's start if that is later, as consumers need time to return.
func (r *redistribution) startUnclaimedDelay(m *openwire.Message) {
	if r.unclaimedFreeAt.IsZero() {
		since := time.UnixMilli(m.BrokerInTime)
		if started := r.q.b.network.started; since.Before(started) {
			since = started
		}
		r.unclaimedFreeAt = since.Add(r.delay)
	}
}

// isNearest reports whether no other bridge is closer to a consumer of m. That makes
// each replay a step toward a consumer, so that no message goes in circles. A closer
// bridge counts even if m may not cross it: the next broker may be in the same
// position, and would send m back.
func (r *redistribution) isNearest(d *demand, m *openwire.Message) bool {
	return d.distance == 1 || !slices.ContainsFunc(r.bridges, func(qc *queueConsumer) bool {
		other := qc.filter.demand
		return other.distance < d.distance && !other.static && r.q.b.selects(qc.filter.selector, m)
	})
}

// forwardStatus is a snapshot of a queue's forwarding to other brokers.
type forwardStatus struct {
	unconfirmed int       // messages that peers have not confirmed
	due         time.Time // when a delay that is running ends, if one is
}

func (q *queue) forwardStatus() (s forwardStatus) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.redistribution
	if r == nil {
		return s
	}
	for _, w := range r.windows {
		s.unconfirmed += w.count
	}
	claimOnAll := r.claims[""]
	switch {
	case q.waiting == 0 || q.policy().RedistributionDelay == nil && r.recheck.IsZero(): // nothing waits for a delay
	case claimOnAll != nil && claimOnAll.consumers == 0:
		s.due = claimOnAll.expires
	case claimOnAll != nil: // its delay has not started
	case r.expiring.Len() > 0 && (r.recheck.IsZero() || r.expiring.Front().Value.(*claim).expires.Before(r.recheck)):
		s.due = r.expiring.Front().Value.(*claim).expires
	default:
		s.due = r.recheck
	}
	return s
}
