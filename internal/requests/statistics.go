package requests

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

const (
	statisticsPrefix      = "ActiveMQ.Statistics."
	statisticsDestination = statisticsPrefix + "Destination"
	statisticsBroker      = statisticsPrefix + "Broker"
)

// statistics answers as Classic's statistics plugin does.
type statistics struct {
	b        *broker.Broker
	describe func() map[string]string
}

func (s statistics) serve(r broker.Request) error {
	if r.Message.ReplyTo.IsZero() {
		return fmt.Errorf("%w: a request for statistics needs a JMSReplyTo", broker.ErrInvalidMessage)
	}
	var replies []map[string]any
	switch name := r.Message.Destination.Name; {
	case hasPrefixFold(name, statisticsDestination):
		replies = s.ofDestinations(r)
	case hasPrefixFold(name, statisticsBroker):
		replies = append(replies, s.ofBroker(r.From))
		if _, flagged := r.Message.Lookup(statisticsBroker + ".Reset"); flagged || hasPrefixFold(name, statisticsBroker+".Reset") {
			s.resetReadable(r.From)
			r.Audit(broker.AuditRecord{Action: "reset", Object: r.Message.Destination.String()})
		}
	case hasPrefixFold(name, statisticsPrefix+"Subscription"):
		replies = s.ofSubscriptions(r.From)
	default:
		return fmt.Errorf("%w: %s is no request for statistics; ask for Destination, Broker or Subscription",
			broker.ErrInvalidDestination, name)
	}
	for _, body := range replies {
		m := &openwire.Message{CorrelationID: r.Message.CorrelationID, Priority: 4, Timestamp: time.Now().UnixMilli()}
		if len(body) > 0 {
			body["brokerName"], body["brokerId"] = s.b.Name(), string(s.b.ID())
		}
		if err := m.SetMapBody(body); err != nil {
			return err
		}
		if err := r.Reply(m); err != nil {
			return err
		}
	}
	return nil
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// readable is Broker.Destinations, less those that the user may not read.
func (s statistics) readable(user *broker.Connection, name openwire.Destination) []broker.DestinationStats {
	return slices.DeleteFunc(s.b.Destinations(name), func(d broker.DestinationStats) bool { return !user.MayRead(d.Destination) })
}

// mayReadAll asks about each destination too, since a Guard need not know of wildcards.
func mayReadAll(user *broker.Connection, all []broker.DestinationStats) bool {
	hidden := slices.ContainsFunc(all, func(d broker.DestinationStats) bool { return !user.MayRead(d.Destination) })
	return !hidden && user.MayRead(openwire.Queue(">")) && user.MayRead(openwire.Topic(">"))
}

func (s statistics) ofDestinations(r broker.Request) (replies []map[string]any) {
	request := r.Message
	pattern := strings.TrimPrefix(request.Destination.Name[len(statisticsDestination):], ".")
	pattern, endWithNull := strings.CutSuffix(pattern, statisticsDestination+".List.End.With.Null")
	_, withFirst := request.Lookup(statisticsDestination + ".Include.First.Message.Timestamp")
	if pattern != "" {
		for _, d := range s.readable(r.From, openwire.Destination{Kind: request.Destination.Kind, Name: pattern}) {
			body := countersOf(d)
			body["destinationName"] = d.Destination.String()
			if withFirst && d.Destination.IsQueue() {
				s.addFirstTimestamp(body, d.Destination)
			}
			replies = append(replies, body)
		}
	}
	if _, flagged := request.Lookup(statisticsDestination + ".List.End.With.Null"); flagged || endWithNull {
		replies = append(replies, nil)
	}
	return replies
}

// addFirstTimestamp adds the arrival time of the message at the head of a queue, if there is one and it can be read.
func (s statistics) addFirstTimestamp(body map[string]any, queue openwire.Destination) {
	_ = s.b.Operator().Browse(context.Background(), queue, browser.Selection{}, 0, func(first broker.Found) bool {
		body["firstMessageTimestamp"] = first.Message.BrokerInTime
		return false
	})
}

func countersOf(s broker.DestinationStats) map[string]any {
	millis := func(d time.Duration) float64 { return float64(d.Milliseconds()) }
	return map[string]any{
		"size": s.Size, "inflightCount": s.InFlight, "messagesCached": s.Cached,
		"enqueueCount": s.Enqueued, "dequeueCount": s.Dequeued + s.Expired, "dispatchCount": s.Dispatched, "expiredCount": s.Expired,
		"consumerCount": int64(s.Consumers), "producerCount": int64(s.Producers),
		"memoryUsage": s.MemoryBytes, "memoryLimit": s.MemoryLimit, "memoryPercentUsage": percent(s.MemoryBytes, s.MemoryLimit),
		"averageMessageSize": s.EnqueuedBytes / max(s.Enqueued, 1),
		"averageEnqueueTime": millis(s.TotalWait) / float64(max(s.Dequeued, 1)),
		"minEnqueueTime":     millis(s.LeastWait), "maxEnqueueTime": millis(s.MostWait),
	}
}

func percent(used, limit int64) int32 {
	if limit <= 0 {
		return 0
	}
	return int32(100 * used / limit)
}

// ofBroker tells a user who may read everything of deleted destinations too. Any
// other is told only of those that exist and that it may read.
func (s statistics) ofBroker(user *broker.Connection) map[string]any {
	all := s.b.Destinations(openwire.Destination{})
	var total broker.DestinationStats
	seesAll := mayReadAll(user, all)
	if seesAll {
		total = s.b.Totals()
	}
	for _, d := range all {
		if !user.MayRead(d.Destination) {
			continue
		}
		if !seesAll {
			total.AddCounters(d)
		}
		total.Consumers += d.Consumers
		total.Producers += d.Producers
		if d.Destination.IsQueue() {
			total.Size += d.Size
			total.InFlight += d.InFlight
			total.Cached += d.Cached
		}
	}
	usage, limits := s.b.Gauges()
	total.MemoryBytes, total.MemoryLimit = usage.Memory, limits.Memory
	body := countersOf(total)
	maps.Copy(body, map[string]any{
		"storeUsage": usage.Store, "storeLimit": limits.Store, "storePercentUsage": percent(usage.Store, limits.Store),
		"tempUsage": usage.Spill, "tempLimit": limits.Spill, "tempPercentUsage": percent(usage.Spill, limits.Spill),
		"dataDirectory": "", "openwire": user.ListenerURL(), "stomp": "", "ssl": "", "stomp+ssl": "", "vm": "",
	})
	if s.describe != nil {
		for key, value := range s.describe() {
			body[key] = value
		}
	}
	return body
}

// resetReadable zeroes the counters that ofBroker shows the user.
func (s statistics) resetReadable(user *broker.Connection) {
	op, all := s.b.Operator(), s.b.Destinations(openwire.Destination{})
	if mayReadAll(user, all) {
		_ = op.ResetCounters(openwire.Destination{}) // which cannot fail
		return
	}
	for _, d := range all {
		if user.MayRead(d.Destination) {
			_ = op.ResetCounters(d.Destination) // one that was deleted meanwhile has none
		}
	}
}

func (s statistics) ofSubscriptions(user *broker.Connection) (replies []map[string]any) {
	for _, conn := range s.b.Connections() {
		for _, c := range conn.Consumers() {
			if !user.MayRead(c.Info().Destination) {
				continue
			}
			stats, info := c.Stats(), c.Info()
			body := map[string]any{
				"destinationName": info.Destination.Name, "clientId": conn.Info().ClientID,
				"connectionId": string(conn.Info().ConnectionID), "sessionId": info.ConsumerID.SessionID,
				"enqueueCounter": stats.Dispatched + stats.Pending, "dequeueCounter": stats.Acknowledged, "dispatchedCounter": stats.Dispatched,
				"dispatchedQueueSize": stats.InFlight, "prefetchSize": int32(stats.Prefetch),
				"maximumPendingMessageLimit": info.MaximumPendingMessageLimit,
				"exclusive":                  info.Exclusive, "retroactive": info.Retroactive, "slowConsumer": len(stats.Slow) > 0,
			}
			if info.Selector != "" {
				body["selector"] = info.Selector
			}
			replies = append(replies, body)
		}
	}
	return replies
}
