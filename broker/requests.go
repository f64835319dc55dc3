package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A service answers the requests that are sent to one of the broker's own names.
type service func(work *Deferred, from *Connection, request *openwire.Message) error

func (b *Broker) service(name openwire.Destination) service {
	switch {
	case hasPrefixFold(name.Name, schedulerName):
		return b.manageJobs
	case b.settings().Statistics && hasPrefixFold(name.Name, statisticsPrefix):
		return b.reportStatistics
	}
	return nil
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func (c *Connection) request(work *Deferred, serve service, m *openwire.Message) error {
	if m.Destination.IsComposite() {
		return fmt.Errorf("%w: a request to the broker cannot be part of a composite name", ErrInvalidDestination)
	}
	if !m.ReplyTo.IsZero() {
		if _, err := c.writable(m.ReplyTo); err != nil {
			return err
		}
	}
	return serve(work, c, m)
}

// reply sends a service's answer, in the name of the one who asked.
func (b *Broker) reply(work *Deferred, to *Connection, request, m *openwire.Message) error {
	m.Destination = request.ReplyTo
	m.Persistent = false
	m.MessageID = openwire.MessageID{}
	m.Type = openwire.NewString("Advisory")
	b.stamp(work, m)
	p, err := b.route(work, m, to)
	if err != nil {
		return err
	}
	if limitErr := b.checkLimits(p, nil); limitErr != nil {
		return limitErr
	}
	ch := change{b: b}
	ch.add(work, p)
	ch.commit(work, nil)
	return nil
}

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
		return fmt.Errorf("%w: %s is no request for statistics; ask for Destination, Broker or Subscription",
			ErrInvalidDestination, name)
	}
	for _, body := range replies {
		m := &openwire.Message{CorrelationID: request.CorrelationID, Priority: 4, Timestamp: work.now()}
		if len(body) > 0 {
			body["brokerName"], body["brokerId"] = b.settings().Name, string(b.settings().ID)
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
	if b.describe != nil {
		for key, value := range b.describe() {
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

// manageJobs is the service that browses and removes jobs. A user deals only
// with jobs for destinations that it may read, or, to remove them, write.
func (b *Broker) manageJobs(work *Deferred, from *Connection, request *openwire.Message) error {
	start, startErr := integerProperty(request, "ACTION_START_TIME", math.MinInt64, math.MaxInt64)
	end, endErr := integerProperty(request, "ACTION_END_TIME", math.MinInt64, math.MaxInt64)
	if err := cmp.Or(startErr, endErr); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	if given, _ := request.Property("ACTION_END_TIME"); given == nil {
		end = math.MaxInt64
	}
	inRange := func(job *entry) bool { return job.deadline >= start && job.deadline <= end }
	// Jobs that this client has just sent may still be on their way to the disk.
	if err := work.wait(func(done Reply) { b.sync(work, done) }); err != nil {
		return err
	}
	switch action, _ := request.Property("AMQ_SCHEDULER_ACTION"); action {
	case "BROWSE":
		chosen := func(job *entry) bool { return inRange(job) && from.MayRead(job.msg.Destination) }
		return b.browseJobs(work, from, request, chosen)
	case "REMOVEALL":
		return from.removeJobs(work, nil, "job://*", inRange)
	case "REMOVE":
		id, _ := request.Property(JobIDProperty)
		if id == nil {
			return fmt.Errorf("%w: removing a job needs its %s", ErrInvalidMessage, JobIDProperty)
		}
		sel, err := selectJob(fmt.Sprint(id))
		if err != nil {
			return err
		}
		return from.removeJobs(work, sel, fmt.Sprint("job://", id), func(*entry) bool { return true })
	default:
		return fmt.Errorf("%w: AMQ_SCHEDULER_ACTION must be BROWSE, REMOVE or REMOVEALL", ErrInvalidMessage)
	}
}

func (b *Broker) browseJobs(work *Deferred, from *Connection, request *openwire.Message, chosen func(*entry) bool) error {
	if request.ReplyTo.IsZero() {
		return fmt.Errorf("%w: browsing jobs needs a JMSReplyTo", ErrInvalidMessage)
	}
	var jobs []*openwire.Message
	collect := func(job *entry) {
		if chosen(job) {
			jobs = append(jobs, job.msg)
		}
	}
	return b.scheduler.walk(nil, collect, func() error {
		for _, job := range jobs {
			m, err := withProperties(job, nil, propertyRepeatsLeft, propertyDirect)
			if err != nil {
				return err
			}
			m.OriginalDestination = job.Destination
			m.TransactionID = nil
			m.Expiration = 0
			if err := b.reply(work, from, request, m); err != nil {
				return err
			}
		}
		jobs = jobs[:0]
		work.Flush()
		b.waitForDisk(work)
		return nil
	})
}

func selectJob(id string) (*selector.Selector, error) {
	return parseSelector(fmt.Sprintf("%s = '%s'", JobIDProperty, strings.ReplaceAll(id, "'", "''")))
}

// removeJobs removes those of the chosen jobs whose destination the user may write to.
func (c *Connection) removeJobs(work *Deferred, sel *selector.Selector, object string, chosen func(*entry) bool) error {
	var removed, refused int64
	err := c.b.removeJobs(work, sel, func(job *entry) bool {
		switch {
		case !chosen(job):
			return false
		case !c.has(policy.Write, job.msg.Destination):
			refused++
			return false
		}
		removed++
		return true
	})
	if removed > 0 {
		c.b.audit(c, AuditRecord{Action: "unschedule", Object: object, Messages: removed})
	}
	if refused > 0 {
		denied := fmt.Errorf("%w to write to the destinations of %d jobs, which stay", ErrDenied, refused)
		c.b.audit(c, AuditRecord{Action: "unschedule", Object: object, Denied: denied})
	}
	return err
}

func (b *Broker) removeJobs(work *Deferred, sel *selector.Selector, chosen func(*entry) bool) error {
	q := b.scheduler
	ch := &change{b: b}
	collect := func(job *entry) {
		if job.state != inFlight && chosen(job) {
			q.markInFlightLocked(job)
			ch.remove(job)
		}
	}
	// A job that is firing would come back as its own repeat, behind the walk.
	b.schedulerLock <- struct{}{}
	defer func() { <-b.schedulerLock }()
	return q.walk(sel, collect, func() error {
		batch := ch
		ch = &change{b: b}
		return work.wait(func(done Reply) { batch.commit(work, done) })
	})
}
