package config

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Protocol is what a listener speaks.
type Protocol string

// The protocols of listeners.
const (
	ProtocolOpenWire  Protocol = "openwire"
	ProtocolSTOMP     Protocol = "stomp"
	ProtocolAMQP      Protocol = "amqp"
	ProtocolMQTT      Protocol = "mqtt"
	ProtocolWebSocket Protocol = "ws"   // STOMP, AMQP or MQTT over WebSocket, told by the subprotocol
	ProtocolAuto      Protocol = "auto" // OpenWire, STOMP, AMQP or MQTT, told by the first bytes
	ProtocolHTTP      Protocol = "http" // the console and management API
)

// choices has the listeners that serve several protocols, and which those can be.
var choices = map[Protocol][]Protocol{
	ProtocolAuto:      {ProtocolOpenWire, ProtocolSTOMP, ProtocolAMQP, ProtocolMQTT},
	ProtocolWebSocket: {ProtocolSTOMP, ProtocolAMQP, ProtocolMQTT},
}

// Off keeps a listener shut, when given in place of its address.
const Off = "off"

// Listen is the short form of Listeners: one HOST:PORT for each protocol.
type Listen struct {
	OpenWire string `yaml:"openwire"`
	STOMP    string `yaml:"stomp"`
	HTTP     string `yaml:"http"`
	// These two have no default address.
	AMQP string `yaml:"amqp"`
	MQTT string `yaml:"mqtt"`
}

// Listener is one port, with all its options.
type Listener struct {
	Name     string   `yaml:"name"` // the protocol's, if empty
	Protocol Protocol `yaml:"protocol" default:"openwire" oneof:"openwire,stomp,amqp,mqtt,ws,auto,http"`
	Address  string   `yaml:"address"`
	TLS      *TLS     `yaml:"tls"` // nil is plain TCP
	// Only limits an auto or ws listener to these protocols. If it is empty, the listener serves all that it can.
	Only []Protocol `yaml:"only"`

	MaxConnections Limit `yaml:"max_connections" default:"unlimited"`
	// These two default to those of Limits.
	MaxFrameSize     Size          `yaml:"max_frame_size"`
	HandshakeTimeout time.Duration `yaml:"handshake_timeout"`
	// MaxBodySize bounds the body of a STOMP frame.
	MaxBodySize Size `yaml:"max_body_size" default:"unlimited"`
	// WriteTimeout closes a connection that takes no data for so long. Zero is never.
	WriteTimeout time.Duration `yaml:"write_timeout"`
	// LinkStealing gives a client id that is in use to the newer connection.
	LinkStealing bool `yaml:"link_stealing"`

	WireFormat WireFormat `yaml:"wire_format"`
	HeartBeat  HeartBeat  `yaml:"heart_beat"`
	AMQP       AMQP       `yaml:"amqp"`
	MQTT       MQTT       `yaml:"mqtt"`
	// AllowedOrigins lists the other sites whose pages may connect, by host pattern.
	AllowedOrigins []string       `yaml:"allowed_origins"`
	ClusterClients ClusterClients `yaml:"cluster_clients"`
	Published      Published      `yaml:"published"`
}

// Serves reports whether the listener admits clients of a protocol.
func (l Listener) Serves(p Protocol) bool {
	if len(l.Only) > 0 {
		return slices.Contains(l.Only, p)
	}
	return p == l.Protocol || slices.Contains(choices[l.Protocol], p)
}

// Published changes the address that clients and other brokers are told.
type Published struct {
	Host string `yaml:"host"`
	Port int    `yaml:"port"`
	// HostStrategy says in what form the listener's own host is told, unless Host replaces it.
	HostStrategy string `yaml:"host_strategy" default:"default" oneof:"default,ipaddress,hostname,fqdn"`
}

