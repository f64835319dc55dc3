package config

import "time"

// Destination sets the policy of the queues or topics that a pattern matches.
// Only the most specific matching entry applies; it inherits nothing from broader ones.
// Exactly one of the four patterns is set.
type Destination struct {
	Queue     string `yaml:"queue"`
	Topic     string `yaml:"topic"`
	TempQueue bool   `yaml:"temp_queue"`
	TempTopic bool   `yaml:"temp_topic"`

	MemoryLimit        Size          `yaml:"memory_limit"`
	StoreLimit         Size          `yaml:"store_limit"`
	Spill              *bool         `yaml:"spill" default:"true"`
	FlowControl        *bool         `yaml:"flow_control" default:"true"`
	FailIfNoSpace      bool          `yaml:"fail_if_no_space"`
	FailIfNoSpaceAfter time.Duration `yaml:"fail_if_no_space_after"`

	Prioritized           bool     `yaml:"prioritized"`
	StrictOrder           bool     `yaml:"strict_order"`
	ConsumerPriority      *bool    `yaml:"consumer_priority" default:"true"`
	AllConsumersExclusive bool     `yaml:"all_consumers_exclusive"`
	Paused                bool     `yaml:"paused"`
	MaxGroups             int      `yaml:"max_groups" default:"65536"`
	GroupBuckets          int      `yaml:"group_buckets"`
	Prefetch              Prefetch `yaml:"prefetch"`

	PrefetchExtension *bool            `yaml:"prefetch_extension" default:"true"`
	DispatchStart     DispatchStart    `yaml:"dispatch_start"`
	AllowStealing     bool             `yaml:"allow_stealing"`
	MaxDestinations   *MaxDestinations `yaml:"max_destinations"`
	Headers           *Headers         `yaml:"headers"`
	Index             *Index           `yaml:"index"`
	History           *History         `yaml:"history"`

	ExpirySweep               *bool       `yaml:"expiry_sweep" default:"true"`
	DeadLetter                DeadLetter  `yaml:"dead_letter"`
	Redelivery                *Redelivery `yaml:"redelivery"`
	FlagRedeliveredAfterCrash *bool       `yaml:"flag_redelivered_after_crash" default:"true"`
	DetectDuplicates          *bool       `yaml:"detect_duplicates" default:"true"`

	Retain            Retain          `yaml:"retain"`
	AlwaysRetroactive bool            `yaml:"always_retroactive"`
	ClientIDFilter    *ClientIDFilter `yaml:"client_id_filter"`
	RemoveWhenIdle    time.Duration   `yaml:"remove_when_idle"`

	SlowConsumer *SlowConsumer         `yaml:"slow_consumer"`
	AbortSlow    *AbortSlow            `yaml:"abort_slow_consumer"`
	PendingLimit *PendingLimit         `yaml:"pending_limit"`
	Advisories   DestinationAdvisories `yaml:"advisories"`

	RedistributionDelay *time.Duration `yaml:"redistribution_delay"`
	Replay              Replay         `yaml:"replay"`
	BridgeRate          BridgeRate     `yaml:"bridge_rate"`
}

// Prefetch replaces the prefetch of consumers that left theirs at the client's default.
type Prefetch struct {
	Queue   *int `yaml:"queue"`
	Browser *int `yaml:"browser"`
	Topic   *int `yaml:"topic"`
	Durable *int `yaml:"durable"`
}

// DispatchStart holds a queue's messages back from its first consumer, until it has
// Consumers of them or Wait has passed.
type DispatchStart struct {
	Consumers int           `yaml:"consumers"`
	Wait      time.Duration `yaml:"wait"`
}

// MaxDestinations keeps clients from creating a destination while Count of them match Among.
type MaxDestinations struct {
	Count *int   `yaml:"count"`
	Among string `yaml:"among"` // the entry's own pattern if empty
}

// Headers overrides what producers say in the messages that they address to a destination.
type Headers struct {
	Persistent *bool `yaml:"persistent"`
	// Restamp works as TimeStamping does. Each of the next three implies it.
	Restamp        bool          `yaml:"restamp"`
	DefaultTTL     time.Duration `yaml:"default_ttl"`
	MaxTTL         time.Duration `yaml:"max_ttl"`
	FutureOnly     bool          `yaml:"future_only"`
	IncludeBridged bool          `yaml:"include_bridged"`
}

// Index names the properties by which a deep queue is searched. Their index is stored, and so is ready after a restart.
type Index struct {
	Properties []string `yaml:"properties"`
}

// History keeps each message after it has left its destination, with what happened to it, for amqd trace and amqd replay.
type History struct {
	Keep    time.Duration `yaml:"keep"`
	MaxSize Size          `yaml:"max_size"` // for each destination that the pattern matches
	Bodies  *bool         `yaml:"bodies" default:"true"`
}

