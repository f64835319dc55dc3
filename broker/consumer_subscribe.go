package broker

import (
	"fmt"
	"math"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// What RemoveConsumer may be told of the last message that the application saw.
const (
	NoneDelivered    = -1
	UnknownDelivered = -2
)

// ConsumerOptions are what OpenWire's ConsumerInfo cannot say.
type ConsumerOptions struct {
	// Accept, if set, picks the messages to deliver. It runs under the broker's locks.
	Accept func(*openwire.Message) bool
	// ByCredit has it sent only what GrantUpTo allows. Its PrefetchSize then only scales a pending limit.
	ByCredit bool
	// SharedName, if set, names a subscription whose messages its consumers divide among
	// them. For a durable one, SubscriptionName is the same.
	SharedName string
	// Global has a shared subscription belong to no client id.
	Global bool
}

// AddConsumer opens a consumer or a browser; deliveries may start before it
// returns. A repeat is ignored. If accept is set, only messages for which it
// returns true are delivered; it runs under the broker's locks.
func (c *Connection) AddConsumer(info *openwire.ConsumerInfo, accept func(*openwire.Message) bool) (*Consumer, error) {
	return c.AddConsumerWith(info, ConsumerOptions{Accept: accept})
}

// AddConsumerWith is AddConsumer with more options.
func (c *Connection) AddConsumerWith(info *openwire.ConsumerInfo, opts ConsumerOptions) (consumer *Consumer, err error) {
	if info.Retroactive {
		defer c.b.waitForDisk(c.deferred) // what its topics retain may have spilled
	}
	err = c.do(func(work *Deferred) error {
		consumer = c.consumer(info.ConsumerID)
		if consumer != nil {
			return nil
		}
		consumer, err = c.newConsumer(info, opts)
		if err != nil {
			return err
		}
		if err := c.start(work, consumer, info.PrefetchSize); err != nil {
			consumer.detachAll(work, NoneDelivered, false)
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return consumer, nil
}

func (c *Connection) newConsumer(given *openwire.ConsumerInfo, opts ConsumerOptions) (*Consumer, error) {
	if limit := c.b.settings().Limits.ConsumersPerConnection; limit > 0 && c.consumers >= limit {
		return nil, fmt.Errorf("%w: the connection has %d consumers; close some or raise the limit", ErrLimit, limit)
	}
	info := *given
	info.Destination = c.b.normalizeName(given.Destination)
	if err := c.readable(&info); err != nil {
		return nil, err
	}
	if c.b.settings().RejectDurable && given.SubscriptionName != "" && given.Destination.IsTopic() {
		return nil, errDurableRejected
	}
	if opts.SharedName != "" {
		if err := checkSharing(&info); err != nil {
			return nil, err
		}
	}
	sel, err := c.parseSelector(given.Selector)
	if err != nil {
		return nil, err
	}
	info.PrefetchSize = c.b.prefetchFor(&info, given.PrefetchSize)
	if info.ClientID == "" || !c.opts.Bridge {
		info.ClientID = c.subscriptionOwner(opts.Global)
	}
	consumer := &Consumer{conn: c, info: &info, opts: opts, filter: filter{selector: sel, accept: opts.Accept}}
	if !opts.ByCredit {
		consumer.prefetch, consumer.askedPrefetch = info.PrefetchSize, given.PrefetchSize
	}
	consumer.bypassesFullOutbox = info.ConsumerID.SessionID == -1 && openwire.IsAdvisory(info.Destination)
	if info.NoLocal && info.Destination.IsTopic() {
		consumer.filter.notFrom = c.info.ConnectionID
	}
	consumer.fixedPrefetch = !info.Browser && !c.b.settings().table.Lookup(info.Destination.Members()[0]).PrefetchExtension
	consumer.limitFrames()
	consumer.credit.Store(consumer.prefetch)
	return consumer, nil
}

func (c *Connection) parseSelector(text string) (sel *selector.Selector, err error) {
	if c.lastSelector == nil || c.lastSelector.String() != text {
		c.lastSelector, err = parseSelector(text)
	}
	return c.lastSelector, err
}

// readable checks that the user may consume from every member of a destination.
func (c *Connection) readable(info *openwire.ConsumerInfo) error {
	names, err := members(info.Destination)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := c.allow(policy.Read, name); err != nil {
			return err
		}
		if info.Browser && !name.IsQueue() {
			return fmt.Errorf("%w: %s cannot be browsed, as it is no queue", ErrInvalidDestination, name)
		}
		if name.IsTemporary() && !c.mayConsumeTemporary(name) {
			err := fmt.Errorf("%w: cannot consume from %s, which belongs to another connection", ErrInvalidDestination, name)
			if c.opts.Bridge { // which asks again each second while a failover client moves
				return err
			}
			return c.deny("read", name, err)
		}
	}
	return nil
}

// mayConsumeTemporary lets a client consume only from its own temporary destinations, unless the
// policy allows stealing. A bridge may consume only from those that no client of this broker owns.
func (c *Connection) mayConsumeTemporary(name openwire.Destination) bool {
	if !c.opts.Bridge && name.Owner() != c.info.ConnectionID {
		_, exists := c.b.destinations.Load(name) // or it would be created, under another's name
		return exists && c.b.settings().table.Lookup(name).AllowStealing
	}
	if !c.opts.Bridge {
		return !name.IsWildcard()
	}
	d, ok := c.b.destinations.Load(name)
	return !ok || d.owner == nil || d.owner.opts.Bridge && c.mayActFor(d.owner)
}

// prefetchFor applies the policy's prefetch where the client asks for its own default.
func (b *Broker) prefetchFor(info *openwire.ConsumerInfo, asked int32) int32 {
	p := &b.settings().table.Lookup(info.Destination.Members()[0]).Prefetch
	var limit *int
	switch {
	case info.Browser && asked == 500:
		limit = p.Browser
	case info.Browser:
	case info.Destination.IsQueue() && asked == 1000:
		limit = p.Queue
	case info.SubscriptionName != "" && (asked == 100 || asked == 1000):
		limit = p.Durable
	case info.SubscriptionName == "" && info.Destination.IsTopic() && asked == math.MaxInt16:
		limit = p.Topic
	}
	if limit == nil {
		return max(asked, 0)
	}
	return int32(*limit)
}

func (c *Connection) start(work *Deferred, consumer *Consumer, askedPrefetch int32) error {
	info := consumer.info
	var queues []openwire.Destination
	hasTopic := false
	for _, name := range info.Destination.Members() {
		if name.IsQueue() {
			queues = append(queues, name)
		} else {
			hasTopic = true
		}
		if err := c.createForConsumer(work, info, name); err != nil {
			return err
		}
	}
	if info.PrefetchSize != askedPrefetch {
		// The client paces its acknowledgements, and pulls, by the prefetch.
		c.outbox.push(work, Outgoing{Kind: PrefetchChanged, Consumer: consumer, Amount: info.PrefetchSize})
	}
	var err error
	switch {
	case info.Browser:
		c.b.beginBrowse(consumer)
	case info.SubscriptionName != "" && hasTopic:
		err = c.b.subscribeDurably(work, consumer)
	case consumer.opts.SharedName != "":
		err = c.b.subscribeShared(work, consumer)
	case hasTopic:
		c.b.subscribe(work, consumer)
	}
	for i := 0; err == nil && !info.Browser && i < len(queues); i++ {
		err = c.b.consume(work, consumer, queues[i])
	}
	if err != nil {
		return err
	}
	s := c.session(info.ConsumerID.SessionID)
	c.sessionsMu.Lock()
	s.consumers[info.ConsumerID.Value] = consumer
	c.sessionsMu.Unlock()
	c.consumers++
	c.b.emit(work, ConsumerEvent{Consumer: consumer})
	if info.Browser {
		work.later(consumer.browse.advance)
	}
	return nil
}

// skipsAutoCreate reports whether a consumer waits for others to create name, as a wildcard or composite
// consumer does. A virtual topic's queue is created all the same, since it must exist to collect anything.
func (b *Broker) skipsAutoCreate(info *openwire.ConsumerInfo, name openwire.Destination) bool {
	if name.IsWildcard() {
		return !b.routes().isWildcardConsumerQueue(name)
	}
	feeds := func(v *virtualTopic) bool { return v.feeds(name) }
	return info.Destination.IsComposite() && !name.IsTemporary() && !slices.ContainsFunc(b.routes().virtualTopics, feeds)
}

func (c *Connection) createForConsumer(work *Deferred, info *openwire.ConsumerInfo, name openwire.Destination) error {
	if openwire.IsAdvisory(name) || c.b.skipsAutoCreate(info, name) {
		return nil
	}
	_, err := c.b.getOrCreate(work, name, c)
	return err
}

// consume attaches a consumer to a queue, or to all that a pattern matches now or later.
func (b *Broker) consume(work *Deferred, c *Consumer, name openwire.Destination) error {
	b.cacheSelector(c, name)
	b.replayVirtual(work, c, name)
	for !name.IsWildcard() && !b.skipsAutoCreate(c.info, name) { // a queue may be removed as idle at this moment
		d, err := b.getOrCreate(work, name, c.conn)
		if err != nil {
			return err
		}
		if attached := d.queue.attach(work, c); attached {
			return nil
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.patterns.addConsumer(name.Name, c)
	for _, d := range b.patterns.matching(name) {
		if b.routes().consumesFrom(name, d) {
			d.queue.attach(work, c)
		}
	}
	return nil
}

func (c *Connection) consumer(id openwire.ConsumerID) *Consumer {
	if s := c.sessions[id.SessionID]; s != nil {
		return s.consumers[id.Value]
	}
	return nil
}

// RemoveConsumer closes a consumer, and returns its unacknowledged messages.
// Those up to the one whose broker sequence id is lastDelivered count as
// redelivered. An unknown id is ignored.
func (c *Connection) RemoveConsumer(id openwire.ConsumerID, lastDelivered int64) error {
	return c.do(func(work *Deferred) error {
		if consumer := c.consumer(id); consumer != nil {
			c.removeConsumer(work, consumer, lastDelivered, false)
		}
		return nil
	})
}

// removeConsumer closes a consumer. shared says that lastDelivered is the highest among several consumers.
func (c *Connection) removeConsumer(work *Deferred, consumer *Consumer, lastDelivered int64, shared bool) {
	id := consumer.info.ConsumerID
	c.sessionsMu.Lock()
	delete(c.sessions[id.SessionID].consumers, id.Value)
	c.sessionsMu.Unlock()
	c.removeSessionIfEmpty(id.SessionID)
	c.consumers--
	consumer.detachAll(work, lastDelivered, shared)
	c.b.emit(work, ConsumerEvent{Consumer: consumer, Removed: true})
}

// detachAll halts c, and takes it off all its queues and its subscription.
func (c *Consumer) detachAll(work *Deferred, lastDelivered int64, shared bool) {
	b := c.conn.b
	c.halt()
	if c.browse != nil {
		c.mu.Lock()
		c.closed = true
		c.forgetBrowsedLocked(0, len(c.browsed))
		c.mu.Unlock()
		c.browse.end(work)
		return
	}
	for _, name := range c.info.Destination.Members() {
		if name.IsQueue() && (name.IsWildcard() || b.skipsAutoCreate(c.info, name)) {
			b.patterns.removeConsumer(name.Name, c)
		}
		b.uncacheSelector(c, name)
	}
	if q := c.subscriptionQueue; q != nil && q.sub.durable == nil {
		if wasLast := b.leaveSubscription(q); wasLast {
			b.subscriptions.remove(q)
			q.drop(work)
		}
	}
	unacked := c.takeUnacked(lastDelivered, shared)
	for _, qc := range c.queueConsumers() {
		qc.q.detach(work, qc, unacked[qc.q])
	}
	if c.subscriptionQueue != nil && c.subscriptionQueue.sub.durable != nil {
		b.deactivate(c.subscriptionQueue)
	}
}

// takeUnacked closes c and returns its outstanding messages by queue, except those that a transaction will settle.
func (c *Consumer) takeUnacked(lastDelivered int64, shared bool) map[*queue][]returned {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.outstanding.head == nil {
		return nil
	}
	last := c.withBrokerSequenceLocked(lastDelivered)
	unacked := map[*queue][]returned{}
	for before := last != nil; c.outstanding.head != nil; {
		e := c.outstanding.head
		withinShared := last == nil && shared && c.brokerSequenceOf(e) <= lastDelivered
		reported := before || withinShared || lastDelivered == UnknownDelivered
		seen := reported || e.seen || e.retried || e.tag <= c.writtenThrough
		before = before && e != last
		c.removeLocked(e)
		if !e.enlisted {
			unacked[e.q] = append(unacked[e.q], returned{e, seen})
		} else if c.pace != nil && !e.seen {
			c.pace.NoteProgress()
		}
	}
	return unacked
}

// A filter is what decides whether a consumer or subscription wants a message.
// It is never changed once in use.
type filter struct {
	selector *selector.Selector
	notFrom  openwire.ConnectionID // for noLocal
	accept   func(*openwire.Message) bool
	demand   *demand // set for a bridge's consumer of queues
	// passesOver is set once the consumer has left a message that it wants, as too large.
	passesOver bool
}

func parseSelector(text string) (*selector.Selector, error) {
	sel, err := selector.Parse(text)
	if err != nil {
		return nil, refusal{ErrInvalidSelector, fmt.Errorf("%w, in: %.200s", err, text)}
	}
	return sel, nil
}

func (f *filter) selective() bool {
	return f.selector != nil || f.notFrom != "" || f.accept != nil || f.demand != nil || f.passesOver
}

func (f *filter) wants(b *Broker, m *openwire.Message) bool {
	return f.admits(m) && (f.selector == nil || b.selects(f.selector, b.routes().consumerView(m)))
}

// admits applies all but the selector.
func (f *filter) admits(m *openwire.Message) bool {
	return (f.notFrom == "" || f.notFrom != m.ProducerID.ConnectionID) && (f.accept == nil || f.accept(m))
}

// selects counts an evaluation error as no match, for this selector alone.
func (b *Broker) selects(sel *selector.Selector, m *openwire.Message) bool {
	if sel == nil {
		return true
	}
	ok, err := sel.Match(m)
	if err != nil {
		b.selectorFailed(sel, err)
		return false
	}
	return ok
}

func (b *Broker) selectorFailed(sel *selector.Selector, err error) {
	b.selectorLog.Warn(b.log, "a selector failed on a message, which counts as no match",
		logrus.Fields{"selector": sel.String(), "error": err})
}
