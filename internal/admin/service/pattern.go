package service

import (
	"fmt"
	"slices"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// MatchingQueues returns, in order of name, the queues that a pattern or a list covers. It fails if there is none.
// No wildcard covers a temporary queue, or the receipts of a migration, which keep its messages from doubling.
func (inst *Instance) MatchingQueues(pattern openwire.Destination) ([]broker.DestinationStats, error) {
	members := pattern.Members()
	if slices.ContainsFunc(members, func(member openwire.Destination) bool { return member.Kind != openwire.KindQueue }) {
		return nil, broker.Refusef(broker.ErrInvalid, "%s is no pattern for queues", pattern)
	}
	found := slices.DeleteFunc(inst.Broker.Destinations(openwire.Destination{}), func(s broker.DestinationStats) bool {
		queue := s.Destination
		return queue.Kind != openwire.KindQueue || !slices.ContainsFunc(members, func(member openwire.Destination) bool {
			return member == queue || queue.Name != broker.ReceiptQueue && wildcard.Match(member.Name, queue.Name)
		})
	})
	if len(found) == 0 {
		return nil, fmt.Errorf("a queue that matches %s: %w", pattern.Name, broker.ErrNotFound)
	}
	return found, nil
}
