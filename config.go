package amqd

import (
	"os"
	"time"

	"github.com/amqd/amqd/internal/config"
)

// Config is every setting, in the shape of the YAML file that
// docs/configuration.md describes. The zero value of each field means its
// default, so the zero Config is a working broker.
//
// The types of its fields are defined in package [config], whose documentation
// lists their own fields. For example:
//
//	go doc github.com/amqd/amqd/internal/config Limits
type Config struct {
	// Name is the broker's name in networks and in monitoring.
	Name string `yaml:"name" default:"localhost"`
	// ID identifies the broker to others. It is generated if empty.
	ID string `yaml:"id"`
	// Data is the directory that holds the store and its lock.
	Data string `yaml:"data" default:"./data"`
	// Memory keeps nothing on disk, so every message is lost when the broker stops.
	Memory bool `yaml:"memory"`

	// Listen and Listeners together name every port. If neither names one,
	// OpenWire, STOMP and HTTP open on loopback at 61616, 61613 and 8161.
	Listen Listen `yaml:"listen"`
	// Listeners are ports that need options, such as TLS.
	Listeners []Listener `yaml:"listeners"`
	// AllowWithoutLogin lets a listener beyond loopback give every right to clients
	// that do not log in. Without it, such a listener stops the start.
	AllowWithoutLogin bool `yaml:"allow_without_login"`
	// AllowedOrigins applies to each WebSocket listener that has none of its own.
	AllowedOrigins []string `yaml:"allowed_origins"`
	// TLS supplies whatever the TLS of a listener or bridge leaves out.
	TLS *TLS `yaml:"tls"`
	// Security says who may log in, and what they may do.
	Security Security `yaml:"security"`
	// HTTP governs the console and the management API.
	HTTP HTTP `yaml:"http"`
	// Audit says what the audit trail records, and where.
	Audit Audit `yaml:"audit"`
	// Limits bound the whole broker's memory, disk and connections.
	Limits Limits `yaml:"limits"`

	// SlowConsumer applies to every destination that has none of its own.
	SlowConsumer *SlowConsumer `yaml:"slow_consumer"`
	// Destinations sets the policies of queues and topics, by pattern.
	Destinations []Destination `yaml:"destinations"`
	// Create lists destinations that exist from the start, such as "queue://orders".
	Create []string `yaml:"create"`
	// VirtualTopics is Classic's VirtualTopic.> if nil, and none if empty.
	VirtualTopics []VirtualTopic `yaml:"virtual_topics"`
	// Composites forward what is sent to one destination to others.
	Composites []Composite `yaml:"composites"`
	// Mirror, if set, copies what is sent to each queue to a topic.
	Mirror *Mirror `yaml:"mirror"`
	// SelectorCache, if set, lets selector-aware virtual topics serve consumers that have left.
	SelectorCache *SelectorCache `yaml:"selector_cache"`
	// PathSeparator, if set, stands for a dot in the names that clients use.
	PathSeparator string `yaml:"path_separator"`

	// Advisories holds the broker-wide advisory switches.
	Advisories Advisories `yaml:"advisories"`
	// Statistics answers requests to ActiveMQ.Statistics.*.
	Statistics bool `yaml:"statistics"`
	// TimeStamping, if set, restamps messages by the broker's clock.
	TimeStamping *TimeStamping `yaml:"time_stamping"`
	// ForcePersistent, if set, overrides every message's delivery mode.
	ForcePersistent *bool `yaml:"force_persistent"`
	// CreateTempOnSend lets a send create a temporary destination that is missing.
	CreateTempOnSend bool `yaml:"create_temp_on_send"`
	// AbandonedSubscriptionTimeout, if set, deletes durable subscriptions that stay offline so long.
	AbandonedSubscriptionTimeout time.Duration `yaml:"abandoned_subscription_timeout"`
	// RejectDurable refuses durable subscribers.
	RejectDurable bool `yaml:"reject_durable"`
	// OfflinePersistentOnly keeps non-persistent messages from durable subscriptions that are offline.
	OfflinePersistentOnly bool `yaml:"offline_persistent_only"`
	// DeleteOnStart deletes the stored destinations and subscriptions, with their messages, at each start.
	DeleteOnStart bool `yaml:"delete_on_start"`
	// RecoveredXA says what a start does with the prepared XA branches that it finds.
	RecoveredXA string `yaml:"recovered_xa" default:"keep" oneof:"keep,commit,rollback"`

	// Network lists the bridges to other brokers.
	Network []Bridge `yaml:"network"`
	// Replication, if set, makes the broker one node of a group that shares its store by Raft.
	Replication *Replication `yaml:"replication"`

	// LogLevel, if set, replaces the level of the logger.
	LogLevel string `yaml:"log_level" oneof:"debug,info,warn,error"`
	// Watch, if set, reloads the settings when their files change. A program needs WithSource for that.
	Watch *Watch `yaml:"watch"`

	// Waive names the unsupported parts of an activemq.xml to start without.
	Waive []string `yaml:"waive"`
	// SharedData says that any standby has the same Data, so that the lock in it can replace one that is waived.
	SharedData bool `yaml:"shared_data"`

	// LoadInfo is set by LoadConfig, so that errors can name a file and a line. Leave it as it is.
	LoadInfo config.LoadInfo `yaml:"-"`
}

// LoadConfig reads YAML files and activemq.xml files; a later one overrides an
// earlier one. Its error lists every problem, each with its file and line.
func LoadConfig(files ...string) (Config, error) {
	c, report := config.Load(config.Inputs{Files: files, Env: os.Environ()})
	return Config(c), report.Err()
}

// Validate returns every problem that stops a start, one to a line, each with
// its file, line and remedy. It opens no file.
func (c Config) Validate() error { return config.Check(config.Config(c)).Err() }
