package broker

import (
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

// Damage is what one queue or subscription cannot read from disk.
type Damage struct {
	Kind, Name string // as in a SpaceUse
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

// An Action is what a BulkOp does.
type Action string

// The actions.
const (
	Purge Action = "purge"
	Move  Action = "move"
	Copy  Action = "copy"
	Retry Action = "retry" // move dead letters back to where they failed
)

// A BulkOp applies an action to the chosen messages that a queue holds when it begins.
type BulkOp struct {
	Action Action
	Queue  openwire.Destination
	To     openwire.Destination // for Move and Copy
	Limit  int64                // zero is none
	Selection
}

// Progress counts a BulkOp's messages, and may be read while it runs.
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
