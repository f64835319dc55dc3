// Package config holds the broker's settings, and reads them from YAML and
// from Classic's activemq.xml.
//
// Both formats are read into one tree of text that remembers its lines. Trees
// are merged, decoded into a Config and validated, and every problem on the way
// is reported with its place. A field's tags say all that is generic about it:
// its yaml name, its default, the words it may be (oneof), whether it may be
// negative (signed), and whether it is a secret. The package starts nothing,
// and leaves key stores and login.config to package auth.
package config

import (
	"time"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/textfile"
)

// Config is every setting. Its fields are described on amqd.Config, which repeats
// them so that go doc shows them; the compiler and a test keep the two alike.
//
// Package amqd exports the parts of a Config, and with them each exported method.
// So what only the broker derives from one is a function here, as Endpoints is.
type Config struct {
	Name   string `yaml:"name" default:"localhost"`
	ID     string `yaml:"id"`
	Data   string `yaml:"data" default:"./data"`
	Memory bool   `yaml:"memory"`

	Listen            Listen     `yaml:"listen"`
	Listeners         []Listener `yaml:"listeners"`
	AllowWithoutLogin bool       `yaml:"allow_without_login"`
	AllowedOrigins    []string   `yaml:"allowed_origins"`
	TLS               *TLS       `yaml:"tls"`
	Security          Security   `yaml:"security"`
	HTTP              HTTP       `yaml:"http"`
	Audit             Audit      `yaml:"audit"`
	Limits            Limits     `yaml:"limits"`

	SlowConsumer  *SlowConsumer  `yaml:"slow_consumer"`
	Destinations  []Destination  `yaml:"destinations"`
	Create        []string       `yaml:"create"`
	VirtualTopics []VirtualTopic `yaml:"virtual_topics"`
	Composites    []Composite    `yaml:"composites"`
	Mirror        *Mirror        `yaml:"mirror"`
	SelectorCache *SelectorCache `yaml:"selector_cache"`
	PathSeparator string         `yaml:"path_separator"`

	Advisories                   Advisories    `yaml:"advisories"`
	Statistics                   bool          `yaml:"statistics"`
	TimeStamping                 *TimeStamping `yaml:"time_stamping"`
	ForcePersistent              *bool         `yaml:"force_persistent"`
	CreateTempOnSend             bool          `yaml:"create_temp_on_send"`
	AbandonedSubscriptionTimeout time.Duration `yaml:"abandoned_subscription_timeout"`
	RejectDurable                bool          `yaml:"reject_durable"`
	OfflinePersistentOnly        bool          `yaml:"offline_persistent_only"`
	DeleteOnStart                bool          `yaml:"delete_on_start"`
	RecoveredXA                  string        `yaml:"recovered_xa" default:"keep" oneof:"keep,commit,rollback"`

	Network     []Bridge     `yaml:"network"`
	Replication *Replication `yaml:"replication"`

	LogLevel string `yaml:"log_level" oneof:"debug,info,warn,error"`
	Watch    *Watch `yaml:"watch"`

	Waive      []string `yaml:"waive"`
	SharedData bool     `yaml:"shared_data"`

	LoadInfo LoadInfo `yaml:"-"`
}

// LoadInfo is what Load learns beside the values of the settings.
type LoadInfo struct {
	sources map[string]tree.Source // where each setting was given, by its path
	files   textfile.Versions      // see Files
	unread  map[string]bool        // the settings whose bad value has been reported
	// xmlGuard is that of the activemq.xml as written, whatever waivers and later files have made of it.
	xmlGuard xmlGuard
}

// Limits bound the whole broker.
type Limits struct {
	// Memory bounds the bytes of messages in memory. The default is
	// DefaultMemoryLimit.
	Memory Size `yaml:"memory"`
	Store  Size `yaml:"store" default:"100GiB"`
	Spill  Size `yaml:"spill" default:"50GiB"`
	// StorePercent and SpillPercent, if set, replace those two with a share of the disk that holds Data.
	StorePercent int `yaml:"store_percent"`
	SpillPercent int `yaml:"spill_percent"`
	// FailIfNoSpace refuses a send at a limit instead of holding it, and
	// FailIfNoSpaceAfter once it has been held that long.
	FailIfNoSpace      bool          `yaml:"fail_if_no_space"`
	FailIfNoSpaceAfter time.Duration `yaml:"fail_if_no_space_after"`

	Connections            Limit         `yaml:"connections" default:"100000"` // over all listeners but HTTP's
	HTTPConnections        Limit         `yaml:"http_connections" default:"1000"`
	FrameSize              Size          `yaml:"frame_size" default:"100MiB"`
	HandshakeTimeout       time.Duration `yaml:"handshake_timeout" default:"15s"`
	Destinations           Limit         `yaml:"destinations" default:"1000000"`
	ConsumersPerConnection Limit         `yaml:"consumers_per_connection" default:"250000"`
	ScheduledRepeat        int           `yaml:"scheduled_repeat" default:"1000"`
	TransactionSends       int           `yaml:"transaction_sends"`
}

