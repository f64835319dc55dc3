package broker

import (
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// Options configure a Broker. The zero value is a broker in memory, with Classic's behaviour.
type Options struct {
	Name string            // "localhost" if empty
	ID   openwire.BrokerID // generated if empty
	// Audit, if set, is told of changes and refusals. It runs under the broker's locks, and must not block.
	Audit   func(AuditRecord)
	Logger  logrus.FieldLogger
	Storage Storage
	Limits  Limits
	Rules   []Rule

	// Destinations exist from the start, and are never removed as idle.
	Destinations  []openwire.Destination
	VirtualTopics []VirtualTopic // none if empty; Classic's default is DefaultVirtualTopic
	Composites    []Composite
	Mirror        *Mirror
	// SelectorCache, if set, lets selector-aware virtual topics serve consumers that have left.
	SelectorCache *SelectorCache
	// PathSeparator, if set, stands for a dot in the names that clients use.
	PathSeparator string

	// Statistics answers requests sent to ActiveMQ.Statistics.*.
	Statistics bool
	// Describe, if set, supplies what only the program knows for those answers:
	// dataDirectory, and the listeners' URLs by protocol.
	Describe func() map[string]string
	// MaxScheduledRepeat bounds AMQ_SCHEDULED_REPEAT; zero means 1000.
	MaxScheduledRepeat int
	// AbandonedSubscriptionTimeout deletes durable subscriptions that have been offline this long. Zero keeps them.
	AbandonedSubscriptionTimeout time.Duration
	// TimeStamping, if set, replaces producers' timestamps with the broker's.
	TimeStamping *TimeStamping
	// ForcePersistent, if set, overrides every message's delivery mode.
	ForcePersistent *bool
	// CreateTempOnSend lets a send create a missing temporary destination.
	CreateTempOnSend bool
	// RejectDurable refuses every durable subscriber.
	RejectDurable bool
	// OfflinePersistentOnly keeps non-persistent messages from durable subscriptions that are offline.
	OfflinePersistentOnly bool
	// DeleteOnStart deletes the stored destinations and subscriptions, with their messages.
	DeleteOnStart     bool
	RecoveredBranches RecoveredBranches
}

// Storage is where a broker keeps messages outside memory. The zero value keeps none.
type Storage struct {
	Store *store.Store
	// Committer writes to Store; nil means Store itself.
	Committer store.Committer
	// Spill takes the non-persistent messages that leave memory, like Classic's temp store.
	Spill *store.Store
}

// Limits bound the whole broker. Zero means no limit.
type Limits struct {
	Memory, Store, Spill int64 // bytes of messages
	// FailIfNoSpace refuses a send at a limit instead of blocking it, and
	// FailIfNoSpaceAfter once it has been blocked that long.
	FailIfNoSpace      bool
	FailIfNoSpaceAfter time.Duration

	// FrameSize is the largest frame in which an OpenWire client can be sent a message.
	FrameSize int64

	Destinations           int
	ConsumersPerConnection int
	TransactionSends       int
}

// VirtualTopic copies what is sent to matching topics into every queue named Prefix + topic + Postfix.
type VirtualTopic struct {
	Pattern         string
	Prefix, Postfix string
	// SelectorAware leaves out queues where no consumer's selector wants the message.
	SelectorAware bool
	// Local leaves out the messages that came over a bridge.
	Local bool
	// SkipFull leaves out a queue whose own limit would refuse the send.
	SkipFull bool
	// KeepDestination shows the queues' consumers the topic as a message's destination.
	KeepDestination bool
}

// SelectorCache says which of its consumers' selectors a queue remembers.
type SelectorCache struct {
	Single          bool // only the latest
	IgnoreWildcards bool // none with a wildcard in a LIKE pattern
}

// DefaultVirtualTopic returns the virtual topic that Classic has when none is configured.
func DefaultVirtualTopic() VirtualTopic {
	return VirtualTopic{Pattern: "VirtualTopic.>", Prefix: "Consumer.*."}
}

// Composite forwards what is sent to one destination to others.
type Composite struct {
	Source        openwire.Destination // may be a pattern
	Targets       []CompositeTarget
	KeepOriginal  bool // Source receives the message too
	KeepUnmatched bool // Source receives only what no target does, whatever KeepOriginal says
}

// CompositeTarget receives the messages of a Composite that Selector, if any, matches.
type CompositeTarget struct {
	Destination openwire.Destination
	Selector    string
}

// Mirror copies what is sent to each queue to the topic Prefix + queue + Postfix.
type Mirror struct {
	Prefix, Postfix string
	Temporary       bool // temporary queues too
}

// TimeStamping restamps messages by the broker's clock, keeping their time to live.
type TimeStamping struct {
	DefaultTTL     time.Duration // for messages without one
	MaxTTL         time.Duration
	FutureOnly     bool // never move an expiration earlier
	IncludeBridged bool
}
