package network

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/openwire"
)

// peers is the brokers at the other ends of bridges, and the failover clients that are told of them.
type peers struct {
	log      logrus.FieldLogger
	warnings throttle.Log

	mu       sync.Mutex // no lock but an outbox's is taken under it
	present  []*peer
	departed []Status // the oldest first
	ports    map[*transport.Port]*failoverClients
}

type peer struct {
	info    *openwire.BrokerInfo
	trusted func() bool    // its address may be told to clients, who would take their passwords there
	since   time.Time      // zero until its bridge is up
	inbound *inboundBridge // set for a one-way bridge that the peer dialled
}

// enter refuses a peer whose id is taken, since a message's path could not tell the two apart.
func (p *peers) enter(own *broker.Broker, info *openwire.BrokerInfo, trusted func() bool) (*peer, error) {
	switch {
	case info.BrokerID == "":
		return nil, fmt.Errorf("broker %.100q has no id", info.BrokerName)
	case info.BrokerID == own.ID() && info.BrokerName == own.Name():
		return nil, fmt.Errorf("the bridge leads from broker %q to itself, or to one with the same name and id", own.Name())
	case info.BrokerID == own.ID():
		return nil, sameID(own.Name(), info)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.present {
		if other.info.BrokerID == info.BrokerID && other.info.BrokerName != info.BrokerName {
			return nil, sameID(other.info.BrokerName, info)
		}
	}
	newcomer := &peer{info: info, trusted: trusted}
	p.present = append(p.present, newcomer)
	return newcomer, nil
}

func sameID(name string, info *openwire.BrokerInfo) error {
	return fmt.Errorf("brokers %.100q and %.100q both have the id %.100q; give each its own, or none", name, info.BrokerName, info.BrokerID)
}

// publish tells clients of a peer whose bridge is up.
func (p *peers) publish(which *peer, in *inboundBridge) {
	p.mu.Lock()
	defer p.mu.Unlock()
	which.since = time.Now()
	which.inbound = in
	p.updateClientsLocked(false)
}

func (p *peers) leave(which *peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.present = slices.DeleteFunc(p.present, func(other *peer) bool { return other == which })
	p.updateClientsLocked(true)
}

func (p *peers) oneWay() (all []Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.present {
		if in := each.inbound; in != nil {
			all = append(all, Status{
				Name: in.settings.name, URL: "tcp://" + in.wire.Conn.Stream().RemoteAddr().String(),
				PeerName: each.info.BrokerName, PeerID: each.info.BrokerID,
				Connected: true, Inbound: true, Since: each.since, Received: in.received.Load(),
			})
		}
	}
	return all
}