// WireFormat is what the broker offers in OpenWire's handshake.
type WireFormat struct {
	Version       int            `yaml:"version" default:"12"`
	TightEncoding *bool          `yaml:"tight_encoding" default:"true"`
	Cache         *bool          `yaml:"cache" default:"true"`
	CacheSize     int            `yaml:"cache_size" default:"1024"`
	StackTraces   *bool          `yaml:"stack_traces" default:"true"`
	TCPNoDelay    *bool          `yaml:"tcp_no_delay" default:"true"`
	MaxInactivity *time.Duration `yaml:"max_inactivity" default:"30s"` // 0s is off
	InitialDelay  *time.Duration `yaml:"initial_delay" default:"10s"`
	// KeepAlive has the broker show itself to an idle client, and KeepAliveResponse asks the client to answer.
	KeepAlive         *bool `yaml:"keep_alive" default:"true"`
	KeepAliveResponse bool  `yaml:"keep_alive_response"`
}

// AMQP governs the connections of AMQP 1.0.
type AMQP struct {
	// IdleTimeout is how long a client may stay silent. 0s is for ever.
	IdleTimeout *time.Duration `yaml:"idle_timeout" default:"30s"`
	// ProducerCredit is how many of a link's messages may be unconfirmed.
	ProducerCredit int `yaml:"producer_credit" default:"1000"`
	// RequireSASL refuses a client that skips SASL, even if it could log in without.
	RequireSASL bool `yaml:"require_sasl"`
	// Transformer is what other protocols get of a body: its JMS form, or the encoded message.
	Transformer string `yaml:"transformer" default:"jms" oneof:"jms,native"`
}

// MQTT holds a listener's options for MQTT clients.
type MQTT struct {
	// DefaultKeepAlive stands in for a client that states no keep-alive. Zero is none.
	DefaultKeepAlive time.Duration `yaml:"default_keep_alive"`
	// Prefetch, if not zero, is that of every subscription.
	Prefetch int `yaml:"prefetch"`
	// PublishDollarTopics lets clients publish to topics whose names begin with "$".
	PublishDollarTopics bool `yaml:"publish_dollar_topics"`
	// TakeOver gives a client id that is in use to the same user's newer connection, as MQTT requires.
	TakeOver *bool `yaml:"take_over" default:"true"`
	// VirtualTopics makes every topic a virtual one, and a stored subscription one of its queues.
	VirtualTopics bool `yaml:"virtual_topics"`
}

// HeartBeat governs STOMP's heart-beats.
type HeartBeat struct {
	// ClientSends and ClientExpects stand in for a client that states no heart-beat.
	ClientSends   time.Duration `yaml:"client_sends"`
	ClientExpects time.Duration `yaml:"client_expects"`
	// Grace multiplies the time that a client may stay silent.
	Grace float64 `yaml:"grace" default:"1"`
}

// ClusterClients tells failover: clients about the other brokers of a network.
type ClusterClients struct {
	Update         bool `yaml:"update"`
	UpdateOnRemove bool `yaml:"update_on_remove"`
	Rebalance      bool `yaml:"rebalance"`
	// Filter lists regular expressions; only brokers whose whole name matches one are told of.
	Filter []string `yaml:"filter"`
	// URIQuery is added to each address that is told.
	URIQuery string `yaml:"uri_query"`
}

// An Endpoint is a Listener with every default filled in: no pointer is nil
// but TLS, which includes what Config.TLS supplies.
type Endpoint struct {
	Listener
	// Origin says what named it, as "amqd.yaml:3" or "--openwire". It is empty for a default.
	Origin string
	// Path is that of its settings, for SourceOf.
	Path string
}

func (e Endpoint) addressPath() string {
	if strings.HasPrefix(e.Path, "listen.") {
		return e.Path
	}
	return e.Path + ".address"
}

