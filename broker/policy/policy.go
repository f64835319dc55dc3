// Package policy says how a broker and each of its destinations behave.
//
// It holds plain values and their lookup, so that the settings and the logins can
// speak of policies and rights without importing the broker. A value is never changed
// once a broker has it. Applying a policy is the concern of package broker, and like
// that package this one is free to change in any release.
package policy

import (
	"regexp"
	"time"

	"github.com/amqd/amqd/openwire"
)

// A Rule gives a Policy to the destinations that Pattern matches. Only the most
// specific matching rule applies. It inherits nothing from broader rules.
type Rule struct {
	Pattern openwire.Destination
	Policy  Policy
}

// Policy is how one destination behaves. Start from Default.
type Policy struct {
	// MemoryLimit and StoreLimit bound, in bytes, one queue or one subscription
	// of a topic. Zero leaves only the broker's Limits.
	MemoryLimit, StoreLimit int64
	// Spill lets non-persistent messages wait on disk. Without it the memory limit is hard.
	Spill bool
	// FlowControl blocks producers at the destination's own limits. The
	// broker's Limits block them regardless.
	FlowControl bool
	// FailIfNoSpace refuses a send at once instead of blocking it, and
	// FailIfNoSpaceAfter once it has been blocked that long. Either overrides Limits.
	FailIfNoSpace      bool
	FailIfNoSpaceAfter time.Duration

	Prioritized           bool // deliver by JMSPriority, then by arrival
	StrictOrder           bool // fill one consumer's prefetch before turning to the next
	ConsumerPriority      bool // honour consumer.priority
	AllConsumersExclusive bool
	Paused                bool // start without dispatching
	MaxGroups             int  // message groups remembered beyond those with messages in flight
	GroupBuckets          int  // if not zero, groups are hashed into this many buckets, each treated as one group
	Prefetch              Prefetch
	// PrefetchExtension frees a message's place in the prefetch once the application has it,
	// and not only once it is acknowledged and committed.
	PrefetchExtension bool
	DispatchStart     DispatchStart
	// AllowStealing lets any connection consume from a temporary destination.
	AllowStealing   bool
	MaxDestinations *MaxDestinations
	Headers         *Headers
	// IndexedProperties have an index, in a deep queue, that is built ahead of any search and is stored. Only queues have any.
	IndexedProperties []string
	History           *History // nil keeps no message that has left

	// ExpirySweep expires waiting messages even when no consumer asks for them.
	ExpirySweep bool
	DeadLetter  DeadLetter
	Redelivery  *Redelivery // nil dead-letters a poisoned message at once
	// FlagRedeliveredAfterCrash marks the messages that may have been delivered before a crash.
	FlagRedeliveredAfterCrash bool
	// DetectDuplicates drops a send that repeats a recent one.
	DetectDuplicates bool

	Retain            Retain
	AlwaysRetroactive bool
	ClientIDFilter    *ClientIDFilter // nil lets every subscriber have every message
	// RemoveWhenIdle deletes the destination once it has been empty and unused this long. Zero keeps it.
	RemoveWhenIdle time.Duration

	SlowRate     *SlowRate
	AbortSlow    *AbortSlow
	PendingLimit *PendingLimit
	Advisories   Advisories

	// RedistributionDelay, if set, keeps a queue's messages from bridges until no
	// local consumer has wanted them for that long.
	RedistributionDelay *time.Duration
	Replay              Replay
	BridgeRate          BridgeRate
}

// Default returns the policy of a destination that no Rule matches.
func Default() Policy {
	return Policy{
		Spill:                     true,
		FlowControl:               true,
		ConsumerPriority:          true,
		MaxGroups:                 65536,
		PrefetchExtension:         true,
		ExpirySweep:               true,
		DeadLetter:                DeadLetter{Expired: true},
		FlagRedeliveredAfterCrash: true,
		DetectDuplicates:          true,
	}
}

// Prefetch replaces the prefetch of consumers that left theirs at the client's
// default. A nil field changes nothing.
type Prefetch struct {
	Queue, Browser, Topic, Durable *int
}

// DispatchStart holds a queue's messages back from its first consumer, so that others get their share.
type DispatchStart struct {
	Consumers int           // until there are this many consumers
	Wait      time.Duration // or for this long; zero is a second if Consumers is set
}

// MaxDestinations keeps clients from creating a destination while Count of them match Among.
type MaxDestinations struct {
	Count int
	Among openwire.Destination // a pattern, or a composite of them
}

// Headers overrides what producers say in the messages that they address to a destination.
type Headers struct {
	Persistent *bool
	// Restamp applies DefaultTTL, MaxTTL and FutureOnly, as TimeStamping does.
	Restamp            bool
	DefaultTTL, MaxTTL time.Duration
	FutureOnly         bool
	IncludeBridged     bool
}

