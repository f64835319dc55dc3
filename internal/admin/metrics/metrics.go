// Package metrics serves Prometheus's text format.
//
// Names that start with activemq_ are those that the JMX exporter's example
// rules give Classic, so that dashboards and alerts keep working. Those with
// amqd_ are for what Classic lacks.
package metrics

import (
	"bufio"
	"context"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// New returns the handler of /metrics, which answers with or without an active broker.
func New(node *service.Node) http.Handler {
	process := sync.OnceValue(func() *prometheus.Registry {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return registry
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		var out io.Writer = w
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // fails only for a bad level
			defer compressed.Close()
			out = compressed
		}
		e := exposition{bufio.NewWriterSize(out, 64<<10)}
		defer e.Flush()
		e.node(r.Context(), node)
		families, _ := process().Gather() // what could not be read is left out
		for _, family := range families {
			_, _ = expfmt.MetricFamilyToText(e, family) // the client has gone
		}
	})
}

func (e exposition) node(ctx context.Context, node *service.Node) {
	inst, _ := node.Active()
	e.family("amqd_build_info", gauge, "The broker's name and version")
	e.sample("amqd_build_info", labels("broker", node.Name, "version", node.Version), 1)
	e.single("amqd_active", gauge, "1 while this node serves clients", oneIf(inst != nil))
	if node.Replication != nil {
		e.replication(node.Replication())
	}
	if node.Certificates != nil {
		e.certificates(node.Certificates())
	}
	if inst == nil {
		return
	}
	stats := inst.Stats()
	e.totals(inst.Totals(stats))
	e.destinations(inst, stats, openwire.KindQueue, "queue")
	e.destinations(inst, stats, openwire.KindTopic, "topic")
	e.subscriptions(inst)
	backlogs, _ := inst.Backlogs(ctx) // a broker that is stopping has none
	e.backlogs(backlogs)
	counts := inst.TroubleCounts()
	e.slow(inst.Broker.SlowEpisodes(), counts)
	e.troubleCounts(counts)
	e.bridges(inst.Network())
}

func (e exposition) totals(t *service.Totals) {
	e.single("activemq_connections", gauge, "Open connections", float64(t.Connections))
	e.single("activemq_enqueue_total", counter, "Messages that have arrived", float64(t.Enqueued))
	e.single("activemq_dequeue_total", counter, "Messages that have left", float64(t.Dequeued))
	// The exporter calls these counters, which they are not.
	e.single("activemq_message_total", untyped, "Messages in queues", float64(t.Messages))
	e.single("activemq_consumer_total", untyped, "Consumers", float64(t.Consumers))
	e.single("activemq_producer_total", untyped, "Producers", float64(t.Producers))
	for _, u := range []struct {
		name, classic string
		service.Usage
	}{{"memory", "memory", t.Memory}, {"store", "store", t.Store}, {"spill", "temp", t.Spill}} {
		e.single("activemq_"+u.classic+"_usage_ratio", gauge, "Share of the "+u.name+" limit that is used", u.Ratio())
		e.single("amqd_"+u.name+"_bytes", gauge, "Bytes of messages that count against the "+u.name+" limit", float64(u.Bytes))
		e.single("amqd_"+u.name+"_limit_bytes", gauge, "The "+u.name+" limit", float64(u.Limit))
	}
	if t.DiskBytes > 0 {
		e.single("amqd_disk_bytes", gauge, "Bytes of the store's files", float64(t.DiskBytes))
		e.single("amqd_disk_free_bytes", gauge, "Free bytes on the store's disk", float64(t.DiskFreeBytes))
	}
	e.single("amqd_problems", gauge, "Conditions that keep the whole broker from taking messages, and damage to its files",
		float64(len(t.Problems)))
	e.single("amqd_damaged_messages",
		gauge, "Messages that are set aside because they cannot be read from disk", float64(t.Damaged))
	e.single("amqd_slow_consumers", gauge, "Consumers that are slow now", float64(t.SlowConsumers))
	e.single("amqd_held_sends", gauge, "Sends that wait for space", float64(t.HeldSends))
	e.single("amqd_dead_letters", gauge, "Messages in dead-letter queues", float64(t.DeadLetters))
	e.single("amqd_prepared_branches", gauge, "XA branches that wait for their second phase", float64(t.Branches))
	e.single("amqd_scheduled_jobs", gauge, "Scheduled messages", float64(t.Jobs))
}

