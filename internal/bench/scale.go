package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/loadtest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	// allowedGrowth is how much more one unit of work may cost at the larger size: caches and the
	// collector explain that much, while a cost that follows the size shows as ten times.
	allowedGrowth       = 2
	idleConnectionLimit = 64 << 10
	cpuStep             = 10 * time.Millisecond // of /proc
)

type scaleCommand struct {
	Parts       []string      `default:"${scaleParts}" enum:"${scaleParts}" help:"What to measure."`
	Connections int           `default:"10000" help:"The larger number of connections."`
	Devices     int           `default:"50000" help:"The larger number of idle MQTT connections."`
	Queues      int           `default:"100000" help:"The larger number of queues."`
	Subscribers int           `default:"10000" help:"The larger number of subscribers, and of wildcard subscriptions."`
	Messages    int           `default:"500000" help:"Deliveries that each measurement of a topic takes."`
	Bodies      []byteCount   `default:"16,1KiB,64KiB,1MiB,8MiB,64MiB" help:"Body sizes."`
	Duration    time.Duration `default:"3s" help:"The measured time of each flow."`
}

const scaleParts = "connections,mqtt,queues,subscribers,selectors,ranges,lists,prefixes,consumers,wildcards,bodies,stalled"

// A byteCount is a flag such as "64KiB".
type byteCount int64

func (b *byteCount) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	*b = byteCount(n)
	return err
}

func (sc *scaleCommand) Validate() error {
	if min(sc.Connections, sc.Devices, sc.Queues, sc.Subscribers, sc.Messages) < 10 {
		return errors.New("each size must be 10 or more, since a tenth of it is measured too")
	}
	return nil
}

func (sc *scaleCommand) Run(ctx context.Context, r *rig) error {
	return r.runParts(ctx, sc.Parts, map[string]part{
		"connections": tenfold("connections", sc.Connections, sc.connections),
		"mqtt":        tenfold("MQTT connections", sc.Devices, sc.mqttConnections),
		"queues":      tenfold("queues", sc.Queues, sc.queues),
		"subscribers": tenfold("subscribers", sc.Subscribers, sc.topic(plainTopic)),
		"selectors":   tenfold("subscribers with equality selectors", sc.Subscribers, sc.topic(selectiveTopic)),
		"ranges":      tenfold("subscribers with range selectors", sc.Subscribers, sc.topic(rangeTopic)),
		"lists":       tenfold("subscribers with IN selectors", sc.Subscribers, sc.topic(listTopic)),
		"prefixes":    tenfold("subscribers with LIKE selectors", sc.Subscribers, sc.topic(prefixTopic)),
		"consumers":   tenfold("consumers of a queue with equality selectors", sc.Subscribers, sc.topic(selectiveQueue)),
		"wildcards":   tenfold("wildcard subscriptions", sc.Subscribers, sc.topic(wildcardTopic)),
		"bodies":      sc.bodies,
		"stalled":     sc.stalled,
	}, "scale.md")
}

// A cost is that of one unit of work.
type cost struct {
	what   string
	value  float64
	format func(float64) string
	step   float64 // how far value may be off because /proc counts in steps
	limit  float64 // if set, a bound at the larger size
}

func cpuCost(what string, m *usageMeter, count int) cost {
	return cost{what: what, value: m.cpuEach(int64(count)), format: seconds, step: cpuStep.Seconds() / float64(count)}
}

func memoryCost(m *usageMeter, count int) cost {
	return cost{what: "memory each", value: m.memoryEach(count), format: size}
}

type scaling func(ctx context.Context, c *cluster, count int) ([]cost, error)

// tenfold measures a tenth of count and then count, each on a new broker, and compares the costs.
func tenfold(things string, count int, measure scaling) part {
	return func(ctx context.Context, r *rig, l *checklist) error {
		var costs [2][]cost
		for i, n := range []int{count / 10, count} {
			err := r.withAmqd(ctx, func(c *cluster) (err error) {
				costs[i], err = measure(ctx, c, n)
				return err
			})
			if err != nil {
				return err
			}
		}
		sizes := fmt.Sprintf("%s → %s %s: ", humanize.Comma(int64(count/10)), humanize.Comma(int64(count)), things)
		for i, large := range costs[1] {
			small := costs[0][i]
			target := fmt.Sprintf("within %d×", allowedGrowth)
			ok := large.value <= allowedGrowth*(small.value+small.step)
			if large.limit > 0 {
				target = target + " and " + large.format(large.limit)
				ok = ok && large.value <= large.limit
			}
			l.check(sizes+large.what, small.format(small.value)+" → "+large.format(large.value), target, ok)
		}
		return nil
	}
}

// flowCost is what an ordinary flow costs beside whatever else the broker holds.
func (sc *scaleCommand) flowCost(ctx context.Context, c *cluster) (cost, error) {
	f, err := measureFaultless(ctx, c, loadtest.Options{Workload: "transient", Duration: sc.Duration})
	return cost{what: "CPU a message beside them", value: f[cpu], format: seconds}, err
}

func (sc *scaleCommand) connections(ctx context.Context, c *cluster, count int) ([]cost, error) {
	var all connections
	g, err := c.measureUsage(func() (err error) {
		all, err = connect(ctx, c.nodes[0].address, count)
		sleep(ctx, settleTime)
		return err
	})
	defer all.close()
	if err != nil {
		return nil, err
	}
	each := memoryCost(g, count)
	each.limit = idleConnectionLimit
	flow, err := sc.flowCost(ctx, c)
	return []cost{each, cpuCost("CPU to open one", g, count), flow}, err
}

func (sc *scaleCommand) queues(ctx context.Context, c *cluster, count int) ([]cost, error) {
	all, err := connect(ctx, c.nodes[0].address, 1)
	if err != nil {
		return nil, err
	}
	defer all.close()
	g, err := c.measureUsage(func() (err error) {
		m := client.NewText("one stored message each")
		for i := 0; i < count && err == nil; i++ {
			send := all[0].SendAsync
			if i%1000 == 999 || i == count-1 {
				send = all[0].Send
			}
			err = send(ctx, openwire.Queue("scale."+strconv.Itoa(i)), m)
		}
		return errors.Join(err, all[0].Flush(ctx))
	})
	if err != nil {
		return nil, err
	}
	flow, err := sc.flowCost(ctx, c)
	return []cost{memoryCost(g, count), cpuCost("CPU to create one", g, count), flow}, err
}

func (sc *scaleCommand) bodies(ctx context.Context, r *rig, l *checklist) error {
	var previous float64 // CPU a byte
	for _, body := range sc.Bodies {
		var f figures
		err := r.withAmqd(ctx, func(c *cluster) (err error) {
			o := loadtest.Options{Workload: "transient", Size: int(body), WarmUp: settleTime, Duration: sc.Duration}
			f, err = measureFaultless(ctx, c, o)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", size(float64(body)), err)
		}
		what := "bodies of " + size(float64(body))
		perByte := f[cpu] / float64(body)
		figure := fmt.Sprintf("%s, CPU %s each, peak %s", rate.format(f[rate]), seconds(f[cpu]), size(f[peak]))
		if previous == 0 {
			l.note(what, figure)
		} else {
			target := fmt.Sprintf("CPU a byte within %d× of the size before", allowedGrowth)
			l.check(what, figure, target, perByte <= allowedGrowth*previous)
		}
		previous = perByte
	}
	return nil
}
