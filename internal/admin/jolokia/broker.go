package jolokia

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

func (s *session) brokerName() name {
	return name{domain: domain}.with("type", "Broker", "brokerName", encode(s.Broker.Name()))
}

func (s *session) brokerBean() bean {
	return bean{name: s.brokerName(), class: "BrokerView", attributes: s.brokerAttributes, operations: s.brokerOperations}
}

func (s *session) brokerAttributes() attributes {
	t, counters := s.Totals(s.state.destinations()), s.Broker.Totals()
	uptime := time.Since(s.node.Started)
	connectors := map[string]any{}
	for url, name := range s.state.listeners() {
		connectors[name] = url
	}
	a := attributes{
		"BrokerName":          s.Broker.Name(),
		"BrokerId":            t.ID,
		"BrokerVersion":       s.node.Version,
		"Uptime":              uptime.Round(time.Second).String(),
		"UptimeMillis":        uptime.Milliseconds(),
		"Persistent":          s.Store != nil,
		"Slave":               false, // only an active broker has MBeans
		"StatisticsEnabled":   true,
		"DataDirectory":       s.DataDir,
		"TransportConnectors": connectors,
		"JMSJobScheduler":     s.schedulerBean().name.reference(),

		"CurrentConnectionsCount": t.Connections,
		"TotalConnectionsCount":   s.ConnectionsEver(),
		"TotalConsumerCount":      int64(t.Consumers),
		"TotalProducerCount":      int64(t.Producers),
		"TotalMessageCount":       t.Messages,
		"TotalEnqueueCount":       t.Enqueued,
		"TotalDequeueCount":       t.Dequeued,
		"AverageMessageSize":      counters.EnqueuedBytes / max(counters.Enqueued, 1),
		"MinMessageSize":          counters.LeastBytes,
		"MaxMessageSize":          counters.MostBytes,

		"MemoryLimit": t.Memory.Limit, "MemoryPercentUsage": t.Memory.Percent(),
		"StoreLimit": t.Store.Limit, "StorePercentUsage": t.Store.Percent(),
		"TempLimit": t.Spill.Limit, "TempPercentUsage": t.Spill.Percent(),
		"JobSchedulerStoreLimit": t.Store.Limit, // jobs are kept in the one store
		"JobSchedulerStorePercentUsage": lazily(func() int {
			return service.Usage{Bytes: s.jobBytes(), Limit: t.Store.Limit}.Percent()
		}),
		"MaxUncommittedCount":              s.Limits().TransactionSends,
		"TotalMaxUncommittedExceededCount": counters.OversizedTransactions,
	}
	s.addCounts(a)
	s.addLists(a)
	return a
}

// addCounts leaves out advisory topics, as the totals do.
func (s *session) addCounts(a attributes) {
	counts := map[openwire.DestinationKind]int{}
	for _, d := range s.state.destinations() {
		if !openwire.IsAdvisory(d.Destination) {
			counts[d.Destination.Kind]++
		}
	}
	maps.Copy(a, attributes{
		"TotalQueuesCount": counts[openwire.KindQueue], "TotalManagedQueuesCount": counts[openwire.KindQueue],
		"TotalTopicsCount": counts[openwire.KindTopic], "TotalManagedTopicsCount": counts[openwire.KindTopic],
		"TotalTemporaryQueuesCount": counts[openwire.KindTempQueue], "TotalTemporaryTopicsCount": counts[openwire.KindTempTopic],
	})
}

