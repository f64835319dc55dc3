package broker

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// A destination is a queue or a topic with a plain name.
type destination struct {
	name    openwire.Destination
	targets atomic.Pointer[routeTargets] // see routes.of
	queue   *queue                       // nil for a topic
	topic   topic                        // unused for a queue
	owner   *Connection                  // of a temporary one

	currentPolicy atomic.Pointer[policy.Policy]
	interest      atomic.Uint32 // the EventMask that the listeners want
	permanent     atomic.Bool
	producers     atomic.Int32
	browsers      atomic.Int32
	blockedSends  atomic.Int32
	counters      counters

	// Broker.mu guards these.
	record store.QueueID // of a topic that was created explicitly, and so is stored
	idle   idleness
}

// getOrCreate returns the destination, creating it if need be. by is nil when the broker itself asks.
func (b *Broker) getOrCreate(work *Deferred, name openwire.Destination, by *Connection) (*destination, error) {
	if d, ok := b.destinations.Load(name); ok {
		return d, nil
	}
	info := &openwire.DestinationInfo{Destination: name}
	if by != nil {
		info.ConnectionID = by.info.ConnectionID
	}
	return b.create(work, info, by)
}

func (b *Broker) create(work *Deferred, info *openwire.DestinationInfo, by *Connection) (*destination, error) {
	name := info.Destination
	if err := by.allow(policy.Admin, name); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if d, ok := b.destinations.Load(name); ok {
		return d, nil
	}
	if limit := b.settings().Limits.Destinations; by != nil && limit > 0 && b.destinations.Size() >= limit {
		return nil, fmt.Errorf("create %s: %w: the broker has %d destinations; delete some or raise the limit",
			name, ErrLimit, limit)
	}
	if by != nil { // a dead letter must not be lost to the limit
		if err := b.counted.admit(name, b.settings().table.Lookup(name).MaxDestinations); err != nil {
			return nil, err
		}
	}
	if by != nil && !name.IsTemporary() {
		if err := b.admitRecordLocked(len(name.Name)); err != nil {
			return nil, fmt.Errorf("create %s: %w", name, err)
		}
	}
	d := b.newDestination(name, store.QueueID(b.next()))
	if d.queue != nil {
		d.queue.save()
	}
	if by != nil && !name.IsTemporary() {
		b.audit(by, AuditRecord{Action: "create", Object: name.String()})
	}
	b.registerLocked(work, d, info, by)
	return d, nil
}

func (b *Broker) newDestination(name openwire.Destination, id store.QueueID) *destination {
	d := &destination{name: name}
	d.targets.Store(b.routes().from(name))
	b.setPolicy(d, b.settings().table.Lookup(name))
	if name.IsQueue() {
		d.queue = b.newQueue(id, name, d.policy(), !name.IsTemporary())
		d.queue.dest = d
	}
	return d
}

// unroutedDestination returns a destination that no client can name, and no rule applies to.
func unroutedDestination(name openwire.Destination, p *policy.Policy) *destination {
	d := &destination{name: name}
	d.targets.Store(new(routeTargets))
	d.currentPolicy.Store(p)
	return d
}

// registerLocked announces d before others can find it, so that no event about
// its use comes first.
func (b *Broker) registerLocked(work *Deferred, d *destination, info *openwire.DestinationInfo, by *Connection) {
	if d.name.IsTemporary() && by != nil {
		d.owner = by
		by.temporaries[d] = struct{}{}
	}
	b.emit(work, DestinationEvent{Info: info, Connection: by})
	if d.name.Kind == openwire.KindQueue {
		namedOnly := b.routes().isWildcardConsumerQueue(d.name)
		for _, c := range b.patterns.consumersOf(d.name.Name) {
			if !namedOnly || slices.Contains(c.info.Destination.Members(), d.name) {
				d.queue.attach(work, c)
			}
		}
	}
	b.counted.add(d.name, 1)
	b.patterns.addDestination(d)
	b.forEachRoutes(func(r *routes) { r.addQueue(d) })
	b.destinations.Store(d.name, d)
}

