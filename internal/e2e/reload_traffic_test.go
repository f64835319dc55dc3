package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var (
	reloadSeed   = flag.Uint64("reload-seed", 1, "the seed of TestRandomReloadsUnderTraffic")
	reloadRounds = flag.Int("reloads", 60, "the least number of reloads that TestRandomReloadsUnderTraffic makes")
)

// randomSettings returns settings under which whatever is sent to the queue "in" or the topic
// "Virtual.t" reaches exactly one queue: here, or at the broker that a bridge leads to.
func randomSettings(random *rand.Rand, peer net.Addr) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	flip := func() string { return pick("true", "false") }
	toQueue := func(name string) string { return "forward_to: [{queue: " + name + "}]" }
	composites := []string{pick(
		"{queue: unused, "+toQueue("out.a")+"}",
		"{queue: in, "+toQueue("out.a")+"}",
		"{queue: in, "+toQueue("far")+"}",
		"{queue: in, forward_to: [{topic: Virtual.t}]}",
		`{queue: in, keep_unmatched: true, forward_to: [{queue: out.b, selector: "JMSDeliveryMode = 'PERSISTENT'"}]}`,
	)}
	virtualTopics := pick("[{topic: 'Virtual.>'}]", "[{topic: 'Virtual.*', prefix: 'Other.*.'}]", "[]")
	if virtualTopics == "[]" {
		composites = append(composites, "{topic: Virtual.t, "+toQueue(pick("out.b", "far"))+"}")
	}
	bridge := fmt.Sprintf("[{to: 'tcp://%s', static: ['queue://far'], static_only: true, prefetch: %s, duplex: %s}]", peer, pick("2", "50"), flip())
	return fmt.Sprintf(`
name: near
log_level: %s
create: ['queue://Consumer.a.Virtual.t', 'queue://Other.a.Virtual.t']
listeners: [{address: '127.0.0.1:0', max_connections: %s, wire_format: {cache: %s}}%s]
limits: {memory: %s, store: %s, connections: %s}
virtual_topics: %s
composites: [%s]
mirror: %s
network: %s
destinations:
  - {queue: '>', paused: %s, spill: %s, strict_order: %s, prioritized: %s, memory_limit: %s, store_limit: %s, prefetch: {queue: %s}}
  - {topic: '>', memory_limit: %s}`,
		pick("info", "debug"), pick("1", "unlimited"), flip(), pick("", ", {protocol: stomp, address: '127.0.0.1:0'}", ", {protocol: http, address: '127.0.0.1:0'}"),
		pick("16KiB", "1MiB", "1GiB"), pick("64KiB", "1GiB", "1GiB"), pick("1", "1000"), virtualTopics, strings.Join(composites, ", "), flip(), pick("[]", bridge, bridge),
		pick("false", "false", "true"), flip(), flip(), flip(), pick("4KiB", "unlimited"), pick("4KiB", "unlimited"), pick("1", "100"), pick("4KiB", "unlimited"))
}

// An account holds the messages that were confirmed, and how often each was received.
type account struct {
	mu       sync.Mutex
	sent     []string
	received map[string]int
}

func (a *account) confirm(ids ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sent = append(a.sent, ids...)
}

func (a *account) receive(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.received[id]++
}

// balance returns the confirmed messages that have not been received, and those that were received too often.
func (a *account) balance() (missing, surplus []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	confirmed := map[string]int{}
	for _, id := range a.sent {
		confirmed[id] = 1
		if a.received[id] == 0 {
			missing = append(missing, id)
		}
	}
	for id, times := range a.received {
		if times > confirmed[id] {
			surplus = append(surplus, id)
		}
	}
	return missing, surplus
}

// produce sends three messages for each tick, every other time in a transaction.
func produce(ctx context.Context, conn *client.Conn, to openwire.Destination, ticks <-chan int, a *account) error {
	for tick := range ticks {
		send, commit := conn.Send, func(context.Context) error { return nil }
		if tick%2 == 0 {
			tx, err := conn.Begin(ctx)
			if err != nil {
				return err
			}
			send, commit = tx.Send, tx.Commit
		}
		var ids []string
		for n := range 3 {
			ids = append(ids, fmt.Sprintf("%s/%d/%d", to.Name, tick, n))
			m := client.NewText(ids[n] + strings.Repeat(" ", 1000))
			m.Persistent = n > 0
			if err := send(ctx, to, m); err != nil {
				return err
			}
		}
		if err := commit(ctx); err != nil {
			return err
		}
		a.confirm(ids...)
	}
	return nil
}

