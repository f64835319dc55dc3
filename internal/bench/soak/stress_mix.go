package soak

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/openwire"
)

// Limits are what the broker under stress has, in bytes.
type Limits struct{ Memory, Disk int64 }

// MaxResident is the most memory that the broker's process may take.
func (l Limits) MaxResident() int64 { return l.Memory*3/2 + 256<<20 }

// Reserve is the free space that the broker must leave on its disk.
func (l Limits) Reserve() int64 { return min(256<<20, l.Disk/8) }

// Config returns the broker's settings for a stress, but for its ports, in YAML.
func (l Limits) Config() string { return fmt.Sprintf(stressConfig, l.Memory) }

// A send that finds no room is refused after a while, so that a load can end.
const stressConfig = `
limits: {memory: %d, fail_if_no_space_after: 2s}
destinations:
  - {queue: ">", dead_letter: {strategy: individual, non_persistent: true}}
  - {topic: ">", dead_letter: {strategy: individual, non_persistent: true, per_subscriber: true}}
`

// A shape is the way in which a load's messages fan out.
type shape string

const (
	toQueue        shape = "queue"
	toDurables     shape = "durable topic"
	toVirtualTopic shape = "virtual topic"
)

// A load is one destination's traffic.
type load struct {
	flow
	shape  shape
	fanOut int // subscriptions, or a virtual topic's queues
	size   int // of a body
	count  int

	senders     int
	transaction int // sends or acks in each; zero is none
	prefetch    int
	online      bool // its receivers work while it is sent; otherwise they all come afterwards
	nonAckers   int  // consumers or plain subscribers that acknowledge nothing, while it is sent
}

// An interruption is the restart that a mix has.
type interruption string

const (
	noRestart       interruption = "no restart"
	killWhileSent   interruption = "SIGKILL amid the sends"
	killWhenFull    interruption = "SIGKILL after the sends"
	stopWhenFull    interruption = "SIGTERM after the sends"
	followerRestart interruption = "SIGKILL of a follower, if any, amid the sends"
)

// A Mix is loads that run side by side.
type Mix struct {
	limits       Limits
	loads        []*load
	interruption interruption
}

// These bound one load, so that a mix takes seconds.
const (
	maxCopies    = 200_000
	maxMessages  = 50_000
	maxBodyBytes = 50 << 20
)

// DrawMix returns the same mix for the same seed and limits.
func DrawMix(seed uint64, limits Limits) *Mix {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &Mix{limits: limits, interruption: oneOf(random, noRestart, killWhileSent, killWhenFull, stopWhenFull, followerRestart)}
	for i := range 1 + random.IntN(3) {
		m.loads = append(m.loads, drawLoad(random, fmt.Sprint("load", i), limits))
	}
	return m
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func drawLoad(random *rand.Rand, name string, limits Limits) *load {
	l := &load{
		flow:        flow{name: name, transient: random.IntN(3) == 0},
		shape:       oneOf(random, toQueue, toDurables, toVirtualTopic),
		fanOut:      1,
		size:        oneOf(random, 16, 1<<10, 16<<10, 256<<10, 1<<20, int(min(limits.Memory/4, maxBodyBytes))),
		senders:     oneOf(random, 1, 4, 12),
		transaction: oneOf(random, 0, 0, 0, 10, 1000, maxMessages),
		prefetch:    oneOf(random, 1, 100, 1000, 32767),
		online:      random.IntN(3) == 0,
		nonAckers:   oneOf(random, 0, 0, 1, 5),
	}
	if l.shape != toQueue {
		l.fanOut = oneOf(random, 1, 10, 250, 1000)
	}
	switch random.IntN(4) {
	case 0:
		l.delay = oneOf(random, time.Second, 5*time.Second)
	case 1:
		// Offline, since a message that is received as it expires may rightly come twice, unflagged.
		l.ttl = oneOf(random, time.Second, 5*time.Second)
		l.online = false
	}
	// What is delivered could fill the process several times over, were it all held at once.
	delivered := int(4 * limits.MaxResident())
	l.fanOut = max(1, min(l.fanOut, delivered/l.size))
	offered := int(oneOf(random, limits.Disk/32, limits.Disk/3, 2*limits.Disk))
	l.count = max(1, min(offered/l.size, delivered/(l.size*l.fanOut), maxCopies/l.fanOut, maxMessages))
	return l
}

// hasRoom reports whether the mix leaves so much of the disk that others must not be refused.
func (m *Mix) hasRoom() bool {
	const perCopy = 1 << 10
	total := 0
	for _, l := range m.loads {
		total += l.count * (l.size + l.fanOut*perCopy)
	}
	return int64(total) < m.limits.Disk/4
}

func (m *Mix) String() string {
	lines := []string{string(m.interruption)}
	for _, l := range m.loads {
		lines = append(lines, "  "+l.String())
	}
	return strings.Join(lines, "\n")
}

func (l *load) String() string {
	return fmt.Sprintf("%s: %d × %s to a %s; fan-out %d, persistent %t, senders %d, "+
		"transaction %d, prefetch %d, online %t, hoarders %d, ttl %v, delay %v",
		l.name, l.count, humanize.IBytes(uint64(l.size)), l.shape, l.fanOut, !l.transient, l.senders,
		l.transaction, l.prefetch, l.online, l.nonAckers, l.ttl, l.delay)
}

func (l *load) sentTo() openwire.Destination {
	switch l.shape {
	case toDurables:
		return openwire.Topic(l.name)
	case toVirtualTopic:
		return openwire.Topic("VirtualTopic." + l.name)
	default:
		return openwire.Queue(l.name)
	}
}

// A recipient is where one copy of each message arrives.
type recipient struct {
	from              openwire.Destination
	clientID, durable string
	deadLetters       openwire.Destination
}

// maxConnections bounds those over which a load's recipients are spread.
const maxConnections = 50

func (l *load) recipient(i int) recipient {
	a := recipient{from: l.sentTo(), clientID: fmt.Sprint(l.name, "-", i%maxConnections)}
	if l.shape == toVirtualTopic {
		a.from = openwire.Queue(fmt.Sprintf("Consumer.%d.%s", i, a.from.Name))
	}
	a.deadLetters = openwire.Queue("ActiveMQ.DLQ.Queue." + a.from.Name)
	if l.shape == toDurables {
		a.durable = fmt.Sprint(i)
		a.deadLetters = openwire.Queue(fmt.Sprintf("ActiveMQ.DLQ.Topic.%s.%s:%s", l.name, a.clientID, a.durable))
	}
	return a
}
