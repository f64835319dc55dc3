// Package backstage reaches the parts of a broker that are for amqd's own packages alone.
//
// A method of broker.Broker that named the store or the operator would promise
// all of them to other modules. So package broker fills in the functions here as
// it is initialised. Each takes a *broker.Broker, which this package cannot name.
package backstage

import (
	"github.com/amqd/amqd/internal/manage"
	"github.com/amqd/amqd/internal/store"
)

var (
	// Start is Broker.Start for a broker that first recovers what storage holds.
	// Whether or not it succeeds, close the broker before the stores.
	Start func(broker any, storage Storage) error
	// Operator returns the means to inspect and change a broker.
	Operator func(broker any) manage.Operator
)

// Storage is where a broker keeps messages outside memory. The zero value keeps none.
type Storage struct {
	Store *store.Store
	// Committer writes to Store; nil means Store itself.
	Committer store.Committer
	// Spill takes non-persistent backlog.
	Spill *store.Store
}
