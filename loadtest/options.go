// Package loadtest puts a measured load on any broker that speaks OpenWire, STOMP or MQTT.
//
// A run reports a rate and latency percentiles, and accounts for every message: each must arrive
// once, whole and in its producer's order. It knows the broker only by its socket, so the broker's
// own CPU and memory are the caller's to watch.
package loadtest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

// Options describe one run. A zero field takes the workload's default.
type Options struct {
	Workload string `json:"workload"` // one of Workloads
	// Brokers are HOST:PORT addresses, or URLs for client.Dial. The churn workloads spread their
	// connections over several, and the others use the first that answers.
	// The stomp and mqtt workloads take their protocol's port.
	Brokers  []string `json:"brokers"`
	User     string   `json:"-"`
	Password string   `json:"-"`
	// Destination names one queue or topic. By default a run makes its own and removes it
	// afterwards, except that the churn workloads browse "test", stomp keeps "loadtest.stomp", and mqtt "loadtest.mqtt".
	Destination string `json:"destination,omitempty"`

	Size int `json:"size"` // bytes in each body
	// Connections counts the producers or the browsers, over all brokers.
	Connections int `json:"connections"`
	// Consumers counts the consumers of a flow, or the idle ones beside browsers.
	Consumers int `json:"consumers"`
	// Depth is the number of messages that deep-browse searches.
	Depth int `json:"depth,omitempty"`
	// Filled says that Destination holds those messages already, from Fill or an earlier run.
	Filled bool `json:"filled,omitempty"`

	// Rate fixes the sends or browses a second, over all connections. Latency then counts from
	// when each was due, so a stall is charged to all that it delayed. Zero is as fast as possible.
	Rate float64 `json:"rate,omitempty"`
	// Pause is each browser's rest between browses. Rate replaces it.
	Pause time.Duration `json:"pause_ns,omitempty"`

	WarmUp   time.Duration `json:"warm_up_ns"` // load before the measured time; none by default
	Duration time.Duration `json:"duration_ns"`
	// Timeout is how long to wait for a broker that has stopped answering or delivering.
	Timeout time.Duration `json:"timeout_ns"`

	// Progress, if set, is called as each phase begins and every second within it, on the
	// goroutine that called Run.
	Progress func(Progress) `json:"-"`
}

const (
	maxSize        = 1 << 30
	maxConnections = 1<<16 - 1 // a stamp has 16 bits for its producer
	maxRate        = 1e9
)

// A workload is a way to load a broker, with its default sizes.
type workload struct {
	name string
	// start opens the connections and gives the run its workers.
	start func(*run) error

	connections, consumers, depth int
	perBroker                     bool // connections is for each broker
	pause                         time.Duration
	destination                   string // in place of one that the run makes and removes

	churns, topic, persistent, oneAtATime bool
}

var workloads = []workload{
	{name: "transient", start: startFlow, connections: 1, consumers: 1},
	{name: "persistent", start: startFlow, connections: 16, consumers: 4, persistent: true},
	{name: "fanout", start: startFlow, connections: 1, consumers: 10, topic: true},
	{name: "round-trip", start: startFlow, connections: 1, consumers: 1, oneAtATime: true},
	{name: "stomp", start: startSTOMPFlow, connections: 1, consumers: 1, destination: "loadtest.stomp"},
	{name: "mqtt", start: startMQTTFlow, connections: 1, consumers: 1, topic: true, destination: "loadtest.mqtt"},
	{name: "churn", start: startChurn, churns: true, destination: "test", connections: 40, perBroker: true},
	{
		name:        "churn-crowded",
		start:       startChurn,
		churns:      true,
		destination: "test",
		connections: 40,
		perBroker:   true,
		consumers:   20_000,
	},
	{name: "amq-4853", start: startChurn, churns: true, destination: "test", connections: 80, pause: 50 * time.Millisecond},
	{name: "deep-browse", start: startLookups, connections: 1, depth: 100_000},
}

