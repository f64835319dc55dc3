package broker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// routes are the virtual destinations. They are never changed, only replaced.
type routes struct {
	virtualTopics   []*virtualTopic
	bySource        byKind[wildcard.Trie[*composite]]
	byTarget        byKind[wildcard.Trie[*composite]]
	mirror          *policy.Mirror
	keepDestination []*virtualTopic // those with KeepDestination
	chained         bool            // a message may be forwarded twice
	none            routeTargets    // of the destinations that none applies to
}

type composite struct {
	policy.Composite
	order     int                  // among the composites of the settings
	selectors []*selector.Selector // one for each target
}

func inOrder(a, b *composite) int { return cmp.Compare(a.order, b.order) }

func newRoutes(opts *policy.Set) (*routes, error) {
	r := &routes{mirror: opts.Mirror}
	r.none.routes = r
	for _, each := range opts.VirtualTopics {
		v := newVirtualTopic(each)
		r.virtualTopics = append(r.virtualTopics, v)
		if v.KeepDestination {
			r.keepDestination = append(r.keepDestination, v)
		}
	}
	for i, each := range opts.Composites {
		c := &composite{Composite: each, order: i}
		for _, target := range each.Targets {
			sel, err := parseSelector(target.Selector)
			if err != nil {
				return nil, fmt.Errorf("composite %s: %w", each.Source, err)
			}
			c.selectors = append(c.selectors, sel)
			for _, member := range target.Destination.Members() {
				r.byTarget.of(member).Add(member.Name, c)
			}
		}
		r.bySource.of(c.Source).Add(c.Source.Name, c)
	}
	r.noteChains(opts.Composites)
	return r, nil
}

// routeTargets are the virtual destinations that apply to one destination, in the order of the settings.
type routeTargets struct {
	routes        *routes // that they are from; nil if they hold for all
	composites    []*composite
	virtualTopics []*virtualTopic
}

func (t *routeTargets) isEmpty() bool { return t.composites == nil && t.virtualTopics == nil }

// of is from for a destination that exists. Only a send that a reload overtakes finds it with the targets of other routes.
func (r *routes) of(d *destination) *routeTargets {
	if targets := d.targets.Load(); targets.routes == r || targets.routes == nil {
		return targets
	}
	return r.from(d.name)
}

// from returns the virtual destinations that apply to name. A destination keeps them, so that no send looks them up.
func (r *routes) from(name openwire.Destination) *routeTargets {
	targets := routeTargets{routes: r}
	r.bySource.of(name).Match(name.Name, func(c *composite) { targets.composites = append(targets.composites, c) })
	slices.SortFunc(targets.composites, inOrder)
	for _, v := range r.virtualTopics {
		if name.Kind == openwire.KindTopic && wildcard.Match(v.Pattern, name.Name) {
			targets.virtualTopics = append(targets.virtualTopics, v)
		}
	}
	if targets.isEmpty() {
		return &r.none
	}
	return new(targets)
}

// addQueue subscribes d to the virtual topics whose consumer queues are named as it is.
func (r *routes) addQueue(d *destination) {
	for _, v := range r.virtualTopics {
		v.updateQueues(d, v.queues.Add)
	}
}

func (r *routes) removeQueue(d *destination) {
	for _, v := range r.virtualTopics {
		v.updateQueues(d, v.queues.Remove)
	}
}

// isWildcardConsumerQueue reports whether a name with a wildcard, such as Consumer.A.VirtualTopic.>, is
// a real queue that virtual topics fill. Only consumers of exactly that name read it.
func (r *routes) isWildcardConsumerQueue(name openwire.Destination) bool {
	return name.IsWildcard() && slices.ContainsFunc(r.virtualTopics, func(v *virtualTopic) bool {
		return v.feeds(name) && v.hasPrefixSegments(name)
	})
}

// consumesFrom reports whether a consumer of a name that matches d gets messages from d.
func (r *routes) consumesFrom(name openwire.Destination, d *destination) bool {
	return name == d.name || !r.isWildcardConsumerQueue(d.name)
}

// consumerView returns m as consumers and their selectors see it. The broker itself and
// its bridges know a copy by its queue, or they would send it through the topic again.
func (r *routes) consumerView(m *openwire.Message) *openwire.Message {
	for _, v := range r.keepDestination {
		topic := m.OriginalDestination
		if topic.Kind == openwire.KindTopic && wildcard.Match(v.Pattern, topic.Name) && v.copies(topic.Name, m.Destination) {
			c := *m
			c.Destination, c.OriginalDestination = topic, openwire.Destination{}
			return &c
		}
	}
	return m
}