// DeadLetter says what becomes of poisoned, expired and evicted messages.
type DeadLetter struct {
	Strategy string `yaml:"strategy" default:"shared" oneof:"shared,individual,discard"`
	// Destination is the shared strategy's target: a queue's name, or "topic://name".
	Destination string `yaml:"destination"`
	// These four shape the individual strategy's targets.
	Prefix        string `yaml:"prefix"`
	Suffix        string `yaml:"suffix"`
	UseTopic      bool   `yaml:"use_topic"`
	PerSubscriber bool   `yaml:"per_subscriber"`

	Expired       *bool         `yaml:"expired" default:"true"`
	NonPersistent bool          `yaml:"non_persistent"`
	Expiration    time.Duration `yaml:"expiration"`
	// DiscardNames is a regular expression for the whole names of the destinations that leave no dead letters.
	DiscardNames string `yaml:"discard_names"`
}

// Redelivery retries a poisoned queue message before dead-lettering it.
type Redelivery struct {
	MaxRedeliveries *Limit         `yaml:"max_redeliveries" default:"6"`
	InitialDelay    *time.Duration `yaml:"initial_delay" default:"1s"`
	Delay           *time.Duration `yaml:"delay" default:"1s"`
	Multiplier      float64        `yaml:"multiplier"`
	MaxDelay        time.Duration  `yaml:"max_delay"`
	Jitter          float64        `yaml:"jitter"`
	Discard         bool           `yaml:"discard"`
}

// Retain says what a topic keeps for retroactive consumers.
type Retain struct {
	Count int           `yaml:"count"`
	Age   time.Duration `yaml:"age"`
	Size  Size          `yaml:"size"`
}

// ClientIDFilter gives a topic's message that has Property only to the subscribers with that client id.
type ClientIDFilter struct {
	Property string  `yaml:"property" default:"PTP_CLIENTID"`
	Suffix   *string `yaml:"suffix" default:".PTP"`
}

// SlowConsumer reports consumers that acknowledge too slowly while they have work.
type SlowConsumer struct {
	Threshold   Rate          `yaml:"threshold"`
	CheckPeriod time.Duration `yaml:"check_period" default:"5s"`
	Policy      string        `yaml:"policy" default:"notify" oneof:"notify,kill"`
	Repeat      bool          `yaml:"repeat"`
	// StalledAfter is how long a consumer may hold messages without any progress; zero is for ever. Unless it is set,
	// that is a minute or the time that Threshold allows for two messages, whichever is longer, and "kill" does not apply.
	StalledAfter *time.Duration `yaml:"stalled_after"`
}

// AbortSlow closes consumers that stay slow, by one of Classic's two strategies.
type AbortSlow struct {
	CheckPeriod     time.Duration  `yaml:"check_period" default:"30s"`
	MaxDuration     *time.Duration `yaml:"max_duration" default:"30s"`
	MaxCount        int            `yaml:"max_count"`
	MaxTimeSinceAck time.Duration  `yaml:"max_time_since_ack"`
	Connection      bool           `yaml:"connection"`
	IncludeBridges  bool           `yaml:"include_bridges"`
	IncludeIdle     bool           `yaml:"include_idle"`
}

// PendingLimit bounds what waits for a non-durable topic subscriber beyond its prefetch.
type PendingLimit struct {
	Count      *int    `yaml:"count"`
	Multiplier float64 `yaml:"multiplier"`
	Evict      string  `yaml:"evict" default:"oldest" oneof:"oldest,lowest_priority,superseded"`
	Property   string  `yaml:"property"`
}

// DestinationAdvisories switches on the advisories that are off by default.
type DestinationAdvisories struct {
	Delivered    bool `yaml:"delivered"`
	Dispatched   bool `yaml:"dispatched"`
	Consumed     bool `yaml:"consumed"`
	Discarded    bool `yaml:"discarded"`
	NoConsumer   bool `yaml:"no_consumer"`
	SlowConsumer bool `yaml:"slow_consumer"`
	Full         bool `yaml:"full"`
	FastProducer bool `yaml:"fast_producer"`
	IncludeBody  bool `yaml:"include_body"`
}

// BridgeRate bounds how many of a queue's messages leave over each bridge in one period.
type BridgeRate struct {
	Limit  int           `yaml:"limit"`  // zero is none
	Period time.Duration `yaml:"period"` // a second if zero
}

// Replay lets a queue's messages return to a Classic broker where they have been.
type Replay struct {
	WhenNoConsumers bool          `yaml:"when_no_consumers"`
	Delay           time.Duration `yaml:"delay"`
	SelectorAware   bool          `yaml:"selector_aware"`
}
