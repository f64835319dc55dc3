package amqd

import "github.com/amqd/amqd/internal/config"

// AbortSlow closes consumers that stay slow, by one of Classic's two strategies. See [config.AbortSlow].
type AbortSlow = config.AbortSlow

// Advisories holds the broker-wide advisory switches. See [config.Advisories].
type Advisories = config.Advisories

// Anonymous names the clients that do not log in. See [config.Anonymous].
type Anonymous = config.Anonymous

// Audit says what the audit trail records, and where. See [config.Audit].
type Audit = config.Audit

// Bridge joins this broker to others, as Classic's networkConnector does. See [config.Bridge].
type Bridge = config.Bridge

// BridgeRate bounds how many of a queue's messages leave over each bridge in one period. See
// [config.BridgeRate].
type BridgeRate = config.BridgeRate

// ClientAuth is a listener's demand for client certificates. See [config.ClientAuth].
type ClientAuth = config.ClientAuth

// ClientIDFilter gives a topic's message that has Property only to the subscribers with that client id. See
// [config.ClientIDFilter].
type ClientIDFilter = config.ClientIDFilter

// ClusterClients tells failover: clients about the other brokers of a network. See [config.ClusterClients].
type ClusterClients = config.ClusterClients

// Composite forwards what is sent to one queue or topic to others. See [config.Composite].
type Composite = config.Composite

// DeadLetter says what becomes of poisoned, expired and evicted messages. See [config.DeadLetter].
type DeadLetter = config.DeadLetter

// Destination sets the policy of the queues or topics that a pattern matches. See [config.Destination].
type Destination = config.Destination

// DestinationAdvisories switches on the advisories that are off by default. See [config.DestinationAdvisories].
type DestinationAdvisories = config.DestinationAdvisories

// DispatchStart holds a queue's messages back until it has enough consumers, or a time has passed.
// See [config.DispatchStart].
type DispatchStart = config.DispatchStart

// FailedLogins slows the answer to a failed login. See [config.FailedLogins].
type FailedLogins = config.FailedLogins

// Grant lists, for each right, the groups that have it. See [config.Grant].
type Grant = config.Grant

// HTTP governs the console and the management API. See [config.HTTP].
type HTTP = config.HTTP

// Headers overrides what producers say in the messages that they address to a destination. See [config.Headers].
type Headers = config.Headers

// Index names the properties by which a deep queue is searched. See [config.Index].
type Index = config.Index

// AMQP governs the connections of AMQP 1.0. See [config.AMQP].
type AMQP = config.AMQP

// History keeps each message after it has left its destination. See [config.History].
type History = config.History

// HeartBeat governs STOMP's heart-beats. See [config.HeartBeat].
type HeartBeat = config.HeartBeat

// JAAS names realms in a login.config file. See [config.JAAS].
type JAAS = config.JAAS

// LDAP says how to use a directory, such as OpenLDAP or Active Directory. See [config.LDAP].
type LDAP = config.LDAP

// LDAPConnection names the servers of one directory, and the broker's account there. See [config.LDAPConnection].
type LDAPConnection = config.LDAPConnection

// LDAPGroups says how to find a user's groups. See [config.LDAPGroups].
type LDAPGroups = config.LDAPGroups

// LDAPPermissions says where a directory keeps grants. See [config.LDAPPermissions].
type LDAPPermissions = config.LDAPPermissions

// LDAPUsers says how to find a user's entry. See [config.LDAPUsers].
type LDAPUsers = config.LDAPUsers

// A Limit is a count, or Unlimited. See [config.Limit].
type Limit = config.Limit

// Limits bound the whole broker. See [config.Limits].
type Limits = config.Limits

// Listen is the short form of Listeners: one HOST:PORT for each protocol. See [config.Listen].
type Listen = config.Listen

// Listener is one port, with all its options. See [config.Listener].
type Listener = config.Listener

// MaxDestinations keeps clients from creating a destination while Count of them match Among. See
// [config.MaxDestinations].
type MaxDestinations = config.MaxDestinations

// MQTT holds a listener's options for MQTT clients. See [config.MQTT].
type MQTT = config.MQTT

// Mirror copies what is sent to each queue to the topic Prefix + queue + Postfix. See [config.Mirror].
type Mirror = config.Mirror

// PendingLimit bounds what waits for a non-durable topic subscriber beyond its prefetch. See
// [config.PendingLimit].
type PendingLimit = config.PendingLimit

// Permission grants rights on the queues or the topics that a pattern matches. See [config.Permission].
type Permission = config.Permission

// Permissions lists grants. See [config.Permissions].
type Permissions = config.Permissions

// Prefetch replaces the prefetch of consumers that left theirs at the client's default. See [config.Prefetch].
type Prefetch = config.Prefetch

// Protocol is what a listener speaks. See [config.Protocol].
type Protocol = config.Protocol

// Published changes the address that clients and other brokers are told. See [config.Published].
type Published = config.Published

// A Rate is a number of messages a second. See [config.Rate].
type Rate = config.Rate

// Redelivery retries a poisoned queue message before dead-lettering it. See [config.Redelivery].
type Redelivery = config.Redelivery

// Replay lets a queue's messages return to a Classic broker where they have been. See [config.Replay].
type Replay = config.Replay

// Replication makes the broker one node of a group that shares its store by Raft. See [config.Replication].
type Replication = config.Replication

// Retain says what a topic keeps for retroactive consumers. See [config.Retain].
type Retain = config.Retain

// Security says who may log in and what they may do. See [config.Security].
type Security = config.Security

// SelectorCache lets selector-aware virtual topics serve consumers that have left. See [config.SelectorCache].
type SelectorCache = config.SelectorCache

// A Size is a number of bytes. See [config.Size].
type Size = config.Size

// SlowConsumer reports consumers that acknowledge too slowly while they have work. See [config.SlowConsumer].
type SlowConsumer = config.SlowConsumer

// TLS holds the keys and rules of a listener or bridge (sslContext and URI options). See [config.TLS].
type TLS = config.TLS

// Target receives those messages of a Composite that Selector, if any, matches. See [config.Target].
type Target = config.Target

// TimeStamping restamps messages by the broker's clock, keeping their time to live. See [config.TimeStamping].
type TimeStamping = config.TimeStamping

// User is one inline login. See [config.User].
type User = config.User

// VirtualTopic copies what is sent to matching topics into every queue named Prefix + topic + Postfix. See
// [config.VirtualTopic].
type VirtualTopic = config.VirtualTopic

// WireFormat is what the broker offers in OpenWire's handshake. See [config.WireFormat].
type WireFormat = config.WireFormat

// The values of a Listener's Protocol.
const (
	ProtocolOpenWire  = config.ProtocolOpenWire
	ProtocolSTOMP     = config.ProtocolSTOMP
	ProtocolAMQP      = config.ProtocolAMQP
	ProtocolMQTT      = config.ProtocolMQTT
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

// Watch reloads the settings when their files change. See [config.Watch].
type Watch = config.Watch
