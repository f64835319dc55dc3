package config

import (
	"strconv"
	"time"

	"github.com/amqd/amqd/openwire"
)

// Bridge joins this broker to others, as Classic's networkConnector does.
type Bridge struct {
	Name string `yaml:"name"` // "NC" if empty, then "NC-2" and so on
	// To is tcp://HOST:PORT or ssl://HOST:PORT, or a static:, failover: or masterslave: list of them.
	To     string `yaml:"to" secret:"options"`
	Duplex bool   `yaml:"duplex"`

	// User and Password log in at both ends, unless RemoteUser is set for the far one.
	User           string `yaml:"user"`
	Password       string `yaml:"password" secret:"true"`
	RemoteUser     string `yaml:"remote_user"`
	RemotePassword string `yaml:"remote_password" secret:"true"`
	TLS            *TLS   `yaml:"tls"` // for ssl:// peers

	MessageTTL  Limit `yaml:"message_ttl" default:"1"`
	ConsumerTTL Limit `yaml:"consumer_ttl" default:"1"`

	// The four lists hold patterns such as "queue://orders.>".
	Include           []string `yaml:"include"`
	Exclude           []string `yaml:"exclude"`
	Static            []string `yaml:"static"`
	Durable           []string `yaml:"durable"`
	DestinationFilter string   `yaml:"destination_filter"`
	StaticOnly        bool     `yaml:"static_only"`
	DynamicOnly       bool     `yaml:"dynamic_only"`
	SyncDurable       bool     `yaml:"sync_durable"`
	TempDestinations  *bool    `yaml:"temp_destinations" default:"true"`
	VirtualConsumers  bool     `yaml:"virtual_consumers"`

	Conduit                  *bool `yaml:"conduit" default:"true"`
	ConduitNetworkQueues     bool  `yaml:"conduit_network_queues"`
	DecreasePriority         *bool `yaml:"decrease_priority" default:"true"`
	PriorityBase             *int  `yaml:"priority_base" default:"-5" signed:"true"`
	SuppressDuplicateTopics  *bool `yaml:"suppress_duplicate_topics" default:"true"`
	SuppressDuplicateQueues  bool  `yaml:"suppress_duplicate_queues"`
	AdvisoryForFailedForward bool  `yaml:"advisory_for_failed_forward"`

	Prefetch                int    `yaml:"prefetch" default:"1000"`
	AdvisoryPrefetch        int    `yaml:"advisory_prefetch"` // Prefetch if zero
	AdvisoryAckPercentage   int    `yaml:"advisory_ack_percentage" default:"75"`
	AlwaysSyncSend          *bool  `yaml:"always_sync_send" default:"true"`
	DispatchAsync           *bool  `yaml:"dispatch_async" default:"true"`
	CheckDuplicatesOnDuplex bool   `yaml:"check_duplicates_on_duplex"`
	Compress                bool   `yaml:"compress"`
	ClientIDToken           string `yaml:"client_id_token" default:"_"`
}

// A BridgePlan is a Bridge with every default filled in and its texts parsed.
// No pointer is nil but TLS, which is set if any peer needs it.
type BridgePlan struct {
	Bridge
	// Links are kept up side by side, one bridge each.
	Links []Link
	// The parsed forms of Include, Exclude, Static and Durable.
	Included, Excluded, StaticallyIncluded, DurableTopics []openwire.Destination
	// Origin says what named it, as "amqd.yaml:3".
	Origin string
	// Path is that of its settings, for SourceOf.
	Path string
}

// A Link is one connection, to whichever of its Peers answers.
type Link struct {
	Peers     []Peer
	Randomize bool // try the peers in random order, not from the first
	Redial    Redial
}

// Peer is one address of another broker.
type Peer struct {
	Address string // HOST:PORT
	TLS     bool
	// VerifyHostName, if set, overrides that of the bridge's TLS.
	VerifyHostName *bool
	ConnectTimeout time.Duration
	MaxInactivity  time.Duration // zero is off
	InitialDelay   time.Duration // before MaxInactivity applies
	WriteTimeout   time.Duration // zero is off
	MaxFrameSize   int64         // zero is the broker's own
	// Preferred peers are dialled first, and the link leaves any other when one is back.
	Preferred bool
}

// String returns the peer's URI, which holds no secret.
func (p Peer) String() string {
	if p.TLS {
		return "ssl://" + p.Address
	}
	return "tcp://" + p.Address
}

// Redial is the back-off between attempts to connect.
type Redial struct {
	InitialDelay, MaxDelay time.Duration
	Multiplier             float64 // 1 keeps the delay constant
	MaxAttempts            int     // failures in a row before giving up; zero never does
	// A connection that lasted MinConnectTime starts the back-off afresh.
	MinConnectTime time.Duration
}

// Bridges returns the bridges to run, given a Config that passes Validate.
func Bridges(c Config) []BridgePlan {
	return WithDefaults(c).bridges(&checker{config: c})
}

func (c Config) bridges(check *checker) []BridgePlan {
	var plans []BridgePlan
	for i, b := range c.Network {
		path := index("network", i)
		plan := BridgePlan{
			Bridge:             b,
			Included:           check.destinations(path+".include", b.Include),
			Excluded:           check.destinations(path+".exclude", b.Exclude),
			StaticallyIncluded: check.destinations(path+".static", b.Static),
			DurableTopics:      check.destinations(path+".durable", b.Durable),
			Origin:             SourceOf(c, path).String(),
			Path:               path,
		}
		if plan.Name == "" {
			plan.Name = "NC"
			if i > 0 {
				plan.Name += "-" + strconv.Itoa(i+1)
			}
		}
		var parser linkParser
		links, err := parser.parse(b.To)
		if err != nil {
			check.errorf(path+".to", "%v", err)
		}
		for _, f := range parser.findings {
			check.report.Add(f.Level, SourceOf(c, path+".to"), "%s", f.Message)
		}
		plan.Links = links
		switch {
		case parser.sawTLS && b.TLS == nil:
			plan.TLS = c.completeTLS(&TLS{})
		case parser.sawTLS:
			plan.TLS = c.completeTLS(b.TLS)
		case b.TLS != nil && err == nil:
			check.errorf(path+".tls", "no peer uses TLS; write ssl:// in place of tcp://")
		}
		if plan.TLS != nil && parser.protocols != nil {
			plan.TLS.Protocols = parser.protocols
		}
		if plan.TLS != nil && parser.cipherSuites != nil {
			plan.TLS.CipherSuites = parser.cipherSuites
		}
		plans = append(plans, plan)
	}
	return plans
}
