package metrics

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

// namedClients bounds, for one destination, the series that name a slow client.
const namedClients = 10

// troubleCounts gives a destination a series only once it has had that trouble.
func (e exposition) troubleCounts(counts trouble.Counts) {
	e.series("amqd_destination_slow_episodes_total", counter, "Times that a consumer has become slow", countsOf(counts, trouble.SlowConsumer))
	e.series("amqd_destination_dead_letters_total", counter, "Messages that have left as dead letters", countsOf(counts, trouble.DeadLettered))
	e.series("amqd_destination_full_total", counter, "Times that a producer has found no space", countsOf(counts, trouble.Full))
}

func countsOf(counts trouble.Counts, kind trouble.Kind) map[string]float64 {
	values := map[string]float64{}
	for name, byCause := range counts {
		for cause, n := range byCause {
			if cause.Kind == kind {
				values[troubleLabels(name, cause.Reason)] = float64(n)
			}
		}
	}
	return values
}

// slow describes the open episodes, which come oldest first. A destination that has had one keeps its series, at zero.
func (e exposition) slow(open []broker.SlowEpisode, counts trouble.Counts) {
	now, clients := map[string]float64{}, map[string]float64{}
	for series := range countsOf(counts, trouble.SlowConsumer) {
		now[series] = 0
	}
	named := map[openwire.Destination]int{}
	for _, episode := range open {
		name := episode.Destination
		if name.IsTemporary() {
			continue
		}
		now[troubleLabels(name, string(episode.Rule))]++
		series := troubleLabels(name, string(episode.Rule), "client_id", trouble.Shorten(episode.Application))
		if _, listed := clients[series]; !listed && named[name] < namedClients {
			named[name]++
			clients[series] = float64(episode.Began.Unix())
		}
	}
	e.series("amqd_destination_slow_consumers", gauge, "Consumers that are slow now", now)
	e.series("amqd_slow_client_since_timestamp_seconds", gauge, "When a client that is slow now became so", clients)
}

func troubleLabels(name openwire.Destination, reason string, more ...string) string {
	kind := "queue"
	if name.IsTopic() {
		kind = "topic"
	}
	return labels(append([]string{"destination", name.Name, "type", kind, "reason", reason}, more...)...)
}
