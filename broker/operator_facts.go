package broker

import (
	"time"

	"github.com/amqd/amqd/openwire"
)

// QueueFacts is what bears on why one queue's messages wait.
type QueueFacts struct {
	Queue             string
	Waiting, InFlight int64
	Paused            bool
	Unreadable        bool  // the last read from disk failed
	Damaged           int64 // messages that are set aside, and not among the waiting
	Consumers         []ConsumerFacts
	Transactions      []TransactionFacts

	// Examined counts the waiting messages that were looked at, from the head.
	// Unwanted counts those that no consumer's selector matches.
	Examined, Unwanted int64
	CutShort           bool // time ran out before the end of the queue
	FirstUnwanted      *openwire.Message
	DeadLetters        int64     // among those examined
	Oldest             time.Time // the earliest arrival among them

	// Limit says which limit keeps new messages out, if one does.
	Limit               string
	HeldSends           int
	RedistributionDelay *time.Duration
	RedistributionDue   time.Time // when a delay that is running ends
	Unconfirmed         int       // sent over bridges, and not answered for
	SlowThreshold       float64   // messages a second; zero is none
}

// ConsumerFacts is how one consumer stands to a queue's waiting messages.
type ConsumerFacts struct {
	ConsumerView
	WindowFull bool      // its prefetch is used up or, with none, it has not asked
	SocketFull bool      // its client has not read what was sent
	Owner      bool      // it is the exclusive consumer
	Refused    bool      // it is a bridge's, whose peer has refused a message
	HeldSince  time.Time // when the first message that it holds arrived

	// Of the messages examined: those that its selector matches, those that it
	// may also be sent, and those that wait in its message groups.
	Matches, Eligible, Grouped int64
	Group                      string // the first such group
}

// TransactionFacts is one that has sent to a queue, or may have consumed from it.
type TransactionFacts struct {
	ID          string // a BranchView.ID if Prepared
	Prepared    bool
	ClientID    string
	Since       time.Time
	Sends, Acks int
	// Held is what its connection's consumers hold. The Java client names the
	// messages that a transaction has consumed only as it commits.
	Held int64
}
