package jolokia

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

func (s *session) brokerName() name {
	return name{domain: domain}.with("type", "Broker", "brokerName", encode(s.Broker.Name()))
}

// find returns the MBeans that a name or a pattern matches. It asks the broker
// only for the kinds that could.
func (s *session) find(pattern name) []bean {
	beans := []bean{s.brokerBean(), s.healthBean(), s.schedulerBean()}
	if _, named := pattern.value("endpoint"); !named && pattern.allows("destinationName") {
		beans = append(beans, s.destinationBeans(pattern)...)
	}
	if pattern.allows("consumerId") {
		beans = append(beans, s.consumerBeans()...)
	}
	if pattern.allows("producerId") {
		beans = append(beans, s.producerBeans()...)
	}
	if pattern.allows("networkConnectorName") {
		beans = append(beans, s.bridgeBeans()...)
	}
	return slices.DeleteFunc(beans, func(b bean) bool { return !pattern.matches(b.name) })
}

func (s *session) brokerBean() bean {
	return bean{name: s.brokerName(), attributes: s.brokerAttributes, operations: s.brokerOperations}
}

func (s *session) brokerAttributes() map[string]any {
	stats := s.Stats()
	subscribers := sync.OnceValue(s.subscribers)
	t := s.Totals(stats)
	uptime := time.Since(s.node.Started)
	a := map[string]any{
		"BrokerName": s.Broker.Name(), "BrokerId": t.ID, "BrokerVersion": s.node.Version,
		"Uptime": uptime.Round(time.Second).String(), "UptimeMillis": uptime.Milliseconds(),
		"Persistent": s.Store != nil, "Slave": false, "StatisticsEnabled": true,
		"DataDirectory": s.DataDir, "TransportConnectors": s.Listeners,
		"CurrentConnectionsCount": t.Connections, "TotalConsumerCount": t.Consumers, "TotalProducerCount": t.Producers,
		"TotalMessageCount": t.Messages, "TotalEnqueueCount": t.Enqueued, "TotalDequeueCount": t.Dequeued,
		"TotalQueuesCount": t.Queues, "TotalTopicsCount": t.Topics,
		"MemoryLimit": t.Memory.Limit, "MemoryPercentUsage": t.Memory.Percent(),
		"StoreLimit": t.Store.Limit, "StorePercentUsage": t.Store.Percent(),
		"TempLimit": t.Spill.Limit, "TempPercentUsage": t.Spill.Percent(),
	}
	for attribute, kind := range map[string]openwire.DestinationKind{
		"Queues":          openwire.KindQueue,
		"Topics":          openwire.KindTopic,
		"TemporaryQueues": openwire.KindTempQueue,
		"TemporaryTopics": openwire.KindTempTopic,
	} {
		a[attribute] = func() any {
			return references(stats, func(d broker.DestinationStats) (name, bool) {
				return s.destinationName(d.Destination), d.Destination.Kind == kind
			})
		}
	}
	for attribute, chosen := range map[string]func(subscriber) bool{
		"QueueSubscribers": func(c subscriber) bool { return c.Info.Destination.Kind == openwire.KindQueue },
		"TopicSubscribers": func(c subscriber) bool {
			return c.Info.Destination.Kind == openwire.KindTopic && c.Subscription == ""
		},
		"DurableTopicSubscribers":         func(c subscriber) bool { return c.Subscription != "" && c.active },
		"InactiveDurableTopicSubscribers": func(c subscriber) bool { return !c.active },
	} {
		a[attribute] = func() any {
			return references(subscribers(), func(c subscriber) (name, bool) { return s.consumerName(c), chosen(c) })
		}
	}
	return a
}

func references[T any](items []T, nameOf func(T) (name, bool)) []any {
	list := []any{}
	for _, item := range items {
		if n, chosen := nameOf(item); chosen {
			list = append(list, n.reference())
		}
	}
	return list
}

func (s *session) brokerOperations() operations {
	return operations{
		"addQueue(String)":    func(a arguments) (any, error) { return nil, s.Create(s.ctx, openwire.Queue(a.text(0))) },
		"addTopic(String)":    func(a arguments) (any, error) { return nil, s.Create(s.ctx, openwire.Topic(a.text(0))) },
		"removeQueue(String)": func(a arguments) (any, error) { return nil, s.remove(openwire.Queue(a.text(0))) },
		"removeTopic(String)": func(a arguments) (any, error) { return nil, s.remove(openwire.Topic(a.text(0))) },
		"resetStatistics()":   func(arguments) (any, error) { return nil, s.ResetCounters(s.ctx, openwire.Destination{}) },
		"browseQueue(String)": func(a arguments) (any, error) { return s.browse(openwire.Queue(a.text(0)), "") },
		"destroyDurableSubscriber(String,String)": func(a arguments) (any, error) {
			return nil, s.Unsubscribe(s.ctx, a.text(0), a.text(1))
		},
	}
}

// remove succeeds for what is not there, as scripts expect of Classic.
func (s *session) remove(name openwire.Destination) error {
	if err := s.Delete(s.ctx, name); !errors.Is(err, broker.ErrNotFound) || name.IsWildcard() {
		return err
	}
	return nil
}

func (s *session) healthBean() bean {
	status := func() string {
		if problems := s.Problems(); len(problems) > 0 {
			return "Getting Worried {" + strings.Join(problems, ", ") + "}"
		}
		return "Good"
	}
	return bean{
		name:       s.brokerName().with("service", "Health"),
		attributes: func() map[string]any { return map[string]any{"CurrentStatus": status()} },
		operations: func() operations {
			return operations{"healthStatus()": func(arguments) (any, error) { return status(), nil }}
		},
	}
}

func (s *session) schedulerBean() bean {
	return bean{
		name:       s.brokerName().with("service", "JobScheduler", "name", "JMS"),
		attributes: func() map[string]any { return map[string]any{"ScheduledMessageCount": s.JobCount()} },
		operations: func() operations {
			return operations{"removeJob(String)": func(a arguments) (any, error) { return nil, s.DeleteJob(s.ctx, a.text(0)) }}
		},
	}
}

func (s *session) bridgeBeans() (beans []bean) {
	seen := map[string]bool{}
	for _, b := range s.Network() {
		connector := s.brokerName().with("connector", "networkConnectors", "networkConnectorName", encode(b.Name))
		if !seen[b.Name] {
			seen[b.Name] = true
			beans = append(beans, bean{
				name: connector, attributes: func() map[string]any { return map[string]any{"Name": b.Name, "Duplex": b.Duplex} },
			})
		}
		if b.Connected { // checks take this MBean's presence to mean so
			beans = append(beans, bean{
				name:       connector.with("networkBridge", encode(b.URL)),
				attributes: func() map[string]any { return bridgeAttributes(b) },
			})
		}
	}
	return beans
}

func bridgeAttributes(b service.Bridge) map[string]any {
	return map[string]any{
		"RemoteAddress": b.URL, "RemoteBrokerName": b.RemoteName, "RemoteBrokerId": b.RemoteID, "CreatedByDuplex": b.Inbound,
		"EnqueueCounter": b.Forwarded, "DequeueCounter": b.Forwarded, "ReceivedCounter": b.Received,
	}
}