// deleteLocked removes d with its messages.
func (b *Broker) deleteLocked(work *Deferred, d *destination, info *openwire.DestinationInfo, by *Connection) {
	b.destinations.Delete(d.name)
	b.resetCountersLocked(d)
	b.counted.add(d.name, -1)
	b.patterns.removeDestination(d)
	b.forEachRoutes(func(r *routes) { r.removeQueue(d) })
	if d.owner != nil {
		delete(d.owner.temporaries, d)
	}
	if d.queue != nil {
		d.queue.drop(work)
		d.queue.forgetSelectors()
	} else {
		b.forgetRetained(d)
	}
	if d.record != 0 {
		var batch store.Batch
		batch.DropQueue(d.record)
		b.write(&batch, nil)
	}
	if info == nil {
		info = &openwire.DestinationInfo{Destination: d.name, OperationType: openwire.DestinationRemove}
		if by != nil {
			info.ConnectionID = by.info.ConnectionID
		}
	}
	b.emit(work, DestinationEvent{Info: info, Connection: by})
	if b.routes().mirror != nil && d.queue != nil {
		b.deleteMirrorLocked(work, d.name)
	}
}

// deleteMirrorLocked deletes a queue's mirror topic. It keeps one that has subscriptions,
// unless the queue is temporary, whose name is never used again.
func (b *Broker) deleteMirrorLocked(work *Deferred, queue openwire.Destination) {
	topic, ok := b.destinations.Load(b.routes().mirror.TopicOf(queue))
	if !ok || topic.permanent.Load() {
		return
	}
	if queue.IsTemporary() || b.consumerCount(topic) == 0 {
		b.deleteLocked(work, topic, nil, nil)
	}
}

// AddDestination creates a destination, unless it exists. A temporary one
// belongs to this connection, and goes with it.
func (c *Connection) AddDestination(info *openwire.DestinationInfo) error {
	return c.do(func(work *Deferred) error {
		names, err := c.allowMembers("create", policy.Admin, c.b.normalizeName(info.Destination))
		if err != nil {
			return err
		}
		for _, name := range names {
			if name.IsTemporary() && !c.opts.Bridge && name.Owner() != c.info.ConnectionID {
				return c.deny("create", name, fmt.Errorf("%w: %s is named for another connection", ErrInvalidDestination, name))
			}
			c.deleteBridgeCopy(work, name)
			one := *info
			one.Destination = name
			d, err := c.b.create(work, &one, c)
			if err != nil {
				return err
			}
			c.b.storeTopic(d)
		}
		return nil
	})
}

// deleteBridgeCopy deletes a bridge's copy of the temporary destination of a client that has moved to
// this broker. The destination would otherwise be deleted when the client's last broker notices that it left.
func (c *Connection) deleteBridgeCopy(work *Deferred, name openwire.Destination) {
	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	d, ok := c.b.destinations.Load(name)
	if ok && !c.opts.Bridge && d.owner != nil && d.owner.opts.Bridge {
		c.b.deleteLocked(work, d, nil, d.owner)
	}
}

// storeTopic stores a topic that was created explicitly. One that was created
// automatically holds nothing, and is not worth a record.
func (b *Broker) storeTopic(d *destination) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if d.name.Kind != openwire.KindTopic || d.record != 0 || b.storage.Store == nil {
		return
	}
	d.record = store.QueueID(b.next())
	var batch store.Batch
	batch.PutQueue(store.Queue{ID: d.record, Kind: store.KindTopic, Destination: d.name})
	b.write(&batch, nil)
}

// maxSegments bounds a client's name. A segment that it sends in two bytes takes some 500 in a trie.
const maxSegments = 4096

// members returns the plain or wildcard names that a client's name stands for.
func members(name openwire.Destination) ([]openwire.Destination, error) {
	if err := name.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidDestination, err)
	}
	if len(name.Name) >= maxSegments && strings.Count(name.Name, ".")+strings.Count(name.Name, ",") >= maxSegments {
		return nil, fmt.Errorf("%w: %.60q... has more than %d segments, in all its members", ErrInvalidDestination, name.Name, maxSegments)
	}
	return name.Members(), nil
}

// forEachMatching calls visit with each existing destination that a plain, wildcard or composite name stands for.
func (b *Broker) forEachMatching(name openwire.Destination, visit func(*destination)) {
	for _, member := range name.Members() {
		if member.IsWildcard() {
			for _, d := range b.patterns.matching(member) {
				visit(d)
			}
		} else if d, ok := b.destinations.Load(member); ok {
			visit(d)
		}
	}
}

func (b *Broker) consumerCount(d *destination) int {
	if d.queue == nil {
		return b.subscriptions.count(d.name)
	}
	return int(d.queue.consumerCount.Load() + d.browsers.Load())
}

// ConsumerCount sums the consumers, browsers and durable subscriptions of the
// destinations that name matches.
func (b *Broker) ConsumerCount(name openwire.Destination) (n int) {
	b.forEachMatching(name, func(d *destination) { n += b.consumerCount(d) })
	return n
}

