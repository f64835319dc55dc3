package service

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

func TestDrainTimeFollowsTheRecentTrend(t *testing.T) {
	for _, scrape := range []time.Duration{5 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var trend trends
			size := int64(9000)
			read := func() string {
				return fmt.Sprint(trend.estimate([]broker.Backlog{{Destination: openwire.Queue("q"), Size: size}})[0].DrainSeconds)
			}
			if got := read(); got != "NaN" {
				t.Errorf("the first reading is %s", got)
			}
			for _, c := range []struct {
				growth int64 // a second, for two minutes
				want   string
			}{{-25, "240"}, {5, "+Inf"}, {0, "+Inf"}, {-5, "1200"}, {-50, "0"}, {10, "+Inf"}} {
				var got string
				for range 2 * time.Minute / scrape {
					time.Sleep(scrape)
					size += c.growth * int64(scrape.Seconds())
					got = read()
				}
				if got != c.want {
					t.Errorf("scraped every %v, %d growing by %d: got %s, want %s", scrape, size, c.growth, got, c.want)
				}
			}
			time.Sleep(trendMemory + time.Second)
			if got := read(); got != "NaN" {
				t.Errorf("a stale sample gave %s", got)
			}
		})
	}
}
