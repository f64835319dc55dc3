package broker

import (
	"fmt"

	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// destinationCounts counts the destinations among which policies set a limit. Broker.mu guards it.
type destinationCounts struct {
	scopes byKind[wildcard.Trie[openwire.Destination]] // each MaxDestinations.Among, under each of its members
	counts map[openwire.Destination]int
}

func newDestinationCounts(rules []Rule) destinationCounts {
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
	if isAdvisory(name) {
		return
	}
	matched := map[openwire.Destination]bool{} // several members of one scope may match
	c.scopes.of(name).Match(name.Name, func(scope openwire.Destination) { matched[scope] = true })
	for scope := range matched {
		c.counts[scope] += n
	}
}

// admit refuses a new destination whose policy's limit is reached.
func (c *destinationCounts) admit(name openwire.Destination, limit *MaxDestinations) error {
	if limit == nil || isAdvisory(name) || c.counts[limit.Among] < limit.Count {
		return nil
	}
	return fmt.Errorf("create %s: %w: its policy allows %d among %s; delete some or raise max_destinations",
		name, ErrTooManyDestinations, limit.Count, limit.Among)
}
