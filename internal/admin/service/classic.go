package service

import (
	"time"

	"github.com/amqd/amqd/broker"
)

// A Measure is a number that Classic's destination MBeans have, and that
// Jolokia and the metrics both serve.
type Measure struct {
	Attribute string
	Help      string
	Of        func(*broker.DestinationStats) float64
}

type stats = broker.DestinationStats

// Measures returns them all.
func Measures() []Measure {
	millis := func(d time.Duration) float64 { return float64(d.Milliseconds()) }
	return []Measure{
		{
			"QueueSize", "Messages waiting or in flight; always 0 for a topic",
			func(s *stats) float64 { return float64(QueueSize(s)) },
		},
		{"InFlightCount", "Messages dispatched and not yet acknowledged", func(s *stats) float64 { return float64(s.InFlight) }},
		{"ConsumerCount", "Consumers", func(s *stats) float64 { return float64(s.Consumers) }},
		{"ProducerCount", "Producers", func(s *stats) float64 { return float64(s.Producers) }},
		{"EnqueueCount", "Messages that have arrived", func(s *stats) float64 { return float64(s.Enqueued) }},
		{"DispatchCount", "Messages sent to consumers", func(s *stats) float64 { return float64(s.Dispatched) }},
		{"DequeueCount", "Messages acknowledged, removed or expired", func(s *stats) float64 { return float64(DequeueCount(s)) }},
		{"ExpiredCount", "Messages that have expired", func(s *stats) float64 { return float64(s.Expired) }},
		{"MemoryUsageByteCount", "Bytes of messages in memory", func(s *stats) float64 { return float64(s.MemoryBytes) }},
		{
			"MemoryPercentUsage", "Memory used, in percent of the limit",
			func(s *stats) float64 { return float64(Usage{s.MemoryBytes, s.MemoryLimit}.Percent()) },
		},
		{"StoreMessageSize", "Bytes of messages in the store", func(s *stats) float64 { return float64(s.StoreBytes) }},
		{
			"AverageMessageSize", "Mean bytes of the messages that have arrived",
			func(s *stats) float64 { return float64(s.EnqueuedBytes / max(s.Enqueued, 1)) },
		},
		{
			"AverageEnqueueTime", "Mean milliseconds from arrival to acknowledgement",
			func(s *stats) float64 { return millis(s.TotalWait) / float64(max(s.Dequeued, 1)) },
		},
		{
			"MinEnqueueTime", "Least milliseconds from arrival to acknowledgement",
			func(s *stats) float64 { return millis(s.LeastWait) },
		},
		{
			"MaxEnqueueTime", "Most milliseconds from arrival to acknowledgement",
			func(s *stats) float64 { return millis(s.MostWait) },
		},
	}
}

// QueueSize is a destination's size as Classic counts it.
func QueueSize(s *broker.DestinationStats) int64 {
	if s.Destination.IsTopic() {
		return 0
	}
	return s.Size
}

// DequeueCount includes the expired, as Classic's does.
func DequeueCount(s *broker.DestinationStats) int64 { return s.Dequeued + s.Expired }

// Percent is Ratio as Classic rounds it.
func (u Usage) Percent() int { return int(100 * u.Ratio()) }
