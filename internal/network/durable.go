package network

import (
	"strings"

	"github.com/amqd/amqd/broker"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/openwire"
)

// durablePrefix starts the names of bridges' durable subscriptions, here and in Classic.
const durablePrefix = "NC-DS_"

func (b *bridge) durableName(topic openwire.Destination) string {
	return durablePrefix + b.broker.Name() + "_" + topic.Name
}

// resumeDurables forwards what the bridge's durable subscriptions have collected
// while it was down. Their subscribers may be offline, and so go unannounced.
func (b *bridge) resumeDurables() {
	if b.settings.dynamicOnly {
		return
	}
	for _, info := range b.broker.DurableConsumers() {
		if d := info.Destination; info.ClientID == b.local.Info().ClientID && info.SubscriptionName == b.durableName(d) {
			b.addMember(member{kind: inherited, destination: d}, &openwire.ConsumerInfo{Destination: d}, true)
		}
	}
}

// removeDurable follows the deletion of one of the peer's durable subscriptions.
func (b *bridge) removeDurable(info *openwire.RemoveSubscriptionInfo) {
	b.removeMember(member{clientID: info.ClientID, subscription: info.SubscriptionName})
	if b.peerIsAmqd() || !strings.HasPrefix(info.SubscriptionName, durablePrefix) {
		return
	}
	// Classic announces a bridge's subscription with the client id of its first
	// subscriber, and its deletion with the bridge's. The connection is the same.
	for m, joined := range b.members {
		if m.subscription == info.SubscriptionName && joined[0].connection == info.ConnectionID {
			b.removeMember(m)
		}
	}
}

// syncsDurables reports whether the two ends of a bridge list their durable subscriptions for each other.
func (s *settings) syncsDurables(w *protocol.Wire) bool {
	return (s.syncDurable || w.Provider.Name == protocol.ProviderName) && !s.dynamicOnly && !s.staticOnly && w.Format.Version >= 12
}

// sendDurables lists, for a peer that has begun to listen to advisories, the
// durable subscriptions whose beginning or end it may have missed.
func (n *Network) sendDurables(s *settings, w *protocol.Wire, listener *broker.Consumer) {
	if !s.syncsDurables(w) {
		return
	}
	own := n.opts.Broker
	list := &openwire.BrokerSubscriptionInfo{BrokerID: own.ID(), BrokerName: own.Name(), SubscriptionInfos: []*openwire.ConsumerInfo{}}
	forPeer := s.token + w.Peer.BrokerName + s.token + "inbound" + s.token
	for i, info := range own.DurableConsumers() {
		heard := listener.SubscribesTo(openwire.Topic(consumerTopic(consumerPrefix, info.Destination)))
		if heard && (!isRelayed(info) || !strings.Contains(info.ClientID, forPeer)) {
			info.ConsumerID = openwire.ConsumerID{ConnectionID: openwire.ConnectionID("OFFLINE-" + own.ID()), SessionID: 1, Value: int64(i)}
			if !listener.Connection().MaySeeSelectors(info.Destination) {
				info.Selector = ""
			}
			list.SubscriptionInfos = append(list.SubscriptionInfos, info)
		}
	}
	if len(list.SubscriptionInfos) > maxListed {
		n.opts.Logger.WithField("peer", w.Peer.BrokerName).Warn("there are too many durable subscriptions to list for a bridge")
		return
	}
	w.Conn.Send(list)
}

// maxListed is the most that an OpenWire array holds.
const maxListed = 1<<15 - 1

func isRelayed(info *openwire.ConsumerInfo) bool {
	return strings.HasPrefix(info.SubscriptionName, durablePrefix)
}

// syncDurables adds the subscriptions that the peer lists, and then deletes the
// inherited ones that none of those accounts for.
func (b *bridge) syncDurables(listed []*openwire.ConsumerInfo) {
	s := b.settings
	if !s.syncsDurables(b.wire) {
		return
	}
	b.n.mu.Lock()
	defer b.n.mu.Unlock()
	forUs := s.token + b.broker.Name() + s.token + "inbound" + s.token
	for _, info := range listed {
		if info == nil || info.SubscriptionName == "" {
			continue
		}
		if b.members[member{clientID: info.ClientID, subscription: info.SubscriptionName}] != nil {
			continue
		}
		// The list does not say how far away another bridge's subscribers are, so its
		// subscription may keep an existing one here alive, but creates none.
		keepsExisting := s.consumerTTL != 1 && b.durables[info.Destination] != nil && !strings.Contains(info.ClientID, forUs)
		if !isRelayed(info) || keepsExisting {
			b.addConsumer(info)
		}
	}
	for m := range b.members {
		d := m.destination
		if m.kind != inherited || !s.watchesConsumersOf(d) {
			continue
		}
		// Classic lists only what is on the bridge's include list.
		wouldBeListed := b.peerIsAmqd() || s.included.cover(d)
		if wouldBeListed && !s.forcedDurable.cover(d) {
			b.removeMember(m)
		}
	}
}