// addLists adds the attributes that name the destinations, consumers and producers.
func (s *session) addLists(a attributes) {
	subscribers := func(chosen func(subscriber) bool) costly {
		return lazily(func() references { return referencesTo(s.state.subscribers(), s.consumerName, chosen) })
	}
	producers := func(chosen func(openwire.Destination) bool) costly {
		return lazily(func() references {
			return referencesTo(s.state.producers(), s.producerName, func(p broker.ProducerView) bool { return chosen(p.Info.Destination) })
		})
	}
	for word, kind := range map[string]openwire.DestinationKind{
		"Queue": openwire.KindQueue, "TemporaryQueue": openwire.KindTempQueue,
		"Topic": openwire.KindTopic, "TemporaryTopic": openwire.KindTempTopic,
	} {
		a[word+"s"] = lazily(func() references {
			return referencesTo(s.state.destinations(),
				func(d broker.DestinationStats) name { return s.destinationName(d.Destination) },
				func(d broker.DestinationStats) bool { return d.Destination.Kind == kind })
		})
		a[word+"Subscribers"] = subscribers(func(c subscriber) bool { return c.Info.Destination.Kind == kind && c.durable == nil })
		a[word+"Producers"] = producers(func(to openwire.Destination) bool { return !to.IsZero() && to.Kind == kind })
	}
	a["DurableTopicSubscribers"] = subscribers(func(c subscriber) bool { return c.durable != nil && c.active })
	a["InactiveDurableTopicSubscribers"] = subscribers(func(c subscriber) bool { return !c.active })
	a["DynamicDestinationProducers"] = producers(openwire.Destination.IsZero)
}

func (s *session) brokerOperations() operations {
	return operations{
		"void addQueue(String name)":    func(a arguments) (any, error) { return nil, s.Create(s.ctx, openwire.Queue(a.text(0))) },
		"void addTopic(String name)":    func(a arguments) (any, error) { return nil, s.Create(s.ctx, openwire.Topic(a.text(0))) },
		"void removeQueue(String name)": func(a arguments) (any, error) { return nil, s.remove(openwire.Queue(a.text(0))) },
		"void removeTopic(String name)": func(a arguments) (any, error) { return nil, s.remove(openwire.Topic(a.text(0))) },
		"void resetStatistics()":        func(arguments) (any, error) { return nil, s.ResetCounters(s.ctx, openwire.Destination{}) },

		"CompositeData[] browseQueue(String name)": func(a arguments) (any, error) {
			return s.queueSource(openwire.Queue(a.text(0))).browse(nil)
		},
		"String queryQueues(String filter, int page, int pageSize)": func(a arguments) (any, error) {
			return s.queryDestinations(openwire.KindQueue, a)
		},
		"String queryTopics(String filter, int page, int pageSize)": func(a arguments) (any, error) {
			return s.queryDestinations(openwire.KindTopic, a)
		},
		"String getTransportConnectorByType(String scheme)": s.connectorByScheme,

		"ObjectName createDurableSubscriber(String clientId, String name, String topic, String selector)": s.subscribe,
		"void destroyDurableSubscriber(String clientId, String name)": func(a arguments) (any, error) {
			return nil, s.Unsubscribe(s.ctx, a.text(0), a.text(1))
		},
	}
}

// remove succeeds for what is not there, as scripts expect of Classic, unless Classic would have removed others.
func (s *session) remove(name openwire.Destination) error {
	if err := s.Delete(s.ctx, name); !errors.Is(err, broker.ErrNotFound) || name.IsWildcard() || name.IsComposite() {
		return err
	}
	return nil
}

func (s *session) connectorByScheme(a arguments) (any, error) {
	for _, url := range slices.Sorted(maps.Keys(s.state.listeners())) {
		if strings.HasPrefix(url, strings.ToLower(a.text(0))+"://") {
			return url, nil
		}
	}
	return nil, nil
}

func (s *session) subscribe(a arguments) (any, error) {
	info := &openwire.ConsumerInfo{
		ClientID: a.text(0), SubscriptionName: a.text(1), Destination: openwire.Topic(a.text(2)), Selector: a.text(3),
	}
	if err := info.Destination.Validate(); err != nil {
		return nil, badRequest("%v", err)
	}
	created := subscriber{ConsumerView: broker.ConsumerView{ClientID: info.ClientID, Subscription: info.SubscriptionName, Info: info}}
	return s.consumerName(created).reference(), s.Subscribe(s.ctx, info)
}