// destinations leaves out the temporary ones, whose names would each make new series.
func (e exposition) destinations(inst *service.Instance, stats []broker.DestinationStats, kind openwire.DestinationKind, noun string) {
	var rows []row[broker.DestinationStats]
	for i := range stats {
		if name := stats[i].Destination; name.Kind == kind {
			rows = append(rows, row[broker.DestinationStats]{labels("destination", name.Name), &stats[i]})
		}
	}
	for _, m := range service.Measures() {
		column(e, "activemq_"+noun+snakeCase(m.Attribute), untyped, m.Help, rows, m.Of)
	}
	if kind == openwire.KindQueue {
		column(e, "amqd_queue_paused", gauge, "1 while dispatch is paused", rows, func(s *broker.DestinationStats) float64 {
			return oneIf(s.Paused)
		})
		column(e, "amqd_queue_deferred_acks", gauge, "Messages in flight that a consumer with optimizeAcknowledge may have handled",
			rows, func(s *broker.DestinationStats) float64 { return float64(s.DeferredAcks) })
		column(e, "amqd_queue_takes_dead_letters", gauge, "1 for a dead-letter queue", rows, func(s *broker.DestinationStats) float64 {
			return oneIf(inst.TakesDeadLetters(s.Destination))
		})
		return
	}
	column(e, "amqd_topic_backlog", gauge, "Messages that subscriptions hold", rows, func(s *broker.DestinationStats) float64 {
		return float64(s.Size)
	})
	column(e, "amqd_topic_discarded_total", counter, "Messages dropped for slow subscribers", rows, func(s *broker.DestinationStats) float64 {
		return float64(s.Discarded)
	})
}

func (e exposition) subscriptions(inst *service.Instance) {
	rows := rowsOf(inst.Subscriptions(context.Background()), func(s *broker.SubscriptionView) string {
		return subscriptionLabels(s.ClientID, s.Name, s.Topic)
	})
	column(e, "amqd_subscription_pending", gauge, "Messages that wait for a durable subscription", rows, func(s *broker.SubscriptionView) float64 {
		return float64(s.Pending)
	})
	column(e, "amqd_subscription_active", gauge, "1 while it has a consumer", rows, func(s *broker.SubscriptionView) float64 {
		return oneIf(s.Active)
	})
}

func (e exposition) bridges(bridges []service.Bridge) {
	rows := rowsOf(bridges, func(b *service.Bridge) string {
		if b.URL == "" { // a peer that dialled and has gone, of which one connector may have several
			return labels("bridge", b.Name, "peer", b.RemoteName)
		}
		return labels("bridge", b.Name, "url", b.URL)
	})
	column(e, "amqd_bridge_connected", gauge, "1 while the bridge is up", rows, func(b *service.Bridge) float64 {
		return oneIf(b.Connected)
	})
	column(e, "amqd_bridge_forwarded_total", counter, "Messages sent to the other broker", rows, func(b *service.Bridge) float64 {
		return float64(b.Forwarded)
	})
	column(e, "amqd_bridge_received_total", counter, "Messages taken from the other broker", rows, func(b *service.Bridge) float64 {
		return float64(b.Received)
	})
}

func (e exposition) replication(r service.Replication) {
	e.family("amqd_replication_role", gauge, "This node's role")
	e.sample("amqd_replication_role", labels("node", r.ID, "role", r.Role), 1)
	e.single("amqd_replication_has_leader", gauge, "1 while a leader is known", oneIf(r.Leader != ""))
	e.single("amqd_replication_term", gauge, "The election term", float64(r.Term))
	e.single("amqd_replication_lag_entries", gauge, "Log entries that this node is behind", float64(r.Lag))
	rows := rowsOf(r.Peers, func(p *service.Peer) string { return labels("peer", p.ID) })
	column(e, "amqd_replication_peer_reachable", gauge, "1 while the peer answers", rows, func(p *service.Peer) float64 {
		return oneIf(p.Reachable)
	})
	const peerLag = "amqd_replication_peer_lag_entries"
	if len(rows) > 0 {
		e.family(peerLag, gauge, "Log entries that the peer is behind; NaN while it is unreachable")
	}
	for _, r := range rows {
		lag := math.NaN()
		if r.item.Lag != nil {
			lag = float64(*r.item.Lag)
		}
		e.sample(peerLag, r.labels, lag)
	}
}
