package jolokia

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

func (s *session) producerName(p broker.ProducerView) name {
	n := s.brokerName().with("endpoint", "dynamicProducer")
	if to := p.Info.Destination; !to.IsZero() {
		n = s.destinationName(to).with("endpoint", "Producer")
	}
	return n.with("clientId", encode(p.ClientID), "producerId", encode(p.ID))
}

func (s *session) producerBeans() (beans []bean) {
	for _, p := range s.state.producers() {
		beans = append(beans, bean{
			name: s.producerName(p), class: "ProducerView",
			attributes: func() attributes { return s.producerAttributes(p) },
			operations: func() operations {
				reset := func(arguments) (any, error) { return nil, s.ResetProducer(s.ctx, p) }
				return operations{"void resetStatistics()": reset, "void resetFlowControlStats()": reset}
			},
		})
	}
	return beans
}

func (s *session) producerAttributes(p broker.ProducerView) attributes {
	to := p.Info.Destination
	if p.LastDestination != "" {
		to, _ = openwire.ParseDestination(p.LastDestination, openwire.KindQueue) // the broker has printed it
	}
	return attributes{
		"ClientId":           p.ClientID,
		"ConnectionId":       p.ConnectionID,
		"UserName":           s.userName(p.ConnectionID),
		"SessionId":          p.Info.ProducerID.SessionID,
		"ProducerId":         p.ID,
		"ProducerWindowSize": p.Info.WindowSize,
		"DispatchAsync":      p.Info.DispatchAsync,

		"DestinationName":      to.Name,
		"DestinationQueue":     to.IsQueue(),
		"DestinationTopic":     to.IsTopic(),
		"DestinationTemporary": to.IsTemporary(),

		"SentCount":         p.Sent,
		"ProducerBlocked":   p.Blocked,
		"TotalTimeBlocked":  p.BlockedMs,
		"PercentageBlocked": int(100 * p.BlockedSends / max(p.Sent, p.BlockedSends, 1)),
	}
}
