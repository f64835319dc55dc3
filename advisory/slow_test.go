package advisory_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// BenchmarkChurnUnderSlowRate shows what the setting slow_consumer adds to the opening and closing of a
// consumer, of one whose selector is new each time, and of a browser.
func BenchmarkChurnUnderSlowRate(b *testing.B) {
	queue, watched := openwire.Queue("test"), policy.Default()
	watched.SlowRate = &policy.SlowRate{Threshold: 10, CheckPeriod: 5 * time.Second, StalledAfter: time.Minute}
	for _, kind := range []string{"consumer", "selector", "browser"} {
		for _, crowd := range []int{100, 20_000} {
			for _, on := range []bool{false, true} {
				b.Run(fmt.Sprintf("%s/beside=%d/on=%t", kind, crowd, on), func(b *testing.B) {
					var opts broker.Options
					if on {
						opts.Rules = []policy.Rule{{Pattern: queue, Policy: watched}}
					}
					brk, _ := startWith(b, opts)
					p := connect(b, brk, "client")
					for range crowd {
						p.open(queue)
					}
					info := openwire.ConsumerInfo{
						ConsumerID:  openwire.ConsumerID{ConnectionID: p.Info().ConnectionID, SessionID: 2},
						Destination: queue, PrefetchSize: 500, Browser: kind == "browser",
					}
					b.ReportAllocs()
					for b.Loop() {
						info.ConsumerID.Value++
						if kind == "selector" {
							info.Selector = fmt.Sprintf("JMSCorrelationID = '%d'", info.ConsumerID.Value)
						}
						_, err := p.AddConsumer(&info, nil)
						check(b, err)
						p.close(info.ConsumerID)
						p.heard()
					}
				})
			}
		}
	}
}
