// Package manage is the vocabulary in which an operator deals with a broker.
//
// Package broker implements Operator, and package admin serves it over HTTP.
// Keeping the types here keeps them out of the broker's public API. Those with
// JSON tags are served as they are, so their tags are promised.
package manage

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// An Operator's errors wrap one of these where the caller can act on the kind.
var (
	ErrInvalid     = errors.New("invalid request")
	ErrNotFound    = errors.New("not found")
	ErrInUse       = errors.New("in use")
	ErrUnavailable = errors.New("the broker is not active")
)

// An Operator inspects and changes one broker, with the broker's own rights.
// A change is on disk when its method returns. Any goroutine may call it.
type Operator interface {
	Connections() []Connection
	Consumers() []Consumer
	Producers() []Producer
	Subscriptions() []Subscription
	Branches() []Branch
	// Space lists what holds messages outside memory, the largest first.
	Space() []Holding
	// Damage lists what holds messages that cannot be read from disk.
	Damage() []Damage
	// TakesDeadLetters reports whether any policy could send dead letters to a destination.
	TakesDeadLetters(openwire.Destination) bool
	// Examine gathers the facts on why a queue's messages wait. It looks at
	// messages until ctx ends, which is no error.
	Examine(ctx context.Context, queue openwire.Destination) (Facts, error)

	// Browse shows visit the messages beyond a position, in delivery order, until it returns false.
	Browse(ctx context.Context, queue openwire.Destination, which Selection, after Position, visit func(Found) bool) error
	// Jobs is Browse for the scheduler.
	Jobs(ctx context.Context, after Position, visit func(Job) bool) error
	JobCount() int64

	// Reserve waits until the memory budget lets a large request take so many bytes.
	Reserve(ctx context.Context, bytes int64) (release func(), err error)
	// Send takes m, and fills in its id. It never waits for space.
	Send(m *openwire.Message) (openwire.MessageID, error)
	// Apply carries an order out in atomic batches: after any failure, each
	// message is either where it was or where it was to go.
	Apply(ctx context.Context, order Order, progress *Progress) error
	// Import takes over a part of what another broker held.
	Import(context.Context, Import) (Imported, error)

	Create(openwire.Destination) error
	Delete(openwire.Destination) error
	ResetCounters(openwire.Destination) error // of all, if it is zero
	Unsubscribe(clientID, name string) error
	DeleteJob(id string) error
	Disconnect(openwire.ConnectionID) error
	// Reauthorize closes each connection that is no longer admitted, or consumes what its user may no longer read.
	Reauthorize()
	// Resolve commits or rolls back a prepared XA branch, by its Branch.ID.
	Resolve(id string, commit bool) error
}

// Damage is what one queue or subscription cannot read from disk.
type Damage struct {
	Kind, Name string // as in a Holding
	Messages   int64  // set aside, while the others flow past
	Stalled    bool   // reading cannot get past the damage
}

// A Selection chooses messages. The zero value chooses all.
type Selection struct {
	Selector *selector.Selector
	IDs      []string // if any, only the first message with each of these JMSMessageIDs
	At       Position // if not zero, only the message there, since several may share an id
}

// A Position is a place in a queue's delivery order. Zero is before the first message.
type Position uint64

// Found is a message in a queue.
type Found struct {
	Message  *openwire.Message // shared: do not change it
	Position Position
	InFlight bool // a consumer or a transaction holds it
}

// An Action is what an Order does.
type Action string

// The actions.
const (
	Purge Action = "purge"
	Move  Action = "move"
	Copy  Action = "copy"
	Retry Action = "retry" // move dead letters back to where they failed
)

// An Order applies an action to the chosen messages that a queue holds when it begins.
type Order struct {
	Action Action
	Queue  openwire.Destination
	To     openwire.Destination // for Move and Copy
	Limit  int64                // zero is none
	Selection
}

// Progress counts an Order's messages, and may be read while it runs.
type Progress struct {
	Done     atomic.Int64 // and on disk
	InFlight atomic.Int64 // left, as a consumer or transaction holds them
	Stranded atomic.Int64 // left, as nothing would have received them
}

// CauseProperty marks a dead letter, and says why it is one.
const CauseProperty = "dlqDeliveryFailureCause"

// IsDeadLetter reports whether m can be retried.
func IsDeadLetter(m *openwire.Message) bool {
	_, failed := m.Lookup(CauseProperty)
	return failed && !m.OriginalDestination.IsZero()
}
