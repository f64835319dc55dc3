package amqd

import (
	"os"

	"github.com/amqd/amqd/internal/config"
)

// Config is every setting, in the shape of the YAML file that
// docs/configuration.md describes. The zero value of each field means its
// default, so the zero Config is a working broker.
type Config = config.Config

// The parts of a Config.
//
//nolint:revive // each is documented where it is defined
type (
	AbortSlow             = config.AbortSlow
	Advisories            = config.Advisories
	Anonymous             = config.Anonymous
	Audit                 = config.Audit
	Bridge                = config.Bridge
	BridgeRate            = config.BridgeRate
	ClientAuth            = config.ClientAuth
	ClientIDFilter        = config.ClientIDFilter
	ClusterClients        = config.ClusterClients
	Composite             = config.Composite
	DeadLetter            = config.DeadLetter
	Destination           = config.Destination
	DestinationAdvisories = config.DestinationAdvisories
	DispatchStart         = config.DispatchStart
	FailedLogins          = config.FailedLogins
	Grant                 = config.Grant
	HTTP                  = config.HTTP
	Headers               = config.Headers
	HeartBeat             = config.HeartBeat
	JAAS                  = config.JAAS
	Limit                 = config.Limit
	Limits                = config.Limits
	Listen                = config.Listen
	Listener              = config.Listener
	MaxDestinations       = config.MaxDestinations
	Mirror                = config.Mirror
	PendingLimit          = config.PendingLimit
	Permission            = config.Permission
	Permissions           = config.Permissions
	Prefetch              = config.Prefetch
	Protocol              = config.Protocol
	Published             = config.Published
	Rate                  = config.Rate
	Redelivery            = config.Redelivery
	Replay                = config.Replay
	Replication           = config.Replication
	Retain                = config.Retain
	Security              = config.Security
	SelectorCache         = config.SelectorCache
	Size                  = config.Size
	SlowConsumer          = config.SlowConsumer
	TLS                   = config.TLS
	Target                = config.Target
	TimeStamping          = config.TimeStamping
	User                  = config.User
	VirtualTopic          = config.VirtualTopic
	WireFormat            = config.WireFormat
)

// The values of a Listener's Protocol.
const (
	ProtocolOpenWire  = config.ProtocolOpenWire
	ProtocolSTOMP     = config.ProtocolSTOMP
	ProtocolWebSocket = config.ProtocolWebSocket
	ProtocolAuto      = config.ProtocolAuto
	ProtocolHTTP      = config.ProtocolHTTP
)

// The values of a TLS's ClientAuth.
const (
	ClientAuthNone = config.ClientAuthNone
	ClientAuthWant = config.ClientAuthWant
	ClientAuthNeed = config.ClientAuthNeed
)

const (
	// Unlimited lifts a Size or a Limit.
	Unlimited = config.Unlimited
	// Off keeps a listener shut, when given in place of its address.
	Off = config.Off
)

// LoadConfig reads YAML files and activemq.xml files; a later one overrides an
// earlier one. Its error lists every problem, each with its file and line.
func LoadConfig(files ...string) (Config, error) {
	c, report := config.Load(config.Inputs{Files: files, Env: os.Environ()})
	return c, report.Err()
}
