package broker

import (
	"sync"

	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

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
