package service

import (
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// MatchingQueues returns, in order of name, the queues that a pattern or a list covers. It fails if there is none.
// No wildcard covers a temporary queue, or the receipts of a migration, which keep its messages from doubling.
func (inst *Instance) MatchingQueues(pattern openwire.Destination) ([]broker.DestinationStats, error) {
	members := pattern.Members()
	for _, member := range members {
		if member.Kind != openwire.KindQueue {
			return nil, broker.Refusef(broker.ErrInvalid, "%s is no pattern for queues", pattern)
		}
		if _, err := inst.Stat(member); err != nil && goesOnAfterRest(member.Name) {
			return nil, broker.Refusef(broker.ErrInvalid, "'>' must come last in %s, since it stands for all the rest of a name; '*' stands for one segment", member.Name)
		}
	}
	found := slices.DeleteFunc(inst.Broker.Destinations(openwire.Destination{}), func(s broker.DestinationStats) bool {
		queue := s.Destination
		return queue.Kind != openwire.KindQueue || !slices.ContainsFunc(members, func(member openwire.Destination) bool {
			return member == queue || queue.Name != broker.ReceiptQueue && !goesOnAfterRest(member.Name) && wildcard.Match(member.Name, queue.Name)
		})
	})
	if len(found) == 0 {
		return nil, fmt.Errorf("a queue that matches %s: %w", pattern.Name, broker.ErrNotFound)
	}
	return found, nil
}

// goesOnAfterRest finds a pattern such as ">.DLQ", which looks narrow and would match every queue.
func goesOnAfterRest(pattern string) bool { return strings.Contains("."+pattern, ".>.") }
