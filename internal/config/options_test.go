package config

import (
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestZeroConfigIsAWorkingBroker(t *testing.T) {
	var c Config
	wantFindings(t, Check(c))
	equal(t, "ports", addresses(c), []string{"openwire 127.0.0.1:61616", "stomp 127.0.0.1:61613", "http 127.0.0.1:8161"})
	equal(t, "virtual topics", Policies(c).VirtualTopics, []policy.VirtualTopic{policy.DefaultVirtualTopic()})
	equal(t, "memory", Policies(c).Limits.Memory, int64(DefaultMemoryLimit()))
}

func TestBareEntryHasTheBrokersDefaultPolicy(t *testing.T) {
	c := Config{Destinations: []Destination{{Queue: "a"}}}
	equal(t, "rules", Policies(c).Rules, []policy.Rule{{Pattern: openwire.Queue("a"), Policy: policy.Default()}})
	equal(t, "the caller's entry", c.Destinations[0], Destination{Queue: "a"})
}

func TestSettingsReachTheBroker(t *testing.T) {
	orders, prices := policy.Default(), policy.Default()
	orders.MemoryLimit, orders.Spill, orders.FlowControl, orders.Prioritized = 64<<20, false, false, true
	orders.ExpirySweep, orders.FlagRedeliveredAfterCrash, orders.DetectDuplicates = false, false, false
	orders.Prefetch.Queue, orders.RemoveWhenIdle, orders.Advisories.Full = new(0), 5*time.Second, true
	orders.DeadLetter = policy.DeadLetter{
		Strategy: policy.DeadLetterIndividual, Prefix: "ActiveMQ.DLQ.Queue.", Suffix: ".dead", Expired: true, Expiration: time.Minute,
	}
	orders.AbortSlow = &policy.AbortSlow{CheckPeriod: 30 * time.Second, MaxCount: 3, MaxTimeSinceAck: 30 * time.Second, Connection: true}
	orders.Replay = policy.Replay{WhenNoConsumers: true, Delay: 500 * time.Millisecond}
	prices.DeadLetter = policy.DeadLetter{Destination: openwire.Topic("café")}
	prices.PendingLimit = &policy.PendingLimit{Eviction: policy.EvictSuperseded, Property: "symbol"}
	prices.Retain.Count, prices.Prefetch.Durable = 1, new(100)

	equal(t, "options", Policies(loadText(t, fixture(t, "everything.yaml"))), policy.Set{
		Name: "east", ID: "b1",
		Limits: policy.Limits{
			FrameSize: 100 << 20,
			Memory:    128 << 20, Spill: 1 << 30, FailIfNoSpaceAfter: 3 * time.Second, Destinations: 1_000_000, ConsumersPerConnection: 250_000,
		},
		Rules:         []policy.Rule{{Pattern: openwire.Queue("orders.>"), Policy: orders}, {Pattern: openwire.Topic("prices.*"), Policy: prices}},
		Destinations:  []openwire.Destination{openwire.Queue("a"), openwire.Queue("b"), openwire.Topic("news")},
		VirtualTopics: []policy.VirtualTopic{{Pattern: "events.>", Prefix: "sub.*.", SelectorAware: true}},
		Composites: []policy.Composite{{Source: openwire.Queue("in"), KeepOriginal: true, Targets: []policy.CompositeTarget{
			{Destination: openwire.Topic("seen")}, {Destination: openwire.Queue("big"), Selector: "size > 9"},
		}}},
		Mirror:             &policy.Mirror{Postfix: ".tap"},
		MaxScheduledRepeat: 50, AbandonedSubscriptionTimeout: 24 * time.Hour,
		TimeStamping:    &policy.TimeStamping{MaxTTL: time.Hour, FutureOnly: true},
		ForcePersistent: new(false), CreateTempOnSend: true,
	})
}

func TestSlowConsumerFlagCoversEveryDestination(t *testing.T) {
	write(t, "f", `
destinations:
  - {queue: a, slow_consumer: {threshold: 1/h, policy: kill, check_period: 1s}}
  - {topic: ">", prioritized: true}`)
	c := mustLoad(t, Inputs{Files: []string{"f"}, Flags: []Flag{{"--slow-consumer", "slow_consumer.threshold", "10/s"}}})
	got := map[string]policy.SlowRate{}
	for _, rule := range Policies(c).Rules {
		got[rule.Pattern.String()] = *rule.Policy.SlowRate
		equal(t, "prioritized", rule.Policy.Prioritized, rule.Pattern == openwire.Topic(">"))
	}
	usual := policy.SlowRate{Threshold: 10, CheckPeriod: 5 * time.Second, StalledAfter: time.Minute}
	equal(t, "rates", got, map[string]policy.SlowRate{
		"queue://a": {Threshold: 10, CheckPeriod: time.Second, StalledAfter: time.Minute},
		"queue://>": usual, "topic://>": usual, "temp-queue://>": usual, "temp-topic://>": usual,
	})
}

func TestStalledAfterKillsOnlyIfWritten(t *testing.T) {
	for settings, want := range map[string]struct {
		after time.Duration
		kills bool
	}{
		"threshold: 10/s, policy: kill":                    {time.Minute, false},
		"threshold: 10/s, policy: kill, stalled_after: 1m": {time.Minute, true},
		"threshold: 10/s, stalled_after: 5s":               {5 * time.Second, false},
		"threshold: 10/s, stalled_after: 0s":               {0, false},
		"threshold: 4/h":                                   {30 * time.Minute, false},
	} {
		got := Policies(loadText(t, "slow_consumer: {"+settings+"}")).Rules[0].Policy.SlowRate
		if got.StalledAfter != want.after || got.KillStalled != want.kills {
			t.Errorf("%s gives %+v, want %+v", settings, *got, want)
		}
	}
}

func TestListenersInheritKeysAndLimits(t *testing.T) {
	endpoints := Endpoints(loadText(t, `
limits: {frame_size: 1MiB}
tls: {key_store: a.p12, key_store_password: pa, trust_store: t.pem}
listeners:
  - {address: "127.0.0.1:1", tls: {client_auth: NEED}}
  - {address: "127.0.0.1:2", tls: {key_store: b.pem}, max_frame_size: 2MiB}
  - {address: "127.0.0.1:3"}`))

	equal(t, "shared keys", *endpoints[0].TLS, TLS{KeyStore: "a.p12", KeyStorePassword: "pa", TrustStore: "t.pem", ClientAuth: ClientAuthNeed})
	equal(t, "own keys", *endpoints[1].TLS, TLS{KeyStore: "b.pem", TrustStore: "t.pem"})
	equal(t, "plain", endpoints[2].TLS, nil)
	equal(t, "frame sizes", []Size{endpoints[0].MaxFrameSize, endpoints[1].MaxFrameSize}, []Size{1 << 20, 2 << 20})
	equal(t, "name and origin", endpoints[1].Name+" "+endpoints[1].Origin, "openwire-2 f:6")
}

func TestBridgeURIs(t *testing.T) {
	peer := func(address string) Peer {
		return Peer{Address: address, ConnectTimeout: 30 * time.Second, MaxInactivity: 30 * time.Second, InitialDelay: 10 * time.Second}
	}
	a, b := peer("a:1"), peer("b:2")
	usual := Redial{InitialDelay: time.Second, MaxDelay: 30 * time.Second, Multiplier: 2, MinConnectTime: 5 * time.Second}
	for to, want := range map[string][]Link{
		"tcp://a:1":                             {{Peers: []Peer{a}, Redial: usual}},
		"static://( TCP://a:1, nio://b:2, )":    {{Peers: []Peer{a}, Redial: usual}, {Peers: []Peer{b}, Redial: usual}},
		"masterslave:(tcp://a:1,tcp://b:2)":     {{Peers: []Peer{a, b}, Redial: usual}},
		"failover:tcp://a:1,tcp://b:2":          {{Peers: []Peer{a, b}, Redial: usual, Randomize: true}},
		"static:failover:(tcp://a:1,tcp://b:2)": {{Peers: []Peer{a, b}, Redial: usual, Randomize: true}},
		"static:(failover:(tcp://a:1,tcp://b:2)?randomize=false&maxReconnectAttempts=1)?maxReconnectDelay=5000&useExponentialBackOff=false": {
			{Peers: []Peer{a, b}, Redial: Redial{InitialDelay: time.Second, MaxDelay: 5 * time.Second, Multiplier: 1, MinConnectTime: 5 * time.Second}},
		},
		"ssl://a:1?socket.verifyHostName=false&connectionTimeout=500&wireFormat.maxInactivityDuration=0": {
			{Peers: []Peer{{Address: "a:1", TLS: true, VerifyHostName: new(false), ConnectTimeout: 500 * time.Millisecond, InitialDelay: 10 * time.Second}}, Redial: usual},
		},
	} {
		c := Config{TLS: &TLS{TrustStore: "t"}, Network: []Bridge{{To: to}}}
		wantFindings(t, Check(c))
		equal(t, to, Bridges(c)[0].Links, want)
		equal(t, "has TLS", Bridges(c)[0].TLS != nil, want[0].Peers[0].TLS)
	}
}

func TestConfigFromGoIsValidatedToo(t *testing.T) {
	c := Config{
		Listen:       Listen{OpenWire: "61616"},
		Destinations: []Destination{{Queue: "a", RemoveWhenIdle: -1, DeadLetter: DeadLetter{Strategy: "drop"}}},
	}
	wantFindings(t, Check(c),
		"destinations[0].dead_letter.strategy: cannot be", "destinations[0].remove_when_idle: cannot be negative", "listen.openwire: cannot be")
}
