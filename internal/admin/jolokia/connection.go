package jolokia

import (
	"math"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/config"
)

const clientConnectors = "clientConnectors"

func (s *session) connectorName(listener string) name {
	return s.brokerName().with("connector", clientConnectors, "connectorName", encode(listener))
}

// connectorBeans has one for each listener of messaging clients.
func (s *session) connectorBeans() (beans []bean) {
	urls := map[string]string{}
	for url, listener := range s.state.listeners() {
		urls[listener] = url
	}
	for _, e := range config.Endpoints(s.Settings()) {
		url, bound := urls[e.Name]
		if !bound || e.Protocol == config.ProtocolHTTP {
			continue
		}
		beans = append(beans, bean{
			name: s.connectorName(e.Name), class: "ConnectorView",
			attributes: func() attributes { return s.connectorAttributes(e, url) },
			operations: func() operations {
				return operations{"int connectionCount()": func(arguments) (any, error) { return s.connectionCount(url), nil }}
			},
		})
	}
	return beans
}

func (s *session) connectionCount(listenerURL string) (n int) {
	for _, c := range s.state.connections() {
		if c.Listener == listenerURL {
			n++
		}
	}
	return n
}

func (s *session) connectorAttributes(e config.Endpoint, url string) attributes {
	scheme, _, _ := strings.Cut(url, "://")
	perConnection := s.Limits().ConsumersPerConnection
	if perConnection == 0 {
		perConnection = math.MaxInt32
	}
	return attributes{
		"Name":                       e.Name,
		"BrokerName":                 s.Broker.Name(),
		"URI":                        scheme + "://" + e.Address,
		"ConnectURI":                 url,
		"PublishableConnectURI":      url,
		"Started":                    true, // or it would have no MBean
		"StatisticsEnabled":          true,
		"ConnectionCount":            lazily(func() int { return s.connectionCount(url) }),
		"MaxConnectionExceededCount": s.Refused(e.Name),

		"AllowLinkStealingEnabled":             e.LinkStealing,
		"UpdateClusterClients":                 e.ClusterClients.Update,
		"UpdateClusterClientsOnRemove":         e.ClusterClients.UpdateOnRemove,
		"RebalanceClusterClients":              e.ClusterClients.Rebalance,
		"UpdateClusterFilter":                  orNull(strings.Join(e.ClusterClients.Filter, ",")),
		"MaximumConsumersAllowedPerConnection": perConnection,
		"MaximumProducersAllowedPerConnection": perConnection,
	}
}

// connectionName reports false for the broker's own end of a bridge, which came in by no listener.
func (s *session) connectionName(c broker.ConnectionView, viewType, value string) (_ name, ok bool) {
	listener, ok := s.state.listeners()[c.Listener]
	return s.connectorName(listener).with("connectionViewType", viewType, "connectionName", encode(value)), ok
}

func (s *session) connectionReference(id string) reference {
	c := s.state.connections()[id]
	if n, ok := s.connectionName(c, "clientId", c.ClientID); ok {
		return n.reference()
	}
	return nil
}

func (s *session) userName(connectionID string) costly {
	return lazily(func() *string { return orNull(s.state.connections()[connectionID].User) })
}

// connectionBeans has two for each connection: by its client id, and by its address.
func (s *session) connectionBeans() (beans []bean) {
	for _, c := range s.state.connections() {
		for viewType, value := range map[string]string{"clientId": c.ClientID, "remoteAddress": c.Address} {
			n, ok := s.connectionName(c, viewType, value)
			if !ok {
				continue
			}
			beans = append(beans, bean{
				name: n, class: "ConnectionView",
				attributes: func() attributes { return s.connectionAttributes(c) },
				operations: func() operations {
					return operations{"void stop()": func(arguments) (any, error) { return nil, s.Disconnect(s.ctx, c.ID) }}
				},
			})
		}
	}
	return beans
}

func (s *session) connectionAttributes(c broker.ConnectionView) attributes {
	var oldest *int64
	if !c.OldestTransaction.IsZero() {
		oldest = new(time.Since(c.OldestTransaction).Milliseconds())
	}
	return attributes{
		"ClientId":                c.ClientID,
		"ConnectionId":            c.ID,
		"UserName":                orNull(c.User),
		"RemoteAddress":           c.Address,
		"ConnectedTimestamp":      c.Since.UnixMilli(),
		"NetworkConnection":       c.Bridge,
		"FaultTolerantConnection": c.Info.FaultTolerant,
		"Manageable":              c.Info.Manageable,

		"Connected":                       !c.Closing,
		"Active":                          !c.Closing,
		"Slow":                            c.SocketFull,
		"Blocked":                         c.HeldSends > 0,
		"DispatchQueueSize":               c.Unwritten,
		"ActiveTransactionCount":          c.Transactions,
		"OldestActiveTransactionDuration": oldest,

		"Consumers": lazily(func() references { return referencesTo(s.state.subscribersByConnection()[c.ID], s.consumerName, nil) }),
		"Producers": lazily(func() references { return referencesTo(s.state.producersByConnection()[c.ID], s.producerName, nil) }),
	}
}
