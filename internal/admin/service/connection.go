package service

import (
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// ConnectionState is one connection, and what holds it up.
type ConnectionState struct {
	Connection        broker.ConnectionView `json:"connection"`
	Blocked           []broker.BlockedView  `json:"blocked"`
	SocketFull        bool                  `json:"socket_full"` // its client has not read what was sent
	OldestTransaction time.Time             `json:"oldest_transaction,omitzero"`
}

// Connection describes the one that has an id.
func (inst *Instance) Connection(id string) (ConnectionState, error) {
	all := inst.Connections()
	i := slices.IndexFunc(all, func(c broker.ConnectionView) bool { return c.ID == id })
	if i < 0 {
		return ConnectionState{}, broker.Refusef(broker.ErrNotFound, "no connection has the id %q", id)
	}
	blocked, err := inst.op.BlockedSends(openwire.ConnectionID(id))
	return ConnectionState{all[i], blocked, all[i].SocketFull, all[i].OldestTransaction}, err
}