// Endpoints returns the ports to open.
func Endpoints(c Config) []Endpoint {
	c = WithDefaults(c)
	var all []Endpoint
	for _, short := range c.Listen.each() {
		if address := *short.address; isOpen(address) {
			l := withDefaults(Listener{Protocol: short.protocol, Address: address})
			all = append(all, Endpoint{Listener: l, Path: "listen." + string(short.protocol)})
		}
	}
	for i, l := range c.Listeners {
		if !isOff(l.Address) {
			all = append(all, Endpoint{Listener: l, Path: index("listeners", i)})
		}
	}
	seen := map[Protocol]int{}
	for i := range all {
		e := &all[i]
		seen[e.Protocol]++
		if e.Name == "" {
			e.Name = string(e.Protocol)
			if n := seen[e.Protocol]; n > 1 {
				e.Name += "-" + strconv.Itoa(n)
			}
		}
		e.Origin = SourceOf(c, e.addressPath()).String()
		if e.Protocol == ProtocolWebSocket && e.AllowedOrigins == nil {
			e.AllowedOrigins = c.AllowedOrigins
		}
		e.TLS = c.completeTLS(e.TLS)
		e.MaxFrameSize = cmp.Or(e.MaxFrameSize, c.Limits.FrameSize)
		e.HandshakeTimeout = cmp.Or(e.HandshakeTimeout, c.Limits.HandshakeTimeout)
	}
	return all
}

// HTTPSecurity returns the logins of the HTTP port: those of HTTP and, unless it says
// otherwise, the broker's own. Anonymous access and permissions on destinations do not apply there.
func HTTPSecurity(c Config) Security {
	if !TakesBrokerLogins(c.HTTP) {
		return Security{
			Users: c.HTTP.Users, JAAS: c.HTTP.JAAS, LDAP: ldapWithoutUsers(c.Security.LDAP),
			RequireLogin: true, FailedLogins: c.Security.FailedLogins,
		}
	}
	users := slices.Clone(c.HTTP.Users)
	for _, u := range c.Security.Users {
		if !slices.ContainsFunc(c.HTTP.Users, func(h User) bool { return h.Name == u.Name }) {
			users = append(users, u)
		}
	}
	jaas := c.HTTP.JAAS
	if jaas == nil && c.Security.JAAS != nil {
		jaas = new(*c.Security.JAAS)
		jaas.TLSNeedsCertificate = false // that is a rule of the clients' ports
	}
	return Security{
		Users:        users,
		RequireLogin: c.Security.RequireLogin,
		JAAS:         jaas,
		LDAP:         c.Security.LDAP,
		FailedLogins: c.Security.FailedLogins,
	}
}

// completeTLS returns a copy of own, with its empty fields taken from c.TLS.
func (c Config) completeTLS(own *TLS) *TLS {
	if own == nil {
		return nil
	}
	t := *own
	if c.TLS == nil {
		return &t
	}
	// A store's passwords and key file belong to that store alone.
	shared := *c.TLS
	if t.KeyStore != "" {
		shared.KeyStorePassword, shared.KeyPassword, shared.KeyFile = "", "", ""
	}
	if t.TrustStore != "" {
		shared.TrustStorePassword = ""
	}
	from := reflect.ValueOf(shared)
	for field, value := range reflect.ValueOf(&t).Elem().Fields() {
		if value.IsZero() {
			value.Set(from.FieldByIndex(field.Index))
		}
	}
	return &t
}

type shortListener struct {
	protocol Protocol
	address  *string
	fallback string
}

func (l *Listen) each() []shortListener {
	return []shortListener{
		{ProtocolOpenWire, &l.OpenWire, "127.0.0.1:61616"},
		{ProtocolSTOMP, &l.STOMP, "127.0.0.1:61613"},
		{ProtocolAMQP, &l.AMQP, ""},
		{ProtocolMQTT, &l.MQTT, ""},
		{ProtocolHTTP, &l.HTTP, "127.0.0.1:8161"},
	}
}

func (l *Listen) namesPort() bool {
	return slices.ContainsFunc(l.each(), func(s shortListener) bool { return isOpen(*s.address) })
}

func isOriginPattern(pattern string) bool {
	_, err := path.Match(pattern, "")
	site := strings.TrimSuffix(strings.Replace(pattern, "://", "", 1), "/")
	return err == nil && site != "" && !strings.ContainsAny(site, "/ ")
}

func isOpen(address string) bool { return address != "" && !isOff(address) }

func isOff(address string) bool { return strings.EqualFold(address, Off) }

// PortOf returns the port of an address that has passed Check.
func PortOf(address string) int {
	_, port, _ := splitAddress(address)
	return int(port)
}