// ProducerCount sums the producers of the destinations that name matches.
func (b *Broker) ProducerCount(name openwire.Destination) (n int) {
	b.forEachMatching(name, func(d *destination) { n += int(d.producers.Load()) })
	return n
}

// allQueues returns every queue but those of non-durable subscriptions.
func (b *Broker) allQueues() (all []*queue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range b.destinations.Range {
		if d.queue != nil {
			all = append(all, d.queue)
		}
	}
	for _, q := range b.durables {
		all = append(all, q)
	}
	for _, q := range b.overflows.Range {
		all = append(all, q)
	}
	if b.scheduler != nil {
		all = append(all, b.scheduler)
	}
	return all
}

// destinationCounts counts the destinations among which policies set a limit. Broker.mu guards it.
type destinationCounts struct {
	scopes byKind[wildcard.Trie[openwire.Destination]] // each MaxDestinations.Among, under each of its members
	counts map[openwire.Destination]int
}

func newDestinationCounts(rules []policy.Rule) destinationCounts {
	c := destinationCounts{counts: map[openwire.Destination]int{}}
	for _, rule := range rules {
		if limit := rule.Policy.MaxDestinations; limit != nil {
			for _, member := range limit.Among.Members() {
				c.scopes.of(member).Add(member.Name, limit.Among)
			}
		}
	}
	return c
}

func (c *destinationCounts) add(name openwire.Destination, n int) {
	if openwire.IsAdvisory(name) {
		return
	}
	matched := map[openwire.Destination]bool{} // several members of one scope may match
	c.scopes.of(name).Match(name.Name, func(scope openwire.Destination) { matched[scope] = true })
	for scope := range matched {
		c.counts[scope] += n
	}
}

// admit refuses a new destination whose policy's limit is reached.
func (c *destinationCounts) admit(name openwire.Destination, limit *policy.MaxDestinations) error {
	if limit == nil || openwire.IsAdvisory(name) || c.counts[limit.Among] < limit.Count {
		return nil
	}
	return fmt.Errorf("create %s: %w: its policy allows %d among %s; delete some or raise max_destinations",
		name, ErrTooManyDestinations, limit.Count, limit.Among)
}

// patterns matches destinations with the wildcard names that stand for them. No
// other lock is taken under its own.
type patterns struct {
	destinations byKind[wildcard.Names[*destination]]

	mu        sync.RWMutex
	consumers wildcard.Trie[*Consumer] // of queues, where the name has a wildcard
}

func (p *patterns) addDestination(d *destination) {
	p.destinations.of(d.name).Add(d.name.Name, d)
}

func (p *patterns) removeDestination(d *destination) {
	p.destinations.of(d.name).Remove(d.name.Name, d)
}

// matching returns the existing destinations that pattern matches.
func (p *patterns) matching(pattern openwire.Destination) (found []*destination) {
	p.destinations.of(pattern).Select(pattern.Name, func(d *destination) { found = append(found, d) })
	return found
}

func (p *patterns) addConsumer(pattern string, c *Consumer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.consumers.Add(pattern, c)
}

func (p *patterns) removeConsumer(pattern string, c *Consumer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.consumers.Remove(pattern, c)
}

func (p *patterns) consumersOf(queueName string) (found []*Consumer) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	p.consumers.Match(queueName, func(c *Consumer) { found = append(found, c) })
	return found
}

// normalizeName returns a client's name for a destination with dots in place of Options.PathSeparator.
func (b *Broker) normalizeName(name openwire.Destination) openwire.Destination {
	separator := b.settings().PathSeparator
	if separator == "" || name.IsTemporary() || !strings.Contains(name.Name, separator) {
		return name
	}
	if !name.IsComposite() {
		name.Name = joinByDots(name.Name, separator)
		return name
	}
	var names []string
	for _, member := range name.Members() {
		member = b.normalizeName(member)
		if member.Kind == name.Kind {
			names = append(names, member.Name)
		} else {
			names = append(names, member.String())
		}
	}
	name.Name = strings.Join(names, ",")
	return name
}

// joinByDots cuts at each character of separator, as Classic does, and leaves out empty segments.
func joinByDots(name, separator string) string {
	segments := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(separator, r) })
	for i, segment := range segments {
		segments[i] = strings.TrimSpace(segment)
	}
	return strings.Join(slices.DeleteFunc(segments, func(segment string) bool { return segment == "" }), ".")
}

// byKind holds one value for each kind of destination.
type byKind[T any] [4]T

func (k *byKind[T]) of(name openwire.Destination) *T {
	i := 0
	if name.IsTopic() {
		i++
	}
	if name.IsTemporary() {
		i += 2
	}
	return &k[i]
}