// VirtualSources returns the virtual topics and composites that feed name, or any part of it.
func (b *Broker) VirtualSources(name openwire.Destination) (sources []openwire.Destination) {
	seen := map[openwire.Destination]bool{}
	add := func(d openwire.Destination) {
		if !seen[d] {
			seen[d] = true
			sources = append(sources, d)
		}
	}
	routes := b.routes()
	for _, fed := range name.Members() {
		for _, v := range routes.virtualTopics {
			if topic, ok := v.Source(fed); ok {
				add(topic)
			}
		}
		var feeders []*composite
		routes.byTarget.of(fed).Overlapping(fed.Name, func(c *composite) { feeders = append(feeders, c) })
		slices.SortFunc(feeders, inOrder)
		for _, c := range feeders {
			add(c.Source)
		}
	}
	return sources
}

// A virtualTopic indexes its queues by the part of their name that follows the
// subscriber's, so that a send looks only at the queues of its own topic.
type virtualTopic struct {
	policy.VirtualTopic
	prefixSegments string // the whole segments of Prefix, such as "Consumer.*."
	literalPrefix  string // what a queue's name must begin with, and no wildcard can stand for

	feedsComposite bool // one of its queues may be the source of a composite

	mu     sync.RWMutex // no other lock is taken under it
	queues wildcard.Trie[*destination]
}

func newVirtualTopic(v policy.VirtualTopic) *virtualTopic {
	literalPrefix, _, hasWildcard := strings.Cut(v.Prefix, ".*")
	if !hasWildcard || strings.HasPrefix(literalPrefix, "*") {
		literalPrefix = ""
	}
	prefixSegments := v.Prefix[:strings.LastIndex(v.Prefix, ".")+1]
	return &virtualTopic{VirtualTopic: v, prefixSegments: prefixSegments, literalPrefix: literalPrefix}
}

// feeds reports whether a queue gets the messages of any of the topics.
func (v *virtualTopic) feeds(queue openwire.Destination) bool { return v.copies(v.Pattern, queue) }

// copies reports whether a queue gets the messages of one of the topics, or of any that a pattern matches.
func (v *virtualTopic) copies(topic string, queue openwire.Destination) bool {
	return queue.Kind == openwire.KindQueue && strings.HasPrefix(queue.Name, v.literalPrefix) &&
		wildcard.Overlaps(v.Prefix+topic+v.Postfix, queue.Name)
}

// hasPrefixSegments reports whether a pattern has a segment for each of the prefix's. One
// that does not, such as ">", asks for the existing queues and for no copy.
func (v *virtualTopic) hasPrefixSegments(pattern openwire.Destination) bool {
	segments := strings.Split(pattern.Name, ".")
	head := strings.Split(v.Prefix, ".")
	head = head[:len(head)-1]
	if v.prefixSegments != v.Prefix || len(segments) < len(head) {
		return false
	}
	for i, want := range head {
		if segments[i] == ">" && want != "*" {
			return false
		}
	}
	return true
}

// updateQueues applies an operation of the trie to d, if d is one of the queues.
func (v *virtualTopic) updateQueues(d *destination, apply func(string, *destination)) {
	key, ok := wildcard.Below(v.prefixSegments, d.name.Name)
	if !ok || d.name.Kind != openwire.KindQueue || !strings.HasPrefix(d.name.Name, v.literalPrefix) {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	apply(key, d)
}

// queuesOf returns the queues that subscribe to a topic.
func (v *virtualTopic) queuesOf(topic string) (found []*destination) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	v.queues.Overlapping(v.Prefix[len(v.prefixSegments):]+topic+v.Postfix, func(d *destination) { found = append(found, d) })
	return found
}

// A queue whose selectors outgrow these bounds wants every message instead, which loses none.
const (
	maxCachedSelectors     = 256
	maxCachedSelectorBytes = 64 << 10
)

// cachedSelectors are those of the consumers that a queue has had. Nil stands for a consumer without one.
type cachedSelectors []*selector.Selector

