package broker

import (
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// patterns matches destinations with those who want them. No other lock is
// taken under its own.
type patterns struct {
	// generation changes with subscriptions, and so outdates each topic's cached matches.
	generation atomic.Uint64

	mu            sync.RWMutex
	destinations  byKind[wildcard.Trie[*destination]]
	subscriptions byKind[wildcard.Trie[*queue]] // to topics, by pattern
	consumers     wildcard.Trie[*Consumer]      // of queues, where the name has a wildcard
	wildQueues    map[*destination]struct{}     // named by a virtual topic's wildcard consumer
}

func (p *patterns) addDestination(d *destination) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.destinations.of(d.name).Add(d.name.Name, d)
	if d.queue != nil && d.name.IsWildcard() {
		if p.wildQueues == nil {
			p.wildQueues = map[*destination]struct{}{}
		}
		p.wildQueues[d] = struct{}{}
	}
}

func (p *patterns) removeDestination(d *destination) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.destinations.of(d.name).Remove(d.name.Name, d)
	delete(p.wildQueues, d)
}

// overlapping is matching, with the queues whose own wildcard name overlaps pattern.
func (p *patterns) overlapping(pattern openwire.Destination) []*destination {
	found := p.matching(pattern)
	p.mu.RLock()
	defer p.mu.RUnlock()
	for d := range p.wildQueues {
		if wildcard.Overlaps(pattern.Name, d.name.Name) && !wildcard.Match(pattern.Name, d.name.Name) {
			found = append(found, d)
		}
	}
	return found
}

// matching returns the existing destinations that pattern matches.
func (p *patterns) matching(pattern openwire.Destination) (found []*destination) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	p.destinations.of(pattern).Select(pattern.Name, func(d *destination) { found = append(found, d) })
	return found
}

func (p *patterns) subscribe(q *queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, topic := range q.sub.topics {
		p.subscriptions.of(topic).Add(topic.Name, q)
	}
	p.generation.Add(1)
}

func (p *patterns) unsubscribe(q *queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, topic := range q.sub.topics {
		p.subscriptions.of(topic).Remove(topic.Name, q)
	}
	p.generation.Add(1)
}

// subscribers returns each subscription that hears topic, once.
func (p *patterns) subscribers(topic openwire.Destination) (found []*queue) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var seen map[*queue]bool
	p.subscriptions.of(topic).Match(topic.Name, func(q *queue) {
		if q.sub.overlapping {
			if seen[q] {
				return
			}
			if seen == nil {
				seen = map[*queue]bool{}
			}
			seen[q] = true
		}
		found = append(found, q)
	})
	return found
}

func (p *patterns) countSubscribers(topic openwire.Destination) int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.subscriptions.of(topic).Count(topic.Name)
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
