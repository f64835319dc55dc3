package jolokia

import (
	"cmp"
	"strings"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/config"
)

func (s *session) networkConnectorName(connector string) name {
	return s.brokerName().with("connector", "networkConnectors", "networkConnectorName", encode(connector))
}

// networkBeans has one for each network connector, and one for each of its bridges that is up.
func (s *session) networkBeans() (beans []bean) {
	listed := map[string]bool{}
	for _, plan := range config.Bridges(s.Settings()) {
		listed[plan.Name] = true
		beans = append(beans, bean{
			name: s.networkConnectorName(plan.Name), class: "NetworkConnectorView",
			attributes: func() attributes { return networkConnectorAttributes(plan) },
		})
	}
	for _, b := range s.Network() {
		if !b.Connected && b.Unconfirmed == 0 { // as in Classic, a bridge that the peer had dialled goes with it
			continue
		}
		connector := s.networkConnectorName(b.Name)
		if !listed[b.Name] { // the other broker has its settings
			listed[b.Name] = true
			beans = append(beans, bean{
				name: connector, class: "DuplexNetworkConnectorView",
				attributes: func() attributes { return attributes{"Name": b.Name, "Duplex": b.Duplex} },
			})
		}
		if b.Connected { // checks take this MBean's presence to mean so
			beans = append(beans, bean{
				name: connector.with("networkBridge", encode(b.URL)), class: "NetworkBridgeView",
				attributes: func() attributes { return s.bridgeAttributes(b) },
			})
		}
	}
	return beans
}

func networkConnectorAttributes(p config.BridgePlan) attributes {
	var peers []string // without their options, which may hold a password
	for _, link := range p.Links {
		for _, peer := range link.Peers {
			peers = append(peers, peer.String())
		}
	}
	return attributes{
		"Name":           p.Name,
		"Uri":            "static:(" + strings.Join(peers, ",") + ")",
		"Duplex":         p.Duplex,
		"UserName":       orNull(p.User),
		"RemoteUserName": orNull(p.RemoteUser),

		"MessageTTL":           int(p.MessageTTL),
		"ConsumerTTL":          int(p.ConsumerTTL),
		"PrefetchSize":         p.Prefetch,
		"AdvisoryPrefetchSize": cmp.Or(p.AdvisoryPrefetch, p.Prefetch),

		"DynamicOnly":                         p.DynamicOnly,
		"BridgeTempDestinations":              *p.TempDestinations,
		"ConduitSubscriptions":                *p.Conduit,
		"DecreaseNetworkConsumerPriority":     *p.DecreasePriority,
		"DispatchAsync":                       *p.DispatchAsync,
		"SuppressDuplicateQueueSubscriptions": p.SuppressDuplicateQueues,
		"SuppressDuplicateTopicSubscriptions": *p.SuppressDuplicateTopics,
	}
}

func (s *session) bridgeAttributes(b service.Bridge) attributes {
	return attributes{
		"LocalBrokerName":  s.Broker.Name(),
		"RemoteAddress":    b.URL,
		"RemoteBrokerName": b.RemoteName,
		"RemoteBrokerId":   b.RemoteID,
		"CreatedByDuplex":  b.Inbound,
		"StartedTimestamp": b.Since.UnixMilli(),
		"EnqueueCounter":   b.Forwarded + int64(b.Unconfirmed),
		"DequeueCounter":   b.Forwarded,
		"ReceivedCounter":  b.Received,
	}
}