// Workloads returns the names that Options.Workload takes.
func Workloads() []string {
	names := make([]string, len(workloads))
	for i, w := range workloads {
		names[i] = w.name
	}
	return names
}

// WithDefaults returns the options as Run would use them, or says what is wrong with them.
func (o Options) WithDefaults() (Options, error) {
	o, _, err := o.resolve()
	return o, err
}

func (o Options) resolve() (Options, workload, error) {
	at := slices.Index(Workloads(), strings.ToLower(strings.TrimSpace(o.Workload)))
	if at < 0 {
		return o, workload{}, fmt.Errorf("no workload is named %q; choose from %s", o.Workload, strings.Join(Workloads(), ", "))
	}
	w := workloads[at]
	if len(o.Brokers) > 1 && !w.churns {
		o.Brokers = []string{strings.Join(o.Brokers, ",")}
	}
	if w.perBroker {
		w.connections *= len(o.Brokers)
	}
	o.Workload = w.name
	o.Destination = cmp.Or(o.Destination, w.destination)
	o.Size = cmp.Or(o.Size, 1024)
	o.Connections = cmp.Or(o.Connections, w.connections)
	o.Consumers = cmp.Or(o.Consumers, w.consumers)
	o.Depth = cmp.Or(o.Depth, w.depth)
	o.Pause = cmp.Or(o.Pause, w.pause)
	o.Duration = cmp.Or(o.Duration, 10*time.Second)
	o.Timeout = cmp.Or(o.Timeout, 30*time.Second)
	if err := o.check(w); err != nil || o.Destination == "" {
		return o, w, err
	}
	d, err := w.parseDestination(o.Destination)
	o.Destination = d.Name
	return o, w, err
}

func (w workload) kind() openwire.DestinationKind {
	if w.topic {
		return openwire.KindTopic
	}
	return openwire.KindQueue
}

// parseDestination refuses a name that stands for several, since a flow would drain them all.
func (w workload) parseDestination(name string) (openwire.Destination, error) {
	d, err := openwire.ParseDestination(name, w.kind())
	switch {
	case err != nil:
		return d, err
	case d.IsComposite() || d.IsWildcard():
		return d, fmt.Errorf("destination %q stands for several; name one", name)
	case d.Kind != w.kind():
		return d, fmt.Errorf("%s cannot use %v; name %v", w.name, d, openwire.Destination{Kind: w.kind(), Name: d.Name})
	}
	return d, nil
}

func (o Options) check(w workload) error {
	switch {
	case len(o.Brokers) == 0:
		return errors.New("no broker to load; give its HOST:PORT")
	case o.Size < stampSize || o.Size > maxSize:
		return fmt.Errorf("size %d is out of range; a body has %d bytes to 1 GiB", o.Size, stampSize)
	case o.Connections < 0 || o.Connections > maxConnections:
		return fmt.Errorf("connections %d is out of range; give 1 to %d", o.Connections, maxConnections)
	case o.Consumers < 0 || o.Depth < 0:
		return errors.New("consumers and depth cannot be negative")
	case o.Rate != 0 && !(o.Rate >= 1/maxRate && o.Rate <= maxRate): // NaN too
		return fmt.Errorf("rate %v is out of range; give a positive number a second, up to %g", o.Rate, maxRate)
	case min(o.Pause, o.WarmUp, o.Duration, o.Timeout) < 0:
		return errors.New("pause, warm-up, duration and timeout cannot be negative")
	case w.depth == 0 && (o.Depth != 0 || o.Filled):
		return fmt.Errorf("%s fills no queue; depth and filled are for deep-browse", w.name)
	case w.depth != 0 && o.Consumers != 0:
		return fmt.Errorf("%s has no consumers; connections sets its browsers", w.name)
	case o.Pause != 0 && !w.churns && w.depth == 0:
		return fmt.Errorf("%s has no browsers to pause; set a rate instead", w.name)
	case o.Filled && o.Destination == "":
		return errors.New("filled needs the destination that was filled")
	}
	return nil
}
