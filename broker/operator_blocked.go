package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/amqd/amqd/openwire"
)

// BlockedView is those of a connection's sends that wait at one limit.
type BlockedView struct {
	Destination string    `json:"destination"` // that had no space for the first of them
	Reason      string    `json:"reason"`
	Sends       int       `json:"sends"`
	Since       time.Time `json:"since"`
}

// BlockedSends says why a connection's sends wait, the longest wait first.
func (o Operator) BlockedSends(id openwire.ConnectionID) ([]BlockedView, error) {
	c, err := o.client(id)
	if err != nil {
		return nil, err
	}
	all := []BlockedView{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, sq := range c.blocked.queues {
		each := BlockedView{Destination: sq.cause.dest.name.String(), Reason: sq.cause.Error()}
		for _, s := range sq.steps {
			if s.msg != nil {
				each.Sends++
				each.Since = cmp.Or(each.Since, s.since)
			}
		}
		if each.Sends > 0 {
			all = append(all, each)
		}
	}
	slices.SortFunc(all, func(a, b BlockedView) int { return a.Since.Compare(b.Since) })
	return all, nil
}