func TestRandomReloadsUnderTraffic(t *testing.T) {
	t.Parallel()
	t.Logf("repeat with -reload-seed %d -reloads %d", *reloadSeed, *reloadRounds)
	random, data := rand.New(rand.NewPCG(*reloadSeed, 0)), t.TempDir()
	far := startGuarded(t, guardedSettings(t, "name: far"))
	onDisk := func(yaml string) amqd.Config {
		c := guardedSettings(t, yaml)
		c.Memory, c.Data = false, data
		return c
	}
	calm := onDisk(fmt.Sprintf(`
name: near
listeners: [{address: '127.0.0.1:0'}]
virtual_topics: [{topic: 'Virtual.>'}]
create: ['queue://Consumer.a.Virtual.t']
network: [{to: 'tcp://%s', static: ['queue://far'], static_only: true}]`, far.server.Addr("openwire")))
	near := startGuarded(t, calm)

	a := &account{received: map[string]int{}}
	var consumers, producers sync.WaitGroup
	var clients []*client.Conn
	consuming, stopConsuming := context.WithCancel(near.ctx)
	defer consumers.Wait()
	defer stopConsuming()
	for queue, g := range map[string]*guarded{"in": near, "out.>": near, "Consumer.a.Virtual.t": near, "Other.a.Virtual.t": near, "far": far} {
		clients = append(clients, g.at("openwire"))
		consumer := g.consumer(clients[len(clients)-1], openwire.Queue(queue), client.ConsumerOptions{})
		consumers.Go(func() {
			for d, err := consumer.Receive(consuming); err == nil; d, err = consumer.Receive(consuming) {
				text, _ := d.Text()
				a.receive(strings.TrimSpace(text))
			}
		})
	}
	const ticksPerRound = 4
	var feeds []chan int
	for _, to := range []openwire.Destination{openwire.Queue("in"), openwire.Topic("Virtual.t")} {
		conn, ticks := near.at("openwire"), make(chan int, *reloadRounds*ticksPerRound)
		clients, feeds = append(clients, conn), append(feeds, ticks)
		producers.Go(func() {
			if err := produce(near.ctx, conn, to, ticks, a); err != nil {
				t.Errorf("the producer of %s: %v", to, err)
			}
		})
	}

	// Limits and pauses hold the producers up, so the reloads go on while any is behind.
	behind := func() bool { return len(feeds[0])+len(feeds[1]) > 0 }
	for round := 0; round < *reloadRounds || round < 5**reloadRounds && behind(); round++ {
		next := onDisk(randomSettings(random, far.server.Addr("openwire")))
		bad := random.IntN(6) == 0
		if bad {
			next.Listeners = append(next.Listeners, amqd.Listener{Name: "taken", Address: far.server.Addr("openwire").String()})
		}
		for tick := 0; round < *reloadRounds && tick < ticksPerRound; tick++ {
			for _, ticks := range feeds {
				ticks <- round*ticksPerRound + tick
			}
		}
		if err := near.server.Reload(next); (err != nil) != bad {
			t.Errorf("reload %d: %v", round, err)
		}
	}
	t.Logf("the producers were %d of %d ticks behind at the last reload", len(feeds[0]), cap(feeds[0]))
	for _, ticks := range feeds {
		close(ticks)
	}
	if err := near.server.Reload(calm); err != nil {
		t.Error(err)
	}
	producers.Wait()

	defer func() {
		missing, surplus := a.balance()
		t.Logf("%d messages were confirmed", len(a.sent))
		if len(missing)+len(surplus) > 0 {
			t.Errorf("lost: %q; repeated: %q", missing, surplus)
		}
	}()
	near.until(func() bool {
		missing, _ := a.balance()
		return len(missing) == 0
	})
	near.until(func() bool { // a second copy would be on its way, or in a queue
		return !slices.ContainsFunc([]string{"in", "out.a", "out.b", "Consumer.a.Virtual.t", "Other.a.Virtual.t", "far"}, func(queue string) bool {
			return near.depth(clients[len(clients)-1], queue) > 0
		})
	})
	for _, conn := range clients {
		near.ok(conn.Flush(near.ctx)) // none was dropped
	}
}
