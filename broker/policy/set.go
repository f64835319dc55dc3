package policy

import (
	"time"

	"github.com/amqd/amqd/openwire"
)

// A Set is all that the settings say about one broker. The zero value gives Classic's behaviour.
type Set struct {
	Name   string            // "localhost" if empty
	ID     openwire.BrokerID // generated if empty
	Limits Limits
	Rules  []Rule

	// Destinations exist from the start, and are never removed as idle.
	Destinations  []openwire.Destination
	VirtualTopics []VirtualTopic // none if empty; Classic's default is DefaultVirtualTopic
	Composites    []Composite
	Mirror        *Mirror
	// SelectorCache, if set, lets selector-aware virtual topics serve consumers that have left.
	SelectorCache *SelectorCache
	// PathSeparator, if set, stands for a dot in the names that clients use.
	PathSeparator string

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

// TimeStamping restamps messages by the broker's clock, keeping their time to live.
type TimeStamping struct {
	DefaultTTL     time.Duration // for messages without one
	MaxTTL         time.Duration
	FutureOnly     bool // never move an expiration earlier
	IncludeBridged bool
}

// Apply restamps m, given the time in epoch milliseconds.
func (ts *TimeStamping) Apply(m *openwire.Message, now int64) {
	if m.Timestamp <= 0 || len(m.BrokerPath) > 0 && !ts.IncludeBridged {
		return
	}
	ttl := ts.DefaultTTL.Milliseconds()
	if m.Expiration > 0 {
		ttl = m.Expiration - m.Timestamp
	}
	if ts.MaxTTL > 0 {
		ttl = min(ttl, ts.MaxTTL.Milliseconds())
	}
	if ts.FutureOnly && now+ttl <= m.Expiration {
		return
	}
	m.Timestamp = now
	if ttl > 0 {
		m.Expiration = now + ttl
	}
}

// RecoveredBranches says what becomes of the prepared XA branches that a start finds in the store.
type RecoveredBranches uint8

// The choices for a recovered branch.
const (
	KeepBranches RecoveredBranches = iota // for their transaction manager
	CommitBranches
	RollBackBranches
)
