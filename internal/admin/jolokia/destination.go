package jolokia

import (
	"maps"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

func (s *session) destinationName(d openwire.Destination) name {
	return s.brokerName().with("destinationType", d.Kind.String(), "destinationName", encode(d.Name))
}

// candidates returns the destinations that may match. A request for one by name does not list them all.
func (s *session) candidates(pattern name) []broker.DestinationStats {
	kind, _ := pattern.value("destinationType")
	named, _ := pattern.value("destinationName")
	for _, d := range []openwire.Destination{openwire.Queue(named), openwire.Topic(named)} {
		if d.Kind.String() == kind && !strings.ContainsAny(named, "*?") {
			if stats, err := s.Stat(d); err == nil {
				return []broker.DestinationStats{stats}
			}
		}
	}
	return s.state.destinations()
}

// namesakes returns the destinations that may share an MBean's name, as a:b and a_b do.
func (s *session) namesakes(n name) (names []string) {
	kind, _ := n.value("destinationType")
	named, _ := n.value("destinationName")
	if _, ofClient := n.value("endpoint"); ofClient || !strings.ContainsAny(named, "_&") { // encode gives one of those
		return nil
	}
	for _, d := range s.state.destinations() {
		if d.Destination.Kind.String() == kind && encode(d.Destination.Name) == named {
			names = append(names, d.Destination.Name)
		}
	}
	return names
}

func (s *session) destinationBeans(pattern name) (beans []bean) {
	all := s.candidates(pattern)
	for i := range all {
		d := &all[i]
		class := "TopicView"
		if d.Destination.IsQueue() {
			class = "QueueView"
		}
		beans = append(beans, bean{
			name: s.destinationName(d.Destination), class: class,
			attributes: func() attributes { return s.destinationAttributes(d) },
			operations: func() operations { return s.destinationOperations(d) },
		})
	}
	return beans
}

var (
	measures      = service.Measures()
	defaultPolicy = policy.Default()
)

func (s *session) destinationAttributes(d *broker.DestinationStats) attributes {
	p, limits := d.Policy, s.state.limits()
	if p == nil { // an advisory topic, which is only counted
		p = &defaultPolicy
	}
	const room = 48 // for those below, so that a scrape of thousands does not grow each map
	a := make(attributes, room)
	for _, m := range measures {
		switch value := m.Of(d); m.Attribute {
		case "AverageEnqueueTime":
			a[m.Attribute] = value
		case "MemoryPercentUsage":
			a[m.Attribute] = int(value)
		default:
			a[m.Attribute] = int64(value)
		}
	}
	a["Name"] = d.Destination.Name
	a["DLQ"] = s.TakesDeadLetters(d.Destination)
	a["Subscriptions"] = lazily(func() references { return referencesTo(s.subscribersOf(d.Destination), s.consumerName, nil) })

	a["MinMessageSize"], a["MaxMessageSize"] = d.LeastBytes, d.MostBytes
	a["MessagesCachedCount"] = d.Cached
	a["ForwardCount"], a["NetworkDequeues"], a["NetworkEnqueues"] = d.Forwarded, d.Forwarded, d.Received
	a["BlockedSends"] = d.BlockedSends
	a["TotalBlockedTime"] = d.TotalBlocked.Milliseconds()
	a["AverageBlockedTime"] = float64(d.TotalBlocked.Milliseconds()) / float64(max(d.EndedBlocks, 1))
	a["MaxUncommittedExceededCount"] = d.OversizedTransactions

	a["MemoryLimit"] = d.MemoryLimit
	a["MemoryUsagePortion"] = float32(service.Usage{Bytes: d.MemoryLimit, Limit: limits.Memory}.Ratio())
	a["TempUsageLimit"] = limits.Spill
	a["TempUsagePercentUsage"] = service.Usage{Bytes: d.SpillBytes, Limit: limits.Spill}.Percent()

	a["ProducerFlowControl"] = p.FlowControl
	a["PrioritizedMessages"] = p.Prioritized
	a["AlwaysRetroactive"] = p.AlwaysRetroactive
	a["EnableAudit"] = p.DetectDuplicates
	a["MaxBrowsePageSize"] = browseCount
	a["AdvancedNetworkStatisticsEnabled"] = true
	if d.Destination.IsQueue() {
		s.addQueueAttributes(a, d)
	}
	return a
}

func (s *session) destinationOperations(d *broker.DestinationStats) operations {
	name := d.Destination
	from := s.topicSource(name)
	if name.IsQueue() {
		from = s.queueSource(name)
	}
	ops := operations{
		"void resetStatistics()":                     func(arguments) (any, error) { return nil, s.ResetCounters(s.ctx, name) },
		"CompositeData[] browse()":                   from.browse,
		"CompositeData[] browse(String selector)":    from.browse,
		"TabularData browseAsTable()":                from.browseAsTable,
		"TabularData browseAsTable(String selector)": from.browseAsTable,
	}
	maps.Copy(ops, s.sendOperations(name))
	if name.IsQueue() {
		maps.Copy(ops, s.queueOperations(name))
		maps.Copy(ops, cursorOf(d).operations())
	}
	return ops
}