// Advisories holds the broker-wide advisory switches.
type Advisories struct {
	Enabled            *bool `yaml:"enabled" default:"true"`
	AnonymousProducers bool  `yaml:"anonymous_producers"`
	// VirtualConsumers announces the demand behind virtual destinations to bridges.
	VirtualConsumers bool `yaml:"virtual_consumers"`
	// VirtualConsumersOnCreation counts a queue's existence as such demand.
	VirtualConsumersOnCreation bool `yaml:"virtual_consumers_on_creation"`
}

// On reports whether advisories are published at all.
func (a Advisories) On() bool { return a.Enabled == nil || *a.Enabled }

// HTTP governs the console and the management API.
type HTTP struct {
	// Users may log in to HTTP alone, beside those of Security.
	Users []User `yaml:"users"`
	// JAAS, if set, takes the place of Security's for HTTP.
	JAAS *JAAS `yaml:"jaas"`
	// BrokerLogins admits the logins of Security too. If it is false, only Users and JAAS can log in.
	BrokerLogins *bool    `yaml:"broker_logins" default:"true"`
	AdminGroups  []string `yaml:"admin_groups" default:"admins"`
	// ViewerGroups get read-only access even if Security has Permissions. So do Users,
	// unless BrokerLogins is false and there are ViewerGroups.
	ViewerGroups []string `yaml:"viewer_groups"`
	// AllowRemoteWithoutLogin serves clients beyond loopback although no user is configured.
	AllowRemoteWithoutLogin bool `yaml:"allow_remote_without_login"`
	// AllowedHosts lists the Host names to answer to, beside this machine's own.
	AllowedHosts []string `yaml:"allowed_hosts"`
	Pprof        bool     `yaml:"pprof"`

	// RESTMessaging serves Classic's /api/message.
	RESTMessaging bool `yaml:"rest_messaging"`
	// RESTGroups may use it with a login of Users or JAAS, as AdminGroups may. A client's login needs no group.
	RESTGroups      []string `yaml:"rest_groups"`
	RESTMaxBodySize Size     `yaml:"rest_max_body_size" default:"100000"`
}

// TakesBrokerLogins reports whether the logins of clients apply to HTTP too.
func TakesBrokerLogins(h HTTP) bool { return h.BrokerLogins == nil || *h.BrokerLogins }

// VirtualTopic copies what is sent to matching topics into every queue named Prefix + topic + Postfix.
type VirtualTopic struct {
	Topic           string  `yaml:"topic" default:"VirtualTopic.>"`
	Prefix          *string `yaml:"prefix" default:"Consumer.*."`
	Postfix         string  `yaml:"postfix"`
	SelectorAware   bool    `yaml:"selector_aware"`
	Local           bool    `yaml:"local"`
	SkipFull        bool    `yaml:"skip_full"`
	KeepDestination bool    `yaml:"keep_destination"`
}

// SelectorCache lets selector-aware virtual topics serve consumers that have left.
type SelectorCache struct {
	Single          bool `yaml:"single"`
	IgnoreWildcards bool `yaml:"ignore_wildcards"`
}

// Composite forwards what is sent to one queue or topic to others.
type Composite struct {
	Queue         string   `yaml:"queue"`
	Topic         string   `yaml:"topic"`
	KeepOriginal  bool     `yaml:"keep_original"`
	KeepUnmatched bool     `yaml:"keep_unmatched"`
	ForwardTo     []Target `yaml:"forward_to"`
}

// Target receives those messages of a Composite that Selector, if any, matches.
type Target struct {
	Queue    string `yaml:"queue"`
	Topic    string `yaml:"topic"`
	Selector string `yaml:"selector"`
}

// Mirror copies what is sent to each queue to the topic Prefix + queue + Postfix.
type Mirror struct {
	Prefix    *string `yaml:"prefix" default:"VirtualTopic.Mirror."`
	Postfix   string  `yaml:"postfix"`
	Temporary bool    `yaml:"temporary"` // temporary queues too
}

// TimeStamping restamps messages by the broker's clock, keeping their time to live.
type TimeStamping struct {
	DefaultTTL     time.Duration `yaml:"default_ttl"`
	MaxTTL         time.Duration `yaml:"max_ttl"`
	FutureOnly     bool          `yaml:"future_only"`
	IncludeBridged bool          `yaml:"include_bridged"`
}
