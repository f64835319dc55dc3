// Package service is the management layer: what amqd shows of a broker, and the
// changes that it lets an operator make.
//
// The API, Jolokia, the metrics and the console all go through it, so every
// change is checked against the Caller and audited in one place. It knows no HTTP.
package service

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/protocol/rest"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

// A Node is one amqd process, which has at most one active Instance at a time.
// Set the exported fields before use.
type Node struct {
	Name, Version string
	Started       time.Time
	Logger        logrus.FieldLogger
	Audit         *audit.Trail
	// Replication, if set, describes the node's place in its cluster.
	Replication func() Replication
	// Certificates, if set, lists those in force.
	Certificates func() []Certificate

	Feed     Feed
	sampler  sampler
	instance atomic.Pointer[Instance]
}

// Parts is what an Instance is made of. Only Broker and the record of trouble are needed.
type Parts struct {
	Broker    *broker.Broker
	Store     *store.Store // nil in memory
	DataDir   string
	Listeners func() map[string]string // URLs by name
	// Advisories counts what was published, or would have been, by advisory topic.
	Advisories func() map[openwire.Destination]int64
	Bridges    func() []Bridge
	Settings   func() config.Config // those in force
	// Refused counts the connections that a limit has turned away from a listener.
	Refused func(listener string) int64

	// REST serves Classic's REST messaging, whose callers are clients and not operators.
	REST *rest.Service

	Trouble       *trouble.Record
	TroubleCounts func() trouble.Counts
}

// An Instance is one run of the broker, from its start to its stop.
type Instance struct {
	Parts
	node     *Node
	op       broker.Operator
	importer *importer.Importer

	destinationRates meter[destinationKey]
	trends           trends
	consumerRates    meter[string]
	sampled          reading // only RecordSamples uses it
}

// Attach makes a started broker the active one, until detach is called.
func (n *Node) Attach(parts Parts) (detach func()) {
	if parts.Listeners == nil {
		parts.Listeners = func() map[string]string { return nil }
	}
	inst := &Instance{Parts: parts, node: n, op: parts.Broker.Operator()}
	inst.importer = importer.New(inst.op)
	n.instance.Store(inst)
	return func() { n.instance.CompareAndSwap(inst, nil) }
}

// Active returns the current instance, or broker.ErrUnavailable.
func (n *Node) Active() (*Instance, error) {
	if inst := n.instance.Load(); inst != nil {
		return inst, nil
	}
	if n.Replication != nil {
		if r := n.Replication(); r.Leader != "" && r.Leader != r.ID {
			return nil, fmt.Errorf("%w: this node is a %s; ask node %s", broker.ErrUnavailable, r.Role, r.Leader)
		}
	}
	return nil, fmt.Errorf("%w: it is starting, stopping or standing by", broker.ErrUnavailable)
}

// Serves reports whether there is an instance that has not failed.
func (n *Node) Serves() bool {
	inst := n.instance.Load()
	return inst != nil && inst.Broker.Err() == nil
}

// Replication is a node's place in its cluster.
type Replication struct {
	ID     string `json:"id"`
	Role   string `json:"role"`
	Leader string `json:"leader"`
	Term   uint64 `json:"term"`
	Lag    int64  `json:"lag"` // log entries that it is behind
	Peers  []Peer `json:"peers"`
}

// Peer is another node of the cluster, as this one sees it.
type Peer struct {
	ID        string `json:"id"`
	Address   string `json:"address"`
	Role      string `json:"role"`
	Lag       *int64 `json:"lag"` // nil unless it is reachable
	Reachable bool   `json:"reachable"`
}

// Bridge is one link to another broker.
type Bridge struct {
	Name       string    `json:"name"`
	URL        string    `json:"url"`
	RemoteName string    `json:"remote_name"`
	RemoteID   string    `json:"remote_id"`
	Connected  bool      `json:"connected"`
	Duplex     bool      `json:"duplex"`
	Inbound    bool      `json:"inbound"` // the other broker made it
	Since      time.Time `json:"since,omitzero"`
	Error      string    `json:"error"`
	Forwarded  int64     `json:"forwarded"`
	Received   int64     `json:"received"`
	Demands    int       `json:"demands"`
	// Unconfirmed counts the messages that the other broker has not answered for.
	Unconfirmed int `json:"unconfirmed"`
}