// AppliesTo reports whether h, which may be nil, overrides the headers of m.
func (h *Headers) AppliesTo(m *openwire.Message) bool {
	return h != nil && (len(m.BrokerPath) == 0 || h.IncludeBridged)
}

// History keeps each message after it has left its destination, with what happened to it.
type History struct {
	Keep     time.Duration
	MaxBytes int64 // for each destination; zero is no limit
	Bodies   bool  // false keeps only headers and properties
}

// DeadLetterStrategy says where a message goes that cannot be delivered.
type DeadLetterStrategy uint8

// The dead-letter strategies.
const (
	DeadLetterShared     DeadLetterStrategy = iota // one destination for all
	DeadLetterIndividual                           // one for each source
	DeadLetterDiscard                              // nowhere
)

// DeadLetter says what becomes of poisoned, expired and evicted messages.
type DeadLetter struct {
	Strategy DeadLetterStrategy
	// Destination is the shared strategy's target; zero means the queue ActiveMQ.DLQ.
	Destination openwire.Destination
	// Prefix and Suffix surround the source's name under the individual strategy. If
	// both are empty the prefix is "ActiveMQ.DLQ.Queue." or "ActiveMQ.DLQ.Topic.".
	Prefix, Suffix string
	UseTopic       bool // individual targets are topics
	PerSubscriber  bool // individual targets also name the durable subscription

	Expired       bool          // dead-letter expired messages
	NonPersistent bool          // dead-letter non-persistent messages
	Expiration    time.Duration // time to live of a dead letter; zero is for ever
	// DiscardNames, if set, matches the names of the destinations that leave no dead letters.
	DiscardNames *regexp.Regexp
}

// Redelivery retries a poisoned queue message before dead-lettering it.
type Redelivery struct {
	MaxRedeliveries int           // negative is unlimited
	InitialDelay    time.Duration // before the first retry
	Delay           time.Duration // before later ones, if Multiplier is at most 1
	Multiplier      float64       // above 1, each delay is this many times the last
	MaxDelay        time.Duration // zero is no ceiling
	Jitter          float64       // delays vary by up to this fraction
	Discard         bool          // drop the message after the last retry
}

// Retain says what a topic retains for retroactive consumers. The zero value retains nothing.
type Retain struct {
	Count int           // this many of the newest; 1 is the last image
	Age   time.Duration // those younger than this
	Bytes int64         // the newest that fit
}

// ClientIDFilter gives a topic's message that has Property only to the subscribers with that
// client id, and to nobody if the topic's name does not end with Suffix.
type ClientIDFilter struct {
	Property, Suffix string
}

// SlowRate reports consumers that acknowledge too slowly while they have work.
type SlowRate struct {
	Threshold   float64 // messages a second
	CheckPeriod time.Duration
	Kill        bool // close the connection rather than only notify
	Repeat      bool // report at every check, not only when it becomes slow
	// StalledAfter, if positive, also reports a consumer that has held messages for this long without any progress.
	StalledAfter time.Duration
	KillStalled  bool
	// FromTopics marks a rule that a subscription has taken from some of its topics. It is reported for those alone.
	FromTopics bool
}

// AbortSlow closes consumers that stay slow, by one of Classic's two strategies.
type AbortSlow struct {
	CheckPeriod time.Duration
	MaxDuration time.Duration // zero is off
	MaxCount    int           // zero is off
	// MaxTimeSinceAck, if positive, makes a consumer slow when it holds messages and has
	// acknowledged none for this long, rather than when its prefetch window is full.
	MaxTimeSinceAck time.Duration
	Connection      bool // close the whole connection
	IncludeBridges  bool
	IncludeIdle     bool // MaxTimeSinceAck also runs while the consumer holds nothing
}

// Eviction chooses the message that a PendingLimit drops.
type Eviction uint8

// The eviction strategies.
const (
	EvictOldest         Eviction = iota
	EvictLowestPriority          // the oldest of the lowest priority
	EvictSuperseded              // all but the newest for each value of a property
)

// PendingLimit bounds what waits for a non-durable topic subscriber beyond its prefetch.
type PendingLimit struct {
	Count      int
	Multiplier float64 // if positive, the limit is this many times the prefetch
	Eviction   Eviction
	Property   string // for EvictSuperseded
}

// Advisories switches on the advisories that are off by default.
type Advisories struct {
	Delivered, Dispatched, Consumed, Discarded   bool
	NoConsumer, SlowConsumer, Full, FastProducer bool
	IncludeBody                                  bool
}

// BridgeRate bounds how many of a queue's messages leave over each bridge in one period.
type BridgeRate struct {
	Limit  int // zero is none
	Period time.Duration
}

// Replay lets a queue's messages return to a Classic broker where they have
// been. Between two amqd they always may.
type Replay struct {
	WhenNoConsumers bool
	Delay           time.Duration
	SelectorAware   bool
}
