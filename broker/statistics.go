package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

const (
	statisticsPrefix      = "ActiveMQ.Statistics."
	statisticsDestination = statisticsPrefix + "Destination"
	statisticsBroker      = statisticsPrefix + "Broker"
)

// reportStatistics is the service that answers as Classic's statistics plugin does,
// but only about the destinations that the user may read.
func (b *Broker) reportStatistics(work *Deferred, from *Connection, request *openwire.Message) error {
	if request.ReplyTo.IsZero() {
		return fmt.Errorf("%w: a request for statistics needs a JMSReplyTo", ErrInvalidMessage)
	}
	var replies []map[string]any
	switch name := request.Destination.Name; {
	case hasPrefixFold(name, statisticsDestination):
		replies = b.destinationStatistics(from, request)
	case hasPrefixFold(name, statisticsBroker):
		replies = append(replies, b.brokerStatistics(from))
		if _, flagged := request.Lookup(statisticsBroker + ".Reset"); flagged || hasPrefixFold(name, statisticsBroker+".Reset") {
			from.resetReadableCounters()
			b.audit(from, AuditRecord{Action: "reset", Object: request.Destination.String()})
		}
	case hasPrefixFold(name, statisticsPrefix+"Subscription"):
		replies = b.subscriptionStatistics(from)
	default:
		return fmt.Errorf("%w: %s is no request for statistics; ask for Destination, Broker or Subscription", ErrInvalidDestination, name)
	}
	for _, body := range replies {
		m := &openwire.Message{CorrelationID: request.CorrelationID, Priority: 4, Timestamp: work.now()}
		if len(body) > 0 {
			body["brokerName"], body["brokerId"] = b.opts.Name, string(b.opts.ID)
		}
		if err := m.SetMapBody(body); err != nil {
			return err
		}
		if err := b.reply(work, from, request, m); err != nil {
			return err
		}
	}
	return nil
}

// readableDestinations is Destinations, less those that the user may not read.
func (c *Connection) readableDestinations(name openwire.Destination) []DestinationStats {
	return slices.DeleteFunc(c.b.Destinations(name), func(s DestinationStats) bool { return !c.MayRead(s.Destination) })
}

func (b *Broker) destinationStatistics(from *Connection, request *openwire.Message) (replies []map[string]any) {
	pattern := strings.TrimPrefix(request.Destination.Name[len(statisticsDestination):], ".")
	pattern, endWithNull := strings.CutSuffix(pattern, statisticsDestination+".List.End.With.Null")
	_, withFirst := request.Lookup(statisticsDestination + ".Include.First.Message.Timestamp")
	if pattern != "" {
		for _, s := range from.readableDestinations(openwire.Destination{Kind: request.Destination.Kind, Name: pattern}) {
			body := statistics(s)
			body["destinationName"] = s.Destination.String()
			if d, ok := b.destinations.Load(s.Destination); ok && withFirst && d.queue != nil {
				if first := d.queue.first(); first != nil {
					body["firstMessageTimestamp"] = first.BrokerInTime
				}
			}
			replies = append(replies, body)
		}
	}
	if _, flagged := request.Lookup(statisticsDestination + ".List.End.With.Null"); flagged || endWithNull {
		replies = append(replies, nil)
	}
	return replies
}

var errFound = errors.New("found")

// first returns the message at the head of the queue, if there is one and it can be read.
func (q *queue) first() (m *openwire.Message) {
	_ = q.walk(nil, func(e *entry) {
		if m == nil {
			m = e.msg
		}
	}, func() error {
		if m != nil {
			return errFound
		}
		return nil
	})
	return m
}

func statistics(s DestinationStats) map[string]any {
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

func (b *Broker) brokerStatistics(from *Connection) map[string]any {
	usage, limits := b.Gauges()
	total := from.readableTotals()
	total.MemoryBytes, total.MemoryLimit = usage.Memory, limits.Memory
	for _, s := range from.readableDestinations(openwire.Destination{}) {
		total.Consumers += s.Consumers
		total.Producers += s.Producers
		if s.Destination.IsQueue() {
			total.Size += s.Size
			total.InFlight += s.InFlight
			total.Cached += s.Cached
		}
	}
	body := statistics(total)
	maps.Copy(body, map[string]any{
		"storeUsage": usage.Store, "storeLimit": limits.Store, "storePercentUsage": percent(usage.Store, limits.Store),
		"tempUsage": usage.Spill, "tempLimit": limits.Spill, "tempPercentUsage": percent(usage.Spill, limits.Spill),
		"dataDirectory": "", "openwire": from.opts.ListenerURL, "stomp": "", "ssl": "", "stomp+ssl": "", "vm": "",
	})
	if b.opts.Describe != nil {
		for key, value := range b.opts.Describe() {
			body[key] = value
		}
	}
	return body
}

func (b *Broker) subscriptionStatistics(from *Connection) (replies []map[string]any) {
	for _, conn := range b.Connections() {
		for _, c := range conn.Consumers() {
			if !from.MayRead(c.info.Destination) {
				continue
			}
			s, info := c.Stats(), c.info
			body := map[string]any{
				"destinationName": info.Destination.Name, "clientId": conn.info.ClientID,
				"connectionId": string(conn.info.ConnectionID), "sessionId": info.ConsumerID.SessionID,
				"enqueueCounter": s.Dispatched + s.Pending, "dequeueCounter": s.Acknowledged, "dispatchedCounter": s.Dispatched,
				"dispatchedQueueSize": s.InFlight, "prefetchSize": int32(s.Prefetch),
				"maximumPendingMessageLimit": info.MaximumPendingMessageLimit,
				"exclusive":                  info.Exclusive, "retroactive": info.Retroactive, "slowConsumer": len(s.Slow) > 0,
			}
			if info.Selector != "" {
				body["selector"] = info.Selector
			}
			replies = append(replies, body)
		}
	}
	return replies
}
