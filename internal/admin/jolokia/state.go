package jolokia

import (
	"slices"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// state is what the requests of one session share, until one of them changes something.
// Each part is fetched when it is first needed.
type state struct {
	destinations func() []broker.DestinationStats
	connections  func() map[string]broker.ConnectionView // by id
	producers    func() []broker.ProducerView
	subscribers  func() []subscriber
	listeners    func() map[string]string // names by URL
	limits       func() broker.Usage

	subscribersByName       func() map[openwire.Destination][]subscriber // patterns and lists are under the zero name
	subscribersByConnection func() map[string][]subscriber
	producersByConnection   func() map[string][]broker.ProducerView
}

func (s *session) forgetState() {
	s.state = state{
		destinations: sync.OnceValue(s.Stats),
		producers:    sync.OnceValue(s.Producers),
		subscribers:  sync.OnceValue(s.subscribers),
		limits: sync.OnceValue(func() broker.Usage {
			_, limits := s.Broker.Gauges()
			return limits
		}),
		connections: sync.OnceValue(func() map[string]broker.ConnectionView {
			byID := map[string]broker.ConnectionView{}
			for _, c := range s.Connections() {
				byID[c.ID] = c
			}
			return byID
		}),
		listeners: sync.OnceValue(func() map[string]string {
			byURL := map[string]string{}
			for name, url := range s.Listeners() {
				byURL[url] = name
			}
			return byURL
		}),
	}
	s.state.subscribersByName = groupedBy(s.state.subscribers, func(c subscriber) openwire.Destination {
		if name := c.Info.Destination; !name.IsWildcard() && !name.IsComposite() {
			return name
		}
		return openwire.Destination{}
	})
	s.state.subscribersByConnection = groupedBy(s.state.subscribers, func(c subscriber) string { return c.ConnectionID })
	s.state.producersByConnection = groupedBy(s.state.producers, func(p broker.ProducerView) string { return p.ConnectionID })
}

func groupedBy[K comparable, T any](list func() []T, keyOf func(T) K) func() map[K][]T {
	return sync.OnceValue(func() map[K][]T {
		groups := map[K][]T{}
		for _, item := range list() {
			groups[keyOf(item)] = append(groups[keyOf(item)], item)
		}
		return groups
	})
}

func (s *session) subscribersOf(name openwire.Destination) []subscriber {
	byName := s.state.subscribersByName()
	found := slices.Clone(byName[name])
	for _, c := range byName[openwire.Destination{}] {
		if service.ConsumesFrom(c.Info, name) {
			found = append(found, c)
		}
	}
	return found
}

// find returns the MBeans that a name or a pattern matches. It asks the broker
// only for the kinds that could.
func (s *session) find(pattern name) []bean {
	beans := []bean{s.brokerBean(), s.healthBean(), s.schedulerBean()}
	_, ofClient := pattern.value("endpoint")
	for _, kind := range []struct {
		possible bool
		beans    func() []bean
	}{
		{pattern.allows("destinationName") && !ofClient, func() []bean { return s.destinationBeans(pattern) }},
		{pattern.allows("consumerId"), s.consumerBeans},
		{pattern.allows("producerId"), s.producerBeans},
		{pattern.allowsValue("connector", clientConnectors), s.connectorBeans},
		{pattern.allows("connectionName"), s.connectionBeans},
		{pattern.allows("networkConnectorName"), s.networkBeans},
		{pattern.allows("instanceName"), s.storeBeans},
		{pattern.allows("xid"), s.branchBeans},
	} {
		if kind.possible {
			beans = append(beans, kind.beans()...)
		}
	}
	return slices.DeleteFunc(beans, func(b bean) bool { return !pattern.matches(b.name) })
}