func (c cachedSelectors) with(sel *selector.Selector, single bool) cachedSelectors {
	if !single && slices.Contains(c, nil) {
		return cachedSelectors{nil} // it wants every message already
	}
	isSame := func(other *selector.Selector) bool { return other.String() == sel.String() }
	c = slices.Clone(c)
	if single && sel != nil {
		c = slices.DeleteFunc(c, func(other *selector.Selector) bool { return other != nil && !isSame(other) })
	}
	if !slices.ContainsFunc(c, isSame) {
		c = append(c, sel)
	}
	if len(c) > maxCachedSelectors || len(c.encode()) > maxCachedSelectorBytes {
		return cachedSelectors{nil}
	}
	return c
}

// encode returns what the queue's record holds.
func (c cachedSelectors) encode() string {
	texts := make([]string, len(c))
	for i, sel := range c {
		texts[i] = sel.String()
	}
	encoded, _ := json.Marshal(texts) // strings cannot fail
	return string(encoded)
}

func decodeSelectors(encoded string) (c cachedSelectors, err error) {
	var texts []string
	if err := json.Unmarshal([]byte(encoded), &texts); err != nil {
		return nil, err
	}
	for _, text := range texts {
		sel, err := parseSelector(text)
		if err != nil {
			return nil, err
		}
		c = append(c, sel)
	}
	return c, nil
}

func (b *Broker) recoverSelectors(d *destination, r store.Queue) error {
	if b.settings().SelectorCache == nil || r.Selector == "" {
		return nil
	}
	stored, err := decodeSelectors(r.Selector)
	if err != nil {
		return fmt.Errorf("cached selectors of %s: %w", d.name, err)
	}
	q := d.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.setSelectorsLocked(stored)
	if !slices.Equal(q.selectors, stored) {
		q.saveChangesLocked()
	}
	return nil
}

// cacheSelector remembers a consumer's selector, so that its queue still gets the matching messages after it has left.
func (b *Broker) cacheSelector(c *Consumer, name openwire.Destination) {
	cache, sel := b.settings().SelectorCache, c.filter.selector
	if cache == nil || cache.IgnoreWildcards && sel.HasWildcard() {
		return
	}
	b.changeSelectors(name, func(old cachedSelectors) cachedSelectors { return old.with(sel, cache.Single) })
}

// uncacheSelector forgets a consumer that had no selector when it leaves. Under
// SelectorCache.Single, it would otherwise make the queue want every message for ever.
func (b *Broker) uncacheSelector(c *Consumer, name openwire.Destination) {
	if cache := b.settings().SelectorCache; cache == nil || !cache.Single || c.filter.selector != nil {
		return
	}
	b.changeSelectors(name, func(old cachedSelectors) cachedSelectors {
		if len(old) < 2 {
			return old
		}
		return slices.DeleteFunc(slices.Clone(old), func(sel *selector.Selector) bool { return sel == nil })
	})
}

func (b *Broker) changeSelectors(name openwire.Destination, change func(cachedSelectors) cachedSelectors) {
	d, ok := b.destinations.Load(name)
	if !ok || !slices.ContainsFunc(b.routes().virtualTopics, func(v *virtualTopic) bool { return v.SelectorAware && v.feeds(name) }) {
		return
	}
	q := d.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	changed := change(q.selectors)
	if q.dropped || slices.Equal(changed, q.selectors) {
		return
	}
	q.setSelectorsLocked(changed)
	if q.stored {
		q.saveChangesLocked()
	}
}

// memorySize is an estimate: a parsed selector takes many times the bytes of its text.
func (c cachedSelectors) memorySize() (size int64) {
	for _, sel := range c {
		if sel != nil {
			size += 128 + 16*int64(len(sel.String()))
		}
	}
	return size
}

// setSelectorsLocked keeps all queues' selectors within an eighth of the memory limit.
// A queue whose selectors do not fit wants every message instead.
func (q *queue) setSelectorsLocked(selectors cachedSelectors) {
	b := q.b
	growth := selectors.memorySize() - q.selectors.memorySize()
	total := b.cachedSelectorBytes.Add(growth)
	if growth > 0 && budget.Over(total, b.settings().Limits.Memory/8) {
		b.cachedSelectorBytes.Add(-selectors.memorySize())
		selectors = cachedSelectors{nil}
		b.selectorCacheLog.Warn(b.log, "the selector cache is full, so a queue now collects every message; delete unused queues or raise limits.memory",
			logrus.Fields{"destination": q.name.String()})
	}
	q.selectors = selectors
}

func (q *queue) forgetSelectors() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.setSelectorsLocked(nil)
}
