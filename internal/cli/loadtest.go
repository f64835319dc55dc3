package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/internal/uri"
	"github.com/amqd/amqd/loadtest"
)

type loadtestCommand struct {
	Workload string   `arg:"" help:"transient, persistent, fanout, round-trip, stomp, mqtt, churn, churn-crowded, amq-4853 or deep-browse."`
	OpenWire []string `env:"AMQD_OPENWIRE" name:"openwire" sep:"none" default:"127.0.0.1:61616" placeholder:"HOST:PORT" help:"The broker to load, a list or a failover: URL; the churn workloads load each of a list (default 127.0.0.1:61616)."`
	STOMP    string   `env:"AMQD_STOMP" name:"stomp" default:"127.0.0.1:61613" placeholder:"HOST:PORT" help:"The broker to load with the stomp workload (default 127.0.0.1:61613)."`
	MQTT     string   `env:"AMQD_MQTT" name:"mqtt" default:"127.0.0.1:1883" placeholder:"HOST:PORT" help:"The broker to load with the mqtt workload (default 127.0.0.1:1883)."`
	User     string   `env:"AMQD_USER" placeholder:"NAME" help:"Log in as NAME."`
	Password string   `env:"AMQD_PASSWORD" help:"Log in with this password."`

	Size        string         `default:"1KiB" help:"The size of each body, from 16 bytes."`
	Connections *int           `placeholder:"N" help:"Producers or browsers, over all brokers (default by workload)."`
	Consumers   *int           `placeholder:"N" help:"Consumers of a flow, or idle ones beside churn (default by workload)."`
	Rate        float64        `placeholder:"N" help:"Send or browse N times a second, over all connections (default as fast as possible)."`
	Pause       *time.Duration `placeholder:"TIME" help:"Rest each browser between browses (default by workload)."`
	WarmUp      time.Duration  `default:"2s" help:"Load the broker this long before measuring."`
	Duration    time.Duration  `default:"10s" help:"Measure for this long."`
	Timeout     time.Duration  `default:"30s" help:"Give up on a broker that is silent this long."`

	Destination string `placeholder:"NAME" help:"Use this queue or topic, and keep it. A flow consumes all that its queue holds."`
	Depth       *int   `placeholder:"N" help:"Search N messages in deep-browse (default 100000)."`
	Filled      bool   `help:"Search the messages that an earlier deep-browse left in --destination; give the same --depth."`
	JSON        bool   `name:"json" help:"Print the report as JSON."`
}

func (c *loadtestCommand) options() (loadtest.Options, error) {
	size, err := humanize.ParseBytes(c.Size)
	if err != nil || size == 0 || size > math.MaxInt32 {
		return loadtest.Options{}, fmt.Errorf("--size %q: give 16 bytes to 1 GiB, such as 512 or 64KiB", c.Size)
	}
	var brokers []string
	for _, list := range c.OpenWire {
		brokers = append(brokers, uri.Split(list)...)
	}
	switch strings.ToLower(strings.TrimSpace(c.Workload)) {
	case "stomp":
		brokers = []string{c.STOMP}
	case "mqtt":
		brokers = []string{c.MQTT}
	}
	o, err := loadtest.Options{
		Workload: c.Workload, Brokers: brokers, User: c.User, Password: c.Password,
		Size: int(size), Connections: orZero(c.Connections), Consumers: orZero(c.Consumers), Rate: c.Rate, Pause: orZero(c.Pause),
		WarmUp: c.WarmUp, Duration: c.Duration, Timeout: c.Timeout,
		Destination: c.Destination, Depth: orZero(c.Depth), Filled: c.Filled,
	}.WithDefaults()
	return o, cmp.Or(err,
		refuseZero("connections", c.Connections, o.Connections), refuseZero("consumers", c.Consumers, o.Consumers),
		refuseZero("depth", c.Depth, o.Depth), refuseZero("pause", c.Pause, o.Pause),
		refuseZero("duration", &c.Duration, o.Duration), refuseZero("timeout", &c.Timeout, o.Timeout))
}

func orZero[T any](flag *T) (value T) {
	if flag != nil {
		value = *flag
	}
	return value
}

// refuseZero keeps a flag that was given as 0 from turning into its default.
func refuseZero[T int | time.Duration](name string, given *T, used T) error {
	if given != nil && *given != used {
		return fmt.Errorf("--%s cannot be 0 in this workload; give more, or leave it out for %v", name, used)
	}
	return nil
}

// Validate makes a bad flag a usage error.
func (c *loadtestCommand) Validate() error {
	_, err := c.options()
	return err
}

func (c *loadtestCommand) Run(ctx context.Context, term *terminal) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	options.Progress = progressPrinter(term.err)
	report, err := loadtest.Run(ctx, options)
	if err != nil {
		return err
	}
	if c.JSON {
		err = printJSON(term.out, report)
	} else {
		_, err = fmt.Fprint(term.out, report)
	}
	if err == nil && report.Faults != (loadtest.Faults{}) {
		err = fmt.Errorf("the broker failed the check: %v", report.Faults)
	}
	return err
}

// progressPrinter shows the rate since the line before.
func progressPrinter(w io.Writer) func(loadtest.Progress) {
	var last loadtest.Progress
	return func(p loadtest.Progress) {
		if p.Elapsed > last.Elapsed {
			rate := float64(p.Operations-last.Operations) / (p.Elapsed - last.Elapsed).Seconds()
			fmt.Fprintf(w, "%-10s %5v %13s done %11s/s\n",
				p.Phase, p.Elapsed.Round(time.Second), humanize.Comma(p.Operations), humanize.Comma(int64(rate+0.5)))
		}
		last = p
	}
}
