package service

import (
	"slices"
	"time"

	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

// TroubleOf lists the entries of the record of trouble that name a destination, or all if it is zero.
func (inst *Instance) TroubleOf(name openwire.Destination) []trouble.Entry {
	kept := trouble.Shorten(name.String())
	return slices.DeleteFunc(inst.Trouble.Entries(), func(e trouble.Entry) bool { return !name.IsZero() && e.Destination != kept })
}

// A Certificate is one that the node presents or trusts now.
type Certificate struct {
	Use     string // "listener", "bridge" or "replication"
	Name    string // of the listener, the bridge or the node
	Store   string // "key_store" or "trust_store"
	Subject string
	Expires time.Time
}
