package store

import (
	"fmt"

	"github.com/amqd/amqd/openwire"
)

// A QueueID names a stored queue.
type QueueID uint64

// A BodyID names a message that is staged, or that several refs share.
type BodyID uint64

// A Fingerprint identifies a send, so that a repeat of it can be recognised.
type Fingerprint [16]byte

// A QueueKind says what a stored queue is for. Its values are stored.
type QueueKind uint8

// The kinds of queue.
const (
	KindQueue        QueueKind = iota
	KindTopic                  // holds nothing; records that the topic exists
	KindSubscription           // a durable subscription's backlog
	KindScheduler              // jobs, with their due times as deadlines
	KindTransaction            // the sends of a large transaction; it needs FormatMoves
	KindIndex                  // the segments of the index that the queue in Destination has of the property in Selector; it needs FormatMoves
	KindHistory                // the messages that have left Destination; see PastPriority. It needs FormatMoves
	KindDeleted                // a deleted queue or subscription, whose messages have yet to enter history; it needs FormatMoves
)

// A Queue is the stored description of anything that holds messages.
type Queue struct {
	ID               QueueID
	Kind             QueueKind
	Destination      openwire.Destination
	ClientID         string
	SubscriptionName string
	Selector         string
	NoLocal          bool
	Paused           bool // a KindQueue that an operator has paused
	// OfflineSince is when a KindSubscription lost its subscriber or a KindDeleted was deleted, in epoch
	// milliseconds, or zero. Any other value needs FormatMoves.
	OfflineSince int64

	// These are for a KindTransaction.
	Phase Phase
	XID   openwire.XATransactionID // once it is prepared
}

// A Phase says how far a transaction has got. Its values are stored.
type Phase uint8

// The phases.
const (
	PhaseOpen Phase = iota
	PhasePrepared
	PhaseCommitted
)

// IsHidden reports whether q is a KindQueue without a destination, in which the
// broker keeps what its SubscriptionName says. It needs FormatMoves.
func (q Queue) IsHidden() bool {
	return q.Kind == KindQueue && q.Destination.IsZero() && q.SubscriptionName != ""
}

// describe names the queue for an operator.
func (q Queue) describe() string {
	if q.IsHidden() {
		return fmt.Sprintf("the broker's own queue %q", q.SubscriptionName)
	}
	switch q.Kind {
	case KindSubscription:
		return fmt.Sprintf("subscription %q of client %q", q.SubscriptionName, q.ClientID)
	case KindScheduler:
		return "the scheduler"
	case KindTransaction:
		return "a transaction"
	case KindIndex:
		return fmt.Sprintf("the index of %q in %q", q.Selector, q.Destination.String())
	case KindHistory:
		return fmt.Sprintf("the history of %q", q.Destination.String())
	case KindDeleted:
		return fmt.Sprintf("what is left of the deleted %q", q.Destination.String())
	default:
		return fmt.Sprintf("%q", q.Destination.String())
	}
}

// priorities is the number of JMS priorities. A higher one counts as the highest.
const priorities = 10

// A Ref is a message's place in one queue.
type Ref struct {
	Queue        QueueID
	Priority     uint8
	Sequence     uint64 // unique within the queue, and above zero
	Deadline     int64  // expiry or due time in epoch milliseconds; 0: none
	Size         int32  // what it adds to the queue's Bytes
	Body         BodyID // 0: the body is this ref's alone
	Redeliveries int32
	Topic        string // if set, the topic it arrived by
	Trail        string // what has happened to it, which the store does not look into; it needs FormatMoves
}

// An Item is a ref with its message, which is the reader's to keep.
type Item struct {
	Ref     Ref
	Message *openwire.Message
}

// A Branch is a prepared XA transaction. The refs it acknowledges stay in their
// queues, and the bodies it sends stay staged, until a batch says otherwise.
type Branch struct {
	XID   openwire.XATransactionID
	Owner string // the user who prepared it
	Sends []StagedSend
	Acks  []Ref
}

// A StagedSend is a message that a branch will send if it commits.
type StagedSend struct {
	Body        BodyID
	Fingerprint Fingerprint
	Refs        []Ref // their Sequence is still 0
}

// State is all that a broker needs to resume, short of the messages.
type State struct {
	Queues       []QueueState // by ID
	Branches     []Branch
	Fingerprints []Remembered // oldest first
	// LastSequence is at least every Sequence, QueueID, BodyID, delivery mark
	// and BrokerSequenceID ever committed.
	LastSequence uint64
}

// A QueueState is a queue with its counters.
type QueueState struct {
	Queue
	Counts       [priorities]int64
	Bytes        int64
	DeliveryMark uint64
	Floor        uint64
	// NextDeadline is when to call Due first: no deadline is earlier, though the
	// message that had this one may be gone. It is 0 if there are none.
	NextDeadline int64
}

// Remembered is a fingerprint with the time it was remembered.
type Remembered struct {
	Fingerprint Fingerprint
	At          int64 // epoch milliseconds
}
